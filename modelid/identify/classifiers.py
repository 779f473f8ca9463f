"""From clues to the probability of every answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modelid.fields import NO_MODEL, PRECISIONS, SCALES
from modelid.identify.clues import Clues, Rows, class_rows, family_rows, scale_rows
from modelid.identify.trees import Trees

CLASS_FIELDS = ("domain", "architecture")
# Per ranker, the probability of each answer.
Probabilities = dict[str, dict[str, float]]


class Hunch(NamedTuple):
    """What the forests make of a trace's features, before the catalogue is heard."""

    classes: Probabilities
    size_correction: float
    size_spread: float


class Ballot(NamedTuple):
    """The answers that one ranker chooses between, with a row for each."""

    answers: Sequence[str]
    rows: Rows


def ballots(clues: Clues, hunch: Hunch) -> dict[str, Ballot]:
    by_class = {
        field: Ballot(list(forest), class_rows(clues, field, forest))
        for field, forest in hunch.classes.items()
    }
    return {
        **by_class,
        "scale": Ballot(SCALES, scale_rows(clues, hunch.size_correction, hunch.size_spread)),
        "precision": Ballot(PRECISIONS, clues.precision_rows),
        "family": Ballot(
            [p.name for p in clues.proposals], family_rows(clues, hunch.classes.get("domain", {}))
        ),
    }


def reconcile(scores: Probabilities, clues: Clues) -> Probabilities:
    """Make answers that exclude each other add up to at most 1. A family and its lineage can both hold."""
    result = dict(scores)
    if "family" in scores:
        result["family"] = {p.name: min(scores["family"][p.name], p.ceiling) for p in clues.proposals}
    is_model = 1.0
    for name in (*CLASS_FIELDS, "precision", "scale"):
        if name not in scores:
            continue
        total = sum(scores[name].values())
        # Every model has some scale, whereas its class may be one that was never fitted.
        factor = is_model / total if name == "scale" else 1 / max(total, 1)
        result[name] = {answer: p * factor for answer, p in scores[name].items()}
        is_model = min(is_model, 1 - result[name].get(NO_MODEL, 0))
    return {name: {} if name in clues.unshown else answers for name, answers in result.items()}


@dataclass(frozen=True)
class Classifiers:
    """Forests for `domain`, `architecture` and `size`, and rankers. A field without labels has none."""

    classes: Mapping[str, Sequence[str]]
    forests: Mapping[str, Trees]
    rankers: Mapping[str, Trees]

    def hunches(self, features: Rows) -> list[Hunch]:
        votes = {field: self.forests[field].leaves(features).mean(axis=1).tolist() for field in self.classes}
        sizes = (
            self.forests["size"].leaves(features)
            if "size" in self.forests
            else np.zeros((len(features), 1, 1))
        )
        means, spreads = sizes.mean(axis=(1, 2)).tolist(), sizes.std(axis=(1, 2)).tolist()
        return [
            Hunch(
                {
                    field: dict(zip(names, votes[field][row], strict=True))
                    for field, names in self.classes.items()
                },
                means[row],
                spreads[row],
            )
            for row in range(len(features))
        ]

    def probabilities(self, clues: Clues) -> Probabilities:
        [hunch] = self.hunches(clues.features[None])
        scores = {
            name: dict(zip(ballot.answers, self.rankers[name].probability(ballot.rows).tolist(), strict=True))
            for name, ballot in ballots(clues, hunch).items()
            if name in self.rankers
        }
        return reconcile(scores, clues)
