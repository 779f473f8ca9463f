"""The metrics, capabilities and roles: the two shipped TOML files, with a user's tables laid over them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from modelid.errors import ModelIdError
from modelid.routing.exocortex.metrics import METRICS
from modelid.routing.profiles.readings import Benchmark
from modelid.routing.scoring.benchmarks import read_benchmarks
from modelid.routing.scoring.toml_tables import above_zero, check_names, check_new_names, number_at, table_at
from modelid.routing.section import Section
from modelid.support.user_files import read_object

_FOLDER = Path(__file__).parents[1]
_KIND = "weights file"
_DEFINE = ", or a name that has a table under [metrics]"


@dataclass(frozen=True)
class Weights:
    """The weights of roles, capabilities and metrics. No table holds a zero."""

    # Per role, its capabilities' shares, which add up to 1.
    roles: Mapping[str, Mapping[str, float]]
    # Per capability, how much of it each metric establishes. Exocortex's add up to 1; benchmarks add more.
    capabilities: Mapping[str, Mapping[str, float]]
    # Per role, the least that a model must score on some metrics.
    requirements: Mapping[str, Mapping[str, float]]
    benchmarks: Mapping[str, Benchmark]
    minimum_coverage: float
    source: Path | None


def load_weights(path: Path | None = None) -> Weights:
    """The shipped weights, changed and extended by the file at `path`."""
    shipped = _shipped()
    own = Section(path or shipped.path, "", read_object(path, _KIND, allow_toml=True) if path else {})
    check_names(own, shipped.values)
    benchmarks = read_benchmarks(shipped.section("metrics"), table_at(own, "metrics"))
    rates = [*(key for key, metric in METRICS.items() if metric.is_rate), *benchmarks]
    capabilities = _capabilities(shipped, own, benchmarks, rates)

    check_new_names(table_at(own, "roles"), shipped.values["roles"])
    roles = {name: _shares(table, capabilities) for name, table in _tables(shipped, own, "roles").items()}
    check_names(table_at(own, "requirements"), roles)
    requirements: dict[str, dict[str, float]] = {role: {} for role in roles}
    for role, table in _tables(shipped, own, "requirements").items():
        check_names(table, rates, _DEFINE)
        requirements[role] = above_zero(table, 1, "a rate from 0 to 1")

    stating = own if "minimum_coverage" in own.values else shipped
    coverage = number_at(stating, "minimum_coverage", 1, "a share from 0 to 1")
    return Weights(roles, capabilities, requirements, benchmarks, coverage, path)


@cache
def _shipped() -> Section:
    weights, benchmarks = (_FOLDER / name for name in ("weights.toml", "benchmarks.toml"))
    tables = read_object(weights, _KIND, allow_toml=True) | read_object(benchmarks, _KIND, allow_toml=True)
    return Section(weights, "", tables)


def _tables(shipped: Section, own: Section, group: str) -> dict[str, Section]:
    """The tables of a group such as `roles`, where each of the user's replaces the one of its name."""
    groups = (table_at(shipped, group), table_at(own, group))
    return {name: table_at(parent, name) for parent in groups for name in parent.values}


def _capabilities(
    shipped: Section, own: Section, benchmarks: Mapping[str, Benchmark], rates: Collection[str]
) -> dict[str, dict[str, float]]:
    own_metrics = own.section("metrics")
    known = {*shipped.values["capabilities"]}
    known.update(name for metric in shipped.values["metrics"].values() for name in metric["capabilities"])
    check_new_names(table_at(own, "capabilities"), known)
    for key in own_metrics.values:
        check_new_names(own_metrics.section(key).section("capabilities"), known)

    tables = _tables(shipped, own, "capabilities")
    capabilities = {name: _shares(table, rates, _DEFINE) for name, table in tables.items()}
    # A table that names benchmarks has chosen among them. One of Exocortex's metrics alone has not.
    closed = {name for name, table in tables.items() if table.values.keys() & benchmarks.keys()}
    for key, benchmark in benchmarks.items():
        for name, weight in benchmark.capabilities.items():
            if name not in closed or "capabilities" in own_metrics.section(key).values:
                capabilities.setdefault(name, {}).setdefault(key, weight)
    return capabilities


def _shares(table: Section, known: Collection[str], otherwise: str = "") -> dict[str, float]:
    """A table's weights, scaled to add up to 1."""
    check_names(table, known, otherwise)
    weights = above_zero(table, 1e9, "a weight from 0 to 1e9")
    if not weights:
        raise ModelIdError(f"{table.path}: {table.place.rstrip('.')} needs at least one weight above 0")
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
