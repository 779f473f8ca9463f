"""Whether a model fits the user's GPUs, how far it can be pushed, and what would fit if it does not."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from modelid.research.deployment import MAX_COUNT, Deployment
from modelid.research.frameworks import DIFFUSERS, LLAMA_CPP, MLX
from modelid.research.gguf_types import known_label
from modelid.research.hardware import Hardware
from modelid.research.placement import Offload, Placement, place
from modelid.research.rounding import rounded_up
from modelid.research.sizing import Sizer
from modelid.research.speed import Speed, speed_of

# Mildest first. Under two bits a weight, models are rarely worth running.
_TORCH_FORMATS = ("bf16", "fp16", "fp8", "int8", "int4")
_MLX_FORMATS = ("bf16", "fp16", "int8", "int4")
_GGUF_FORMATS = ("fp16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "IQ4_XS", "Q3_K_M", "Q2_K")
_EITHER = ("bf16", "fp16", "fp8", "int8", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "int4", *_GGUF_FORMATS[5:])


@dataclass(frozen=True)
class FittingFormat:
    """A format in which a model fits. `quant` is the value for `--quant`."""

    quant: str
    framework: str
    gib_per_gpu: float
    tokens_per_second: float | None
    max_tokens_per_second: float | None
    tight: bool
    offload: Offload | None


@dataclass(frozen=True)
class Fit:
    """A model on the user's GPUs.

    Attributes:
        gpu: None where only the memory was given.
        available_gib: On each of the `count` GPUs; `gib_per_gpu` is what the model needs of it.
        ram_gib: What it keeps in RAM: all that `offload` names, and llama.cpp's embedding table.
        tight: It fits with so little to spare that a real run may not.
        max_context: The longest that fits at this batch, up to the model's limit. 0 if none does, and None
            if the context is no limit to it.
        max_batch: The largest that fits at this context; 0 if none does.
        tokens_per_second: Expected of one stream, where it fits and the GPU is named.
        max_tokens_per_second: The ceiling that the memory's bandwidth sets to that.
        quantization: Where it does not fit, the mildest format in which it would.
        ram_to_fit_gib: Where it does not fit, the RAM with which offloading would make it.
    """

    gpu: str | None
    count: int
    available_gib: float
    gib_per_gpu: float
    ram_gib: float
    fits: bool
    tight: bool
    offload: Offload | None
    max_context: int | None
    max_batch: int | None
    tokens_per_second: float | None
    max_tokens_per_second: float | None
    quantization: FittingFormat | None
    ram_to_fit_gib: float | None


@dataclass(frozen=True)
class Fitter:
    """Tries a model's deployments on some hardware."""

    sizer: Sizer
    hardware: Hardware

    def fit(self, deployment: Deployment) -> Fit:
        hardware, placed = self.hardware, self.place(deployment)
        speed = self.speed(deployment, placed)
        return Fit(
            gpu=hardware.name,
            count=hardware.count,
            available_gib=round(hardware.gib.value, 2),
            gib_per_gpu=rounded_up(placed.gib_per_gpu),
            ram_gib=rounded_up(placed.ram_gib),
            fits=placed.fits,
            tight=placed.is_tight,
            offload=placed.offload,
            max_context=self._max_context(deployment),
            max_batch=self.max_batch(deployment),
            tokens_per_second=speed.expected,
            max_tokens_per_second=speed.ceiling,
            quantization=None if placed.fits else next(self._quantizations(deployment), None),
            ram_to_fit_gib=None if placed.fits else self._ram_to_fit(deployment),
        )

    def place(self, deployment: Deployment) -> Placement:
        return place(self.sizer, deployment, self.hardware)

    def speed(self, deployment: Deployment, placed: Placement) -> Speed:
        return speed_of(self.sizer, deployment, self.hardware, placed.offload) if placed.fits else Speed()

    def max_batch(self, deployment: Deployment, limit: int | None = None) -> int | None:
        """The largest batch that fits, up to `limit`; 0 if none does, and None if memory sets no limit."""
        return self._largest(lambda batch: deployment.at(batch=batch), limit)

    def doubts(self, deployment: Deployment) -> Iterator[str]:
        hardware, heads, framework = self.hardware, self.sizer.network.value.heads, deployment.framework.value
        if hardware.gib.basis == "assumed":
            yield f"{hardware.name} is taken to have {hardware.gib.value:.3g} GiB: {hardware.gib.source}"
        if lacking := hardware.lacks(deployment.weight_format.value.gpu_dtypes):
            dtypes = " or ".join(sorted(lacking))
            yield f"{hardware.name} does not compute in {dtypes}; the fit is of memory alone"
        if not hardware.runs(framework):
            yield f"{framework.name} is not made for the {hardware.name}; the fit is of memory alone"
        if framework.is_server and heads and heads % hardware.count:
            yield f"tensor parallelism cannot split {heads} heads among {hardware.count} GPUs"
        if hardware.ram_gib and framework not in (LLAMA_CPP, DIFFUSERS):
            yield f"--ram changes nothing for {framework.name}; it is for llama.cpp and diffusers"

    def _max_context(self, deployment: Deployment) -> int | None:
        if not self.sizer.memory(deployment).grows_with_context:
            return None
        return self._largest(lambda context: deployment.at(context=context), self.sizer.network.value.context)

    def _largest(self, deployment_at: Callable[[int], Deployment], limit: int | None) -> int | None:
        """The largest size that fits; None if it has no limit, and memory sets none either."""
        sizes = range(1, min(limit or MAX_COUNT, MAX_COUNT) + 1)
        largest = bisect_left(sizes, True, key=lambda size: not self.place(deployment_at(size)).fits)
        return largest if largest < MAX_COUNT else None

    def _ram_to_fit(self, deployment: Deployment) -> float | None:
        if self.hardware.shares_memory:
            return None
        placed = place(self.sizer, deployment, replace(self.hardware, ram_gib=math.inf))
        return rounded_up(placed.ram_gib) if placed.fits else None

    def _quantizations(self, current: Deployment) -> Iterator[FittingFormat]:
        sizer = self.sizer
        weights = sizer.memory(current).weights.value
        for quant in self._formats(current):
            deployment = sizer.deployment(quant)
            placed = self.place(deployment)
            can_run = not self.hardware.lacks(deployment.weight_format.value.gpu_dtypes)
            if can_run and placed.fits and sizer.memory(deployment).weights.value < weights:
                framework, gib = deployment.framework.value.name, rounded_up(placed.gib_per_gpu)
                speed = self.speed(deployment, placed)
                yield FittingFormat(quant, framework, gib, *speed, placed.is_tight, placed.offload)

    def _formats(self, current: Deployment) -> tuple[str, ...]:
        """The formats of its framework; for a language model with none chosen, llama.cpp's as well."""
        sizer, gpu, framework = self.sizer, self.hardware.gpu, current.framework.value
        published = sizer.facts.gguf_sizes
        if len(published) > 1:
            return tuple(sorted(filter(known_label, published), key=lambda label: -published[label].value))
        is_open = not sizer.choices.framework and sizer.kind.generates_text
        if framework is MLX:
            return _MLX_FORMATS
        if framework is LLAMA_CPP or (is_open and gpu and gpu.unified):
            return _GGUF_FORMATS
        return _EITHER if is_open else _TORCH_FORMATS
