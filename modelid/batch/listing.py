"""From the paths that a user gives to the tasks of a batch."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from modelid import readers
from modelid.batch.task import Task
from modelid.support.files import STANDARD_STREAM
from modelid.support.text import counted


class Inputs(NamedTuple):
    """The tasks of a batch, and in `passed_over` the files of its folders that are no traces."""

    tasks: list[Task]
    passed_over: list[str]


def list_inputs(names: Iterable[str], scope: readers.Scope | None = None, *, stdin: bool = False) -> Inputs:
    """One task per file or TraceLens output folder, and one per trace of any other folder.

    With `stdin`, the name `-` stands for it.
    """
    inputs = Inputs([], [])
    for name in names:
        path = Path(name)
        if not name:
            # An unset shell variable; Path would take it for the current folder.
            inputs.tasks.append(Task(name, path, refusal="an input's path is empty"))
        elif stdin and name == STANDARD_STREAM:
            inputs.tasks.append(Task(name, path, is_stdin=True))
        elif not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where the reader has the better message)
            inputs.tasks.append(Task(name, path))
        elif scope is not None or readers.is_tracelens_folder(path):
            inputs.tasks.append(Task(name, path, scope, is_tracelens=True))
        else:
            _add_folder(inputs, name)
    return inputs


def _add_folder(inputs: Inputs, name: str) -> None:
    folder = Path(name)

    def spelled(path: Path) -> str:
        # Joined as text, since Path would drop a `./` that the user gave.
        return name if path == folder else f"{name.rstrip(os.sep)}{os.sep}{path.relative_to(folder)}"

    traces, others = readers.list_folder(folder)
    inputs.passed_over.extend(map(spelled, others))
    inputs.tasks.extend(
        Task(spelled(trace), trace, is_tracelens=readers.is_tracelens_folder(trace), is_listed=True)
        for trace in traces
    )
    if not traces:
        among = f" among its {counted(len(others), 'file')}" if others else ""
        refusal = f"{name}: the folder holds no trace and no TraceLens output{among}"
        inputs.tasks.append(Task(name, folder, refusal=refusal))
