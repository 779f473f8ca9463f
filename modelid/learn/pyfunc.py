"""What `mlflow.pyfunc.load_model` runs. Logged models name this module, so it must keep its name."""

import os
from typing import Any

from modelid.errors import ModelIdError
from modelid.fields import FIELDS
from modelid.identify.predictor import Predictor

OUTPUT_COLUMNS = (*FIELDS, *(f"{field}_confidence" for field in FIELDS))


class TraceClassifier:
    def __init__(self, bundle: str) -> None:
        self._predictor = Predictor(bundle)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """A DataFrame with a row per trace: the four fields, and the confidence of each.

        Args:
            model_input: A path; a sequence of paths; a DataFrame or dict with a `path` column, or with one
                column only; or one trace's DataFrame of op rows.
        """
        import pandas as pd

        results = [self._predictor.predict(source) for source in _sources(model_input)]
        rows = [(*result.model_info.values(), *result.confidence.values()) for result in results]
        return pd.DataFrame(rows, columns=list(OUTPUT_COLUMNS))


def _sources(model_input: Any) -> list[Any]:
    import numpy as np
    import pandas as pd

    if isinstance(model_input, pd.DataFrame | dict):
        columns = list(model_input)
        if "path" in columns or len(columns) == 1:
            return _sources(model_input["path" if "path" in columns else columns[0]])
        return [pd.DataFrame(model_input)]
    if isinstance(model_input, str | os.PathLike):
        return [model_input]
    if isinstance(model_input, np.ndarray):
        return list(model_input.ravel().tolist())
    if isinstance(model_input, list | tuple | pd.Series):
        return [source for item in model_input for source in _sources(item)]
    raise ModelIdError(f"expected paths of traces, not {type(model_input).__name__}")


def _load_pyfunc(data_path: str) -> TraceClassifier:
    return TraceClassifier(data_path)
