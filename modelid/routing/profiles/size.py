"""Read a model's number of parameters from its file or its name."""

import re
from dataclasses import dataclass
from operator import itemgetter

from modelid.fields import format_params, parse_params

_COUNT = r"(\d{1,4}(?:\.\d{1,3})?) ?([mbt])(?![a-z0-9])"
_TOTAL = re.compile(rf"(?<![a-z0-9])(?<!\d\.)(?:(\d{{1,3}})x|e)?{_COUNT}")
# As in Llama-4-Scout-17B-16E, whose name gives only the active parameters.
_ACTIVE_ONLY = re.compile(r"\d+b-\d+e(?![a-z0-9])")
_ACTIVE = re.compile(rf"(?<![a-z0-9])a{_COUNT}")
# A smaller count is a context length, as in 14b-instruct-1m.
_FEWEST_PARAMS = 1e7


@dataclass(frozen=True)
class Size:
    params: float
    # Per token, for a mixture of experts.
    active: float | None

    def __str__(self) -> str:
        return format_params(self.params)


def stated_size_of(model_id: str, stated: str | None = None) -> Size | None:
    """The size that a file states, else the one in the model's name, else None."""
    name = _ACTIVE_ONLY.sub("", model_id.lower().rpartition("/")[2])
    # After the size, a name may give the tokens that it was trained on, as in 1.1b-3t.
    for text, pick in ((stated, max), (name, itemgetter(0))):
        counts = [
            int(experts or 1) * _count(n, unit) for experts, n, unit in _TOTAL.findall(str(text).lower())
        ]
        if sizes := [count for count in counts if count >= _FEWEST_PARAMS]:
            active = _ACTIVE.search(name)
            return Size(pick(sizes), _count(active[1], active[2]) if active else None)
    return None


def _count(number: str, unit: str) -> float:
    return float(number) * parse_params(f"1{unit}")
