"""A batch, for a script."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from modelid.batch.listing import list_inputs
from modelid.batch.task import Task
from modelid.errors import ModelIdError
from modelid.identify.predictor import PathLike, Predictor
from modelid.report.result import Identification


def predict_many(
    sources: PathLike | Iterable[PathLike],
    threshold: float | None = None,
    *,
    predictor: Predictor | None = None,
) -> Iterator[tuple[str | Path, Identification | ModelIdError]]:
    """Yield each input's path with its result, or with the error that kept it from being read.

    Folders are searched as `modelid predict` searches them. Nothing is written or printed.

    Args:
        sources: Files and folders, or one of them. Paths come back as strings for a string, else as `Path`.
        threshold: As for `Predictor`.
        predictor: One with another bundle, or with your own catalogue entries.

    Raises:
        ModelIdError: The threshold is not between 0 and 1, or a source is no path.
    """
    if predictor is not None and threshold is not None:
        raise ModelIdError("give the threshold to the predictor, not beside it")
    several = [sources] if isinstance(sources, str | bytes | os.PathLike) else sources
    return _results(several, predictor or Predictor(threshold=threshold))


def _results(
    sources: Iterable[object], predictor: Predictor
) -> Iterator[tuple[str | Path, Identification | ModelIdError]]:
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            raise ModelIdError(f"predict_many takes paths; give a {type(source).__name__} to predict")
        for task in list_inputs([os.fsdecode(source)]).tasks:
            yield task.name if isinstance(source, str) else task.path, _result(task, predictor)


def _result(task: Task, predictor: Predictor) -> Identification | ModelIdError:
    outcome = task.run(predictor)
    return ModelIdError(outcome.error) if outcome.error else outcome.identification
