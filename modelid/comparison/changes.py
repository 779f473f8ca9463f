"""What changed between two runs, beside the model."""

from collections.abc import Iterator

from modelid.comparison.record import Difference
from modelid.comparison.sides import Side

# A trace shows these wherever they apply, so their absence is a change too.
_TELLING_BY_ABSENCE = {"world_size", "parallelism", "optimizer", "lora_rank", "quantization", "runtime"}
_STEP_NOISE = 1.05


def run_differences(a: Side, b: Side) -> Iterator[Difference]:
    """The differences in precision and in the facts of the two runs."""
    if a.precision and b.precision and a.precision != b.precision:
        yield Difference("precision", a.precision, b.precision)
    if a.run is None or b.run is None:
        return
    for key, one in a.run.items():
        other = b.run[key]
        if one == other or key == "modules" or (None in (one, other) and key not in _TELLING_BY_ABSENCE):
            continue
        if key != "step_ms" or max(one, other) > _STEP_NOISE * min(one, other):
            yield Difference(key, one, other)
