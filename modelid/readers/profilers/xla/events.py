"""What the events of an XPlane say: which instructions of which programs ran, and when."""

import re
from array import array
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

from modelid.readers.profilers.gpu.log import Dispatch, GpuLog, PlacedLaunch
from modelid.readers.profilers.xla.schema import parse, write
from modelid.readers.profilers.xla.wire import StreamedPlane
from modelid.trace import Launch

# A program is named like `jit_step(12)`.
PROGRAM_ID = re.compile(rb"\((\d{1,20})\)\Z")
_GEOMETRY = re.compile(rb"grid:(\d{1,18}),(\d{1,18}),(\d{1,18}) block:(\d{1,18}),(\d{1,18}),(\d{1,18})")
_UNSIGNED = 2**64 - 1
_NEEDED = frozenset({b"program_id", b"hlo_op", b"device_ordinal", b"kernel_details"})
# Each run of a program repeats the events of the one before, so this many distinct ones are kept once read.
_MOST_KEPT = 1 << 16

# By an instruction's name and a kernel's number, the starts of its events in nanoseconds.
Starts = defaultdict[tuple[bytes, int], "array[float]"]


class _Names(NamedTuple):
    """What a plane's numbers stand for. `ops` has the program and the instruction of a TPU's events."""

    events: dict[int, bytes]
    stats: dict[int, bytes]
    ops: dict[int, tuple[int, bytes] | None]

    @classmethod
    def of(cls, plane: Any) -> Self:
        stats = {entry.key: entry.value.name for entry in plane.stat_metadata}
        events = {entry.key: entry.value for entry in plane.event_metadata}
        return cls(
            {key: event.name for key, event in events.items()},
            stats,
            {key: _op_of(event, stats) for key, event in events.items()},
        )


class Activity:
    """What ran on one device."""

    def __init__(self) -> None:
        self.starts: defaultdict[int, Starts] = defaultdict(lambda: defaultdict(lambda: array("d")))
        self.kernels = GpuLog("jax")
        self._ordinal: int | None = None

    def add_plane(self, streamed: StreamedPlane) -> None:
        """Note the plane's events, of which only a batch is decoded at a time."""
        plane = streamed.without_events
        names = _Names.of(plane)
        # A stat is written with its id first, which tells the needed ones without decoding the others.
        needed = tuple(write("Stat", metadata_id=key) for key, name in names.stats.items() if name in _NEEDED)
        read = lru_cache(_MOST_KEPT)(partial(self._read, names))
        origin = min((line.timestamp_ns for line in plane.lines), default=0)
        for lane, events in streamed.batches():
            line_name, since = plane.lines[lane].name, plane.lines[lane].timestamp_ns - origin
            dispatches = []
            for event in events:
                # Protobuf gives a slice faster than it iterates.
                stats = [stat for stat in event.stats[:] if stat.startswith(needed)]
                starts, launch = read(line_name, event.metadata_id, *stats)
                start = since + event.offset_ps / 1000
                if starts is not None:
                    starts.append(start)
                if launch:
                    dispatches.append(
                        Dispatch(PlacedLaunch(launch, (0, lane)), start, event.duration_ps / 1000)
                    )
            self.kernels.add_dispatches(dispatches)

    def _read(
        self, names: _Names, line_name: bytes, key: int, *encoded: bytes
    ) -> tuple["array[float] | None", Launch | None]:
        """Where the starts of such events are collected, and the kernel that they launch."""
        name, texts = names.events.get(key, b""), names.stats
        stats = {texts.get(stat.metadata_id): stat for stat in (parse("Stat", each) for each in encoded)}
        starts = None
        # A TPU has a line of whole runs, and one of ops whose program is in their metadata.
        if line_name == b"XLA Modules" and (found := PROGRAM_ID.search(name)):
            starts = self.starts[int(found[1])][b"", 0]
        elif line_name == b"XLA Ops" and (op := names.ops.get(key)):
            starts = self.starts[op[0]][op[1], key]
        elif b"program_id" in stats and b"hlo_op" in stats and self._is_first_device(stats):
            starts = self.starts[_integer(stats[b"program_id"])][_text(stats[b"hlo_op"], texts), key]
        if b"kernel_details" not in stats:
            return starts, None
        geometry = _geometry(_text(stats[b"kernel_details"], texts))
        return starts, Launch(name.decode(errors="replace"), *geometry)

    def _is_first_device(self, stats: dict[bytes | None, Any]) -> bool:
        """Whether an event is of the device seen first. The CPU's plane holds all that JAX makes of it."""
        ordinal = _integer(stats[b"device_ordinal"]) if b"device_ordinal" in stats else 0
        if self._ordinal is None:
            self._ordinal = ordinal
        return ordinal == self._ordinal


def _op_of(metadata: Any, texts: dict[int, bytes]) -> tuple[int, bytes] | None:
    """The program and the instruction of an op that is named by its HLO text, `%dot.3 = f32[8] dot(...)`."""
    programs = [_integer(stat) for stat in metadata.stats if texts.get(stat.metadata_id) == b"program_id"]
    return (programs[0], metadata.name.partition(b" ")[0].lstrip(b"%")) if programs else None


def _text(stat: Any, texts: dict[int, bytes]) -> bytes:
    return bytes(stat.text or texts.get(stat.ref, b""))


def _integer(stat: Any) -> int:
    return int(stat.unsigned or stat.signed) & _UNSIGNED


def _geometry(details: bytes) -> tuple[tuple[int, ...], tuple[int, ...]]:
    found = _GEOMETRY.search(details)
    sizes = tuple(map(int, found.groups())) if found else ()
    return sizes[:3], sizes[3:]
