"""Judge the parameters and the layers that a result would state of a held-out sample."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from modelid.bundle.captures import Labels
from modelid.catalog import Checkpoint
from modelid.classify.analysis import Analysis
from modelid.classify.decision import Choice
from modelid.learn.scoring import FieldOutcome
from modelid.match.fits import Match
from modelid.report.stated_sizes import candidates, geometry
from modelid.sizes.description import Description

# A count of parameters is right within this share, and a range if it holds the truth within the other.
_COUNT_SLACK, _RANGE_SLACK = 0.25, 0.1


class SizeCase(NamedTuple):
    """What is needed to state a sample's sizes, and its true depth if that is known."""

    description: Description
    match: Match
    layers: int | None

    @classmethod
    def of(cls, analysis: Analysis, labels: Labels, listed: Checkpoint | None) -> "SizeCase":
        """The case of one sample.

        A rewrite that changes the depth changes the parameters too. Then the checkpoint's is no label.
        """
        description, match, _ = analysis
        light = replace(description.structure, steps=None, networks=())
        layers = listed.layers if listed and listed.params == labels.params else None
        return cls(dataclasses.replace(description, structure=light), match, layers)

    def judged(
        self, labels: Labels, choices: Mapping[str, Choice], buckets: Mapping[str, float]
    ) -> Iterator[FieldOutcome]:
        fits = candidates(self.description, self.match, choices)
        sizes, _ = geometry(self.description, self.match, fits, choices, buckets)
        if truth := labels.params:
            low, high = sizes.params_range or (1, 0)
            holds = low * (1 - _RANGE_SLACK) <= truth <= high * (1 + _RANGE_SLACK)
            is_near = abs((sizes.params or 0) / truth - 1) <= _COUNT_SLACK
            yield _outcome("params", truth, sizes.params or high, holds or is_near)
        if self.layers:
            yield _outcome("layers", self.layers, sizes.layers, sizes.layers == self.layers)


def _outcome(field: str, truth: int, stated: int | None, is_right: bool) -> FieldOutcome:
    """The outcome of a size.

    A size is stated without a confidence, and so as certain.
    """
    return FieldOutcome(field, str(truth), Choice(str(stated), 1.0, True) if stated else Choice(), is_right)
