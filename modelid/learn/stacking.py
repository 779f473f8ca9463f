"""Fit the forests, then the rankers on what the forests say of folds that they did not see."""

from collections.abc import Sequence
from math import log10, nan

import numpy as np

from modelid.bundle.entries import nominal_params
from modelid.classify.classifiers import (
    CLASS_FIELDS,
    Classifiers,
    ForestOutput,
    Probabilities,
    answer_rows,
    reconcile,
)
from modelid.classify.features import feature_names
from modelid.classify.inputs import RANKER_COLUMNS, FeatureRows
from modelid.classify.trees import Trees
from modelid.learn.estimators import RankerData, fit_classes, fit_ranker, fit_size_forest
from modelid.learn.fitted import Progress
from modelid.learn.folds import Folds
from modelid.learn.samples import Sample


def fit_classifiers(
    samples: Sequence[Sample], folds: Folds, seed: int, progress: Progress
) -> tuple[Classifiers, list[Probabilities]]:
    """The classifiers of all samples, and each sample's probabilities from rankers of the other folds."""
    classifiers, forest_outputs = _fit_forests(samples, folds, seed, progress)
    rankers, scores = _fit_rankers(samples, forest_outputs, folds, seed, progress)
    held_out = [reconcile(score, sample.inputs) for score, sample in zip(scores, samples, strict=True)]
    return classifiers._replace(rankers=rankers), held_out


def _fit_forests(
    samples: Sequence[Sample], folds: Folds, seed: int, progress: Progress
) -> tuple[Classifiers, list[ForestOutput]]:
    features = np.stack([sample.inputs.features for sample in samples])
    _blur_habits(features, seed)
    groups = [sample.labels.group for sample in samples]
    classes, forests, linears, votes = {}, {}, {}, {}
    for field in CLASS_FIELDS:
        labels = [None if s.is_further else next(iter(s.right_answers(field)), None) for s in samples]
        if len(set(labels) - {None}) > 1:
            classes[field], forests[field], linears[field], held_out = fit_classes(
                features, labels, groups, folds, seed
            )
            votes[field] = held_out.tolist()
        progress("fitting forests", 0.17)
    # The forest learns how far the count of the visible weights is off, which carries over to new sizes.
    params = [0 if sample.is_further else nominal_params(sample.labels) for sample in samples]
    target = np.array(
        [log10(p) - s.inputs.log_estimate if p else nan for p, s in zip(params, samples, strict=True)]
    )
    sizes = np.zeros((len(samples), 2))
    if any(params):
        forests["size"], sizes = fit_size_forest(features, target, folds, seed)
    progress("fitting forests", 0.16)
    forest_outputs = [
        ForestOutput(
            {field: dict(zip(classes[field], votes[field][n], strict=True)) for field in classes}, *size
        )
        for n, size in enumerate(sizes.tolist())
    ]
    return Classifiers(classes, forests, {}, linears), forest_outputs


def _fit_rankers(
    samples: Sequence[Sample],
    forest_outputs: Sequence[ForestOutput],
    folds: Folds,
    seed: int,
    progress: Progress,
) -> tuple[dict[str, Trees], list[Probabilities]]:
    options = [answer_rows(s.inputs, output) for s, output in zip(samples, forest_outputs, strict=True)]
    rankers = {}
    scores: list[Probabilities] = [{} for _ in samples]
    for name in RANKER_COLUMNS:
        if name in options[0]:
            own = [by_ranker[name] for by_ranker in options]
            target = [
                int(answer in right) if right else -1
                for one, right in zip(own, (s.right_answers(name) for s in samples), strict=True)
                for answer in one.answers
            ]
            owner = np.repeat(np.arange(len(own)), [len(one.answers) for one in own])
            data = RankerData(np.concatenate([one.rows for one in own]), np.array(target, np.int8), owner)
            _blur_rarity(name, data, seed)
            if fitted := fit_ranker(name, data, folds[owner], seed):
                rankers[name], held_out = fitted[0], iter(fitted[1].tolist())
                for score, one in zip(scores, own, strict=True):
                    score[name] = {answer: next(held_out) for answer in one.answers}
        progress("fitting rankers", 0.5 / len(RANKER_COLUMNS))
    return rankers, scores


def _blur_habits(features: FeatureRows, seed: int) -> None:
    """Flip some of the `habit` features at random, in place.

    Such ops differ between implementations, and the code around any model may run them.
    """
    columns = [
        n for n, name in enumerate(feature_names()) if name.startswith("habit.") and features[:, n].any()
    ]
    draws = np.random.default_rng(seed).random((len(features), len(columns)))
    features[:, columns] = np.where(features[:, columns], draws > 0.15, draws < 0.04)


def _blur_rarity(ranker: str, data: RankerData, seed: int) -> None:
    """Add noise to the rarity columns, in place.

    Each entry that a later release adds shifts it, so no ranker may hang on its exact value.
    """
    columns = [n for n, name in enumerate(RANKER_COLUMNS[ranker]) if name.endswith("rarity")]
    noise = np.random.default_rng(seed).lognormal(0, 0.1, data.sample.max(initial=0) + 1)
    data.rows[:, columns] *= noise[data.sample, None]
