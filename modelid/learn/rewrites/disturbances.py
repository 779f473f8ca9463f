"""Disturb a capture's order as real jobs do, so that the confidence covers mistakes in the structure."""

from collections.abc import Sequence
from random import Random

import numpy as np

from modelid.fields import NO_MODEL
from modelid.learn.corpus import Capture
from modelid.learn.rewrites.rows import op
from modelid.trace import OpRow, Trace
from modelid.trace.timeline import Timeline

# A longer capture takes too long to split for what it teaches.
_MOST_EVENTS = 30_000


def can_disturb(capture: Capture) -> bool:
    order = capture.trace.op_order
    return order is not None and capture.labels.domain != NO_MODEL and len(order) < _MOST_EVENTS


def disturb(capture: Capture, others: Sequence[Capture], rng: Random) -> Capture:
    """The capture as a window, with a stray op, or beside a second, smaller model.

    The labels stay those of the largest model.
    """
    order, params, draw = capture.trace.op_order, capture.labels.params or 0, rng.random()
    assert order is not None
    if draw < 0.15:
        runs = [*[order] * rng.randint(1, 3), _stray(rng)]
        return Capture(capture.labels, in_turn(capture.trace, runs[:: rng.choice((1, -1))]))
    other = rng.choice(others)
    if draw < 0.35 and can_disturb(other) and 0 < (other.labels.params or 0) < 0.7 * params:
        assert other.trace.op_order is not None
        runs = [order, other.trace.op_order]
        return Capture(capture.labels, in_turn(capture.trace, runs[:: rng.choice((1, -1))]))
    length = rng.uniform(0.2, 0.8)
    start = rng.choice((0, 1 - length, rng.uniform(0, 1 - length)))
    return Capture(capture.labels, in_turn(capture.trace, [window(order, start, start + length)]))


def window(order: Timeline[OpRow], start: float, stop: float) -> Timeline[OpRow]:
    """The events that a profiler sees from start to end while it is on for this share of them."""
    first, last = (order.start[int(share * (len(order) - 1))] for share in (start, stop))
    return order.select((order.start >= first) & (order.end <= last + 1))


def in_turn(trace: Trace, runs: Sequence[Timeline[OpRow]]) -> Trace:
    """The trace with these runs for its ops, one after the other on one thread."""
    runs = [run for run in runs if len(run)]
    if not runs:
        return trace
    items = {item: None for run in runs for item in run.items}
    numbers = {item: number for number, item in enumerate(items)}
    lengths = [run.end.max() - run.start.min() + 1 for run in runs]
    offsets = np.cumsum([0, *lengths[:-1]])
    item = np.concatenate([np.array([numbers[row] for row in run.items], np.int32)[run.item] for run in runs])
    start = np.concatenate([run.start - run.start.min() + by for run, by in zip(runs, offsets, strict=True)])
    order = Timeline(
        tuple(items), item, start, np.concatenate([run.duration for run in runs]), np.zeros_like(item)
    )
    return trace.with_op_order(order)


def _stray(rng: Random) -> Timeline[OpRow]:
    rows, inner, columns = (round(2 ** rng.uniform(1, 12)) for _ in range(3))
    product = op("aten::mm", 1, ("float", (rows, inner)), ("float", (inner, columns)))
    blur = op("aten::convolution", 1, ("float", (rows, 3, 224, 224)), ("float", (3, 1, 5, 5)))
    only = np.zeros(1, np.int32)
    return Timeline((rng.choice((product, product, blur)),), only, np.zeros(1), np.ones(1), only)
