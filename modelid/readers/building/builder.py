"""Collect what a reader finds into a `Trace` that does not depend on the order of finding."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from modelid.readers import limits
from modelid.readers.building.cells import DimsParser, parse_types
from modelid.readers.building.frames import MODULE_PREFIX, Frames
from modelid.support.text import counted
from modelid.trace import Collective, Dims, Header, KernelUse, Launch, OpRow, Trace
from modelid.trace.timeline_builder import READ_BY_COUNTS, TimelineBuilder

GRAPH_LAUNCH_CALLS = ("cudaGraphLaunch", "hipGraphLaunch", "cuGraphLaunch")
# Backends wrap each exchange between ranks in a range, such as `gloo:all_reduce`.
BACKEND_PREFIXES = ("nccl:", "gloo:", "xccl:", "mpi:", "ucc:")

_STEP_PREFIXES = ("ProfilerStep#", "ProfilerStep*")
# Older schemas and text tables file PyTorch's own record_function ranges among the ops.
RANGE_PREFIXES = (*_STEP_PREFIXES, MODULE_PREFIX, "Optimizer.", "enumerate(DataLoader)", "## ")
_STEP = r"ProfilerStep#([0-9]{1,18})"
_LONGEST_KERNEL_US = 1e15
_MOST_LAUNCHES = 50_000
_MOST_STEPS = 100_000
_MOST_SCALARS = 64
_LONGEST_SCALAR = 64
# The median, least and greatest time of a call.
_Spread = tuple[float | None, float | None, float | None]


class TraceBuilder:
    """Takes ops, kernels, ranges and stack frames in any order, and builds their `Trace`."""

    def __init__(self) -> None:
        self.has_counts = True
        self.top_rows_only = False
        self.header = Header()
        self._truncated = False
        self._warnings: list[str] = []
        self._rows: Counter[OpRow] = Counter()
        self._scalars: dict[OpRow, tuple[str, ...]] = {}
        self.collectives: Counter[Collective] = Counter()
        self._step_us: dict[int, float] = {}
        self._kernel_calls: defaultdict[str, int] = defaultdict(int)
        # Whole nanoseconds, because a sum of floats depends on the order of its terms.
        self._kernel_ns: defaultdict[str, int] = defaultdict(int)
        self._launch_calls: defaultdict[Launch, int] = defaultdict(int)
        self._launch_ns: defaultdict[Launch, int] = defaultdict(int)
        self._spreads: dict[str | Launch, _Spread] = {}
        self.op_order: TimelineBuilder[OpRow] = TimelineBuilder()
        self.launch_order: TimelineBuilder[Launch] = TimelineBuilder()
        self._requested_kernels: set[str] = set()
        self._annotations: Counter[str] = Counter()
        self._allowance = limits.Allowance()
        self._frames = Frames(self._allowance)
        self._dims_parser = DimsParser()
        self._parsed_dims: dict[str | bytes, Dims] = {}
        self._parsed_types: dict[str | bytes, tuple[str, ...]] = {}

    @property
    def op_calls(self) -> int:
        return self._rows.total()

    @property
    def is_empty(self) -> bool:
        return not (self._rows or self._kernel_calls or self._frames.instances)

    def warn(self, message: str, *, truncated: bool = False) -> None:
        self._warnings.append(message)
        self._truncated |= truncated

    def dims(self, cell: str | bytes) -> Dims:
        """The shapes in a cell's text, parsed once for each distinct text."""
        if cell not in self._parsed_dims:
            self._allowance.admit(self._parsed_dims, cell, "op rows")
            self._parsed_dims[cell] = self._dims_parser.parse(_as_text(cell))
        return self._parsed_dims[cell]

    def types(self, cell: str | bytes) -> tuple[str, ...]:
        """The dtypes in a cell's text, parsed once for each distinct text."""
        if cell not in self._parsed_types:
            self._allowance.admit(self._parsed_types, cell, "op rows")
            self._parsed_types[cell] = parse_types(_as_text(cell))
        return self._parsed_types[cell]

    def row(self, name: str, types: tuple[str, ...], dims: Dims) -> OpRow | None:
        """The row as `op_order` takes it, or None if the name is a range's and no op's."""
        if name.startswith(RANGE_PREFIXES):
            return None
        if types and dims and len(types) != len(dims):
            # Later steps index both lists by the argument's position.
            types, dims = types + ("",) * (len(dims) - len(types)), dims + ((),) * (len(types) - len(dims))
        return OpRow(name, types, dims)

    def add_op(self, name: str, types: tuple[str, ...], dims: Dims, calls: int) -> OpRow | None:
        """Count calls of an op, or of a range if the name is one's. Returns the op's row, if it is one."""
        row = self.row(name, types, dims)
        if row is None:
            self.add_annotation(name, calls)
            return None
        known = self._rows.get(row)
        if known is None:
            self._allowance.admit(self._rows, name, "op rows")
        self._rows[row] = (known or 0) + calls
        return row

    def add_scalars(self, row: OpRow, values: Sequence[str]) -> None:
        """Note the values of one call's arguments. A row keeps those on which all of its calls agree."""
        values = [value if len(value) <= _LONGEST_SCALAR else "" for value in values[:_MOST_SCALARS]]
        known = self._scalars.get(row, values)
        self._scalars[row] = tuple([a if a == b else "" for a, b in zip_longest(known, values, fillvalue="")])

    def add_step(self, name: str, microseconds: float) -> None:
        """Note the length of a range, if it is a profiler step. Of merged ranks the slowest counts."""
        found = re.fullmatch(_STEP, name)
        if found and 0 < microseconds < _LONGEST_KERNEL_US and len(self._step_us) < _MOST_STEPS:
            self._step_us[int(found[1])] = max(microseconds, self._step_us.get(int(found[1]), 0))

    def add_kernel(self, name: str, calls: int, microseconds: Iterable[float]) -> None:
        """Count calls of a kernel whose grids are unknown. The times are added up."""
        self._add_kernel(name, calls, _nanoseconds(microseconds))

    def add_summary_row(self, launch: Launch, use: KernelUse) -> None:
        """Add a kernel summary's row. Its launch has only a name, unless the summary is by grid."""
        nanoseconds = _nanoseconds([use.microseconds])
        if launch.grid:
            self.add_launch_total(launch, use.calls, nanoseconds)
        else:
            self._add_kernel(launch.name, use.calls, nanoseconds)
        for key in (launch.name, launch) if launch in self._launch_calls else (launch.name,):
            self._spreads[key] = _joined(self._spreads.get(key, use[2:]), use[2:])

    def _add_kernel(self, name: str, calls: int, nanoseconds: int) -> None:
        if name not in self._kernel_calls:
            self._allowance.admit(self._kernel_calls, name, "kernels")
        self._kernel_calls[name] += calls
        self._kernel_ns[name] += nanoseconds

    def add_launches(self, launch: Launch, microseconds: Sequence[float]) -> None:
        """Count single launches of a kernel, given the time of each."""
        self.add_launch_total(launch, len(microseconds), _nanoseconds(microseconds))

    def add_launch_total(self, launch: Launch, calls: int, nanoseconds: int) -> None:
        """Count launches of a kernel, given their time in all."""
        self._add_kernel(launch.name, calls, nanoseconds)
        self._add_launch(launch, calls, nanoseconds)

    def _add_launch(self, launch: Launch, calls: int, nanoseconds: int) -> None:
        # Grids follow the length of the input, so a long run has ever more. The first ones are enough.
        if launch in self._launch_calls or len(self._launch_calls) < _MOST_LAUNCHES:
            self._launch_calls[launch] += calls
            self._launch_ns[launch] += nanoseconds

    def add_requested_kernels(self, names: set[str]) -> None:
        """Note kernels that launch calls name, whether or not they ran."""
        for name in names - self._requested_kernels:
            self._allowance.admit(self._requested_kernels, name, "kernels")
            self._requested_kernels.add(name)

    def add_annotation(self, name: str, calls: int) -> None:
        if name.startswith(MODULE_PREFIX):
            self.add_frames({name})
            return
        if name.startswith(_STEP_PREFIXES):
            name = "ProfilerStep"
        if name not in self._annotations:
            self._allowance.admit(self._annotations, name, "annotations")
        self._annotations[name] += calls

    def add_frames(self, names: set[str], *, count_instances: bool = True) -> None:
        self._frames.add(names, count_instances=count_instances)

    def merge(self, other: "TraceBuilder") -> None:
        """Take in what was found in another part of the same input."""
        for row, calls in other._rows.items():
            self.add_op(row.name, row.types, row.dims, calls)
        for row, values in other._scalars.items():
            self.add_scalars(row, values)
        for name, calls in other._kernel_calls.items():
            self._add_kernel(name, calls, other._kernel_ns[name])
        for launch, calls in other._launch_calls.items():
            self._add_launch(launch, calls, other._launch_ns[launch])
        for name, calls in other._annotations.items():
            self.add_annotation(name, calls)
        for number, microseconds in other._step_us.items():
            self.add_step(f"ProfilerStep#{number}", microseconds)
        self.add_requested_kernels(other._requested_kernels)
        self._frames.merge(other._frames)
        self._dims_parser.symbolic += other._dims_parser.symbolic
        self._dims_parser.unreadable |= other._dims_parser.unreadable
        self.op_order.merge(other.op_order)
        self.launch_order.merge(other.launch_order)

    def build(self) -> Trace:
        warnings = list(self._warnings)
        if self._dims_parser.symbolic:
            warnings.append("some sizes are symbolic or negative, so those that depend on them are not given")
        if self.op_order.was_given_up or self.launch_order.was_given_up:
            warnings.append(READ_BY_COUNTS)
        if unreadable := len(self._dims_parser.unreadable):
            warnings.append(f"ignored {counted(unreadable, 'list')} of shapes that could not be parsed")
        items = in_order(list(self._rows))
        op_order = self.op_order.build(items)
        if op_order is not None and self._scalars:
            op_order = replace(
                op_order, items=tuple([OpRow(*i[:4], self._scalars_of(i)) for i in op_order.items])
            )
        rows = [
            OpRow(*item[:3], self._rows[item] if self.has_counts else 1, self._scalars_of(item))
            for item in items
        ]
        return Trace(
            rows=tuple(rows),
            has_counts=self.has_counts,
            kernels={
                name: KernelUse(calls, self._kernel_ns[name] / 1000, *self._spreads.get(name, ()))
                for name, calls in sorted(self._kernel_calls.items())
            },
            modules={name: len(instances) for name, instances in sorted(self._frames.instances.items())},
            sources=frozenset(self._frames.sources),
            requested_kernels=frozenset(self._requested_kernels),
            packages=frozenset(filter(None, self._frames.packages)),
            annotations=dict(sorted(self._annotations.items())),
            truncated=self._truncated,
            warnings=tuple(warnings),
            launches={
                launch: KernelUse(calls, self._launch_ns[launch] / 1000, *self._spreads.get(launch, ()))
                for launch, calls in sorted(self._launch_calls.items())
            },
            op_order=op_order,
            launch_order=self.launch_order.build(),
            header=self.header,
            collectives=dict(sorted(self.collectives.items())),
            step_ms=tuple(us / 1000 for _, us in sorted(self._step_us.items())),
            top_rows_only=self.top_rows_only,
            has_symbolic_sizes=bool(self._dims_parser.symbolic),
        )

    def _scalars_of(self, row: OpRow) -> tuple[str, ...]:
        values = self._scalars.get(row, ()) if self._scalars else ()
        return values if any(values) else ()


def scalars_matter(op: str) -> bool:
    """Whether an op's values say what its shapes do not: a stride, a `k`, a kernel library's own flags."""
    return "conv" in op or "topk" in op or not op.startswith(("aten::", "c10d::", "record_param_comms"))


def _joined(first: _Spread, second: _Spread) -> _Spread:
    """The spread of two rows' calls together."""
    least = min(first[1], second[1]) if first[1] and second[1] else None
    greatest = max(first[2], second[2]) if first[2] and second[2] else None
    return first[0] if first[0] == second[0] else None, least, greatest


def _nanoseconds(microseconds: Iterable[float]) -> int:
    # This runs for every launch, and `round` with whole-number constants takes three times as long.
    return sum(map(float.__round__, [us * 1000.0 for us in microseconds if 0.0 < us < _LONGEST_KERNEL_US]))


def _as_text(cell: str | bytes) -> str:
    return cell if isinstance(cell, str) else cell.decode(errors="replace")


def in_order(rows: list[OpRow]) -> tuple[OpRow, ...]:
    """The rows, sorted so that equal traces list them alike."""
    # Shapes are compared as text, since a shape and a list of shapes have no order.
    return tuple(sorted(rows, key=lambda row: (row.name, row.types, repr(row.dims))))


def with_warning(trace: Trace, message: str, *, truncated: bool = False) -> Trace:
    """A copy of the trace with one more warning."""
    return replace(trace, warnings=(*trace.warnings, message), truncated=trace.truncated or truncated)
