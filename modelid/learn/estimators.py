"""Fit the forests and the rankers, each also fold by fold, so that every sample gets a held-out output."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from modelid.classify.inputs import RANKER_COLUMNS, FeatureRows
from modelid.classify.linear import Linear, blend
from modelid.classify.trees import Trees
from modelid.learn.export import Scaler, export_booster, export_forest, export_linear, varying_columns
from modelid.learn.folds import Folds

Chosen = NDArray[np.bool_]
# A capture's variants are much alike, so a tree loses little by seeing only this many of them all.
_SAMPLES_PER_TREE = 12_000
# Most wrong answers are plainly so. A ranker sees each sample's likeliest, and one in so many of the others.
_LIKELIEST_ANSWERS, _THINNING = 3, 6
_FEWEST_ROWS_TO_THIN = 20_000
_BINS = 127
# A logistic regression is regularised as if it had this many samples: variants add little that is new.
_LINEAR_SAMPLES = 150


class RankerData(NamedTuple):
    """A row per sample and answer. `target` is 1 for a right answer, 0 for a wrong one, -1 for no label."""

    rows: FeatureRows
    target: NDArray[np.int8]
    sample: NDArray[np.intp]


def _fit_by_fold(
    fit: Callable[[Chosen], Any], known: Chosen, folds: Folds
) -> tuple[Any, list[tuple[Chosen, Any]]]:
    """The estimator of all labelled rows, and each fold's rows with an estimator that never saw them."""

    def single_threaded(chosen: Chosen) -> Any:
        # Whole fits side by side are faster than threads within one, much so on a busy machine.
        with threadpool_limits(1, "openmp"):
            return fit(chosen) if chosen.any() else None

    held_out = [folds == fold for fold in np.unique(folds)]
    subsets = [known, *(known & ~rows for rows in held_out)]
    with threadpool_limits(1, "blas"):
        final, *others = Parallel(-1, prefer="threads")(
            delayed(single_threaded)(chosen) for chosen in subsets
        )
    return final, [(rows, other) for rows, other in zip(held_out, others, strict=True) if other is not None]


def _forest_settings(seed: int, chosen: Chosen, known: Chosen) -> dict[str, Any]:
    is_large = chosen.sum() > _SAMPLES_PER_TREE
    return {
        "n_estimators": 80 if chosen is known else 30,
        # This bounds the bundle's size.
        "max_leaf_nodes": 600,
        "min_samples_leaf": 2,
        "bootstrap": bool(is_large),
        "max_samples": _SAMPLES_PER_TREE if is_large else None,
        "random_state": seed,
    }


class FittedClasses(NamedTuple):
    """One field's classes with their forest and their linear model.

    `held_out` has each sample's blended probabilities from estimators that never saw its fold.
    """

    names: tuple[str, ...]
    forest: Trees
    linear: Linear
    held_out: NDArray[np.float64]


def fit_classes(
    features: FeatureRows, labels: Sequence[str | None], groups: Sequence[str], folds: Folds, seed: int
) -> FittedClasses:
    names = sorted(set(filter(None, labels)))
    target = np.array([names.index(label) if label else -1 for label in labels])
    known, weight = target >= 0, _balanced(target, groups)
    scaler = Scaler.of(features[known])
    scaled, varying = scaler.apply(features), features[:, scaler.feature]

    def fit(chosen: Chosen) -> Any:
        forest = ExtraTreesClassifier(max_features=0.12, **_forest_settings(seed, chosen, known))
        forest.fit(np.asfortranarray(varying[chosen]), target[chosen], weight[chosen])
        if len(forest.classes_) < 2:
            return forest, forest
        linear = LogisticRegression(C=_LINEAR_SAMPLES / chosen.sum(), max_iter=50)
        return forest, linear.fit(scaled[chosen], target[chosen], weight[chosen])

    with warnings.catch_warnings():
        # Stopping early only adds to the regularisation.
        warnings.simplefilter("ignore", ConvergenceWarning)
        (forest, linear), by_fold = _fit_by_fold(fit, known, folds)
    held_out = np.zeros((len(labels), len(names)))
    for rows, (first, second) in by_fold:
        votes = first.predict_proba(varying[rows])
        blended = votes if second is first else blend(votes, second.predict_proba(scaled[rows]))
        held_out[np.ix_(rows, first.classes_)] = blended
    return FittedClasses(
        tuple(names),
        export_forest(forest, features, scaler.feature),
        export_linear(linear, scaler, features),
        held_out,
    )


def _balanced(target: NDArray[np.intp], groups: Sequence[str]) -> NDArray[np.float64]:
    """Each sample's weight.

    It lies halfway between the corpus's mix of lineages and classes, which is arbitrary, and an even one.
    """
    _, group = np.unique(groups, return_inverse=True)
    weight = np.maximum(np.bincount(group, target >= 0), 1)[group] ** -0.5
    weight *= np.bincount(target + 1, weight)[target + 1] ** -0.5
    return np.asarray(weight / weight[target >= 0].mean())


def fit_size_forest(
    features: FeatureRows, target: NDArray[np.float64], folds: Folds, seed: int
) -> tuple[Trees, NDArray[np.float64]]:
    """The forest, and each sample's held-out mean and spread over its trees. NaN marks no label."""
    known = ~np.isnan(target)
    columns = varying_columns(features[known])
    varying = features[:, columns]

    def fit(chosen: Chosen) -> Any:
        forest = ExtraTreesRegressor(max_features=0.15, **_forest_settings(seed, chosen, known))
        return forest.fit(np.asfortranarray(varying[chosen]), target[chosen])

    final, by_fold = _fit_by_fold(fit, known, folds)
    held_out = np.zeros((len(target), 2))
    for rows, forest in by_fold:
        unseen = np.ascontiguousarray(varying[rows])
        each = np.array([tree.predict(unseen, check_input=False) for tree in forest.estimators_])
        held_out[rows] = np.stack([each.mean(axis=0), each.std(axis=0)], axis=1)
    return export_forest(final, features, columns), held_out


def fit_ranker(
    name: str, data: RankerData, folds: Folds, seed: int
) -> tuple[Trees, NDArray[np.float64]] | None:
    """The ranker and each row's held-out probability; None unless some rows are right and some wrong."""
    rows, target, _ = data
    directions = list(RANKER_COLUMNS[name].values())
    weight, binned = _thinned(data, directions, seed), _binned(rows)

    def fit(chosen: Chosen) -> Any:
        if len(np.unique(target[chosen])) < 2:
            return None
        return HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=100 if name == "scale" else 70,
            max_depth=6,
            max_leaf_nodes=20,
            min_samples_leaf=int(np.clip(chosen.sum() // 200, 5, 60)),
            l2_regularization=5,
            max_bins=_BINS,
            monotonic_cst=directions,
            early_stopping=False,
            random_state=seed,
        ).fit(binned[chosen], target[chosen], weight[chosen])

    final, by_fold = _fit_by_fold(fit, (target >= 0) & (weight > 0), folds)
    if final is None:
        return None
    held_out = np.full(len(rows), target[target >= 0].mean())
    with threadpool_limits(1, "openmp"):
        for unseen, booster in by_fold:
            held_out[unseen] = booster.predict_proba(rows[unseen])[:, 1]
        return export_booster(final, rows), held_out


def _thinned(data: RankerData, directions: Sequence[int], seed: int) -> NDArray[np.float64]:
    """Each row's weight: 0 if it is left out, and more than 1 if it stands for others that are."""
    rows, target, sample = data
    if len(rows) < _FEWEST_ROWS_TO_THIN:
        return np.ones(len(rows))
    promise = rows @ (np.array(directions) / (rows.std(axis=0) + 1e-6))
    rank = np.empty(len(rows), np.intp)
    rank[np.lexsort((-promise, sample))] = np.arange(len(rows)) - np.searchsorted(sample, sample)
    is_drawn = np.random.default_rng(seed).integers(_THINNING, size=len(rows)) == 0
    return np.where((rank < _LIKELIEST_ANSWERS) | (target == 1), 1.0, is_drawn * float(_THINNING))


def _binned(rows: FeatureRows) -> FeatureRows:
    """Each value moved to the nearest of its column's quantiles. scikit-learn bins weighted rows slowly."""
    binned = rows.copy()
    for column in binned.T:
        if len(values := np.unique(column)) > _BINS:
            # Half follow the rows and half the distinct values, or a column of mostly zeros would get few.
            shares = np.linspace(0, 1, _BINS // 2)
            levels = np.union1d(*(np.quantile(x, shares, method="nearest") for x in (column, values)))
            column[:] = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, column)]
    return binned
