"""Check that a run was sound before its scores are believed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from modelid.routing.exocortex.metrics import MODULES
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.exocortex.runlog import LoggedRun
from modelid.routing.profiles.model_names import bare_name
from modelid.routing.profiles.profile import Doubt
from modelid.support.text import counted, listed

# A local model needs longer than the first to write a few sentences, and rarely as long as the second.
_FAST_SECONDS = 0.2
_SLOW_SECONDS = 30


@dataclass(frozen=True)
class RuntimeCheck:
    """What the log of a run shows, when held against its profile."""

    run: LoggedRun
    # Whether the profile, the run's target and the server's model agree; None if the log does not say.
    model_matches: bool | None
    expected_calls: int | None
    # Findings that put the scores in doubt, and those that do not.
    problems: Sequence[Doubt]
    remarks: Sequence[str]


def _same_model(first: str | None, second: str | None) -> bool:
    return first is not None and second is not None and bare_name(first) == bare_name(second)


def check_runs(profiles: Sequence[RunnerProfile], runs: Sequence[LoggedRun]) -> list[RuntimeCheck | None]:
    """Each profile's check against its logged run, or None where the logs have none.

    A lone profile and a lone run are paired even if their names differ, so that the mismatch is reported.
    """
    by_model = defaultdict(list)
    for run in reversed(runs):
        by_model[bare_name(run.target or run.detected or "")].append(run)
    lone = runs if len(profiles) == len(runs) == 1 else None
    return [_check_parts(profile, lone or by_model[bare_name(profile.model_id)]) for profile in profiles]


def _check_parts(profile: RunnerProfile, runs: Sequence[LoggedRun]) -> RuntimeCheck | None:
    """Check each file that a merged profile takes scores from, and return the check with most problems."""
    if not runs:
        return None
    parts = [part for part in profile.runner_parts if part.path in profile.module_files.values()] or [profile]
    pairs = [(part, _likeliest_run(part, runs)) for part in parts]
    # The log of one run says nothing against the model's other runs.
    own = [(part, run) for part, run in pairs if set(run.completed) == set(part.modules)] or pairs[:1]
    return max((_check_run(*pair) for pair in own), key=lambda check: len(check.problems))


def _likeliest_run(profile: RunnerProfile, runs: Sequence[LoggedRun]) -> LoggedRun:
    return max(
        runs, key=lambda run: (run.target == profile.model_id, set(run.completed) == set(profile.modules))
    )


def _check_run(profile: RunnerProfile, run: LoggedRun) -> RuntimeCheck:
    mismatches = list(_mismatches(profile, run))
    known = run.detected not in (None, "unknown")
    clean = {module: _clean_calls(module, run) for module in run.completed}
    expected = sum(filter(None, clean.values())) if clean and all(clean.values()) else None
    problems = [
        *(Doubt(text, of_identity=True) for text in mismatches),
        *map(Doubt, _interruptions(profile, run)),
    ]
    remarks = [
        f"{module} failed, so its calls are not counted ({error.rstrip('.')})."
        for module, error in run.failed.items()
    ]
    for module, (_, calls) in run.completed.items():
        if (usual := clean[module]) and calls > usual:
            remarks.append(f"{module} made {calls} calls, not {usual}, so errors were retried.")
        elif usual and calls < usual:
            remarks.append(
                f"{module} made {calls} calls, not {usual}, so it may rest on fewer items than assumed."
            )
    pace = run.seconds_per_call
    if pace is not None and pace < _FAST_SECONDS:
        text = "The calls were too fast for real answers: suspect empty replies or a smaller model."
        problems.append(Doubt(text, of_identity=True))
    elif pace is not None and pace > _SLOW_SECONDS:
        remarks.append(
            "The calls were slow: suspect thinking tokens, or a model that spills out of GPU memory."
        )
    return RuntimeCheck(run, False if mismatches else known or None, expected, problems, remarks)


def _clean_calls(module: str, run: LoggedRun) -> int | None:
    calls = MODULES[module].calls if module in MODULES else None
    return calls * run.repeats if calls and run.repeats else None


def _mismatches(profile: RunnerProfile, run: LoggedRun) -> Iterator[str]:
    if run.target and not _same_model(run.target, profile.model_id):
        yield f"Model mismatch: the log's target is {run.target}, so it is not this profile's log."
    elif run.detected not in (None, "unknown") and not _same_model(run.detected, profile.model_id):
        yield (
            f"Possible model mismatch: the server listed {run.detected} first. The requests named the "
            "intended model, but some servers answer with whichever one is loaded."
        )


def _interruptions(profile: RunnerProfile, run: LoggedRun) -> Iterator[str]:
    if not run.finished:
        yield "The log ends before the totals, so the run was cut short or the log was."
    elif run.started and (extra := [m for m in profile.modules if m not in run.completed]):
        yield (
            f"The profile has {counted(len(extra), 'module')} that this run did not complete "
            f"({listed(extra)}), so it comes from another run, at least in part."
        )
