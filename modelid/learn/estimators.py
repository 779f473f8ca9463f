"""Fit the forests and the rankers, each also fold by fold, so that every sample gets a held-out output."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, HistGradientBoostingClassifier

from modelid.identify.clues import RANKER_COLUMNS, Rows
from modelid.identify.trees import Trees
from modelid.learn.export import export_booster, export_forest

FOLDS = 5
Folds = NDArray[np.intp]


def assign_folds(groups: Sequence[str], strata: Sequence[str], seed: int) -> Folds:
    """A fold per sample. A group stays whole, and the groups of one stratum are spread over the folds."""
    sizes = Counter(groups)
    stratum_of = {
        group: stratum
        for (group, stratum), _ in Counter(zip(groups, strata, strict=True)).most_common()[::-1]
    }
    order = sorted(sizes)
    Random(seed).shuffle(order)
    load: Counter[tuple[str, int]] = Counter()
    fold_of = {}
    for group in sorted(order, key=lambda group: -sizes[group].bit_length()):
        stratum = stratum_of[group]
        fold_of[group] = fold = min(range(FOLDS), key=lambda fold: (load[stratum, fold], load["", fold]))
        load.update({(stratum, fold): sizes[group], ("", fold): sizes[group]})
    return np.array([fold_of[group] for group in groups], np.intp)


def _forest(regression: bool, seed: int, samples: int) -> Any:
    # The cap on leaves bounds the bundle's size.
    settings = {"n_estimators": 100, "max_leaf_nodes": 600, "min_samples_leaf": 2, "random_state": seed}
    jobs = -1 if samples > 3000 else 1
    if regression:
        return ExtraTreesRegressor(max_features=0.25, n_jobs=jobs, **settings)
    return ExtraTreesClassifier(max_features=0.12, n_jobs=jobs, **settings)


def fit_class_forest(
    features: Rows, labels: Sequence[str | None], folds: Folds, seed: int
) -> tuple[list[str], Trees, NDArray[np.float64]]:
    """The classes, the forest, and each sample's probabilities from a forest that never saw its fold."""
    counts = Counter(label for label in labels if label)
    classes = sorted(counts)
    target = np.array([classes.index(label) if label else -1 for label in labels])
    # Halfway between the corpus's mix of classes, which is arbitrary, and an even one.
    weight = np.array([counts[label] ** -0.5 if label else 0 for label in labels])
    held_out = np.zeros((len(labels), len(classes)))
    for fold in np.unique(folds):
        if (train := (target >= 0) & (folds != fold)).any():
            forest = _forest(False, seed, len(labels)).fit(features[train], target[train], weight[train])
            votes = forest.set_params(n_jobs=1).predict_proba(features[folds == fold])
            held_out[np.ix_(folds == fold, forest.classes_)] = votes
    known = target >= 0
    forest = _forest(False, seed, len(labels)).fit(features[known], target[known], weight[known])
    return classes, export_forest(forest, features), held_out


def fit_size_forest(
    features: Rows, target: NDArray[np.float64], folds: Folds, seed: int
) -> tuple[Trees, NDArray[np.float64]]:
    """The forest, and each sample's held-out mean and spread over its trees. NaN marks no label."""
    known = ~np.isnan(target)
    held_out = np.zeros((len(target), 2))
    for fold in np.unique(folds):
        if (train := known & (folds != fold)).any():
            forest = _forest(True, seed, len(target)).fit(features[train], target[train])
            each = np.array([tree.predict(features[folds == fold]) for tree in forest.estimators_])
            held_out[folds == fold] = np.stack([each.mean(axis=0), each.std(axis=0)], axis=1)
    return export_forest(
        _forest(True, seed, len(target)).fit(features[known], target[known]), features
    ), held_out


def fit_ranker(
    name: str, rows: Rows, target: NDArray[np.int8], folds: Folds, seed: int
) -> tuple[Trees, NDArray[np.float64]] | None:
    """The ranker and each row's held-out probability; None unless some rows are right and some wrong.

    `target` is 1 for a right answer, 0 for a wrong one and -1 for no label.
    """

    def fitted(chosen: NDArray[np.bool_]) -> Any:
        if len(np.unique(target[chosen])) < 2:
            return None
        return HistGradientBoostingClassifier(
            learning_rate=0.12,
            max_iter=90,
            max_depth=6,
            max_leaf_nodes=20,
            min_samples_leaf=int(np.clip(chosen.sum() // 200, 5, 60)),
            l2_regularization=5,
            max_bins=127,
            monotonic_cst=list(RANKER_COLUMNS[name].values()),
            early_stopping=False,
            random_state=seed,
        ).fit(rows[chosen], target[chosen])

    if (final := fitted(target >= 0)) is None:
        return None
    held_out = np.full(len(rows), target[target >= 0].mean())
    for fold in np.unique(folds):
        if booster := fitted((target >= 0) & (folds != fold)):
            held_out[folds == fold] = booster.predict_proba(rows[folds == fold])[:, 1]
    return export_booster(final, rows), held_out
