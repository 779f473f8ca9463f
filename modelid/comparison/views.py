"""A comparison as text, Markdown and HTML."""

from collections.abc import Iterator
from typing import Any

from modelid.comparison.record import Comparison
from modelid.comparison.timing import Change, PhaseChange
from modelid.explanation.markdown import notes_markdown, table_markdown
from modelid.explanation.terminal import table_lines
from modelid.explanation.wording import NOT_KNOWN, Table, milliseconds, part_name
from modelid.report.summary import Page
from modelid.support.text import markdown_text, printable

_NOISE = 0.005


def comparison_text(found: Comparison, page: Page | None = None) -> str:
    page = page or Page()
    lines = [*page.paragraph(f"{found.verdict}: {found.reason}", 2, "title", first=""), ""]
    lines += [printable(f"  {side}  {title}") for side, title in zip("AB", found.titles, strict=True)]
    if differences := _differences(found).rows:
        rows = [("", "A", "B"), *differences]
        keys, values = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines += ["", *(printable(f"  {key:{keys}}  {a:{values}}  {b}") for key, a, b in rows)]
    for own in found.timing:
        lines += ["", *page.paragraph(sentence(own), 0, "title"), *table_lines(_times(own), page)[1:]]
    return "\n".join(lines)


def comparison_markdown(found: Comparison) -> str:
    blocks = [
        f"# {_title(found)}",
        *map(markdown_text, _sentences(found)),
        "\n".join(
            f"- **{side}**: {markdown_text(title)}" for side, title in zip("AB", found.titles, strict=True)
        ),
        *map(table_markdown, _tables(found)),
        notes_markdown(_notes(found)),
    ]
    return "\n\n".join(filter(None, blocks))


def comparison_html(found: Comparison, *, is_page: bool = True) -> str:
    from modelid.explanation.html import render

    values = {
        "found": found,
        "sentences": _sentences(found),
        "tables": _tables(found),
        "notes": _notes(found),
    }
    return render("comparison.html", _title(found), is_page=is_page, **values)


def sentence(own: PhaseChange) -> str:
    """A phase's change in words, such as `Decode is 12% slower in B: 9.80 ms and 11.0 ms.`"""
    name, change = own.phase.capitalize(), own.whole.change or 0
    times = f"{milliseconds(own.whole.a_ms)} and {milliseconds(own.whole.b_ms)}"
    if own.unlike:
        return f"{name} ran unlike workloads ({'; '.join(own.unlike)}), so its times do not compare: {times}."
    if abs(change) < _NOISE:
        return f"{name} takes as long in B: {times}."
    causes = {**own.parts, "idle time": own.idle}
    most = max(causes, key=lambda key: (causes[key].b_ms - causes[key].a_ms) * change)
    amount = f"is {change:.0%} slower" if change > 0 else f"takes {-change:.0%} less time"
    return f"{name} {amount} in B: {times}. The largest change is in {part_name(most)}."


def _title(found: Comparison) -> str:
    return {"same": "The same model", "different": "Different models", "undecided": "Undecided"}[
        found.verdict
    ]


def _sentences(found: Comparison) -> list[str]:
    return [found.reason, *map(sentence, found.timing)]


def _tables(found: Comparison) -> list[Table]:
    return [*map(_times, found.timing), _differences(found)]


def _notes(found: Comparison) -> list[str]:
    return [f"{side}: {text}" for side, own in zip("AB", found.warnings, strict=True) for text in own]


def _differences(found: Comparison) -> Table:
    return Table(
        "Differences", ("", "A", "B"), [(k, _shown(a), _shown(b)) for k, a, b in found.differences], 3
    )


def _times(own: PhaseChange) -> Table:
    def rows() -> Iterator[tuple[str, Change]]:
        yield "whole pass", own.whole
        yield from ((part_name(key), change) for key, change in own.parts.items())
        yield "idle", own.idle

    def percent(change: Change) -> str:
        return NOT_KNOWN if own.unlike or change.change is None else f"{change.change:+.1%}"

    cells = [(label, *map(milliseconds, change), percent(change)) for label, change in rows()]
    return Table(f"The median pass of {own.phase}", ("", "A", "B", "change"), cells)


def _shown(value: Any) -> str:
    match value:
        case None:
            return NOT_KNOWN
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return f"{value:,}"
        case list():
            return ", ".join(map(_shown, value))
        case dict():
            return " ".join(filter(None, value.values()))
    return str(value)
