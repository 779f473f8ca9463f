"""modelid's featurizer and classifiers as scikit-learn objects. It needs the `train` extra.

A sample is anything that `modelid.predict` takes, such as a path or a frame of `condensed_op_info` rows.
"""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.utils.validation import check_is_fitted

from modelid.bundle.contents import Bundle
from modelid.bundle.storage import load_bundle
from modelid.classify.analysis import Analysis
from modelid.classify.features import feature_names
from modelid.fields import ARCHITECTURES, DOMAINS, FIELDS, PRECISIONS, SCALES, UNKNOWN, scale_span
from modelid.identify.whole_trace import identify_trace
from modelid.readers import Source, read
from modelid.support.files import shipped
from modelid.trace import Trace

__all__ = ["TraceClassifier", "TraceFeaturizer"]

Samples = Iterable[Source]
_FIXED_CLASSES = {"model": DOMAINS, "architecture": ARCHITECTURES, "scale": SCALES, "precision": PRECISIONS}


class TraceFeaturizer(TransformerMixin, BaseEstimator):
    """Turn each trace into the row of features that modelid's own classifiers read.

    Of a trace with several models, the largest is described. Fitting learns nothing, but notes the features'
    names, so that a stored pipeline refuses to run under a release that has others.
    """

    def fit(self, X: Samples, y: object = None) -> Self:
        self.features_ = feature_names()
        return self

    def transform(self, X: Samples) -> NDArray[np.float32]:
        _check_features(self)
        rows = [_analysis(trace).inputs.features for trace in _traces(X)]
        return np.array(rows, np.float32).reshape(-1, len(feature_names()))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        return np.array(feature_names(), object)

    def __sklearn_tags__(self) -> Any:
        tags = _taking_traces(super().__sklearn_tags__())
        tags.requires_fit = False
        return tags


class TraceClassifier(ClassifierMixin, BaseEstimator):
    """Classify traces by labels of your own or, through `pretrained`, as `modelid.predict` does.

    Args:
        field: `model`, `architecture`, `scale` or `precision`. The estimator is fitted on the features, and
            on the probabilities that the shipped classifiers give for this field.
        estimator: Any classifier with `predict_proba`; by default, extra trees with a fixed seed.
    """

    def __init__(self, field: str = "architecture", estimator: Any = None) -> None:
        self.field = field
        self.estimator = estimator

    @classmethod
    def pretrained(cls, field: str) -> Self:
        """The shipped classifier of a field. `modelid.UNKNOWN` is a class, and the answer when in doubt."""
        classifier = cls(field)
        classes = {*_fixed_classes(field), UNKNOWN}
        if field == "model":
            classes |= {name for entry in _bundle().matcher.catalog for name in (entry.family, entry.lineage)}
        classifier.classes_, classifier.estimator_ = np.array(sorted(classes), object), None
        return classifier

    def fit(self, X: Samples, y: Any) -> Self:
        estimator = ExtraTreesClassifier(random_state=0) if self.estimator is None else clone(self.estimator)
        self.features_ = feature_names()
        self.estimator_ = estimator.fit(self._inputs(X), y)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Samples) -> NDArray[np.float64]:
        """A row for each trace and a column for each of `classes_`. A row adds up to 1."""
        check_is_fitted(self)
        if self.estimator_ is not None:
            return np.asarray(self.estimator_.predict_proba(self._inputs(X)))
        shares = (_exclusive_shares(self.field, _analysis(trace)) for trace in _traces(X))
        rows = [[share.get(name, 0) for name in self.classes_] for share in shares]
        probabilities = np.array(rows, float).reshape(-1, len(self.classes_))
        probabilities[:, self.classes_ == UNKNOWN] = (1 - probabilities.sum(axis=1, keepdims=True)).clip(0)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Samples) -> NDArray[Any]:
        check_is_fitted(self)
        if self.estimator_ is not None:
            return np.asarray(self.estimator_.predict(self._inputs(X)))
        return np.array([_shipped_answer(self.field, trace) for trace in _traces(X)], object)

    def _inputs(self, X: Samples) -> NDArray[np.float32]:
        _check_features(self)
        classes, ranker = _fixed_classes(self.field), "domain" if self.field == "model" else self.field
        rows = []
        for analysis in map(_analysis, _traces(X)):
            known = _bundle().probabilities(analysis).get(ranker, {})
            rows.append([*analysis.inputs.features, *(known.get(name, 0) for name in classes)])
        return np.array(rows, np.float32)

    def __sklearn_tags__(self) -> Any:
        return _taking_traces(super().__sklearn_tags__())


@cache
def _bundle() -> Bundle:
    return load_bundle(shipped("models"))


def _analysis(trace: Trace) -> Analysis:
    return _bundle().analyze(_bundle().structures(trace)[0])


def _traces(samples: Any) -> Iterable[Trace]:
    """Read each sample of a sequence, or of a table with one column."""
    if getattr(samples, "ndim", 1) == 2 and samples.shape[1] == 1:
        samples = np.asarray(samples)[:, 0]
    if isinstance(samples, str | bytes | os.PathLike | Mapping) or hasattr(samples, "columns"):
        raise ValueError("expected a list or a column of traces; put a single path or frame of ops in a list")
    return map(read, samples)


def _fixed_classes(field: str) -> tuple[str, ...]:
    if field not in FIELDS:
        raise ValueError(f"field must be one of {', '.join(FIELDS)}, not {field!r}")
    return _FIXED_CLASSES[field]


def _exclusive_shares(field: str, analysis: Analysis) -> dict[str, float]:
    """The shipped probabilities of a field. A lineage or a domain keeps only what its families leave."""
    probabilities = _bundle().probabilities(analysis)
    if field != "model":
        return probabilities.get(field, {})
    shares, taken = dict(probabilities.get("domain", {})), dict.fromkeys(DOMAINS, 0.0)
    for proposal in analysis.inputs.proposals:
        # The most specific comes first.
        shares[proposal.name] = max(probabilities["family"][proposal.name] - taken.get(proposal.domain, 0), 0)
        taken[proposal.domain] = taken.get(proposal.domain, 0) + shares[proposal.name]
    return shares | {domain: max(shares.get(domain, 0) - share, 0) for domain, share in taken.items()}


def _shipped_answer(field: str, trace: Trace) -> str:
    """The answer of `modelid.predict`; of a range of scales, the likeliest bucket."""
    answer = identify_trace(trace, _bundle()).model_info[field]
    if field != "scale" or answer in (UNKNOWN, *SCALES):
        return answer
    buckets = _exclusive_shares(field, _analysis(trace))
    return max((SCALES[position] for position in scale_span(answer)), key=lambda name: buckets.get(name, 0))


def _check_features(fitted: object) -> None:
    if getattr(fitted, "features_", feature_names()) != feature_names():
        raise ValueError("it was fitted under a release of modelid with other features; fit it again")


def _taking_traces(tags: Any) -> Any:
    tags.input_tags.string, tags.input_tags.two_d_array = True, False
    return tags
