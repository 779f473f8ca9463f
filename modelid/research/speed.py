"""How long a pass is expected to take in a real runtime: the cost model's least time, and what it adds."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from modelid.catalog import Checkpoint
from modelid.cost import Cost, Gpu, ModelSizes, Workload, least_seconds, work_of
from modelid.cost.sizes import layers_of
from modelid.cost.work import LAYER_MATRICES
from modelid.research.deployment import Deployment
from modelid.research.hardware import Hardware
from modelid.research.placement import Offload
from modelid.research.rounding import three_figures
from modelid.research.sizing import Sizer
from modelid.support.shipped_tables import read_toml

_MICROSECOND = 1e-6
_RAM_SHARE = 0.75  # of the RAM's bandwidth, as llama.cpp reaches it
_PCIE_GB_S = 16  # what collectives get of a PCIe 4 link
_GPUS_PER_MACHINE = 8


class Efficiency(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of `speed.toml`, which explains the fields."""

    bandwidth: float
    compute: float
    layer_us: float
    pass_us: float = 0
    unpacking: float = 0
    least_rows: int = 1
    routing_us: float = 0
    expert_us: float = 0
    recurrent_us: float = 0
    all_reduce_us: float = 0
    is_eager: bool = False


class Seconds(NamedTuple):
    expected: float
    least: float


class Speed(NamedTuple):
    """Tokens a second for one stream, as expected and at most; None where there is no estimate."""

    expected: float | None = None
    ceiling: float | None = None


@dataclass(frozen=True)
class Timer:
    """Times the passes of one deployment on some GPUs."""

    network: Checkpoint
    sizes: ModelSizes
    deployment: Deployment
    hardware: Hardware
    gpu: Gpu
    efficiency: Efficiency
    offload: Offload | None

    def seconds(self, requests: int, tokens: int, context: int) -> Seconds:
        """The time of one pass over `tokens` new tokens in all, of `requests` with this context each."""
        # GPUs that share each layer work at once; those that share the list of layers take turns.
        ranks = self.hardware.count if self.deployment.framework.value.is_server else 1
        precisions = self.deployment.weight_format.value.precisions(self.deployment.cache_bits)
        workload = Workload(
            requests=requests, tokens=tokens, context=context, ranks=ranks, precisions=precisions
        )
        on_gpu, from_ram = self._split(work_of(self.sizes, workload))
        busy = sum(self._gpu_seconds(term, cost, workload) for term, cost in on_gpu.items())
        delay = self._delay + self._all_reduce_seconds(tokens, ranks)
        # An eager runtime launches kernels while earlier ones run, so the longer of the two counts most.
        expected = math.hypot(busy, delay) if self.efficiency.is_eager else busy + delay
        ram = from_ram / (self.hardware.ram_gb_s * 1e9)
        return Seconds(expected + ram / _RAM_SHARE, least_seconds(on_gpu.values(), self.gpu) + ram)

    def _split(self, work: dict[str, Cost]) -> tuple[dict[str, Cost], float]:
        """The work that stays on the GPU, and the bytes that the CPU reads instead."""
        offload, on_gpu, from_ram = self.offload, dict(work), 0.0
        if offload and offload.layers and offload.of:
            share = offload.layers / offload.of
            for term in work.keys() & {"experts"} if offload.what == "experts" else work.keys() - {"head"}:
                cost = work[term]
                on_gpu[term] = Cost(cost.operations * (1 - share), cost.bytes * (1 - share), cost.precision)
                from_ram += cost.bytes * share
        return on_gpu, from_ram

    def _gpu_seconds(self, term: str, cost: Cost, workload: Workload) -> float:
        efficiency, gpu, precisions = self.efficiency, self.gpu, workload.precisions
        reading = cost.memory_seconds(gpu) / efficiency.bandwidth
        if term in (*LAYER_MATRICES, "head"):
            weights = 8 * cost.bytes / (bits := precisions.weight_bits[term])
            if bits >= 16 or precisions.matmul:
                cost = cost._replace(operations=max(cost.operations, 2 * weights * efficiency.least_rows))
            elif peak := gpu.peak("FP32"):
                reading += efficiency.unpacking * weights / peak
        return max(reading, cost.compute_seconds(gpu) / efficiency.compute)

    @cached_property
    def _delay(self) -> float:
        """The seconds of a pass that do not depend on its size: launches, small kernels and sampling."""
        efficiency, layers = self.efficiency, layers_of(self.network)
        # A block is a mixer and a feed-forward layer; some hybrids count each of them as a layer.
        blocks = sum(
            0.5 if layer.linears and not (layer.mixer and layer.feed_forward) else 1 for layer in layers
        )
        routed = sum(layer.feed_forward == "experts" for layer in layers) or len(layers) * bool(
            self.sizes.routed
        )
        recurrent = sum(bool(layer.state) and layer.mixer != "conv" for layer in layers)
        routing = efficiency.routing_us + efficiency.expert_us * self.sizes.top_k
        delays = efficiency.layer_us * blocks + routing * routed + efficiency.recurrent_us * recurrent
        return (efficiency.pass_us + delays) * _MICROSECOND

    def _all_reduce_seconds(self, tokens: int, ranks: int) -> float:
        """The time to add up the ranks' activations, which tensor parallelism does twice in each layer."""
        if ranks == 1:
            return 0.0
        link = self.gpu.link_gb_s if ranks <= _GPUS_PER_MACHINE else None
        sent = tokens * (self.network.hidden or 0) * self.deployment.weight_format.value.compute_bytes
        transfer = 2 * (ranks - 1) / ranks * sent / ((link or _PCIE_GB_S) * 1e9)
        latency = self.efficiency.all_reduce_us * _MICROSECOND * (1 if link else 2)
        return 2 * len(layers_of(self.network)) * (latency + transfer)


def timer_for(
    sizer: Sizer, deployment: Deployment, hardware: Hardware, offload: Offload | None = None
) -> Timer | None:
    """A timer for the deployment; None unless the model works on text and the GPU can be timed."""
    gpu, network = hardware.gpu, sizer.network.value
    if not (sizer.kind.reads_text and gpu and gpu.bandwidth_gb_s and layers_of(network)):
        return None
    if not hardware.runs(deployment.framework.value):
        return None
    efficiency = efficiency_of(deployment.framework.value.name, gpu.kind)
    return Timer(network, sizer.sizes, deployment, hardware, gpu, efficiency, offload)


def speed_of(
    sizer: Sizer, deployment: Deployment, hardware: Hardware, offload: Offload | None = None
) -> Speed:
    """The speed of one stream whose context is full."""
    timer = timer_for(sizer, deployment, hardware, offload) if sizer.kind.generates_text else None
    if timer is None:
        return Speed()
    return Speed(*(three_figures(1 / seconds) for seconds in timer.seconds(1, 1, deployment.context.value)))


def speed_method(hardware: Hardware | None) -> str:
    """How the expected speed is found, in words."""
    method = (
        "an estimate for one stream, from the share of the bandwidth that the framework reaches on such a GPU"
    )
    method += " and a delay for each layer"
    return (
        f"{method}; RAM is taken to peak at {hardware.ram_gb_s:g} GB/s"
        if hardware and hardware.ram_gib
        else method
    )


@cache
def efficiency_of(framework: str, gpu_kind: str) -> Efficiency:
    """A framework's constants, with those that differ on this kind of GPU."""
    table = _efficiencies()
    entry = next((entry for entry in table if framework in entry["frameworks"]), table[0])
    return msgspec.convert(entry["usual"] | entry.get(gpu_kind, {}), Efficiency)


@cache
def _efficiencies() -> list[dict[str, Any]]:
    path = Path(__file__).with_suffix(".toml")
    return read_toml(path, dict[str, list[dict[str, Any]]])["runtimes"]
