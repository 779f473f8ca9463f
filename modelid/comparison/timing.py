"""What changed in time between two runs, by phase and by part."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isclose
from typing import Any, NamedTuple

from modelid.explanation import Explanation, Phase

# Sizes within this share of each other are a like workload. A context grows with every step.
_SLACK = {"requests": 0.05, "tokens": 0.05, "context": 0.2}


class Change(NamedTuple):
    """The milliseconds of one thing in the median pass of A and of B."""

    a_ms: float
    b_ms: float

    @property
    def change(self) -> float | None:
        """0.1 for 10% more time in B; None if it took none in A."""
        return round(self.b_ms / self.a_ms - 1, 4) if self.a_ms else None

    def to_dict(self) -> dict[str, float | None]:
        return {"a_ms": round(self.a_ms, 4), "b_ms": round(self.b_ms, 4), "change": self.change}


@dataclass(frozen=True)
class PhaseChange:
    """One phase that both runs have.

    Attributes:
        unlike: How the workloads differ, such as `requests 4 and 32`; empty if nothing shows that they do.
        whole: From the pass's first kernel to its last, which is `busy` and `idle` together.
    """

    phase: str
    unlike: tuple[str, ...]
    whole: Change
    busy: Change
    idle: Change
    parts: dict[str, Change] = field(hash=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "phase": self.phase,
            "like_workload": not self.unlike,
            "unlike": list(self.unlike),
            **self.whole.to_dict(),
            "busy": self.busy.to_dict(),
            "idle": self.idle.to_dict(),
            "parts": {part: own.to_dict() for part, own in self.parts.items()},
        }


def phase_changes(a: Explanation, b: Explanation, *, are_other_models: bool) -> Iterator[PhaseChange]:
    """The change in time of each phase that both runs have."""
    later = {phase.phase: phase for phase in b.phases}
    for one in a.phases:
        if other := later.get(one.phase):
            parts = {
                key: Change(one.parts[key] * one.busy_ms, other.parts[key] * other.busy_ms)
                for key in one.parts
            }
            yield PhaseChange(
                one.phase,
                (*(["other models"] if are_other_models else ()), *_unlike(one, other)),
                Change(one.busy_ms + one.idle_ms, other.busy_ms + other.idle_ms),
                Change(one.busy_ms, other.busy_ms),
                Change(one.idle_ms, other.idle_ms),
                {key: own for key, own in sorted(parts.items(), key=lambda pair: -max(pair[1])) if any(own)},
            )


def _unlike(a: Phase, b: Phase) -> Iterator[str]:
    for name, slack in _SLACK.items():
        one, other = getattr(a, name), getattr(b, name)
        if one and other and not isclose(one, other, rel_tol=slack):
            yield f"{name} {one:,} and {other:,}"
