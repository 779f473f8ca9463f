"""Find a trace's models, their networks and one whole pass of each, by the order of its steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_struct

from modelid.ops.canonical import CanonicalOps
from modelid.ops.canonicalize import canonicalize
from modelid.ops.layouts import Layouts
from modelid.ops.op_counts import tally_ops
from modelid.ops.tally import Tally
from modelid.structure.bare_blocks import first_pass_of_blocks
from modelid.structure.blocks import find_sublayers
from modelid.structure.counted import describe_layer, structures_in_counts
from modelid.structure.cutting import cut_into_segments
from modelid.structure.grouping import group_into_models
from modelid.structure.model import FEATURES, LEAST_EXPLAINED, TOKENS, Gap, Structure, Tower
from modelid.structure.networks import Network, find_networks, runs_of_one_pass
from modelid.structure.ownership import own_trace, owners, time_of
from modelid.structure.placing import Placing, place_weights
from modelid.structure.segments import Segment
from modelid.structure.steps import Steps
from modelid.structure.tallied import TraceTally, structure_in_tally, tally_trace
from modelid.structure.towers import TowerReader
from modelid.structure.wholeness import wholeness

# More distinct layers or networks than any set of models has: a sweep, or an architecture search.
_MOST_LAYERS = 2000
_MOST_NETWORKS = 256
_GRAPH_PROFILERS = ("onnxruntime", "jax")
_MOST_GRADIENTS_A_STEP = 8
# The first steps nearly always show two blocks, which spares reading all of a long trace.
_GLANCE = 4096


def structures_in_order(ops: CanonicalOps, steps: Steps, layouts: Layouts) -> list[Structure]:
    """Each model, largest first. None where the order says no more than the counts do."""
    if _misses_forward_passes(ops, steps):
        return [_without_counts(ops, steps, layouts, Gap.WINDOW)]
    if len(steps.layers) > _MOST_LAYERS:
        return [_without_counts(ops, steps, layouts, Gap.CROWDED)]
    if not _is_telling(steps):
        return _without_recomputing(ops, steps, layouts)
    networks = find_networks(cut_into_segments(steps), steps)
    if len(networks) > _MOST_NETWORKS:
        return [_without_counts(ops, steps, layouts, Gap.CROWDED)]
    if not networks:
        return []
    models = sorted(group_into_models(networks), key=lambda model: -sum(network.size for network in model))
    owner, is_alone = owners(models, steps), len(models) == 1
    traces = [own_trace(ops.trace, steps, owner == n, is_alone=is_alone) for n in range(len(models))]
    times = [1.0] if is_alone else list(map(time_of, traces))
    strays = Counter(describe_layer(steps.layers[n]) for n in steps.layer[owner[steps.event] < 0].tolist())
    found = []
    for model, own, time in zip(models, traces, times, strict=True):
        whole = ops if own is ops.trace else canonicalize(own, layouts)
        found.append(_structure(model, whole, steps, layouts, round(time / (sum(times) or 1), 4), strays))
    return found


def _is_telling(steps: Steps) -> bool:
    if not len(steps.event) or steps.has_unmarked_gradients:
        return False
    if steps.shows_widths:
        # Dynamic quantisation hides the widths that layers write, by which they are connected.
        return all(layer.outputs for layer in steps.layers)
    word = steps.word()
    return any(len(find_sublayers(part).anchors) > 1 for part in (word[:_GLANCE], word))


def _without_recomputing(ops: CanonicalOps, steps: Steps, layouts: Layouts) -> list[Structure]:
    """A network without blocks or shapes, by its counts less the layers that backward passes run again."""
    if steps.shows_widths or steps.are_launches or not (len(steps.event) and steps.in_backward.any()):
        return []
    tally = tally_ops(steps.calls(np.arange(len(steps.order))), layouts)
    return [] if tally.mixers else [structure_in_tally(ops, TraceTally(tally))]


def _misses_forward_passes(ops: CanonicalOps, steps: Steps) -> bool:
    """Whether the trace is a window into a backward pass, whose only steps are orphans of the ops it cut."""
    if len(steps.gradient_event) <= _MOST_GRADIENTS_A_STEP * len(steps.event) or steps.are_launches:
        return False
    if not len(steps.event):
        return True
    if steps.layers[steps.layer[0]].is_lookup and steps.event[0] < steps.gradient_event[0]:
        # It opens with a forward pass, whose grouped matmuls may have a gradient op for each expert.
        return False
    # The gradients of a recurrent layer, and second derivatives, take many more ops.
    has_blocks = any(map(ops.has, ("attention", "softmax", "scan", "moe", "layer_norm", "rms_norm")))
    return (steps.shows_widths and bool(steps.is_bare.all())) or (has_blocks and not ops.has("recurrent"))


def _without_counts(ops: CanonicalOps, steps: Steps, layouts: Layouts, gap: Gap) -> Structure:
    """The trace as one model whose counts say nothing."""
    if ops.weights:
        return replace_struct(structures_in_counts(replace(ops, counted=False), layouts)[0], gap=gap)
    return replace_struct(structure_in_tally(ops, tally_trace(ops.trace, layouts)), gap=gap, steps=steps)


def _structure(
    model: Sequence[Network],
    whole: CanonicalOps,
    steps: Steps,
    layouts: Layouts,
    time_share: float,
    strays: Counter[str],
) -> Structure:
    trace, networks = whole.trace, tuple(model)
    bare = first_pass_of_blocks(model[0].main, trace, steps) if len(model) == 1 else None
    if bare:
        model = [Network(bare.segment, [bare.segment])]
    # A step of these profilers is one run of a graph, whereas PyTorch's may hold many passes.
    known_passes = trace.annotations.get("ProfilerStep", 0) * (trace.header.profiler in _GRAPH_PROFILERS)
    chosen = [run for runs in runs_of_one_pass(model, known_passes) for run in runs]
    events, reader = np.concatenate([run.events for run in chosen]), TowerReader(steps, layouts, whole)
    one_pass = reader.ops_of(events)
    tally = reader.tally_of(events, [anchor for run in chosen for anchor in run.blocks.anchors])
    # A VAE has one block among its convolutions.
    deep = [each for each in model if each.main.blocks.kinds]
    deep = [n for n in deep if len(n.main.blocks.kinds) > 1 or n.main.word.count("C") < 4] or deep
    towers = [tower for each in deep for tower in reader.towers(each, one_pass if len(chosen) == 1 else None)]
    gap, may_go_on = wholeness(model, steps)
    unexplained = sum((_unexplained(run, each.main) for each in model for run in each.runs), Counter[str]())
    calls = sum(len(run.layers) for each in model for run in each.runs)
    if not gap and deep and unexplained.total() > (1 - LEAST_EXPLAINED) * calls:
        gap = Gap.UNEVEN
    ops = _with_counts(whole, one_pass, gap) if steps.shows_widths else whole
    return Structure(
        ops=ops,
        towers=tuple(towers) or (_without_mixers(one_pass, tally, model[0].reads),),
        shows_weights=steps.shows_widths,
        tally=tally,
        mixers=sum(len(run.blocks.anchors) for each in networks for run in each.runs),
        gap=gap,
        unexplained=unexplained,
        calls=calls,
        strays=strays,
        time_share=time_share,
        depth_is_assumed=bare is not None and bare.is_assumed,
        may_go_on=may_go_on,
        repeats=max(network.main.cut_from for network in model),
        steps=steps,
        networks=networks,
    )


def _without_mixers(ops: CanonicalOps, tally: Tally, reads: str) -> Tower:
    """A network in whose order no mixer shows. Its weights may still be those of blocks."""
    places, blocks, _ = place_weights(ops, 1, reads_tokens=reads == TOKENS) if ops.one_pass else Placing()
    # Without an input layer, they may be any part of a pass.
    return Tower(ops=ops, tally=tally, reads=reads, blocks={} if reads == FEATURES else blocks, places=places)


def _unexplained(run: Segment, main: Segment) -> Counter[str]:
    """The calls by which a run differs from its network's pass. It may lack its head, or be cut short."""
    if not main.blocks.kinds:
        return Counter({describe_layer(layer): count for layer, count in (run.uses - main.uses).items()})
    missing = len(main.last_stack) - len(run.last_stack)
    if missing < 0 or (missing and run.last_stack and not (run.is_first or run.is_last)):
        each = len(main.layers) // len(main.blocks.kinds)
        return Counter({f"in passes of {len(run.last_stack)} blocks": abs(missing) * each})
    if not run.shows_widths or "k" in main.word:
        # Libraries choose kernels, and routers experts, anew in each pass.
        return Counter()
    return Counter({describe_layer(layer): count for layer, count in (run.uses - main.uses).items()})


def _with_counts(whole: CanonicalOps, one_pass: CanonicalOps, gap: Gap | None) -> CanonicalOps:
    """The whole trace's ops with the weights and the attention of one pass."""
    if gap is Gap.BLOCKS:
        return whole
    # The whole trace knows more of a weight's format, since a backward pass may use a narrower one.
    formats = {(w.kind, w.shape): (w.precision, w.activation_precision) for w in whole.weights}
    for weight in one_pass.weights:
        known = formats.get((weight.kind, weight.shape), (weight.precision, weight.activation_precision))
        weight.precision, weight.activation_precision = known
    seen = {call.row[:3] for call in one_pass.attention}
    # Later steps of a generation attend at other lengths, which is evidence but adds no layer.
    later = [replace(call, calls=0) for call in whole.attention if call.row[:3] not in seen]
    attention, is_whole = one_pass.attention + later, gap is None
    return replace(whole, weights=one_pass.weights, attention=attention, counted=is_whole, one_pass=is_whole)
