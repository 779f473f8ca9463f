"""From a trace to its explanation."""

from collections.abc import Iterator

import numpy as np

from modelid.catalog import Checkpoint, find_checkpoint
from modelid.cost.gpus import match_gpus, shipped_gpus
from modelid.explanation.pass_cost import PassCosts
from modelid.explanation.phases import group_by_phase, measure_phase
from modelid.explanation.pictures import draw_network, draw_timeline
from modelid.explanation.record import Explanation
from modelid.explanation.shares import costliest_in_summary, costliest_kernels, network_times, part_shares
from modelid.identify.predictor import Predictor
from modelid.identify.whole_trace import Examined
from modelid.run.serving import DECODE, is_capture
from modelid.structure.attribution import Attribution, attribute
from modelid.timing.passes import find_passes
from modelid.timing.workloads import loads_of
from modelid.trace import Trace

_NOTABLE = 0.01


def explain_trace(trace: Trace, predictor: Predictor, gpu: str | None = None) -> Explanation:
    """Explain a trace that was read within `keeping_host_times`. `gpu` is a name in the table of GPUs."""
    findings = predictor._examine(trace)
    identified, structures, models, bundle = findings
    layouts = bundle.layouts
    found = None if is_capture(trace) else attribute(trace, structures, layouts)
    if found is None or not found.work.order.duration.any():
        return _without_order(trace, findings)
    on_gpu, device = found.work.are_kernels, identified.run.device
    names = [gpu] if gpu else match_gpus(device or "", shipped_gpus())[0]
    gpu = names[0] if on_gpu and len(names) == 1 else None
    passes = find_passes(trace, found)
    loads = loads_of(passes, found, trace, layouts, identified.geometry.batch)
    costs = PassCosts(found, identified, _candidates(findings), layouts) if on_gpu else None
    measured = [
        measure_phase(group, found, costs, shipped_gpus()[gpu] if gpu else None)
        for group in group_by_phase(passes, loads).values()
    ]
    warnings = [f"{phase.phase} has no utilization: {why}" for phase, why in measured if why]
    if any(phase.phase == DECODE and phase.tokens and not phase.requests for phase, _ in measured):
        warnings.append("decode has no requests and no tokens a second: its graph may hold unused rows")
    if any(block.feed_forward == "experts" for block in found.blocks) and any(
        phase.bandwidth_utilization and phase.bound == "memory" for phase, _ in measured
    ):
        warnings.append("the use of bandwidth assumes that tokens are spread evenly over the experts")
    if on_gpu and passes and not gpu:
        cause = f"{device} is not one known GPU" if device else "the trace does not name its GPU"
        warnings.append(f"{cause}, so there is no utilization; name it with --gpu")
    if not passes:
        warnings.append("the trace shows no whole pass, so there are no phases; record one from its start")
    return Explanation(
        identified,
        gpu=gpu,
        timed="kernels" if on_gpu else "ops",
        total_ms=round(float(found.work.order.duration.sum()) / 1000, 4),
        parts=part_shares(found),
        phases=tuple(phase for phase, _ in measured),
        networks=tuple(network_times(found, models)),
        kernels=tuple(costliest_kernels(found)),
        warnings=(*warnings, *_what_is_left_out(trace, found)),
        diagram=tuple(draw_network(structures[0], found, identified.geometry)),
        timeline=tuple(draw_timeline(found, passes, loads)),
    )


def _candidates(findings: Examined) -> list[Checkpoint]:
    matcher = findings.bundle.matcher
    own = {
        entry.name: entry for entry in (matcher.catalog[n] for n in np.flatnonzero(matcher.is_own).tolist())
    }
    names = findings.identification.candidates
    return [entry for name in names if (entry := own.get(name) or find_checkpoint(name))]


def _what_is_left_out(trace: Trace, found: Attribution) -> Iterator[str]:
    work, total = found.work, sum(use.microseconds for use in trace.kernels.values())
    if work.left_out_us > _NOTABLE * total:
        yield f"left out {work.left_out_us / 1000:,.1f} ms of kernels launched before the trace began"
    if trace.launch_order and max(trace.launch_order.lane_process):
        yield "the trace has several GPUs; the times are those of the busiest"
    elif work.are_kernels and work.order.duration.sum() + work.left_out_us < (1 - _NOTABLE) * total:
        yield f"the times are those of the first {len(work.order):,} kernels"
    if not work.are_kernels and found.structures[0].trace.annotations.get("GraphLaunch"):
        yield "the trace has no kernels, so the times are the host's; record with ProfilerActivity.CUDA"


def _without_order(trace: Trace, findings: Examined) -> Explanation:
    if is_capture(trace):
        why = "the model does not run while its graphs are captured; supply the trace that replays them"
        return Explanation(findings.identification, warnings=(why,))
    kernels = tuple(costliest_in_summary(trace))
    lacks = "layers in the order in which they ran" if kernels or trace.host else "times"
    return Explanation(
        findings.identification,
        timed="kernels" if kernels else None,
        total_ms=round(sum(use.microseconds for use in trace.kernels.values()) / 1000, 4) or None,
        kernels=kernels,
        warnings=(f"the input shows no {lacks}, so it has no phases or parts; supply a profiler's trace",),
    )
