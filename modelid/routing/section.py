"""The objects of an eval file or a weights file, read with errors that name the key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelid.errors import ModelIdError
from modelid.routing.spellings import as_name, as_number
from modelid.support.user_files import shown

_BLANK = re.compile(r"n/?a|none|null|skipped|tbd|unknown|not (run|measured|tested)|[-–?]*", re.IGNORECASE)


class NotAnEvalError(ModelIdError):
    """A sound file of some other kind."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: not an eval result: {cause}")


@dataclass(frozen=True)
class Section:
    """A JSON object with its file and its place in it, such as `raw_metrics.bst.`."""

    path: Path
    place: str
    values: Mapping[str, Any]

    def error(self, key: str, expected: str) -> ModelIdError:
        return ModelIdError(
            f"{self.path}: {self.place}{key} is {shown(self.values.get(key))}; expected {expected}"
        )

    def section(self, key: str) -> "Section":
        value = self.values.get(key)
        if value is not None and not isinstance(value, dict):
            raise self.error(key, "an object")
        return Section(self.path, f"{self.place}{key}.", value or {})

    def number(self, key: str, low: float, high: float, expected: str) -> float | None:
        """The number under a key, or None if there is none. One out of range is an error."""
        if self.values.get(key) is None or self.is_blank(key):
            return None
        number = as_number(self.values[key])
        if number is None or not low <= number <= high:
            raise self.error(key, expected)
        return number

    def is_blank(self, key: str) -> bool:
        """Whether the value is a word for "not measured"."""
        value = self.values.get(key)
        return isinstance(value, str) and bool(_BLANK.fullmatch(value.strip()))

    def count(self, key: str, low: int = 0, high: int = 10**9) -> int | None:
        """The whole number under a key, or None if there is none."""
        expected = f"a whole number from {low} to {high}"
        number = self.number(key, low, high, expected)
        if number is not None and not number.is_integer():
            raise self.error(key, expected)
        return None if number is None else int(number)

    def name(self, key: str) -> str:
        """The text under a key, which must not be empty."""
        value = self.values.get(key)
        if not isinstance(value, str) or not value.strip():
            raise self.error(key, "a name")
        return value.strip()

    def sections(self, key: str) -> list["Section"]:
        """The objects in the list under a key."""
        value = self.values.get(key) or []
        if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
            raise self.error(key, "a list of objects")
        return [Section(self.path, f"{self.place}{key}[{n}].", entry) for n, entry in enumerate(value)]

    def names(self, key: str) -> tuple[str, ...]:
        """The distinct names in the list under a key, as the runner spells them."""
        value = self.values.get(key) or []
        if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
            raise self.error(key, "a list of names")
        return tuple(dict.fromkeys(map(as_name, value)))
