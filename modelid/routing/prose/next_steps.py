"""The report's last section: what to run, and what to set."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.exocortex.steps import runner_steps
from modelid.routing.profiles.profile import Profile
from modelid.routing.profiles.readings import Harness, TaskOrigin
from modelid.routing.prose.assignments import FIRM_EVIDENCE
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.wording import role_title, some_of
from modelid.support.text import listed, printable

# In a larger field, nobody runs more tests on every model.
_MOST_MODELS = 5
# By harness and capability, tasks that are enough evidence for a default role.
SUGGESTED_TASKS: dict[Harness, dict[str, tuple[str, ...]]] = {
    "lm-eval": {
        "strategic_reasoning": ("mmlu_pro", "gsm8k"),
        "precision_operations": ("jsonschema_bench_easy", "jsonschema_bench_medium", "jsonschema_bench_hard"),
        "context_utilisation": ("ifeval",),
        "noise_filtering": ("truthfulqa_mc2", "sst2"),
    },
    "Inspect": {
        "strategic_reasoning": ("inspect_evals/mmlu_pro", "inspect_evals/gsm8k"),
        "precision_operations": ("inspect_evals/bfcl",),
        "context_utilisation": ("inspect_evals/ifeval",),
        "noise_filtering": ("inspect_evals/truthfulqa",),
    },
    "BFCL": {
        "strategic_reasoning": ("multi_turn",),
        "precision_operations": ("non_live", "live"),
        "context_utilisation": ("memory",),
        "noise_filtering": ("non_live", "live"),
    },
}
# A capability with less of a role's weight is not worth a run of its own.
_WORTH_A_RUN = 0.25


def next_steps(analysis: ProfileAnalysis) -> list[Item]:
    """The numbered steps, in the order to take them."""
    steps = runner_steps(analysis.advised, analysis.runner_baseline)
    if len(analysis.assessments) <= _MOST_MODELS:
        for profile in (assessment.profile for assessment in analysis.assessments):
            steps += [
                *_run_in_full(profile),
                *_catch_up(profile, analysis),
                *_find_evidence(profile, analysis),
            ]
    steps += _map_tasks(analysis)
    return [replace(step, number=number) for number, step in enumerate(steps, 1)]


def next_steps_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    if not (steps := next_steps(analysis)):
        return
    yield Heading("Next steps")
    if any(command.startswith("python eval_runner.py") for step in steps for command in step.commands):
        yield (
            "Run eval_runner.py in Exocortex's eval_framework folder, and keep its output for --log. Each "
            "command has a fresh folder, because the runner overwrites a whole profile."
        )
    yield from steps


def _commands(profile: Profile, harness: Harness, tasks: Sequence[str]) -> tuple[str, ...]:
    """The commands that run these tasks, or none if the model was never run with this harness."""
    launch = next((run.launch for run in profile.parts if run.harness == harness and run.launch), None)
    if not launch:
        return ()
    names = list(dict.fromkeys(tasks))
    if harness == "lm-eval":
        lines = [["lm_eval", *launch, "--tasks", ",".join(names), "--output_path", "results"]]
    elif harness == "Inspect":
        lines = [["inspect", "eval", *names, *launch]]
    else:
        lines = [
            ["bfcl", verb, *launch, "--test-category", ",".join(names)] for verb in ("generate", "evaluate")
        ]
    return tuple(shlex.join(map(printable, line)) for line in lines)


def _repeat(profile: Profile, origins: Sequence[TaskOrigin]) -> tuple[str, ...]:
    """The commands that run the tasks from which these scores came."""
    tasks: dict[Harness, list[str]] = defaultdict(list)
    for origin in origins:
        # A leaderboard's column may be the mean of several categories.
        if origin.harness != "BFCL leaderboard":
            tasks[origin.harness] += origin.tasks
    return tuple(
        command for harness, names in tasks.items() for command in _commands(profile, harness, names)
    )


def _run_in_full(profile: Profile) -> Iterator[Item]:
    if thin := [result for result in profile.uncounted if result.reason == "too few items"]:
        text = f"Run {some_of([result.task for result in thin])} on {profile.name} again, without a limit."
        yield Item(text, _repeat(profile, [result.origin for result in thin]))


def _catch_up(profile: Profile, analysis: ProfileAnalysis) -> Iterator[Item]:
    """The benchmarks on which the model's rivals were ranked, and which it lacks."""
    lacking = {
        key: origin
        for ranking in analysis.rankings
        for standing in ranking.standings[:1]
        for key in ranking.shares
        if key not in profile.readings
        and (theirs := standing.profile.readings.get(key))
        and (origin := theirs.origin)
    }
    if lacking and profile.readings:
        text = (
            f"To compare {profile.name} with the others, run {some_of(list(lacking))} on it as they were run."
        )
        yield Item(text, _repeat(profile, list(lacking.values())))


def _find_evidence(profile: Profile, analysis: ProfileAnalysis) -> Iterator[Item]:
    """The tasks that would show whether the model can take the roles that lack evidence."""
    if profile.harness not in SUGGESTED_TASKS:
        return
    suggested = SUGGESTED_TASKS[profile.harness]
    done = {task for reading in profile.benchmark_readings if reading.origin for task in reading.origin.tasks}
    done |= {f"inspect_evals/{task}" for task in done}
    wanted: dict[str, list[str]] = {}
    for ranking in analysis.rankings:
        if not ranking.basis or (ranking.choice and ranking.basis.evidence < FIRM_EVIDENCE):
            heavy = (
                name for name, share in analysis.weights.roles[ranking.role].items() if share >= _WORTH_A_RUN
            )
            wanted[ranking.role] = [
                task for name in heavy for task in suggested.get(name, ()) if task not in done
            ]
    if tasks := list(dict.fromkeys(task for names in wanted.values() for task in names)):
        roles = listed((role_title(role) for role in wanted if wanted[role]), "or")
        commands = _commands(profile, profile.harness, tasks)
        what = "these" if commands else listed(tasks)
        yield Item(
            f"To judge {profile.name} as {roles}, run {what} and pass all its files together.", commands
        )


def _map_tasks(analysis: ProfileAnalysis) -> Iterator[Item]:
    results = [u for a in analysis.assessments for u in a.profile.uncounted if u.reason == "unmapped"]
    if result := next((result for result in results if result.is_accuracy), None):
        key = result.task if re.fullmatch(r"[\w-]+", result.task, re.ASCII) else json.dumps(result.task)
        text = "To count an unmapped task, give --weights a file with its capability and its bar, such as:"
        yield Item(
            text, toml=(f"[metrics.{key}]", "capabilities = { strategic_reasoning = 0.7 }", "bar = 0.5")
        )
