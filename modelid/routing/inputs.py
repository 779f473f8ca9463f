"""Read the text and JSON files that users save, whichever editor or shell wrote them."""

import codecs
import difflib
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from modelid.errors import ModelIdError

# Far above any profile or log; it stops a profiler trace that was passed by mistake.
_MAX_BYTES = 32 << 20
# UTF-32's marks start with UTF-16's, so they are tried first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_text(path: Path, kind: str) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ModelIdError(f"{path}: cannot read the {kind}: {error.strerror or error}") from error
    if len(data) > _MAX_BYTES:
        raise ModelIdError(f"{path}: not a {kind}: it is over {_MAX_BYTES >> 20} MB")
    text = _decode(data)
    if not text.strip():
        raise ModelIdError(f"{path}: not a {kind}: the file is empty")
    return text


def _decode(data: bytes) -> str:
    # Windows PowerShell redirects output as UTF-16, and older Windows editors save code page 1252.
    for marks, encoding in _MARKS:
        if data.startswith(marks):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def parse_json_object(text: str, path: Path, kind: str) -> dict[str, Any]:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged = dict(pairs)
        for key, value in pairs:
            if merged[key] is not value and merged[key] != value:
                raise ModelIdError(f"{path}: the key {key} appears twice, with different values")
        return merged

    try:
        document = json.loads(text, object_pairs_hook=without_conflicts)
    except (ValueError, RecursionError) as error:
        raise ModelIdError(f"{path}: not a {kind}: invalid JSON: {error}") from error
    if not isinstance(document, dict):
        raise ModelIdError(f"{path}: not a {kind}: expected a JSON object, found {shown(document)}")
    return document


def as_number(value: object) -> float | None:
    """The finite number that a value holds, also where it was typed as "0.8" or "80%"."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    text = str(value).strip()
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def shown(value: object) -> str:
    """A value as its file spells it, cut to fit in a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 40 else f"{text[:37]}..."


def closest(name: str, choices: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(choices), n=1, cutoff=0.8)), None)
