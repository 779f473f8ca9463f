"""Each whole pass of the main model, with its busy and its idle time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modelid.run.serving import Step, stated_steps, step_of_range
from modelid.structure.attribution import Attribution, Part
from modelid.support.arrays import Positions
from modelid.trace import Trace


class Pass(NamedTuple):
    """One pass of the main model, with its times in microseconds.

    `events` are positions in the attribution's work, and `step` is what the runtime states of them.
    """

    events: Positions
    start_us: float
    busy_us: float
    idle_us: float
    step: Step | None = None


def find_passes(trace: Trace, found: Attribution) -> list[Pass]:
    """The whole passes, in order.

    Each reaches from its first layer to its last, or to its sampler or its optimizer.
    """
    passes = []
    for events, step in list(_by_ranges(trace, found)) or _by_runs(trace, found):
        placed = np.flatnonzero(found.part[events] != Part.OTHER)
        if len(placed):
            # What comes before and after is bookkeeping, which may have waited long behind another pass.
            events = events[placed[0] : placed[-1] + 1]
            start, busy, span = busy_time(found, events)
            passes.append(Pass(events, start, busy, max(0.0, span - busy), step))
    return [each for each in passes if each.busy_us > 0]


def busy_time(found: Attribution, events: Positions) -> tuple[float, float, float]:
    """When some events start, the union of their intervals, and the time until the last one ends."""
    start = found.work.order.start[events]
    reach = np.maximum.accumulate(start + found.work.order.duration[events])
    busy = reach - np.maximum(start, np.append(start[0], reach[:-1]))
    return float(start[0]), float(busy.clip(min=0).sum()), float(reach[-1] - start[0])


def _by_runs(trace: Trace, found: Attribution) -> Iterator[tuple[Positions, Step | None]]:
    stated = list(stated_steps(trace))
    return ((events, stated[0] if len(stated) == 1 else None) for _, events in _groups(found.run))


def _by_ranges(trace: Trace, found: Attribution) -> Iterator[tuple[Positions, Step]]:
    """The events of each step that the runtime's ranges state, with that step.

    A step has all that the host launched until the next one, since the sampler runs outside its range.
    """
    ranges, issued = trace.host and trace.host.ranges, found.work.issued
    if not ranges or issued is None:
        return
    ranges = ranges.select(ranges.where(lambda name: (step := step_of_range(name)) and step.groups))
    starts: list[float] = []
    steps: list[Step] = []
    for item, start, is_outer in zip(ranges.item, ranges.start.tolist(), ranges.outermost(), strict=True):
        step = step_of_range(ranges.items[item]) or Step()
        if is_outer:
            starts.append(start + ranges.origin)
            steps.append(step)
        elif step.detail > steps[-1].detail:
            steps[-1] = step
    has_runs = found.run.max() >= 0
    numbers = np.where(np.isfinite(issued), np.searchsorted(starts, issued, "right") - 1, -1)
    last = numbers.max()
    for number, events in _groups(numbers):
        layers = events[found.part[events] <= Part.CONVOLUTION]
        is_cut = has_runs and number == last and not (found.run[layers] >= 0).any()
        if len(layers) and not is_cut:
            yield events, steps[number]


def _groups(numbers: Positions) -> Iterator[tuple[int, Positions]]:
    """Each number that is not negative, with the positions that hold it."""
    order = np.argsort(numbers, kind="stable")
    for events in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        if numbers[events[0]] >= 0:
            yield int(numbers[events[0]]), events
