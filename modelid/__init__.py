"""Tell which model made a profiler trace."""

from typing import TYPE_CHECKING, Any

from modelid._version import __version__
from modelid.errors import ModelIdError
from modelid.fields import UNKNOWN

if TYPE_CHECKING:
    from modelid.identify.predictor import Predictor, predict
    from modelid.identify.result import Identification

__all__ = ["UNKNOWN", "Identification", "ModelIdError", "Predictor", "__version__", "predict"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Loaded on first use, so that `route` and `--help` do not wait for numpy.
        if name in __all__:
            from modelid.identify import predictor

            return getattr(predictor, name)
        raise AttributeError(f"module 'modelid' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
