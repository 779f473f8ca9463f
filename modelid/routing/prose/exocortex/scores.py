"""The scores of each of Exocortex's modules, metric by metric."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.exocortex.advice import Advice
from modelid.routing.exocortex.metrics import (
    BST_DOMAIN_ITEMS,
    BST_HURT_MARGIN,
    CONTEXT_STEPS,
    CORE_MODULES,
    FAILURES_KEY,
    HURT_DOMAINS_KEY,
    MODULES,
    metrics_of,
)
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.profiles.readings import Metric, Reading
from modelid.routing.prose.changes import chance, change
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.wording import decimal, with_items
from modelid.support.text import counted, listed

_CAVEATS = {
    "context_sensitivity": (
        f"A threshold of {CONTEXT_STEPS[-1]} also means that no drop was seen. The token counts are the "
        "fixture's labels: its longest prompt is under 3,000 characters."
    ),
    "bst_rigidity": "The runner's scorer demands code for the planning item, which holds the averages down.",
}


def scores_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    if not (measured := [advice for advice in analysis.advised if advice.profile.readings]):
        return
    yield Heading("Scores by module")
    baseline = analysis.runner_baseline
    if baseline:
        yield f"Changes are against the baseline, {baseline.model_id} in {baseline.path}."
    for module in MODULES:
        ran = [a for a in measured if module in a.profile.modules]
        if ran:
            yield Heading(f"{MODULES[module].title} ({module})", 2)
            yield from _module(module, ran, measured, baseline)
    everywhere = [m for m in CORE_MODULES if all(m in a.profile.missing_modules for a in measured)]
    if everywhere:
        yield Heading("Missing modules", 2)
        yield f"No scores for {listed(everywhere, 'or')}: not run, or failed. That is missing, not zero."


def _module(
    module: str, ran: Sequence[Advice], measured: Sequence[Advice], baseline: RunnerProfile | None
) -> Iterator[Block]:
    profiles = [advice.profile for advice in ran]
    alone = len(measured) == 1
    # Metrics of which the same is to be said share a sentence.
    findings: dict[str, list[str]] = defaultdict(list)
    for metric in metrics_of(module):
        if scored := [profile for profile in profiles if metric.key in profile.readings]:
            findings[_finding(metric, scored, baseline, alone)].append(_label(metric))
    for finding, labels in findings.items():
        yield Item(f"On {listed(labels)}, {finding}.")
    absent = [a.profile.name for a in measured if module not in a.profile.modules]
    if absent and module in CORE_MODULES:
        yield Item(f"The module is missing for {listed(absent)} (not run, or failed), which is not a zero.")
    if baseline and module not in baseline.modules:
        yield Item("The baseline lacks this module, so there is no change to show.")
    for profile in profiles:
        yield from map(Item, _details(module, profile))
    if module in _CAVEATS:
        yield Item(_CAVEATS[module])
    for advice in ran:
        yield from _anomalies(module, advice)


def _anomalies(module: str, advice: Advice) -> Iterator[str]:
    name = advice.profile.name
    again = " Its earlier run agrees." if module in advice.reproduced else ""
    for anomaly in advice.anomalies:
        if anomaly.module == module:
            yield f"Anomaly in {name}: {anomaly.observation}.{again} Hypothesis: {anomaly.hypothesis}."


def _label(metric: Metric) -> str:
    return f"{metric.key} (lower is better)" if metric.lower_is_better else metric.key


def _finding(metric: Metric, scored: list[RunnerProfile], baseline: RunnerProfile | None, alone: bool) -> str:
    before = baseline.readings.get(metric.key) if baseline else None
    groups: dict[Reading, list[str]] = defaultdict(list)
    for profile in sorted(scored, key=lambda profile: -profile.readings[metric.key].merit):
        groups[profile.readings[metric.key]].append(profile.name)
    itself = [p.name for p in scored if baseline and _holds(p, baseline, metric)]
    changes = {r: " as the baseline" if names == itself else change(r, before) for r, names in groups.items()}
    (best, leaders), *others = groups.items()
    subject = "it" if alone else listed(leaders)
    text = f"{subject} score{'s' if len(leaders) == 1 else ''} {with_items(best)}{changes[best]}"
    return text + _against(best, others, before, changes) if others else text


def _against(
    best: Reading,
    others: Sequence[tuple[Reading, list[str]]],
    before: Reading | None,
    changes: Mapping[Reading, str],
) -> str:
    if before:
        text = "".join(f"; {listed(names)} {with_items(r)}{changes[r]}" for r, names in others)
    else:
        text = " against " + ", then ".join(f"{with_items(r)} for {listed(names)}" for r, names in others)
    worst = others[-1][0]
    # Where one end equals the baseline, the other's change has already weighed the gap.
    if best.metric.is_rate and best.value != worst.value and before not in (best, worst):
        gap = "widest gap" if len(others) > 1 else "gap"
        text += f"; the {gap}{' between them' if before else ''} {chance(best, worst)}"
    return text


def _holds(profile: RunnerProfile, baseline: RunnerProfile, metric: Metric) -> bool:
    """Whether the profile's score on the metric is the baseline file's own."""
    if profile.readings[metric.key] != baseline.readings.get(metric.key):
        return False
    return profile.file_of(metric.module).resolve() == baseline.path.resolve()


def _details(module: str, profile: RunnerProfile) -> Iterator[str]:
    if unrecorded := [metric.key for metric in metrics_of(module) if metric.key not in profile.readings]:
        yield f"The profile of {profile.name} does not record {listed(unrecorded, 'or')}."
    if module == "bst":
        yield from _domains(profile)
    if module == "tool_reliability" and profile.tool_failures:
        shares = listed(f"{share:.0%} {kind}" for kind, share in profile.tool_failures.items())
        yield f"The labelled failures of {profile.name} are {shares} ({FAILURES_KEY})."


def _domains(profile: RunnerProfile) -> Iterator[str]:
    hurt, disabled = profile.hurt_domains, profile.disabled_domains
    why = f"raw prompts beat enriched ones there by over {BST_HURT_MARGIN} ({HURT_DOMAINS_KEY})"
    if backed := [_domain(name, profile) for name in disabled if name in hurt]:
        yield f"Enrichment is disabled for {profile.name} in {listed(backed)}, because {why}."
    if unbacked := [name for name in disabled if name not in hurt]:
        yield (
            f"Enrichment is disabled for {profile.name} in {listed(unbacked)} with no measured reason: "
            f"{HURT_DOMAINS_KEY} does not back it."
        )
    if still_on := [_domain(name, profile) for name in hurt if name not in disabled]:
        yield f"Enrichment is still on for {profile.name} in {listed(still_on)}, although {why}."
    if not hurt and not disabled:
        yield f"No BST domain is disabled for {profile.name}, and none is listed as hurt."


def _domain(name: str, profile: RunnerProfile) -> str:
    facts = [counted(BST_DOMAIN_ITEMS[name], "item")] if name in BST_DOMAIN_ITEMS else []
    if name in profile.domain_scores:
        enriched, raw = profile.domain_scores[name]
        facts.append(f"{decimal(enriched)} enriched, {decimal(raw)} raw")
    return f"{name} ({': '.join(facts)})" if facts else name
