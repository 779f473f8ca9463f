"""The fields that are taken from a Chrome trace's events, and how to pick them out of a damaged one."""

import re
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct, field

from modelid.readers.streams.json_events import EventSyntax

ABSENT = Raw(b"")
# How much of the first events `syntax_of` wants.
SAMPLE_BYTES = 64 << 10
_LEGACY_CPU_PROCESS = b'"CPU functions"'
_NUMBER = re.compile(rb"[0-9]{1,18}")


class Args(Struct, gc=False):
    # Raw defers parsing until the calls are distinct.
    types: Raw = field(name="Input type", default=ABSENT)
    dims: Raw = field(name="Input Dims", default=ABSENT)
    old_dims: Raw = field(name="Input dims", default=ABSENT)
    scalars: Raw = field(name="Concrete Inputs", default=ABSENT)
    correlation: Raw = ABSENT
    grid: Raw = ABSENT
    block: Raw = ABSENT
    shared_memory: Raw = field(name="shared memory", default=ABSENT)
    kernel: Raw = ABSENT
    collective: Raw = field(name="Collective name", default=ABSENT)
    elements_in: Raw = field(name="In msg nelems", default=ABSENT)
    elements_out: Raw = field(name="Out msg nelems", default=ABSENT)
    dtype: Raw = ABSENT
    group_size: Raw = field(name="Group size", default=ABSENT)


class Event(Struct, gc=False):
    # In Kineto's order, in which the decoder finds them soonest.
    ph: str | None = "X"
    cat: str | None = None
    name: str = ""
    pid: int | float | str | None = None
    tid: int | float | str | None = None
    ts: float | str | None = None
    dur: float | str | None = None
    args: Args | None = None


class Frame(Struct, gc=False):
    """A stack frame's or an allocation's event, of which only the name is decoded.

    Most of a trace with stacks or memory is long runs of these.
    """

    ph: Literal["X", "i"]
    cat: Literal["python_function", "cpu_instant_event"]
    name: str


class LegacyEvent(Event, gc=False):
    """An event of the autograd profiler, which writes no categories and lists each op twice."""

    def __post_init__(self) -> None:
        if self.cat is None:
            self.cat = "cpu_op" if self.pid == "CPU functions" else "other"


_KEY = rb"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp|s)"
# Compiled only if an event is damaged.
_NAME = rb'(?s)"name"\s*:\s*"(.*?)"(?:\s*+,\s*+"?' + _KEY + rb'"\s*:|\s*+\}\s*+\Z)'
_PHASE = rb'"ph"\s*:\s*"(\w)"'
_CATEGORY = rb'"cat"\s*:\s*"(\w*)"'
_DURATION = rb'"dur"\s*:\s*([0-9]+\.?[0-9]*)'
_START = rb'"ts"\s*:\s*([0-9]+\.?[0-9]*)'
_LANE = [rb'"%s"\s*:\s*(-?[0-9]{1,18})\b' % key for key in (b"pid", b"tid")]
_DIMS = rb'"Input [Dd]ims"\s*:\s*(\[[][0-9,\s-]*\])\s*[,}]'
_TYPES = rb'"Input type"\s*:\s*(\[(?:"[^"]*+"|[,\s])*+\])'


def _salvage(text: bytes) -> Event | None:
    name = re.match(_NAME, text[max(0, text.find(b'"name"')) :])
    phase, category = re.search(_PHASE, text), re.search(_CATEGORY, text)
    dims, types, duration = re.search(_DIMS, text), re.search(_TYPES, text), re.search(_DURATION, text)
    if not (name and phase) or (not dims and b'"input dims"' in text.lower()):
        return None
    uncategorised = "cpu_op" if _LEGACY_CPU_PROCESS in text else "other"
    start, (process, thread) = re.search(_START, text), (re.search(pattern, text) for pattern in _LANE)
    return Event(
        ts=float(start[1]) if start else None,
        pid=int(process[1]) if process else None,
        tid=int(thread[1]) if thread else None,
        ph=phase[1].decode(),
        cat=category[1].decode() if category else uncategorised,
        name=name[1].decode(errors="replace"),
        dur=float(duration[1]) if duration else None,
        args=Args(Raw(types[1]) if types else ABSENT, Raw(dims[1]) if dims else ABSENT),
    )


def syntax_of(first_events: bytes) -> EventSyntax[Any]:
    """How to decode a trace's events, judged by its first ones."""
    event_type = LegacyEvent if _LEGACY_CPU_PROCESS in first_events else Event
    return EventSyntax[Any](
        decoder=msgspec.json.Decoder(list[event_type]),  # type: ignore[valid-type]
        boundary=re.compile(rb'\}\s*+,\s*+\{\s*+"' + _KEY + rb'"\s*+:'),
        marker=re.compile(rb'"ph"\s*:'),
        not_an_op=re.compile(rb'"cat"\s*:\s*"(?!cpu_op|Operator)'),
        salvage=_salvage,
        shortcut=msgspec.json.Decoder(list[Frame]),
    )


# Launches share their blocks, their shared memory and most of their grids.
@lru_cache(maxsize=1024)
def _numbers(text: bytes) -> tuple[int, ...]:
    return tuple(map(int, _NUMBER.findall(text)[:3]))


def numbers_in(text: bytes) -> tuple[int, ...]:
    """A size or a grid, from an argument's raw text."""
    return _numbers(text[:100])
