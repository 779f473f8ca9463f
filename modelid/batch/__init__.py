"""Answer many inputs in order, here or on workers, with no input able to stop the rest."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from modelid.batch.recipe import Options, Recipe
from modelid.batch.task import Outcome, Task, cause_of
from modelid.batch.tracelens import FolderWriter
from modelid.errors import ModelIdError

_Outcomes = Generator[Outcome, None, None]


def run(
    tasks: Sequence[Task],
    options: Options | None = None,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    writer: FolderWriter | None = None,
) -> _Outcomes:
    """Yield one outcome per task, in order, and have `writer` put the answers into TraceLens folders.

    Raises:
        ModelIdError: The bundle, a file of the options or the cluster is unusable.
    """
    try:
        with closing(_outcomes(tasks, (options or Options()).read(), jobs, scheduler)) as outcomes:
            for task, outcome in zip(tasks, outcomes, strict=True):
                yield _written(writer, task, outcome) if writer and task.is_tracelens else outcome
    except Exception as error:
        raise ModelIdError(cause_of(error)) from error


def _outcomes(tasks: Sequence[Task], recipe: Recipe, jobs: int, scheduler: str | None) -> _Outcomes:
    predictor = recipe.predictor()
    # On Linux a worker starts at once, so even one pays: a crash in native code then costs one input.
    in_processes = len(tasks) > 1 and (jobs != 1 or sys.platform == "linux")
    if scheduler is None and not in_processes:
        yield from (task.run(predictor) for task in tasks)
        return
    local = [task.needs_this_process() for task in tasks]
    sent = [task for task, is_local in zip(tasks, local, strict=True) if not is_local]
    if scheduler is None:
        from modelid.batch.processes import run_in_processes

        answered = run_in_processes(sent, predictor, recipe, jobs)
    else:
        from modelid.batch.cluster import run_on_cluster

        answered = run_on_cluster(sent, recipe, scheduler)
    with closing(answered):
        for task, is_local in zip(tasks, local, strict=True):
            yield task.run(predictor) if is_local else next(answered)


def _written(writer: FolderWriter, task: Task, outcome: Outcome) -> Outcome:
    try:
        writer.write(task, outcome)
    except ModelIdError as error:
        return replace(outcome, error=f"{outcome.error}; {error}" if outcome.error else str(error))
    return outcome
