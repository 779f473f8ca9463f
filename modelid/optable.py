"""The op table: what every reader returns, and all that later steps know of a trace."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# The annotation that counts replays of a CUDA or HIP graph.
GRAPH_LAUNCH = "GraphLaunch"

Shape = tuple[int, ...]
# One entry per argument: its shape, or the shapes of a TensorList. A scalar has the empty shape.
Dims = tuple[Shape | tuple[Shape, ...], ...]


class OpRow(NamedTuple):
    """One distinct call. `types` uses Kineto's spelling; `types` or `dims` is empty if not recorded."""

    name: str
    types: tuple[str, ...] = ()
    dims: Dims = ()
    calls: int = 1


class KernelUse(NamedTuple):
    calls: int
    microseconds: float


@dataclass(frozen=True)
class OpTable:
    """The distinct ops of a trace, every level of nesting included, in no meaningful order.

    Attributes:
        has_counts: False where the source lists each row once, so that `calls` means nothing.
        kernels: GPU kernels by name.
        modules: `nn.Module` class names, each with its number of distinct instances (0 if unknown).
        sources: Python files seen in stack frames, as their last three path parts with forward slashes.
        annotations: `record_function` ranges with their calls; `ProfilerStep#7` counts as `ProfilerStep`.
        truncated: The input ended early, so rows may be missing and counts too low.
    """

    rows: tuple[OpRow, ...] = ()
    has_counts: bool = True
    kernels: Mapping[str, KernelUse] = field(default_factory=dict)
    modules: Mapping[str, int] = field(default_factory=dict)
    sources: frozenset[str] = frozenset()
    annotations: Mapping[str, int] = field(default_factory=dict)
    truncated: bool = False
    warnings: tuple[str, ...] = ()
