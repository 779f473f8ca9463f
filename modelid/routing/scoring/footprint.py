"""The GPU memory that a profile's model needs, as `research` estimates it without the network."""

from dataclasses import dataclass
from functools import cache

from modelid.catalog import Checkpoint
from modelid.catalog.names import find_loosely
from modelid.errors import ModelIdError
from modelid.fields import format_params
from modelid.routing.profiles.profile import Profile
from modelid.routing.profiles.size import stated_size_of

# What LM Studio and Ollama, the runner's two servers, download unless told otherwise.
USUAL_QUANTIZATION = "Q4_K_M"
_FORMAT_NAMES = {"f16": "fp16", "f32": "fp32", "4bit": "int4", "8bit": "int8", "q4": "Q4_K_M", "q8": "Q8_0"}
# A name's size is rounded, or leaves out the embeddings.
_LARGEST_RATIO = 1.3
_LEAST_RATIO = 0.95


@dataclass(frozen=True)
class Footprint:
    gib: float
    # What the figure rests on, such as "Qwen3-14B in GGUF Q4_K_M (assumed), with 4,096 tokens".
    basis: str


def footprint_of(profile: Profile, quant: str | None, context: int | str | None) -> Footprint:
    """The memory of a profile's model, in `quant` if it states none. Raises ModelIdError without a size."""
    # Not `model_id`, which ends in the file's path where that tells two profiles apart.
    name, size = profile.identity, stated_size_of(profile.identity.model, profile.stated_size)
    known = _in_catalog(name.model, size.params if size else None)
    if not (known or size):
        raise ModelIdError("neither name nor file gives a size")
    stated = _FORMAT_NAMES.get(name.quantization.replace("-bit", "bit"), name.quantization)
    chosen = stated.rpartition("-")[2] or quant or USUAL_QUANTIZATION
    params = None if known or not size else round(size.params)
    gib, weight_format, tokens = researched_memory(known.name if known else None, params, chosen, context)
    subject = known.name if known else f"a typical {format_params(params or 0)} model"
    assumed = "" if stated or quant else " (assumed)"
    return Footprint(gib, f"{subject} in {weight_format}{assumed}, with {tokens:,} tokens")


@cache
def researched_memory(
    name: str | None, params: int | None, quant: str, context: int | str | None
) -> tuple[float, str, int]:
    """GiB, the weight format's name and the context, for a catalogue entry or a bare size."""
    from modelid.research import research_model

    summary = research_model(
        name, params=params, quant=quant, model_type="llm", context=context, offline=True
    )
    record = summary.to_dict()
    return record["memory_gib"]["total"], record["weight_format"], record["context"]


def _in_catalog(model: str, params: float | None) -> Checkpoint | None:
    """The catalogue's entry for a model's name, or None.

    Where the sizes agree, the start of the name is enough, as a tuned model keeps its base's shapes.
    """
    words = model.split("-")
    for count in range(len(words), 0, -1) if params else [len(words)]:
        entries = [entry for entry, _ in find_loosely("-".join(words[:count]))]
        # `8x7b` overstates a model, but a shortened name must not find a smaller one.
        least = 1 / _LARGEST_RATIO if count == len(words) else _LEAST_RATIO
        entries = [entry for entry in entries if not params or least < entry.params / params < _LARGEST_RATIO]
        if len(entries) == 1 and entries[0].domain in ("LLM", "Multimodal"):
            return entries[0]
    return None
