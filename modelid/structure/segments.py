"""A stretch of a trace's steps that may be one run of a network."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelid.ops.calls import MOST_INPUT_CHANNELS
from modelid.structure.blocks import Block, Blocks, find_blocks
from modelid.structure.folding import Repeat, likely_periods, repeats
from modelid.structure.layer import WeightedOp
from modelid.structure.steps import Steps
from modelid.support.arrays import Positions

_NARROWEST_BLOCK = 32
_FEWEST_LAYERS = 3
# In fewer layers than this, blocks may not have repeated yet.
TWO_BLOCKS = 16


@dataclass(frozen=True)
class Segment:
    """Steps that follow each other, with the events from the first of them up to the next segment.

    Attributes:
        steps: Positions in `Steps`; `layers` has the layer of each, and `tokens` the rows that it reads.
        events: Positions in the timeline; `word` has the letters of the steps among them.
        is_first: Nothing shows what came before it; likewise `is_last`.
        has_head: It ends in a layer over a vocabulary.
        cut_from: How many equal runs it was cut out of, where nothing but their repeating marks a pass.
    """

    steps: Positions
    layers: tuple[WeightedOp, ...]
    tokens: tuple[int, ...]
    events: Positions
    word: str
    is_first: bool = False
    is_last: bool = False
    has_head: bool = False
    cut_from: int = 1

    @cached_property
    def blocks(self) -> Blocks:
        return find_blocks(self.word)

    @cached_property
    def attends(self) -> bool:
        """Whether it mixes or routes tokens, and so is made of blocks even if none repeats."""
        return bool(self.blocks.kinds) or "X" in self.word

    @property
    def crosses(self) -> bool:
        """Whether its blocks attend twice, as a decoder's do."""
        return any(block.crosses for block in self.blocks.kinds)

    @property
    def shows_widths(self) -> bool:
        return bool(self.layers[0].shapes)

    @cached_property
    def last_stack(self) -> tuple[Block, ...]:
        """Its last blocks that have one kind of norm: those of a language model, after any encoder's."""
        kinds = self.blocks.kinds
        norms = [block.norm for block in kinds]
        # The last block may be cut off before its norm.
        norm = next(filter(None, reversed(norms)), "")
        return kinds[max((n + 1 for n, own in enumerate(norms) if own not in (norm, "")), default=0) :]

    @property
    def reads_input(self) -> bool:
        return self.layers[0].is_lookup or self.layers[0].reads_signal

    @cached_property
    def is_deep(self) -> bool:
        return sum(uses for layer, uses in self.uses.items() if not layer.is_lookup) >= _FEWEST_LAYERS

    @cached_property
    def starts_with_block(self) -> bool:
        """Its first layer reads what its other layers write."""
        first = self.layers[0]
        writers = [layer for layer in self.uses if layer.outputs in (first.inputs, 2 * first.inputs)]
        if first.kind == "conv" and not self.attends:
            # A latent may be as wide as some later feature map.
            is_inner = first.inputs > MOST_INPUT_CHANNELS or self.uses[first] > 1
            writers = [layer for layer in writers if layer.kind == "conv" and is_inner]
        # The model's last layer may well write what its first one reads.
        return (
            any(x != self.layers[-1] or self.uses[x] > 1 for x in writers)
            and first.inputs >= _NARROWEST_BLOCK
        )

    @cached_property
    def may_start_late(self) -> bool:
        """The trace opens with it, and within its blocks."""
        if not self.is_first or self.reads_input:
            return False
        if not self.shows_widths:
            return True
        if self.layers[0].kind == "conv" and not self.attends:
            return self.starts_with_block
        if self.stack and self.stack.start == 0:
            return self.starts_with_block and (self.attends or self.stack.times >= 3)
        if not self.stack and len(self.layers) < TWO_BLOCKS:
            return self.has_head or (self.attends and self.starts_with_block)
        return self.attends and self.recurs(0)

    def recurs(self, start: int) -> bool:
        """Whether the three layers from this step on run elsewhere too, as those of a block do."""
        triples = list(zip(self.calls, self.calls[1:], self.calls[2:], strict=False))
        return bool(triples) and triples.count(triples[start]) > 1

    @cached_property
    def calls(self) -> list[tuple[WeightedOp, int]]:
        """Each layer with its tokens, which are the same in all blocks of a stack."""
        return list(zip(self.layers, self.tokens, strict=True))

    @cached_property
    def ends_in_known_layer(self) -> bool:
        """Its last layer has run before in it, on as many tokens."""
        return self.calls[-1] in self.calls[:-1]

    @property
    def ends_with_block(self) -> bool:
        stack = self.stack
        if stack is None or stack.stop < len(self.layers) or self.layers[-1].is_lookup:
            return False
        return sum(not layer.is_lookup for layer in self.layers[stack.start :]) % stack.period == 0

    @property
    def ends_in_features(self) -> bool:
        """Its last layer is a convolution as wide as inner ones, and no classifier or output layer."""
        last = self.layers[-1]
        if last.kind != "conv" or last.outputs < _NARROWEST_BLOCK:
            return False
        return last.outputs % last.inputs == 0 or any(layer.inputs == last.outputs for layer in self.uses)

    @property
    def is_bare_blocks(self) -> bool:
        return self.stack is not None and self.stack.start == 0 and self.ends_with_block and not self.has_head

    @cached_property
    def uses(self) -> Counter[WeightedOp]:
        return Counter(self.layers)

    @cached_property
    def stack(self) -> Repeat | None:
        """The longest run of equal blocks. Lookups are left out, since a first block may have one more."""
        numbers: dict[tuple[WeightedOp, int], int] = {}
        kept = [n for n, layer in enumerate(self.layers) if not layer.is_lookup]
        symbols = np.array([numbers.setdefault(self.calls[n], len(numbers)) for n in kept])
        runs = (
            (run for period in likely_periods(symbols, 12) for run in repeats(symbols, period))
            if kept
            else ()
        )
        blocks = [run for run in runs if len(set(symbols[run.start : run.start + run.period].tolist())) > 1]
        best = max(blocks, key=lambda run: (run.stop - run.start, -run.period), default=None)
        return best and Repeat(kept[best.start], kept[best.stop - 1] + 1, best.period)

    def part(self, start: int, stop: int, steps: Steps) -> "Segment":
        reaches_end = stop == len(self.layers)
        first, last = np.searchsorted(self.events, steps.event[self.steps[[start, stop - reaches_end]]])
        events = self.events[first : None if reaches_end else last]
        return Segment(
            self.steps[start:stop],
            self.layers[start:stop],
            self.tokens[start:stop],
            events,
            steps.word(events),
            is_first=self.is_first and start == 0,
            is_last=self.is_last and reaches_end,
            has_head=self.has_head and reaches_end,
        )

    def joined(self, later: "Segment") -> "Segment":
        return replace(
            later,
            steps=np.concatenate([self.steps, later.steps]),
            layers=self.layers + later.layers,
            tokens=self.tokens + later.tokens,
            events=np.concatenate([self.events, later.events]),
            word=self.word + later.word,
            is_first=self.is_first,
        )
