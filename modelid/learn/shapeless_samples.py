"""The samples that the classifiers for traces without shapes are fitted on."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

import msgspec
from msgspec.structs import replace as replace_struct

from modelid.bundle.background import without_shapes
from modelid.bundle.captures import Capture, Labels
from modelid.catalog import Checkpoint
from modelid.classify.analysis import Analysis
from modelid.classify.inputs import classifier_inputs
from modelid.fields import NO_MODEL, UNQUANTIZED
from modelid.learn.rewrites import blurring, is_servable
from modelid.learn.rewrites.disturbances import can_disturb, in_turn, window
from modelid.learn.rewrites.summaries import summary
from modelid.match.matcher import Matcher
from modelid.match.popularity import odds_of
from modelid.ops.canonical import CanonicalOps
from modelid.ops.layouts import current_layouts
from modelid.ops.named_formats import Formats
from modelid.ops.tally import Tally
from modelid.sizes.description import Description, describe
from modelid.structure.find import find_structures
from modelid.structure.model import Structure
from modelid.structure.tallied import TraceTally, structure_in_tally
from modelid.support.arrays import Mask
from modelid.trace import Trace

_SAMPLES_PER_VARIANT = 0.875
_WINDOW_SHARE, _SUMMARY_SHARE, _PUBLISHED_WHEN_SERVED = 0.08, 0.55, 0.6
_PRECISION_ODDS = {"FP32": 7, "BF16": 7, "FP16": 5, "FP64": 0.4, "INT8": 0.5, "FP8": 0.3}
_FOUR_BIT_SHARE = {"LLM": 0.12, "Multimodal": 0.06, "Diffusion": 0.03}
_SERVED_PRECISION_ODDS = {"BF16": 8, "FP16": 4, "FP8": 4, "INT4": 3, "FP4": 1.5, "INT8": 1}


class _Shown(NamedTuple):
    """A model as a trace shows it, with the labels that are true of it."""

    labels: Labels
    model: Checkpoint
    structure: Structure


def shapeless_samples(
    capture: Capture,
    model: Checkpoint,
    variants: int,
    matcher: Matcher,
    draw: Callable[[bool], tuple[str, Mask]],
    rng: Random,
) -> Iterator[tuple[Labels, str, Analysis, bool]]:
    """Samples of a capture's ops without their shapes. A model that is often run gets further ones.

    The structure is always one that prediction's own code finds: in the ops' order, or in counts that are
    blurred as other implementations and profilers show them. `draw` chooses what the catalogue knows of the
    model, or all of it if told so.
    """
    if not capture.trace.has_counts:
        return
    bare = without_shapes(capture.trace)
    whole = find_structures(bare, current_layouts())[0]
    usual = round(_SAMPLES_PER_VARIANT * variants)
    for number in range(round(usual * odds_of(capture.labels.name) ** 0.75)):
        shown = _Shown(capture.labels, model, whole)
        is_named = shown.labels.family is not None and rng.random() < 0.12
        if number < usual and _can_resize(shown) and rng.random() < 0.25:
            shown, is_named = _resized(shown, rng), False
        elif number < usual and whole.steps and can_disturb(capture) and rng.random() < _WINDOW_SHARE:
            shown = shown._replace(structure=_cut(bare, rng))
        names = Trace(modules=bare.modules, sources=bare.sources) if is_named else Trace()
        serves = is_servable(capture, model) and model.domain == "LLM" and bool(shown.structure.depth)
        # A model of someone's own making seldom gets as far as a server.
        serves = serves and shown.model is model and rng.random() < (0.7 if model.params > 2e9 else 0.3)
        # The further samples stand for runs of that very checkpoint, and servers mostly run published ones.
        is_published = number >= usual or (serves and rng.random() < _PUBLISHED_WHEN_SERVED)
        knowledge, allowed = draw(is_published)
        labels, description = (_served if serves else _run)(shown, names, matcher, rng)
        match = matcher.match(description, allowed)
        yield (
            labels,
            knowledge,
            Analysis(description, match, classifier_inputs(description, match)),
            number >= usual,
        )


def _cut(trace: Trace, rng: Random) -> Structure:
    assert trace.op_order is not None
    edge = rng.uniform(0.15, 0.85)
    cut = in_turn(trace, [window(trace.op_order, *rng.choice(((0, edge), (edge, 1))))])
    return find_structures(cut, current_layouts())[0]


def _can_resize(shown: _Shown) -> bool:
    model, structure = shown.model, shown.structure
    is_plain = len(structure.towers) == 1 == len(structure.main.blocks)
    return bool(model.params and model.layers) and structure.depth == model.layers and is_plain


def _resized(shown: _Shown, rng: Random) -> _Shown:
    """Someone's own model with the same kind of block, mostly a smaller one."""
    labels, model, structure = shown
    layers, hidden = model.layers or 1, model.hidden or 0
    depth = rng.choice((2, 3, 4, 4, 5, 6, 6, 8, 10, 12, 12, 16, 20, 24, 24, 32, 36, 48))
    narrowing = rng.choice((1, 1, 2, 2, 4, 8))
    narrowing = narrowing if (model.heads or 1) % narrowing == 0 and hidden >= 64 * narrowing else 1
    tables = min((model.vocab or 0) * hidden, model.params // 2)
    params = round((model.params - tables) * depth / layers / narrowing**2 + tables / narrowing)
    sizes = {
        name: max(size // narrowing, 1)
        for name in ("hidden", "ffn", "heads", "kv_heads")
        if (size := getattr(model, name))
    }
    passes = structure.passes or 1
    structure = _blurred(structure, lambda tally: blurring.with_depth(tally, layers * passes, depth * passes))
    tower = replace_struct(structure.main, blocks=dict.fromkeys(structure.main.blocks, depth))
    return _Shown(
        msgspec.structs.replace(labels, family=None, lineage=None, params=params, scale=None),
        msgspec.structs.replace(model, params=params, layers=depth, weights=(), **sizes),
        replace_struct(structure, towers=(tower,)),
    )


def _blurred(structure: Structure, blur: Callable[[Tally], Tally]) -> Structure:
    towers = tuple(replace_struct(tower, tally=blur(tower.tally)) for tower in structure.towers)
    is_same = structure.tally == structure.main.tally
    blurred = replace_struct(structure, towers=towers)
    return replace_struct(blurred, tally=blurred.main.tally if is_same else blur(structure.tally))


def _served(shown: _Shown, names: Trace, matcher: Matcher, rng: Random) -> tuple[Labels, Description]:
    labels, model, structure = shown
    one_pass = {kind: count // (structure.passes or 1) for kind, count in structure.main.tally.counts.items()}
    tally = blurring.served(replace(structure.main.tally, counts=one_pass), model, rng)
    [precision] = rng.choices(list(_SERVED_PRECISION_ODDS), list(_SERVED_PRECISION_ODDS.values()))
    precision = model.weight_precision if model.weight_precision and rng.random() < 0.8 else precision
    ranks = rng.choice((1, 2, 4, 8) if model.params > 30e9 else (1, 1, 1, 1, 2))
    ranks = ranks if (model.heads or 1) % ranks == 0 else 1
    labels = msgspec.structs.replace(labels, precision=precision)
    if rng.random() < _SUMMARY_SHARE:
        trace = summary(model, tally, precision, ranks, rng)
        found = describe(
            find_structures(trace, current_layouts(), matcher.served_stacks)[0], current_layouts()
        )
        stated = blurring.shown_sizes(model, tally, ranks, rng, share=rng.choice((0, 0.15, 0.4)))
        return labels, replace(found, facts=found.facts | stated)
    formats = blurring.formats(precision, rng, multiplies=True)
    share, draw = rng.choice((0.3, 0.7, 1)), rng.random()
    if draw < 0.12:
        tally, formats, share = tally.without_matmuls(), Formats(), 3
    elif draw > 0.25:
        tally = blurring.as_kernels(tally, rng, trains=False, fused=rng.random() < 0.55)
    if is_cut := draw > 0.75:
        tally, share = blurring.top_rows(tally, rng) if rng.random() < 0.4 else tally, 0.15
    structure = replace_struct(structure, towers=(replace_struct(structure.main, tally=tally, passes=1),))
    structure = replace_struct(structure, tally=tally, passes=1)
    description = Description(
        _as_recorded(structure, names, matcher, rng, is_cut=is_cut, is_ordered=rng.random() < 0.6),
        facts=blurring.shown_sizes(model, tally, ranks, rng, share=share),
        formats=formats,
        on_device=True,
        ranks_talk=ranks > 1,
        sharded=ranks > 1,
    )
    return labels, description


def _run(shown: _Shown, names: Trace, matcher: Matcher, rng: Random) -> tuple[Labels, Description]:
    """The labels and the description of the model as torch runs it.

    That is eagerly or compiled, on a CPU or a GPU, as a trace, its kernels or a table.
    """
    labels, model, structure = shown
    draw, form = rng.random(), rng.random()
    on_gpu, is_cut, trains = draw < 0.35 or rng.random() < 0.45, draw < 0.13, rng.random() < 0.4

    def blur(tally: Tally) -> Tally:
        own = Random(form)
        tally = blurring.reimplemented(tally, own, is_model=labels.architecture != NO_MODEL)
        if is_cut:
            return blurring.top_rows(tally, own)
        if draw < 0.17 and tally["conv"] > tally["linear"] and not tally.mixers:
            return blurring.as_engine(tally, own)
        if draw < 0.35:
            return blurring.as_kernels(tally, own, trains=trains, fused=draw > 0.3)
        return blurring.as_compiled(tally, own) if draw > 0.9 else tally

    structure = _blurred(structure, blur)
    tally, is_alone = structure.main.tally, len(structure.towers) == 1
    [precision] = rng.choices(list(_PRECISION_ODDS), list(_PRECISION_ODDS.values()))
    precision = "INT4" if rng.random() < _FOUR_BIT_SHARE.get(model.domain, 0) else precision
    multiplies = bool(tally["linear"] + tally["conv"] + tally["bmm"])
    precision = precision if multiplies else rng.choice(UNQUANTIZED)
    share = rng.choice((0, 0.6, 1.1)) if on_gpu and not is_cut and is_alone else 0
    description = Description(
        _as_recorded(structure, names, matcher, rng, is_cut=is_cut, is_ordered=rng.random() < 0.75),
        facts=blurring.shown_sizes(model, tally, 1, rng, share=share * (model.domain != "Multimodal")),
        formats=blurring.formats(precision, rng, multiplies=multiplies) if on_gpu else Formats(),
        on_device=on_gpu,
        ranks_talk=rng.random() < 0.2,
    )
    return msgspec.structs.replace(labels, precision=precision), description


def _as_recorded(
    structure: Structure, names: Trace, matcher: Matcher, rng: Random, *, is_cut: bool, is_ordered: bool
) -> Structure:
    """The structure that the order showed, or else the one that is found in the counts of several passes."""
    passes = rng.choice((1, 1, 2, 3, 5, 10, 20, 100))
    steps = rng.choice((None, None, passes, passes, max(passes // 4, 1)))
    if structure.steps and (structure.gap or (is_ordered and not is_cut)):
        return replace_struct(structure, ops=CanonicalOps(names, counted=True))
    trace = replace(names, top_rows_only=is_cut, annotations={"ProfilerStep": steps} if steps else {})
    tallied = TraceTally(
        blurring.repeated(structure.tally, passes), by_kernels=not (structure.tally.exact or is_cut)
    )
    return structure_in_tally(CanonicalOps(trace, counted=True), tallied, matcher.served_stacks)
