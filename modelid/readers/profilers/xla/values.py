"""What is known of each value in an HLO program: above all, whether it is a weight.

HLO does not tell weights from activations. A weight is a parameter or a constant that has only been moved,
cast, sliced or scaled on its way to a matmul.
"""

import re
from collections.abc import Sequence
from enum import Flag, IntEnum, auto
from math import prod
from typing import Any, NamedTuple

from modelid.readers.profilers.graph_ops import INT4, INT8, GraphTensor, checked
from modelid.trace import Shape

# fmt: off
_DTYPES = {
    2: INT8, 6: INT8, 21: INT4, 22: INT4, 10: "float16", 11: "float32", 12: "float64", 16: "bfloat16",
    32: "c10::Float4_e2m1fn_x2", **dict.fromkeys((19, 20, 23, 24, 25, 28, 29), "fp8"),
}
_BITS = {
    "float64": 64, "float32": 32, "float16": 16, "bfloat16": 16, "fp8": 8, INT8: 8, INT4: 4, _DTYPES[32]: 4,
}
# fmt: on
HALVES = ("float16", "bfloat16")
_NAMED_AS_WEIGHT = re.compile(rb"kernel|weight|param|embedding")
_NAMED_AS_BATCH = re.compile(rb"(?i)(?:xs?|inputs?|batch|images?|obs|data|features)\b")


class Origin(IntEnum):
    """Where a value comes from, from the least to the most like a weight.

    The batch is a parameter too, so a weight is only the side of a matmul that outranks the other.
    """

    TRIVIAL = 0
    COMPUTED = 1
    DERIVED = 2
    PARAMETER = 3
    WEIGHT = 4


class Mark(Flag):
    """What was done to a value since the last matmul. Only `BACKWARD` outlives that."""

    NONE = 0
    BACKWARD = auto()
    CENTRED = auto()
    CUBED = auto()
    REDUCED = auto()


class Scores(NamedTuple):
    """A matmul of two activations, which a softmax would show to be attention. Sides are left, then right."""

    serial: int
    batch_axes: tuple[int, ...]
    free: tuple[int, int]
    tokens: tuple[int, int]
    inner: int


class Value(NamedTuple):
    """What is known of one instruction's result.

    Attributes:
        tensor: Its shape before any broadcast, and the narrowest dtype that a weight has passed through.
        source: Numbers the parameter or the arithmetic that it is a copy of.
        tokens: The rows of the last linear layer before it.
        reused: Each turn of the enclosing loop sees the same value.
        factors: An activation and a weight that were multiplied, and the matmul that a sum would complete.
        whole: The shape over all devices of the parameter that it is a copy of, if they share that out.
    """

    tensor: GraphTensor
    origin: Origin
    source: int
    marks: Mark = Mark.NONE
    tokens: int = 0
    reused: bool = False
    scores: Scores | None = None
    factors: "tuple[Value, Value, tuple[int, int, int]] | None" = None
    whole: Shape = ()

    @property
    def is_matrix(self) -> bool:
        return sum(size > 1 for size in self.tensor.shape) > 1


def tensor_of(shape: Any) -> GraphTensor:
    """The tensor of an HLO shape. Of a tuple it is the first: libraries return their workspace last."""
    while shape.tuple_shapes:
        shape = shape.tuple_shapes[0]
    return checked(_DTYPES.get(shape.element_type, ""), shape.dimensions)


def stored(instruction: Any, serial: int) -> Value:
    """The value of a parameter of the program, or of a constant in it."""
    tensor = tensor_of(instruction.shape)
    if prod(tensor.shape) <= 1 or not tensor.dtype:
        return Value(tensor, Origin.TRIVIAL, serial)
    # A parameter has the name of the Python function's argument, and its path in that.
    name = instruction.metadata.op_name
    origin = Origin.DERIVED if _NAMED_AS_BATCH.match(name) else Origin.PARAMETER
    if instruction.opcode == b"constant" or _NAMED_AS_WEIGHT.search(name):
        origin = Origin.WEIGHT
    # Further tiles are copies.
    whole = tuple(
        size * max(tiles, 1) for size, tiles in zip(tensor.shape, instruction.sharding.tiles, strict=False)
    )
    return Value(tensor, origin, serial, whole=whole)


def moved(value: Value, result: GraphTensor) -> Value:
    """The value after a change of layout or of dtype. A weight keeps its narrowest dtype."""
    dtype = value.tensor.dtype
    if value.origin <= Origin.COMPUTED or _BITS.get(result.dtype, 99) < _BITS.get(dtype, 99):
        dtype = result.dtype
    return value._replace(tensor=GraphTensor(dtype, result.shape))


def combined(operands: Sequence[Value], result: GraphTensor, serial: int, marks: Mark) -> Value:
    """The result of arithmetic. It is like its largest operand, and is computed if any operand is."""
    for operand in operands:
        marks |= operand.marks
    computed = [operand for operand in operands if operand.origin == Origin.COMPUTED]
    main = max(computed or operands, key=_precedence, default=None)
    if main is None or main.origin == Origin.TRIVIAL:
        return Value(result, Origin.TRIVIAL, serial, marks)
    if computed:
        return Value(result, Origin.COMPUTED, serial, marks, main.tokens, scores=main.scores)
    origin = Origin.WEIGHT if main.origin == Origin.WEIGHT else Origin.DERIVED
    return moved(main, result)._replace(origin=origin, source=serial, marks=marks)


def _precedence(value: Value) -> tuple[bool, bool, int]:
    return value.origin != Origin.TRIVIAL, value.scores is not None, value.tensor.size
