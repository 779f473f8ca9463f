"""From files to findings: everything that the report says, before it is put into words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modelid.errors import ModelIdError
from modelid.routing.anomalies import (
    Anomaly,
    find_anomalies,
    never_answered,
    reproduced_modules,
    silent_modules,
)
from modelid.routing.profile import Profile, load_profile
from modelid.routing.ranking import Ranking, rank
from modelid.routing.references import Placement, place
from modelid.routing.runlog import load_runs
from modelid.routing.runtime import RuntimeCheck, check_runtime, match_runs
from modelid.routing.scaffolding import Support, supports_for
from modelid.routing.weights import Weights, load_weights

_NEVER_ANSWERED = "not a result: every module has the scores that empty replies earn"


@dataclass(frozen=True)
class Assessment:
    profile: Profile
    # Why the model is kept out of the rankings, if it is.
    left_out: str | None
    runtime: RuntimeCheck | None
    anomalies: Sequence[Anomaly]
    # The modules whose scores the baseline, another run of the same model, bears out.
    reproduced: Sequence[str]
    placements: Mapping[str, Placement | None]
    supports: Sequence[Support]


@dataclass(frozen=True)
class Analysis:
    assessments: Sequence[Assessment]
    rankings: Sequence[Ranking]
    baseline: Profile | None
    weights: Weights
    has_log: bool
    warnings: Sequence[str]
    errors: Sequence[str]

    @property
    def ranked(self) -> list[Assessment]:
        return [assessment for assessment in self.assessments if not assessment.left_out]

    @property
    def measured(self) -> list[Assessment]:
        return [assessment for assessment in self.assessments if assessment.profile.readings]


def analyse(
    paths: Sequence[Path],
    baseline_path: Path | None,
    log_paths: Sequence[Path],
    weights_path: Path | None,
    skip_unreadable: bool,
) -> Analysis:
    weights = load_weights(weights_path)
    baseline = _load_baseline(baseline_path) if baseline_path else None
    runs = [run for path in log_paths for run in load_runs(path)]
    profiles, errors = _load_profiles(paths, skip_unreadable)
    matched = match_runs(profiles, runs)
    assessments = [
        _assess(profile, check_runtime(profile, run) if run else None, baseline, weights)
        for profile, run in zip(profiles, matched, strict=True)
    ]
    warnings = [f"{p.path}: {note}" for p in (*profiles, baseline) if p for note in p.notes]
    warnings += [
        f"{run.path}: its run of {run.target or 'an unnamed model'} is of none of these profiles"
        for run in runs
        if not any(used and used.target == run.target for used in matched)
    ]
    warnings += [
        f"{a.profile.path}: {problem}" for a in assessments if a.runtime for problem in a.runtime.problems
    ]
    ranked = [assessment.profile for assessment in assessments if not assessment.left_out]
    rankings = [rank(role, ranked, weights) for role in weights.roles]
    return Analysis(
        assessments, rankings, baseline, weights, bool(runs), list(dict.fromkeys(warnings)), errors
    )


def _assess(
    profile: Profile, runtime: RuntimeCheck | None, baseline: Profile | None, weights: Weights
) -> Assessment:
    left_out = profile.unmeasured or (_NEVER_ANSWERED if never_answered(profile) else None)
    return Assessment(
        profile,
        left_out,
        runtime,
        find_anomalies(profile, baseline),
        reproduced_modules(profile, baseline),
        place({} if left_out else profile.readings, weights),
        supports_for(profile, doubtful=silent_modules(profile)),
    )


def _load_baseline(path: Path) -> Profile:
    baseline = load_profile(path)
    if baseline.unmeasured:
        raise ModelIdError(f"{path}: cannot be the baseline, as it is {baseline.unmeasured}")
    return baseline


def _load_profiles(paths: Sequence[Path], skip_unreadable: bool) -> tuple[list[Profile], list[str]]:
    if not paths:
        raise ModelIdError("no profile was given")
    profiles: list[Profile] = []
    errors = []
    for given in paths:
        for path in (sorted(given.glob("*.json")) if given.is_dir() else []) or [given]:
            try:
                if path.is_dir():
                    raise ModelIdError(f"{path}: the folder holds no .json profile")
                profile = load_profile(path)
            except ModelIdError as error:
                if not skip_unreadable:
                    raise
                errors.append(str(error))
                continue
            if not any(path.samefile(other.path) for other in profiles):
                profiles.append(profile)
    uses = Counter(profile.model_id for profile in profiles)
    return [
        replace(p, name=f"{p.model_id} ({p.path})") if uses[p.model_id] > 1 else p for p in profiles
    ], errors
