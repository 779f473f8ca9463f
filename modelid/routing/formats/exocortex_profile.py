"""Read an Exocortex profile, in any of the shapes that its runner and people have written.

Scores come from `raw_metrics` alone. A profile whose `_source` or `eval_method` admits to estimates is not
ranked.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from modelid.errors import ModelIdError
from modelid.routing.exocortex.metrics import (
    CORE_MODULES,
    FAILURES_KEY,
    HURT_DOMAINS_KEY,
    INFO_ONLY_KEY,
    MODULES,
    metrics_of,
)
from modelid.routing.exocortex.profile import RunnerProfile, value_at
from modelid.routing.profiles.model_names import parse_name
from modelid.routing.profiles.profile import parse_date
from modelid.routing.profiles.readings import Metric, Reading
from modelid.routing.profiles.size import stated_size_of
from modelid.routing.section import NotAnEvalError, Section
from modelid.routing.spellings import as_number, closest
from modelid.support.text import listed
from modelid.support.user_files import shown

_MODULE_NAMES = {alias: name for name, module in MODULES.items() for alias in (name, *module.aliases)}
_RANGES = {"signed": (-1, 1, "a number from -1 to 1"), "tokens": (0, 10**9, "a number of tokens")}
_RATE = (0, 1, "a rate from 0 to 1")
_ITEM_KEYS = {"tool_recovery_rate": "recovery_tests"}
_QUANTIZATION_KEYS = ("quantization", "quantisation", "quant", "architecture.quantization")
_MAX_ITEMS = 2000
# The rigidity fixtures grew to this many items when they gained the config_edit domain.
_LATER_RIGIDITY_ITEMS = 14


def read_profile(root: Section) -> RunnerProfile:
    """The profile in a parsed file. Estimates give no readings."""
    notes: list[str] = []
    profile = _without_scores(root)
    raw = root.section("raw_metrics")
    source = _estimated_from(raw) or _estimated_from(root)
    modules = _module_sections(raw, notes)
    readings = _measured(modules, source, notes)
    if not readings:
        sections = (raw.section(key) for key, value in raw.values.items() if isinstance(value, dict))
        source = source or next(filter(None, map(_estimated_from, sections)), None)
        return replace(
            profile, status="estimated" if source else "empty", unmeasured=_why(source), notes=tuple(notes)
        )

    nothing = Section(root.path, "", {})
    bst, tools, rigidity = (
        modules.get(name, nothing) for name in ("bst", "tool_reliability", "bst_rigidity")
    )
    failures = tools.section(FAILURES_KEY)
    ran = {reading.metric.module for reading in readings.values()}
    return replace(
        profile,
        status="measured" if ran.issuperset(CORE_MODULES) else "partial",
        readings=readings,
        hurt_domains=bst.names(HURT_DOMAINS_KEY) or bst.names("disabled_domains"),
        domain_scores=_domain_scores(bst.section("per_domain_detail")),
        disabled_domains=root.section("bst").names("disabled_domains"),
        info_only_domains=rigidity.names(INFO_ONLY_KEY),
        tool_failures={kind: share for kind in failures.values if (share := failures.number(kind, *_RATE))},
        notes=tuple(notes),
    )


def _without_scores(root: Section) -> RunnerProfile:
    model_id = _model_id(root)
    identity = parse_name(model_id)
    quantization = next(filter(None, (value_at(root.values, key) for key in _QUANTIZATION_KEYS)), None)
    if isinstance(quantization, str):
        identity = identity._replace(quantization=quantization.strip().lower())
    sizes = (str(value_at(root.values, key)) for key in ("parameter_count", "architecture.parameter_count"))
    return RunnerProfile(
        path=root.path,
        harness="Exocortex",
        model_id=model_id,
        name=model_id,
        identity=identity,
        status="empty",
        unmeasured=None,
        readings={},
        date=parse_date(str(root.values.get("evaluated_at") or root.values.get("eval_date"))),
        stated_size=next((size for size in sizes if stated_size_of("", size)), None),
        remarks=tuple(_remarks(root)),
        document=root.values,
    )


def _measured(modules: dict[str, Section], source: str | None, notes: list[str]) -> dict[str, Reading]:
    """The readings of the modules that were measured. The others are removed from `modules`."""
    readings = {}
    for name, section in list(modules.items()):
        guessed = source or _estimated_from(section)
        # Estimates are range-checked too, but may hold words where a number would be.
        found = _readings(name, section, notes, allow_words=bool(guessed))
        if not guessed:
            readings.update(found)
            continue
        del modules[name]
        if not source:
            notes.append(f"its {name} figures are estimates and count as missing: {guessed}")
    return readings


def _model_id(root: Section) -> str:
    if not root.values.keys() & {"raw_metrics", "eval_method", "evaluation_summary", "profile_version"}:
        raise NotAnEvalError(root.path, "it has a model_id, but no raw_metrics key")
    return root.name("model_id")


def _why(source: str | None) -> str:
    if source is None:
        return "empty: raw_metrics holds no score from a known module"
    return f"{'self-assessed' if 'self' in source.lower() else 'estimated'}, not measured: {source}"


def _module_sections(raw: Section, notes: list[str]) -> dict[str, Section]:
    modules = {}
    for key, value in raw.values.items():
        name = _MODULE_NAMES.get(key.strip().lower())
        if name is None:
            if isinstance(value, dict) and not key.startswith("_"):
                notes.append(f"raw_metrics.{key} is not a module that modelid knows, and is ignored")
        elif name in modules:
            raise ModelIdError(f"{raw.path}: raw_metrics holds {name} twice, once as {key}")
        elif raw.is_blank(key):
            notes.append(f"raw_metrics.{key} is {shown(value)}, and counts as missing")
        else:
            modules[name] = _standard_run(raw.section(key), notes)
    return modules


def _standard_run(module: Section, notes: list[str]) -> Section:
    """The module's `standard_fixtures` run if it holds several, as other models faced those too."""
    if "standard_fixtures" not in module.values:
        return module
    others = [
        key for key, run in module.values.items() if isinstance(run, dict) and key != "standard_fixtures"
    ]
    if others:
        notes.append(f"{module.place}standard_fixtures is used, not {listed(others, 'or')}")
    return module.section("standard_fixtures")


def _readings(module: str, section: Section, notes: list[str], allow_words: bool) -> dict[str, Reading]:
    spellings = {spelling: metric for metric in metrics_of(module) for spelling in metric.spellings}
    readings: dict[str, Reading] = {}
    unknown = []
    for key, value in section.values.items():
        metric = spellings.get(key.strip().lower())
        if metric is None:
            unknown.append(key)
            continue
        if allow_words and as_number(value) is None:
            continue
        number = section.number(key, *_RANGES.get(metric.kind, _RATE))
        if number is None:
            if section.is_blank(key):
                notes.append(f"{section.place}{key} is {shown(value)}, and counts as missing")
            continue
        if metric.key in readings and readings[metric.key].value != number:
            raise section.error(key, f"{readings[metric.key].value}, as under the metric's other name")
        readings[metric.key] = Reading(metric, number, _items(metric, section))
    absent = [metric.key for metric in metrics_of(module) if metric.key not in section.values]
    for key in unknown:
        if (meant := closest(key, absent)) and meant not in readings:
            notes.append(f"{section.place}{key} is ignored; did you mean {meant}?")
    return readings


def _items(metric: Metric, section: Section) -> int:
    # `tests_run` counts a module's main items, not the few behind its side metrics.
    main = metric.items == metrics_of(metric.module)[0].items
    key = _ITEM_KEYS.get(metric.key, "tests_run" if main else None)
    if key and (items := section.count(key, 1, _MAX_ITEMS)):
        return items
    if "config_edit" in section.section("bst_rigidity_per_domain").values:
        return _LATER_RIGIDITY_ITEMS
    return metric.items


def _domain_scores(detail: Section) -> dict[str, tuple[float, float]]:
    scores = {}
    for domain, value in detail.values.items():
        if isinstance(value, dict):
            enriched, raw = (
                detail.section(domain).number(key, *_RATE) for key in ("enriched_avg", "raw_avg")
            )
            if enriched is not None and raw is not None:
                scores[domain] = (enriched, raw)
    return scores


def _estimated_from(section: Section) -> str | None:
    """The key and value by which a section admits that the runner did not measure it."""
    for key in ("_source", "eval_method"):
        source = section.values.get(key)
        if source and not re.fullmatch(r"eval[_ ]runner(\.py)?|measured", str(source).strip(), re.I):
            return f"{section.place}{key} is {shown(source)}"
    return None


def _remarks(root: Section) -> Iterator[tuple[str, str]]:
    """The author's own notes, each with its key: all text under a key such as `notes` or `_note`."""
    pending: list[tuple[str, Any, bool]] = [("", root.values, False)]
    while pending:
        place, value, is_note = pending.pop()
        if isinstance(value, dict):
            for key, inner in reversed(value.items()):
                named = key.lower().rpartition("_")[2] in ("note", "notes", "comment", "comments")
                pending.append((f"{place}.{key}" if place else key, inner, is_note or named))
        elif is_note and isinstance(value, list):
            pending += [(place, inner, True) for inner in reversed(value)]
        elif is_note and isinstance(value, str) and value.strip():
            yield place, " ".join(value.split())
