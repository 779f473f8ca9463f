"""Read one file of eval results, whose content tells its format."""

import io
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from modelid.errors import ModelIdError
from modelid.routing.formats.bfcl_leaderboard import find_leaderboard_header, read_leaderboard
from modelid.routing.formats.bfcl_scores import is_bfcl_scores, read_bfcl_scores
from modelid.routing.formats.exocortex_profile import read_profile
from modelid.routing.formats.inspect_log import is_inspect, opening_of_archive, opening_of_log, read_inspect
from modelid.routing.formats.lm_eval import is_lm_eval, read_lm_eval
from modelid.routing.formats.tasks import TaskMap
from modelid.routing.profiles.profile import Profile
from modelid.routing.section import NotAnEvalError, Section
from modelid.support.files import STANDARD_STREAM, standard_input
from modelid.support.user_files import MAX_TEXT_BYTES, decode, parse_json_object

_FORMATS = (
    "expected the results of lm-evaluation-harness, an Inspect log, a score file or leaderboard of BFCL, "
    "or an Exocortex profile with its model_id"
)
# Enough for the header of an Inspect log, whose samples may fill gigabytes.
_OPENING_BYTES = 2 << 20
_BFCL_REPLIES = re.compile(r'\s*\{"id": "[^"]*", "result":')

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_FENCE = re.compile(r"\A```\w*$|^```\s*\Z", re.MULTILINE)
_COMMENT = re.compile(rf"{_STRING}|(?://|#)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")


def read_eval_file(path: Path, task_map: TaskMap) -> Sequence[Profile]:
    """The profiles in a file: one, or a leaderboard's many. The path `-` is stdin."""
    try:
        with nullcontext(standard_input()) if str(path) == STANDARD_STREAM else path.open("rb") as stream:
            return _read(path, stream, task_map)
    except OSError as error:
        raise ModelIdError(f"{path}: cannot read the file: {error.strerror or error}") from error


def _read(path: Path, stream: IO[bytes], task_map: TaskMap) -> Sequence[Profile]:
    content = stream.read(_OPENING_BYTES)
    if content.startswith(b"PK\3\4"):
        archive = stream if stream.seekable() else io.BytesIO(content + stream.read())
        return [_from_json(Section(path, "", opening_of_archive(path, archive)), task_map)]
    # Cut between lines, or the last character may be broken.
    opening = opening_of_log(decode(content.rpartition(b"\n")[0])) if len(content) == _OPENING_BYTES else None
    if opening:
        return [_from_json(Section(path, "", opening), task_map)]

    content += stream.read(MAX_TEXT_BYTES + 1 - len(content))
    is_whole = len(content) <= MAX_TEXT_BYTES
    text = decode(content)
    text = _FENCE.sub("", text) if text.startswith("```") else text
    if is_bfcl_scores(text):
        return [task_map.profile_of(read_bfcl_scores(path, text, is_whole))]
    if _BFCL_REPLIES.match(text):
        raise NotAnEvalError(path, "it holds BFCL's replies; give the score file that `bfcl evaluate` writes")
    if opening := opening_of_log(text):
        return [_from_json(Section(path, "", opening), task_map)]
    if not is_whole:
        raise NotAnEvalError(path, f"it is over {MAX_TEXT_BYTES >> 20} MiB, and is no Inspect log")
    if not text.lstrip().startswith("{") and (header := find_leaderboard_header(text)):
        return [task_map.profile_of(run) for run in read_leaderboard(path, text, header)]
    values, notes = _parse_leniently(path, text)
    profile = _from_json(Section(path, "", values), task_map)
    return [replace(profile, notes=(*notes, *profile.notes)) if notes else profile]


def _from_json(root: Section, task_map: TaskMap) -> Profile:
    if is_inspect(root):
        return task_map.profile_of(read_inspect(root))
    if is_lm_eval(root) and "raw_metrics" not in root.values:
        return task_map.profile_of(read_lm_eval(root))
    if "model_id" in root.values:
        return read_profile(root)
    raise NotAnEvalError(root.path, _FORMATS)


def _parse_leniently(path: Path, text: str) -> tuple[dict[str, Any], list[str]]:
    """A JSON object, and a warning if it had the comments or trailing commas that people type."""
    try:
        return parse_json_object(text), []
    except ModelIdError:
        strict = _TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))
    try:
        values = parse_json_object(strict if strict.strip() else text)
    except ModelIdError as error:
        if strict.lstrip()[:1] in ("{", ""):
            raise ModelIdError(f"{path}: {error}") from error
        raise NotAnEvalError(path, str(error) if strict.lstrip().startswith("[") else _FORMATS) from error
    position = next(n for n, (kept, typed) in enumerate(zip(strict, text, strict=True)) if kept != typed)
    line, what = text.count("\n", 0, position) + 1, "trailing comma" if text[position] == "," else "comment"
    return values, [f"line {line} has a {what}, which is ignored here but is not valid JSON"]


def _blanked(found: re.Match[str]) -> str:
    """A string as it is, and anything else as spaces, so that errors still give the right line and column."""
    return found[1] or re.sub(r"[^\n]", " ", found[0])
