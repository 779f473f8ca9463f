"""Run a batch on a Dask cluster."""

import asyncio
import logging
import shutil
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelid._version import __version__
from modelid.batch.recipe import Recipe
from modelid.batch.task import Outcome, Task, cause_of
from modelid.errors import ModelIdError

try:
    import dask.config
    import dask.utils
    import distributed
except ImportError as error:
    raise ModelIdError(
        '--scheduler needs the dask extra: in a checkout, run pip install ".[dask]"'
    ) from error

# Enough to keep a large cluster busy without holding a whole batch's results on it.
_MOST_IN_FLIGHT = 1024


class _Bundle(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries a bundle to every worker, later ones too: a downloaded bundle is on no shared disk."""

    def __init__(self, recipe: Recipe) -> None:
        self.name = f"modelid-{uuid.uuid4().hex}"
        self.version = __version__
        self.recipe = recipe
        self.files = {
            file.relative_to(recipe.bundle).as_posix(): file.read_bytes()
            for file in recipe.bundle.rglob("*")
            if file.is_file()
        }

    def setup(self, worker: Any) -> None:
        if self.version != __version__:
            raise ModelIdError(f"a worker has modelid {__version__}, not {self.version}")
        folder = Path(worker.local_directory, self.name)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        self.predictor = self.recipe._replace(bundle=folder).predictor()

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(Path(worker.local_directory, self.name), ignore_errors=True)


def run_on_cluster(tasks: Sequence[Task], recipe: Recipe, address: str) -> Generator[Outcome, None, None]:
    """Yield each task's outcome in order. If the cluster is lost, the tasks that are left fail."""
    answered = 0
    with _connected(address) as client, _installed(client, _Bundle(recipe), address) as plugin:
        try:
            for task, future in _submitted(client, tasks, plugin):
                yield _outcome(client, task, future)
                answered += 1
        except Exception as error:
            cause = cause_of(error) if client.status == "running" else "the scheduler is gone"
            for task in tasks[answered:]:
                yield task.failed(f"{task.name}: not answered by the Dask cluster at {address}: {cause}")


def _patience() -> float:
    """Seconds to wait for the scheduler, or for a worker: Dask's own setting."""
    return float(dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    # Dask logs a traceback for each failure that is reported here in one line.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL + 1)
    try:
        asyncio.run(_knock(address))
        client = distributed.Client(address, timeout=_patience(), set_as_default=False)
    except Exception as error:
        raise ModelIdError(f"{address}: cannot reach a Dask scheduler: {error}") from error
    try:
        yield client
    finally:
        with suppress(Exception):
            client.close()


async def _knock(address: str) -> None:
    """Raise unless a scheduler answers at the address.

    A Client that meets a malformed one, or Ctrl-C while it waits, hangs at exit.
    """
    credentials = distributed.Security().get_connection_args("client")
    connection = await distributed.comm.connect(address, timeout=_patience(), **credentials)
    await connection.close()


@contextmanager
def _installed(client: Any, bundle: _Bundle, address: str) -> Iterator[str]:
    try:
        try:
            _wait_for_a_worker(client)
            client.register_plugin(bundle)
        except ModuleNotFoundError as error:
            raise ModelIdError(f"{address}: install modelid on every worker: {error}") from error
        except Exception as error:
            raise ModelIdError(f"{address}: {cause_of(error)}") from error
        yield bundle.name
    finally:
        if client.status == "running":
            with suppress(Exception):
                client.unregister_worker_plugin(bundle.name)


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_patience())
    except TimeoutError as error:
        raise ModelIdError("the Dask scheduler has no workers; start some with `dask worker`") from error


def _submitted(client: Any, tasks: Sequence[Task], plugin: str) -> Iterator[tuple[Task, Any]]:
    in_flight: deque[tuple[Task, Any]] = deque()
    for number, task in enumerate(tasks):
        # A worker has its own current folder.
        placed = replace(task, path=task.path.absolute())
        in_flight.append((task, client.submit(_run, placed, plugin, pure=False, priority=-number)))
        if len(in_flight) == _MOST_IN_FLIGHT:
            yield in_flight.popleft()
    while in_flight:
        yield in_flight.popleft()


def _outcome(client: Any, task: Task, future: Any) -> Outcome:
    while True:
        try:
            outcome: Outcome = future.result(timeout=1)
        except distributed.KilledWorker:
            return task.crashed()
        except TimeoutError:
            # Dask would wait for ever on a cluster whose workers have all left.
            _wait_for_a_worker(client)
        else:
            return outcome


def _run(task: Task, plugin: str) -> Outcome:
    return task.run(distributed.get_worker().plugins[plugin].predictor)
