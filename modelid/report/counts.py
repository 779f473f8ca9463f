"""The parameters and layers that a result states: a checkpoint's, the trace's own count, or none."""

from collections.abc import Sequence
from dataclasses import replace

from modelid.classify.decision import Choice
from modelid.classify.layer_features import estimate_params, shows_blocks_weights
from modelid.fields import SCALES, scale_index, scale_span
from modelid.match.fits import CheckpointMatch, Match
from modelid.report.geometry import Geometry
from modelid.sizes.description import Description
from modelid.sizes.facts import Basis
from modelid.sizes.parameters import feed_forward_calls

# One layer more in 80 already gives a larger error.
_SAME_DEPTH = 0.005
_CLEAR_LEAD = 2 / 3
# Checkpoints whose counts differ by less than this factor are of one size.
_SAME_SIZE = 1.1
_WIDEST_RANGE = 3
# Plain blocks leave out biases, side layers and often the vocabulary.
_ESTIMATE_RANGE = (0.7, 2.0)


def counts_from_weights(
    result: Geometry, description: Description, match: Match, fits: Sequence[CheckpointMatch], scale: Choice
) -> Geometry:
    """With the count of the weights of one whole pass, or with that of the checkpoint that ran."""
    structure, sizes = description.structure, description.sizes
    if not structure.trace.has_counts or _stops_short(description, match):
        return result
    span = scale_span(scale.guess) if scale.guess else range(len(SCALES))
    # A table of a pipeline mixes the blocks of its networks.
    is_apart = not match.companions or structure.main.is_denoiser
    tells_depth = description.ops.counted and (description.ops.one_pass or sizes.shows_passes) and is_apart
    own = Geometry().stating(
        "counted", layers=structure.depth if tells_depth and description.has_blocks else None
    )
    if description.shows_all_weights and is_apart and scale.answered and _tells_passes(description, span):
        own = _counted(own, description, match, span)
    listed = [fit for fit in fits if fit.checkpoint.params] if scale.answered else []
    counts = _from_catalogue(own, listed, description) or own
    stated = {name: getattr(counts, name) for name in ("params", "active_params", "layers", "params_range")}
    return replace(result, **stated, basis=counts.basis | result.basis)


def counts_from_look_alikes(
    result: Geometry,
    description: Description,
    same: Sequence[CheckpointMatch],
    alike: Sequence[CheckpointMatch],
    scale: Choice,
) -> Geometry:
    """With the counted depth, and the parameters of the checkpoints in `same` or the range of `alike`."""
    structure, listed = description.structure, {fit.checkpoint.layers for fit in alike} - {None}
    depth = description.blocks if description.blocks in listed else structure.depth
    # Where a checkpoint that fits counts its layers otherwise, the blocks seen are not the model's depth.
    if depth in listed or not (listed or structure.may_go_on):
        result = result.stating("counted", layers=depth)
    elif len(listed) == 1 and not structure.gap:
        result = result.stating("catalogue", layers=listed.pop())
    counts = [fit.checkpoint.params for fit in same]
    if counts and all(counts) and max(counts) < _SAME_SIZE * min(counts):
        best = same[0].checkpoint
        active = best.active_params or (None if best.experts else best.params)
        return result.stating("catalogue", params=best.params, active_params=active)
    counts = [fit.checkpoint.params for fit in alike if fit.checkpoint.params]
    # A range of one size would be that figure by another name.
    if counts and max(counts) >= _SAME_SIZE * min(counts):
        return _with_range(result, min(counts), max(counts), "catalogue")
    shows_tables = "vocab" in description.facts or not description.tally["embedding"]
    if not (shows_blocks_weights(description) and shows_tables and scale.answered) or description.ranks_talk:
        return result
    low, high = (round(estimate_params(description) * factor) for factor in _ESTIMATE_RANGE)
    return _with_range(result, low, high, "estimated")


def _with_range(result: Geometry, low: int, high: int, basis: Basis) -> Geometry:
    return replace(result, params_range=(low, high), basis={**result.basis, "params_range": basis})


def _stops_short(description: Description, match: Match) -> bool:
    """The trace may have been cut after a block, and the checkpoints with its widths are all larger."""
    if not description.structure.may_go_on:
        return False
    fits = [fit for fit in match.fits if fit.explained > 0.97]
    if depth := description.structure.depth:
        return min((fit.checkpoint.layers or 0 for fit in fits if fit.recall > 0.8), default=0) > depth
    # Each stage of a convolutional network has shapes of its own, so a cut one lacks some.
    return bool(fits) and all(description.sizes.params < 0.7 * fit.checkpoint.params for fit in fits)


def _tells_passes(description: Description, span: range) -> bool:
    """Without a layer that runs once a pass, a trace of one block and one of many look alike."""
    sizes = description.sizes
    is_one_block = sizes.attention is not None and (sizes.layers or 1) == 1
    is_doubtful = sizes.experts or is_one_block or (len(span) > 1 and sizes.passes > 1)
    return description.ops.one_pass or sizes.shows_passes or not is_doubtful


def _counted(own: Geometry, description: Description, match: Match, span: range) -> Geometry:
    """With the parameters, unless their count is not of the scale that was found."""
    structure, ops, sizes = description.structure, description.ops, description.sizes
    low, high = sizes.params_range or (sizes.params, sizes.params)
    if scale_index(low) > span[-1] or scale_index(high) < span[0]:
        return own
    is_untied = _is_likely_untied(description, match) and scale_index(high) in span
    params = high if is_untied and not sizes.may_share_blocks else sizes.params
    # Gradients would have shown further weights, and a profiler's steps mark the passes.
    repeats = 1 if ops.gradients or "ProfilerStep" in structure.trace.annotations else structure.repeats
    is_even = all(weight.calls % sizes.passes == 0 for weight in ops.weights if weight.kind != "experts")
    is_assumed = repeats > 1 or structure.depth_is_assumed or not (ops.one_pass or sizes.shows_passes)
    basis: Basis = "counted" if is_even and not is_assumed else "estimated"
    counted = Geometry(params_range=(low, high * repeats) if low < high * repeats else None)
    if high > _WIDEST_RANGE * low and not (own.layers or sizes.vocab):
        # No one figure stands for so wide a range.
        return _with_range(own, low, high * repeats, "estimated")
    return counted.stating(basis, layers=own.layers).stating(
        "estimated" if sizes.may_share_blocks else basis,
        params=params,
        active_params=sizes.active_params if sizes.experts else params,
    )


def _is_likely_untied(description: Description, match: Match) -> bool:
    """Libraries build gated models untied. Small published ones are tied, but the catalogue has those."""
    ops, sizes = description.ops, description.sizes
    ups = next((w.calls for w in ops.of_kind("linear") if w.shape == (sizes.ffn, sizes.hidden)), 0)
    is_gated = sizes.fused_gate or bool(sizes.experts) or ups == 2 * feed_forward_calls(ops, sizes) > 0
    has_tied_twin = any(fit.recall > 0.9 and fit.checkpoint.tied_head for fit in match.contenders)
    return is_gated and sizes.has_head and not has_tied_twin


def _from_catalogue(
    own: Geometry, fits: Sequence[CheckpointMatch], description: Description
) -> Geometry | None:
    """The counts of the checkpoint that ran, if those that fit agree and the trace does not gainsay them."""
    if not fits or not _bears_out(own, fits[0], description):
        return None
    counts, checkpoint = [fit.checkpoint.params for fit in fits], fits[0].checkpoint
    agree = max(counts) < _SAME_SIZE * min(counts)
    # Where they differ only as a tied head does from an untied one, the likelier is given, with the range.
    if not (agree or (own.params_range and fits[0].share > _CLEAR_LEAD)):
        return None
    agree_on_depth = own.params or len({fit.checkpoint.layers for fit in fits}) == 1
    result = Geometry(params_range=None if agree else (min(counts), max(counts)))
    return result.stating("counted", layers=own.layers).stating(
        "catalogue",
        params=checkpoint.params,
        active_params=checkpoint.active_params if checkpoint.experts else checkpoint.params,
        layers=checkpoint.layers if agree_on_depth and checkpoint.layers != own.layers else None,
    )


def _bears_out(own: Geometry, fit: CheckpointMatch, description: Description) -> bool:
    if not own.params:
        if own.layers and fit.checkpoint.layers not in (None, own.layers) and fit.count_error >= _SAME_DEPTH:
            return False
        # Many models have the same blocks, so a window must show an end of the model too.
        is_whole = description.ops.counted and not description.structure.gap
        is_same = fit.has_same_shapes and not description.may_be_cut_variant
        return description.sizes.shows_passes and (is_whole or is_same)
    # A count a little short of the checkpoint's has missed norms, biases or layers that did not run.
    is_near = any(0.8 < params / fit.checkpoint.params < 1.03 for params in own.params_range or (own.params,))
    is_near &= own.layers in (None, fit.checkpoint.layers)
    return fit.explained > 0.97 and (fit.count_error < _SAME_DEPTH or is_near)
