"""Score any bundle on labelled traces. Needs neither scikit-learn nor mlflow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from modelid.bundle.captures import Capture
from modelid.bundle.storage import read_given, read_own_captures
from modelid.catalog import Checkpoint
from modelid.catalog.store import shipped_catalog
from modelid.classify.decision import Choice
from modelid.fields import UNKNOWN
from modelid.identify.predictor import Predictor
from modelid.learn.labels import Example
from modelid.learn.scoring import (
    FieldOutcome,
    Figures,
    Relatives,
    confusion_records,
    judge,
    reliability,
    summarize,
)
from modelid.report.result import Identification
from modelid.trace import Trace


class Miss(NamedTuple):
    """A field that was answered wrongly, or not at all."""

    row: int
    path: str
    field: str
    label: str
    verdict: str
    answer: str
    guess: str | None
    confidence: float
    reason: str | None


@dataclass(frozen=True)
class Evaluation:
    traces: int
    outcomes: list[FieldOutcome]
    misses: list[Miss]

    @property
    def figures(self) -> dict[str, Figures]:
        return summarize(self.outcomes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "traces": self.traces,
            "fields": msgspec.to_builtins(self.figures),
            "misses": [miss._asdict() for miss in self.misses],
            "confusion": confusion_records(self.outcomes),
            "reliability": {
                field: [
                    {"confidence": round(confidence, 4), "right": round(right, 4), "guesses": count}
                    for confidence, right, count in reliability(o for o in self.outcomes if o.field == field)
                ]
                for field in self.figures
            },
        }


def known_names(predictor: Predictor) -> list[Checkpoint]:
    """The entries whose spelling labels should take, so that `kestrel` is the bundle's `Kestrel`."""
    bundle = predictor._bundle
    entries = bundle.matcher.catalog
    return list(entries) if bundle.manifest.public_catalog else [*shipped_catalog(), *entries]


def judge_answers(found: Identification, capture: Capture, relatives: Relatives) -> Iterator[FieldOutcome]:
    """An outcome for each field that the capture has a label for."""
    labels, condensed = capture.labels, not capture.trace.has_counts
    for field, answer in found.answers.items():
        choice = Choice(answer.guess, answer.confidence, answer.value != UNKNOWN)
        if outcome := judge(field, choice, labels, relatives.within(labels), condensed=condensed):
            yield outcome


def evaluate(predictor: Predictor, examples: Sequence[Example]) -> Evaluation:
    outcomes, misses, relatives = [], [], Relatives(known_names(predictor))
    for row, path, capture in examples:
        found = predictor.identify(capture.trace)
        for outcome in judge_answers(found, capture, relatives):
            outcomes.append(outcome)
            if outcome.verdict != "right":
                answer = found.answers[outcome.field]
                shown = (answer.value, answer.guess, answer.confidence, answer.reason)
                misses.append(Miss(row, path, outcome.field, outcome.truth, outcome.verdict, *shown))
    return Evaluation(len(examples), outcomes, misses)


def count_fitted_on(predictor: Predictor, examples: Sequence[Example]) -> int:
    """How many of the traces have the very ops, or else kernels, of one that the bundle was fitted on."""
    kept = read_own_captures(predictor.bundle_path, read_given(predictor.bundle_path))
    known = {_calls(capture.trace) for capture in kept}
    return sum(_calls(example.capture.trace) in known for example in examples)


def _calls(trace: Trace) -> frozenset[object]:
    return frozenset(trace.rows or ((name, use.calls) for name, use in trace.kernels.items()))
