"""Export scikit-learn ensembles to plain arrays, and check that both give the same answers."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modelid.classify.inputs import FeatureRows
from modelid.classify.linear import Linear
from modelid.classify.trees import Trees
from modelid.errors import ModelIdError

_PARITY_ROWS = 2000
# A forest's leaves are stored in 16 bits.
_PARITY_TOLERANCE = 5e-3
_LEAST_SPREAD, _MOST_SPREADS = 0.3, 4


class _Nodes(NamedTuple):
    is_leaf: NDArray[np.bool_]
    feature: NDArray[Any]
    threshold: NDArray[np.float64]
    left: NDArray[Any]
    right: NDArray[Any]
    value: NDArray[np.float64]


def varying_columns(rows: FeatureRows) -> NDArray[np.intp]:
    """The columns that are not constant, and the first in any case, as an estimator needs one."""
    return np.union1d(0, np.flatnonzero(np.ptp(rows, axis=0)))


class Scaler(NamedTuple):
    """Standardises the features that vary. No rare or stray value can then outvote all others."""

    feature: NDArray[np.intp]
    mean: FeatureRows
    spread: FeatureRows

    @classmethod
    def of(cls, rows: FeatureRows) -> "Scaler":
        varying = varying_columns(rows)
        used = rows[:, varying]
        return cls(varying, used.mean(axis=0), np.maximum(used.std(axis=0), _LEAST_SPREAD))

    def apply(self, rows: FeatureRows) -> FeatureRows:
        scaled: FeatureRows = ((rows[:, self.feature] - self.mean) / self.spread).clip(
            -_MOST_SPREADS, _MOST_SPREADS
        )
        return scaled


def export_linear(regression: Any, scaler: Scaler, rows: FeatureRows) -> Linear:
    """A LogisticRegression on scaled features, as one on the features themselves."""
    weights, bias = regression.coef_.T / scaler.spread[:, None], regression.intercept_
    if len(bias) == 1:
        weights, bias = np.pad(weights, ((0, 0), (1, 0))), np.pad(bias, (1, 0))
    bounds = scaler.mean + np.outer((-_MOST_SPREADS, _MOST_SPREADS), scaler.spread)
    arrays = (array.astype(np.float32) for array in (bounds, weights, bias - scaler.mean @ weights))
    linear, rows = Linear(scaler.feature.astype(np.int16), *arrays), _spread(rows)
    _check_parity(linear.probabilities(rows), regression.predict_proba(scaler.apply(rows)))
    return linear


def export_forest(forest: Any, rows: FeatureRows, columns: NDArray[np.intp]) -> Trees:
    """An ExtraTrees classifier or regressor that was fitted on these columns of the rows."""
    nodes = (
        _Nodes(t.children_left < 0, t.feature, t.threshold, t.children_left, t.children_right, t.value[:, 0])
        for t in (estimator.tree_ for estimator in forest.estimators_)
    )
    trees, rows = _flatten(nodes, np.float16), _spread(rows)
    trees, seen = trees._replace(feature=columns.astype(np.int16)[trees.feature]), rows[:, columns]
    expected = forest.predict_proba(seen) if hasattr(forest, "classes_") else forest.predict(seen)[:, None]
    _check_parity(trees.leaves(rows).mean(axis=1), expected)
    return trees


def export_booster(booster: Any, rows: FeatureRows) -> Trees:
    """A binary HistGradientBoostingClassifier. It has no public access to its trees, hence the check."""
    nodes = [
        _Nodes(
            n["is_leaf"] > 0, n["feature_idx"], n["num_threshold"], n["left"], n["right"], n["value"][:, None]
        )
        for n in (stage[0].nodes for stage in booster._predictors)
    ]
    nodes[0] = nodes[0]._replace(value=nodes[0].value + booster._baseline_prediction.item())
    trees, rows = _flatten(nodes, np.float32), _spread(rows)
    _check_parity(trees.probability(rows), booster.predict_proba(rows)[:, 1])
    return trees


def _spread(rows: FeatureRows) -> FeatureRows:
    return np.ascontiguousarray(rows[:: max(1, len(rows) // _PARITY_ROWS)])


def _check_parity(exported: NDArray[np.float64], expected: NDArray[np.float64]) -> None:
    if (gap := np.abs(exported - expected).max()) > _PARITY_TOLERANCE:
        raise ModelIdError(
            f"an exported classifier differs from scikit-learn's by {gap:.3g}; this version is not supported"
        )


def _flatten(forest: Iterable[_Nodes], value_type: type[np.floating]) -> Trees:
    trees = list(forest)
    starts = np.cumsum([0, *(len(tree.is_leaf) for tree in trees)])[:-1]
    is_leaf, feature, threshold, _, _, value = (np.concatenate(column) for column in zip(*trees, strict=True))
    children = np.concatenate(
        [
            np.stack([t.left, t.right], axis=1).astype(np.int64) + start
            for t, start in zip(trees, starts, strict=True)
        ]
    )
    splits = ~is_leaf
    renumbered = np.where(splits, np.cumsum(splits) - 1, splits.sum() + np.cumsum(is_leaf) - 1).astype(
        np.int32
    )
    # Rounding down keeps every 32-bit feature on its side of the 64-bit threshold.
    narrow = threshold[splits].astype(np.float32)
    narrow = np.where(narrow > threshold[splits], np.nextafter(narrow, np.float32(-np.inf)), narrow)
    return Trees(
        renumbered[starts],
        feature[splits].astype(np.int16),
        narrow,
        renumbered[children[splits]],
        value[is_leaf].astype(value_type),
    )
