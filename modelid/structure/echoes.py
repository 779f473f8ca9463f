"""Find where the events at one end of a run recur among its blocks.

A window that stops within a block holds the ops that had ended by then, and one that starts within a block
those that started later. So in the order of their ends, or of their starts, they are another block's ops.
"""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from modelid.structure.segments import Segment
from modelid.structure.steps import Steps
from modelid.support.arrays import Positions

# Enough for each place in the longest pattern of blocks.
_MOST_TWINS = 32


def start_recurs(run: Segment, steps: Steps) -> bool:
    """Whether all that the trace holds up to the run's first mixer, or the end of a sublayer, recurs."""
    marks = steps.among(run.events)
    earlier = np.flatnonzero(np.isin(steps.order.lane[: run.events[0]], steps.order.lane[marks]))
    events = _forward(np.concatenate([earlier, run.events]), steps)
    text = _spelled(events, steps)
    sublayer = re.match("(?:[^WX]*[WX]){2}[^NR]*(?=[NR])", run.word)
    reach = min(run.blocks.anchors[0].start, sublayer.end() if sublayer else len(run.word))
    lead = text[: np.searchsorted(events, marks[reach], "right")]
    return text.find(lead, 1) > 0


def twins_of_end(run: Segment, steps: Steps) -> list[int]:
    """The events of earlier blocks that the run's last event repeats, with all since its last sublayer."""
    marks, events = steps.among(run.events), _forward(run.events, steps)
    last = next(own for own in reversed(run.blocks.sublayers) if own.start < run.blocks.spans[-1][1])
    # How many ops the experts run depends on the tokens.
    offsets = [max(map(run.word[: last.stop].rfind, "WX")) if last.kind == "experts" else last.start]
    # Of two ops that end together, the inner one started later.
    by_end = events[np.lexsort((-events, steps.order.end[events]))]
    # What opens a block is the same after a new kind of block. Any model may end with a norm and a matmul.
    norm = max(map(run.word.rfind, "NR"))
    offsets += [norm] if norm >= last.stop and not (run.word[-1] == "W" and by_end[-1] == marks[-1]) else []
    # A file that was cut short has the ops that had started, with or without those inside them.
    is_enclosed = by_end[-1] < marks[last.start]
    for ordered in (by_end,) if is_enclosed else (by_end, events):
        text = _spelled(ordered, steps)
        for mark in marks.take(offsets, mode="clip"):
            tail = text[int(np.argmax(ordered == mark)) :]
            found = (int(ordered[start + len(tail) - 1]) for start in _occurrences(tail, text[:-1]))
            if twins := list(islice((twin for twin in found if marks[0] <= twin < marks[-1]), _MOST_TWINS)):
                return twins
    return []


def _occurrences(part: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start


def _forward(events: Positions, steps: Steps) -> Positions:
    return np.compress(~steps.in_backward[events], events)


def _spelled(events: Positions, steps: Steps) -> str:
    """One character for each event's name, so that Python's search for a substring does the comparing."""
    order, characters = steps.order, dict[str, str]()
    letters = [characters.setdefault(item.name, chr(len(characters))) for item in order.items]
    return "".join(map(letters.__getitem__, order.item[events].tolist()))
