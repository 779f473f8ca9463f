"""The structure of one model in a trace: its networks, their blocks, and what that leaves unexplained."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from enum import Enum
from typing import TYPE_CHECKING

from msgspec import Struct

from modelid.ops.canonical import CanonicalOps
from modelid.ops.tally import Tally
from modelid.structure.blocks import UNKNOWN_MIXER, Block
from modelid.trace import Shape, Trace

if TYPE_CHECKING:
    from modelid.structure.networks import Network
    from modelid.structure.steps import Steps

# The places of a weight.
MIXER, STATE, FEED_FORWARD, OUTSIDE = "mixer", "state", "feed_forward", "outside"
# What a network reads.
TOKENS, SIGNAL, FEATURES = "tokens", "signal", "features"
# A description that leaves more of the layers' calls over is not borne out.
LEAST_EXPLAINED = 0.85


class Gap(Enum):
    """Why a trace establishes no whole pass. The value is the warning."""

    WINDOW = "the trace starts or ends within a pass and holds no whole one, so it shows only some layers"
    STAGE = "the trace is one stage of a pipeline, so it shows only some layers"
    BLOCKS = "the trace shows blocks without an input layer or a head, so the model's size is not established"
    UNEVEN = (
        "no number of passes and blocks explains the layers' calls, so the model's size is not established"
    )
    SKIPPED = "training skipped some blocks at random, so the trace shows only some layers"
    CROWDED = "the trace has over 256 networks or 2,000 kinds of layer, which are too many to tell apart"


class Tower(Struct, frozen=True, kw_only=True):
    """One network of a model, such as its encoder.

    Attributes:
        ops: Its weights and its attention; `tally` has its layers by kind, where the weights do not show.
        passes: How many passes the calls in `ops` and `tally` are those of, where the trace tells.
        reads: `TOKENS`, `SIGNAL` (an image, a volume or a waveform) or `FEATURES`.
        blocks: The blocks of one pass by kind; empty where they could not be counted.
        places: The shapes of the weights in each place: `MIXER`, `STATE`, `FEED_FORWARD` and `OUTSIDE`.
        projections: The widths that one attention layer makes of the stream, where the order shows them.
        width: That of its residual stream, where the shapes show it; `is_staged` says that it has several.
        hears: Its signal is a sound, and no image.
    """

    ops: CanonicalOps
    tally: Tally = Tally({})
    passes: int | None = 1
    reads: str = FEATURES
    blocks: Mapping[Block, int] = {}
    places: Mapping[str, frozenset[Shape]] = {}
    projections: tuple[int, ...] = ()
    width: int | None = None
    is_staged: bool = False
    hears: bool = False
    is_denoiser: bool = False

    @property
    def depth(self) -> int | None:
        return sum(self.blocks.values()) or None

    @property
    def crosses(self) -> bool:
        return any(block.crosses for block in self.blocks)


class Structure(Struct, frozen=True, kw_only=True):
    """One model's part of a trace.

    Attributes:
        ops: What all its networks did; `tally` and `passes` are as in `Tower`.
        towers: Its networks that are made of blocks, in the order in which they run; or else the whole.
        shows_weights: The trace has the shapes of the blocks' weights.
        mixers: Attention and scan layers over all passes and networks.
        unexplained: The layers' calls that its passes and blocks do not account for, in words, of `calls`.
        strays: The calls around the model that are no part of it.
        time_share: Its share of the time of all the trace's models; None for those of a table.
        depth_is_assumed: Its blocks were taken for one pass, though nothing marks where a pass ends.
        may_go_on: The trace ends right after a block, as a model without a head does, but a window too.
        repeats: How many times a pass's layers ran in a row, where those could also be one deeper pass.
        hides_matmuls: The blocks left ops, but their matmuls did not.
        networks: Its networks with their runs among `steps`, where the trace has an order.
    """

    ops: CanonicalOps
    towers: tuple[Tower, ...]
    shows_weights: bool = True
    tally: Tally = Tally({})
    passes: int | None = 1
    mixers: int = 0
    gap: Gap | None = None
    unexplained: Mapping[str, int] = {}
    calls: int = 0
    strays: Mapping[str, int] = {}
    time_share: float | None = 1.0
    depth_is_assumed: bool = False
    may_go_on: bool = False
    repeats: int = 1
    hides_matmuls: bool = False
    steps: Steps | None = None
    networks: tuple[Network, ...] = ()

    @property
    def trace(self) -> Trace:
        return self.ops.trace

    @property
    def explained(self) -> float | None:
        """The share of the layers' calls that the structure accounts for; None where it has no whole pass."""
        if not (self.calls and self.passes) or self.gap not in (None, Gap.UNEVEN):
            return None
        return max(0.0, 1 - sum(self.unexplained.values()) / self.calls)

    @property
    def main(self) -> Tower:
        """The network whose sizes are the model's: a denoiser, the last to read text, or else the deepest."""
        towers = self.towers
        chosen = (
            [t for t in towers if t.is_denoiser] or [t for t in towers if t.reads == TOKENS][-1:] or towers
        )
        return max(chosen, key=lambda tower: tower.depth or 0)

    @property
    def counted_towers(self) -> tuple[Tower, ...]:
        """The networks whose layers add up to the model's. Those of an encoder and its decoder do."""
        main = self.main
        if main.is_denoiser:
            return (main,)
        if main.reads != TOKENS:
            return self.towers
        is_pair = main.crosses or (self.shows_weights and all(tower.reads == TOKENS for tower in self.towers))
        # Those of an encoder of images never do.
        return tuple(t for t in self.towers if t is main or (is_pair and (t.reads != SIGNAL or t.hears)))

    @property
    def is_staged(self) -> bool:
        """Whether the blocks that are counted have several widths."""
        widths = {tower.width for tower in self.counted_towers}
        return self.main.is_staged or (len(widths) > 1 and self.main.reads != TOKENS)

    @property
    def depth(self) -> int | None:
        """The blocks of one pass, where the trace establishes them."""
        depths = [tower.depth or 0 for tower in self.counted_towers]
        if self.gap or not all(depths):
            return None
        # Without shapes, only a decoder shows that two networks are one model's.
        is_guess = len(depths) > 1 and not self.shows_weights and not self.main.crosses
        return None if is_guess else sum(depths)

    @property
    def layer_kinds(self) -> dict[str, int] | None:
        """The blocks of `depth` by their mixer; None if one of those is unknown."""
        kinds: Counter[str] = Counter()
        for tower in self.counted_towers:
            for block, count in tower.blocks.items():
                kinds[block.mixer or "none"] += count
        return dict(kinds) if self.depth and UNKNOWN_MIXER not in kinds else None
