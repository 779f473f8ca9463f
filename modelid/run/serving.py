"""What a serving runtime says of each step in the name of its range."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from modelid.trace import Trace

PREFILL, DECODE, MIXED = "prefill", "decode", "mixed"

_NUMBER = r"(\d{1,12})"
_GROUP = rf"{_NUMBER}\((?:sq)?{_NUMBER}(?:sk{_NUMBER})?\w*\)"
_VLLM = re.compile(rf"execute_(?:\d+_)?context_{_GROUP}_generation_{_GROUP}")
_VLLM_BY_CACHE = re.compile(rf"execute_new_{_NUMBER}_cached_{_NUMBER}")
_SGLANG = re.compile(r"step\[(?!DRAFT)([A-Z_]+) bs=")
_SGLANG_FIELD = re.compile(rf" (\w+)={_NUMBER}")


class Requests(NamedTuple):
    """Requests in one phase. `tokens` are their new ones, and `length` those of their contexts, in all."""

    phase: str
    number: int
    tokens: int | None = None
    length: int | None = None


class Step(NamedTuple):
    """One pass's requests, those with a prompt apart from those that generate. It is empty if none ran."""

    groups: tuple[Requests, ...] = ()

    @property
    def phase(self) -> str:
        return self.groups[0].phase if len(self.groups) == 1 else MIXED

    @property
    def requests(self) -> int:
        return sum(group.number for group in self.groups)

    @property
    def tokens(self) -> int | None:
        tokens = [group.tokens or 0 for group in self.groups]
        return sum(tokens) if all(tokens) else None

    @property
    def context(self) -> int | None:
        """The tokens of the mean request, its new ones included."""
        lengths = [group.length or 0 for group in self.groups]
        return round(sum(lengths) / self.requests) if lengths and all(lengths) else None

    @property
    def detail(self) -> int:
        """A count of the facts that it states, to choose between two ranges around one step."""
        return sum(size is not None for size in (self.tokens, self.context)) + len(self.groups)


@lru_cache(maxsize=4096)
def step_of_range(name: str) -> Step | None:
    """The step that a range's name states; None for a range that is no step of the served model."""
    if found := _VLLM.match(name):
        sizes = [int(text or 0) for text in found.groups()]
        return _step((PREFILL, sizes[0], sizes[1], sizes[2]), (DECODE, sizes[3], sizes[4], sizes[5]))
    if found := _VLLM_BY_CACHE.match(name):
        return _step((PREFILL, int(found[1]), 0, 0), (DECODE, int(found[2]), int(found[2]), 0))
    if not (found := _SGLANG.match(name)):
        return None
    field = Counter({key: int(text) for key, text in _SGLANG_FIELD.findall(name)})
    mode, length = found[1], field["c_sk"] + field["g_sk"]
    # To verify a draft is to decode several tokens of each request.
    phase = DECODE if mode == "DECODE" or "VERIFY" in mode else MIXED if mode == "MIXED" else PREFILL
    tokens = field["toks"] or field["c_sq"] + field["g_sq"] or field["bs"] * (mode == "DECODE")
    return _step((phase, field["bs"] * (mode != "IDLE"), tokens, length))


def _step(*groups: tuple[str, int, int, int]) -> Step:
    return Step(tuple(Requests(g[0], g[1], g[2] or None, g[3] or None) for g in groups if g[1]))


def stated_steps(trace: Trace) -> Counter[Step]:
    """The steps that ran, by the kind of range that says most of them."""
    kinds: dict[str, Counter[Step]] = {}
    for name, calls in trace.annotations.items():
        if (step := step_of_range(name)) and step.groups:
            kinds.setdefault(name[0], Counter())[step] += calls
    return max(kinds.values(), key=lambda own: (own.total(), max(s.detail for s in own)), default=Counter())


def stated_batch(trace: Trace) -> int | None:
    """The requests of the median step."""
    return _middle(step.requests for step in stated_steps(trace).elements())


def stated_context(trace: Trace) -> int | None:
    """The tokens of the median step's mean request."""
    return _middle(step.context for step in stated_steps(trace).elements())


def _middle(sizes: Iterable[int | None]) -> int | None:
    known = sorted(filter(None, sizes))
    return known[len(known) // 2] if known else None


def is_capture(trace: Trace) -> bool:
    """Whether it was recorded while a runtime captured its graphs. No kernel of the model runs then."""
    return any(name.startswith("capture_") for name in trace.annotations) and not stated_steps(trace)
