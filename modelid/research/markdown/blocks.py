"""Paragraphs, list items, tables and figures."""

import re
import textwrap
from typing import Any

from modelid.research.rounding import rounded_up
from modelid.research.sourced import Sourced
from modelid.support.text import markdown_text

_WIDTH = 80
_GLUE = "\0"  # joins words for wrapping; `printable` lets no real one through
# At the start of a line, these words would begin a heading, a list or a rule.
_BLOCK_MARKER = re.compile(r" (?=(?:#+|[-+=]+|\d+[.)])(?: |$))")


def wrap(text: str, marker: str = "") -> str:
    text = _BLOCK_MARKER.sub(_GLUE, text)
    indent = " " * len(marker)
    lines = textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=marker,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace(_GLUE, " ")


def item(text: str, label: str | None = None) -> str:
    return wrap(f"**{label}**: {text}" if label else re.sub(r"^(\d*)([#+.)-])", r"\1\\\2", text), "- ")


def prose(text: str) -> str:
    """Escaped text, in which a price keeps its plain dollar sign."""
    return re.sub(r"\\\$(?=\d)", "$", markdown_text(text))


def with_basis(figure: Sourced[Any]) -> str:
    return f"({figure.basis}: {markdown_text(figure.source)})"


def stated(figure: Sourced[str] | None) -> str:
    return f"{markdown_text(figure.value)} {with_basis(figure)}" if figure else "unknown"


def _decimals(number: float, digits: int) -> str:
    return f"{rounded_up(number, digits):,.{digits}f}"


def gib(size: float) -> str:
    return f"{_decimals(size, 2 if size < 10 else 1)} GiB"


def usd(amount: float) -> str:
    digits = 2 if amount >= 0.1 or not amount else 3 if amount >= 0.001 else 5
    return f"${_decimals(amount, digits)}"
