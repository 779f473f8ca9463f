"""Collect a timeline's events. NumPy is imported only to sort them, so reading can start without it."""

import struct
from array import array
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from modelid.trace.timeline import Timeline

Item = TypeVar("Item", bound=Hashable)
# A process and a thread, or a device and a stream.
Lane = tuple[Hashable, Hashable]

# At 24 bytes an event. Of a longer trace, only the events that come first in its file keep their order.
MOST_EVENTS = 400_000
READ_BY_COUNTS = f"the trace has over {MOST_EVENTS:,} events, so it is read by its counts and not in order"


def floats(values: Sequence[object]) -> "array[float]":
    """Raises struct.error for what is no number. `array` itself takes a list several times as slowly."""
    return array("d", struct.pack(f"{len(values)}d", *values))


def _integers(values: Sequence[int]) -> "array[int]":
    return array("i", struct.pack(f"{len(values)}i", *values))


class _Numbers(dict[Item, int]):
    def __missing__(self, key: Item) -> int:
        number = self[key] = len(self)
        return number


class TimelineBuilder(Generic[Item]):
    """Collects events. Up to the cap, the result depends neither on their order nor on the lanes' numbers."""

    def __init__(self) -> None:
        self.overflowed = False
        self._items: _Numbers[Item] = _Numbers()
        self._lanes: _Numbers[Lane] = _Numbers()
        self._item, self._lane = array("i"), array("i")
        self._start, self._duration = array("d"), array("d")

    def number(self, item: Item) -> int:
        """What `extend` takes for this item."""
        return 0 if self.overflowed else self._items[item]

    def extend(
        self,
        numbers: Sequence[int],
        starts: Iterable[float],
        durations: Iterable[float],
        lanes: Iterable[Lane],
    ) -> None:
        """Add events. NaN is a missing time."""
        if self.overflowed:
            return
        self._item.extend(_integers(numbers))
        self._start.extend(array("d", starts))
        self._duration.extend(array("d", durations))
        for lane, run in groupby(lanes):
            self._lane.extend(array("i", [self._lanes[lane]]) * len(list(run)))
        self._keep_first(MOST_EVENTS)

    def lane_number(self, lane: Lane) -> int:
        """What `extend_packed` takes for this lane."""
        return self._lanes[lane]

    def extend_packed(self, numbers: bytes, starts: bytes, durations: bytes, lanes: bytes) -> None:
        """Add events from NumPy's bytes: int32 for the items' and the lanes' numbers, float64 for times."""
        if self.overflowed:
            return
        self._item.frombytes(numbers)
        self._start.frombytes(starts)
        self._duration.frombytes(durations)
        self._lane.frombytes(lanes)
        self._keep_first(MOST_EVENTS)

    def merge(self, other: "TimelineBuilder[Item]") -> None:
        """Take in other shares of the same file. Past the cap, those of both are kept up to one moment."""
        if self.was_given_up or other.was_given_up:
            self.give_up()
            return
        import numpy as np

        ends = [each._start[-1] for each in (self, other) if each.overflowed]
        items = np.array([self._items[item] for item in other._items], np.int32)
        lanes = np.array([self._lanes[lane] for lane in other._lanes], np.int32)
        self._item.frombytes(items[np.asarray(other._item)].tobytes())
        self._lane.frombytes(lanes[np.asarray(other._lane)].tobytes())
        self._start += other._start
        self._duration += other._duration
        if ends or len(self._item) > MOST_EVENTS:
            kept = np.argsort(np.asarray(self._start), kind="stable")[:MOST_EVENTS]
            kept = kept[np.asarray(self._start)[kept] <= min(ends, default=np.inf)]
            for column in (self._item, self._lane, self._start, self._duration):
                column[:] = array(column.typecode, np.asarray(column)[kept].tobytes())
            self.overflowed = True

    def give_up(self) -> None:
        """Drop all events, since some that belong among them were lost to a cap."""
        self._keep_first(0)
        self.overflowed = True

    @property
    def was_given_up(self) -> bool:
        return self.overflowed and not self._item

    def _keep_first(self, events: int) -> None:
        self.overflowed |= len(self._item) > events
        del self._item[events:], self._lane[events:], self._start[events:], self._duration[events:]

    def build(self, items: Sequence[Item] = ()) -> "Timeline[Item] | None":
        """None without events, or where the times give no order.

        Args:
            items: All items in an order that does not depend on the input's, if the caller has one at hand.
        """
        if not self._item:
            return None
        from modelid.trace.sorting import sorted_timeline

        listed = [item for item in items if item in self._items]
        if len(listed) < len(self._items):
            listed = sorted(self._items, key=repr)
        owners = [process for process, _ in self._lanes]
        columns = (self._item, self._start, self._duration, self._lane)
        timeline = sorted_timeline({item: self._items[item] for item in listed}, owners, *columns)
        return replace(timeline, is_start=True) if timeline and self.overflowed else timeline
