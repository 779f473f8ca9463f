"""The report as data, for `--format json`."""

from dataclasses import asdict
from typing import Any

from modelid.routing.analysis import Analysis, Assessment
from modelid.routing.metrics import CORE_MODULES, MODULES, Reading
from modelid.routing.profile import Profile
from modelid.routing.prose.next_steps import next_steps
from modelid.routing.ranking import Ranking
from modelid.routing.references import resemblance
from modelid.routing.runtime import RuntimeCheck
from modelid.routing.tasks import measured_tasks
from modelid.routing.uncertainty import wilson


def as_record(analysis: Analysis) -> dict[str, Any]:
    return {
        "profiles": [_profile(assessment, analysis.baseline) for assessment in analysis.assessments],
        "routing": {ranking.role: _ranking(ranking) for ranking in analysis.rankings},
        "baseline": _identity(analysis.baseline) if analysis.baseline else None,
        "warnings": list(analysis.warnings),
        "errors": list(analysis.errors),
        "next_steps": [{"text": step.text, "commands": list(step.commands)} for step in next_steps(analysis)],
    }


def _identity(profile: Profile) -> dict[str, Any]:
    return {"model_id": profile.model_id, "file": str(profile.path)}


def _ranking(ranking: Ranking) -> list[dict[str, Any]]:
    return [
        _identity(standing.profile)
        | asdict(standing.estimate)
        | {"too_close_to_call": [other.profile.model_id for other in ranking.too_close(standing)]}
        for standing in ranking.standings
    ]


def _profile(assessment: Assessment, baseline: Profile | None) -> dict[str, Any]:
    profile = assessment.profile
    reference = resemblance(assessment.placements)
    tasks = [] if assessment.left_out else measured_tasks(profile)
    return _identity(profile) | {
        "status": profile.status,
        "left_out": assessment.left_out,
        "runtime": _runtime(assessment.runtime) if assessment.runtime else None,
        "modules": {
            module: {r.metric.key: _reading(r, baseline) for r in profile.readings_of(module)} or None
            for module in MODULES
            if module in CORE_MODULES or module in profile.modules
        },
        "missing_modules": profile.missing_modules,
        "disabled_domains": list(profile.disabled_domains),
        "anomalies": [asdict(anomaly) for anomaly in assessment.anomalies],
        "capabilities": {
            name: asdict(placement.estimate) | {"lead_over": dict(placement.leads)} if placement else None
            for name, placement in assessment.placements.items()
        },
        "resembles": reference.name if reference else None,
        "suits": [task.name for task, reading in tasks if not reading.weak],
        "avoid": [task.name for task, reading in tasks if reading.weak],
        "scaffolding": [support.description for support in assessment.supports if not support.disables],
        "disable": [support.description for support in assessment.supports if support.disables],
        "settings": [
            asdict(setting) | {"reason": support.reason}
            for support in assessment.supports
            for setting in support.settings
            if setting.changes
        ],
    }


def _reading(reading: Reading, baseline: Profile | None) -> dict[str, Any]:
    before = baseline.readings.get(reading.metric.key) if baseline else None
    low, high = (
        (round(x, 4) for x in wilson(reading.value, reading.trials))
        if reading.metric.is_rate
        else (None, None)
    )
    change = round(reading.value - before.value, 4) if before else None
    return {"value": reading.value, "trials": reading.trials, "low": low, "high": high, "change": change}


def _runtime(check: RuntimeCheck) -> dict[str, Any]:
    run = check.run
    return {
        "seconds": run.seconds,
        "api_calls": run.calls,
        "expected_api_calls": check.expected_calls,
        "seconds_per_call": run.seconds_per_call and round(run.seconds_per_call, 3),
        "detected_model": run.detected,
        "model_matches": check.model_matches,
        "problems": list(check.problems),
        "remarks": list(check.remarks),
    }
