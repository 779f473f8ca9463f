"""Confusion matrices, reliability diagrams and risk-coverage curves, as PNG bytes."""

import io
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# A bare Figure needs no display and leaves pyplot's state alone.
from matplotlib.figure import Figure

from modelid.fields import FIELDS, SCALE_RANGE_DASH, SCALES, UNKNOWN
from modelid.learn.scoring import FieldOutcome, confusion, reliability

_MOST_CLASSES = 24
_OTHER, _WITHHELD, _RIGHT_RANGE, _WRONG_RANGE = "(other)", "(unknown)", "(right range)", "(wrong range)"


def confusion_matrix(field: str, outcomes: Sequence[FieldOutcome]) -> bytes:
    """Counts, shaded by their share of the row. Rare classes are pooled."""
    counts = _pooled(field, [outcome for outcome in outcomes if outcome.field == field])
    truths = sorted({truth for truth, _ in counts}, key=_order)
    answers = truths + sorted({answer for _, answer in counts}.difference(truths), key=_order)
    matrix = np.array([[counts[truth, answer] for answer in answers] for truth in truths])
    shares = matrix / matrix.sum(axis=1, keepdims=True)
    figure = Figure((2.8 + 0.42 * len(answers), 2.2 + 0.34 * len(truths)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in zip(*matrix.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, matrix[row, column], ha="center", va="center", fontsize=7, color=colour)
    axes.set_xticks(range(len(answers)), answers, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(truths)), truths)
    axes.set(title=f"{field}, held out", xlabel="answer", ylabel="label")
    return _png(figure)


def reliability_diagram(outcomes: Sequence[FieldOutcome]) -> bytes:
    """Per field, how often the guesses of each confidence are right."""
    figure, panels = _panels(outcomes)
    for field, axes in panels.items():
        axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", linewidth=1)
        bins = reliability(outcome for outcome in outcomes if outcome.field == field)
        axes.plot([confidence for confidence, *_ in bins], [right for _, right, _ in bins], marker="o")
        for confidence, right, count in bins:
            axes.annotate(count, (confidence, right), (4, -9), textcoords="offset points", fontsize=6)
        axes.set(xlim=(0, 1.15), ylim=(-0.06, 1.04), xlabel="confidence")
    figure.supylabel("share right", fontsize=10)
    figure.suptitle("Reliability on held-out samples, with the guesses in each bin", fontsize=11)
    return _png(figure)


def risk_coverage(held_out: Mapping[str, Sequence[FieldOutcome]]) -> bytes:
    """Per field and set of samples, the error among the most confident guesses as more are given."""
    figure, panels = _panels([outcome for outcomes in held_out.values() for outcome in outcomes])
    for field, axes in panels.items():
        for name, outcomes in held_out.items():
            labelled = [outcome for outcome in outcomes if outcome.field == field]
            guesses = [outcome for outcome in labelled if outcome.choice.guess and outcome.checkable]
            guesses.sort(key=lambda outcome: -outcome.choice.confidence)
            given = np.arange(1, len(guesses) + 1)
            coverage, risk = (
                given / max(len(labelled), 1),
                np.cumsum([not o.correct for o in guesses]) / given,
            )
            answered = sum(outcome.choice.answered for outcome in guesses)
            axes.plot(coverage, risk, label=name, marker="o", markevery=[answered - 1] if answered else [])
        axes.set(xlim=(0, 1.03), xlabel="share answered")
        axes.set_ylim(bottom=0)
    next(iter(panels.values())).legend(fontsize=8)
    figure.supylabel("share of answers wrong", fontsize=10)
    figure.suptitle(
        "Risk and coverage on held-out samples; a dot is the share that the bundle answers", fontsize=11
    )
    return _png(figure)


def _pooled(field: str, outcomes: Sequence[FieldOutcome]) -> Counter[tuple[str, str]]:
    """How often each label got each answer.

    A range of scales, and a name outside the most frequent ones, each go under one heading.
    """
    frequency = Counter(outcome.truth for outcome in outcomes)
    frequency.update(o.choice.guess for o in outcomes if o.choice.answered and o.choice.guess)
    kept = set(frequency) if field == "scale" else {name for name, _ in frequency.most_common(_MOST_CLASSES)}
    counts: Counter[tuple[str, str]] = Counter()
    for correct in (True, False):
        for (truth, answer), count in confusion(o for o in outcomes if o.correct == correct).items():
            if SCALE_RANGE_DASH in answer:
                heading = _RIGHT_RANGE if correct else _WRONG_RANGE
            else:
                heading = _WITHHELD if answer == UNKNOWN else answer if answer in kept else _OTHER
            counts[truth if truth in kept else _OTHER, heading] += count
    return counts


def _order(name: str) -> tuple[bool, int, str]:
    return name.startswith("("), SCALES.index(name) if name in SCALES else len(SCALES), name.lower()


def _panels(outcomes: Sequence[FieldOutcome]) -> tuple[Any, dict[str, Any]]:
    present = {outcome.field for outcome in outcomes}
    fields = [field for field in FIELDS if field in present]
    figure = Figure((max(7, 3 * len(fields)), 3.4), layout="constrained")
    panels = dict(zip(fields, figure.subplots(1, len(fields), squeeze=False)[0], strict=True))
    for field, axes in panels.items():
        axes.set_title(field, fontsize=10)
        axes.grid(alpha=0.25)
    return figure, panels


def _png(figure: Any) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        # The font lacks some scripts. confusion.json has such names in full.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="png", dpi=100, metadata={"Software": None})
    return image.getvalue()
