"""The predictor: op table -> canonical ops -> sizes -> clues -> probabilities -> identification."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from modelid.errors import ModelIdError
from modelid.fields import DOMAINS, UNKNOWN
from modelid.identify.bundle import load_bundle
from modelid.identify.clues import gather_clues
from modelid.identify.decision import decide, is_no_model
from modelid.identify.examination import examine
from modelid.identify.explain import evidence, reason
from modelid.identify.figures import candidate_names, candidates, geometry
from modelid.identify.locate import locate_bundle
from modelid.identify.result import Answer, Identification
from modelid.optable import OpTable
from modelid.readers import read


class Predictor:
    """Identifies traces with one bundle, which it loads once. Safe across threads.

    Args:
        model: A bundle's folder, or an mlflow `runs:/` or `models:/` URI. By default, the shipped bundle.
        threshold: The confidence under which a field is unknown. By default, the bundle's own per field.

    Raises:
        ModelIdError: The bundle cannot be used, or the threshold is not between 0 and 1.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, threshold: float | None = None) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise ModelIdError(f"the threshold must be between 0 and 1, not {threshold}")
        self.bundle_path: Path = locate_bundle(model)
        self._bundle = load_bundle(self.bundle_path)
        self._thresholds = {
            name: own if threshold is None else threshold
            for name, own in self._bundle.manifest.thresholds.items()
        }

    def predict(self, source: str | os.PathLike[str] | Any) -> Identification:
        """Identify a trace file, a TraceLens table or output folder, or a DataFrame of op rows.

        Raises:
            ModelIdError: The input cannot be read.
        """
        return self.identify(read(source))

    def identify(self, table: OpTable) -> Identification:
        """Identify an op table that has already been read."""
        bundle = self._bundle
        ops, sizes, match = examine(table, bundle.layouts, bundle.matcher)
        probabilities = bundle.classifiers.probabilities(gather_clues(ops, sizes, match))
        choices = decide(probabilities, self._thresholds)
        no_model = is_no_model(probabilities)
        answers = {}
        for field, choice in choices.items():
            rankers = [field]
            if field == "model":
                rankers = ["domain", "family"] if choice.guess in (None, *DOMAINS) else ["family", "domain"]
            threshold = next((self._thresholds[name] for name in rankers if name in self._thresholds), None)
            answers[field] = Answer(
                value=choice.guess if choice.answered and choice.guess else UNKNOWN,
                guess=choice.guess,
                confidence=round(choice.confidence, 4),
                reason=None if choice.answered else reason(field, choice, threshold, ops, no_model),
                evidence=evidence(field, choice.guess, ops, sizes, match),
            )
        # Shapes alone are too common to name a checkpoint where even the domain is in doubt.
        fits = candidates(match, choices["scale"]) if choices["model"].answered else []
        return Identification(
            **answers,
            geometry=geometry(ops, sizes, match, fits, choices),
            candidates=candidate_names(fits),
            warnings=table.warnings,
        )


@cache
def _shipped_predictor() -> Predictor:
    return Predictor()


def predict(source: str | os.PathLike[str] | Any) -> Identification:
    """Identify one input with the shipped bundle. See `Predictor.predict`."""
    return _shipped_predictor().predict(source)
