"""JAX's `.xplane.pb`. Its events say which programs ran and how often, and its HLO what they do."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from modelid.errors import ModelIdError
from modelid.readers import limits
from modelid.readers.building.builder import TraceBuilder
from modelid.readers.profilers.graph_ops import STEP
from modelid.readers.profilers.xla.events import PROGRAM_ID, Activity, Starts
from modelid.readers.profilers.xla.layers import HLO
from modelid.readers.profilers.xla.schema import DAMAGED, parse
from modelid.readers.profilers.xla.steps import calls_in, is_one_pass, unrolled
from modelid.readers.profilers.xla.walk import program_steps
from modelid.readers.profilers.xla.wire import LENGTH_DELIMITED, StreamedPlane, varint
from modelid.readers.streams.stream import CHUNK_BYTES, ByteStream
from modelid.trace import Header, OpRow, Trace
from modelid.trace.timeline import MOST_EVENTS

PLANE_BYTES = 1024 * limits.MB
_PLANE_TAG = b"\n"
_CUT_SHORT = "the XPlane profile is cut short; copy it again once the profiler has stopped"
_LAYERS = ("::linear", "::linear_int4", "::conv", "::recurrent", "::product")
_PLANE_NAME = re.compile(rb"/host:metadata|/host:CPU|/device:[GT]PU:\d+")


def read_xplane(stream: ByteStream) -> Trace:
    """Read the programs that ran on a profile's first device or, without HLO, its GPU kernels."""
    programs: dict[int, bytes] = {}
    host, device = Activity(), Activity()
    # The host repeats a GPU's events, and the other devices run the same programs.
    for name, data in planes(stream):
        if name == b"/host:metadata":
            programs |= _programs(StreamedPlane(data).without_events)
        elif not (device.starts or device.kernels.has_kernels):
            (device if name.startswith(b"/device") else host).add_plane(StreamedPlane(data))
    ran = {key: starts for key, starts in (device.starts or host.starts).items() if key in programs}
    builder = TraceBuilder()
    read = [_Program(parse("Hlo", programs[key]).module, ran[key]) for key in sorted(ran)]
    _add_runs(builder, read)
    if builder.is_empty:
        if device.kernels.has_kernels:
            return device.kernels.build()
        if not ran:
            raise ModelIdError(_why_empty(bool(programs)))
        # Programs of integers alone are a workload too.
        builder.add_op(HLO.op("arithmetic").name, (), (), len(ran))
    builder.header = Header(
        "jax", group_sizes=tuple(sorted({size for each in read for size in each.group_sizes}))
    )
    return builder.build()


def _why_empty(has_programs: bool) -> str:
    if has_programs:
        return "a JAX profile in which no program ran; call `block_until_ready()` before the trace ends"
    return (
        "an XPlane profile without HLO or GPU kernels, as TensorFlow writes; record with `jax.profiler.trace`"
    )


def planes(stream: ByteStream) -> Iterator[tuple[bytes, bytearray]]:
    """The planes that may matter, one at a time. Those with the host's name and environment are skipped."""
    while tag := stream.read(1):
        if tag[0] & 7 != LENGTH_DELIMITED:
            raise ModelIdError(DAMAGED)
        if (length := _length(stream)) > PLANE_BYTES:
            raise limits.exceeded("one plane of the profile", PLANE_BYTES)
        data = _exactly(stream, length)
        if tag == _PLANE_TAG and (name := _PLANE_NAME.search(data, 0, 48)):
            yield bytes(name[0]), data


def _length(stream: ByteStream) -> int:
    try:
        length, size = varint(stream.peek(10), 0)
    except IndexError:
        raise ModelIdError(_CUT_SHORT) from None
    stream.read(size)
    return length


def _exactly(stream: ByteStream, size: int) -> bytearray:
    """The next bytes, gathered in place: joining their chunks would hold them twice."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := stream.read(min(CHUNK_BYTES, size - len(data)))):
            raise ModelIdError(_CUT_SHORT)
        data += chunk
    return data


def _programs(plane: Any) -> dict[int, bytes]:
    """Each compiled program's HLO, by the id that ends its name. The map's key is not always that id."""
    return {
        int(found[1]): stat.data
        for entry in plane.event_metadata
        if (found := PROGRAM_ID.search(entry.value.name))
        for stat in entry.value.stats
        if stat.data
    }


class _Program:
    def __init__(self, module: Any, events: Starts) -> None:
        entry = [each for each in module.computations if each.id == module.entry_computation_id]
        # The devices along each axis of the mesh that some parameter is split over.
        splits = (
            own.sharding.tiles[: len(own.shape.dimensions)] for each in entry for own in each.instructions
        )
        self.group_sizes = {size for tiles in splits for size in tiles if size > 1}
        outermost = {instruction.name for each in entry for instruction in each.instructions}
        # An instruction outside all loops runs once in each run, though it may launch a kernel repeatedly.
        once = [starts for (name, _), starts in events.items() if name in outermost] or list(events.values())
        self.starts = sorted(min(once, key=lambda starts: (len(starts), min(starts))))
        calls: dict[bytes, float] = {}
        for (name, _), starts in sorted(events.items(), key=lambda item: -len(item[1])):
            calls[name] = len(starts) / len(self.starts)
        self.steps = program_steps(module, calls)
        self.calls = calls_in(self.steps)


def _add_runs(builder: TraceBuilder, programs: list[_Program]) -> None:
    programs = [program for program in programs if program.calls]
    total: Counter[OpRow] = Counter()
    for program in programs:
        total.update({row: calls * len(program.starts) for row, calls in program.calls.items()})
    for row, calls in total.items():
        builder.add_op(row.name, row.types, row.dims, min(calls, limits.CALLS))
    layered = [each for each in programs if any(row.name.endswith(_LAYERS) for row in each.calls)]
    if len(layered) == 1 and is_one_pass(layered[0].steps):
        builder.add_annotation(STEP, len(layered[0].starts))
    order = builder.op_order
    if max((each.calls.total() for each in programs), default=0) > MOST_EVENTS:
        order.give_up()
        return
    numbered = [[order.number(row) for row in unrolled(program.steps)] for program in programs]
    runs = sorted((start, n) for n, program in enumerate(programs) for start in program.starts)
    # Fusion leaves an op no time of its own. Ops keep their order, and take one microsecond each.
    numbers = list(islice((number for _, n in runs for number in numbered[n]), MOST_EVENTS + 1))
    order.extend(numbers, map(float, range(len(numbers))), [1.0] * len(numbers), [(0, 0)] * len(numbers))
