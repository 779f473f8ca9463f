"""What the page draws: the main network as it was found, and the passes on a time line."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from modelid.explanation.record import Box, LayerGroup, Stretch
from modelid.report.geometry import Geometry
from modelid.structure.attribution import Attribution, Part
from modelid.structure.attribution.parts import PART_OF_PLACE, parts_of_word
from modelid.structure.attribution.runs import main_network
from modelid.structure.blocks import Block
from modelid.structure.layer import WeightedOp
from modelid.structure.model import Structure
from modelid.structure.towers import place_of
from modelid.timing.passes import Pass
from modelid.timing.workloads import PassLoad

_TITLES = {
    "full": "Attention",
    "linear": "Linear attention",
    "mamba": "Mamba",
    "conv": "Short convolution",
    "recurrent": "Recurrence",
    "unknown": "Mixer",
    "dense": "Feed-forward",
    "experts": "Experts",
}
_PLAIN_TITLES = {
    Part.CONVOLUTION: "Convolutions",
    Part.STATE_SPACE: "Recurrent layers",
    Part.FEED_FORWARD: "Linear layers",
}
_MOST_KINDS, _MOST_SHAPES = 4, 6
# A time line has no more pixels than this.
_FINEST = 1200
_NOTABLE = 0.02


def draw_network(structure: Structure, found: Attribution, sizes: Geometry) -> Iterator[LayerGroup]:
    """The input, each kind of block and the head. `structure` has the shapes, which `found`'s may lack."""
    has_shapes = structure.shows_weights and structure.networks
    structure = structure if has_shapes else found.structures[0]
    network, duration = main_network(structure), found.work.order.duration
    if network is None or structure.steps is None:
        return
    run, is_own = network.main, found.network == found.main
    offsets = np.searchsorted(structure.steps.among(run.events), structure.steps.event[run.steps])
    layers, on = dict(zip(offsets.tolist(), run.layers, strict=True)), parts_of_word(run.word).on

    def box(title: str, part: Part, span: range, kind: Block | None = None, known: Iterable[str] = ()) -> Box:
        chosen = is_own & (found.part == part)
        if kind and len(found.blocks) > 1:
            chosen &= found.block == (found.blocks.index(kind) if kind in found.blocks else -2)
        shapes = _shapes(layers[n] for n in span if n in layers and on[n] == part)
        return Box(title, float(duration @ chosen / duration.sum()), shapes or tuple(known))

    whole, kinds = range(len(run.word)), [kind._replace(norm="") for kind in run.blocks.kinds]
    table = [f"{sizes.vocab:,} × {sizes.hidden:,}"] if sizes.vocab and sizes.hidden else []
    stacks = [LayerGroup((box("Input", Part.EMBEDDING, whole, known=table),))]
    outside = _PLAIN_TITLES if not kinds else [Part.CONVOLUTION]
    stacks += [LayerGroup((box(_PLAIN_TITLES[part], part, whole),)) for part in outside]
    for kind, times in Counter(kinds).most_common(_MOST_KINDS):
        start, stop = run.blocks.spans[kinds.index(kind)]
        own = {PART_OF_PLACE[place_of(s)]: s.kind for s in run.blocks.sublayers if start <= s.start < stop}
        boxes = [
            box(_TITLES[name], part, range(start, stop), kind, _widths(name, sizes))
            for part, name in own.items()
        ]
        stacks.append(LayerGroup(tuple(boxes), times))
    stacks.append(LayerGroup((box("Head", Part.HEAD, whole, known=table),)))
    # A compiler may have fused the lookup into the first norm.
    yield from (
        own for own in stacks if any(each.share for each in own.boxes) or (table and own is stacks[0])
    )


def _shapes(layers: Iterable[WeightedOp]) -> tuple[str, ...]:
    counts = Counter(shape for layer in layers for shape in layer.shapes)
    shown = [
        " × ".join(f"{size:,}" for size in shape) + (f" ({count} of them)" if count > 1 else "")
        for shape, count in counts.items()
    ]
    more = [f"and {len(shown) - _MOST_SHAPES + 1} more shapes"]
    return tuple(shown if len(shown) <= _MOST_SHAPES else shown[: _MOST_SHAPES - 1] + more)


def _widths(kind: str, sizes: Geometry) -> Iterator[str]:
    """What the geometry says of a sublayer whose weights do not show."""
    templates = {
        "full": {"heads": "{:,} heads", "kv_heads": "{:,} KV heads", "head_dim": "head size {:,}"},
        "dense": {} if sizes.experts else {"ffn": "width {:,}"},
        "experts": {"experts": "{:,} experts", "top_k": "{:,} a token", "ffn": "width {:,}"},
    }
    for name, template in templates.get(kind, {}).items():
        if size := getattr(sizes, name):
            yield template.format(size)


def draw_timeline(found: Attribution, passes: Sequence[Pass], loads: Sequence[PassLoad]) -> Iterator[Stretch]:
    """When the device was busy, and with which phase, from the first placed event to the last."""
    if not passes:
        return
    phase = np.full(len(found.part), -1, np.int8)
    names = list(dict.fromkeys(load.phase for load in loads))
    for each, load in zip(passes, loads, strict=True):
        phase[each.events] = names.index(load.phase)
    first, last = np.flatnonzero(found.part != Part.OTHER)[[0, -1]]
    shown = slice(first, last + 1)
    order = found.work.order.select(shown)
    reach = np.maximum.accumulate(order.end) - order.start[0]
    # Each pixel's worth of time is drawn as busy for as long as it was, so that many short gaps still show.
    busy = (reach - np.maximum(order.start - order.start[0], np.append(0, reach[:-1]))).clip(min=0)
    edges = np.linspace(0, reach[-1], _FINEST + 1)
    # The event that runs at each edge, or else the next one.
    current = np.searchsorted(reach, edges)
    for number in range(-1, len(names)):
        own = busy * (phase[shown] == number)
        if number < 0 and own.sum() < _NOTABLE * busy.sum():
            continue
        still_to_run = np.minimum(own[current], reach[current] - edges)
        filled = np.diff(np.cumsum(own)[current] - still_to_run)
        yield from _stretches(names[number] if number >= 0 else None, edges / 1000, filled / edges[1])


def _stretches(phase: str | None, edges: np.ndarray, filled: np.ndarray) -> Iterator[Stretch]:
    level = np.ceil(filled * 10 - 0.01).clip(0, 10)
    changes = [0, *(np.flatnonzero(np.diff(level)) + 1).tolist(), len(level)]
    for first, last in pairwise(changes):
        if level[first]:
            yield Stretch(phase, float(edges[first]), float(edges[last]), float(level[first]) / 10)
