"""Read the CSV tables of BFCL's leaderboard, which have a row for each model."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from modelid.errors import ModelIdError
from modelid.routing.formats.bfcl_scores import bfcl_identity
from modelid.routing.formats.tasks import HarnessRun, Score, TaskResults, blank_profile
from modelid.routing.profiles.profile import LeaderboardFacts
from modelid.routing.section import Section
from modelid.routing.spellings import as_number

_CALLS = ("simple", "multiple", "parallel", "parallel_multiple")
_TURNS = ("base", "miss_func", "miss_param", "long_context")
_AGENTIC = {
    **{name: name for name in ("web_search_base", "web_search_no_snippet", "memory_kv", "memory_vector")},
    "memory_recursive_summarization": "memory_rec_sum",
}
# By the column that marks each of BFCL's tables, the category in each of its columns. Totals are left out.
_TABLES = {
    "overall_acc": {
        **{f"non_live_{name}_ast": name for name in _CALLS},
        **{f"live_{name}_ast": f"live_{name}" for name in _CALLS},
        **{f"multi_turn_{name}": f"multi_turn_{name}" for name in _TURNS},
        **_AGENTIC,
        "relevance_detection": "live_relevance",
        "irrelevance_detection": "all_irrelevance",
    },
    "non_live_overall_acc": {
        **{f"{name}_ast": name for name in _CALLS},
        **{f"{name}_simple_ast": f"simple_{name}" for name in ("python", "java", "javascript")},
        "irrelevance_detection": "irrelevance",
    },
    "live_overall_acc": {
        **{f"python_{name}_ast": f"live_{name}" for name in _CALLS},
        "relevance_detection": "live_relevance",
        "irrelevance_detection": "live_irrelevance",
    },
    "multi_turn_overall_acc": {name: f"multi_turn_{name}" for name in _TURNS},
    "agentic_overall_acc": _AGENTIC,
}
# A title or a note may stand above the header.
_HEADER_WITHIN = 20


class HeaderRow(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]
    categories: Mapping[str, str]


def find_leaderboard_header(text: str) -> HeaderRow | None:
    """The header of a leaderboard's table, or None if the text is no such table."""
    for number, line in enumerate(text[:20_000].split("\n")[:_HEADER_WITHIN]):
        delimiter = max(",;\t|", key=line.count)
        cells = next(csv.reader([line.replace("\0", "")], delimiter=delimiter), [])
        columns = ["_".join(re.findall("[a-z0-9]+", cell.lower())) for cell in cells]
        # People who trim the overall table may drop its total.
        categories = next((_TABLES[mark] for mark in _TABLES if mark in columns), _TABLES["overall_acc"])
        if len(categories.keys() & columns) > ("model" not in columns):
            return HeaderRow(number, delimiter, columns, categories)
    return None


def read_leaderboard(path: Path, text: str, header: HeaderRow) -> list[HarnessRun]:
    """A run for each row. The table gives no numbers of items, so the metrics' own are taken."""
    if "model" not in header.columns:
        raise ModelIdError(f"{path}: line {header.line + 1}: the leaderboard has no column named Model")
    for column in ("model", *header.categories):
        if header.columns.count(column) > 1:
            raise ModelIdError(f"{path}: line {header.line + 1} has the column {column} twice")
    rows = list(_rows(path, text, header))
    if not rows:
        raise ModelIdError(f"{path}: the leaderboard has no rows")
    cells = [row.values.get(column, "") for row in rows for column in header.categories]
    # A spreadsheet may have dropped the percent signs, or turned 77.47% into 0.7747.
    in_percent = any("%" in cell or (_number(cell) or 0) > 1 for cell in cells)
    has_signs = any("%" in cell for cell in cells)

    runs: dict[str, HarnessRun] = {}
    for row in rows:
        name = row.name("model")
        tasks = [
            TaskResults(f"bfcl_{category}", {"accuracy": Score("accuracy", rate)}, called=(category,))
            for column, category in header.categories.items()
            if (rate := _rate(row, column, in_percent, has_signs)) is not None
        ]
        identity = bfcl_identity(name)
        if name in runs and runs[name].tasks != tasks:
            # BFCL gives a model's API and its open weights the same name.
            identity = identity._replace(version=row.place.rstrip(": "))
        offer = LeaderboardFacts(_number(row.values.get("total_cost", "")), row.values.get("license") or None)
        profile = replace(
            blank_profile(path, "BFCL leaderboard", name, identity), offer=offer if any(offer) else None
        )
        runs[name + identity.version] = HarnessRun(profile, tasks)
    return list(runs.values())


def _rows(path: Path, text: str, header: HeaderRow) -> Iterator[Section]:
    lines = io.StringIO(text.split("\n", header.line)[-1])
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    width = max(n for n, column in enumerate(header.columns, 1) if column in ("model", *header.categories))
    try:
        first = [cell.strip() for cell in next(reader)]
        for cells in ([cell.strip() for cell in line] for line in reader):
            place = f"line {header.line + reader.line_num}: "
            # Empty rows, notes, a Markdown table's rule, and the header of a table that was appended.
            if sum(bool(cell.strip("-:")) for cell in cells) < 2 or cells == first:
                continue
            if len(cells) < width or any(cells[len(header.columns) :]):
                raise ModelIdError(f"{path}: {place}{len(cells)} cells, under {len(header.columns)} columns")
            row = dict(zip(header.columns, cells, strict=False))
            # A row of units has neither a model nor a number.
            if row["model"] or any(_number(row.get(column, "")) is not None for column in header.categories):
                yield Section(path, place, row)
    except csv.Error as error:
        raise ModelIdError(f"{path}: line {header.line + reader.line_num}: {error}") from error


def _number(cell: str) -> float | None:
    """The number in a cell, which may have a decimal comma or a dollar sign. A percentage is a share."""
    cell = re.sub(r"[\s$']", "", cell)
    return as_number(cell.replace(",", "" if "." in cell else "."))


def _rate(row: Section, column: str, in_percent: bool, has_signs: bool) -> float | None:
    if column not in row.values or row.is_blank(column):
        return None
    cell = row.values[column]
    number = _number(cell)
    if number is not None and "%" not in cell:
        if has_signs and 0 < number <= 1:
            raise row.error(column, "a percent sign, as the other scores have")
        number /= 100 if in_percent else 1
    if number is None or not 0 <= number <= 1:
        raise row.error(column, "a percentage from 0% to 100%")
    return round(number, 9)
