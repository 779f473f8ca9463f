"""Find the inputs in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from modelid.readers import foreign, module_list
from modelid.readers.formats import holds_table

CAPTURE_FOLDER = "capture_traces"
METADATA_FOLDER = "metadata"
REPORT_FOLDERS = {"standalone": "perf_report_csvs", "comparative": "perf_report_trace1_csvs"}

# Other profilers' files are listed too, so that the user learns why they give no answer.
_TRACE_SUFFIXES = (".json", ".gz", ".tgz", ".tar", ".csv", ".tsv", ".xlsx", ".trace", *foreign.SUFFIXES)
# Most files with these suffixes are notes, so their content decides.
_TEXT_SUFFIXES = (".txt", ".log", ".out")
_NEVER_INPUTS = ("model_info.json", module_list.FILE_NAME)
# The second is Excel's lock file.
_HIDDEN_PREFIXES = (".", "~$")


def is_tracelens_folder(path: Path) -> bool:
    # os.path.isdir is False, where Path.is_dir raises, for a folder that may not be entered.
    return any(os.path.isdir(path / name) for name in (METADATA_FOLDER, *REPORT_FOLDERS.values()))  # noqa: PTH112


def find_traces(folder: Path) -> list[Path]:
    """A batch folder's inputs at every depth, sorted. A TraceLens folder is one input."""
    return sorted(_inputs(folder, set()))


def _inputs(folder: Path, visited: set[str]) -> Iterator[Path]:
    real_path = os.path.realpath(folder)
    if real_path in visited:
        return
    visited.add(real_path)
    if is_tracelens_folder(folder):
        yield folder
        return
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith(_HIDDEN_PREFIXES))
        subfolders = {path for path in entries if path.is_dir()}
    except OSError:
        # Reading it then reports the cause, where skipping it would hide its traces.
        yield folder
        return
    files = [path for path in entries if path not in subfolders and _is_trace_like(path)]
    yield from files
    for subfolder in sorted(subfolders):
        if not (subfolder.name == CAPTURE_FOLDER and files):
            yield from _inputs(subfolder, visited)


def _is_trace_like(path: Path) -> bool:
    name = path.name.lower()
    # Opening a pipe would block the batch. A broken link is kept, to be reported.
    if name in _NEVER_INPUTS or (path.exists() and not path.is_file()):
        return False
    return name.endswith(_TRACE_SUFFIXES) or (name.endswith(_TEXT_SUFFIXES) and holds_table(path))
