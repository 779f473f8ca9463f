"""From one run of a network to its towers: the blocks of each, and the place of each weight."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from modelid.ops.canonical import CanonicalOps
from modelid.ops.canonicalize import canonicalize
from modelid.ops.kernel_counts import tally_kernels
from modelid.ops.layouts import Layouts
from modelid.ops.op_counts import tally_ops
from modelid.ops.tally import Tally
from modelid.structure.blocks import ATTENTION, UNKNOWN_MIXER, Blocks, Sublayer
from modelid.structure.layer import TALLEST_SIDE_TABLE, WeightedOp
from modelid.structure.model import FEATURES, FEED_FORWARD, MIXER, OUTSIDE, SIGNAL, STATE, TOKENS, Tower
from modelid.structure.networks import Network
from modelid.structure.segments import Segment
from modelid.structure.steps import Steps
from modelid.support.arrays import Positions
from modelid.trace import Shape, Trace
from modelid.trace.records import rows_of


class TowerReader:
    """Reads towers out of the runs of one timeline."""

    def __init__(self, steps: Steps, layouts: Layouts, whole: CanonicalOps) -> None:
        self._steps, self._layouts, self._whole = steps, layouts, whole

    def ops_of(self, events: Positions) -> CanonicalOps:
        """The forward ops among these events, as one pass. Without shapes, those of the whole trace."""
        if not self._steps.shows_widths:
            return self._whole
        forward = self._steps.order.select(events[~self._steps.in_backward[events]])
        return replace(canonicalize(Trace(rows_of(forward)), self._layouts), one_pass=True)

    def tally_of(self, events: Positions, anchors: Sequence[Sublayer]) -> Tally:
        """The layers among these events by kind, where the shapes do not say more."""
        steps = self._steps
        if steps.shows_widths:
            return Tally({})
        kinds = Counter(anchor.kind for anchor in anchors)
        attention = None if kinds[UNKNOWN_MIXER] and not kinds[ATTENTION] else kinds[ATTENTION]
        scans = kinds["mamba"] + kinds["linear"] + kinds["recurrent"]
        calls = steps.calls(events)
        tally = (
            tally_kernels(calls, attention)
            if steps.are_launches
            else tally_ops(calls, self._layouts, attention)
        )
        return tally.with_scans(scans, delta_rule=bool(kinds["linear"]))

    def towers(self, network: Network, known_ops: CanonicalOps | None = None) -> list[Tower]:
        """One tower, or two where an encoder of images runs between a text's lookup and its blocks."""
        run, steps = network.main, self._steps
        widths = self._stream_widths(run)
        first = _first_text_block(run, widths)
        if not first:
            # Two kinds of input with one stack of blocks in sight are two stacks that look alike.
            blocks = range(len(widths) * (first is not None and run.blocks.is_clear))
            reads = TOKENS if run.has_head and network.reads == FEATURES else network.reads
            if first == 0 and reads == TOKENS and _has_stem(run):
                # The text is looked up first, but its blocks are a network that follows.
                reads = SIGNAL
            return [self._tower(network, run.events, blocks, reads, widths, known_ops)]
        stem = next(n for n, layer in enumerate(run.layers) if layer.reads_signal)
        opening = steps.among(run.events)[_text_start(run, first)]
        is_encoder = (run.events >= steps.event[run.steps[stem]]) & (run.events < opening)
        return [
            self._tower(network, run.events[is_encoder], range(first), SIGNAL, widths[:first]),
            self._tower(network, run.events[~is_encoder], range(first, len(widths)), TOKENS, widths[first:]),
        ]

    def _tower(
        self,
        network: Network,
        events: Positions,
        blocks: range,
        reads: str,
        widths: Sequence[int],
        ops: CanonicalOps | None = None,
    ) -> Tower:
        run = network.main
        marks = self._steps.among(run.events)
        own = np.isin(marks, events)
        anchors = [anchor for anchor in run.blocks.anchors if own[anchor.start]]
        places: defaultdict[str, set[Shape]] = defaultdict(set)
        placed = [each for each in _placed_layers(run, marks, self._steps) if own[each[0]]]
        for _, place, layer in placed:
            places[place].update(layer.shapes)
        width = Counter(widths).most_common(1)[0][0]
        return Tower(
            ops=ops or self.ops_of(events),
            tally=self.tally_of(events, anchors),
            reads=reads,
            blocks=Counter(run.blocks.kinds[n]._replace(norm="") for n in blocks),
            places={place: frozenset(shapes) for place, shapes in places.items()},
            projections=_projections(run.blocks, {offset: layer for offset, _, layer in placed}, width),
            width=width or None,
            is_staged=len(set(widths)) > 1 and reads != TOKENS,
            hears=bool(re.match("c|C+aC+a", run.word)),
            is_denoiser=network.is_denoiser,
        )

    def _stream_widths(self, run: Segment) -> list[int]:
        """For each block, the width that most of its layers read or write; 0 without shapes."""
        offsets = np.searchsorted(self._steps.among(run.events), self._steps.event[run.steps])
        spans = np.searchsorted(offsets, np.array(run.blocks.spans)).tolist()
        return [_stream_width(run.layers[start:stop]) for start, stop in spans]


@lru_cache(maxsize=256)
def _stream_width(layers: tuple[WeightedOp, ...]) -> int:
    """The last width that a block writes and that its first layers read. Else the one that it reads most."""
    read = Counter(layer.inputs for layer in layers if layer.kind != "conv" and not layer.is_lookup)
    opening = {layer.inputs for layer in layers[:4]}
    written = (
        layer.outputs for layer in reversed(layers) if layer.outputs in opening and not layer.is_lookup
    )
    return next(written, max(read, key=read.__getitem__, default=0))


def _projections(blocks: Blocks, layers: Mapping[int, WeightedOp], width: int) -> tuple[int, ...]:
    """The outputs of the layers that read the stream before attention, in the fullest block that recurs."""
    mixers = (own for own in blocks.sublayers if own.mixes)
    found = Counter(
        tuple(
            shape[0]
            for offset in range(mixer.start, anchor.start)
            for shape in (layers[offset].shapes if offset in layers else ())
            if shape[1:] == (width,)
        )
        for mixer, anchor in zip(mixers, blocks.anchors, strict=True)
        if mixer.kind == ATTENTION
    )
    return max(filter(None, found), key=lambda own: (found[own] > 1, len(own), found[own]), default=())


def _has_stem(run: Segment) -> bool:
    """Whether an image or a sound is read before the first block."""
    lead = run.word[: run.blocks.anchors[0].start]
    return "C" in lead and any(layer.reads_signal for layer in run.layers[: len(lead)])


def _first_text_block(run: Segment, widths: Sequence[int]) -> int | None:
    """Where a language model's blocks start after an encoder's: 0 without both, and None if nothing shows."""
    table = run.layers[0]
    if not (table.is_lookup and _has_stem(run)) or (table.shapes and table.shapes[0][0] < TALLEST_SIDE_TABLE):
        return 0
    last_width = next((n for n in range(len(widths), 0, -1) if widths[n - 1] != widths[-1]), 0)
    first = max(len(widths) - len(run.last_stack), last_width) or _after_projection(run.blocks)
    return 0 if first is None and table.outputs not in (0, widths[-1]) else first


def _after_projection(blocks: Blocks) -> int | None:
    """The one block before which more layers run than before any other, as an encoder's projection does."""
    lengths = [later.start - earlier.stop for earlier, later in pairwise(blocks.anchors)]
    longest = max(lengths, default=0)
    is_lone = lengths.count(longest) == 1 and len(lengths) == len(blocks.kinds) - 1 > 2
    return lengths.index(longest) + 1 if is_lone else None


def _text_start(run: Segment, first: int) -> int:
    """The offset of a language model's first block, without the projection that runs before it."""
    (start, stop), later = run.blocks.spans[first], run.blocks.spans[-1]
    return (
        max(start, stop - (later[1] - later[0])) if run.blocks.kinds[first] == run.blocks.kinds[-1] else start
    )


def place_of(sublayer: Sublayer) -> str:
    if not sublayer.mixes:
        return FEED_FORWARD
    return MIXER if sublayer.kind in (ATTENTION, UNKNOWN_MIXER) else STATE


def _placed_layers(run: Segment, marks: Positions, steps: Steps) -> Iterator[tuple[int, str, WeightedOp]]:
    """Each layer of a run with its offset in the word and its place."""
    places = [OUTSIDE] * len(run.word)
    end = run.blocks.spans[-1][1] if run.blocks.spans else 0
    for sublayer in run.blocks.sublayers:
        if sublayer.start < end:
            places[sublayer.start : sublayer.stop] = [place_of(sublayer)] * (sublayer.stop - sublayer.start)
    for offset, layer in zip(
        np.searchsorted(marks, steps.event[run.steps]).tolist(), run.layers, strict=True
    ):
        yield offset, OUTSIDE if layer.is_lookup else places[offset], layer
