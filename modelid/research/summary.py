"""What `research_model` returns."""

from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from modelid.research.findings import Findings
from modelid.research.markdown.page import summary_markdown
from modelid.research.rounding import rounded_up
from modelid.research.sourced import Sourced

_MEMORY_KEYS = ("weights", "kv_cache", "recurrent_state", "buffers", "overhead", "total")


@dataclass(frozen=True)
class Summary(Findings):
    """What a model needs, where it runs cheapest and how to evaluate it.

    Each figure has a `value`, a `basis` (read, derived or assumed) and a `source`. A model that only an API
    hosts has no `params`, `workload` or `memory`. `options` is cheapest first. There is a `fit` where a GPU
    or its memory was given.
    """

    def to_markdown(self, *, short: bool = False) -> str:
        """The summary as `modelid research` prints it; with `short`, as `--short` does."""
        return summary_markdown(self, short=short)

    def to_dict(self) -> dict[str, Any]:
        """The record that `--format json` prints."""
        kind = self.type.value
        return {
            "name": self.name,
            "url": self.url,
            "paper": self.paper,
            "description": _value(self.description),
            "type": kind.name,
            "modalities": self._modalities(),
            "params": _value(self.params),
            "active_params": _value(self.active_params),
            "architecture": _value(self.architecture),
            "license": self.license,
            "features": list(self.features),
            "leads": [asdict(lead) for lead in self.leads],
            "install": self.install,
            "setup": [asdict(step) for step in self.setup],
            **self._run(),
            "memory_gib": self._memory_gib(),
            **({"fit": asdict(self.fit)} if self.fit else {}),
            "benchmark_minutes": next(
                (option.minutes for option in self.options if option.gpu), kind.minutes
            ),
            "prices": self.prices,
            "options": [asdict(option) for option in self.options],
            "providers": [asdict(provider) for provider in self.providers],
            "evaluation": {
                "strategy": kind.strategy,
                "metrics": list(map(msgspec.structs.asdict, kind.metrics)),
                "steps": list(kind.steps),
            },
            "basis": self._basis(),
            "warnings": list(self.warnings),
        }

    def _modalities(self) -> dict[str, list[str]] | None:
        return (
            {side: list(media) for side, media in vars(self.modalities.value).items()}
            if self.modalities
            else None
        )

    def _run(self) -> dict[str, Any]:
        if (workload := self.workload) is None:
            return dict.fromkeys(
                ("framework", "weight_format", "context", "batch", "cache_format", "resolution", "ranks")
            )
        return {
            "framework": workload.framework.value.name,
            "weight_format": workload.weight_format.value.label,
            "context": workload.context.value,
            "batch": workload.batch.value,
            "ranks": _value(workload.ranks),
            "cache_format": _value(workload.cache_format),
            "resolution": str(workload.resolution.value) if workload.resolution else None,
        }

    def _memory_gib(self) -> dict[str, float | None]:
        if self.memory is None:
            return dict.fromkeys(_MEMORY_KEYS)
        # Rounded up, and summed after rounding, so that the parts add up to the total.
        gib = {name: rounded_up(part.value, 4) for name, part in self.memory.parts.items()}
        return {**gib, "total": round(sum(gib.values()), 4)}

    def _basis(self) -> dict[str, dict[str, str]]:
        names = ("description", "type", "modalities", "params", "active_params", "architecture")
        figures = {name: getattr(self, name) for name in names} | dict(self.origins)
        if self.workload and self.memory:
            figures |= vars(self.workload) | self.memory.parts
        if self.speed_method:
            figures["tokens_per_second"] = Sourced(None, "assumed", self.speed_method)
        return {name: {"basis": f.basis, "source": f.source} for name, f in figures.items() if f}


def _value(figure: Sourced[Any] | None) -> Any:
    return figure.value if figure else None
