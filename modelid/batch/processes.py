"""Run a batch in a pool of local processes, which is joblib's."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from functools import partial

from joblib import effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor

from modelid.batch.recipe import Recipe
from modelid.batch.task import Outcome, Task
from modelid.identify.predictor import Predictor

_Futures = dict[int, "Future[Outcome]"]

_WATCH_SECONDS = 0.2
# Set in each worker.
_predictor: Predictor


def run_in_processes(
    tasks: Sequence[Task], predictor: Predictor, recipe: Recipe, jobs: int
) -> Generator[Outcome, None, None]:
    """Yield each task's outcome as soon as all before it are done. `jobs` is -1 for one worker per core.

    A dead worker takes the whole pool with it. The first unanswered task is then run alone, and fails if it
    kills that worker too. The rest go to a new pool.
    """
    started = partial(_started, predictor=predictor, recipe=recipe, jobs=effective_n_jobs(jobs))
    futures: _Futures = {}
    due = 0
    while due < len(tasks):
        left = {n: tasks[n] for n in range(due, len(tasks)) if n not in futures or futures[n].exception()}
        with suppress(BrokenExecutor), started(left) as submitted:
            futures |= submitted
            while due < len(tasks):
                # Where the system allows no more processes, nothing was submitted.
                yield futures.pop(due).result() if due in futures else tasks[due].run(predictor)
                due += 1
            return
        try:
            with started({due: tasks[due]}) as alone:
                outcome = alone[due].result() if alone else tasks[due].crashed()
        except BrokenExecutor:
            outcome = tasks[due].crashed()
        futures.pop(due, None)
        yield outcome
        due += 1


@contextmanager
def _started(tasks: dict[int, Task], predictor: Predictor, recipe: Recipe, jobs: int) -> Iterator[_Futures]:
    """Submit the tasks to a new pool, whose workers are killed at the end of the block."""
    # A fork shares the loaded bundle. Other systems' libraries do not survive one.
    forks = sys.platform == "linux"
    # loky warns when it renews a worker that has grown, and when it lacks psutil to kill one with.
    warnings.filterwarnings("ignore", module="joblib.externals.loky")
    pool, futures = None, {}
    try:
        with suppress(OSError, NotImplementedError):
            with _interrupts_ignored():
                pool = ProcessPoolExecutor(
                    max(1, min(jobs, len(tasks))),
                    context=multiprocessing.get_context("fork") if forks else None,
                    initializer=_serve,
                    initargs=(os.getpid(), (lambda: predictor) if forks else recipe.predictor),
                )
                # The first call starts the workers.
                pool.submit(os.getpid)
            futures = {number: pool.submit(_run, task) for number, task in tasks.items()}
        yield futures
    finally:
        if pool:
            _shut_down(pool, kill=not futures or not all(future.done() for future in futures.values()))


def _shut_down(pool: ProcessPoolExecutor, *, kill: bool) -> None:
    # Having killed the workers, loky's thread may look for a task that it has just dropped, and raise.
    report, threading.excepthook = threading.excepthook, lambda _: None
    try:
        pool.shutdown(kill_workers=kill)
    finally:
        threading.excepthook = report


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ignore Ctrl-C in this block, so that workers started in it leave that to their parent."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _serve(parent: int, load: Callable[[], Predictor]) -> None:
    """Prepare a worker. It ends with its parent, even if that is killed outright."""
    global _predictor
    # A fork has its parent's handlers, whose exception a task would report as its own.
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _predictor = load()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _run(task: Task) -> Outcome:
    return task.run(_predictor)
