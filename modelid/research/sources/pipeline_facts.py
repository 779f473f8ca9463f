"""Facts about a diffusers pipeline, from the weights of its components."""

from collections.abc import Callable
from typing import Any, NamedTuple

from modelid.catalog import Parts
from modelid.fields import PRECISION_BITS, format_params
from modelid.research.facts import ModelFacts
from modelid.research.model_types import type_in_name
from modelid.research.networks import unnamed_network
from modelid.research.pipelines import Resolution, find_pipeline
from modelid.research.sourced import Sourced
from modelid.research.sources.safetensors_header import StoredTensor, count_formats, main_format
from modelid.research.sources.weight_files import WeightSet
from modelid.research.weight_format import WeightFormat

PIPELINE = "model_index.json"

_VAE_SCALE = 8  # pixels along one side of a latent
_LARGEST_SAMPLE = 4096


class PipelineNetwork(NamedTuple):
    """One network of a pipeline. `weight_format` is None where its headers were not read."""

    params: int
    size: int
    weight_format: WeightFormat | None = None


def measure(weights: WeightSet, tensors_of: Callable[[WeightSet], list[StoredTensor]]) -> PipelineNetwork:
    """The parameters, the bytes and the format of one component's weights."""
    if not weights.is_complete or weights.is_pointer:
        return PipelineNetwork(0, 0)
    if tensors := tensors_of(weights):
        counts = count_formats(
            tensors, 4 if any("quant_state" in tensor.name for tensor in tensors) else None
        )
        return PipelineNetwork(counts.total(), sum(tensor.size for tensor in tensors), main_format(counts))
    size = weights.size or 0
    return PipelineNetwork(8 * size // PRECISION_BITS["FP16"], size)


def apply_pipeline(
    facts: ModelFacts, class_name: str, components: dict[str, PipelineNetwork], unet: dict[str, Any] | None
) -> None:
    """Add the facts of a pipeline. `unet` is the config of its UNet, if it has one."""
    facts.pipeline = find_pipeline(facts.name, class_name)
    facts.resolution = _resolution(unet or {}, components) if "Video" not in class_name else None
    facts.library = facts.library or "diffusers"
    facts.architecture = Sourced(class_name, "read", PIPELINE) if class_name else None
    facts.type_hint = Sourced(type_in_name(class_name) or "image-gen", "derived", "a diffusers pipeline")
    if components and all(part.params for part in components.values()):
        _add_up(facts, components)
    else:
        facts.gap = "the weights of its components are missing or cannot be measured"


def _resolution(unet: dict[str, Any], components: dict[str, PipelineNetwork]) -> Sourced[Resolution] | None:
    """The size that a UNet makes by default. Fine-tunes of one class differ in it."""
    side = unet.get("sample_size")
    if not isinstance(side, int) or not 0 < side <= _LARGEST_SAMPLE:
        return None
    side *= _VAE_SCALE if "vae" in components else 1
    return Sourced(Resolution(side, side), "read", "the UNet's config")


def _add_up(facts: ModelFacts, components: dict[str, PipelineNetwork]) -> None:
    parts = components.values()
    total = sum(part.params for part in parts)
    if all(part.weight_format for part in parts):
        facts.params = Sourced(total, "read", "the safetensors headers of all components")
    else:
        facts.params = Sourced(total, "assumed", "from the sizes of all components' files, at 16 bits each")
    if largest := max(parts, key=lambda part: part.params).weight_format:
        facts.weight_format = Sourced(largest, "read", "its largest component")
    facts.text_encoders = sum(part.params for name, part in components.items() if "text_encoder" in name)
    vae = components["vae"].params if "vae" in components else 0
    network = unnamed_network(total, Parts(feed_forward=total - vae, encoders=vae))
    facts.network = Sourced(network, "read", "the files")
    # Components that are stored wider than the largest are cast as they load.
    element_bytes = largest.compute_bytes if largest else PRECISION_BITS["FP16"] // 8
    loaded = sum(min(part.size, part.params * element_bytes) for part in parts)
    facts.stored_bytes = Sourced(loaded, "read", "one copy of each component")
    sizes = (f"{name} {format_params(part.params)}" for name, part in components.items())
    facts.features.append(f"components: {', '.join(sizes)}")
