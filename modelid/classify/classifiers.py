"""From inputs to the probability of every answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from modelid.classify.features import feature_names
from modelid.classify.inputs import (
    RANKER_COLUMNS,
    ClassifierInputs,
    FeatureRows,
    class_rows,
    family_rows,
    scale_rows,
)
from modelid.classify.linear import Linear, blend
from modelid.classify.trees import Trees
from modelid.fields import NO_MODEL, PRECISIONS, SCALES
from modelid.support.array_files import Arrays, prefixed, within

CLASS_FIELDS = ("domain", "architecture")
_EVEN_ODDS = 0.5
# Per ranker, the probability of each answer.
Probabilities = dict[str, dict[str, float]]


class ForestOutput(NamedTuple):
    """The forests' output for a trace's features, without the catalogue."""

    classes: Probabilities
    size_correction: float
    size_spread: float


class AnswerRows(NamedTuple):
    """The answers that one ranker chooses between, with a row for each."""

    answers: Sequence[str]
    rows: FeatureRows


def answer_rows(inputs: ClassifierInputs, forest_output: ForestOutput) -> dict[str, AnswerRows]:
    by_class = {
        field: AnswerRows(list(forest), class_rows(inputs, field, forest))
        for field, forest in forest_output.classes.items()
    }
    return {
        **by_class,
        "scale": AnswerRows(
            SCALES, scale_rows(inputs, forest_output.size_correction, forest_output.size_spread)
        ),
        "precision": AnswerRows(PRECISIONS, inputs.precision_rows),
        "family": AnswerRows(
            [p.name for p in inputs.proposals], family_rows(inputs, forest_output.classes.get("domain", {}))
        ),
    }


def reconcile(scores: Probabilities, inputs: ClassifierInputs) -> Probabilities:
    """Make answers that exclude each other add up to at most 1. A family and its lineage can both hold."""

    def capped(answer: str, probability: float) -> float:
        return min(probability, _EVEN_ODDS) if answer in inputs.unproven else probability

    result = dict(scores)
    if "family" in scores:
        result["family"] = {
            p.name: capped(p.name, min(scores["family"][p.name], p.ceiling)) for p in inputs.proposals
        }
    is_model = 1.0
    for name in (*CLASS_FIELDS, "precision", "scale"):
        if name not in scores:
            continue
        answers = dict(scores[name])
        if NO_MODEL in answers:
            # A user's model without a domain teaches no classifier that it is a model at all.
            answers[NO_MODEL] *= max(1 - inputs.scale_votes.taught, 0)
        if inputs.by_mixers == "Hybrid" and "Hybrid" in answers:
            # Blocks that attend among blocks with another mixer are a hybrid by definition.
            for part in answers.keys() & {"SSM", "Transformer"}:
                answers |= {"Hybrid": answers["Hybrid"] + answers[part], part: 0}
        total = sum(answers.values())
        # Every model has some scale, whereas its class may be one that was never fitted.
        factor = is_model / total if name == "scale" else 1 / max(total, 1)
        result[name] = {answer: capped(answer, p * factor) for answer, p in answers.items()}
        is_model = min(is_model, 1 - result[name].get(NO_MODEL, 0))
    if inputs.without_shapes:
        _lift_domains(result, inputs)
    return {name: {} if name in inputs.without_evidence else answers for name, answers in result.items()}


def _lift_domains(probabilities: Probabilities, inputs: ClassifierInputs) -> None:
    """A domain is at least as likely as one of its families."""
    domains, families = probabilities.get("domain", {}), probabilities.get("family", {})
    for proposal in inputs.proposals:
        if proposal.domain in domains:
            domains[proposal.domain] = max(domains[proposal.domain], families.get(proposal.name, 0))


class Classifiers(NamedTuple):
    """Forests for `domain`, `architecture` and `size`, and rankers. A field without labels has none.

    A forest of classes may have a logistic regression beside it, whose output is blended with its own.
    """

    classes: Mapping[str, tuple[str, ...]]
    forests: Mapping[str, Trees]
    rankers: Mapping[str, Trees]
    linears: Mapping[str, Linear]

    def arrays(self) -> Arrays:
        arrays: Arrays = {}
        for group, members in (("forest", self.forests), ("ranker", self.rankers), ("linear", self.linears)):
            for name, member in members.items():
                arrays |= prefixed(f"{group}.{name}", member._asdict())
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Arrays, classes: Mapping[str, tuple[str, ...]], rankers: Iterable[str]
    ) -> "Classifiers":
        """The stored classifiers. Raises ValueError or KeyError where an array is malformed or missing."""
        inputs, outputs = len(feature_names()), {field: len(names) for field, names in classes.items()}
        if within("forest.size", arrays):
            outputs["size"] = 1
        return cls(
            classes,
            {
                name: Trees.from_arrays(within(f"forest.{name}", arrays), inputs, n)
                for name, n in outputs.items()
            },
            {
                name: Trees.from_arrays(within(f"ranker.{name}", arrays), len(RANKER_COLUMNS[name]), 1)
                for name in rankers
            },
            {
                name: Linear.from_arrays(stored, inputs, outputs[name])
                for name in classes
                if (stored := within(f"linear.{name}", arrays))
            },
        )

    def _votes(self, field: str, features: FeatureRows) -> list[list[float]]:
        votes = self.forests[field].leaves(features).mean(axis=1)
        if field in self.linears:
            votes = blend(votes, self.linears[field].probabilities(features))
        return list(votes.tolist())

    def forest_outputs(self, features: FeatureRows) -> list[ForestOutput]:
        votes = {field: self._votes(field, features) for field in self.classes}
        sizes = (
            self.forests["size"].leaves(features)
            if "size" in self.forests
            else np.zeros((len(features), 1, 1))
        )
        means, spreads = sizes.mean(axis=(1, 2)).tolist(), sizes.std(axis=(1, 2)).tolist()
        return [
            ForestOutput(
                {
                    field: dict(zip(names, votes[field][row], strict=True))
                    for field, names in self.classes.items()
                },
                means[row],
                spreads[row],
            )
            for row in range(len(features))
        ]

    def scores(self, inputs: ClassifierInputs) -> Probabilities:
        """Each ranker's probability for each of its answers, before they are reconciled."""
        [forest_output] = self.forest_outputs(inputs.features[None])
        return {
            name: dict(
                zip(options.answers, self.rankers[name].probability(options.rows).tolist(), strict=True)
            )
            for name, options in answer_rows(inputs, forest_output).items()
            if name in self.rankers
        }

    def probabilities(self, inputs: ClassifierInputs) -> Probabilities:
        return reconcile(self.scores(inputs), inputs)
