"""Each model's scores from lm-eval, Inspect and BFCL, by capability."""

from collections.abc import Iterator

from modelid.routing.analysis import Assessment, ProfileAnalysis
from modelid.routing.profiles.profile import Profile
from modelid.routing.profiles.readings import Benchmark, Reading, same_setup
from modelid.routing.prose.changes import change
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.scoring.uncertainty import wilson
from modelid.routing.wording import decimal, spaced, with_interval
from modelid.support.text import counted

_NEAR_CHANCE = 0.05


def benchmarks_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    for assessment in analysis.ranked:
        if assessment.profile.benchmark_readings:
            yield Heading(f"Benchmarks of {assessment.profile.name}")
            if analysis.baseline:
                yield f"Changes are against {analysis.baseline.model_id} in {analysis.baseline.path}."
            yield from _by_capability(assessment, analysis.baseline)


def _by_capability(assessment: Assessment, baseline: Profile | None) -> Iterator[Block]:
    waiting = {reading.metric.key: reading for reading in assessment.profile.benchmark_readings}
    for capability, placement in assessment.placements.items():
        table = assessment.weights.capabilities[capability]
        if placement and (keys := sorted(waiting.keys() & table.keys(), key=lambda key: (-table[key], key))):
            yield Heading(f"{spaced(capability).capitalize()}: {with_interval(placement.estimate)}", 2)
            yield from (Item(_score(waiting.pop(key), baseline)) for key in keys)
    if waiting:
        yield Heading("In no capability", 2)
        yield from (Item(_score(reading, baseline)) for reading in waiting.values())


def _score(reading: Reading, baseline: Profile | None) -> str:
    metric, origin = reading.metric, reading.origin
    assert isinstance(metric, Benchmark)
    assert origin
    items = (
        f"{reading.items:,} of {counted(origin.whole, 'item')}"
        if reading.is_cut_short
        else counted(reading.items, "item")
    )
    before = baseline.readings.get(metric.key) if baseline else None
    moved = change(reading, before) + (
        "" if not before or same_setup(reading, before) else " in another setup"
    )
    return f"{metric.key} {decimal(reading.value)} ({items}){moved}: {_verdict(reading, metric)}."


def _verdict(reading: Reading, metric: Benchmark) -> str:
    low, high = wilson(reading.merit, reading.items)
    bar = f"{1 - metric.weak_below if metric.lower_is_better else metric.weak_below:.2f}"
    if low <= metric.weak_below <= high:
        return f"too near the bar of {bar} to tell, for {metric.shows}"
    if metric.chance and low <= metric.chance:
        return f"no better than guessing at {metric.shows}"
    if metric.chance and reading.merit < metric.chance + _NEAR_CHANCE:
        return f"hardly better than guessing at {metric.shows}"
    return f"{'short of' if reading.weak else 'clears'} the bar of {bar} for {metric.shows}"
