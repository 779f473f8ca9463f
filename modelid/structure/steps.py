"""The steps of a trace: its forward ops or launches in order, without nesting, repeated records or gradients.

Each step has a letter for its kind, so that a run reads as a word. A Llama block is `RWWWAWRWaWW`.

    W  matmul with a weight     A  attention                N  layer norm     a  GELU or SiLU
    X  routed experts           S  state-space scan         R  RMS norm       r  ReLU
    C  convolution              D  delta rule               k  routing        g  sigmoid or tanh
    c  1-D convolution          s  softplus                 m  softmax        t  sinusoid
    G  recurrent layer          p  product of activations   o  sampler or loss
    E  lookup                   e  kernel that may be a lookup
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from modelid.ops.calls import WeightCall
from modelid.ops.gradients import shows_gradients
from modelid.ops.kernels import FUSED, Kernel, describe_kernel
from modelid.ops.layouts import BACKWARD_RANGE, Layouts
from modelid.ops.op_counts import kinds_of_op, qualified
from modelid.ops.operands import WEIGHTED, read_product, read_weights
from modelid.ops.tally import LOSSES
from modelid.structure.layer import WeightedOp, layer_of
from modelid.support.arrays import Mask, Positions
from modelid.trace import Launch, OpRow, Shape

if TYPE_CHECKING:
    from modelid.trace.timeline import Timeline

Letters = NDArray[np.uint8]

# Where an op or a kernel is of several kinds, the first gives its letter.
# fmt: off
_LETTERS = {
    "delta_rule": "D", "scan": "S", "attention": "A", "kv_cache": "A", "moe": "k", "topk": "k",
    "rms_norm": "R", "layer_norm": "N", "gelu": "a", "silu": "a", "activation": "a", "relu": "r",
    "sigmoid": "g", "tanh": "g", "softplus": "s", "softmax": "m", "fft": "p", "sampling": "o",
    **dict.fromkeys(LOSSES, "o"), "sinusoid": "t",
}
# fmt: on
_WEIGHT_LETTERS = {"linear": "W", "experts": "X", "conv": "C", "embedding": "E", "recurrent": "G"}
_KIND_OF_LETTER = {letter: kind for kind, letter in _WEIGHT_LETTERS.items()} | {"c": "conv", "e": "embedding"}
_SMALLEST_GATHERED_TABLE = 1000
# Attention's two products are matmul kernels like any other, but a softmax stands between them.
_WRITTEN_OUT = re.compile(rb"(?<=W)[NRte]*(W)[eg]*m(W)(?=W)")


class Steps(Struct, frozen=True):
    """The steps of one timeline, and among them those that apply a weight.

    Attributes:
        letter: For each event of `order`, its letter; 0 for one that is no step.
        in_backward: For each event, whether it is part of a backward pass.
        event: Each weighted step's position in `order`; `layer` has its position in `layers`.
        tokens: The rows or pixels that each weighted step reads; 0 without shapes.
        is_bare: A plain product, whose second operand may be data and no weight.
        gradient_event: The backward passes' own weight ops; `gradient_sizes` has the sizes of each.
        has_unmarked_gradients: No range marks the backward passes, so their ops are among the steps.
    """

    order: Timeline[Any]
    letter: Letters
    in_backward: Mask
    layers: tuple[WeightedOp, ...]
    event: Positions
    layer: Positions
    tokens: NDArray[np.int64]
    is_bare: Mask
    gradient_event: Positions
    gradient_sizes: list[frozenset[Shape]] = []
    has_unmarked_gradients: bool = False

    @property
    def are_launches(self) -> bool:
        return isinstance(self.order.items[0], Launch)

    @property
    def shows_widths(self) -> bool:
        return any(layer.shapes for layer in self.layers)

    def among(self, events: Positions) -> Positions:
        """Those of the events that are steps."""
        return np.compress(self.letter[events] > 0, events)

    def word(self, events: Positions | slice = slice(None)) -> str:
        """The letters of the steps among these events."""
        return self.letter[events].tobytes().replace(b"\0", b"").decode()

    def calls(self, events: Positions) -> Counter[str]:
        """The forward calls among these events, by name. An op's record inside its own is left out."""
        order = self.order.select(events[~self.in_backward[events]])
        if self.are_launches:
            names = [launch.name for launch in order.items]
        else:
            names = [qualified(row.name) for row in order.items]
            numbers: dict[str, int] = {}
            name = np.array([numbers.setdefault(each, len(numbers)) for each in names])[order.item]
            order = order.select(~order.nested_in_like(name))
        calls: Counter[str] = Counter()
        for each, count in zip(names, np.bincount(order.item).tolist(), strict=False):
            calls[each] += count
        return +calls


def distinct(numbers: NDArray[np.integer]) -> list[int]:
    """The distinct values of numbers from 0, ascending. `np.unique` would add 10 ms to each start."""
    return [int(n) for n in np.flatnonzero(np.bincount(numbers))]


def op_steps(order: Timeline[OpRow], layouts: Layouts, *, with_shapes: bool) -> Steps:
    """The steps among a trace's ops. Unless `with_shapes`, their names alone say which apply a weight."""
    calls = _weights_by_row(order, layouts) if with_shapes else {}
    if with_shapes:
        letters = [
            _weight_letter(calls[n][0]) if n in calls else _unweighted_letter(row, layouts)
            for n, row in enumerate(order.items)
        ]
    else:
        letters = [_op_letter(row.name, layouts) for row in order.items]
    letter = _column(letters)[order.item]
    in_backward = _within(order, order.where(lambda row: _is_backward(row, layouts)))
    is_weighted = _are(letter, "WXCcEG")
    # On a CPU, a batched product may run a plain matmul for each of its matrices.
    weighted = np.flatnonzero(is_weighted & ~_within(order, letter == ord("p")))
    weighted = weighted[order.select(weighted).outermost()]
    event, gradient_event = weighted[~in_backward[weighted]], weighted[in_backward[weighted]]
    letter = _outermost_letters(order, letter, is_weighted, event) * ~in_backward
    if not with_shapes:
        return _without_widths(order, letter, in_backward, gradient_event)
    numbers: dict[WeightedOp, int] = {}
    columns = np.zeros((3, len(order.items)), np.int64)
    for item in distinct(order.item[event]):
        first = calls[item][0]
        layer = numbers.setdefault(layer_of(calls[item]), len(numbers))
        columns[:, item] = layer, min(first.tokens, 1 << 62), not first.forward
    layer_column, tokens, is_bare = columns[:, order.item[event]]
    sizes = {item: frozenset(tuple(sorted(c.shape)) for c in own) for item, own in calls.items()}
    return Steps(
        order,
        letter,
        in_backward,
        tuple(numbers),
        event,
        layer_column,
        tokens,
        is_bare.astype(bool),
        gradient_event,
        [sizes[item] for item in order.item[gradient_event].tolist()],
        not in_backward.any() and shows_gradients([own[0] for own in calls.values()]),
    )


def launch_steps(order: Timeline[Launch]) -> Steps:
    """The steps among a trace's kernel launches."""
    kernels = [describe_kernel(launch.name) for launch in order.items]
    letters = list(map(_kernel_letter, kernels))
    if {"A", "m"}.isdisjoint(letters):
        # A softmax that is written as several ops shows at its exponential.
        letters = ["m" if k.kind == "exp" else own for k, own in zip(kernels, letters, strict=True)]
    letter = _column(letters)[order.item]
    is_gradient = np.array([kernel.backward for kernel in kernels], bool)[order.item]
    in_backward = _between_gradients(letter, is_gradient)
    letter *= ~in_backward
    places = np.flatnonzero(letter)
    for found in _WRITTEN_OUT.finditer(letter[places].tobytes()):
        letter[places[[found.start(1), found.start(2)]]] = ord("p")
    return _without_widths(order, letter, in_backward, np.flatnonzero(is_gradient))


def _without_widths(order: Timeline[Any], letter: Letters, in_backward: Mask, gradients: Positions) -> Steps:
    event = np.flatnonzero(_are(letter, "".join(_KIND_OF_LETTER)))
    kinds = list(_WEIGHT_LETTERS)
    number = np.zeros(128, np.intp)
    number[[ord(each) for each in _KIND_OF_LETTER]] = [kinds.index(kind) for kind in _KIND_OF_LETTER.values()]
    nothing = np.zeros(len(event), np.int64)
    layers = tuple(WeightedOp(kind) for kind in kinds)
    return Steps(
        order, letter, in_backward, layers, event, number[letter[event]], nothing, nothing > 0, gradients
    )


def _column(letters: list[str]) -> Letters:
    return np.array([ord(letter or "\0") for letter in letters], np.uint8)


def _are(letter: Letters, wanted: str) -> Mask:
    table = np.zeros(128, bool)
    table[list(wanted.encode())] = True
    return np.asarray(table[letter])


def _weight_letter(call: WeightCall) -> str:
    return "c" if call.kind == "conv" and len(call.shape) == 3 else _WEIGHT_LETTERS[call.kind]


def _unweighted_letter(row: OpRow, layouts: Layouts) -> str:
    """The letter of an op whose shapes show no weight."""
    if read_product(row, layouts.of_op(row.name)):
        return "p"
    letter = _op_letter(row.name, layouts)
    return "k" if letter == "X" else letter.strip("WCcEG")


@lru_cache(maxsize=8192)
def _op_letter(name: str, layouts: Layouts) -> str:
    name = qualified(name)
    kinds, layout = kinds_of_op(name, layouts), layouts.of_op(name)
    if layout.kind == FUSED:
        return _kernel_letter(describe_kernel(name))
    if "conv" in kinds:
        return "c" if "conv1d" in kinds else "C"
    if "bmm" in kinds:
        return "p"
    if layout.kind == "matmul":
        # `matmul` hands its work on to `mm` or `bmm`, which say whether it applies a weight.
        return "" if layout.level == "matmul" or layout.backward else "W"
    if layout.kind == "moe" and layout.level == "grouped":
        return "X"
    if weighted := kinds & {"embedding", "recurrent"}:
        return _WEIGHT_LETTERS[min(weighted)]
    return next((letter for kind, letter in _LETTERS.items() if kind in kinds), "")


def _kernel_letter(kernel: Kernel) -> str:
    kinds = {kernel.kind, *kernel.also}
    if kernel.kind == "sort":
        return "k"
    if kernel.backward or (kernel.rule.helper and kinds.isdisjoint(("conv", "moe", "scan", "sampling"))):
        return ""
    if kernel.kind == "kv_cache" and "latent" in kinds:
        # A matmul stands between this write and its attention, which would make two mixers of them.
        return ""
    if kernel.kind in ("matmul", "conv"):
        return "W" if kernel.kind == "matmul" else "C"
    if "embedding" in kinds and kinds.isdisjoint(("rms_norm", "layer_norm")):
        return "e"
    return next((letter for kind, letter in _LETTERS.items() if kind in kinds), "")


def _outermost_letters(
    order: Timeline[OpRow], letter: Letters, is_weighted: Mask, event: Positions
) -> Letters:
    """The letters of the weighted steps in `event`, and of the outermost other ops that hold none of them."""
    others = np.flatnonzero((letter > 0) & ~is_weighted)
    kept = np.zeros_like(letter)
    if len(event):
        following = event[np.searchsorted(event, others).clip(max=len(event) - 1)]
        middle = order.start[following] + order.duration[following] / 2
        wraps = (following > others) & (order.lane[following] == order.lane[others])
        others = others[~(wraps & (middle < order.end[others]))]
    candidates = np.sort(np.concatenate([others, event]))
    steps = candidates[order.select(candidates).outermost()]
    kept[steps] = letter[steps]
    return kept


def _between_gradients(letter: Letters, is_gradient: Mask) -> Mask:
    """Which launches belong to a backward pass. Its matmuls have the same names as a forward pass's."""
    places = np.flatnonzero(is_gradient)
    if not len(places):
        return is_gradient
    # A checkpointed block runs its one mixer again; a forward pass runs several.
    mixers = _are(letter, "ASDm")
    signs, most = (mixers, 1) if mixers.any() else (_are(letter, "NRar"), 2)
    stretch = np.cumsum(is_gradient)
    is_forward = np.bincount(stretch, signs) > most
    is_forward[0] |= not signs[places[0] :].any()
    return np.asarray(is_gradient | ~is_forward[stretch])


def _is_backward(row: OpRow, layouts: Layouts) -> bool:
    return row.name.startswith(BACKWARD_RANGE) or layouts.of_op(row.name).backward


def _weights_by_row(order: Timeline[OpRow], layouts: Layouts) -> dict[int, list[WeightCall]]:
    found = dict(_read_rows(order, layouts))
    first_calls = [calls[0] for calls in found.values()]
    tokens = {call.tokens for call in first_calls if call.kind == "linear"}
    has_lookup = any(call.kind == "embedding" and call.forward for call in first_calls)

    def gathers_activations(call: WeightCall) -> bool:
        if call.kind != "embedding" or call.forward:
            return False
        return has_lookup or call.shape[0] in tokens or call.shape[0] < _SMALLEST_GATHERED_TABLE

    return {item: calls for item, calls in found.items() if not gathers_activations(calls[0])}


def _read_rows(order: Timeline[OpRow], layouts: Layouts) -> Iterator[tuple[int, list[WeightCall]]]:
    for item, row in enumerate(order.items):
        layout = layouts.of_op(row.name)
        if layout.kind in WEIGHTED and any(row.dims) and (calls := read_weights(row, layout)):
            yield item, calls


def _within(order: Timeline[OpRow], enclosing: Mask) -> Mask:
    """The enclosing events, and those inside them."""
    result, middle = enclosing.copy(), order.start + order.duration / 2
    reach = np.where(enclosing, order.end, -np.inf)
    for lane in distinct(order.lane[enclosing]):
        own = order.lane == lane
        result[own] |= middle[own] < np.maximum.accumulate(reach[own])
    return result
