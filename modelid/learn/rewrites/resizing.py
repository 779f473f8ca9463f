"""Models that differ a little from a published one: another depth, vocabulary or number of classes."""

from math import prod
from random import Random

from modelid.catalog import Checkpoint
from modelid.catalog.counts import block_params, params_at_depth, params_with_outputs, params_without_head
from modelid.learn.corpus import Capture
from modelid.learn.rewrites.rows import layout_of, with_labels, with_rows
from modelid.ops.calls import shape_at
from modelid.ops.operands import read_weights
from modelid.trace import OpRow


def change_depth(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """The capture with another number of layers.

    People profile a large model with few layers, so counts must overrule the catalogue.
    """
    layers = model.layers or 0
    if layers < 4 or params_at_depth(model, layers) is None:
        return capture
    depth = rng.choice((1, 2, 2, 4, 4, 6, 8, layers // 2, layers + layers // 2))
    rows = [
        row._replace(calls=row.calls // layers * depth + row.calls % layers) for row in capture.trace.rows
    ]
    return with_labels(with_rows(capture, rows), params=params_at_depth(model, depth), scale=None)


def change_outputs(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """The capture with another vocabulary or number of classes.

    Fine-tuning adds tokens, trains another tokenizer, or replaces the 1000 ImageNet classes.
    """
    old = model.vocab or 1000
    added = (old + rng.randrange(1, 200), rng.randrange(old // 8, old + 1), rng.choice((65, 100, 256)))
    new = rng.choices(added, (3, 3, 1))[0] if model.vocab else rng.choice((1, 2, 10, 10, 37, 100, 200))
    params = params_with_outputs(model, old, new)
    if params is None or old in (model.hidden, model.ffn) or 2 * params <= model.params:
        return capture
    rows = [_resized(row, old, new) for row in capture.trace.rows]
    return with_labels(with_rows(capture, rows), params=params, scale=None)


def replace_head(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """A language model as a classifier or an embedder: a few outputs, or none, in place of the vocabulary."""
    heads = [row for row in capture.trace.rows if _is_head(row, model)]
    if not heads or not model.vocab or not model.hidden:
        return capture
    classes = rng.choice((0, 1, 2, 2, 3, 9))
    rows = [row for row in capture.trace.rows if row not in heads]
    rows += [_resized(row, model.vocab, classes) for row in heads if classes]
    params = params_without_head(model)
    return with_labels(with_rows(capture, rows), params=params, scale=None) if params > 0 else capture


def _is_head(row: OpRow, model: Checkpoint) -> bool:
    is_over_vocabulary = any(model.vocab in shape for shape in row.dims)
    return is_over_vocabulary and layout_of(row).kind in ("matmul", "cross_entropy", "softmax")


def _resized(row: OpRow, old: int, new: int) -> OpRow:
    shapes = (shape_at(row, slot) for slot in range(len(row.dims)))
    dims = (tuple(new if size == old else size for size in shape) for shape in shapes)
    return row._replace(dims=tuple(shape or listed for shape, listed in zip(dims, row.dims, strict=True)))


def blocks_only(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """A pipeline stage or a captured graph: no embedding and no head, and sometimes a single block."""
    layers = model.layers or 0
    if layers < 3:
        return capture
    alone = rng.random() < 0.4
    rows = [
        row._replace(calls=row.calls // layers) if alone else row
        for row in capture.trace.rows
        if row.calls >= layers
    ]
    if not alone:
        return with_rows(capture, rows)
    # A block alone is as likely someone's whole experiment as part of a large model.
    size = block_params(model)
    block = with_rows(capture, rows, modules={}, sources=frozenset())
    return with_labels(block, params=size or None, scale=None) if rng.random() < 0.6 else block


def cut_short(capture: Capture, rng: Random) -> Capture:
    """A file that ends within the first pass: early layers, which have the largest maps, and low counts."""
    share = rng.uniform(0.1, 0.95)
    areas = sorted(
        {prod(shape_at(row, 0)[2:]) for row in capture.trace.rows if layout_of(row).kind == "conv"}
    )
    rows = []
    for row in capture.trace.rows:
        layout = layout_of(row)
        if len(areas) > 2:
            if len(shape := shape_at(row, 0)) > 2 and prod(shape[2:]) >= areas[int((1 - share) * len(areas))]:
                rows.append(row)
        elif row.calls > 1 or layout.kind != "matmul" or not read_weights(row, layout):
            rows.append(row._replace(calls=max(1, round(row.calls * share))))
    return with_rows(capture, rows or capture.trace.rows, truncated=True)
