"""Turn the tasks that a harness ran into a profile, by the metrics that map them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from modelid.errors import ModelIdError
from modelid.routing.profiles.model_names import ModelName
from modelid.routing.profiles.profile import Profile, Uncounted
from modelid.routing.profiles.readings import Benchmark, Harness, Reading, TaskOrigin
from modelid.support.text import listed

# A run that was cut to fewer items than this only tried the harness out.
_LEAST_ITEMS = 30
_ACCURACIES = ("acc", "acc_norm", "accuracy", "exact_match", "em", "pass@1", "pass_at_1", "f1", "mean", "all")


class Score(NamedTuple):
    # In full, such as "exact_match,flexible-extract".
    label: str
    value: float
    stderr: float | None = None


@dataclass(frozen=True)
class TaskResults:
    """One task's results in one run."""

    name: str
    # By full label and by plain name.
    scores: Mapping[str, Score]
    # How many items were scored, and how many the whole task has, where the file says.
    items: int | None = None
    whole: int | None = None
    # What changes a score beside the model, such as "5-shot".
    settings: tuple[str, ...] = ()
    # Of a group, the names of all the tasks below it.
    subtasks: frozenset[str] = frozenset()
    # As the harness's command line names it, where that differs.
    called: tuple[str, ...] = ()
    # lm-eval's `--limit`: the most items of each subtask or, under 1, their share.
    limit: float | None = None


class HarnessRun(NamedTuple):
    """What a reader of lm-eval, Inspect or BFCL gives: the model, still without readings, and its tasks."""

    profile: Profile
    tasks: Sequence[TaskResults]


def blank_profile(path: Path, harness: Harness, model_id: str, identity: ModelName) -> Profile:
    return Profile(
        path=path,
        harness=harness,
        model_id=model_id,
        name=model_id,
        identity=identity,
        status="empty",
        unmeasured="empty: the file holds no score",
        readings={},
    )


class TaskMap:
    """Finds the metrics that a run's tasks give."""

    def __init__(self, benchmarks: Iterable[Benchmark]) -> None:
        self._benchmarks = list(benchmarks)
        self._matches: dict[str, list[tuple[Benchmark, int]]] = {}

    def profile_of(self, run: HarnessRun) -> Profile:
        """The run's profile, with a reading for each mapped task and the rest listed as uncounted."""
        profile, notes = run.profile, list(run.profile.notes)
        candidates: dict[Benchmark, dict[int, list[TaskResults]]] = {}
        for task in run.tasks:
            for benchmark, preference in self._matching(task.name):
                if _score(task, benchmark.scores):
                    candidates.setdefault(benchmark, {}).setdefault(preference, []).append(task)
                elif task.scores:
                    wanted = listed(benchmark.scores, "or") if benchmark.scores else "accuracy"
                    notes.append(f"{task.name} has no {wanted}; name its score in [metrics.{benchmark.key}]")

        readings, uncounted = {}, []
        mapped: set[str] = set()
        for benchmark, choices in candidates.items():
            tasks = _topmost(choices[min(choices)])
            # Only one and the same score can be pooled.
            name = next(n for n in benchmark.scores or _ACCURACIES if any(n in task.scores for task in tasks))
            tasks = [task for task in tasks if name in task.scores]
            if (reading := _reading(profile, benchmark, tasks, name)) is None or reading.origin is None:
                notes.append(
                    f"{tasks[0].name} has an unknown size; give `items` in [metrics.{benchmark.key}]"
                )
                continue
            family = {member for task in tasks for member in (task.name, *task.subtasks)}
            spare = [t for ts in choices.values() for t in ts if family.isdisjoint({t.name, *t.subtasks})]
            notes += [f"{t.name} is not counted, as {tasks[0].name} gives {benchmark.key}" for t in spare]
            mapped |= family.union(*({task.name, *task.subtasks} for task in spare))
            if reading.items < min(_LEAST_ITEMS, 0.9 * max(reading.origin.whole, benchmark.items)):
                figures = (reading.value, reading.items, reading.origin)
                uncounted.append(Uncounted(benchmark.key, "too few items", "", True, *figures))
            else:
                readings[benchmark.key] = reading
        uncounted += _unmapped(profile.harness, run.tasks, mapped)

        profile = replace(profile, readings=readings, uncounted=tuple(uncounted), notes=tuple(notes))
        if readings:
            return replace(profile, status="measured", unmeasured=None)
        if uncounted:
            return replace(profile, status="uncounted", unmeasured="without a score that counts")
        return profile

    def _matching(self, task: str) -> list[tuple[Benchmark, int]]:
        """The metrics that name a task, each with the place of that name in its list."""
        if task not in self._matches:
            name = task.strip().lower()
            self._matches[task] = [
                (benchmark, places[0])
                for benchmark in self._benchmarks
                if (places := [n for n, given in enumerate(benchmark.tasks) if _names(given.lower(), name)])
            ]
        return self._matches[task]


def _names(pattern: str, task: str) -> bool:
    return pattern == task or (("*" in pattern or "?" in pattern) and fnmatchcase(task, pattern))


def _score(task: TaskResults, names: Sequence[str]) -> Score | None:
    """The first of these scores that the task has. Without names, its accuracy."""
    return next((task.scores[name] for name in names or _ACCURACIES if name in task.scores), None)


def _topmost(tasks: Sequence[TaskResults]) -> list[TaskResults]:
    """The tasks that are in none of the others' groups."""
    below = {name for task in tasks for name in task.subtasks}
    return [task for task in tasks if task.name not in below]


def _items_from_stderr(score: Score) -> int | None:
    """The items behind a pass rate, whose standard error is the root of p(1 - p) / (n - 1)."""
    if not (0 < score.value < 1 and score.stderr and score.stderr > 1e-6):
        return None
    return round(score.value * (1 - score.value) / score.stderr**2) + 1


def _unstated_items(task: TaskResults, score: Score, usual: int, pooled: int) -> int:
    """The items of one of `pooled` tasks that have `usual` items together, or 0 if they cannot be told."""
    derived = _items_from_stderr(score)
    # Partial scores vary less than passes and failures, so their error overstates the items.
    sizes = [derived, usual] if derived else [math.ceil(usual / pooled)]
    if task.limit and task.limit >= 1:
        sizes.append(int(task.limit) * max(1, len(task.subtasks)))
    elif task.limit:
        sizes.append(math.ceil(task.limit * sizes[-1]))
    return min(filter(None, sizes), default=0)


def _reading(
    profile: Profile, benchmark: Benchmark, tasks: Sequence[TaskResults], name: str
) -> Reading | None:
    """The tasks' scores of this name, pooled by their items. None if the items cannot be told."""
    scores = [task.scores[name] for task in tasks]
    counts = []
    for task, score in zip(tasks, scores, strict=True):
        if not 0 <= score.value <= benchmark.scale:
            raise ModelIdError(
                f"{profile.path}: {score.label} of {task.name} is {score.value:g}; expected 0 to "
                f"{benchmark.scale:g}, or another `scale` in [metrics.{benchmark.key}]"
            )
        counts.append(task.items or _unstated_items(task, score, benchmark.items, len(tasks)))
    if not all(counts):
        return None
    value = sum(score.value * count for score, count in zip(scores, counts, strict=True)) / sum(counts)
    whole = sum(task.whole or 0 for task in tasks) or benchmark.items
    origin = _origin(profile.harness, tasks, scores[0], whole)
    return Reading(benchmark, round(value / benchmark.scale, 9), sum(counts), origin)


def _origin(harness: Harness, tasks: Sequence[TaskResults], score: Score | None, whole: int) -> TaskOrigin:
    called = tuple(name for task in tasks for name in task.called or (task.name,))
    if harness.startswith("BFCL"):
        return TaskOrigin(harness, called, "BFCL", whole)
    subject = tasks[0].name if len(tasks) == 1 else f"{len(tasks)} subtasks"
    setup = ", ".join([f"{harness} {subject}", *([score.label] if score else []), *tasks[0].settings])
    return TaskOrigin(harness, called, setup, whole)


def _unmapped(harness: Harness, tasks: Sequence[TaskResults], mapped: set[str]) -> Iterator[Uncounted]:
    """The tasks that no metric maps. A group stands for its subtasks."""
    left = [task for task in tasks if task.scores and mapped.isdisjoint({task.name, *task.subtasks})]
    for task in _topmost(left):
        accuracy = _score(task, ())
        score = accuracy or min(task.scores.values(), key=lambda score: score.label)
        items = task.items or (_items_from_stderr(accuracy) if accuracy else None)
        origin = _origin(harness, [task], score, task.whole or 0)
        yield Uncounted(task.name, "unmapped", score.label, bool(accuracy), score.value, items, origin)
