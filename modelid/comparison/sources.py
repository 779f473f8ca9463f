"""From what a user names to a trace, or to the description of a model."""

import difflib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from modelid import readers
from modelid.catalog import Checkpoint, find_checkpoint, shipped_catalog
from modelid.errors import ModelIdError
from modelid.readers.foreign import TRACE_KEYS, has_trace_keys
from modelid.support.files import scratch_folder
from modelid.support.text import printable
from modelid.support.user_files import decode, parse_json_object, read_text
from modelid.trace import Trace

Compared = readers.Source | Mapping[str, Any]

_LARGEST_CONFIG = 4 << 20
# Any one marks a JSON object as a trace, or as another profiler's.


def resolve(operand: Compared, own: Sequence[Checkpoint]) -> Trace | Checkpoint:
    """The trace, or the description of a model, that an argument of `compare` stands for."""
    if isinstance(operand, Mapping) and not TRACE_KEYS & operand.keys():
        return _spooled(json.dumps(dict(operand), default=str).encode(), "config")
    if isinstance(operand, bytes) or hasattr(operand, "read"):
        return _spooled(operand, readers.label_of(operand))
    if not isinstance(operand, str | os.PathLike) or "\n" in os.fspath(operand):
        return readers.read(operand)
    name = os.fspath(operand)
    if not name:
        raise ModelIdError("a path or a name is empty")
    if not os.path.lexists(name):
        return _named(name, own)
    path = Path(name)
    if path.is_fifo():
        with path.open("rb") as pipe:
            return _spooled(pipe, name)
    return _in_folder(path) if path.is_dir() else _in_file(path)


def _named(name: str, own: Sequence[Checkpoint]) -> Checkpoint:
    mine = (entry for entry in own if entry.name.lower() == name.lower())
    if entry := next(mine, None) or find_checkpoint(name):
        return entry
    names = {entry.name.lower(): entry.name for entry in (*shipped_catalog(), *own) if not entry.internal}
    close = [names[each] for each in difflib.get_close_matches(name.rpartition("/")[2].lower(), names)]
    advice = f"did you mean {', '.join(close)}?" if close else "give a trace or a config.json"
    raise ModelIdError(printable(f"{name[:200]}: no such file, and no such name in the catalogue; {advice}"))


def _in_file(path: Path) -> Trace | Checkpoint:
    return _described(path) if _is_config(path) else readers.read(path)


def _in_folder(folder: Path) -> Trace | Checkpoint:
    """Its one trace or, in a model's folder, its config."""
    traces = readers.find_traces(folder)
    if len(traces) > 1:
        raise ModelIdError(f"{folder}: the folder holds {len(traces)} traces; name one, such as {traces[0]}")
    return readers.read(traces[0]) if traces else _described(folder)


def _is_config(path: Path) -> bool:
    try:
        if path.stat().st_size > _LARGEST_CONFIG:
            return False
        return _is_config_text(read_text(path, "config"))
    except (OSError, ModelIdError):
        return False


def _is_config_text(text: str) -> bool:
    try:
        parse_json_object(text)
    except ModelIdError:
        # Read as a config, a damaged one gets the better message.
        return '"model_type"' in text and not has_trace_keys(text)
    return not has_trace_keys(text)


def _described(path: Path) -> Checkpoint:
    from modelid.catalog.own_entries import read_own_entries

    entries = read_own_entries([path])
    if len(entries) > 1:
        raise ModelIdError(f"{path}: the folder holds {len(entries)} configs; name one")
    return entries[0]


def _spooled(source: Any, label: str) -> Trace | Checkpoint:
    """The trace or the config in a stream or in bytes.

    What can be read only once is copied first, since only its content tells a config from a trace.
    """
    try:
        # It has no name, since a trace may hold tokens. Only a config is given one.
        with tempfile.TemporaryFile() as copy, ExitStack() as named:
            if isinstance(source, bytes):
                copy.write(source)
            elif isinstance(source.read(0), str):
                copy.write(source.read().encode(errors="replace"))
            else:
                shutil.copyfileobj(source, copy)
            copy.seek(0)
            head = copy.read(_LARGEST_CONFIG + 1)
            copy.seek(0)
            name = readers.label_of(copy)
            try:
                if len(head) > _LARGEST_CONFIG or not _is_config_text(decode(head)):
                    return readers.read(copy)
                name = str(path := named.enter_context(scratch_folder()) / "config")
                path.write_bytes(head)
                return _described(path)
            except ModelIdError as error:
                raise ModelIdError(str(error).replace(name, label)) from None
    except (OSError, ValueError) as error:
        raise ModelIdError(f"{label}: cannot read: {error}") from error
