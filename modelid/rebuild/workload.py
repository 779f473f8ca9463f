"""What a trace's model was run on, as far as a script can do the same."""

from collections import Counter
from typing import Literal, NamedTuple

from modelid.rebuild.traced import runs_of
from modelid.report.geometry import Geometry
from modelid.report.result import Identification
from modelid.run.serving import DECODE, Step, stated_steps
from modelid.sizes.description import Description
from modelid.structure.segments import Segment
from modelid.trace import Shape

_DTYPES = {"FP32": "float32", "TF32": "float32", "BF16": "bfloat16", "FP16": "float16"}
_USUAL_LENGTH = 128


class ScriptInput(NamedTuple):
    """What the model is called on, and how often.

    Attributes:
        length: The tokens of one sample; `encoded` is that of an encoder's, where a decoder follows.
        new_tokens: What each call generates; 0 where it is a single pass.
        is_assumed: The trace does not show both the batch and the length.
    """

    batch: int
    length: int
    calls: int
    new_tokens: int = 0
    encoded: int = 0
    is_assumed: bool = False


class ScriptWorkload(NamedTuple):
    """What the script runs.

    Every field holds numbers or one of modelid's own words, so that it may be written into code.

    Attributes:
        optimizer: None unless the model is trained.
        image: The height and the width of those that it reads.
        is_eager: Attention's products show as ops of their own.
        notes: Where the script departs from the trace, in sentences.
    """

    load: ScriptInput
    dtype: str
    optimizer: Literal["SGD", "AdamW"] | None
    image: Shape
    is_eager: bool
    notes: tuple[str, ...]


def workload_of(description: Description, identified: Identification) -> ScriptWorkload:
    """The workload for a script that runs the model as the trace did."""
    ops, stem, sizes, notes = description.ops, description.sizes.stem, identified.geometry, []
    # Quantised layers may take narrow activations, but a table beside them is in the model's precision.
    tables = (table.precision for table in ops.of_kind("embedding"))
    shown = (sizes.activation_precision, sizes.weight_precision, sizes.attention_precision, *tables)
    if not (dtype := next((_DTYPES[name] for name in shown if name and name in _DTYPES), None)):
        dtype = "bfloat16"
        notes.append("the trace does not show the activations' precision, so the script uses bfloat16")
    if sizes.weight_precision not in (None, *_DTYPES):
        notes.append(f"the trace's weights are in {sizes.weight_precision}, and the script's in {dtype}")
    if steps := stated_steps(description.structure.trace):
        load = _served_load(steps)
        notes.append("the script runs the server's median step, as a batch of requests of one length")
    else:
        load = _load(description, sizes)
    if load.is_assumed:
        assumed = f"{load.batch} × {load.length}"
        notes.append(f"the trace does not show both the batch and the length; the script takes {assumed}")
    optimizer: Literal["SGD", "AdamW"] = "SGD" if identified.run.optimizer == "SGD" else "AdamW"
    return ScriptWorkload(
        load=load,
        dtype=dtype,
        optimizer=optimizer if description.training else None,
        image=stem.input[2:] if stem else (),
        is_eager=identified.run.attention_backend == "eager",
        notes=tuple(notes),
    )


def _served_load(steps: Counter[Step]) -> ScriptInput:
    """A server's median step, as often as it ran steps of that phase."""
    ordered = sorted(steps.elements(), key=lambda step: step.tokens or step.requests)
    step = ordered[len(ordered) // 2]
    alike = sum(other.phase == step.phase for other in ordered)
    if step.phase == DECODE:
        return ScriptInput(
            step.requests, step.context or _USUAL_LENGTH, 1, alike + 1, is_assumed=not step.context
        )
    length = max(1, step.tokens // step.requests) if step.tokens else _USUAL_LENGTH
    return ScriptInput(step.requests, length, alike, is_assumed=not step.tokens)


def _load(description: Description, sizes: Geometry) -> ScriptInput:
    structure, ops = description.structure, description.ops
    has_encoder, batch = structure.main.crosses, sizes.batch or 1
    runs, encodings = runs_of(structure, crosses=has_encoder), runs_of(structure, crosses=False)
    rows = max(map(_tokens, runs), default=0) or max((call.tokens for call in ops.calls), default=0)
    length = None if has_encoder and runs else sizes.sequence
    load = ScriptInput(
        batch=batch,
        length=length or rows // batch or _USUAL_LENGTH,
        calls=len(runs) or structure.passes or 1,
        encoded=max(map(_tokens, encodings), default=0) // batch or sizes.sequence or _USUAL_LENGTH,
        is_assumed=not (sizes.batch and (length or rows)),
    )
    # A step of decoding reads one token of each sample. Without shapes, any pass after the first may be one.
    decoding = sum(_tokens(run) == batch for run in runs) if structure.shows_weights else len(runs[1:])
    if description.training or not (decoding and ops.has("sampling")):
        return load
    prompts = max(1, len(encodings) if has_encoder else len(runs) - decoding)
    return load._replace(calls=prompts, new_tokens=max(1, len(runs) // prompts))


def _tokens(run: Segment) -> int:
    """The rows that most of its matrices read. A head or an expert may read fewer."""
    rows = [tokens for tokens, layer in zip(run.tokens, run.layers, strict=True) if layer.kind == "linear"]
    return Counter(rows).most_common(1)[0][0] if rows else 0
