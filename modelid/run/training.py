"""The optimizer, the trainable parameters and the rank of LoRA adapters."""

import math
from collections import Counter

from modelid.run import signs
from modelid.run.names import Names
from modelid.trace import OpRow, Shape, Trace

_OPTIMIZER_STEP = "Optimizer.step#"
_LARGEST_RANK = 256
# Some linear attention has low-rank gates of 128, which look like adapters.
_LARGEST_UNNAMED_RANK = 64


def first_shape(row: OpRow, slot: int = 0) -> Shape:
    """An argument's shape; of a list of tensors, the first one's."""
    dims = row.dims[slot] if slot < len(row.dims) else ()
    return dims[0] if dims and isinstance(dims[0], tuple) else dims  # type: ignore[return-value]


def gradient_shapes(trace: Trace) -> Counter[Shape]:
    """How often a gradient of each shape was stored."""
    stored: Counter[Shape] = Counter()
    for row in trace.rows:
        if row.name == "torch::autograd::AccumulateGrad" and row.dims:
            stored[first_shape(row)] += row.calls
    return stored


def optimizer(names: Names) -> str | None:
    return " + ".join(sorted(_optimizer_steps(names))) or names.first(signs.OPTIMIZERS)


def trainable_params(trace: Trace, names: Names, gradients: Counter[Shape]) -> int | None:
    """The gradients of one backward pass, where the trace holds whole passes and the update after them."""
    steps = min(_optimizer_steps(names).values(), default=0)
    if not (gradients and steps and trace.has_counts) or trace.truncated or trace.top_rows_only:
        return None
    # Each call of backward() starts from a gradient of one.
    passes = sum(
        r.calls for r in trace.rows if r.name == "aten::ones_like" and math.prod(first_shape(r)) == 1
    )
    if not passes or passes % steps or math.gcd(*gradients.values()) % passes:
        return None
    total = sum(math.prod(shape) * calls for shape, calls in gradients.items())
    return None if names.show(signs.HIDDEN_GRADIENTS) else total // passes


def lora_rank(trace: Trace, names: Names, gradients: Counter[Shape]) -> int | None:
    if "vllm::lora_expand" in names.calls:
        buffers = [first_shape(row) for row in trace.rows if row.name == "vllm::lora_expand"]
        return max((shape[-1] for shape in buffers if shape), default=None)
    if gradients:
        return _trained_rank(gradients)
    return _applied_rank(trace, named=names.show(signs.ADAPTERS)) if "aten::linear" in names.calls else None


def _optimizer_steps(names: Names) -> dict[str, int]:
    return {
        name.removeprefix(_OPTIMIZER_STEP).removesuffix(".step"): calls
        for name, calls in names.calls.items()
        if name.startswith(_OPTIMIZER_STEP) and "->" not in name
    }


def _paired_ranks(matrices: Counter[Shape], largest: int) -> Counter[int]:
    """Each small width that as many matrices lead down to as up from, with the number of those pairs."""
    down: Counter[int] = Counter()
    up: Counter[int] = Counter()
    for shape, calls in matrices.items():
        if len(shape) >= 2 and 2 * min(shape[:2]) <= max(shape[:2]) and min(shape[:2]) <= largest:
            (down if shape[0] < shape[1] else up)[min(shape[:2])] += calls
    return Counter({rank: pairs for rank, pairs in down.items() if pairs == up[rank] and pairs > 1})


def _trained_rank(gradients: Counter[Shape]) -> int | None:
    matrices = sum(calls for shape, calls in gradients.items() if len(shape) >= 2)
    for rank, pairs in _paired_ranks(gradients, _LARGEST_RANK).most_common(1):
        # A narrow model's own width has biases, norms or square weights; an adapter's has none.
        if 2 * pairs >= 0.8 * matrices and not {(rank,), (rank, rank)} & gradients.keys():
            return rank
    return None


def _applied_rank(trace: Trace, *, named: bool) -> int | None:
    """Unmerged adapters in a forward pass are pairs without a bias, beside a weight of their size."""
    linears = [row for row in trace.rows if row.name == "aten::linear"]
    weights = {first_shape(row, 1) for row in linears}
    unbiased: Counter[Shape] = Counter()
    for row in linears:
        if not first_shape(row, 2) and len(weight := first_shape(row, 1)) == 2:
            unbiased[weight] += row.calls
    for rank, _ in _paired_ranks(unbiased, _LARGEST_RANK if named else _LARGEST_UNNAMED_RANK).most_common(1):
        if (rank, rank) not in weights and (named or _stand_beside(weights, unbiased, rank)):
            return rank
    return None


def _stand_beside(weights: set[Shape], adapters: Counter[Shape], rank: int) -> bool:
    inputs = [width for narrow, width in adapters if narrow == rank]
    outputs = [width for width, narrow in adapters if narrow == rank]
    return all(any((output, width) in weights for width in inputs) for output in outputs)
