"""Search a name for hundreds of regular expressions, in a time that does not grow with their number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

_KEY_LENGTH = 3
_ZEROS = str.maketrans(dict.fromkeys("123456789", "0"))
_MOST_FORMS = 1 << 10


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


class Patterns:
    """A list of patterns, each compiled and tried only where a name holds one of its literals.

    Compiling them all would take longer than the rest of a prediction.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = tuple(patterns)
        self._by_key: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)
        for number, pattern in enumerate(self._patterns):
            for literal in _literals(pattern):
                form = _form(literal)
                self._by_key[form[-_KEY_LENGTH:] * (len(form) >= _KEY_LENGTH)].append((number, literal, form))
        # Where a trace has thousands of names, most differ only in their numbers.
        self._literals_in = lru_cache(_MOST_FORMS)(self._look_up)

    def found_in(self, name: str) -> Iterator[int]:
        """The positions in the list of the patterns that the name holds, ascending."""
        tried = None
        for number, literal, _ in self._literals_in(_form(name)):
            if number != tried and literal in name:
                tried = number
                if compiled(self._patterns[number]).search(name):
                    yield number

    def _look_up(self, form: str) -> list[tuple[int, str, str]]:
        """The literals that names of this form may hold, in the order of their patterns."""
        keys = self._by_key.keys() & _keys_in(form)
        return sorted(each for key in keys for each in self._by_key[key] if each[2] in form)


@lru_cache(maxsize=1)
def _form(text: str) -> str:
    """The text with a zero for each digit. A name is searched for several lists in turn."""
    return text.translate(_ZEROS)


@lru_cache(maxsize=1)
def _keys_in(form: str) -> set[str]:
    """The last is empty, which is the key of short literals."""
    return {form[start : start + _KEY_LENGTH] for start in range(len(form) + 1)}


def _literals(pattern: str) -> list[str]:
    """For each alternative of a pattern, the longest text that a name must hold to match it."""
    text = re.sub(r"\\.|\[.*?\]", ".", pattern)
    while "(" in text:
        text = re.sub(r"\([^()]*\)", ".", text)
    text = re.sub(r"[^|]?[?*]|[^|]\{.*?\}|[+^$]", ".", text)
    return [max(each.split("."), key=len) for each in text.split("|")]
