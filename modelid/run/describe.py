"""From a trace to the facts of its run."""

import sys
from collections import Counter

from modelid.fields import UNQUANTIZED
from modelid.run import serving, signs, training
from modelid.run.names import Names
from modelid.run.record import Quantization, Run
from modelid.trace import Shape, Trace

_MOST_MODULES = 20
_SPLITS_WEIGHTS = {"TP", "PP", "EP"}
# In a step. Any job exchanges a tensor or two, to clip its gradients or to log its loss.
_LEAST_EXCHANGES = 4


def describe_run(trace: Trace, precision: str | None = None, tensor_parallel: int | None = None) -> Run:
    """The facts of a trace's run.

    `precision` and `tensor_parallel` are those established for the model, if any.
    """
    names = Names(trace)
    gradients = training.gradient_shapes(trace)
    runtime = signs.RUNTIME_OF_PROFILER.get(trace.header.profiler) or names.first(signs.RUNTIMES)
    steps = _steps(trace, runtime)
    kinds = _parallelism(
        names, (tensor_parallel or 1) > 1 or _splits_layers(trace, names, gradients, runtime, steps)
    )
    trainable = training.trainable_params(trace, names, gradients)
    replayed = names.show(signs.GRAPH_REPLAY)
    # Absence shows nothing where ops are hidden or left out.
    eager = names.show(signs.EAGER) and not (replayed or trace.top_rows_only)
    absent = False if eager else None
    return Run(
        runtime=runtime,
        device=_device(trace, names),
        world_size=_world_size(trace, kinds),
        parallelism=kinds or None,
        steps=steps,
        step_ms=None if serving.is_capture(trace) else _median(trace.step_ms),
        context=serving.stated_context(trace),
        optimizer=training.optimizer(names),
        lora_rank=training.lora_rank(trace, names, gradients),
        trainable_params=trainable if _SPLITS_WEIGHTS.isdisjoint(kinds) else None,
        compiled=runtime == "JAX" or names.show(signs.COMPILED) or absent,
        graph_replay=replayed or absent,
        attention_backend=names.first(signs.ATTENTION_BACKENDS) or _eager_attention(trace, names),
        quantization=_quantization(names, precision, runtime),
        libraries=_libraries(trace, names),
        modules=_commonest_modules(trace),
    )


def _parallelism(names: Names, splits_layers: bool) -> tuple[str, ...]:
    kinds = {*names.every(signs.PARALLELISM), *(["TP"] if splits_layers else [])}
    if names.show(signs.ALL_TO_ALL) and names.show(signs.EXPERTS) and "CP" not in kinds:
        kinds.add("EP")
    if not kinds & {"CP", "EP"} and _hands_on(names):
        kinds.add("PP")
    return tuple(kind for kind in signs.PARALLELISM if kind in kinds)


def _hands_on(names: Names) -> bool:
    """Whether the rank passes activations on as a stage of a pipeline.

    Stages pass on each micro-batch once. Ring attention sends and receives too, but in every block.
    """
    handed = max(names.calls["c10d::send"], names.calls["c10d::recv_"])
    if handed < 2:
        return False
    blocks = [calls for name, calls in names.calls.items() if "attention" in name or "attn" in name.lower()]
    return not blocks or handed < max(blocks)


def _device(trace: Trace, names: Names) -> str | None:
    if trace.kernels or names.show(signs.ON_GPU) or trace.header.profiler in signs.RUNTIME_OF_PROFILER:
        return trace.header.device
    return "CPU" if names.show(signs.ON_CPU) else None


def _steps(trace: Trace, runtime: str | None) -> int | None:
    if not trace.has_counts:
        return None
    if steps := trace.annotations.get("ProfilerStep"):
        return steps
    return (runtime in signs.SERVING_RUNTIMES and serving.stated_steps(trace).total()) or None


def _median(values: tuple[float, ...]) -> float | None:
    ordered = sorted(values)
    return round((ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2, 3) if values else None


def _splits_layers(
    trace: Trace, names: Names, gradients: Counter[Shape], runtime: str | None, steps: int | None
) -> bool:
    """Whether ranks combine activations, as tensor parallelism does in every block."""
    if runtime in signs.SERVING_RUNTIMES and any("AllReduce" in name for name in trace.kernels):
        return True
    if not any(name.startswith(("c10d::", "_c10d_functional::")) for name in names.calls):
        return False
    # Megatron calls its reduction on one rank too, where it exchanges nothing.
    regions = names.calls["_ReduceFromModelParallelRegion"]
    reduced = ((training.first_shape(row), row.calls) for row in trace.rows if row.name == "c10d::allreduce_")
    exchanges = (
        names.calls["Redistribute"],
        regions if names.calls["c10d::allreduce_"] >= regions else 0,
        sum(calls for shape, calls in reduced if len(shape) == 3 and shape not in gradients),
    )
    return max(exchanges) >= _LEAST_EXCHANGES * (steps or 1)


def _world_size(trace: Trace, kinds: tuple[str, ...]) -> int | None:
    """The number of ranks: the header's, or else the size of plain data parallelism's one group."""
    groups = {collective.group_size for collective in trace.collectives} - {0}
    return trace.header.world_size or (groups.pop() if kinds == ("DDP",) and len(groups) == 1 else None)


def _eager_attention(trace: Trace, names: Names) -> str | None:
    softmaxes = (row for row in trace.rows if row.name == "aten::_softmax")
    is_eager = "aten::bmm" in names.calls and any(len(training.first_shape(row)) == 4 for row in softmaxes)
    return "eager" if is_eager else None


def _quantization(names: Names, precision: str | None, runtime: str | None) -> Quantization | None:
    quantized = None if precision in UNQUANTIZED else precision
    if found := names.first(signs.QUANTIZATIONS):
        return Quantization(found.library, found.format or quantized)
    library = (names.first(signs.LOW_PRECISION_LIBRARIES) or runtime) if quantized else None
    return Quantization(library, quantized) if library else None


def _libraries(trace: Trace, names: Names) -> tuple[str, ...] | None:
    packages = trace.packages - signs.UTILITIES - sys.stdlib_module_names
    public = {name for name in packages if not name.startswith(("_", "torchinductor_"))}
    return tuple(sorted({*public, *names.every(signs.LIBRARIES)})) or None


def _commonest_modules(trace: Trace) -> tuple[str, ...] | None:
    classes = sorted(trace.modules.keys() - signs.CONTAINERS, key=lambda name: (-trace.modules[name], name))
    return tuple(classes[:_MOST_MODULES]) or None
