"""The support that a model's weak scores call for, and the profile settings that provide it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from modelid.routing.exocortex.metrics import (
    CONTEXT_STEPS,
    FAILURES_KEY,
    HURT_DOMAINS_KEY,
    INFO_ONLY_KEY,
)
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.profiles.readings import Reading
from modelid.routing.spellings import as_number
from modelid.routing.wording import cited
from modelid.support.text import listed


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    current: Any

    @property
    def changes(self) -> bool:
        return bool(self.value != self.current)


@dataclass(frozen=True)
class Support:
    """Something to add or to switch off, why, and the settings that do it."""

    description: str
    module: str
    reason: str
    settings: tuple[Setting, ...]
    disables: bool = False
    # The key of the one metric that calls for it, if there is one.
    metric: str | None = None


@dataclass(frozen=True)
class _Rule:
    metric: str
    description: str
    # A number is a ceiling: a profile that is already lower is left alone.
    settings: dict[str, Any]
    # The merit under which the rule applies, where that is not the metric's own line for weak.
    below: float | None = None

    def applies(self, reading: Reading) -> bool:
        return reading.weak if self.below is None else reading.merit < self.below


_AGGRESSIVE = {"meta_gate.strictness": "aggressive"}
_EXPLICIT = {"graph_workflow.node_instruction_verbosity": "explicit"}
_RULES = (
    _Rule("tool_json_validity_rate", "JSON repair", {"meta_gate.json_repair_enabled": True}, 0.95),
    _Rule("tool_parameter_accuracy", "parameter validation", {"meta_gate.parameter_validation": True}, 0.9),
    _Rule("tool_json_validity_rate", "a strict tool gate", _AGGRESSIVE, 0.8),
    _Rule("tool_parameter_accuracy", "a strict tool gate", _AGGRESSIVE, 0.5),
    _Rule(
        "tool_recovery_rate",
        "early escalation of failed calls",
        {"tool_fallback.max_retries": 2, "tool_fallback.escalation_after": 3},
    ),
    _Rule("bst_enrichment_confusion_rate", "shorter enrichment", {"bst.enrichment_verbosity": "minimal"}),
    _Rule("graph_instruction_adherence", "explicit node instructions", _EXPLICIT),
    _Rule(
        "graph_premature_completion_rate",
        "warnings at node boundaries",
        {"graph_workflow.inject_boundary_warnings": True},
    ),
    _Rule("graph_retry_effectiveness", "early stall detection", {"graph_workflow.stale_after_turns": 10}),
    _Rule("pace_self_recovery_rate", "early PACE guidance", {"pace.primary_threshold": 2}),
    _Rule("pace_emergency_compliance", "a hard stop that does not depend on the model", {}),
    _Rule("memory_noise_discrimination", "fewer recalled memories", {"memory.max_injected": 5}),
    _Rule("memory_staleness_sensitivity", "stale memories removed before recall", {}),
)


def supports_for(profile: RunnerProfile, doubtful: Collection[str]) -> list[Support]:
    """What the model needs, leaving out the modules whose scores say nothing about it."""
    unique: dict[str, Support] = {}
    for support in (*_by_rule(profile), *_from_lists(profile), *_context_cap(profile)):
        if support.module not in doubtful:
            unique.setdefault(support.description, support)
    return list(unique.values())


def _setting(profile: RunnerProfile, key: str, wanted: Any, ceiling: float | None = None) -> Setting:
    current = profile.setting(key)
    number = as_number(current)
    low_enough = ceiling is not None and number is not None and number <= ceiling
    return Setting(key, current if low_enough else wanted, current)


def _adding(profile: RunnerProfile, key: str, names: Collection[str]) -> tuple[Setting]:
    current = profile.setting(key)
    kept = current if isinstance(current, list) else []
    return (Setting(key, [*kept, *(name for name in names if name not in kept)], current),)


def _by_rule(profile: RunnerProfile) -> Iterator[Support]:
    for rule in _RULES:
        reading = profile.readings.get(rule.metric)
        if reading and rule.applies(reading):
            settings = tuple(
                _setting(profile, key, value, value if type(value) is int else None)
                for key, value in rule.settings.items()
            )
            yield Support(
                rule.description, reading.metric.module, cited(reading), settings, metric=rule.metric
            )


def _from_lists(profile: RunnerProfile) -> Iterator[Support]:
    if failures := sorted(profile.tool_failures, key=lambda kind: -profile.tool_failures[kind])[:3]:
        settings = _adding(profile, "tool_fallback.priority_patterns", failures)
        yield Support(
            f"fallbacks for {listed(failures)} failures", "tool_reliability", FAILURES_KEY, settings
        )
    if hurt := profile.hurt_domains:
        settings = _adding(profile, "bst.disabled_domains", hurt)
        yield Support(f"BST enrichment for {listed(hurt)}", "bst", HURT_DOMAINS_KEY, settings, disables=True)
    if plain := profile.info_only_domains:
        settings = _adding(profile, "bst.info_only_domains", plain)
        description = f"the instructions in BST enrichment for {listed(plain)}"
        yield Support(description, "bst_rigidity", INFO_ONLY_KEY, settings, disables=True)


def _context_cap(profile: RunnerProfile) -> Iterator[Support]:
    limit = profile.readings.get("context_degradation_threshold_tokens")
    if limit and limit.weak:
        last_sound = max((step for step in CONTEXT_STEPS if step < limit.value), default=0)
        setting = _setting(profile, "context.max_injection_tokens", last_sound, ceiling=limit.value - 1)
        yield Support("a cap on injected context", "context_sensitivity", cited(limit), (setting,))
