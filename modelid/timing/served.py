"""The time of a served model's step. The host's ranges do not show it, since the GPU runs behind the host."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from modelid.ops.layouts import Layouts
from modelid.structure.attribution import attribute
from modelid.structure.model import Structure
from modelid.timing.passes import find_passes
from modelid.trace import Trace

# Where the structure is the ops', the kernels' passes have yet to be found. Those in the middle are enough.
_MOST_KERNELS = 20_000


def step_ms(trace: Trace, structures: Sequence[Structure], layouts: Layouts) -> float | None:
    """The milliseconds from the median pass's first kernel to its last; None without a whole pass."""
    # The answer must not depend on whether the host's times were read.
    trace, kernels = replace(trace, host=None), trace.launch_order
    if kernels and (excess := len(kernels) - _MOST_KERNELS) > 0:
        trace = replace(trace, launch_order=kernels.select(slice(excess // 2, excess // 2 + _MOST_KERNELS)))
    found = attribute(trace, structures, layouts)
    passes = find_passes(trace, found) if found else []
    return round(median(each.busy_us + each.idle_us for each in passes) / 1000, 3) if passes else None
