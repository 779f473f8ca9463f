"""How a trace's work is shared between number formats."""

from collections import defaultdict
from collections.abc import Iterable

from modelid.ops.calls import is_head
from modelid.ops.canonical import CanonicalOps

# Without counts, a block's weights stand for about this many layers; the output head runs once.
_TYPICAL_DEPTH = 24


def shares(amounts: Iterable[tuple[str | None, float]]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for name, amount in amounts:
        if name and amount > 0:
            totals[name] += amount
    whole = sum(totals.values())
    return {name: amount / whole for name, amount in totals.items()}


def work_by_format(ops: CanonicalOps, *, activations: bool = False) -> dict[str, float]:
    """Shares of the multiply-adds, by the format of the weights or of the activations."""
    # Quantisation leaves the head alone, so it must not outvote the blocks of a small model.
    head_discount = 0.25 if ops.table.has_counts else 0.25 / _TYPICAL_DEPTH
    by_weights = shares(
        (
            weight.activation_precision if activations else weight.precision,
            weight.work * (head_discount if is_head(weight) else 1),
        )
        for weight in ops.weights
    )
    return (
        by_weights
        or shares(ops.opaque_work.items() if ops.has_shapes else ())
        or shares((product.precision, product.work) for product in ops.products)
        or shares((call.precision, call.calls) for call in ops.attention)
    )


def dominant(by_format: dict[str, float]) -> str | None:
    return max(sorted(by_format), key=by_format.__getitem__, default=None)
