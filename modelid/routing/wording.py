"""How numbers and lists are written in the report's sentences."""

from collections.abc import Sequence

from modelid.routing.profiles.readings import Reading
from modelid.routing.scoring.uncertainty import Estimate
from modelid.support.text import counted, listed


def some_of(items: Sequence[str], most: int = 5) -> str:
    """The first few items in words, and how many more there are."""
    if len(items) <= most + 1:
        return listed(items)
    return listed([*items[:most], f"{len(items) - most:,} more"])


def decimal(value: float) -> str:
    """A value with two decimals, or three where it has them; a tiny one keeps two digits."""
    if 0 < abs(value) < 0.001:
        return f"{value:.2g}"
    return f"{value:.3f}".removesuffix("0")


def figure(reading: Reading) -> str:
    """A reading's value as text, with its sign if it is a gain."""
    if reading.metric.kind == "tokens":
        return f"{reading.value:.0f}"
    return ("+" if reading.metric.kind == "signed" and reading.value > 0 else "") + decimal(reading.value)


def with_items(reading: Reading) -> str:
    """A score with the items behind it, such as `0.733 (11 of 15)`."""
    if reading.count is None:
        return f"{figure(reading)} ({counted(reading.items, 'item')})"
    return f"{figure(reading)} ({reading.count} of {reading.items})"


def cited(reading: Reading) -> str:
    """A metric's name and value, such as `tool_json_validity_rate 0.733`."""
    return f"{reading.metric.key} {figure(reading)}"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def role_title(role: str) -> str:
    return "utility model" if role == "utility" else spaced(role)


def with_interval(estimate: Estimate) -> str:
    return f"{estimate.score:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
