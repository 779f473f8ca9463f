"""From HLO's matmuls, convolutions and lookups to canonical ops."""

import re
from math import isqrt, prod
from typing import Any, NamedTuple

from modelid.readers.profilers.graph_ops import GraphOps, GraphTensor, checked
from modelid.readers.profilers.xla.values import HALVES, Origin, Scores, Value
from modelid.trace import OpRow, Shape

HLO = GraphOps("hlo")

_CONFIG_AXES = rb'"%s_%s_dimensions"\s*:\s*\[([^\]]{0,200})\]'
_LARGEST_HEAD = 1024


class Matmul(NamedTuple):
    """The sizes of a matmul: `free` has those that the left and the right side keep."""

    batch_axes: Shape
    free: tuple[int, int]
    inner: int

    @property
    def batch(self) -> int:
        return prod(self.batch_axes)


def matmul_sizes(
    instruction: Any, left: GraphTensor, right: GraphTensor, result: GraphTensor
) -> Matmul | None:
    """The sizes of a dot, of a library's matmul, or of the convolution that a TPU runs in its place."""
    if not (left.size and right.size and result.size):
        return None
    if instruction.opcode == b"dot":
        batch_axes, inner_axes = instruction.dot.left_batch, instruction.dot.left_inner
    else:
        batch_axes, inner_axes = (_configured(instruction, role) for role in (b"batch", b"contracting"))
    if instruction.opcode != b"dot" and not inner_axes:
        return _by_sizes(left, right, result)
    if not all(0 <= axis < len(left.shape) for axis in (*batch_axes, *inner_axes)):
        return None
    batch, inner = (
        tuple(left.shape[axis] for axis in batch_axes),
        prod(left.shape[axis] for axis in inner_axes),
    )
    rows, columns = (side.size // (prod(batch) * inner) for side in (left, right))
    return Matmul(batch, (rows, columns), inner) if rows and columns else None


def _configured(instruction: Any, role: bytes) -> list[int]:
    found = re.search(_CONFIG_AXES % (b"lhs", role), instruction.backend_config)
    return [int(axis) for axis in re.findall(rb"\d{1,3}", found[1])] if found else []


def _by_sizes(left: GraphTensor, right: GraphTensor, result: GraphTensor) -> Matmul | None:
    """A matmul's sizes from its three tensors alone. The batch is the axes that all three start with."""
    common = 0
    while all(
        len(side.shape) > common + 2 and side.shape[common] == left.shape[common]
        for side in (left, right, result)
    ):
        common += 1
    batch = prod(left.shape[:common])
    inner = isqrt(left.size * right.size // (result.size * batch))
    if not inner or inner * inner * result.size * batch != left.size * right.size:
        return None
    rows, columns = left.size // (batch * inner), right.size // (batch * inner)
    return Matmul(left.shape[:common], (rows, columns), inner) if rows and columns else None


def weight_side(left: Value, right: Value) -> int | None:
    """Which operand is the weight, if either is."""
    side = 0 if left.origin > right.origin else 1
    return side if (left, right)[side].origin >= Origin.DERIVED else None


def running_dtype(x: Value, weight: Value) -> str:
    """The dtype that a layer computes in: its weight's if that has 16 bits, and else its input's."""
    return weight.tensor.dtype if weight.tensor.dtype in HALVES else x.tensor.dtype


def linear(x: Value, weight: Value, tokens: int, inner: int, outputs: int) -> OpRow:
    return HLO.linear(GraphTensor(running_dtype(x, weight), (tokens, inner)), outputs, weight.tensor.dtype)


def factors(
    left: Value, right: Value, result: GraphTensor
) -> tuple[Value, Value, tuple[int, int, int]] | None:
    """The activation, the weight and the sizes of a matmul that is written as a multiplication and a sum.

    Its sides were broadcast, so that they share only the matmul's inner axis. None for any other product.
    """
    side = weight_side(left, right)
    if side is None or not result.size:
        return None
    x, weight = (right, left) if side == 0 else (left, right)
    inner, rest = divmod(x.tensor.size * weight.tensor.size, result.size)
    if rest or x.origin == Origin.TRIVIAL or not 1 < inner < weight.tensor.size:
        return None
    if not weight.is_matrix or inner not in weight.tensor.shape or x.tensor.size % inner:
        return None
    return x, weight, (x.tensor.size // inner, inner, weight.tensor.size // inner)


def experts(x: Value, weight: Value, tokens: Shape, stack: Shape) -> OpRow | None:
    """The matmul of a stack of experts. `stack` is (experts, in, out)."""
    if len(stack) != 3:
        return None
    stored = GraphTensor(weight.tensor.dtype, (stack[0], stack[2], stack[1]))
    return HLO.op("experts", GraphTensor(running_dtype(x, weight), tokens), stored)


def pointwise_conv(x: Value, weight: Value, tokens: int, inner: int, outputs: int) -> OpRow:
    """The 1x1 convolution that XLA has turned into a matmul. The image's sides no longer show."""
    side = isqrt(tokens)
    image = (1, inner, side, side) if side * side == tokens else (1, inner, tokens, 1)
    return HLO.op(
        "conv",
        GraphTensor(running_dtype(x, weight), image),
        GraphTensor(weight.tensor.dtype, (outputs, inner, 1, 1)),
    )


def convolution(axes: Any, x: Value, weight: Value, sides: tuple[GraphTensor, GraphTensor]) -> OpRow | None:
    """A convolution with its axes in PyTorch's order; None if they do not fit the shapes."""
    shapes = [side.shape for side in sides]
    image_axes = (axes.input_batch, axes.input_features, *axes.input_spatial)
    kernel_axes = (axes.kernel_outputs, axes.kernel_inputs, *axes.kernel_spatial)
    if any(
        sorted(order) != list(range(len(shape)))
        for order, shape in zip((image_axes, kernel_axes), shapes, strict=True)
    ):
        return None
    image, kernel = (
        tuple(shapes[0][axis] for axis in image_axes),
        tuple(shapes[1][axis] for axis in kernel_axes),
    )
    return HLO.op(
        "conv", GraphTensor(running_dtype(x, weight), image), GraphTensor(weight.tensor.dtype, kernel)
    )


def lookup(table: Value, shape: Shape, result: GraphTensor) -> OpRow | None:
    """The embedding or gather op for a gather of a matrix's whole rows, with all devices' rows; else None."""
    widths = [size for size in result.shape if size > 1][-1:]
    if len(shape) != 2 or widths != [shape[1]] or not table.tensor.dtype:
        return None
    if table.origin < Origin.DERIVED:
        return HLO.op("gather", GraphTensor(table.tensor.dtype, shape))
    whole = checked(table.tensor.dtype, table.whole if len(table.whole) == 2 else shape)
    return HLO.embedding(whole, result.size // shape[1])


def attention(scores: Scores, exponent: GraphTensor) -> OpRow | None:
    """The attention op that a softmax over these scores shows, if any.

    XLA merges and drops axes, so the heads are counted against the tokens of the layer that made Q.
    """
    if not exponent.shape or exponent.shape[-1] not in scores.free or scores.inner > _LARGEST_HEAD:
        return None
    keys, batch = exponent.shape[-1], prod(scores.batch_axes)
    query_side = 0 if scores.free[1] == keys else 1
    rows, tokens = batch * scores.free[query_side], scores.tokens[query_side]
    if not tokens or rows % tokens:
        heads = scores.batch_axes[-1] if scores.batch_axes else 1
        tokens = rows // heads
    heads = rows // tokens
    sequences = prod(scores.batch_axes[:-1]) if len(scores.batch_axes) > 1 else max(1, batch // heads)
    if len(scores.batch_axes) == 1 and exponent.shape[0] == batch and len(exponent.shape) > 3:
        # One KV head leaves the batch as the only batch axis.
        sequences = batch
    if tokens % sequences or batch % sequences:
        return HLO.op("attention_of_unknown_heads", exponent)
    query = (sequences, heads, tokens // sequences, scores.inner)
    return HLO.attention(exponent.dtype, query, min(heads, batch // sequences), keys)


def fused_attention(query: GraphTensor, key: GraphTensor, tokens: int) -> OpRow:
    """The attention op for a library's kernel.

    Of the two middle axes, the length is the one that makes up the tokens.
    """
    if len(query.shape) != 4 or len(key.shape) != 4:
        return HLO.op("attention_of_unknown_heads", query)
    batch, first, second, width = query.shape
    has_length_first = (
        batch * first == tokens if tokens in (batch * first, batch * second) else first > second
    )
    heads, length = (2, 1) if has_length_first else (1, 2)
    shape = (batch, query.shape[heads], query.shape[length], width)
    return HLO.attention(query.dtype, shape, key.shape[heads], key.shape[length])
