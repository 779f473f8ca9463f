"""When the host launched each kernel and entered each range. Only a caller that asks pays for them."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from modelid.readers.pytorch.kineto_events import Event
from modelid.trace import HostTimes, Launch
from modelid.trace.timeline_builder import MOST_EVENTS, TimelineBuilder

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from modelid.support.arrays import Mask, Positions
    from modelid.trace.timeline import Timeline

_is_wanted = ContextVar("host times are wanted", default=False)
_LONGEST_NUMBER = 18


@contextmanager
def keeping_host_times() -> Iterator[None]:
    """Within this block, and in this thread, a Chrome trace that is read gets its `Trace.host`."""
    token = _is_wanted.set(True)
    try:
        yield
    finally:
        _is_wanted.reset(token)


class _Moments:
    """The starts of events, each with the number that ties a kernel to the call that launched it."""

    def __init__(self) -> None:
        self.number, self.start = array("q"), array("d")

    def add(self, events: list[Event]) -> None:
        for event in events if len(self.number) < MOST_EVENTS else ():
            text = bytes(event.args.correlation) if event.args else b""
            if text.isdigit() and len(text) <= _LONGEST_NUMBER and isinstance(event.ts, float):
                self.number.append(int(text))
                self.start.append(event.ts)

    def merge(self, other: "_Moments") -> None:
        self.number += other.number
        self.start += other.start


class HostTimesBuilder:
    """Collects kernels, the calls that launched them, and ranges, in any order."""

    def __init__(self) -> None:
        self.kernels, self.calls = _Moments(), _Moments()
        self.ranges: TimelineBuilder[str] = TimelineBuilder()

    @classmethod
    def if_wanted(cls) -> "HostTimesBuilder | None":
        return cls() if _is_wanted.get() else None

    def merge(self, other: "HostTimesBuilder") -> None:
        self.kernels.merge(other.kernels)
        self.calls.merge(other.calls)
        self.ranges.merge(other.ranges)

    def build(self, launches: "Timeline[Launch] | None") -> HostTimes:
        # The ranks of a merged trace each count their launches from one.
        if not (launches and self.kernels.number and self.calls.number) or max(launches.lane_process):
            return HostTimes(None, self.ranges.build())
        import numpy as np

        kernel, is_listed = _looked_up(launches.start, np.asarray(self.kernels.start) - launches.origin)
        call, was_called = _looked_up(np.asarray(self.kernels.number)[kernel], np.asarray(self.calls.number))
        launched = np.where(is_listed & was_called, np.asarray(self.calls.start)[call], np.nan)
        return HostTimes(launched, self.ranges.build())


def _looked_up(wanted: "NDArray[Any]", values: "NDArray[Any]") -> "tuple[Positions, Mask]":
    """Where each wanted value is among the values, and whether it is there at all."""
    order = values.argsort()
    places = order.take(values.searchsorted(wanted, sorter=order), mode="clip")
    return places, values[places] == wanted
