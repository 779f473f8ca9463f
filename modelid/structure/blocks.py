"""Find the blocks in a word of steps, and the part of the model that each step belongs to.

A *sublayer* is a mixer with its projections, or a feed-forward layer. A *block* is the mixers that share a
feed-forward layer, or one mixer where there is none. `steps.py` has the letters.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from modelid.ops.patterns import compiled

ATTENTION, UNKNOWN_MIXER = "full", "unknown"
FEED_FORWARDS = ("dense", "experts")

# Steps with neither a weight nor a norm between them are one mixer, such as a cache write and attention.
# A small network may work out a bias for the scores.
# The repeats that may fail have a bound, or a long run without norms would take quadratic time.
# The look-ahead spares most steps the alternatives.
_MIXER = (
    r"(?=[ApcgSDs])(?:"
    r"(?P<full>A(?:[^WXCcNR]*A)*|p(?:W[ar]W)?[^WXCcNRAm]{0,64}m[^WXCcNRAp]{0,64}p(?:[^WXCcNRA]*p)?)"
    r"|(?P<scan>(?:(?:c[ar]?W){0,8}c[^AcNRW]*(?:W[NRg]*W)?g?|(?<=p)g)?[SDs](?:[^WXCcNSDp]{0,64}[SDp])*)"
    r"|(?P<conv>(?<=W)c(?=[^NR]{0,64}W)(?![^NR]{0,64}p))"
    r"|(?P<linear>(?<=[Wag])pp+))"
)
_BETWEEN_NORMS = r"[^NR]+"
_OUTPUT_PROJECTION = r"[^WXC]*[WC]"
_ACTIVATED = r"W[arg]+W|W[ar]$"
_ROUTED = r"W[^NRW]*[kX]"
# Cross-attention and attention over time add a mixer each.
_MOST_MIXERS = 3


class Sublayer(Struct, frozen=True, gc=False):
    """`kind` is one of `FEED_FORWARDS`, or a mixer in the catalogue's words. The rest are offsets."""

    kind: str
    start: int
    stop: int

    @property
    def mixes(self) -> bool:
        return self.kind not in FEED_FORWARDS


class Block(NamedTuple):
    """One kind of block. `norm` is the letter of the norms on its residual stream, if they show."""

    mixers: tuple[str, ...]
    feed_forward: str | None = None
    norm: str = ""

    @property
    def mixer(self) -> str | None:
        """Its mixers as one of the catalogue's words."""
        return "parallel" if len(set(self.mixers)) > 1 else next(iter(self.mixers), None)

    @property
    def crosses(self) -> bool:
        """Whether it attends twice, as a decoder's block does."""
        return self.mixers.count(ATTENTION) > 1


class Blocks(NamedTuple):
    """The blocks of a word.

    Attributes:
        kinds: Each block, in order; `spans` has the offsets at which each starts and stops.
        anchors: Where each mixer itself starts and stops, without its projections.
        is_clear: False where makers count such blocks in different ways.
    """

    kinds: tuple[Block, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    sublayers: tuple[Sublayer, ...] = ()
    anchors: tuple[Sublayer, ...] = ()
    is_clear: bool = True


@lru_cache(maxsize=256)
def find_mixers(word: str) -> Sequence[Sublayer]:
    """The steps that mix tokens, without their projections."""
    has_scans = "c" in word
    found = []
    for step in compiled(_MIXER).finditer(word):
        kind = step.lastgroup or ""
        if kind == "scan":
            if not (has_scans or re.search("[SD]|gs", step[0])):
                # A softplus without a short convolution or a gate is only an activation.
                continue
            kind = _kind_of_scan(step[0])
        found.append(Sublayer(kind, *step.span()))
    return tuple(found)


def _kind_of_scan(word: str) -> str:
    if re.search("D|ags|gWs", word):
        return "linear"
    return "recurrent" if "gs" in word else "mamba"


@lru_cache(maxsize=256)
def find_blocks(word: str) -> Blocks:
    """The blocks of one run of a network. There are none without mixers or norms."""
    found = find_sublayers(word)
    if not found.anchors:
        return found
    groups, is_clear = _grouped(word, found.sublayers)
    return found._replace(
        kinds=tuple(_block(word, group) for group in groups),
        spans=tuple((group[0].start, group[-1].stop) for group in groups),
        is_clear=is_clear,
    )


@lru_cache(maxsize=256)
def find_sublayers(word: str) -> Blocks:
    """A word's sublayers and anchors, not yet grouped into blocks. It may hold many runs."""
    anchors = find_mixers(word)
    sublayers = _sublayers(word, anchors)
    # A convolution, or products without a softmax, are a mixer only in the place of one.
    fed = {own.start for own, after in pairwise(sublayers) if own.mixes and not after.mixes}
    placed = [own for own in sublayers if own.mixes and own.kind != UNKNOWN_MIXER]
    kept = [
        own
        for own, whole in zip(anchors, placed, strict=True)
        if whole.start in fed or _is_certain(word, own)
    ]
    if len(kept) < len(anchors):
        anchors, sublayers = kept, _sublayers(word, kept)
    if _ends_in_pooling(word, anchors):
        return find_sublayers(word[: anchors[-1].start])
    unknown = [own for own in sublayers if own.kind == UNKNOWN_MIXER]
    # An unknown mixer shows only in that it recurs.
    if not anchors and len(unknown) < 2:
        return Blocks()
    return Blocks(
        sublayers=tuple(sublayers), anchors=tuple(sorted([*anchors, *unknown], key=attrgetter("start")))
    )


def _ends_in_pooling(word: str, anchors: Sequence[Sublayer]) -> bool:
    """Whether the last attention follows equal blocks and their final norm, as SigLIP's pooling head does."""
    *gaps, last = [word[before.stop : after.start] for before, after in pairwise(anchors)] or [""]
    is_stack = len(gaps) > 2 and len(set(gaps[1:])) == 1
    return is_stack and last == gaps[-1][:-1] and last.endswith("NWW")


def _is_certain(word: str, mixer: Sublayer) -> bool:
    return bool(word[mixer.start : mixer.stop].strip("cp"))


def _sublayers(word: str, anchors: Sequence[Sublayer]) -> list[Sublayer]:
    edges = [0, *(edge for anchor in anchors for edge in (anchor.start, anchor.stop)), len(word)]
    found: list[Sublayer] = []
    for number, (start, stop) in enumerate(zip(edges[::2], edges[1::2], strict=True)):
        closing, inner, opening = _between(word[start:stop], number > 0, number < len(anchors))
        if number:
            found[-1] = Sublayer(found[-1].kind, found[-1].start, start + closing)
        found += [Sublayer(own.kind, start + own.start, start + own.stop) for own in inner]
        if number < len(anchors):
            found.append(Sublayer(anchors[number].kind, start + opening, anchors[number].stop))
    return found


@lru_cache(maxsize=1024)
def _between(gap: str, follows_mixer: bool, leads_to_mixer: bool) -> tuple[int, tuple[Sublayer, ...], int]:
    """Where the last mixer's projections end, the sublayers after them, and where the next one's begin."""
    projection = compiled(_OUTPUT_PROJECTION).match(gap) if follows_mixer else None
    closing = projection.end() if projection else 0
    stretches = compiled(_BETWEEN_NORMS).finditer(gap, closing)
    pieces = [piece.span() for piece in stretches if not {*"WXk"}.isdisjoint(piece[0])]
    if not pieces:
        return closing, (), len(gap)
    if follows_mixer and leads_to_mixer and pieces == [(closing, len(gap))]:
        return _without_norms(gap, closing)
    inputs = pieces.pop() if leads_to_mixer and (pieces[-1][1] == len(gap) or len(pieces) == 1) else None
    kinds = [_kind_of_feed_forward(gap[start:stop]) for start, stop in pieces]
    if not leads_to_mixer and len(pieces) > 1 and re.fullmatch("W[^NRWX]*", gap[pieces[-1][0] :]):
        # A last matmul after the feed-forward layer is a head, whatever ranks its output.
        kinds[-1] = None
    if follows_mixer and pieces and pieces[0][0] == closing and not kinds[0] and pieces[0][1] < len(gap):
        # More of the mixer's own, such as an adapter.
        closing = pieces.pop(0)[1]
        kinds.pop(0)
    is_last_piece = len(pieces) == 1 and leads_to_mixer and not inputs
    if follows_mixer and pieces and not any(kinds) and not is_last_piece:
        # The activation may run inside a matmul's kernel.
        kinds[0] = "dense" if gap.count("W", *pieces[0]) > 1 else None
    inner = tuple(_inner_sublayers(gap, pieces, kinds, follows_mixer))
    rest = [start for start, _ in (*pieces, *filter(None, [inputs])) if not inner or start >= inner[-1].stop]
    last_input_layer = max(map(gap.rfind, "CcE"))
    first = next((gap.find("W", start) for start in rest if start > last_input_layer), -1)
    return closing, inner, first if first >= 0 else len(gap)


def _without_norms(gap: str, closing: int) -> tuple[int, tuple[Sublayer, ...], int]:
    """As `_between`, where a compiler has fused the norms away, by the number of matmuls."""
    weights = [found.start() for found in re.finditer("W", gap) if found.start() >= closing]
    if len(weights) < 3 or (len(weights) == 3 and not _kind_of_feed_forward(gap[closing:])):
        return closing, (), closing
    opening = weights[-1 if len(weights) <= 4 else -3]
    return closing, (Sublayer(_kind_of_feed_forward(gap[closing:]) or "dense", closing, opening),), opening


def _kind_of_feed_forward(piece: str) -> str | None:
    if compiled(_ROUTED).search(piece):
        return "experts"
    return "dense" if compiled(_ACTIVATED).search(piece) else None


def _inner_sublayers(
    gap: str, pieces: Sequence[tuple[int, int]], kinds: Sequence[str | None], follows_mixer: bool
) -> Iterator[Sublayer]:
    """The feed-forward layers, and the matmuls between two norms that stand where their mixer would."""
    pending: list[tuple[int, int]] = []
    is_open, was_cut, is_gated = not follows_mixer, False, False
    for (start, stop), kind in zip(pieces, kinds, strict=True):
        is_lone = is_gated and gap[start : stop + 1] in ("WN", "WR")
        if not kind and (is_lone or (was_cut and gap.count("W", start, stop) == 1)):
            # A norm stands between the activation and the last matrix.
            yield Sublayer("dense", start, stop)
        elif not kind:
            pending += [(start, stop)] if start else []
        else:
            unknown = gap[pending[0][0] : pending[-1][1]] if pending and is_open else ""
            if unknown.count("W") > 1 and not re.search("[CEot]", unknown):
                yield Sublayer(UNKNOWN_MIXER, pending[0][0], pending[-1][1])
            if start or follows_mixer:
                yield Sublayer(kind, start, stop)
            pending, is_open = [], True
        was_cut = bool(kind) and gap[stop - 1] in "ar"
        is_gated = gap[start:stop] in ("WaW", "WrW")


def _grouped(word: str, sublayers: Sequence[Sublayer]) -> tuple[list[list[Sublayer]], bool]:
    """The sublayers of each block, and whether that is how everyone would count them."""
    runs = [list(run) for _, run in groupby(sublayers, key=lambda own: own.mixes)]
    # A Conformer's first block opens with a feed-forward layer.
    runs = runs[not runs[0][0].mixes :]
    if _has_one_sublayer_a_block(word, sublayers):
        last = max(n for n, own in enumerate(sublayers) if own.mixes or "r" in word[own.start : own.stop])
        return [[own] for own in sublayers[: last + 1]], True
    plain = [_norms(word, run[-1], later[0]) for run, later in zip(runs[::2], runs[2::2], strict=False)]
    groups: list[list[Sublayer]] = []
    is_clear, fewest_norms = True, min(plain, default=0)
    for mixers, after in zip(runs[::2], [*runs[1::2], []], strict=False):
        if _share_a_block(word, mixers, fewest_norms) and (after or groups):
            groups.append(list(mixers))
        else:
            groups += [[own] for own in mixers]
            is_clear &= len(mixers) == 1 or len({own.kind for own in sublayers if own.mixes}) == 1
        groups[-1] += after
    # What follows the last block's own feed-forward layers is a head.
    usual = max((sum(not own.mixes for own in group) for group in groups[:-1]), default=1)
    del groups[-1][sum(own.mixes for own in groups[-1]) + usual :]
    return groups, is_clear


def _has_one_sublayer_a_block(word: str, sublayers: Sequence[Sublayer]) -> bool:
    """Nemotron-H counts each sublayer as a layer. It alone puts ReLU layers between Mamba's."""
    activated = (word[own.start : own.stop] for own in sublayers if not own.mixes)
    return any(own.kind == "mamba" for own in sublayers) and any("r" in piece for piece in activated)


def _norms(word: str, first: Sublayer, second: Sublayer) -> int:
    return word.count("N", first.stop, second.start) + word.count("R", first.stop, second.start)


def _share_a_block(word: str, mixers: Sequence[Sublayer], norms_of_a_block: int) -> bool:
    """Whether mixers in a row are one block's, and not blocks whose feed-forward layers left no step."""
    if len(mixers) > _MOST_MIXERS:
        return False
    norms = max((_norms(word, *pair) for pair in pairwise(mixers)), default=0)
    is_alike = all(own.kind == ATTENTION for own in mixers)
    return norms == 0 or (is_alike and norms < max(norms_of_a_block, 2))


def _block(word: str, group: Sequence[Sublayer]) -> Block:
    feed_forwards = {own.kind for own in group if not own.mixes}
    norm = re.search("[NR]", word[group[0].stop :][:8]) or re.search("[NR]$", word[: group[0].start][-1:])
    return Block(
        tuple(own.kind for own in group if own.mixes),
        max(feed_forwards, default=None),
        norm[0] if norm else "",
    )
