"""A served language model's summary of kernels, with the cost model's times and real summaries' flaws.

The names are plain words. Classifiers see only the kinds, the counts and the times that are read from them.
"""

from collections import defaultdict
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from modelid.catalog import Checkpoint
from modelid.cost import Gpu, least_seconds, matmul_cost, shipped_gpus, sizes_of
from modelid.fields import PRECISION_BITS, UNQUANTIZED
from modelid.ops.tally import Tally
from modelid.trace import Header, KernelUse, Trace

_FORMAT_WORDS = {"BF16": "bf16", "FP16": "fp16", "FP8": "fp8", "INT8": "int8", "INT4": "w4a16", "FP4": "fp4"}
# A block's fused matrices, as shares of its mixer's weights and of its feed-forward layer's.
_MIXER_SHARES, _FEED_FORWARD_SHARES = (0.6, 0.4), (2 / 3, 1 / 3)
_LIGHT_KERNELS = {
    "rms_norm": "rms_norm",
    "layer_norm": "layer_norm",
    "silu": "silu",
    "gelu": "gelu",
    "relu": "relu",
    "rope": "rotary",
    "kv_cache": "reshape_and_cache",
    "embedding": "embedding",
    "sampling": "argmax",
    "softmax": "softmax",
    "topk": "topk_softmax",
}


class _Call(NamedTuple):
    name: str
    times_a_pass: float
    microseconds: float


def summary(model: Checkpoint, tally: Tally, precision: str, ranks: int, rng: Random) -> Trace:
    """A summary of kernels, as a random server of the model would give it.

    `tally` has the layers of one pass, as a runtime runs them.
    """
    server = _Server(model, tally, precision, ranks, rng)
    prompts, steps = rng.choice((0, 1, 1, 2, 5, 20, 100)), round(rng.lognormvariate(4.5, 1.8)) + 1
    phases = [("decode", steps * (rng.random() < 0.92 or not prompts), rng.choice((1, 1, 1, 4, 16, 64, 256)))]
    phases.append(("prefill", prompts, rng.choice((16, 128, 512, 2048, 8192))))
    # A recording may stop within a pass, and warming up runs some kernels a few times more.
    cut, drift = rng.random() * (rng.random() < 0.12), 0.007 * (steps > 50 and rng.random() < 0.2)
    times: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for phase, passes, tokens in (each for each in phases if each[1]):
        for name, times_a_pass, microseconds in server.calls(phase, tokens):
            unfinished = int(cut * times_a_pass + rng.random()) if cut and times_a_pass > 1 else 0
            calls = round(passes * times_a_pass * rng.gauss(1, drift)) + unfinished * (phase == "decode")
            times[name].append((microseconds, calls))
    has_statistics = rng.random() < 0.6
    kernels = {name: use for name, own in times.items() if (use := _use(sorted(own), has_statistics)).calls}
    rows = rng.choice((6, 10, 15, 20)) if rng.random() < 0.4 else len(kernels)
    kept = sorted(kernels, key=lambda name: -kernels[name].microseconds)[:rows]
    return Trace(
        kernels={name: kernels[name] for name in kept},
        header=Header(device=server.device if rng.random() < 0.3 else None),
        top_rows_only=rows < len(kernels),
    )


def _use(times: list[tuple[float, int]], has_statistics: bool) -> KernelUse:
    """A kernel's use, from the times of its calls, ascending, each with how many took it."""
    calls, total = sum(count for _, count in times), sum(time * count for time, count in times)
    if not (has_statistics and calls):
        return KernelUse(calls, total)
    middle = next(t for n, (t, _) in enumerate(times) if 2 * sum(c for _, c in times[: n + 1]) >= calls)
    return KernelUse(calls, total, median_us=middle, least_us=times[0][0], greatest_us=times[-1][0])


class _Server:
    """One runtime on one kind of GPU. A home-made one has many kernels whose names say nothing."""

    def __init__(self, model: Checkpoint, tally: Tally, precision: str, ranks: int, rng: Random) -> None:
        self._sizes, self._tally, self._precision, self._ranks, self._rng = (
            sizes_of(model),
            tally,
            precision,
            ranks,
            rng,
        )
        needed = model.params * PRECISION_BITS[precision] / 8 / ranks / 2**30
        gpus = {
            name: gpu for name, gpu in shipped_gpus().items() if gpu.bandwidth_gb_s and gpu.kind != "apple"
        }
        roomy = [name for name, gpu in gpus.items() if gpu.memory_gib > needed]
        self.device = rng.choice(roomy or [max(gpus, key=lambda name: gpus[name].memory_gib)])
        self._gpu = gpus[self.device]
        self._library = _library_word(self._gpu) if rng.random() < 0.6 else ""
        nameless = rng.choice((0, 0, 0.1, 0.5))
        self._names = {
            kind: name if rng.random() > nameless else f"k_{kind[::-1]}"
            for kind, name in _LIGHT_KERNELS.items()
        }
        self._fuses_qk_norm, self._splits = model.qk_norm and rng.random() < 0.3, rng.choice((1, 1, 1, 2))
        self._names_qk_norm = bool(self._fuses_qk_norm) and rng.random() < 0.6

    def calls(self, phase: str, tokens: int) -> Iterator[_Call]:
        """The kernels of one pass."""
        tally, rng, blocks = self._tally, self._rng, self._tally.mixers
        light = rng.uniform(1.5, 5) * (1 + tokens / 100)
        for kind, name in self._names.items():
            is_fused = kind == "rms_norm" and self._fuses_qk_norm
            yield _Call(name, min(tally[kind], 2 * blocks + 1) if is_fused else tally[kind], light)
        yield _Call("qk_norm_rope", tally["attention"] * self._names_qk_norm, light)
        latent = "mla_" * bool(tally["latent"])
        yield _Call(f"{latent}paged_attention_{phase}", tally["attention"], light * rng.uniform(2, 20))
        scan = "gated_delta_rule" if tally["delta_rule"] else "selective_state"
        yield _Call(f"{scan}_{phase}", tally["scan"], light * rng.uniform(2, 10))
        yield _Call("causal_conv1d", tally["scan"], light)
        yield _Call("all_reduce", 2 * blocks * (self._ranks > 1), light * 4)
        for number in range(rng.choice((0, 1, 3, 8))):
            yield _Call(
                f"elementwise_{number}", rng.choice((1, 3, blocks, 2 * blocks, blocks + 1)), light / 2
            )
        yield from self._matmuls(phase, tokens)

    def _matmuls(self, phase: str, tokens: int) -> Iterator[_Call]:
        sizes, blocks, rng = self._sizes, self._tally.mixers, self._rng
        word, kernels = _FORMAT_WORDS[self._precision], rng.choice((1, 2, 4))
        mixer = sizes.attention + sizes.state_space + sizes.convolution
        weights = [mixer * share for share in _MIXER_SHARES]
        weights += [sizes.feed_forward * share for share in _FEED_FORWARD_SHARES]
        for number, size in enumerate(weights):
            parts = self._splits if number % 2 == 0 else 1
            time = self._time(size / blocks / parts, tokens, self._precision, rng.uniform(0.55, 0.93))
            yield _Call(f"{self._library}gemm_{word}_{phase}_{rng.randrange(kernels)}", blocks * parts, time)
        if sizes.routed:
            visited = sizes.routed * (1 - (1 - sizes.top_k / sizes.experts) ** tokens) / blocks / 2
            rows = max(tokens * sizes.top_k / sizes.experts, 1)
            yield _Call(f"moe_gemm_{word}", 2 * blocks, self._time(visited, rows, self._precision, 0.6))
        wide = self._precision if self._precision in UNQUANTIZED else "BF16"
        time = self._time(sizes.head, tokens if phase == "decode" else 1, wide, rng.uniform(0.72, 0.95))
        # A library may give the head the kernel of a block's matrix.
        kernel = "head" if rng.random() < 0.7 else "decode_0"
        yield _Call(f"{self._library}gemm_{_FORMAT_WORDS[wide]}_{kernel}", 1, time)

    def _time(self, weights: float, tokens: float, precision: str, efficiency: float) -> float:
        """The microseconds of one matmul.

        Unpacking narrow weights costs time, and so does any launch.
        """
        cost = matmul_cost(weights / self._ranks, tokens, "BF16", PRECISION_BITS[precision])
        efficiency *= 1 if precision in UNQUANTIZED else self._rng.uniform(0.6, 1)
        return self._rng.uniform(1.5, 4) + 1e6 * least_seconds([cost], self._gpu) / efficiency


def _library_word(gpu: Gpu) -> str:
    """What cuBLAS's kernels are called on it, as far as its bandwidth tells its generation."""
    bandwidth = gpu.bandwidth_gb_s or 0
    if not gpu.kind.startswith("nvidia"):
        return ""
    return "sm100_" if bandwidth >= 7000 else "sm90_" if bandwidth > 2040 else "ampere_"
