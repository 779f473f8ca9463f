"""One input of a batch, and what became of it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from modelid import readers
from modelid.errors import ModelIdError
from modelid.readers.folders import tracelens_layout as layout
from modelid.readers.folders.discovery import CAPTURE_FOLDERS
from modelid.report.result import Identification
from modelid.support.files import descriptor_of, standard_input

if TYPE_CHECKING:
    from modelid.identify.predictor import Predictor


@dataclass(frozen=True)
class Outcome:
    """The answer for one input.

    Attributes:
        name: The path as the user gave it.
        error: What could not be read or written. After a failed write the answer still stands.
        condensed: The op table as CSV, for a TraceLens folder that lacks one.
        rank: Which of a job's ranks recorded the trace.
        is_input_at_fault: The input itself could not be read. An option, a worker or modelid did not fail.
    """

    name: str
    identification: Identification
    error: str | None = None
    condensed: str | None = None
    rank: int | None = None
    is_input_at_fault: bool = False

    @property
    def is_unread(self) -> bool:
        # A failed write adds its own cause to the error.
        reason = self.identification.model.reason
        return bool(self.error and reason and self.error.startswith(reason))


@dataclass(frozen=True)
class Task:
    """A file, a TraceLens output folder or stdin.

    Attributes:
        is_listed: It was found in a folder, and not named by the user.
        refusal: Why listing it has already failed.
    """

    name: str
    path: Path
    scope: readers.Scope | None = None
    is_tracelens: bool = False
    is_listed: bool = False
    is_stdin: bool = False
    refusal: str | None = None

    def run(self, predictor: "Predictor") -> Outcome:
        """Identify the input. Writes nothing, so that a worker may run it, and run it again."""
        if self.refusal:
            return self.failed(self.refusal)
        try:
            trace = readers.read(standard_input() if self.is_stdin else self.path, self.scope)
        except ModelIdError as error:
            is_wrong_scope = self.is_tracelens and layout.is_of_another_scope(self.path, self.scope)
            return replace(self.failed(str(error)), is_input_at_fault=not is_wrong_scope)
        try:
            condensed = readers.condensed_csv(trace) if self._lacks_condensed_table() else None
            return Outcome(self.name, predictor.identify(trace), condensed=condensed, rank=trace.header.rank)
        except Exception as error:
            return self.failed(f"{self.name}: {cause_of(error)}")

    def _lacks_condensed_table(self) -> bool:
        return self.is_tracelens and not os.path.lexists(
            layout.identification_folder(self.path) / layout.CONDENSED_TABLE
        )

    def needs_this_process(self) -> bool:
        """Whether it is an open file, such as a shell's `<(...)`, which no worker could open by its name."""
        return self.is_stdin or descriptor_of(self.path) is not None

    def files(self) -> list[Path]:
        """What reading the input may open."""
        if self.is_stdin:
            return [Path("/dev/stdin")]
        folder = self.path if self.is_tracelens else self.path.parent
        own = layout.input_files(folder) if self.is_tracelens else [self.path]
        captures = [file for name in CAPTURE_FOLDERS for file in (folder / name).glob("*")]
        return [*own, folder / layout.MODULE_LIST, *captures]

    def failed(self, error: str) -> Outcome:
        return Outcome(self.name, Identification.unknown(error), error)

    def crashed(self) -> Outcome:
        return self.failed(f"{self.name}: its worker crashed or ran out of memory")


def cause_of(error: BaseException) -> str:
    """The cause of a failure, for a one-line message."""
    if isinstance(error, ModelIdError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}".removesuffix(": ")
