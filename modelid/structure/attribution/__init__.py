"""Give each kernel of a trace, or on a CPU each op, its pass, its network, its block and its part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from modelid.ops.layouts import Layouts
from modelid.structure.attribution.kinds import Kinds, kinds_of
from modelid.structure.attribution.mirror import calls_before, mirrored
from modelid.structure.attribution.parts import Part, parts_of_word
from modelid.structure.attribution.runs import NetworkRun, cut_at, list_runs, main_network, pass_of_runs
from modelid.structure.attribution.work import Work, work_of_kernels, work_of_launching_ops, work_of_ops
from modelid.structure.blocks import Block, find_blocks
from modelid.structure.find import find_structures
from modelid.structure.model import Structure
from modelid.structure.networks import Network
from modelid.structure.steps import Steps, launch_steps, op_steps
from modelid.support.arrays import Mask, Positions
from modelid.trace import Trace

__all__ = ["Attribution", "Part", "attribute"]

# A norm that is written as several ops has at most these around its rsqrt: casts, a square, a mean, products.
_BEFORE_ROOT, _AFTER_ROOT = 4, 3
_TOLD_BY_NAME = (Part.NORM, Part.COMMUNICATION)
_MIXERS = (Part.ATTENTION, Part.STATE_SPACE)


@dataclass(frozen=True)
class Attribution:
    """Each array has one entry for each event of `work`, and -1 stands for none.

    Attributes:
        structures: Those that `networks` are of. They are the kernels' own where no op launched these.
        network: A position in `networks`, of which `main` is that of the first model's main network.
        block: A position in `blocks`, the distinct kinds of block.
        run: The number of its pass of the first model.
    """

    work: Work
    structures: Sequence[Structure]
    networks: tuple[Network, ...]
    main: int
    blocks: tuple[Block, ...]
    kinds: Kinds
    part: NDArray[np.int8]
    network: Positions
    block: Positions
    run: Positions
    in_backward: Mask


def attribute(trace: Trace, structures: Sequence[Structure], layouts: Layouts) -> Attribution | None:
    """Share out a trace's events by the places in its `structures`, of which the first is the main model.

    None where the trace has no layers in order, or no true times.
    """
    found = _find_work(trace, structures, layouts)
    if found is None:
        return None
    work, structures = found
    networks = tuple(network for structure in structures for network in structure.networks)
    chosen = main_network(structures[0])
    main = next((n for n, network in enumerate(networks) if network is chosen), 0)
    runs = cut_at(list_runs(structures, work.steps), work.steps, int(work.event.max()))
    # A denoiser takes many steps for one run of its text encoders.
    companions = set() if chosen and chosen.is_denoiser else set(range(len(structures[0].networks)))
    blocks: dict[Block, int] = {}
    on, after, is_edge, block, number = _places(runs, work.steps, blocks)[:, work.event]
    kinds, part = kinds_of(work.order), np.where(work.is_step, on, after).astype(np.int8)
    part[~work.is_step & (is_edge > 0) & kinds.is_glue] = Part.OTHER
    attribution = Attribution(
        work,
        structures,
        networks,
        main,
        tuple(blocks),
        kinds,
        part,
        np.array([*(run.network for run in runs), -1])[number],
        block,
        np.array([*pass_of_runs(runs, main, companions), -1])[number],
        work.steps.in_backward[work.event],
    )
    _place_by_names(attribution)
    if attribution.in_backward.any():
        _place_backward_passes(attribution)
        _place_optimizer(attribution, trace)
    return attribution


def _find_work(
    trace: Trace, structures: Sequence[Structure], layouts: Layouts
) -> tuple[Work, Sequence[Structure]] | None:
    steps, kernels = structures[0].steps, trace.launch_order
    if steps and steps.are_launches:
        return work_of_kernels(trace, steps), structures
    has_op_times = trace.host is not None or trace.header.profiler == "onnxruntime"
    if steps is None and trace.op_order and has_op_times:
        steps = op_steps(trace.op_order, layouts, with_shapes=structures[0].shows_weights)
    if steps and len(steps.event):
        if work := work_of_launching_ops(trace, steps):
            return work, structures
        if not (kernels or trace.kernels):
            return (work_of_ops(steps), structures) if has_op_times else None
    if kernels is None:
        return None
    structures = find_structures(replace(trace, rows=(), op_order=None), layouts)
    steps = structures[0].steps or launch_steps(kernels)
    return (
        (work_of_kernels(trace, steps), structures) if (steps.letter[steps.event] != ord("e")).any() else None
    )


def _places(runs: Sequence[NetworkRun], steps: Steps, blocks: dict[Block, int]) -> NDArray[np.int32]:
    """For each event of the steps: the columns of `WordParts` at its last step, and its run's number."""
    columns = np.full((5, len(steps.order)), -1, np.int32)
    columns[:2] = Part.OTHER

    @cache
    def table_of(word: str, starts_late: bool) -> NDArray[np.intp]:
        parts = parts_of_word(word, starts_late=starts_late)
        kinds = [blocks.setdefault(kind._replace(norm=""), len(blocks)) for kind in find_blocks(word).kinds]
        return np.array([*parts[:3], np.array([*kinds, -1])[parts.block]])

    for number, run in enumerate(runs):
        table, offset = table_of(run.word, run.starts_late), np.cumsum(steps.letter[run.events] > 0) - 1
        columns[:4, run.events[offset >= 0]] = table[:, offset[offset >= 0]]
        columns[4, run.events] = number
    return columns


def _place_by_names(found: Attribution) -> None:
    """Norms and collectives run inside other parts, and a loss stands where a sampler would."""
    part, kinds, is_step = found.part, found.kinds, found.work.is_step
    roots = np.flatnonzero(kinds.is_root & ~found.in_backward)
    for direction, reach in ((-1, _BEFORE_ROOT), (1, _AFTER_ROOT)):
        near = roots
        for distance in range(1, reach + 1):
            near = (near + direction).clip(0, len(part) - 1)
            # Without casts, the furthest is already the residual add.
            near = near[~is_step[near] & ~(kinds.is_add[near] & (distance == _BEFORE_ROOT))]
            part[near] = Part.NORM
    is_told = np.isin(kinds.part, _TOLD_BY_NAME) & (~is_step | (kinds.part == Part.COMMUNICATION))
    # Around a pass of blocks, lookups and scans are bookkeeping.
    layers = (
        Part.CONVOLUTION,
        Part.FEED_FORWARD,
        *(() if found.blocks else (Part.EMBEDDING, Part.STATE_SPACE)),
    )
    is_told |= np.isin(kinds.part, layers) & (part == Part.OTHER)
    part[is_told] = kinds.part[is_told]
    if kinds.is_loss.any():
        part[part == Part.SAMPLING] = Part.HEAD


def _place_backward_passes(found: Attribution) -> None:
    work, kinds, steps = found.work, found.kinds, found.work.steps
    if steps.are_launches:
        is_matmul = kinds.is_matmul | (kinds.part == Part.CONVOLUTION)
    else:
        # An op may launch several kernels, of which the first stands for it.
        is_weighted = np.isin(work.event, np.concatenate([steps.event, steps.gradient_event]))
        is_matmul = is_weighted & work.is_step & (steps.letter[work.event] != ord("E"))
        is_matmul &= ~np.append(False, is_matmul[:-1] & (np.diff(work.event) == 0))
    # Each stretch is the forward work since the last backward pass, and the backward pass that follows it.
    matmuls = np.flatnonzero(is_matmul)
    starts = matmuls[1:][np.diff(found.in_backward[matmuls].astype(np.int8)) < 0]
    for start, stop in pairwise([0, *starts.tolist(), len(is_matmul)]):
        own = np.arange(start, stop)
        _mirror(found, own[~found.in_backward[own]], own[found.in_backward[own]], is_matmul)
    is_told = found.in_backward & (kinds.part != Part.OTHER) & ~(is_matmul & (kinds.part != Part.CONVOLUTION))
    # A router's softmax, and a stem's convolution, stay with their layers.
    is_told &= ~np.isin(kinds.part, (*_MIXERS, Part.CONVOLUTION)) | (found.part == Part.OTHER)
    found.part[is_told] = kinds.part[is_told]


def _mirror(found: Attribution, forward: Positions, backward: Positions, is_matmul: Mask) -> None:
    """Give a backward pass's matmuls the places of their forward ones, and the rest those around them."""
    kinds, part = found.kinds, found.part
    layers, calls = forward[is_matmul[forward]], int(is_matmul[backward].sum())
    part[backward] = Part.OTHER
    if not (len(layers) and calls):
        return
    is_mixer = np.isin(kinds.part, _MIXERS)
    is_forward_mixer = is_mixer & (found.work.is_step | found.in_backward) & ~kinds.is_gradient
    mixers = calls_before(is_matmul[forward], is_forward_mixer[forward] & np.isin(part[forward], _MIXERS))
    anchors = calls_before(is_matmul[backward], (is_mixer & kinds.is_gradient)[backward])
    # Blocks of one kind follow each other, and each starts where a mixer follows another part.
    opens = np.diff(np.isin(part[layers], _MIXERS).astype(np.int8), prepend=0) > 0
    block = np.where(found.block[layers] >= 0, np.cumsum(opens), -1)
    source = layers[mirrored(block, mixers, calls, anchors, recomputes=calls > 2.5 * len(layers))]
    done = np.cumsum(is_matmul[backward])
    before, after = source[(done - 1).clip(min=0)], source[done.clip(max=calls - 1)]
    is_edge = (part[before] != part[after]) & ~is_matmul[backward] & kinds.is_glue[backward]
    between = Part.NORM if kinds.is_root[forward].any() else Part.OTHER
    part[backward] = np.where(is_edge, between, part[before])
    found.network[backward], found.block[backward] = found.network[before], found.block[before]


def _place_optimizer(found: Attribution, trace: Trace) -> None:
    """An optimizer's own range holds its work. Without one, its kernels' names must tell."""
    is_update, issued = found.kinds.part == Part.OPTIMIZER, found.work.issued
    if trace.host and trace.host.ranges and issued is not None:
        ranges = trace.host.ranges
        ranges = ranges.select(ranges.where(lambda name: name.startswith("Optimizer.step")))
        reach = np.append(-np.inf, np.maximum.accumulate(ranges.end))
        is_update |= (
            issued - ranges.origin <= reach[np.searchsorted(ranges.start, issued - ranges.origin, "right")]
        )
    found.part[is_update & (found.part != Part.COMMUNICATION)] = Part.OPTIMIZER
    # An update may seem to open the next run, but it closes the pass before.
    is_anchor = found.in_backward | (found.part <= Part.HEAD)
    last = np.maximum.accumulate(np.where(is_anchor, np.arange(len(is_anchor)), 0))
    found.run[is_update] = found.run[last[is_update]]
