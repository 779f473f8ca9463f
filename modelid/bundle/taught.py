"""Let what a user taught amend the shipped classifiers' scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from modelid.bundle.head import Head
from modelid.catalog import Checkpoint
from modelid.classify.analysis import Analysis
from modelid.classify.classifiers import CLASS_FIELDS, Probabilities, reconcile
from modelid.fields import NO_DOMAIN, NO_MODEL, SCALES, scale_index
from modelid.match.fits import CheckpointMatch
from modelid.ops.precision import shares

# Models are told apart by their shapes, but a label may be mistaken.
_TRUST = 0.995


class Taught(NamedTuple):
    """The user's entries, and the head for what they do not match.

    Without the base, the only classes that it answers with are those of the entries.
    """

    entries: Sequence[Checkpoint]
    head: Head
    has_base: bool

    def probabilities(self, scores: Probabilities, analysis: Analysis) -> Probabilities:
        """The shipped classifiers' scores, with the labels of taught models that the trace is or is like."""
        if not self.has_base:
            scores = scores | {field: self._own_classes(field, scores) for field in CLASS_FIELDS}
        claims = self._claims(analysis)
        is_model = max(sum(by_label.values()) - by_label.get(NO_MODEL, 0) for by_label in claims.values())
        fields = claims.keys() & scores.keys() - {"family"}
        mixed = {field: _mixed(scores[field], claims[field], is_model) for field in fields}
        result = reconcile(scores | mixed, analysis.inputs)
        # A family and its lineage can both hold, and the more specific must come first.
        families = result.get("family", {})
        taught = {name: max(_TRUST * p, families.get(name, 0)) for name, p in claims["family"].items()}
        return result | {"family": taught | families | taught}

    def _claims(self, analysis: Analysis) -> Probabilities:
        same = [fit for fit in analysis.match.fits if fit.has_same_shapes]
        # Blocks alone are too common to stand for a model that has a vocabulary.
        whole = (fit for fit in same if analysis.description.sizes.vocab or not fit.checkpoint.vocab)
        own = [fit for fit in whole if fit.checkpoint in self.entries]
        claims = self.head.probabilities(analysis.inputs.features)
        for field, alike in claims.items():
            # Whatever has the shapes of an entry, the user's or a public one, takes that entry's label.
            unmatched = max(1 - sum(_votes(same, field).values()), 0) / max(sum(alike.values()), 1)
            claims[field] = _votes(own, field)
            for label, probability in alike.items():
                claims[field][label] = claims[field].get(label, 0) + unmatched * probability
        if analysis.description.ops.counted:
            claims["scale"] = _votes([fit for fit in own if fit.has_same_counts], "scale")
        return claims

    def _own_classes(self, field: str, scores: Probabilities) -> dict[str, float]:
        known = {NO_MODEL, *(label_of(entry, field) for entry in self.entries)}
        return {label: p for label, p in scores.get(field, {}).items() if label in known}


def label_of(entry: Checkpoint, field: str) -> str:
    """An entry's answer for a ranker; empty where it has none."""
    if field == "scale":
        return SCALES[scale_index(entry.params)] if entry.params and entry.domain != NO_MODEL else ""
    label: str = getattr(entry, field)
    return "" if label == NO_DOMAIN else label


def _votes(fits: Sequence[CheckpointMatch], field: str) -> dict[str, float]:
    """The fits' shares by label. The labelled ones vote for those that the user left blank."""
    total = sum(fit.share for fit in fits)
    labelled = ((label, fit.share) for fit in fits if (label := label_of(fit.checkpoint, field)))
    return {label: total * share for label, share in shares(labelled).items()}


def _mixed(scores: Mapping[str, float], claims: Mapping[str, float], is_model: float) -> dict[str, float]:
    """The claims, and the scores in the share that these leave."""
    left = 1 - _TRUST * sum(claims.values())
    mixed = {
        label: p * (min(left, 1 - is_model) if label == NO_MODEL else left) for label, p in scores.items()
    }
    return mixed | {label: mixed.get(label, 0) + _TRUST * share for label, share in claims.items()}
