"""From the words in a row of LABELS.csv to `Labels`."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from modelid.bundle.captures import USER_DEVICE, Labels
from modelid.catalog import Checkpoint
from modelid.classify.names import NAME_RULE, is_safe_name
from modelid.errors import ModelIdError
from modelid.fields import (
    ARCHITECTURES,
    DOMAINS,
    NO_DOMAIN,
    NO_MODEL,
    PRECISIONS,
    SCALES,
    format_params,
    parse_params,
)

_LONGEST_NAME = 60
# A smaller count is a number that has lost its unit, as in 7 for 7B.
_FEWEST_PARAMS = 1000
_DTYPES = {
    "float64": "FP64",
    "double": "FP64",
    "float32": "FP32",
    "bfloat16": "BF16",
    "float16": "FP16",
    "half": "FP16",
}


def _key(name: str) -> str:
    """A name without its case and separators: the same for `GPT-2`, `gpt2` and `Gpt 2`."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")


_DOMAINS = {_key(domain): domain for domain in (*DOMAINS, NO_MODEL)}


class LabelNames:
    """The names that a catalogue knows. A new name keeps the spelling in which it is first met."""

    def __init__(self, catalog: Iterable[Checkpoint]) -> None:
        self._architectures = {_key(name): name for name in (*ARCHITECTURES, NO_MODEL)}
        bearers: defaultdict[str, Counter[tuple[str, str, str]]] = defaultdict(Counter)
        lineages: defaultdict[str, Counter[tuple[str, str, str]]] = defaultdict(Counter)
        for entry in catalog:
            self._architectures.setdefault(_key(entry.architecture), entry.architecture)
            bearers[_key(entry.family)][entry.family, entry.lineage, entry.domain] += 1
            lineages[_key(entry.lineage)][entry.lineage, entry.lineage, entry.domain] += 1
        self._models: dict[str, dict[str, str | None]] = {}
        for key, counts in (lineages | bearers).items():
            family, lineage, domain = counts.most_common(1)[0][0]
            self._models[key] = {
                "family": family,
                "lineage": lineage,
                "domain": None if domain == NO_DOMAIN else domain,
            }
        self._models |= {key: {"domain": domain} for key, domain in _DOMAINS.items()}

    def labels(self, cells: Mapping[str, str]) -> tuple[Labels, list[str]]:
        """The labels in the cells that can be read, and what is wrong with the others."""
        readers = {
            "model": self._model,
            "domain": _domain,
            "architecture": self._architecture,
            "scale": _scale,
            "precision": _precision,
        }
        found: dict[str, Any] = {}
        problems = []
        for column, reader in readers.items():
            try:
                found |= reader(cells[column]) if column in cells else {}
            except ModelIdError as error:
                problems.append(f"{column}: {error}")
        problems += _contradictions(cells, found)
        if NO_MODEL in (found.get("domain"), found.get("architecture")):
            found |= {"domain": NO_MODEL, "architecture": NO_MODEL}
        kind = found.get("family") or found.get("domain") or found.get("architecture") or "unnamed"
        size = format_params(found["params"]) if "params" in found else found.get("scale")
        name = f"{kind}-{size}" if size else kind
        # One model may run in several precisions, so they do not tell groups apart.
        group = cells.get("group") or f"{name} {found.get('architecture', '')}"
        return Labels(
            name=name, group=f"user: {group.strip().lower()}", device=USER_DEVICE, **found
        ), problems

    def _model(self, text: str) -> Mapping[str, str | None]:
        name = _checked_name(text)
        return self._models.setdefault(_key(name), {"family": name, "lineage": name})

    def _architecture(self, text: str) -> Mapping[str, str]:
        name = _checked_name(text)
        return {"architecture": self._architectures.setdefault(_key(name), name)}


def _contradictions(cells: Mapping[str, str], found: Mapping[str, Any]) -> Iterator[str]:
    as_domain = _DOMAINS.get(_key(cells.get("model", "")))
    if as_domain not in (None, found.get("domain")):
        yield f"the model is {as_domain!r}, but the domain is {found['domain']!r}"
    kinds = {found.get(name) for name in ("family", "domain", "architecture")} - {None}
    if NO_MODEL in kinds and (len(kinds) > 1 or "scale" in cells):
        yield f"a trace labelled {NO_MODEL!r} has a precision and nothing else"


def _domain(text: str) -> Mapping[str, str]:
    if _key(text) not in _DOMAINS:
        raise ModelIdError(f"{text[:_LONGEST_NAME]!r} is not one of {', '.join(DOMAINS)}; or leave it blank")
    return {"domain": _DOMAINS[_key(text)]}


def _checked_name(text: str) -> str:
    # An accent may be stored apart from its letter, and an East Asian keyboard gives wide Latin letters.
    text = unicodedata.normalize("NFKC", text)
    if not is_safe_name(text):
        raise ModelIdError(f"{text[:_LONGEST_NAME]!r} must {NAME_RULE}")
    if len(text) > _LONGEST_NAME:
        raise ModelIdError(f"the name is longer than {_LONGEST_NAME} characters")
    if _key(text) == _key(NO_DOMAIN):
        raise ModelIdError(f"{text!r} is not a name; leave the cell blank")
    return text.rstrip(". ")


def _scale(text: str) -> Mapping[str, str | int]:
    if bucket := next((bucket for bucket in SCALES if _key(bucket) == text.lower().replace(" ", "")), None):
        return {"scale": bucket}
    # Thousands may be set off by spaces, apostrophes or, if there are several groups, points.
    grouped = re.fullmatch(r"\d{1,3}(([ '\u2019]\d{3})+|(\.\d{3}){2,})", text)
    try:
        params = parse_params(re.sub(r"\D", "", text) if grouped else text)
    except ModelIdError:
        raise ModelIdError(
            f"{text!r} is neither a parameter count, such as 350M or 1.3B, nor one of {', '.join(SCALES)}"
        ) from None
    if params < _FEWEST_PARAMS:
        raise ModelIdError(f"{text!r} would be {params} parameters; add the unit, as in 7B, or write tiny")
    return {"params": params}


def _precision(text: str) -> Mapping[str, str]:
    key = _key(text).removeprefix("torch.")
    if (precision := _DTYPES.get(key, key.upper())) not in PRECISIONS:
        raise ModelIdError(f"{text!r} is not one of {', '.join(PRECISIONS)}")
    return {"precision": precision}
