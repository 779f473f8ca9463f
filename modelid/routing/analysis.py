"""From files to findings: everything that the report says, before it is put into words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from modelid.errors import ModelIdError
from modelid.routing.doubts import twin_doubts, zero_doubts
from modelid.routing.exocortex.advice import Advice, advise
from modelid.routing.exocortex.anomalies import never_answered
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.exocortex.runlog import LoggedRun, load_runs
from modelid.routing.exocortex.runtime import check_runs
from modelid.routing.formats.discovery import load_profiles
from modelid.routing.formats.tasks import TaskMap
from modelid.routing.merging import merge_runs
from modelid.routing.profiles.profile import Doubt, Profile
from modelid.routing.scoring.capabilities import CapabilityLevel, capability_levels
from modelid.routing.scoring.differences import ScoreGap, find_differences
from modelid.routing.scoring.plan import Budget, Plan, make_plan
from modelid.routing.scoring.ranking import Ranking, rank
from modelid.routing.scoring.weights import Weights, load_weights
from modelid.support.files import STANDARD_STREAM

_NEVER_ANSWERED = "not a result: every module has the scores that empty replies earn"


@dataclass(frozen=True)
class Assessment:
    """What was found about one model."""

    profile: Profile
    # Why the model is kept out of the rankings, if it is.
    left_out: str | None
    # None unless the profile is Exocortex's.
    advice: Advice | None
    doubts: Sequence[Doubt]
    weights: Weights

    @cached_property
    def placements(self) -> Mapping[str, CapabilityLevel | None]:
        return capability_levels({} if self.left_out else self.profile.readings, self.weights)


@dataclass(frozen=True)
class ProfileAnalysis:
    assessments: Sequence[Assessment]
    rankings: Sequence[Ranking]
    differences: Sequence[ScoreGap]
    baseline: Profile | None
    weights: Weights
    has_log: bool
    warnings: Sequence[str]
    errors: Sequence[str]
    plan: Plan | None

    @cached_property
    def ranked(self) -> list[Assessment]:
        return [assessment for assessment in self.assessments if not assessment.left_out]

    @cached_property
    def advised(self) -> list[Advice]:
        """The advice for each of Exocortex's profiles."""
        return [assessment.advice for assessment in self.assessments if assessment.advice]

    @cached_property
    def by_name(self) -> dict[str, Assessment]:
        return {assessment.profile.name: assessment for assessment in self.assessments}

    @property
    def runner_baseline(self) -> RunnerProfile | None:
        return self.baseline if isinstance(self.baseline, RunnerProfile) else None

    @cached_property
    def doubts(self) -> list[tuple[Profile, Doubt]]:
        """Every doubt with its model. Those about which model ran come first."""
        doubts = [(a.profile, doubt) for a in self.assessments for doubt in a.doubts]
        return sorted(doubts, key=lambda pair: not pair[1].of_identity)


def analyse(
    paths: Sequence[Path],
    baseline_path: Path | None,
    log_paths: Sequence[Path],
    weights_path: Path | None,
    skip_unreadable: bool,
    budget: Budget | None,
) -> ProfileAnalysis:
    """Read the files, merge each model's runs, and rank the models for each role."""
    if [*map(str, (*paths, baseline_path, *log_paths, weights_path))].count(STANDARD_STREAM) > 1:
        raise ModelIdError("stdin can be read only once")
    weights = load_weights(weights_path)
    task_map = TaskMap(weights.benchmarks.values())
    baseline = _load_baseline(baseline_path, task_map, weights) if baseline_path else None
    runs = [run for path in log_paths for run in load_runs(path)]
    found = load_profiles(paths, task_map, skip_unreadable)
    assessments = _assess(merge_runs(found.profiles, weights.benchmarks.values()), runs, baseline, weights)
    warnings = [
        *found.warnings,
        *(f"{p.path}: {note}" for p in (*found.profiles, baseline) if p for note in p.notes),
        *_runtime_warnings(assessments, runs),
    ]
    ranked = [assessment.profile for assessment in assessments if not assessment.left_out]
    rankings = [rank(role, ranked, weights) for role in weights.roles]
    return ProfileAnalysis(
        assessments,
        rankings,
        find_differences(ranked, rankings, weights),
        baseline,
        weights,
        bool(runs),
        list(dict.fromkeys(warnings)),
        found.errors,
        make_plan(rankings, budget) if budget else None,
    )


def _assess(
    profiles: Sequence[Profile], runs: Sequence[LoggedRun], baseline: Profile | None, weights: Weights
) -> list[Assessment]:
    own = [profile for profile in profiles if isinstance(profile, RunnerProfile)]
    before = baseline if isinstance(baseline, RunnerProfile) else None
    advised = {p.name: advise(p, check, before) for p, check in zip(own, check_runs(own, runs), strict=True)}
    silent = {profile.name for profile in own if never_answered(profile)}
    twins = twin_doubts([profile for profile in profiles if profile.name not in silent])
    assessments = []
    for profile in profiles:
        advice = advised.get(profile.name)
        doubts = [*profile.doubts, *(advice.doubts() if advice else ()), *zero_doubts(profile)]
        doubts += [twins[profile.name]] if profile.name in twins else []
        left_out = _NEVER_ANSWERED if profile.name in silent else profile.unmeasured
        assessments.append(Assessment(profile, left_out, advice, doubts, weights))
    return assessments


def _runtime_warnings(assessments: Sequence[Assessment], runs: Sequence[LoggedRun]) -> Iterator[str]:
    checked = [(a.profile, a.advice.runtime) for a in assessments if a.advice and a.advice.runtime]
    targets = {check.run.target for _, check in checked}
    for run in runs:
        if run.target not in targets:
            yield f"{run.path}: its run of {run.target or 'an unnamed model'} is of none of these profiles"
    yield from (f"{profile.path}: {problem.text}" for profile, check in checked for problem in check.problems)


def _load_baseline(path: Path, task_map: TaskMap, weights: Weights) -> Profile:
    found = load_profiles([path], task_map, skip_unreadable=False)
    baseline, *others = merge_runs(found.profiles, weights.benchmarks.values())
    if others:
        raise ModelIdError(f"{path}: cannot be the baseline, as it holds {len(others) + 1} models")
    if baseline.unmeasured:
        raise ModelIdError(f"{path}: cannot be the baseline, as it is {baseline.unmeasured}")
    return baseline
