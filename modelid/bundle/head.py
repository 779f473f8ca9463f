"""The head, which knows a taught class where no entry matches: at another size, or without shapes.

Each taught model gets a linear discriminant against the background, on which the average stranger scores 0
and the model 1. A trace's margin is how far it outscores every stranger: 0 at the best one's score, and 1 at
the model's. Margins mean the same whatever the features are, so one calibration serves all classes.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modelid.classify.classifiers import CLASS_FIELDS, Probabilities

if TYPE_CHECKING:
    from modelid.bundle.background import Background

AnyFloats = NDArray[np.floating]

# The margin that a trace must exceed. For a family, it must be all but the very model.
LEAST_MARGINS = {**dict.fromkeys(CLASS_FIELDS, 0.0), "family": 0.9}
_FOLDS = 4
# Without these two, a feature that hardly varies among the strangers would decide alone.
_LEAST_SPREAD, _SHRINKAGE = 0.3, 0.1
_NARROWEST_GAP = 0.1


class Prototype(NamedTuple):
    """The mean features of one model's traces, with one of their labels."""

    field: str
    label: str
    features: AnyFloats


class Head(NamedTuple):
    """`weights` has a column for each (field, label) in `classes`, and a last row of biases."""

    classes: tuple[tuple[str, str], ...]
    weights: AnyFloats
    calibration: tuple[float, float]

    def margins(self, features: AnyFloats) -> AnyFloats:
        return np.asarray(_squashed(features) @ self.weights[:-1] + self.weights[-1]).clip(max=1)

    def probabilities(self, features: AnyFloats) -> Probabilities:
        """Per field, the classes for which the trace outscores every stranger."""
        slope, intercept = self.calibration
        found: Probabilities = {field: {} for field in LEAST_MARGINS}
        for (field, label), margin in zip(self.classes, self.margins(features).tolist(), strict=True):
            if margin > LEAST_MARGINS[field]:
                probability = 0.5 + 0.5 * float(np.tanh((slope * margin + intercept) / 2))
                found[field][label] = max(probability, found[field].get(label, 0))
        return found


def derive_head(
    prototypes: Sequence[Prototype], background: "Background", calibration: tuple[float, float]
) -> Head:
    """The head that tells each prototype from the background's captures with another label."""
    weights = np.zeros((background.features.shape[1] + 1, len(prototypes)), np.float32)
    for field in LEAST_MARGINS:
        own = {n: prototype for n, prototype in enumerate(prototypes) if prototype.field == field}
        if own:
            labelled = background.rows(getattr(background, field) != "")
            is_stranger = getattr(labelled, field)[:, None] != [each.label for each in own.values()]
            models = np.array([each.features for each in own.values()])
            weights[:, list(own)] = margin_weights(models, labelled, is_stranger)
    return Head(tuple((each.field, each.label) for each in prototypes), weights, calibration)


def margin_weights(
    models: AnyFloats, background: "Background", is_stranger: NDArray[np.bool_] | bool
) -> AnyFloats:
    """`Head.weights` for the models with these features. `is_stranger` has a column for each."""
    models, rows = _squashed(models), _squashed(background.features)
    weights = _discriminants(models, rows)
    scores = rows @ weights[:-1] + weights[-1]
    # A stranger that the discriminant has not seen scores higher than one that it has.
    for fold in range(_FOLDS):
        if (unseen := background.group % _FOLDS == fold).any() and not unseen.all():
            other = _discriminants(models, rows[~unseen])
            scores[unseen] = np.maximum(scores[unseen], rows[unseen] @ other[:-1] + other[-1])
    best = scores.max(axis=0, where=is_stranger, initial=0)
    weights[-1] -= best
    return np.asarray(weights / np.maximum(1 - best, _NARROWEST_GAP))


def _squashed(features: AnyFloats) -> AnyFloats:
    """The features with long tails drawn in, so that no freak value gives a stranger a high score."""
    return np.arcsinh(features, dtype=np.float32)


def _discriminants(models: AnyFloats, strangers: AnyFloats) -> AnyFloats:
    """Fisher's discriminant of each model. It is solved here, since an old bundle opens with numpy alone."""
    mean, spread = strangers.mean(axis=0), np.maximum(strangers.std(axis=0), _LEAST_SPREAD)
    centred = strangers - mean
    covariance = centred.T @ centred / len(centred) + _SHRINKAGE * np.diag(spread**2)
    offsets = (models - mean).T
    weights = np.linalg.solve(covariance, offsets)
    weights /= np.maximum((offsets * weights).sum(axis=0), 1e-9)
    return np.vstack([weights, -mean @ weights])
