"""From ONNX Runtime's nodes to canonical ops.

The runtime packs most weights ahead of time and leaves them out of its profile, and it records no attributes.
So a layer's widths come from its input and its output.
"""

import re
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from math import prod

from modelid.readers.profilers.graph_ops import INT4, INT8, PACKED, GraphOps, GraphTensor
from modelid.readers.profilers.onnx import fused
from modelid.readers.profilers.onnx.fused import Node
from modelid.readers.profilers.onnx.kinds import BLOCK_MATMULS, CONVS, INT8_MATMULS, KIND_OF, MATMULS
from modelid.trace import OpRow, Shape
from modelid.trace.dtypes import precision_of

ONNX = GraphOps("onnx")

_ATTENDING = (
    "Attention QAttention PackedAttention MultiHeadAttention PackedMultiHeadAttention GroupQueryAttention "
    "SparseAttention DecoderMaskedSelfAttention DecoderMaskedMultiHeadAttention"
)
# By op, the function that reads its node, and the canonical op that it comes to without shapes.
_FUSED: dict[str, tuple[Callable[[GraphOps, Node], list[OpRow]], str]] = {
    op: (read, kind)
    for ops, read, kind in (
        (_ATTENDING, fused.attention, "attention"),
        ("PagedAttention SparsePagedAttention", fused.paged_attention, "attention"),
        ("CausalConvWithState VarlenCausalConvWithState", fused.causal_conv, "conv"),
        ("EmbedLayerNormalization QEmbedLayerNormalization", fused.embedding, "embedding"),
        ("LSTM DynamicQuantizeLSTM GRU RNN", fused.recurrent, "recurrent"),
        ("MoE QMoE MoEPacked", fused.experts, "experts"),
    )
    for op in ops.split()
}
_LAYER_WORD = re.compile(r"MatMul|Gemm|(?:Attention|MoE|LSTM|Proj)\Z")
# The runtime's quantiser ends a node's name with its width.
_NAMED_BITS = re.compile(r"_Q([2-8])(?![0-9A-Za-z])")
# A convolution that absorbs its activation is named after that activation's output.
_ABSORBED = (
    ("leaky_relu", re.compile(r"leaky_?relu[^/]*_nchwc", re.IGNORECASE)),
    ("hard_activation", re.compile(r"(?:clip|hardtanh|hardsigmoid)[^/]*_nchwc", re.IGNORECASE)),
    ("relu", re.compile(r"relu[^/]*_nchwc", re.IGNORECASE)),
)
_ABSORBING = {"FusedConv": "relu", "NhwcFusedConv": "relu", "FusedGemm": "relu", "GemmFastGelu": "gelu"}
_STORED_AS = {"uint8": INT8, "int8": INT8, "uint4": INT4, "int4": INT4}
_BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2, "int4": 0.5, "uint4": 0.5}
_RECENT_NODES = 6
_MOST_WIDENED = 10_000
_MOST_KNOWN = 1 << 14


def is_known(op: str) -> bool:
    """Whether the op is one that is read into a canonical op by its name."""
    return any(op in ops for ops in (KIND_OF, _FUSED, CONVS, MATMULS, INT8_MATMULS, BLOCK_MATMULS))


@lru_cache(maxsize=1024)
def is_unread_layer(op: str) -> bool:
    """Whether an op that is not known here says by its name that it is a layer."""
    return not is_known(op) and _LAYER_WORD.search(op) is not None


class NodeReader:
    """Reads nodes in the order in which they ran, since an unfused norm shows only in a run of them."""

    def __init__(self) -> None:
        self._recent: deque[str] = deque(maxlen=_RECENT_NODES)
        self._widened: dict[Shape, str] = {}
        # Each run repeats the nodes of the one before.
        self._known: dict[tuple[Node, tuple[str, ...]], list[OpRow]] = {}

    def rows(self, node: Node) -> list[OpRow]:
        """The canonical ops that a node stands for; none if it only moves data."""
        key = node, tuple(self._recent)
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            found = self._rows(node) if node.inputs and node.outputs else _without_shapes(node)
            self._known[key] = found
        if node.op != "Cast":
            self._recent.append(node.op)
        return found

    def _rows(self, node: Node) -> list[OpRow]:
        op, x = node.op, node.inputs[0]
        if not x.size or not x.shape:
            return []
        if op in _FUSED:
            return _FUSED[op][0](ONNX, node)
        if op in MATMULS or op in INT8_MATMULS or op in BLOCK_MATMULS:
            return self._matmul(node)
        if op in CONVS or op == "ConvTranspose":
            return self._conv(node)
        if op in ("Gather", "GatherBlockQuantized"):
            return _lookup(node)
        if op in ("DequantizeLinear", "Cast"):
            self._note_widening(node)
            return []
        kind = self._spelled_out(node) or KIND_OF.get(op)
        return [ONNX.op(kind, x)] if kind else []

    def _spelled_out(self, node: Node) -> str | None:
        recent = self._recent
        if node.op == "Sqrt" and "ReduceMean" in recent:
            return "layer_norm" if "Sub" in recent else "rms_norm"
        if node.op == "Exp" and "ReduceMax" in recent:
            return "softmax"
        if node.op == "Clip" and len(node.inputs[0].shape) == 4:
            return "hard_activation"
        is_arithmetic = node.op in ("Add", "Sub", "Mul", "Div") or node.op.startswith(
            ("Reduce", "Tree", "SVM")
        )
        return "arithmetic" if is_arithmetic and precision_of(node.inputs[0].dtype) else None

    def _note_widening(self, node: Node) -> None:
        """Remember the stored dtype of a weight that is widened for an ordinary op."""
        stored = node.inputs[0]
        if len(stored.shape) > 1 and _is_stored(stored, node) and len(self._widened) < _MOST_WIDENED:
            dtype = _STORED_AS.get(stored.dtype, stored.dtype)
            if self._widened.get(stored.shape) != dtype:
                self._widened[stored.shape] = dtype
                # Layers of this shape are read otherwise from now on.
                self._known.clear()

    def _weight_dtype(self, weight: GraphTensor) -> str:
        return self._widened.get(weight.shape) or _STORED_AS.get(weight.dtype, weight.dtype)

    def _matmul(self, node: Node) -> list[OpRow]:
        x, result = node.inputs[0], node.outputs[0]
        if not result.shape or not result.size:
            return []
        x = x._replace(dtype=_STORED_AS.get(x.dtype, x.dtype))
        columns = result.shape[-1]
        rows = result.size // columns
        other = _second_matrix(node)
        if other and len(other.shape) > 2:
            return _product(x, other, result)
        if other and not (node.stored_bytes or len(x.shape) > 2 or other.shape in self._widened):
            return _product(x, other, result)
        if x.size % rows:
            return []
        x = x._replace(shape=(rows, x.size // rows))
        if node.op in BLOCK_MATMULS:
            dtype = _block_format(node, columns * x.shape[1])
        else:
            dtype = INT8 if node.op in INT8_MATMULS else self._weight_dtype(other) if other else x.dtype
        return [ONNX.linear(x, columns, dtype), *_absorbed(node, result)]

    def _conv(self, node: Node) -> list[OpRow]:
        x, result = node.inputs[0], node.outputs[0]
        if len(x.shape) < 3 or len(result.shape) != len(x.shape) or not result.size:
            return []
        x = x._replace(dtype=_STORED_AS.get(x.dtype, x.dtype))
        # An input that is added to the result has the result's shape.
        shown = (
            each for each in node.inputs[1:] if len(each.shape) == len(x.shape) and each.shape != result.shape
        )
        weight = next(shown, None)
        if _has_channels_last(node, weight):
            x, result = _channels_first(x), _channels_first(result)
        if weight:
            weight = weight._replace(dtype=self._weight_dtype(weight))
        elif node.op == "ConvTranspose":
            weight = _transposed_weight(x, result)
        if weight is None:
            return [ONNX.op("conv_int8", x) if x.dtype == INT8 else ONNX.op("conv", x)]
        return [ONNX.op("conv", x, weight), *_absorbed(node, result)]


def _absorbed(node: Node, result: GraphTensor) -> list[OpRow]:
    """The activation that a layer applies itself. Which one is an attribute, and ReLU the commonest."""
    kind = next((kind for kind, name in _ABSORBED if name.search(node.name)), _ABSORBING.get(node.op))
    return [ONNX.op(kind, result)] if kind else []


def _without_shapes(node: Node) -> list[OpRow]:
    """The op's kind alone. Releases before 1.12 recorded no shapes."""
    op = node.op
    if op in BLOCK_MATMULS:
        return [ONNX.op("linear_int4" if _block_format(node, 0) == INT4 else "linear_packed")]
    if op in MATMULS or op in INT8_MATMULS:
        return [ONNX.op("product")]
    if op in CONVS or op == "ConvTranspose":
        return [ONNX.op("conv_int8" if op in ("QLinearConv", "ConvInteger") else "conv")]
    kind = _FUSED[op][1] if op in _FUSED else KIND_OF.get(op, "arithmetic")
    return [ONNX.op(kind)]


def _is_stored(tensor: GraphTensor, node: Node) -> bool:
    return node.stored_bytes >= tensor.size * _BYTES.get(tensor.dtype, 1)


def _second_matrix(node: Node) -> GraphTensor | None:
    """The right side, unless it was packed. Scales, zero points and biases have moved up in its place."""
    if node.op in BLOCK_MATMULS:
        return None
    others = node.inputs[1:] if node.op in INT8_MATMULS else node.inputs[1:2]
    other = next((each for each in others if len(each.shape) > 1), None)
    if other and node.op.endswith("Gemm") and len(node.inputs) == 2 and len(other.shape) == 2:
        x, result = node.inputs[0], node.outputs[0]
        is_bias = other.size * x.size != (x.size // result.shape[0]) ** 2 * result.size
        return None if is_bias else other
    return other


def _product(left: GraphTensor, right: GraphTensor, result: GraphTensor) -> list[OpRow]:
    """A matmul of two activations.

    Either side may be transposed, or shared by the batch.
    """
    if len(left.shape) < 2 or len(result.shape) < 2:
        return []
    rows, columns = result.shape[-2:]
    inner = left.shape[-1] if left.shape[-2] == rows else left.shape[-2]
    return [ONNX.product(left.dtype, prod(result.shape[:-2]), rows, inner, columns)]


def _block_format(node: Node, elements: int) -> str:
    """The dtype of a quantised weight of so many elements, or `PACKED` if nothing shows it.

    The width is an attribute, which the profile omits. It shows in the node's name, in the packed weight, or
    in zero points that are packed likewise, one for each scale.
    """
    if dtype := BLOCK_MATMULS[node.op]:
        return dtype
    packed = max((each.size for each in node.inputs[1:] if each.dtype == "uint8"), default=0)
    scales = max((each.size for each in node.inputs[1:] if precision_of(each.dtype)), default=0)
    if named := _NAMED_BITS.search(node.name):
        bits = float(named[1])
    else:
        bits = 8 * packed / max(1, elements if packed > scales else scales)
    return {4.0: INT4, 8.0: INT8}.get(bits, PACKED)


def _has_channels_last(node: Node, weight: GraphTensor | None) -> bool:
    result = node.outputs[0].shape
    biases = [each.shape[0] for each in node.inputs[1:] if len(each.shape) == 1 and each.size > 1]
    channels = weight.shape[0] if weight and node.op != "ConvTranspose" else next(reversed(biases), None)
    if channels and (result[1] == channels) != (result[-1] == channels):
        return result[-1] == channels
    return node.op.startswith("Nhwc") or (node.op == "QLinearConv" and weight is None)


def _channels_first(image: GraphTensor) -> GraphTensor:
    return image._replace(shape=(image.shape[0], image.shape[-1], *image.shape[1:-1]))


def _transposed_weight(x: GraphTensor, result: GraphTensor) -> GraphTensor:
    """The likely weight of a transposed convolution.

    The kernel is hidden. Vocoders make it twice the stride, and image decoders mostly equal to it.
    """
    strides = [
        max(1, round(after / before)) for before, after in zip(x.shape[2:], result.shape[2:], strict=True)
    ]
    kernel = [2 * strides[0]] if len(strides) == 1 else [stride if stride > 1 else 3 for stride in strides]
    return GraphTensor(x.dtype, (x.shape[1], result.shape[1], *kernel))


def _lookup(node: Node) -> list[OpRow]:
    table, result = node.inputs[0], node.outputs[0]
    if len(table.shape) != 2 or len(result.shape) < 2 or not result.size:
        return []
    dtype = _STORED_AS.get(table.dtype, table.dtype)
    if node.op == "GatherBlockQuantized":
        table, dtype = GraphTensor(dtype, (table.shape[0], result.shape[-1])), result.dtype
    elif table.shape[1] != result.shape[-1] or not precision_of(dtype):
        return []
    elif not _is_stored(table, node):
        return [ONNX.op("gather", table)]
    return [ONNX.embedding(table._replace(dtype=dtype), result.size // result.shape[-1])]
