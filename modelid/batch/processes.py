"""Run a batch in local worker processes, through joblib."""

import signal
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from joblib import Parallel, delayed, effective_n_jobs

from modelid.batch.task import Outcome, Task
from modelid.identify.predictor import Predictor

_Numbered = Generator[tuple[int, Outcome], None, None]

# Each worker loads the bundle once.
_load_predictor = cache(Predictor)


def run_in_processes(
    tasks: Sequence[Task], bundle: Path, threshold: float | None, jobs: int
) -> Generator[Outcome, None, None]:
    """Yield each task's outcome as soon as all before it are done. `jobs` is -1 for one worker per core."""
    # With one worker joblib would run the tasks in this process, where a crash ends the batch.
    workers = max(2, min(effective_n_jobs(jobs), len(tasks)))
    early: dict[int, Outcome] = {}
    due = 0
    with closing(_surviving_crashes(tasks, bundle, threshold, workers)) as finished:
        for number, outcome in finished:
            early[number] = outcome
            while due in early:
                yield early.pop(due)
                due += 1


def _surviving_crashes(
    tasks: Sequence[Task], bundle: Path, threshold: float | None, workers: int
) -> _Numbered:
    run = partial(_run_in_pool, bundle=bundle, threshold=threshold, workers=workers)
    left = dict(enumerate(tasks))
    while left:
        with suppress(BrokenExecutor), closing(run(dict(left))) as finished:
            for number, outcome in finished:
                del left[number]
                yield number, outcome
        # A dead worker takes the whole pool with it. Running those in flight alone finds the cause.
        for number in list(left)[: 2 * workers]:
            task = left.pop(number)
            try:
                yield from run({number: task})
            except BrokenExecutor:
                yield number, task.crashed()


def _run_in_pool(tasks: dict[int, Task], bundle: Path, threshold: float | None, workers: int) -> _Numbered:
    pool = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with _interrupts_ignored():
        finished = pool(delayed(_run)(number, task, bundle, threshold) for number, task in tasks.items())
    try:
        # Not `yield from`, which would close joblib's generator before its warning is silenced.
        while numbered := next(finished, None):
            yield numbered
    finally:
        # joblib warns of the unused results when a batch is cut short.
        with warnings.catch_warnings(action="ignore"):
            finished.close()


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Workers started in this block leave Ctrl-C to their parent, and so print no tracebacks."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _run(number: int, task: Task, bundle: Path, threshold: float | None) -> tuple[int, Outcome]:
    return number, task.run(_load_predictor(bundle, threshold))
