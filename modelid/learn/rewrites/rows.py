"""What the rewrites share: building rows, and swapping a capture's rows or labels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from modelid.learn.corpus import Capture
from modelid.ops.layouts import Layout, current_layouts
from modelid.trace import Dims, OpRow, Shape
from modelid.trace.dtypes import SPELLINGS

Operand = tuple[str, Shape]
NONE: Operand = ("", ())
BYTES, INT32, INDEX, SCALES_E8M0 = "unsigned char", "int", "long int", "c10::Float8_e8m0fnu"


def spelling(precision: str) -> str:
    return SPELLINGS[precision][0]


def op(name: str, calls: int, *operands: Operand) -> OpRow:
    return OpRow(name, tuple(dtype for dtype, _ in operands), tuple(shape for _, shape in operands), calls)


def with_scalar(row: OpRow, slot: int, *values: int) -> OpRow:
    """The row with the values of its arguments from `slot` on, as a raw trace records them."""
    count = max(len(row.dims), slot + len(values))
    scalars = ("",) * slot + tuple(map(str, values)) + ("",) * (count - slot - len(values))
    missing = count - len(row.dims)
    return OpRow(row.name, row.types + ("",) * missing, row.dims + ((),) * missing, row.calls, scalars)


def layout_of(row: OpRow) -> Layout:
    return current_layouts().of_op(row.name)


def with_rows(capture: Capture, rows: Iterable[OpRow], **trace_fields: Any) -> Capture:
    """The capture with these rows, of which equal ones are merged.

    The order of the old rows says nothing of the new ones, so it is dropped.
    """
    calls: Counter[tuple[str, tuple[str, ...], Dims]] = Counter()
    scalars = {}
    for row in rows:
        calls[row[:3]] += row.calls
        scalars[row[:3]] = row.scalars
    merged = tuple(OpRow(*key, count, scalars[key]) for key, count in calls.items() if count)
    return Capture(
        capture.labels, replace(capture.trace, **{"rows": merged, "op_order": None, **trace_fields})
    )


def with_trace(capture: Capture, **trace_fields: Any) -> Capture:
    return Capture(capture.labels, replace(capture.trace, **trace_fields))


def with_labels(capture: Capture, **labels: Any) -> Capture:
    return Capture(msgspec.structs.replace(capture.labels, **labels), capture.trace)
