"""Read heads and lengths out of fused attention ops, and out of attention that is written by hand."""

from collections import Counter
from collections.abc import Sequence
from math import prod

from modelid.ops.calls import AttentionCall, BatchedProduct, shape_at, tensors, type_at
from modelid.ops.layouts import Layout
from modelid.trace import OpRow, Shape
from modelid.trace.dtypes import precision_of

_MOST_HEADS = 128


def read_attention(row: OpRow, layout: Layout) -> AttentionCall | None:
    if not layout.form or layout.backward or (slot := _query_slot(row, layout)) is None:
        return None
    query, key = shape_at(row, slot), shape_at(row, layout.w[0] if layout.w else slot + 1)
    precision = precision_of(type_at(row, slot))
    if len(query) == 3 and (len(key) >= 3 or layout.form == "latent"):
        return _of_three_axes(row, layout.form, query, key, precision)
    if len(query) != 4 or len(key) != 4:
        return None
    form = {"any": _guessed_form(query, key), "bhld": "bhld", "lbhd": "lbhd"}.get(layout.form, "blhd")
    b, h, length = map(form.index, "bhl")
    return AttentionCall(
        query[h], key[h], query[3], query[b], query[length], key[length], row.calls, precision, row
    )


def _query_slot(row: OpRow, layout: Layout) -> int | None:
    floats = (slot for slot, _ in tensors(row, range(3, 5)) if precision_of(type_at(row, slot)))
    return next(floats, None) if layout.x is None else layout.x


def _of_three_axes(row: OpRow, form: str, query: Shape, key: Shape, precision: str | None) -> AttentionCall:
    """Tokens are packed along one axis, except in PyTorch, where the batch and the heads are."""
    if form == "bhld":
        return AttentionCall(None, None, query[2], None, query[1], key[1], row.calls, precision, row)
    kv_heads = 1 if form == "latent" else key[1] if form == "paged" else key[-2]
    return AttentionCall(query[1], kv_heads, query[2], None, None, None, row.calls, precision, row)


def _guessed_form(query: Shape, key: Shape) -> str:
    """The heads are the axis along which K is grouped; else the shorter of the middle ones."""
    if key[2] < query[2] and key[:2] == query[:2] and query[2] % key[2] == 0 and query[2] <= _MOST_HEADS:
        return "lbhd" if query[0] > query[1] else "blhd"
    if query[1] == 1 and query[0] > query[2] > 1:
        return "lbhd"
    return "bhld" if query[1] < query[2] else "blhd"


def attention_calls(calls: Sequence[AttentionCall]) -> int:
    """How often attention ran. Each level of nesting records a call once."""
    by_record: Counter[tuple[str, str | None]] = Counter()
    for row, precision, count in {(call.row, call.precision, call.calls) for call in calls}:
        by_record[row.name, precision] += count
    return min(filter(None, by_record.values()), default=0)


def rotated_attention(row: OpRow) -> AttentionCall | None:
    """The attention that follows a rotation of packed Q and K, each (tokens, heads, head size)."""
    shapes = [shape for _, shape in tensors(row, range(3, 4))]
    if len(shapes) < 2 or shapes[0][::2] != shapes[1][::2] or shapes[0][1] % shapes[1][1]:
        return None
    return AttentionCall(shapes[0][1], shapes[1][1], shapes[0][2], None, None, None, row.calls, None, row)


def eager_attention(products: Sequence[BatchedProduct], softmaxes: Sequence[OpRow]) -> list[AttentionCall]:
    """A softmax over the result of a batched product is attention."""
    by_result: dict[tuple[int, int], list[BatchedProduct]] = {}
    for product in products:
        if product.batch > 1:
            by_result.setdefault((product.batch * product.rows, product.columns), []).append(product)
    # `softmax` and the `_softmax` inside it record the same calls, in half precision with other dtypes.
    calls: dict[Shape, int] = {}
    for row in softmaxes:
        calls[shape_at(row, 0)] = max(row.calls, calls.get(shape_at(row, 0), 0))
    found = []
    for scores, count in calls.items():
        # A sink adds a column to the scores.
        results = [(prod(scores[:-1]), scores[-1] - sinks) for sinks in (0, 1) if len(scores) >= 3 + sinks]
        sources = next(filter(None, map(by_result.get, results)), None)
        if not sources:
            continue
        product = min(
            sources,
            key=lambda p: (p.rows != scores[-2], p.inner == p.columns, p.inner, p.precision == "FP32"),
        )
        # Scores over a sliding window have the tokens before the heads.
        is_plain = len(scores) == 4 and product.rows % scores[-2] == 0
        batch, heads = scores[:2] if is_plain else (None, None)
        found.append(
            AttentionCall(
                heads,
                None,
                product.inner,
                batch,
                product.rows,
                product.columns,
                count,
                product.precision,
                product.row,
            )
        )
    return found
