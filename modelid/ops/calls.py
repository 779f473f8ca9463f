"""Canonical calls: what an op did, whichever runtime recorded it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

from msgspec import Struct

from modelid.trace import OpRow, Shape
from modelid.trace.dtypes import element_bits, precision_of

# Latents and spectrograms have no more channels than this.
MOST_INPUT_CHANNELS = 128
# A convolution on no more channels than this reads a model's input.
MOST_STEM_CHANNELS = 16
_HEAD_ASPECT = 12


@dataclass(slots=True)
class WeightCall:
    """Calls that apply one weight. Shapes follow `modelid.catalog.Weight`.

    Attributes:
        positions: Tokens or pixels, summed over the calls.
        input: The activation's shape.
        forward: Known to be a forward call, not a gradient.
        guessed: The op has no layout that fits, so its operands were told apart by their shapes.
    """

    kind: str
    shape: Shape
    calls: int
    positions: int
    input: Shape
    precision: str | None
    activation_precision: str | None
    row: OpRow
    level: str = ""
    forward: bool = True
    guessed: bool = False

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def tokens(self) -> int:
        return self.positions // max(self.calls, 1)

    @property
    def work(self) -> int:
        """Multiply-adds. A position visits one expert of a stack, and a lookup multiplies nothing."""
        if self.kind == "embedding":
            return 0
        return self.positions * (prod(self.shape[1:]) if self.kind == "experts" else self.size)

    def repeated(self, calls: int) -> "WeightCall":
        return replace(self, calls=calls, positions=self.tokens * calls)


@dataclass(slots=True)
class AttentionCall:
    """Attention on one rank. Packed and paged layouts hide the batch and the lengths."""

    heads: int | None
    kv_heads: int | None
    head_dim: int
    batch: int | None
    queries: int | None
    keys: int | None
    calls: int
    precision: str | None
    row: OpRow

    @property
    def width(self) -> int:
        """That of all its heads together; 0 where their number does not show."""
        return (self.heads or 0) * self.head_dim


class BatchedProduct(Struct):
    """(batch, rows, inner) times (batch, inner, columns), where neither side is known to be a weight."""

    batch: int
    rows: int
    inner: int
    columns: int
    precision: str | None
    row: OpRow

    @property
    def work(self) -> int:
        return self.batch * self.rows * self.inner * self.columns * self.row.calls


class Operand(NamedTuple):
    """A tensor argument. `bits` is the width of one stored element, which may pack several weights."""

    slot: int
    shape: Shape
    dtype: str
    precision: str | None
    bits: int | None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def rows(self) -> int:
        return prod(self.shape[:-1])

    def follows(self, x: "Operand") -> bool:
        """Whether it has a row for each of the activation's, as an output or a per-token scale does."""
        return self.rows == x.rows and (len(self.shape) <= len(x.shape) or self.shape[0] in (1, x.shape[0]))


@lru_cache(maxsize=256)
def _described(dtype: str) -> tuple[str | None, int | None]:
    # A complex number is computed in the precision of its parts.
    part = dtype.partition("complex<")[2].removesuffix(">") or dtype
    return precision_of(part), 64 if dtype == "long int" else element_bits(part)


def operand_at(row: OpRow, slot: int | None) -> Operand | None:
    shape, dtype = shape_at(row, slot), type_at(row, slot)
    return Operand(slot, shape, dtype, *_described(dtype)) if shape and slot is not None else None


def first_matrix(row: OpRow, slots: Iterable[int]) -> Operand | None:
    """The overloads of an op share its name, so its weight may be in one of several slots."""
    return next((o for slot in slots if (o := operand_at(row, slot)) and len(o.shape) > 1), None)


def operands(row: OpRow) -> list[Operand]:
    return [operand for slot, dims in enumerate(row.dims) if dims and (operand := operand_at(row, slot))]


def is_head(weight: WeightCall) -> bool:
    """Only a layer over a vocabulary is this oblong."""
    return weight.kind == "linear" and max(weight.shape) > _HEAD_ASPECT * min(weight.shape) > 1000


def shape_at(row: OpRow, slot: int | None) -> Shape:
    """The shape of the tensor in a slot; empty for a scalar, a list, an empty tensor or a missing slot."""
    if slot is None or slot >= len(row.dims):
        return ()
    shape = row.dims[slot]
    return shape if shape and isinstance(shape[0], int) and 0 not in shape else ()


def type_at(row: OpRow, slot: int | None) -> str:
    return row.types[slot] if slot is not None and slot < len(row.types) else ""


def integer_at(row: OpRow, slot: int) -> int | None:
    value = row.scalars[slot] if slot < len(row.scalars) else ""
    return int(value) if len(value) < 20 and value.removeprefix("-").isdecimal() else None


def tensors(row: OpRow, ranks: range) -> list[tuple[int, Shape]]:
    """The slots and shapes of the row's tensors that have one of the given ranks."""
    shapes = ((slot, shape_at(row, slot)) for slot, dims in enumerate(row.dims) if dims)
    return [(slot, shape) for slot, shape in shapes if len(shape) in ranks]
