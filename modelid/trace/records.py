"""A trace: its distinct ops and launches with their counts, and their order where that is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from modelid.trace.facts import Collective, Header

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from modelid.trace.timeline import Timeline

# The annotation that counts replays of a CUDA or HIP graph.
GRAPH_LAUNCH = "GraphLaunch"

Shape = tuple[int, ...]
# One entry per argument: its shape, or the shapes of a TensorList. A scalar has the empty shape.
Dims = tuple[Shape | tuple[Shape, ...], ...]


class OpRow(NamedTuple):
    """One distinct call. `types` uses Kineto's spelling; `types` or `dims` is empty if not recorded.

    `scalars` has each argument's value as text (Kineto's `Concrete Inputs`), for ops whose values matter.
    A value is empty for a tensor, and where the row's calls differ in it.
    """

    name: str
    types: tuple[str, ...] = ()
    dims: Dims = ()
    calls: int = 1
    scalars: tuple[str, ...] = ()


class KernelUse(NamedTuple):
    """How often a kernel ran, and for how long in all.

    The last three are the times of single calls, where a summary states them; a source that lists each launch
    has them in `Trace.launch_order`. A kernel in several rows has a median only if they agree on it.
    """

    calls: int
    microseconds: float
    median_us: float | None = None
    least_us: float | None = None
    greatest_us: float | None = None


class Launch(NamedTuple):
    """One distinct way in which a kernel was launched. What the profiler left out is empty or 0."""

    name: str
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared_memory: int = 0


class HostTimes(NamedTuple):
    """What the host did when, in microseconds on the profiler's clock.

    Attributes:
        launched: For each event of `Trace.launch_order`, when it was launched; NaN if the trace missed that.
        ranges: The `record_function` ranges, by name.
    """

    launched: "NDArray[np.float64] | None"
    ranges: "Timeline[str] | None"


@dataclass(frozen=True)
class Trace:
    """What a profiler recorded.

    Attributes:
        rows: The distinct ops, every level of nesting included, in no meaningful order.
        has_counts: False where the source lists each row once, so that `calls` means nothing.
        kernels: GPU kernels by name.
        modules: `nn.Module` class names, each with its number of distinct instances (0 if unknown).
        sources: Python files seen in stack frames, as their last three path parts with forward slashes.
        requested_kernels: The kernels that ROCm's launch calls name. While a graph is captured, none runs.
        packages: The top-level packages that those files lie in, where their paths show it.
        annotations: `record_function` ranges with their calls; `ProfilerStep#7` counts as `ProfilerStep`.
        truncated: The input ended early, so rows may be missing and counts too low.
        launches: The kernels again, by grid, where the source has grids.
        op_order: Each call of `rows`; its items have one call each. None for tables and past the cap.
        launch_order: Each of `launches`, likewise.
        step_ms: The length of each profiler step.
        top_rows_only: The source is a table that lists only its costliest rows. Their counts are whole.
        has_symbolic_sizes: Some sizes were symbols, and stand as 1 in `rows`.
        host: Only for a Chrome trace that was read within `keeping_host_times`.
    """

    rows: tuple[OpRow, ...] = ()
    has_counts: bool = True
    kernels: Mapping[str, KernelUse] = field(default_factory=dict)
    modules: Mapping[str, int] = field(default_factory=dict)
    sources: frozenset[str] = frozenset()
    annotations: Mapping[str, int] = field(default_factory=dict)
    truncated: bool = False
    warnings: tuple[str, ...] = ()
    launches: Mapping[Launch, KernelUse] = field(default_factory=dict, compare=False)
    op_order: "Timeline[OpRow] | None" = field(default=None, compare=False, repr=False)
    launch_order: "Timeline[Launch] | None" = field(default=None, compare=False, repr=False)
    header: Header = field(default=Header(), compare=False)
    collectives: Mapping[Collective, int] = field(default_factory=dict, compare=False)
    step_ms: tuple[float, ...] = field(default=(), compare=False)
    top_rows_only: bool = False
    requested_kernels: frozenset[str] = field(default=frozenset(), compare=False)
    packages: frozenset[str] = field(default=frozenset(), compare=False)
    has_symbolic_sizes: bool = False
    host: HostTimes | None = field(default=None, compare=False, repr=False)

    def with_op_order(self, order: "Timeline[OpRow]") -> "Trace":
        """The trace with these ops in place of its own, in their order and as rows."""
        return replace(self, rows=rows_of(order), op_order=order)


def rows_of(order: "Timeline[OpRow]") -> tuple[OpRow, ...]:
    """The distinct ops of a timeline, each with its calls."""
    return tuple(row._replace(calls=calls) for row, calls in order.counts().items())
