"""From an op table to canonical ops, which look alike whichever runtime and input form they came from."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import prod

from modelid.ops.attention import eager_attention, read_attention, rotated_attention
from modelid.ops.calls import AttentionCall, BatchedProduct, WeightCall, shape_at, tensors, type_at
from modelid.ops.dtypes import FORMAT_BITS, element_bits, narrower, precision_of
from modelid.ops.generation import weights_of_one_pass
from modelid.ops.layouts import FUSED, MULTIPLYING, OTHER, Layout, Layouts
from modelid.ops.operands import batched_experts, read_product, read_weights
from modelid.ops.weights import forward_weights, shows_gradients, without_local_shards
from modelid.optable import GRAPH_LAUNCH, OpRow, OpTable, Shape

_WEIGHTED = frozenset({"matmul", "moe", "conv", "recurrent", "embedding", "embedding_bag", "gather", FUSED})


@dataclass
class CanonicalOps:
    """What a trace did.

    Attributes:
        counted: Calls are complete counts, so depth can be read from them.
        rows: The rows of each kind, with every level of nesting. A kernel is a row without shapes.
        weights: Each distinct weight, with its forward uses.
        opaque_inputs: The inputs of convolutions that hide their weights, with their calls.
        opaque_work: Elements fed to layers that hide their weights, by precision.
        kernel_time: Time in matmul and convolution kernels, by the precision in their names.
        elements: Elements of the first operand of all ops, by precision.
        gradients: How often a gradient of each shape was stored.
        query_width: The width of all query heads, as a rotation of flat Q and K shows it.
        dtensor_degree: The ranks that a DTensor trace's weights are split over.
    """

    table: OpTable
    counted: bool
    has_shapes: bool = False
    training: bool = False
    rows: defaultdict[str, list[OpRow]] = field(default_factory=lambda: defaultdict(list))
    weights: list[WeightCall] = field(default_factory=list)
    attention: list[AttentionCall] = field(default_factory=list)
    products: list[BatchedProduct] = field(default_factory=list)
    opaque_inputs: Counter[Shape] = field(default_factory=Counter)
    opaque_work: Counter[str] = field(default_factory=Counter)
    kernel_time: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    kernel_of_precision: dict[str, str] = field(default_factory=dict)
    elements: Counter[str] = field(default_factory=Counter)
    gradients: Counter[Shape] = field(default_factory=Counter)
    quantizers: set[str] = field(default_factory=set)
    router_widths: set[int] = field(default_factory=set)
    top_k: int | None = None
    query_width: int | None = None
    dtensor_degree: int = 1

    def of_kind(self, kind: str) -> list[WeightCall]:
        return [weight for weight in self.weights if weight.kind == kind]

    @property
    def replayed(self) -> bool:
        """Part of the work ran from a recorded GPU graph, which shows kernels but no ops."""
        return GRAPH_LAUNCH in self.table.annotations

    @property
    def may_be_sharded(self) -> bool:
        """Ranks talk, or a serving runtime ran, whose all-reduce may be launched without an op."""
        return self.has("collective") or self.has("kv_cache")

    def has(self, kind: str) -> bool:
        return bool(self.rows.get(kind))


def canonicalize(table: OpTable, layouts: Layouts) -> CanonicalOps:
    ops = CanonicalOps(table, counted=table.has_counts and not table.truncated)
    calls: list[WeightCall] = []
    stored: dict[int | tuple[int, ...], str] = {}
    for row in table.rows:
        layout = layouts.of_op(row.name)
        _note_kinds(ops, row, layout)
        if not table.kernels and "->" in row.name:
            _note_kernel(
                ops, row.name.partition("->")[2], row.calls, row.calls, layouts, shows_work=any(row.dims)
            )
        if any(row.dims):
            ops.has_shapes = True
            _note_operands(ops, row, layout, stored)
            if layout.kind in _WEIGHTED:
                calls += read_weights(row, layout)
        elif layout.precision and layout.kind != "quantize":
            ops.opaque_work[layout.precision] += row.calls
    shows_work = ops.has_shapes and (bool(calls) or not ops.replayed)
    for name, use in sorted(table.kernels.items()):
        _note_kernel(ops, name, use.calls, use.microseconds or use.calls, layouts, shows_work=shows_work)

    optimized = any(name.startswith("Optimizer.step") for name in table.annotations)
    ops.training = ops.training or optimized or shows_gradients(calls)
    if not ops.attention:
        softmaxes = [row for row in ops.rows["softmax"] if not layouts.of_op(row.name).backward]
        rotations = filter(None, map(rotated_attention, ops.rows["rope"]))
        ops.attention = eager_attention(ops.products, softmaxes) or list(rotations)
    # A sparse product runs an inner dense op, which shows the adjacency matrix as an activation.
    adjacency = {s for row in ops.rows["sparse"] for _, s in tensors(row, range(2, 3)) if s[0] == s[1] > 512}
    calls = [call for call in calls if call.input not in adjacency]
    calls += batched_experts(ops.products, ops.router_widths, {call.shape[-1] for call in calls})
    generated = weights_of_one_pass(calls, ops.attention) if ops.counted and not ops.training else []
    ops.weights = generated or forward_weights(calls, training=ops.training, dtensor=ops.has("dtensor"))
    if ops.has("dtensor"):
        ops.weights, ops.dtensor_degree = without_local_shards(ops.weights)
    for weight in ops.of_kind("linear"):
        unpacked_from = stored.get(tuple(sorted(weight.shape))) or stored.get(weight.size)
        weight.precision = narrower(weight.precision, unpacked_from)
    return ops


def _note_kinds(ops: CanonicalOps, row: OpRow, layout: Layout) -> None:
    ops.training = ops.training or layout.backward
    # A loss picks one score of each row, and its gradient scatters one back. That passes no messages.
    is_pick = layout.kind == "scatter" and shape_at(row, 2)[-1:] == (1,) != shape_at(row, 0)[-1:]
    ops.rows[OTHER if is_pick else layout.kind].append(row)
    for kind in layout.also:
        ops.rows[kind].append(row)
    if layout.kind == "quantize" and layout.precision:
        ops.quantizers.add(layout.precision)


def _note_kernel(
    ops: CanonicalOps, name: str, calls: int, time: float, layouts: Layouts, *, shows_work: bool
) -> None:
    layout = layouts.of_kernel(name)
    # Where ops were recorded they say more, and libraries run one kind of op with another's kernels.
    if not shows_work or layout.kind in ("moe", "kv_cache", "scan", "attention", "collective"):
        for kind in (layout.kind, *layout.also):
            ops.rows[kind].append(OpRow(name, calls=calls))
    if layout.kind in MULTIPLYING and layout.precision:
        ops.kernel_time[layout.precision] += time
        ops.kernel_of_precision.setdefault(layout.precision, name)


def _note_operands(
    ops: CanonicalOps, row: OpRow, layout: Layout, stored: dict[int | tuple[int, ...], str]
) -> None:
    """Everything but the weights. `stored` collects narrow tensors that may be widened into a weight."""
    first, spelling = shape_at(row, 0), type_at(row, 0)
    if first and (precision := precision_of(spelling)):
        ops.elements[precision] += prod(first) * row.calls
    kind = layout.kind
    if kind == "attention" and (attention := read_attention(row, layout)):
        ops.attention.append(attention)
    elif kind == "matmul" and (product := read_product(row, layout)):
        ops.products.append(product)
    elif kind == "dequantize" and layout.precision:
        stored[prod(first) * (element_bits(spelling) or 0) // FORMAT_BITS[layout.precision]] = (
            layout.precision
        )
    elif kind in ("cast", FUSED):
        for slot, spelling in enumerate(
            row.types if kind == FUSED or row.name == "aten::copy_" else row.types[:1]
        ):
            if spelling == "signed char" and len(shape := shape_at(row, slot)) == 2:
                stored[tuple(sorted(shape))] = "INT8"
    elif layout.form == "opaque" and layout.precision:
        ops.opaque_work[layout.precision] += prod(first) * row.calls
        if kind == "conv" and len(first) > 2:
            ops.opaque_inputs[first] += row.calls
    elif kind == "gradient":
        ops.gradients[first] += row.calls
    elif layout.form == "routed" and (logits := shape_at(row, layout.w[0])):
        ops.router_widths.add(logits[-1])
    elif layout.form == "choices" and len(first) == 2:
        ops.top_k = first[1]
    elif layout.form == "flat" and len(flat := tensors(row, range(2, 3))) >= 2:
        ops.query_width = flat[0][1][1]
    elif kind == "topk" and first:
        ops.router_widths.add(first[-1])
