"""Sort collected events into a timeline that owes nothing to the order in which they came."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from modelid.trace.timeline import Item, Timeline


def sorted_timeline(
    items: Mapping[Item, int],
    owners: list[Hashable],
    numbers: Sequence[int],
    starts: Sequence[float],
    durations: Sequence[float],
    lanes: Sequence[int],
) -> Timeline[Item] | None:
    """`items` are in their final order, with their numbers. `owners` has each lane's process."""
    start, duration, lane = np.array(starts), np.array(durations), np.asarray(lanes)
    # All of a lane's events may lie past the cap.
    is_used = np.bincount(lane, minlength=len(owners)) > 0
    owners, lane = list(compress(owners, is_used)), np.cumsum(is_used, dtype=np.int32)[lane] - 1
    if not np.isfinite(start).all():
        return None
    duration[~(np.isfinite(duration) & (duration > 0))] = 0
    origin = float(start.min())
    start -= origin
    item = np.argsort(list(items.values())).astype(np.int32)[np.asarray(numbers)]
    order = np.argsort(start, kind="stable")
    moments = 1 + np.count_nonzero(np.diff(start[order]))
    if 2 * moments * len(set(owners)) < len(start):
        return None
    if moments < len(start):
        order = np.lexsort((item, -duration, start))
    item, start, duration = item[order], start[order], duration[order]
    lane, lane_process = _renumbered(owners, lane[order], item, start, duration)
    if moments < len(start) and len(owners) > 1:
        lane = lane[np.lexsort((lane, item, -duration, start))]
    return Timeline(tuple(items), item, start, duration, lane, lane_process, origin)


def _renumbered(
    owners: list[Hashable], lane: NDArray[np.int32], *columns: NDArray[np.int32] | NDArray[np.float64]
) -> tuple[NDArray[np.int32], tuple[int, ...]]:
    """The sorted events' lanes by their first events, and each lane's process."""
    if len(owners) == 1:
        return lane, (0,)
    # Events that differ only in their lanes share a place; later events tell such lanes apart.
    place = np.cumsum(np.any([np.diff(column, prepend=column[0]) != 0 for column in columns], axis=0))
    first = np.full(len(owners), len(lane))
    np.minimum.at(first, lane, place)
    later = [np.bincount(lane, place**power).tolist() for power in (0.0, 1.0, 2.0)]
    marks = list(zip(first.tolist(), *later, strict=True))
    of_process: defaultdict[Hashable, list[tuple[float, ...]]] = defaultdict(list)
    for number in sorted(range(len(marks)), key=marks.__getitem__):
        of_process[owners[number]].append(marks[number])
    ranks = {owner: rank for rank, owner in enumerate(sorted(of_process, key=of_process.__getitem__))}
    lanes = sorted(range(len(marks)), key=lambda number: (marks[number], ranks[owners[number]]))
    processes: dict[Hashable, int] = {}
    lane_process = tuple(processes.setdefault(owners[number], len(processes)) for number in lanes)
    return np.argsort(lanes).astype(np.int32)[lane], lane_process
