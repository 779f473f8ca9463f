"""Whether a user's classes can be learnt, and how their traces are kept apart when they are scored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from modelid.fields import FIELDS, NO_DOMAIN, NO_MODEL, SCALES
from modelid.learn.corpus import Capture, Labels
from modelid.learn.labels import Remark
from modelid.learn.scoring import true_label

# With one trace left out, a class of two would be fitted on a single example.
FEWEST_TRACES = 3
# Scale and precision have fixed values, which are ranked by rules that hold for them all.
_OPEN_FIELDS = ("model", "architecture")
_MODEL_FIELDS = (*_OPEN_FIELDS, "scale")


def check_classes(rows: Mapping[int, Labels], base: Sequence[Labels]) -> tuple[list[Remark], list[Remark]]:
    """The problems that rule out a fit, and warnings."""
    problems = [
        Remark(
            tuple(numbers),
            f"too few examples to calibrate the new {field} {name!r}: "
            f"it has {len(numbers)} and needs {FEWEST_TRACES}, better 5; add traces, or check the spelling",
        )
        for (field, name), numbers in _new_classes(rows, base, _OPEN_FIELDS).items()
        if len(numbers) < FEWEST_TRACES
    ]
    if base:
        return problems, []
    more, warnings = _check_alone(rows)
    return problems + more, warnings


def _check_alone(rows: Mapping[int, Labels]) -> tuple[list[Remark], list[Remark]]:
    """The problems and the warnings of a fit without the base.

    Without the base, the user's classes have only each other to be told from.
    """
    values = {field: {true_label(field, labels) for labels in rows.values()} - {None} for field in FIELDS}
    telling = [field for field in _MODEL_FIELDS if values[field]] or ["precision"]
    if all(len(values[field]) < 2 for field in telling):
        only = ", ".join(name for field in telling for name in values[field] if name)
        text = f"one class only ({only}), and nothing to tell it from; label another model, or drop --no-base"
        return [Remark(tuple(rows), text)], []
    # A family is matched by its shapes, so one is enough, whereas a forest needs two classes.
    has_family = any(labels.family for labels in rows.values())
    needed = {"model": 1 if has_family else 2, "architecture": 2}
    return [], [
        Remark(
            (), f"{field} has {'one class only' if values[field] else 'no labels'}, so it cannot be learnt"
        )
        for field in FIELDS
        if len(values[field]) < needed.get(field, 1)
    ]


def split_groups(own: Sequence[Capture], base: Sequence[Labels]) -> tuple[list[Capture], list[str]]:
    """The captures with the groups that folds must keep whole, and the classes split by trace instead.

    A new class with a single model has no other to be fitted on, so each of its traces is a group.
    """
    rows = {position: capture.labels for position, capture in enumerate(own)}
    lone = {
        name: positions
        for name, positions in _new_classes(rows, base, _MODEL_FIELDS).items()
        if len({rows[position].group for position in positions}) == 1
    }
    by_trace = {position for positions in lone.values() for position in positions}
    base_groups = {labels.group for labels in base}
    # A user's Llama joins the corpus's, along with every trace that the user grouped with it.
    joined = {labels.group: labels.lineage for labels in rows.values() if labels.lineage in base_groups}
    captures = []
    for position, labels in rows.items():
        group = (
            f"{labels.group} #{position}" if position in by_trace else joined.get(labels.group, labels.group)
        )
        # Alone, the user's domains need something to be told from: the families that have none.
        domain = labels.domain or (NO_DOMAIN if labels.family and not base else None)
        captures.append(
            Capture(msgspec.structs.replace(labels, group=group, domain=domain), own[position].trace)
        )
    return captures, [f"{field} {name}" for field, name in sorted(lone, key=lambda c: FIELDS.index(c[0]))]


def _new_classes(
    rows: Mapping[int, Labels], base: Sequence[Labels], fields: Sequence[str]
) -> dict[tuple[str, str], list[int]]:
    """The rows of each (field, name) that the base corpus lacks."""
    known: dict[str, set[str | None]] = {
        "model": {name for own in base for name in (own.family, own.lineage, own.domain)},
        "architecture": {labels.architecture for labels in base},
        "scale": set(SCALES if base else ()),
    }
    classes = defaultdict(list)
    for number, labels in rows.items():
        for field in fields:
            name = true_label(field, labels)
            if name and name not in known[field] and (name != NO_MODEL or field == "model"):
                classes[field, name].append(number)
    return classes
