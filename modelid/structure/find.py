"""From a trace to the structure of each model in it."""

import dataclasses

from msgspec.structs import replace

from modelid.ops.canonical import CanonicalOps
from modelid.ops.canonicalize import canonicalize
from modelid.ops.dispatch import without_dispatch_records
from modelid.ops.layouts import Layouts
from modelid.structure.counted import structures_in_counts
from modelid.structure.cut_ops import without_cut_ops
from modelid.structure.hidden_weights import lacks_shapes
from modelid.structure.model import Gap, Structure
from modelid.structure.tallied import PublishedStacks, TraceTally, structure_in_tally, tally_trace
from modelid.trace import Trace
from modelid.trace.timeline_builder import READ_BY_COUNTS


def find_structures(
    trace: Trace, layouts: Layouts, published: PublishedStacks | None = None
) -> list[Structure]:
    """Each model that ran, largest first. The order proposes where the trace has one, and else the counts do.

    `published` gives the stacks of blocks that the catalogue proposes for a summary of kernels.
    """
    ops = canonicalize(without_cut_ops(without_dispatch_records(trace), layouts), layouts)
    if not lacks_shapes(ops):
        return list(
            map(_minding_layer_drop, _in_order(ops, layouts, None) or structures_in_counts(ops, layouts))
        )
    tallied = tally_trace(ops.trace, layouts)
    found = _in_order(ops, layouts, tallied) or [structure_in_tally(ops, tallied, published)]
    return list(map(_without_matmuls if tallied.hides_matmuls else _minding_layer_drop, found))


def _in_order(ops: CanonicalOps, layouts: Layouts, tallied: TraceTally | None) -> list[Structure]:
    trace = ops.trace
    by_kernels = tallied is not None and tallied.by_kernels
    order = trace.launch_order if by_kernels else trace.op_order
    if not trace.has_counts or order is None:
        return []
    # Imported here, so that a table starts no slower.
    from modelid.structure.long_traces import whole_over_start
    from modelid.structure.ordered import structures_in_order
    from modelid.structure.steps import launch_steps, op_steps

    if by_kernels and trace.launch_order:
        steps = launch_steps(trace.launch_order)
    else:
        assert trace.op_order is not None
        steps = op_steps(trace.op_order, layouts, with_shapes=tallied is None)
    found = structures_in_order(ops, steps, layouts)
    if not (found and order.is_start):
        return found
    growth = whole_over_start(steps, trace)
    if growth and not any(each.gap or each.ops.training != ops.training for each in found[:1]):
        return [replace(each, mixers=round(each.mixers * growth)) for each in found]
    ops.trace = dataclasses.replace(trace, warnings=(*trace.warnings, READ_BY_COUNTS))
    return []


def _minding_layer_drop(structure: Structure) -> Structure:
    """With a gap if a pass drew lots for more blocks than it ran. A draw is a number that is then tested."""
    if structure.gap or not structure.ops.training:
        return structure
    rows = structure.trace.rows
    draws = min(
        sum(row.calls for row in rows if row.name == name) for name in ("aten::rand", "aten::is_nonzero")
    )
    passes = min((len(network.runs) for network in structure.networks), default=structure.passes or 0)
    ran = passes * sum(tower.depth or 0 for tower in structure.towers)
    return replace(structure, gap=Gap.SKIPPED) if ran < draws < 2 * ran else structure


def _without_matmuls(structure: Structure) -> Structure:
    towers = tuple(replace(tower, tally=tower.tally.without_matmuls()) for tower in structure.towers)
    return replace(structure, towers=towers, tally=structure.tally.without_matmuls(), hides_matmuls=True)
