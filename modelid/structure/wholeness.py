"""Whether a network's fullest run is a whole pass: whether its ends hold something that no block does."""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modelid.structure.echoes import start_recurs, twins_of_end
from modelid.structure.model import TOKENS, Gap
from modelid.structure.networks import Network
from modelid.structure.segments import TWO_BLOCKS, Segment
from modelid.structure.steps import Steps, distinct

_ARITHMETIC = re.compile(r"norm|::(add|mul|pow|mean|rsqrt|div|sub)_?$")
# A cut attention op leaves its products as steps, and experts that run one by one vary in number.
_VARYING = re.compile(r"[pmet]|(?<=k)[^NR]*")
# A head's matmul takes this much longer than the projection that it could be mistaken for.
_SLOWER_HEAD = 2.5


class _End(Enum):
    CLOSED = "something follows the blocks that no block runs"
    AFTER_BLOCK = "it stops just where one block has ended and the next would start"
    WITHIN_BLOCK = "it stops within a block"


class Wholeness(NamedTuple):
    """`may_go_on` says that the trace ends right after a block, as a window or a headless model does."""

    gap: Gap | None = None
    may_go_on: bool = False


def wholeness(model: Sequence[Network], steps: Steps) -> Wholeness:
    """Why the trace shows less than one pass of a model, if it does."""
    networks = [each for each in model if each.main.is_deep or each is model[-1]]
    if (
        any(network.is_outgrown for network in networks)
        or _lacks_its_encoder(model)
        or _may_start_decoder(model[-1])
    ):
        return Wholeness(Gap.WINDOW)
    may_go_on = False
    for run in (network.main for network in networks):
        ends = _Ends(run, steps)
        if gap := ends.gap_at_start():
            return Wholeness(gap)
        end = ends.end()
        if end is _End.WITHIN_BLOCK and run.is_last:
            return Wholeness(Gap.WINDOW)
        is_unnormed = re.search("[^NR]W$", run.word) and run.layers[0].is_lookup
        if end is _End.WITHIN_BLOCK and len(networks) == 1 and is_unnormed:
            # Its last block is followed by no norm, though all others are.
            return Wholeness(Gap.STAGE)
        may_go_on = run.is_last and (end is _End.AFTER_BLOCK or run.ends_in_features)
    return Wholeness(None, may_go_on)


def _lacks_its_encoder(model: Sequence[Network]) -> bool:
    """Whether the first network's blocks attend to keys that were computed before the trace began."""
    first = model[0]
    run, blocks = first.main, first.main.blocks.kinds
    is_decoder = first.reads == TOKENS or run.has_head or (not run.shows_widths and run.word[0] in "NR")
    return is_decoder and bool(blocks) and blocks[0].crosses and "C" not in run.word


def _may_start_decoder(network: Network) -> bool:
    """Whether one pass without a head is followed by a lookup and less than a block, and then the end."""
    first, *later = network.runs
    is_opening = len(later) == 1 and later[0].is_last and later[0].layers[0].is_lookup
    return is_opening and len(later[0].blocks.kinds) < 2 < len(first.blocks.kinds) and first.word[-1] in "NR"


class _Ends:
    """What a run does before its first mixer and after its last, beside what it does between two."""

    def __init__(self, run: Segment, steps: Steps) -> None:
        self._run, self._steps = run, steps
        self._step_events = steps.among(run.events)
        self._gaps = {_comparable(run.word[a.stop : b.start]) for a, b in pairwise(run.blocks.anchors)}

    def _names(self, start: int, stop: int) -> set[str]:
        """The names of the timeline's events from one position up to another."""
        order = self._steps.order
        return {order.items[item].name for item in distinct(order.item[start:stop])}

    def gap_at_start(self) -> Gap | None:
        run = self._run
        if not run.is_first:
            return None
        first = int(self._step_events[run.blocks.anchors[0].start] if run.blocks.kinds else run.events[0])
        before = self._names(0, first)
        if any("recv" in name for name in before) and not run.reads_input:
            return Gap.STAGE
        if run.shows_widths and run.is_bare_blocks and run.may_start_late:
            return Gap.BLOCKS
        if not self._starts_within_blocks(before):
            return None
        if any("Compiled" in name for name in before):
            # The graph starts here, but its lookups leave no op. Only a head shows their size.
            return None if run.has_head or not run.shows_widths else Gap.BLOCKS
        # A graph's replay may leave the lookup outside, and then opens with the first block's norm.
        opens_block = self._steps.are_launches and re.match("[NR]W", run.word) and run.word[:3] != "NWa"
        return None if opens_block and self._lead_is_inputs() and self.end() is _End.CLOSED else Gap.WINDOW

    def _lead_is_inputs(self) -> bool:
        return self._run.blocks.sublayers[0].mixes and self._run.blocks.sublayers[0].start <= 1

    def _starts_within_blocks(self, before: set[str]) -> bool:
        run = self._run
        if run.shows_widths and run.reads_input:
            return False
        is_block_layer = not run.shows_widths or run.uses[run.layers[0]] > 1
        if run.blocks.kinds and is_block_layer and not run.reads_input and start_recurs(run, self._steps):
            return True
        first = run.blocks.anchors[0].start if run.blocks.kinds else 0
        is_orphan = (
            run.shows_widths and self._steps.is_bare[run.steps[0]] and self._steps.is_bare.mean() < 0.5
        )
        if (
            run.attends
            and (re.search("[kX]|mp", run.word[:first]) or is_orphan)
            and not re.match("[Ee]", run.word)
        ):
            return True
        if run.shows_widths and re.match("W[NR]W+[ar]W", run.word[:first]) and len(run.layers[0].widths) == 1:
            # It opens with the output projection of a stage's last block.
            return True
        if not run.attends and re.match("W*[NR]W+[ar]W+[NR]W?$", run.word):
            return run.starts_with_block
        if not self._gaps:
            is_inside = run.attends and bool(set(self._steps.word(slice(int(run.events[0])))) & set("Ama"))
            return (run.shows_widths and run.may_start_late) or is_inside
        last = run.blocks.anchors[-1].stop
        lead = _comparable(run.word[:first])
        marks = self._step_events
        if re.fullmatch("[NR]?W?", run.word[:first]) and not (
            self._steps.are_launches or (lead and self._names(0, marks[0]) - self._names(marks[0], marks[-1]))
        ):
            # There is no room for an input layer before the first mixer's own projection, and no op of one.
            return True
        if re.match("[Ee]+[NRt]", run.word):
            return False
        if run.shows_widths and not run.may_start_late:
            # Its first layers may be those of a leading dense block.
            return bool(set(self._steps.word(slice(int(run.events[0])))) & set("Ama"))
        if not any(gap.endswith(lead) for gap in self._gaps):
            return False
        # An op that no block repeats prepared the pass's input.
        return self._steps.are_launches or before <= self._names(*marks.take([first, last], mode="clip"))

    def end(self) -> _End:
        run = self._run
        if run.has_head or run.word.count("C") > run.word.count("W"):
            return _End.CLOSED
        if len(run.blocks.kinds) < 2:
            return _End.WITHIN_BLOCK if _ends_in_first_block(run) else _End.CLOSED
        ends = {self._end_at(twin) for twin in twins_of_end(run, self._steps)}
        if _End.AFTER_BLOCK in ends:
            return _End.AFTER_BLOCK
        is_cut = _End.WITHIN_BLOCK in ends or self._is_unfinished() or self._opens_new_block()
        return _End.WITHIN_BLOCK if is_cut else _End.CLOSED

    def _end_at(self, twin: int) -> _End:
        """What it means that the run ends as an earlier block ran up to this event."""
        run, order, marks = self._run, self._steps.order, self._step_events
        last = int(np.searchsorted(marks, twin, "right")) - 1
        letter = run.word[last] if run.word[last] == run.word[-1] else ""
        openings = {sub.start for sub in run.blocks.sublayers if sub.mixes}
        if letter in ("W", "C") and run.shows_widths:
            return _End.WITHIN_BLOCK if run.ends_in_known_layer else _End.CLOSED
        if letter == "W" and last in openings and twin == marks[last]:
            # A head runs the ops of a block's first projection, but most take longer.
            is_slower = order.duration[marks[-1]] > _SLOWER_HEAD * order.duration[twin]
            return _End.CLOSED if is_slower else _End.AFTER_BLOCK
        # A Conformer's block ends with a norm, and opens with another before a feed-forward layer.
        is_last_norm = last + 1 in openings or (run.word[last + 1] in "NR" and not run.layers[0].is_lookup)
        if letter not in ("N", "R") or not is_last_norm:
            return _End.CLOSED if letter == "C" else _End.WITHIN_BLOCK
        # A norm that is written out goes on after its step, and one more op may reshape the model's output.
        events = np.arange(marks[last], marks[last + 1])
        events = events[order.select(events).outermost()]
        sums = [n for n, item in enumerate(order.item[events]) if _ARITHMETIC.search(order.items[item].name)]
        return _End.AFTER_BLOCK if twin in events[max(sums, default=0) :][:2] else _End.WITHIN_BLOCK

    def _is_unfinished(self) -> bool:
        """Whether the steps alone show a last block in progress, as they must for the first of its kind."""
        run = self._run
        blocks, word = run.blocks, run.word
        *earlier, last = blocks.kinds
        tail, rest = (_comparable(word[start:]) for start in (blocks.anchors[-1].stop, blocks.spans[-1][1]))
        is_block_layer = not run.shows_widths or run.ends_in_known_layer
        if not last.feed_forward and all(block.feed_forward for block in earlier):
            is_first_router = tail.count("W") <= 2 and run.layers[-1].outputs < run.layers[-1].inputs
            return (is_block_layer or is_first_router) and any(gap.startswith(tail) for gap in self._gaps)
        if last.feed_forward == "experts" and all(block.norm for block in earlier) and not rest:
            return True
        # Without shapes, a norm and two matmuls may as well be a head.
        is_long = rest.count("W") > 1 and (run.shows_widths or len(rest) > len("NWW"))
        openings = (_comparable(word[max(start - 1, 0) : stop]) for start, stop in blocks.spans)
        return is_block_layer and is_long and any(own.startswith(rest) for own in openings)

    def _opens_new_block(self) -> bool:
        """Whether the last step projects all tokens to a width of a block's kind."""
        run = self._run
        last, inner = run.layers[-1], run.layers[len(run.layers) // 2]
        if last.shapes == run.layers[0].shapes or not run.is_last:
            return False
        is_projection = run.word.endswith("W") and last.outputs % 16 == 0 and last.outputs > last.inputs
        return (
            is_projection
            and run.tokens[-1] == run.tokens[run.layers.index(inner)]
            and run.layers[0].is_lookup
        )


def _comparable(word: str) -> str:
    return _VARYING.sub("", word)


def _ends_in_first_block(run: Segment) -> bool:
    """Whether the last layer belongs to the model's first block, which has not yet repeated."""
    last, hidden = run.layers[-1], run.layers[0].outputs
    if not run.blocks.kinds:
        is_opening = re.fullmatch("E+t*[NR]t*E?(W[NR]{0,2}){0,4}[Etcap]*m?", run.word)
        return bool(is_opening) and (last.outputs % 16 == 0 or "t" in run.word)
    if not run.shows_widths or last.is_lookup or re.search("(?:[Apar]|pm)$", run.word):
        return True
    if last.kind == "conv" or not run.reads_input or len(run.layers) >= TWO_BLOCKS:
        return False
    tokens = {count for layer, count in run.calls[:-1] if layer.kind == "linear"}
    return run.tokens[-1] in tokens and hidden in last.widths and last.outputs >= hidden / 8
