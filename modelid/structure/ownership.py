"""Share a trace's events out among its models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from modelid.structure.networks import Network
from modelid.structure.steps import Steps
from modelid.support.arrays import Mask
from modelid.trace import KernelUse, Launch, Trace
from modelid.trace.timeline import Timeline

_NO_MODEL = -1


def owners(models: Sequence[Sequence[Network]], steps: Steps) -> NDArray[np.intp]:
    """Each event's model: that of its segment, or in a backward pass that of the last weight before it."""
    order = steps.order
    owner = np.full(len(order), _NO_MODEL)
    for number, model in enumerate(models):
        for run in (run for network in model for run in network.runs):
            owner[run.events] = number
    # Between a stray op and the next pass come a loss or a backward pass, so only the op itself is left out.
    is_stray, stray_steps = np.zeros(len(order), bool), steps.event[owner[steps.event] == _NO_MODEL]
    for event in stray_steps.tolist():
        inside = slice(event, int(np.searchsorted(order.start, order.start[event] + order.duration[event])))
        is_stray[inside] |= order.lane[inside] == order.lane[event]
    is_stray[stray_steps] = True
    if len(models) > 1 and steps.shows_widths:
        _assign_gradients(owner, models, steps)
    known = np.flatnonzero(owner != _NO_MODEL)
    owner = owner[known[np.maximum(np.searchsorted(known, np.arange(len(order)), "right") - 1, 0)]]
    return np.where(is_stray, _NO_MODEL, owner)


def _assign_gradients(owner: NDArray[np.intp], models: Sequence[Sequence[Network]], steps: Steps) -> None:
    """One backward pass can run through two models, as a generator's does through its discriminator."""
    shapes = [
        {tuple(sorted(shape)) for network in model for layer in network.main.uses for shape in layer.shapes}
        for model in models
    ]
    owner[steps.in_backward] = _NO_MODEL
    for event, sizes in zip(steps.gradient_event.tolist(), steps.gradient_sizes, strict=True):
        if len(holders := [number for number, own in enumerate(shapes) if own & sizes]) == 1:
            owner[event] = holders[0]


def own_trace(trace: Trace, steps: Steps, own: Mask, *, is_alone: bool) -> Trace:
    """The trace with only these events of the steps' timeline."""
    if own.all():
        return trace
    order = steps.order
    if not steps.are_launches:
        trace = trace.with_op_order(order.select(own))
    if is_alone:
        return trace
    # Names and an optimizer's range have no place in the order, so they could be either model's.
    ranges = {name: calls for name, calls in trace.annotations.items() if not name.startswith("Optimizer.")}
    trace = replace(trace, modules={}, sources=frozenset(), annotations=ranges)
    if steps.are_launches:
        return _with_launches(replace(trace, rows=(), op_order=None), order.select(own))
    if (launches := trace.launch_order) is None:
        return replace(trace, kernels={}, launches={})
    # A kernel is taken for the model whose op was running when it started.
    running = np.maximum(np.searchsorted(order.start, launches.start, "right") - 1, 0)
    return _with_launches(trace, launches.select(own[running]))


def _with_launches(trace: Trace, launches: Timeline[Launch]) -> Trace:
    times = np.bincount(launches.item, launches.duration, len(launches.items))
    spent = dict(zip(launches.items, times.tolist(), strict=True))
    uses = {launch: KernelUse(calls, spent[launch]) for launch, calls in launches.counts().items()}
    kernels: dict[str, KernelUse] = {}
    for launch, use in uses.items():
        known = kernels.get(launch.name, KernelUse(0, 0))
        kernels[launch.name] = KernelUse(known.calls + use.calls, known.microseconds + use.microseconds)
    return replace(trace, kernels=kernels, launches=uses, launch_order=launches)


def time_of(trace: Trace) -> float:
    """On a GPU an op only launches its work."""
    order = trace.op_order
    on_device = sum(use.microseconds for use in trace.kernels.values())
    return on_device or (float(order.duration[order.outermost()].sum()) if order else 0.0)
