"""Fit a bundle: samples, then classifiers, then thresholds; and score all of that on held-out folds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import tee
from random import Random
from typing import NamedTuple

import msgspec
import numpy as np

from modelid.bundle.background import Background, without_shapes
from modelid.bundle.captures import Capture, corpus_hash
from modelid.bundle.contents import Bundle
from modelid.bundle.entries import checkpoint_of
from modelid.bundle.manifest import ErrorCurve, Manifest, choose_threshold
from modelid.catalog import Checkpoint, shipped_catalog
from modelid.classify.classifiers import Classifiers, Probabilities
from modelid.classify.decision import decide
from modelid.fields import FIELDS
from modelid.learn.calibration import calibrate
from modelid.learn.fitted import Fitted, Progress, scored
from modelid.learn.folds import Folds, assign_folds, merge_groups
from modelid.learn.look_alikes import decoy_of
from modelid.learn.samples import SAMPLE_SETS, Sample, make_samples, plan_samples
from modelid.learn.scoring import FieldOutcome, judge
from modelid.learn.settings import Settings
from modelid.learn.stacking import fit_classifiers
from modelid.learn.thresholds import error_curve
from modelid.match.markers import find_markers
from modelid.match.matcher import Matcher
from modelid.match.public_index import public_index
from modelid.match.shape_index import ShapeIndex
from modelid.ops.layouts import current_layouts

# With fewer, the classifiers for shapes serve for traces without them too.
_FEWEST_WITHOUT_SHAPES = 200
_SAMPLING_SHARE = 0.55


class _Learned(NamedTuple):
    """The classifiers of a fit, with their thresholds and their error curves.

    `thresholds` and `errors` are by whether a trace is without shapes, and then by ranker.
    """

    classifiers: Classifiers
    without_shapes: Classifiers | None
    thresholds: dict[bool, dict[str, float]]
    errors: dict[bool, dict[str, ErrorCurve]]


def fit_bundle(
    base: Sequence[Capture],
    catalog: Sequence[Checkpoint],
    own: Sequence[Capture],
    settings: Settings,
    progress: Progress = lambda stage, share: None,
) -> Fitted:
    """Fit on a corpus with its catalogue, and on the user's captures, each of which becomes an entry."""
    markers = {marker for checkpoint in catalog for marker in checkpoint.markers}
    entries = [checkpoint_of(capture, tuple(find_markers(capture.trace, markers))) for capture in own]
    is_public = tuple(catalog) == tuple(shipped_catalog())
    index = public_index().shapes if is_public else ShapeIndex.build(catalog)
    index = index.followed_by(ShapeIndex.build(entries), len(catalog))
    matcher = Matcher([*catalog, *entries], index, len(own))
    rehearsal = matcher if catalog else _with_decoys(matcher, settings.seed)
    plans = plan_samples(base, own, rehearsal.catalog, settings.variants)
    samples = make_samples(
        plans, rehearsal, settings.seed, lambda s: progress("rewriting", _SAMPLING_SHARE * s)
    )
    learned, held_out = fit_samples(samples, settings, _part_of(progress, 1 - _SAMPLING_SHARE))
    manifest = Manifest(
        classes=dict(learned.classifiers.classes),
        classes_without_shapes=learned.without_shapes and dict(learned.without_shapes.classes),
        thresholds=learned.thresholds[False],
        thresholds_without_shapes=learned.thresholds[True],
        public_catalog=is_public,
        own_entries=len(own),
        corpus_hash=corpus_hash([*base, *own]),
        settings={**asdict(settings), "base_captures": len(base), "samples": len(samples)},
    )
    bundle = Bundle(manifest, current_layouts(), matcher, learned.classifiers, learned.without_shapes)
    return scored(bundle if own else _teachable(bundle, base, samples, learned, settings.seed), held_out)


def _teachable(
    bundle: Bundle, base: Sequence[Capture], samples: Sequence[Sample], learned: _Learned, seed: int
) -> Bundle:
    """A corpus's bundle with what teaching on top of it needs: error curves, a background, a calibration."""
    features = [sample.inputs.features for sample in samples if sample.original]
    bare = (bundle.structures(without_shapes(capture.trace))[0] for capture in base)
    features += [bundle.analyze(structure).inputs.features for structure in bare]
    background = Background.of(features, 2 * [capture.labels for capture in base])
    errors = [{name: list(curve) for name, curve in learned.errors[kind].items()} for kind in (False, True)]
    manifest = msgspec.structs.replace(
        bundle.manifest,
        errors=errors[0],
        errors_without_shapes=errors[1],
        calibration=calibrate(background, seed),
    )
    return msgspec.structs.replace(bundle, manifest=manifest, background=background)


def fit_samples(
    samples: Sequence[Sample], settings: Settings, progress: Progress
) -> tuple[_Learned, dict[str, list[FieldOutcome]]]:
    """The classifiers of these samples, and their held-out outcomes by set.

    Unless nested, the outcomes flatter a little: they are those that the thresholds were chosen on.
    """
    folds = sample_folds(samples, settings.seed)
    if not settings.nested:
        learned, probabilities = _learn(samples, folds, settings, progress)
        return learned, _by_set(
            (s, _judged(s, p, learned)) for s, p in zip(samples, probabilities, strict=True)
        )
    outer = np.unique(folds).tolist()
    progress = _part_of(progress, 1 / (1 + len(outer)))
    judged = []
    for fold in outer:
        seen = [sample for sample, own in zip(samples, folds, strict=True) if own != fold]
        inner, _ = _learn(seen, folds[folds != fold], settings, progress)
        for sample in (samples[n] for n in np.flatnonzero(folds == fold).tolist()):
            used = (sample.without_shapes and inner.without_shapes) or inner.classifiers
            judged.append((sample, _judged(sample, used.probabilities(sample.inputs), inner)))
    return _learn(samples, folds, settings, progress)[0], _by_set(judged)


def sample_folds(samples: Sequence[Sample], seed: int) -> Folds:
    merged = merge_groups((sample.labels.group, sample.block_shapes) for sample in samples)
    strata = [f"{sample.labels.domain} {sample.labels.architecture}" for sample in samples]
    folds = assign_folds([merged[sample.labels.group] for sample in samples], strata, seed)
    is_further = np.array([sample.is_further for sample in samples])
    return np.where(is_further, (folds + 1) % (folds.max() + 1), folds)


def _learn(
    samples: Sequence[Sample], folds: Folds, settings: Settings, progress: Progress
) -> tuple[_Learned, list[Probabilities]]:
    """The classifiers and thresholds of these samples, and each sample's held-out probabilities.

    Traces without shapes get classifiers of their own, so that they do not dilute the others' trees.
    """
    is_apart = np.array([sample.without_shapes for sample in samples])
    is_apart &= is_apart.sum() >= _FEWEST_WITHOUT_SHAPES and not is_apart.all()
    probabilities: dict[int, Probabilities] = {}
    thresholds: dict[bool, dict[str, float]] = {False: {}, True: {}}
    errors: dict[bool, dict[str, ErrorCurve]] = {False: {}, True: {}}

    def fit_part(without_shapes: bool) -> Classifiers:
        chosen = np.flatnonzero(is_apart == without_shapes).tolist()
        own, share = [samples[n] for n in chosen], _part_of(progress, len(chosen) / len(samples))
        classifiers, held_out = fit_classifiers(own, folds[chosen], settings.seed, share)
        probabilities.update(zip(chosen, held_out, strict=True))
        for name in classifiers.rankers:
            curve, errors[without_shapes][name] = tee(error_curve(name, own, held_out))
            thresholds[without_shapes][name] = choose_threshold(curve, settings.target_error)
        return classifiers

    learned = _Learned(fit_part(False), fit_part(True) if is_apart.any() else None, thresholds, errors)
    return learned, [probabilities[n] for n in range(len(samples))]


def _part_of(progress: Progress, part: float) -> Progress:
    return lambda stage, share: progress(stage, part * share)


def _with_decoys(matcher: Matcher, seed: int) -> Matcher:
    """The matcher with a decoy of each entry.

    Unlike models never match each other, which leaves the family ranker no wrong match to learn from.
    """
    rng = Random(seed)
    entries = [*(decoy_of(entry, rng) for entry in matcher.catalog), *matcher.catalog]
    return Matcher(entries, ShapeIndex.build(entries), matcher.own_entries)


def _judged(sample: Sample, probabilities: Probabilities, learned: _Learned) -> list[FieldOutcome]:
    thresholds = learned.thresholds[False] | learned.thresholds[sample.without_shapes]
    choices = decide(probabilities, thresholds, sample.inputs)
    judged = [
        judge(field, choices[field], sample.labels, sample.marker_families, condensed=sample.is_condensed)
        for field in FIELDS
    ]
    if sample.size_case:
        judged += sample.size_case.judged(sample.labels, choices, probabilities.get("scale", {}))
    return [outcome._replace(source=sample.source) for outcome in judged if outcome]


def _by_set(judged: Iterable[tuple[Sample, list[FieldOutcome]]]) -> dict[str, list[FieldOutcome]]:
    held_out: defaultdict[str, list[FieldOutcome]] = defaultdict(list)
    for sample, outcomes in judged:
        for name in sample.sets:
            held_out[name] += outcomes
    return {name: held_out[name] for name in SAMPLE_SETS if held_out[name]}
