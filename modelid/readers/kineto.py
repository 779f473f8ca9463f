"""Chrome traces from torch.profiler (Kineto, every schema) and the older autograd profiler."""

import re
from collections import Counter
from enum import Enum, auto

import msgspec
from msgspec import Raw, Struct, field

from modelid.errors import ModelIdError
from modelid.optable import OpTable
from modelid.readers.builder import GRAPH_LAUNCH, GRAPH_LAUNCH_CALLS, TableBuilder
from modelid.readers.json_events import EventReader, EventSyntax
from modelid.readers.stream import ByteStream

_ABSENT = Raw(b"")
_LEGACY_CPU_PROCESS = b'"CPU functions"'
# How many distinct ops or frames are tallied as raw text before the builder takes them over.
_TALLY_SIZE = 20_000


class _Args(Struct, gc=False):
    # Raw defers parsing until the calls are distinct.
    types: Raw = field(name="Input type", default=_ABSENT)
    dims: Raw = field(name="Input Dims", default=_ABSENT)
    old_dims: Raw = field(name="Input dims", default=_ABSENT)


class _Event(Struct, gc=False):
    ph: str | None = "X"
    cat: str | None = None
    name: str = ""
    dur: float | str | None = None
    args: _Args | None = None


class _LegacyEvent(_Event, gc=False):
    """The autograd profiler writes no categories, and each op again under 'CUDA functions'."""

    pid: Raw = _ABSENT

    def __post_init__(self) -> None:
        if self.cat is None:
            self.cat = "cpu_op" if bytes(self.pid) == _LEGACY_CPU_PROCESS else "other"


class _Kind(Enum):
    OP = auto()
    KERNEL = auto()
    FRAME = auto()
    RUNTIME = auto()
    ANNOTATION = auto()


_KINDS = {
    "cpu_op": _Kind.OP,
    "operator": _Kind.OP,
    "kernel": _Kind.KERNEL,
    "python_function": _Kind.FRAME,
    "python": _Kind.FRAME,
    "cuda_runtime": _Kind.RUNTIME,
    "cuda_driver": _Kind.RUNTIME,
    "runtime": _Kind.RUNTIME,
    "user_annotation": _Kind.ANNOTATION,
}
# A range is one complete event, or a begin event and an end event.
_RANGE_STARTS = ("X", "B")

_KEY = rb"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp|s)"
_NAME = re.compile(rb'"name"\s*:\s*"(.*?)"(?:\s*+,\s*+"?' + _KEY + rb'"\s*:|\s*+\}\s*+\Z)', re.DOTALL)
_PHASE = re.compile(rb'"ph"\s*:\s*"(\w)"')
_CATEGORY = re.compile(rb'"cat"\s*:\s*"(\w*)"')
_DURATION = re.compile(rb'"dur"\s*:\s*([0-9]+\.?[0-9]*)')
_DIMS = re.compile(rb'"Input [Dd]ims"\s*:\s*(\[[][0-9,\s-]*\])\s*[,}]')
_TYPES = re.compile(rb'"Input type"\s*:\s*(\[(?:"[^"]*+"|[,\s])*+\])')


def _salvage(text: bytes) -> _Event | None:
    name, phase, category = _NAME.search(text), _PHASE.search(text), _CATEGORY.search(text)
    dims, types, duration = _DIMS.search(text), _TYPES.search(text), _DURATION.search(text)
    if not (name and phase) or (not dims and b'"input dims"' in text.lower()):
        return None
    uncategorised = "cpu_op" if _LEGACY_CPU_PROCESS in text else "other"
    return _Event(
        ph=phase[1].decode(),
        cat=category[1].decode() if category else uncategorised,
        name=name[1].decode(errors="replace"),
        dur=float(duration[1]) if duration else None,
        args=_Args(Raw(types[1]) if types else _ABSENT, Raw(dims[1]) if dims else _ABSENT),
    )


def _syntax(decoder: msgspec.json.Decoder[list[_Event]]) -> EventSyntax[_Event]:
    return EventSyntax(
        decoder=decoder,
        boundary=re.compile(rb'\}\s*+,\s*+\{\s*+"' + _KEY + rb'"\s*+:'),
        marker=re.compile(rb'"ph"\s*:'),
        not_an_op=re.compile(rb'"cat"\s*:\s*"(?!cpu_op|Operator)'),
        salvage=_salvage,
    )


class _Tally:
    """The loop that sees every event. It does the least that each kind allows."""

    def __init__(self, builder: TableBuilder) -> None:
        self._builder = builder
        self._ops: Counter[tuple[str, bytes, bytes]] = Counter()
        self._frames_seen: set[str] = set()

    def add(self, events: list[_Event]) -> None:
        groups: dict[str | None, list[_Event]] = {}
        for event in events:
            try:
                groups[event.cat].append(event)
            except KeyError:
                groups[event.cat] = [event]
        for category, group in groups.items():
            kind = _KINDS.get(category.lower()) if category else None
            if kind is _Kind.FRAME:
                self._add_frames({event.name for event in group})
            elif kind is not None:
                self._add_ranges(kind, [event for event in group if event.ph in _RANGE_STARTS and event.name])
            elif not category:
                ops = [e for e in group if e.ph in _RANGE_STARTS and e.name.startswith("aten::")]
                self._add_ranges(_Kind.OP, ops)

    def flush(self) -> None:
        builder = self._builder
        for (name, types, dims), calls in self._ops.items():
            builder.add_op(
                name,
                builder.types(types.decode(errors="replace")),
                builder.dims(dims.decode(errors="replace")),
                calls,
            )
        self._ops.clear()

    def _add_ranges(self, kind: _Kind, events: list[_Event]) -> None:
        builder = self._builder
        if kind is _Kind.OP:
            self._ops.update(
                [
                    (event.name, bytes(args.types), bytes(args.dims or args.old_dims))
                    if (args := event.args)
                    else (event.name, b"", b"")
                    for event in events
                ]
            )
            if len(self._ops) > _TALLY_SIZE:
                self.flush()
        elif kind is _Kind.KERNEL:
            for event in events:
                builder.add_kernel(event.name, 1, _microseconds(event.dur))
        elif kind is _Kind.ANNOTATION:
            for event in events:
                builder.add_annotation(event.name, 1)
        elif launches := sum([event.name.startswith(GRAPH_LAUNCH_CALLS) for event in events]):
            builder.add_annotation(GRAPH_LAUNCH, launches)

    def _add_frames(self, names: set[str]) -> None:
        # Names of built-in methods hold addresses, so the set of all names would grow with the trace.
        if len(self._frames_seen) > _TALLY_SIZE:
            self._frames_seen.clear()
        for name in names - self._frames_seen:
            self._builder.add_frame(name)
        self._frames_seen |= names


def _microseconds(duration: float | str | None) -> float:
    try:
        return float(duration or 0)
    except ValueError:
        return 0.0


def read_kineto(stream: ByteStream) -> OpTable:
    """Read a trace whose stream stands just inside the array of events."""
    legacy = _LEGACY_CPU_PROCESS in stream.peek(64 << 10)
    decoder = msgspec.json.Decoder(list[_LegacyEvent] if legacy else list[_Event])
    reader = EventReader(stream, _syntax(decoder))
    builder = TableBuilder()
    tally = _Tally(builder)
    for events in reader.batches():
        tally.add(events)
    tally.flush()
    if builder.is_empty:
        raise ModelIdError(
            "the trace is cut short before its first op"
            if reader.ended_early
            else "holds no PyTorch ops or GPU kernels; check that the profiler was active while the model ran"
        )
    reader.report(builder)
    return builder.build()
