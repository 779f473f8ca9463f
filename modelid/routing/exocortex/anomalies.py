"""Find the surprising scores in one of Exocortex's profiles, and give each a hypothesis."""

from collections.abc import Iterator
from dataclasses import dataclass

from modelid.fields import format_params
from modelid.routing.exocortex.metrics import FAILURES_KEY
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.exocortex.references import LARGE, REFERENCES, SMALL
from modelid.routing.profiles.readings import ROUNDING, Reading, Readings
from modelid.routing.profiles.size import Size, stated_size_of
from modelid.routing.wording import cited, figure
from modelid.support.text import listed

_SURPRISING_GAP = 0.2
TOO_GOOD = "so few items are too easy to tell models apart, or a larger model was answering"

# What the runner's scorers give to a server that returns nothing.
_EMPTY_REPLY_SCORES = {
    "bst": {"bst_enrichment_compliance_rate": 0.25, "bst_improvement_over_baseline": -0.18},
    "tool_reliability": {"tool_json_validity_rate": 0.0, "tool_recovery_rate": 0.0},
    "graph_compliance": {"graph_instruction_adherence": 0.208},
    "pace_calibration": {"pace_self_recovery_rate": 0.0, "pace_emergency_compliance": 0.0},
    "memory_utilization": {"memory_reference_rate": 0.0, "memory_accuracy_rate": 1.0},
    "context_sensitivity": {"context_baseline_quality": 0.0},
}
_SHORTFALL_HYPOTHESES = {
    "bst": "the enrichment competes with the model's own reasoning, so it answers where it was told to ask",
    "tool_reliability": "thinking tokens leak into the JSON or use up the reply",
    "graph_compliance": "the model solves the whole task instead of keeping to the current node",
    "pace_calibration": "it is tuned to press on regardless, or its chat template drops the PACE message",
    "memory_utilization": "it prefers what it already knows to the recalled memories, or repeats them all",
    "context_sensitivity": "the server's context window is set too small, or injected text distracts it",
}


@dataclass(frozen=True)
class Anomaly:
    module: str
    observation: str
    hypothesis: str


def silent_modules(profile: RunnerProfile) -> list[str]:
    """The modules whose scores are those of empty replies."""
    return [
        module
        for module, floors in _EMPTY_REPLY_SCORES.items()
        if all(
            key in profile.readings and abs(profile.readings[key].value - floor) < ROUNDING
            for key, floor in floors.items()
        )
    ]


def never_answered(profile: RunnerProfile) -> bool:
    """Whether the whole run looks like empty replies. One module alone may be a real failure."""
    silent = silent_modules(profile)
    return len(silent) > 1 and set(silent) == set(profile.modules) & _EMPTY_REPLY_SCORES.keys()


def find_anomalies(profile: RunnerProfile, baseline: RunnerProfile | None) -> list[Anomaly]:
    """The scores that do not suit the model's size, its earlier run or each other."""
    size = stated_size_of(profile.model_id, profile.stated_size)
    silent = silent_modules(profile)
    earlier = {
        **profile.superseded,
        **(baseline.readings if baseline and is_same_model(profile, baseline) else {}),
    }
    anomalies = []
    for module in profile.modules:
        if module in silent:
            floors = listed(cited(profile.readings[key]) for key in _EMPTY_REPLY_SCORES[module])
            hypothesis = "the server sent empty replies, as when thinking tokens use up the 2048-token cap"
            anomalies.append(
                Anomaly(module, f"{floors}: the scores of a model that says nothing", hypothesis)
            )
            continue
        rates = [reading for reading in profile.readings_of(module) if reading.metric.is_rate]
        anomalies += _below_its_size(module, rates, size, profile)
        anomalies += _above_its_size(module, rates, size)
        anomalies += _swings(module, rates, earlier)
    return [*anomalies, *_oddities(profile, silent)]


def reproduced_modules(profile: RunnerProfile, baseline: RunnerProfile | None) -> list[str]:
    """The modules on which another run of the same model scored much the same."""
    earlier = dict(profile.superseded)
    if baseline and is_same_model(profile, baseline):
        # A merged profile may hold the baseline's very run, which confirms nothing.
        copies = [run.path for run in profile.runner_parts if run.is_copy_of(baseline)]
        earlier |= {
            key: reading
            for key, reading in baseline.readings.items()
            if profile.file_of(reading.metric.module) not in copies
        }
    repeated = {reading.metric.module for reading in earlier.values()} - set(silent_modules(profile))
    return [
        module
        for module in profile.modules
        if module in repeated and not any(_swings(module, profile.readings_of(module), earlier))
    ]


def is_same_model(profile: RunnerProfile, other: RunnerProfile) -> bool:
    return any(run.model_id == other.model_id for run in profile.runner_parts)


def _apart(higher: float, lower: float) -> bool:
    return higher - lower > _SURPRISING_GAP - ROUNDING


def _below_its_size(
    module: str, rates: list[Reading], size: Size | None, profile: RunnerProfile
) -> Iterator[Anomaly]:
    if size and size.params < SMALL.params:
        return
    pairs = [(own, SMALL.readings[own.metric.key]) for own in rates if own.metric.key in SMALL.readings]
    gaps = [
        f"{cited(own)} against {figure(ref)}"
        for own, ref in pairs
        if own.weak and _apart(ref.merit, own.merit)
    ]
    if not gaps:
        return
    hypothesis = _SHORTFALL_HYPOTHESES[module]
    validity = profile.readings.get("tool_json_validity_rate")
    if module == "tool_reliability" and validity and not validity.weak:
        hypothesis = (
            f"its JSON parses ({cited(validity)}), so it may follow its own tool schema instead of the "
            f"prompt's; failing that, {hypothesis}"
        )
    if size and size.active:
        hypothesis += f"; also, only {format_params(size.active)} of its parameters are active per token"
    subject = f"at {size} it" if size else "its size is not stated, but it"
    yield Anomaly(
        module, f"{subject} falls well short of the {SMALL.name} reference, with {listed(gaps)}", hypothesis
    )


def _above_its_size(module: str, rates: list[Reading], size: Size | None) -> Iterator[Anomaly]:
    if not size or size.params >= LARGE.params / 2:
        return
    ahead = [
        reading
        for reading in rates
        if (
            known := [
                ref.readings[reading.metric.key] for ref in REFERENCES if reading.metric.key in ref.readings
            ]
        )
        and _apart(reading.merit, max(ref.merit for ref in known))
    ]
    if ahead:
        yield Anomaly(
            module, f"at {size} it beats both references, with {listed(map(cited, ahead))}", TOO_GOOD
        )
    elif len(rates) > 1 and all(reading.merit == 1 for reading in rates):
        yield Anomaly(
            module,
            f"at {size} it is perfect throughout {module}, such as on {cited(rates[0])}",
            TOO_GOOD,
        )


def _swings(module: str, readings: list[Reading], earlier: Readings) -> Iterator[Anomaly]:
    swings = [
        f"{now.metric.key} went from {figure(before)} to {figure(now)}"
        for now in readings
        if now.metric.is_rate
        and (before := earlier.get(now.metric.key))
        and _apart(abs(now.value - before.value), 0)
    ]
    if swings:
        hypothesis = (
            "the quantisation, chat template or thinking mode changed between the runs, or it is chance"
        )
        yield Anomaly(module, f"since its earlier run, {listed(swings)}", hypothesis)


def _oddities(profile: RunnerProfile, silent: list[str]) -> Iterator[Anomaly]:
    """The anomalies that do not depend on the model's size."""
    gain = profile.readings.get("bst_improvement_over_baseline")
    if gain and gain.weak and "bst" not in silent:
        hypothesis = "part of the loss is the runner's, which scores the raw prompts more leniently"
        yield Anomaly("bst", f"enrichment makes it worse overall ({cited(gain)})", hypothesis)
    keys = ("tool_json_validity_rate", "tool_selection_accuracy", "tool_parameter_accuracy")
    nested = [profile.readings[key] for key in keys if key in profile.readings]
    values = [reading.value for reading in nested]
    if values != sorted(values, reverse=True):
        observation = (
            f"{listed(map(cited, nested))} cannot come from one run, as each check needs the one before"
        )
        yield Anomaly("tool_reliability", observation, "the profile was edited by hand or mixes runs")
    if sum(profile.tool_failures.values()) > 1.05:
        observation = f"the shares in {FAILURES_KEY} add up to more than 1"
        yield Anomaly("tool_reliability", observation, "the profile was edited by hand")
    limit = profile.readings.get("context_degradation_threshold_tokens")
    if limit and limit.weak:
        observation = f"quality drops early ({cited(limit)}), where the {SMALL.name} reference holds up"
        yield Anomaly("context_sensitivity", observation, _SHORTFALL_HYPOTHESES["context_sensitivity"])
