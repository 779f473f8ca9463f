"""Undo a dispatch mode, such as `FlopCounterMode`, under which the profiler records many ops twice."""

import re
from dataclasses import replace

from modelid.trace import Trace

_MODE = "PythonDispatchMode"
# The mode sees only ops with a kernel of their own. Others, such as `linear`, are recorded once.
_DISPATCHED = (
    r"aten::(b?mm|addb?mm|baddbmm|_scaled_mm|_grouped_mm|embedding|_embedding_bag\w*|convolution\w*"
    r"|_scaled_dot_product_(?!attention_math)\w+|native_\w+|_(log_)?softmax|nll_loss_forward|rsqrt|topk|argmax"
    r"|(gelu|silu|relu|sigmoid|tanh|softplus|neg|sin|cos|add|mul|cat)_?|max_pool\dd_with_indices)"
)


def without_dispatch_records(trace: Trace) -> Trace:
    """The trace with each op once. One that ran under no mode is returned as it is."""
    if not trace.has_counts or not any(row.name == _MODE for row in trace.rows):
        return trace
    if (order := trace.op_order) is None:
        halved = (
            row._replace(calls=row.calls // 2)
            if row.calls % 2 == 0 and re.fullmatch(_DISPATCHED, row.name)
            else row
            for row in trace.rows
        )
        return replace(trace, rows=tuple(halved))
    return trace.with_op_order(order.select(~order.nested_in_like(order.item)))
