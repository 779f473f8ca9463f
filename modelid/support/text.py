"""Keep users' text as text in terminals, Markdown and CSV, and count things in words."""

import re
from collections.abc import Iterable

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


def printable(text: str) -> str:
    """One line in which control and invisible characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def markdown_text(text: str) -> str:
    """Text that Markdown renders literally, in a sentence or in a table cell."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def csv_text(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def listed(parts: Iterable[str], conjunction: str = "and") -> str:
    """The parts in words, such as `a, b and c`."""
    *others, last = [*parts] or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
