import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from modelid.routing import rank_roles
from modelid.routing.metrics import CORE_MODULES, METRICS

# An unremarkable model: nothing weak, nothing perfect.
_ORDINARY = {
    "bst_improvement_over_baseline": 0.05,
    "bst_enrichment_confusion_rate": 0.05,
    "graph_premature_completion_rate": 0.083,
    "context_degradation_threshold_tokens": 4000,
    "tool_json_validity_rate": 1.0,
    "tool_selection_accuracy": 1.0,
    "tool_parameter_accuracy": 0.933,
    "tool_recovery_rate": 1.0,
    "graph_retry_effectiveness": 1.0,
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path: Path) -> Callable[..., Path]:
    """Writes text, or anything else as JSON."""

    def write(name: str, content: Any) -> Path:
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    return write


@pytest.fixture
def profile(write: Callable[..., Path], tmp_path: Path) -> Callable[..., Path]:
    """Writes an ordinary profile with the given metrics changed. `extra` adds to the raw modules."""

    def profile(
        model_id: str = "acme/plain-8b",
        modules: tuple[str, ...] = CORE_MODULES,
        top: dict[str, Any] | None = None,
        extra: dict[str, dict[str, Any]] | None = None,
        **scores: Any,
    ) -> Path:
        assert scores.keys() <= METRICS.keys()
        values = _ORDINARY | scores
        raw = {
            module: {
                key: values.get(key, 0.875) for key, metric in METRICS.items() if metric.module == module
            }
            | (extra or {}).get(module, {})
            for module in modules
        }
        name = f"profile-{len(list(tmp_path.glob('profile-*')))}.json"
        return write(name, {"model_id": model_id, "raw_metrics": raw} | (top or {}))

    return profile


@pytest.fixture
def prose() -> Callable[..., str]:
    """The text report, with one line for each paragraph."""
    return lambda *paths, **options: rank_roles(paths, **options).to_text(width=10_000)
