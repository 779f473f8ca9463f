"""What a config has to reproduce: the weights and the blocks of one pass, of a trace or of a checkpoint."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod

from modelid.catalog import Layer, Weight
from modelid.trace import Shape

WeightUses = Counter[tuple[str, Shape]]
BlockKind = tuple[str | None, str | None]  # its mixer and its feed-forward layer


@dataclass(frozen=True, kw_only=True)
class Target:
    """One rank's weights and sizes. Heads, vocabulary and feed-forward widths are its share.

    Attributes:
        weights: Each kind and shape, with its uses in one pass.
        blocks: In order, an encoder's before its decoder's; `decoding` says how many are the decoder's.
        params: Those of the whole model, which are fewer than its weights if its blocks share them.
        dense_widths: What the width of the dense feed-forward layers may be, the likeliest first.
        splits_experts: The rank holds a slice of each expert, and not some of them whole.
        head_shapes: The last two sizes of the activations that have a row for each token.
        states: The elements of state that a recurrent layer keeps, where those are known.
        relative_positions: The rows of a table that each block projects as it does its queries and keys.
        adapter_rank: That of LoRA's matrices, which `weights` leaves out.
        hides_tables: A compiler fused the lookups away, so only the head tells of a table.
        signal: The shape of the images or the spectrograms that it reads.
        position_grid: The patches that it stores positions for, where those are not the image's.
        length: The tokens that attend to each other.
    """

    weights: WeightUses
    blocks: tuple[BlockKind, ...]
    hidden: int
    params: int
    heads: int | None = None
    kv_heads: int | None = None
    head_dim: int | None = None
    vocab: int | None = None
    experts: int | None = None
    top_k: int | None = None
    expert_ffn: int | None = None
    dense_widths: tuple[int, ...] = ()
    decoding: int = 0
    ranks: int = 1
    splits_experts: bool = False
    head_shapes: frozenset[Shape] = frozenset()
    states: frozenset[int] = frozenset()
    relative_positions: int = 0
    adapter_rank: int | None = None
    hides_tables: bool = False
    signal: Shape = ()
    position_grid: Shape = ()
    length: int | None = None

    @cached_property
    def linears(self) -> dict[Shape, int]:
        return {shape: uses for (kind, shape), uses in self.weights.items() if kind == "linear"}

    @property
    def shares_blocks(self) -> bool:
        """Whether it has fewer parameters than its tables and its blocks' matrices would come to."""
        repeated = sum(prod(shape) * uses for shape, uses in self.linears.items() if uses > 2)
        return 0 < self.params < 0.95 * (repeated + sum(map(prod, self.shapes("embedding"))))

    @property
    def patches(self) -> int:
        """The number of patches in one image; 0 for a model that reads none."""
        stems = [shape for shape in self.shapes("conv") if len(shape) == len(self.signal) == 4]
        return (self.signal[2] // stems[0][2]) * (self.signal[3] // stems[0][3]) if stems else 0

    def shapes(self, kind: str) -> list[Shape]:
        return sorted(shape for own, shape in self.weights if own == kind)


def weight_uses(weights: Iterable[Weight]) -> WeightUses:
    """The uses of each weight. The token table counts once, since an encoder and its decoder share it."""
    uses: WeightUses = Counter()
    for weight in weights:
        uses[weight.kind, weight.shape] += weight.uses
    if tables := [key for key in uses if key[0] == "embedding"]:
        uses[max(tables)] = 1
    return uses


def block_kind(layer: Layer) -> BlockKind:
    """A layer's mixer and feed-forward kind. Sliding attention counts as full, as a trace shows it."""
    return "full" if layer.mixer == "sliding" else layer.mixer, layer.feed_forward


def returning_widths(linears: Iterable[Shape], hidden: int) -> list[int]:
    """The widths that a matrix leads to from the stream, alone or with a gate, and another back from."""
    shapes = set(linears)
    inputs = sorted((width for outputs, width in shapes if outputs == hidden), reverse=True)
    return [width for width in inputs if shapes & {(width, hidden), (2 * width, hidden)}]
