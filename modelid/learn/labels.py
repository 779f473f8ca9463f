"""Read LABELS.csv and its traces, and gather all that is wrong with them."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from modelid.catalog import Checkpoint
from modelid.errors import ModelIdError
from modelid.fields import FIELDS
from modelid.learn.corpus import Capture, Labels
from modelid.learn.label_names import LabelNames
from modelid.learn.label_sheet import LABEL_COLUMNS, Row, read_sheet
from modelid.ops.canonicalize import canonicalize
from modelid.ops.layouts import current_layouts
from modelid.readers import read

# Given a description and a number of steps; yields the function to call after each step.
ProgressBar = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Remark(NamedTuple):
    """Something to say about rows of the file or, with no rows, about all of it."""

    rows: tuple[int, ...]
    text: str


class Example(NamedTuple):
    """A row that could be used. `path` is as the row gives it."""

    row: int
    path: str
    capture: Capture


@dataclass
class LabelledTraces:
    """The rows of a LABELS.csv with their traces, and what is wrong with them.

    `labels` has an entry for every labelled row, even one with a problem; `examples` for the good ones.
    """

    path: Path
    labels: dict[int, Labels] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    problems: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)

    @property
    def captures(self) -> list[Capture]:
        return [example.capture for example in self.examples]

    def messages(self, remarks: Iterable[Remark]) -> list[str]:
        """One line per remark, in the order of the rows."""
        ordered = sorted(remarks, key=lambda remark: (not remark.rows, remark.rows[:1]))
        return [f"{self.path}: {_name_rows(rows)}{text}" for rows, text in ordered]


def read_labels(
    path: Path,
    catalog: Iterable[Checkpoint],
    progress: ProgressBar = lambda description, steps: nullcontext(lambda: None),
) -> LabelledTraces:
    """Read a LABELS.csv and its traces.

    Names take the catalogue's spelling. Raises ModelIdError only if the file has no labels at all.
    """
    sheet, names, traces = read_sheet(path), LabelNames(catalog), LabelledTraces(path)
    given = {*sheet.columns, *(["model"] if "domain" in sheet.columns else [])}
    if absent := [name for name in FIELDS if name not in given]:
        traces.warnings.append(Remark((), f"no column for {' or '.join(absent)}; read as blank"))
    first_rows: dict[str, int] = {}
    rows = [row for row in sheet.rows if not _is_total(path.parent, row)]
    with progress("Reading traces", len(rows)) as advance:
        for row in rows:
            if any(name in row.cells for name in LABEL_COLUMNS):
                _add_row(traces, row, names, first_rows)
            else:
                traces.warnings.append(Remark((row.number,), "skipped, as it has no labels"))
            advance()
    if not traces.labels:
        raise ModelIdError(f"{path}: no row has a label")
    return traces


def _is_total(folder: Path, row: Row) -> bool:
    """Whether a row is a spreadsheet's total.

    Its path is the word, a count or blank. A trace or a model may be called Total too.
    """
    cell = row.cells.get("path", "")
    looks_like_file = re.search(r"[/\\]|\.[A-Za-z]", cell) or (cell and os.path.lexists(folder / cell))
    return row.starts_with_total and not looks_like_file


def _add_row(traces: LabelledTraces, row: Row, names: LabelNames, first_rows: dict[str, int]) -> None:
    labels, problems = names.labels(row.cells)
    traces.labels[row.number] = labels
    if row.surplus:
        # The cells have shifted, so whatever else seems wrong with them would mislead.
        problems = ["it has more cells than the header; put quotes around a cell that holds a comma"]
    try:
        source = _locate(traces.path.parent, row.cells.get("path", ""))
        if (first := first_rows.setdefault(os.path.realpath(source), row.number)) != row.number:
            raise ModelIdError(f"{source}: the same trace as in row {first}")
        trace = read(source)
    except ModelIdError as error:
        problems.insert(0, str(error))
    if problems:
        traces.problems += [Remark((row.number,), problem) for problem in problems]
        return
    ops = canonicalize(trace, current_layouts())
    warnings = list(trace.warnings)
    if not ops.has_shapes:
        warnings.append("the trace has no shapes, by which models are told apart; use record_shapes=True")
    traces.warnings += [Remark((row.number,), warning) for warning in warnings]
    labels = msgspec.structs.replace(labels, run="training" if ops.training else "forward")
    traces.examples.append(Example(row.number, row.cells["path"], Capture(labels, trace)))


def _locate(folder: Path, cell: str) -> Path:
    if not cell:
        raise ModelIdError("the path is blank")
    if not cell.isprintable() and any(char in cell for char in "\0\r\n"):
        raise ModelIdError("the path runs over several lines or is not text; is a quote left open?")
    # A list written on Windows has backslashes, and one that holds Explorer's "Copy as path" has quotes.
    spellings = (cell, cell.strip('"').replace("\\", "/"))
    paths = [folder / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111 (Path's can raise)
    return next(filter(os.path.exists, paths), paths[0])


def _name_rows(rows: Sequence[int]) -> str:
    if not rows:
        return ""
    listed = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")
    return f"row {listed}: " if len(rows) == 1 else f"rows {listed}: "
