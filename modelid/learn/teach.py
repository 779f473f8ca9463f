"""Teach the shipped bundle a user's models, and score that on traces that it was not taught."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from random import Random

import numpy as np

from modelid.bundle.captures import Capture, corpus_hash
from modelid.bundle.contents import Bundle
from modelid.bundle.head import Head
from modelid.bundle.lessons import Lesson, combine, study
from modelid.bundle.manifest import Given
from modelid.bundle.storage import load_bundle, shipped_background, taught_bundle
from modelid.identify.whole_trace import identify_trace
from modelid.learn.calibration import calibrate
from modelid.learn.evaluate import judge_answers
from modelid.learn.fitted import ALL, OWN, Fitted, Progress, scored
from modelid.learn.folds import assign_folds
from modelid.learn.rewrites import rewrite
from modelid.learn.rewrites.rows import with_trace
from modelid.learn.scoring import FieldOutcome, Relatives
from modelid.learn.settings import Settings
from modelid.support.files import shipped

# The rewrites serve only the held-out figures, so a few in all are enough.
_MOST_REWRITES = 60


def teach(
    own: Sequence[Capture],
    groups: Sequence[str],
    settings: Settings,
    progress: Progress = lambda stage, share: None,
    *,
    has_base: bool = True,
) -> Fitted:
    """The shipped classifiers with entries and a head for the captures. Folds keep each of `groups` whole."""
    base, background = load_bundle(shipped("models")), shipped_background()
    base_captures = base.manifest.settings["base_captures"] if has_base else 0
    given = Given(
        settings={**asdict(settings), "base_captures": base_captures},
        own_entries=len(own),
        corpus_hash=corpus_hash(own),
    )
    lessons = []
    for capture in own:
        lessons.append(study(capture, base))
        progress("teaching", 0.3 / len(own))
    relatives = Relatives([*base.matcher.catalog, *(lesson.entry for lesson in lessons)])
    strata = [f"{c.labels.family} {c.labels.domain} {c.labels.architecture}" for c in own]
    folds = assign_folds(groups, strata, settings.seed)
    held_out: dict[str, list[FieldOutcome]] = {ALL: [], OWN: []}
    margins: list[tuple[float, bool]] = []
    variants = min(settings.variants, _MOST_REWRITES // len(own))
    for fold in np.unique(folds):
        seen = [lesson for lesson, its in zip(lessons, folds, strict=True) if its != fold]
        taught = combine(seen, background, base.manifest.calibration, has_base=has_base)
        bundle = taught_bundle(base, given, taught)
        for source in np.flatnonzero(folds == fold).tolist():
            lesson, rng = lessons[source], Random(f"{settings.seed} {source}")
            unordered = with_trace(own[source], op_order=None)
            outcomes = _judged(bundle, own[source], source, relatives)
            held_out[OWN] += outcomes
            held_out[ALL] += outcomes
            for _ in range(variants):
                held_out[ALL] += _judged(bundle, rewrite(unordered, lesson.entry, rng), source, relatives)
            if all(lesson.entry.weights != other.entry.weights for other in seen):
                margins += _margins(taught.head, lesson)
            progress("scoring held-out traces", 0.7 / len(own))
    taught = combine(lessons, background, base.manifest.calibration, has_base=has_base)
    if taught.head.classes:
        taught = taught._replace(
            head=taught.head._replace(calibration=calibrate(background, settings.seed, margins))
        )
    return scored(taught_bundle(base, given, taught), held_out)


def _judged(bundle: Bundle, capture: Capture, source: int, relatives: Relatives) -> list[FieldOutcome]:
    found = identify_trace(capture.trace, bundle, None)
    return [outcome._replace(source=source) for outcome in judge_answers(found, capture, relatives)]


def _margins(head: Head, lesson: Lesson) -> Iterator[tuple[float, bool]]:
    """The head's margins for a model that it was not taught, each with whether the model has that label."""
    for (field, label), margin in zip(head.classes, head.margins(lesson.features).tolist(), strict=True):
        if truth := getattr(lesson.labels, field):
            yield margin, truth == label
