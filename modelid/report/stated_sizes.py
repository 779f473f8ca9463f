"""The geometry and candidates that a result states: the description's facts, completed from the catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from modelid.catalog import Checkpoint
from modelid.catalog.serving import head_dim
from modelid.classify.decision import Choice
from modelid.fields import PRECISIONS, SCALES, scale_index, scale_span
from modelid.match.fits import CheckpointMatch, Match
from modelid.ops.precision import dominant, work_by_format
from modelid.report.components import components
from modelid.report.counts import counts_from_look_alikes, counts_from_weights
from modelid.report.geometry import Geometry
from modelid.sizes.description import Description
from modelid.sizes.widths import batch_and_length
from modelid.structure.model import Gap

WIDTHS = ("hidden", "ffn", "heads", "kv_heads", "head_dim", "vocab", "experts", "top_k")
# Those that ranks share out.
_SPLIT = ("ffn", "heads", "kv_heads", "vocab")
# Those that differ between a model and a wider or narrower one with the same layers.
_TELLING = {"hidden", "ffn", "heads", "kv_heads", "kv_bytes", "vocab", "experts"}
_MOST_CANDIDATES = 8
# How sure the candidates' scales must be for their sizes to be stated as the model's.
_SURE = 0.8
# A candidate may have another head, fused projections or adapters, but no other layers.
_MOST_COST = 3.2
_MOST_PADDING = 1024


def candidates(
    description: Description, match: Match, choices: Mapping[str, Choice]
) -> list[CheckpointMatch]:
    """The checkpoints that fit the trace, that no other fits much better, and that are of the scale found."""
    scale = choices["scale"]
    span = scale_span(scale.guess) if scale.answered and scale.guess else range(len(SCALES))
    if not choices["model"].answered:
        # Shapes alone are too common to name a checkpoint where even the domain is in doubt.
        return []
    if description.structure.shows_weights:
        fits = (
            fit
            for fit in match.contenders
            if fit.explained >= 0.8 and (fit.recall >= 0.8 or (fit.named and fit.explained > 0.99))
        )
    else:
        # Counts are too common to name one of an unknown scale.
        fits = (fit for fit in match.close(_MOST_COST) if len(span) <= 2 and fit.checkpoint.params)
    return [fit for fit in fits if not fit.checkpoint.params or scale_index(fit.checkpoint.params) in span]


def candidate_names(fits: Sequence[CheckpointMatch]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (fit.checkpoint.public_name for fit in fits))))[:_MOST_CANDIDATES]


def size_of(checkpoint: Checkpoint, name: str) -> int | None:
    """A checkpoint's size under its name in `Geometry`."""
    special = {"head_dim": head_dim(checkpoint), "ffn": checkpoint.expert_ffn or checkpoint.ffn}
    return special[name] if name in special else getattr(checkpoint, name)


def geometry(
    description: Description,
    match: Match,
    fits: Sequence[CheckpointMatch],
    choices: Mapping[str, Choice],
    buckets: Mapping[str, float],
) -> tuple[Geometry, list[str]]:
    """The sizes, and a warning for each that differs from its checkpoint's. `buckets` are the scales'."""
    structure, scale = description.structure, choices["scale"]
    result = _of_the_run(description, choices["precision"])
    if choices["architecture"].guess is None and scale.guess is None:
        return replace(result, mode=None), []
    result = _with_facts(result, description, is_pipeline=bool(match.companions))
    if structure.shows_weights:
        same = [fit for fit in fits if fit.has_same_shapes and not description.may_be_cut_variant]
        result = counts_from_weights(result, description, match, fits, scale)
    else:
        is_sure = (
            sum(buckets.get(SCALES[n], 0) for n in {scale_index(f.checkpoint.params) for f in fits}) >= _SURE
        )
        alike = [*fits, *match.look_alikes(fits[0])] if is_sure else []
        tally = description.tally
        # Any model of a depth may have any widths, whereas a network's convolutions are its fingerprint.
        is_convolutional = not tally.mixers and tally["conv"] > tally["linear"]
        same = (
            list(fits) if is_sure and is_convolutional else alike * bool(_TELLING & description.facts.keys())
        )
        result = counts_from_look_alikes(result, description, same, alike, scale)
    result = _completed(result, description, same, fits)
    if result.layers == structure.depth:
        result = replace(result, layer_kinds=structure.layer_kinds)
    result = replace(result, components=components(description, match, result, candidate_names(fits)))
    return result, list(_conflicts(result, description, same))


def _of_the_run(description: Description, precision: Choice) -> Geometry:
    structure, ops, sizes = description.structure, description.ops, description.sizes
    trace = structure.trace
    by_format = (
        work_by_format(ops, activations=True) if structure.shows_weights else description.formats.others
    )
    activations = dominant(dict(by_format)) if structure.shows_weights or precision.answered else None
    # The backward pass may lie outside a window, or among the rows that a table leaves out.
    is_whole = not (trace.truncated or structure.gap is Gap.WINDOW)
    is_inference = is_whole and (bool(ops.weights) if structure.shows_weights else not trace.top_rows_only)
    return Geometry(
        mode="training" if description.training else "inference" if is_inference else None,
        weight_precision=precision.guess if precision.answered else None,
        activation_precision=activations if activations in PRECISIONS else None,
        attention_precision=sizes.attention.precision if sizes.attention else None,
    )


def _with_facts(result: Geometry, description: Description, *, is_pipeline: bool) -> Geometry:
    """With each size that is known exactly, for the whole model. One that ranks share needs their number."""
    structure, ops, sizes = description.structure, description.ops, description.sizes
    exact = {name: fact.bounds.exact for name, fact in description.facts.items() if name in WIDTHS}
    if not structure.shows_weights:
        shown = {
            name: size for name, size in exact.items() if not (description.ranks_talk and name in _SPLIT)
        }
        return result.stating("counted", **shown) if description.tally.mixers else result
    is_symbolic = structure.trace.has_symbolic_sizes
    batch, sequence = (None, None) if is_symbolic else batch_and_length(ops, structure.main, sizes)
    result = replace(result, batch=batch, sequence=sequence if exact else None)
    if not exact:
        return replace(
            result, tensor_parallel=1 if structure.is_staged and not ops.has("collective") else None
        )
    ranks = max(sizes.tensor_parallel, ops.dtensor_degree)
    # DTensor's matrices are recorded whole. Under expert parallelism a rank holds some experts whole.
    is_whole_expert = any(stack.shape[0] != sizes.experts for stack in ops.of_kind("experts"))
    factors = {
        "heads": ranks,
        # Ranks keep copies of a KV head when there are too few to share out.
        "kv_heads": 0 if sizes.kv_heads == 1 < ranks else ranks,
        "ffn": 1 if is_whole_expert else sizes.tensor_parallel,
        "vocab": 0 if is_pipeline else sizes.vocab_ranks,
    }
    shows_ranks = sizes.attention or ranks > 1 or not ops.has("collective")
    whole = {name: (size or 0) * factors.get(name, 1) for name, size in exact.items()}
    return replace(result, tensor_parallel=ranks if shows_ranks else None).stating("counted", **whole)


def _completed(
    result: Geometry,
    description: Description,
    same: Sequence[CheckpointMatch],
    fits: Sequence[CheckpointMatch],
) -> Geometry:
    """With the sizes on which all the checkpoints in `same` agree. They undo padding and sharding too."""
    shows_weights, known = description.structure.shows_weights, {}
    for name in WIDTHS if same else ():
        values, measured = {size_of(fit.checkpoint, name) for fit in same}, getattr(result, name)
        if len(values) > 1 or not (value := values.pop()) or value == measured:
            continue
        is_padded = (
            name == "vocab"
            and (result.tensor_parallel or 1) > 1
            and 0 <= (measured or 0) - value < _MOST_PADDING
        )
        # Makers differ in which of a model's several widths they call its own.
        is_named_otherwise = shows_weights and (name in ("hidden", "ffn") or same[0].checkpoint.kv_lora_rank)
        if measured is None or is_padded or is_named_otherwise:
            known[name] = value
    if not shows_weights and fits and all(fit.checkpoint.vocab != result.vocab for fit in fits):
        # A head may be padded, so its width is the vocabulary only as far as no checkpoint says otherwise.
        vocab = {size_of(fit.checkpoint, "vocab") for fit in same}
        result = result.without("vocab").stating("catalogue", vocab=vocab.pop() if len(vocab) == 1 else None)
    result, ranks = result.stating("catalogue", **known), {fit.ranks for fit in same}
    if not shows_weights and result.heads and len(ranks) == 1 and (max(ranks) > 1 or "heads" not in known):
        result = result.stating("catalogue", tensor_parallel=ranks.pop())
    return result


def _conflicts(result: Geometry, description: Description, same: Sequence[CheckpointMatch]) -> Iterator[str]:
    """A warning for each counted size that none of the well-matching checkpoints has."""
    named = [fit.checkpoint for fit in same if fit.checkpoint.public_name and fit.explained > 0.97]
    for name in ("layers", *WIDTHS) if named and description.structure.shows_weights else ():
        values, counted = [size_of(checkpoint, name) for checkpoint in named], getattr(result, name)
        if result.basis.get(name) == "counted" and all(values) and counted not in values:
            label = f"{named[0].public_name} has the same weight shapes"
            yield f"{label}, but its {name} is {values[0]:,}; the trace's {counted:,} is given"
