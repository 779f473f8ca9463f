"""Cut the steps of a trace wherever a network may start or end."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelid.ops.calls import MOST_INPUT_CHANNELS
from modelid.structure.layer import IMAGE_CHANNELS, TALLEST_SIDE_TABLE, WeightedOp
from modelid.structure.seams import find_seams, time_steps
from modelid.structure.segments import Segment
from modelid.structure.steps import Steps, distinct
from modelid.support.arrays import Mask, Positions

# Without its table, a head is known by its width: a block's layers are narrower, or multiples of their input.
_SMALLEST_LONE_HEAD, _WIDEST_BLOCK_ASPECT = 8000, 13
# How many steps back and ahead a width is looked for, before a step counts as unconnected.
_BEHIND, _AHEAD = 3, 6


def cut_into_segments(steps: Steps) -> list[list[Segment]]:
    """The segments of each strand, in their order."""
    heads = _heads(steps)
    return [list(_segments(steps, np.flatnonzero(own), heads)) for own in _strands(steps)]


def _strands(steps: Steps) -> Iterator[Mask]:
    """The events of threads that work on one pass together. Those that run the same layers work apart."""
    order = steps.order
    lanes, process_of = order.lane[steps.event], np.array(order.lane_process)
    for process in distinct(process_of[lanes]):
        own = [lane for lane in distinct(lanes) if process_of[lane] == process]
        firsts = [int(steps.layer[lanes == lane][0]) for lane in own]
        starts = [steps.layers[n].is_lookup or steps.layers[n].reads_signal for n in firsts]
        # A device's streams serve one pass, and without shapes all first layers look alike.
        is_alike = all(starts) or (steps.shows_widths and len(set(firsts)) == 1)
        if len(own) > 1 and is_alike and not steps.are_launches:
            yield from (order.lane == lane for lane in own)
        else:
            yield process_of[order.lane] == process


def _heads(steps: Steps) -> set[WeightedOp]:
    """The layers over a vocabulary, which no layer reads. Each has a table's shape, or is wide and rare."""
    if not steps.shows_widths:
        return set()
    calls = dict(zip(steps.layers, np.bincount(steps.layer).tolist(), strict=True))
    linears = [layer for layer in steps.layers if layer.kind == "linear" and layer.inputs]
    read = {layer.inputs for layer in steps.layers}
    by_height = sorted(layer.shapes[0] for layer in steps.layers if layer.is_lookup)
    # A shorter table of the same width holds positions.
    tables = set({shape[1]: shape for shape in by_height}.values())
    tables |= {shape for shape in by_height if shape[0] > TALLEST_SIDE_TABLE}

    # Ranks may share out the head, but not the table.
    shares = {
        (rows // ranks, width) for rows, width in tables if rows > TALLEST_SIDE_TABLE for ranks in (2, 4, 8)
    }

    def is_head(layer: WeightedOp) -> bool:
        if layer.shapes[0] in tables or (layer.shapes[0] in shares and calls[layer] <= min(calls.values())):
            return layer.outputs % layer.inputs > 0 or layer.outputs > TALLEST_SIDE_TABLE
        others = (calls[other] for other in linears if other != layer and layer.inputs in other.widths)
        return _is_vocabulary_wide(layer) and calls[layer] < min(others, default=calls[layer] + 1)

    def is_read(layer: WeightedOp) -> bool:
        # A gate and its layer may share one matrix, but that is no table's shape.
        return layer.outputs in read or (layer.outputs / 2 in read and layer.shapes[0] not in tables)

    return {layer for layer in linears if not is_read(layer) and is_head(layer)}


def _is_vocabulary_wide(layer: WeightedOp) -> bool:
    aspect, rest = divmod(layer.outputs, layer.inputs)
    is_oblong = aspect >= (3 if rest else _WIDEST_BLOCK_ASPECT)
    return is_oblong and layer.outputs >= _SMALLEST_LONE_HEAD and layer.inputs > MOST_INPUT_CHANNELS


def _segments(steps: Steps, events: Positions, heads: set[WeightedOp]) -> Iterator[Segment]:
    own = np.flatnonzero(np.isin(steps.event, events))
    layers = [steps.layers[n] for n in steps.layer[own].tolist()]
    tokens, place = steps.tokens[own].tolist(), np.searchsorted(events, steps.event[own])
    # A hook that only prepares the backward pass has that word in its name too, but no weight op.
    backward = np.cumsum(np.isin(events, steps.gradient_event))
    after_backward = np.diff(backward[place], prepend=0) > 0
    if steps.shows_widths:
        word = steps.word(events)
        denoising = np.flatnonzero(steps.letter[events])[time_steps(word) if "tWaW" in word else []]
        starts = after_backward | np.isin(place, denoising)
        edges = place[[0, *_cuts(steps, own, starts, heads)]].tolist()
    else:
        edges = _cuts_by_place(steps, events, place, after_backward)
    # A window that cuts a grouped matmul leaves the plain ones inside it as orphans.
    is_orphan = steps.is_bare[own] & (np.bincount(steps.layer, ~steps.is_bare)[steps.layer[own]] == 0)
    kept = len(own) - int(np.argmin(is_orphan[::-1]))
    for first, last in pairwise([*edges, len(events)]):
        start, stop = np.searchsorted(place, (first, last)).tolist()
        yield Segment(
            own[start:stop],
            tuple(layers[start:stop]),
            tuple(tokens[start:stop]),
            events[first:last],
            steps.word(events[first:last]),
            is_first=start == 0 and not after_backward[0],
            is_last=stop >= kept and bool(backward[-1] == backward[place[-1]]),
            has_head=layers[stop - 1] in heads,
        )


def _cuts_by_place(steps: Steps, events: Positions, place: Positions, after_backward: Mask) -> list[int]:
    """The positions among `events` at which segments start, where no widths tell. Each holds a layer."""
    lettered = np.flatnonzero(steps.letter[events])
    resumed = np.flatnonzero(np.diff(steps.in_backward[events].astype(np.int8)) < 0) + 1
    resumed = (
        resumed[np.searchsorted(resumed, place[after_backward], "right") - 1] if len(resumed) else resumed
    )
    forced = np.searchsorted(lettered, resumed).tolist()
    cuts = sorted({0, *resumed.tolist(), *lettered[find_seams(steps.word(events), forced)].tolist()})
    by_first_layer = dict(zip(np.searchsorted(place, cuts).tolist(), cuts, strict=True))
    return [cut for layer, cut in by_first_layer.items() if layer < len(place)]


class _Columns:
    """The facts of a strand's layers, with one entry for each step."""

    def __init__(self, steps: Steps, own: Positions) -> None:
        self._layers, self.layer = steps.layers, steps.layer[own]
        self.inputs, self.outputs = self.of(lambda x: x.inputs), self.of(lambda x: x.outputs)
        self.is_lookup, self.reads_signal = self.of(lambda x: x.is_lookup), self.of(lambda x: x.reads_signal)

    def of(self, fact: Callable[[WeightedOp], int]) -> NDArray[Any]:
        return np.array([fact(layer) for layer in self._layers])[self.layer]


def _shifted(column: NDArray[Any], by: int) -> NDArray[Any]:
    """Each step's neighbour; 0 past the ends."""
    result, length = np.zeros_like(column), max(len(column) - abs(by), 0)
    result[max(-by, 0) :][:length] = column[max(by, 0) :][:length]
    return result


def _cuts(steps: Steps, own: Positions, known: Mask, heads: set[WeightedOp]) -> list[int]:
    """The steps at which segments start, by the layers' widths, and with those that are `known` to."""
    columns = _Columns(steps, own)
    takes_signal = columns.reads_signal & ~_shifted(columns.reads_signal, -1)
    is_head = columns.of(heads.__contains__)
    starts = _takes_tokens(columns) | takes_signal | (_shifted(is_head, -1) & ~is_head) | known
    stretch = np.cumsum(starts)
    starts |= ~_is_connected(columns, stretch) & _parts_layers(columns.layer, stretch)
    return [int(n) for n in np.flatnonzero(starts[1:]) + 1]


def _takes_tokens(columns: _Columns) -> Mask:
    is_lookup, width = columns.is_lookup, columns.outputs
    is_opening = is_lookup & ~_shifted(is_lookup, -1)
    # A table of relative positions sits inside a block, and no layer reads its width.
    is_read = np.any([_shifted(columns.inputs, by) == width for by in range(1, _AHEAD)], axis=0)
    is_used = is_read | _shifted(is_lookup | columns.reads_signal, 1)
    # One of positions or classes is added to what the layer before it wrote.
    is_added = columns.of(lambda x: x.shapes[0][0] < TALLEST_SIDE_TABLE) & (_shifted(width, -1) == width)
    return np.asarray(is_opening & np.isin(columns.layer, columns.layer[is_opening & is_used & ~is_added]))


def _is_connected(columns: _Columns, stretch: Positions) -> Mask:
    """For each step, whether it or one soon after reads a width of the steps just before it."""
    connected = columns.is_lookup | _shifted(columns.is_lookup, -1)
    is_conv = columns.of(lambda x: x.kind == "conv")
    # A filter is preprocessing, unless it ends a network of convolutions.
    is_conv &= ~columns.of(lambda x: x.is_filter) | _shifted(is_conv, -1)
    # Feature maps are concatenated between convolutions, and flattened before a linear layer.
    channels = _shifted(columns.outputs * is_conv, -1)
    connected |= (channels > 0) & (is_conv | (columns.inputs % np.maximum(channels, 1) == 0))

    def nearby(widths: Positions, by: int) -> Positions:
        return np.asarray(_shifted(widths, by) * (_shifted(stretch, by) == stretch))

    coming = np.array([nearby(columns.inputs, ahead) for ahead in range(_AHEAD)])
    # Two poolings are concatenated before a head, and four patches before a new stage.
    written = nearby(columns.outputs, -1)
    connected |= ((coming[0] == 2 * written) | (coming[0] == 4 * written)) & (written > IMAGE_CHANNELS)
    for behind in range(1, _BEHIND + 1):
        for width in (nearby(columns.inputs, -behind), nearby(columns.outputs, -behind)):
            connected |= (coming == width).any(axis=0) & (width > IMAGE_CHANNELS)
    return np.asarray(connected)


def _parts_layers(layer: Positions, stretch: Positions) -> Mask:
    """For each step, whether no layer of its stretch runs both before it and from it on."""
    _, symbol = np.unique(stretch * (layer.max() + 1) + layer, return_inverse=True)
    position = np.arange(len(layer))
    last = np.zeros(symbol.max() + 1, np.intp)
    np.maximum.at(last, symbol, position)
    return np.concatenate([[True], np.maximum.accumulate(last[symbol])[:-1] < position[1:]])
