"""Leave out what remains of an op that the trace's start or end cuts in two.

Such an op has no record, but the ops inside it have. A grouped matmul or convolution then looks like many
layers of its own.
"""

import numpy as np

from modelid.ops.layouts import BACKWARD_RANGE, COMPUTING, Layouts
from modelid.support.arrays import Positions
from modelid.trace import Trace

_LAYERS = (*COMPUTING, "layer_norm", "rms_norm", "gelu", "silu", "relu", "softmax", "embedding")


def without_cut_ops(trace: Trace, layouts: Layouts) -> Trace:
    """The trace less any row of equal ops at its ends that everywhere else run only inside another op."""
    order = trace.op_order
    if order is None or order.is_start or not trace.has_counts:
        return trace
    names = dict.fromkeys(row.name for row in order.items)
    numbers = {name: n for n, name in enumerate(names, 1) if _is_layer(name, layouts)}
    number = np.array([numbers.get(row.name, 0) for row in order.items], np.int32)[order.item]
    layers = np.flatnonzero(number)
    is_outermost = order.select(layers).outermost()
    events = layers[is_outermost]
    changes = np.flatnonzero(np.diff(number[events])) + 1
    if len(changes) < 2:
        return trace
    leading, inner, trailing = np.split(events, changes[[0, -1]])

    def are_remains(row: Positions) -> bool:
        own = number[row[0]]
        return len(row) > 1 and own not in number[inner] and own in number[layers[~is_outermost]]

    start = inner[0] if are_remains(leading) else 0
    stop = trailing[0] if are_remains(trailing) else len(order)
    if stop - start == len(order):
        return trace
    return trace.with_op_order(order.select(slice(start, stop)))


def _is_layer(name: str, layouts: Layouts) -> bool:
    return layouts.of_op(name).kind in _LAYERS or name.startswith(BACKWARD_RANGE)
