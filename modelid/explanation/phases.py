"""Each phase's median pass, how near the GPU's limits it is, and what bounds it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

import numpy as np

from modelid.cost import Cost, Gpu, shipped_gpus
from modelid.explanation.pass_cost import PassCosts
from modelid.explanation.record import Bound, Phase
from modelid.explanation.shares import part_shares
from modelid.structure.attribution import Attribution, Part
from modelid.timing.passes import Pass, busy_time
from modelid.timing.workloads import PHASES, PassLoad

# Where the GPU is not known, a bound must hold on this share of those in the table.
_NEARLY_ALL = 0.9


def group_by_phase(
    passes: Sequence[Pass], loads: Sequence[PassLoad]
) -> dict[str, list[tuple[Pass, PassLoad]]]:
    """The passes of each phase that ran, the quickest first."""
    groups: defaultdict[str, list[tuple[Pass, PassLoad]]] = defaultdict(list)
    for each, load in sorted(zip(passes, loads, strict=True), key=lambda pair: pair[0].busy_us):
        groups[load.phase].append((each, load))
    return {phase: groups[phase] for phase in PHASES if phase in groups}


def measure_phase(
    group: Sequence[tuple[Pass, PassLoad]], found: Attribution, costs: PassCosts | None, gpu: Gpu | None
) -> tuple[Phase, str | None]:
    """The phase of some passes, and why it has no utilization. `costs` is None on a CPU."""
    passes, loads = zip(*group, strict=True)
    middle = group[(len(group) - 1) // 2 : len(group) // 2 + 1]
    busy, idle = (median(times) for times in zip(*((p.busy_us, p.idle_us) for p in passes), strict=True))
    works = [work for each, load in middle if (work := costs and costs.of(each, load))]
    work = [cost for own in works for cost in own] if len(works) == len(middle) else []
    seconds, precision = sum(each.busy_us for each, _ in middle) / 1e6, _main_precision(work)
    peak, bandwidth = (gpu.peak(precision), gpu.bandwidth_gb_s) if gpu and precision else (None, None)
    compute = peak and sum(cost.operations for cost in work) / peak / seconds
    memory = bandwidth and sum(cost.bytes for cost in work) / (bandwidth * 1e9) / seconds
    why = "the trace does not establish the model's sizes, or the tokens and the context of a pass"
    if max(compute or 0, memory or 0) > 1:
        compute, memory, work = None, None, []
        why = "the model as it was described could not have run so fast on this GPU"
    bound = (
        (_waits_for(middle, found) or _limit(work or costs.of_any_model(middle[0][1]), gpu))
        if costs
        else None
    )
    tokens = [load.tokens or 0 for _, load in middle]
    is_exact = not any(load.may_be_padded for _, load in middle)
    phase = Phase(
        phase=loads[0].phase,
        passes=len(passes),
        requests=_median(load.requests for load in loads) if is_exact else None,
        tokens=_median(load.tokens for load in loads),
        context=_median(load.context for load in loads),
        busy_ms=round(busy / 1000, 4),
        idle_ms=round(idle / 1000, 4),
        tokens_per_second=round(sum(tokens) / seconds, 1) if all(tokens) and is_exact else None,
        compute_utilization=compute and round(compute, 4),
        bandwidth_utilization=memory and round(memory, 4),
        precision=gpu.runs_as(precision) if gpu and precision and compute else None,
        bound=bound,
        parts=part_shares(found, np.concatenate([each.events for each in passes])),
    )
    return phase, why if costs and gpu and not work else None


def _median(values: Iterable[int | None]) -> float | None:
    sizes = list(values)
    known = [size for size in sizes if size]
    middle = median(known) if 2 * len(known) > len(sizes) else None
    return middle and (int(middle) if middle == int(middle) else middle)


def _main_precision(work: Sequence[Cost]) -> str | None:
    operations: Counter[str] = Counter()
    for cost in work:
        operations[cost.precision] += round(cost.operations)
    return max(operations, key=operations.__getitem__, default=None)


def _waits_for(middle: Sequence[tuple[Pass, PassLoad]], found: Attribution) -> Bound | None:
    """The host or the other ranks, if the GPU waits for them for over half of the time."""
    busy = fmean(each.busy_us for each, _ in middle)
    if fmean(each.idle_us for each, _ in middle) > busy:
        return "host"
    own = [each.events[found.part[each.events] != Part.COMMUNICATION] for each, _ in middle]
    computing = fmean(busy_time(found, events)[1] if len(events) else 0 for events in own)
    return "communication" if 2 * computing < busy else None


def _limit(work: Sequence[Cost] | None, gpu: Gpu | None) -> Bound | None:
    """Which takes longer at the GPU's peaks: the operations or the bytes."""
    precision = _main_precision(work or ())
    if not (work and precision):
        return None
    gpus = [
        own
        for own in ([gpu] if gpu else shipped_gpus().values())
        if own.peak(precision) and own.bandwidth_gb_s
    ]
    computes = [
        sum(cost.compute_seconds(own) for cost in work) > sum(cost.memory_seconds(own) for cost in work)
        for own in gpus
    ]
    if not computes or 1 - _NEARLY_ALL < fmean(computes) < _NEARLY_ALL:
        return None
    return "compute" if fmean(computes) > 0.5 else "memory"
