"""A bundle in memory."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from modelid.classify.analysis import Analysis, analyze
from modelid.classify.classifiers import Classifiers, Probabilities, reconcile
from modelid.ops.unlisted import trust
from modelid.structure.find import find_structures

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from modelid.bundle.background import Background
    from modelid.bundle.manifest import Manifest
    from modelid.bundle.taught import Taught
    from modelid.classify.inputs import ClassifierInputs
    from modelid.match.matcher import Matcher
    from modelid.ops.layouts import Layouts
    from modelid.structure.model import Structure
    from modelid.support.array_files import Arrays
    from modelid.trace import Trace


class DeferredClassifiers:
    """Classifiers that are unpacked when first used. A trace needs only one of a bundle's two sets."""

    def __init__(self, unpack: Callable[[], Classifiers]) -> None:
        self._unpack = unpack

    @cached_property
    def _unpacked(self) -> Classifiers:
        return self._unpack()

    def scores(self, inputs: ClassifierInputs) -> Probabilities:
        return self._unpacked.scores(inputs)

    def arrays(self) -> Arrays:
        return self._unpacked.arrays()

    def __reduce__(self) -> tuple[type[Classifiers], tuple[object, ...]]:
        return Classifiers, tuple(self._unpacked)


class Bundle(msgspec.Struct, frozen=True):
    """All that answers a trace.

    Attributes:
        taught: What a user taught on top of the classifiers, which are then the shipped ones.
        background: That of a new fit on a corpus alone, to be saved with it.
    """

    manifest: Manifest
    layouts: Layouts
    matcher: Matcher
    classifiers: Classifiers | DeferredClassifiers
    without_shapes: Classifiers | DeferredClassifiers | None = None
    taught: Taught | None = None
    background: Background | None = None

    def structures(self, trace: Trace) -> Sequence[Structure]:
        """The models of a trace, the largest first."""
        return find_structures(trace, self.layouts, self.matcher.served_stacks)

    def analyze(self, structure: Structure) -> Analysis:
        """Describe one model, and match it against the catalogue."""
        allowed = None
        if self.taught and self.taught.entries and not structure.shows_weights:
            # An entry made from a trace says too little of its counts, so the head tells those.
            allowed = np.ones(len(self.matcher.catalog), bool)
            allowed[np.flatnonzero(self.matcher.is_own)[: len(self.taught.entries)]] = False
        return analyze(structure, self.layouts, self.matcher, allowed)

    def thresholds(self, inputs: ClassifierInputs, given: float | None = None) -> dict[str, float]:
        """Each ranker's threshold for these inputs, or the `given` one."""
        own = self.manifest.thresholds | (
            self.manifest.thresholds_without_shapes if inputs.without_shapes else {}
        )
        return own if given is None else dict.fromkeys(own, given)

    def probabilities(self, analysis: Analysis) -> Probabilities:
        """The probability of every answer for one model's run."""
        inputs = analysis.inputs
        scores = ((inputs.without_shapes and self.without_shapes) or self.classifiers).scores(inputs)
        found = self.taught.probabilities(scores, analysis) if self.taught else reconcile(scores, inputs)
        for name, factor in trust(analysis.description.ops).items():
            # Without shapes, the scale rests on no layout.
            if name in found and not (inputs.without_shapes and name == "scale"):
                found[name] = {answer: factor * p for answer, p in found[name].items()}
        return found
