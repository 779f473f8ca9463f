"""Turn captures into the samples that classifiers are fitted on."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from random import Random

import numpy as np
from joblib import Parallel, delayed

from modelid.bundle.entries import checkpoint_of
from modelid.catalog import Checkpoint
from modelid.classify.analysis import Analysis, analyze_largest
from modelid.classify.inputs import ClassifierInputs
from modelid.fields import NO_DOMAIN, NO_MODEL
from modelid.learn.corpus import Capture, Labels
from modelid.learn.fitted import ALL, OWN, WITHOUT_SHAPES
from modelid.learn.look_alikes import block_shapes
from modelid.learn.rewrites import is_servable, rewrite
from modelid.learn.rewrites.disturbances import can_disturb, disturb
from modelid.learn.rewrites.exported import is_exported
from modelid.learn.rewrites.forms import without_names
from modelid.learn.rewrites.rows import with_trace
from modelid.learn.scoring import Relatives, true_scale
from modelid.learn.shapeless_samples import shapeless_samples
from modelid.learn.size_scoring import SizeCase
from modelid.match.libraries import library_domains
from modelid.match.matcher import Matcher
from modelid.ops.layouts import current_layouts
from modelid.support.arrays import Mask

# How much of a sample's own model the catalogue is allowed to know. Were it always listed, the classifiers
# would learn to look answers up, and be overconfident on unpublished models.
PUBLISHED, NEW_CHECKPOINT, NEW_FAMILY = "published", "new checkpoint", "new family"
_KNOWLEDGE_ODDS = {PUBLISHED: 70, NEW_CHECKPOINT: 10, NEW_FAMILY: 20}
# A model that has no entry at all, such as an invented one.
UNLISTED = "unlisted"
DISTURBED, OFTEN_RUN = "disturbed", "often run"
SAMPLE_SETS = (
    *(ALL, PUBLISHED, NEW_CHECKPOINT, NEW_FAMILY, UNLISTED, NO_MODEL),
    *(WITHOUT_SHAPES, OFTEN_RUN, DISTURBED, OWN),
)
# Disturbed samples for each rewritten one; and the share of traces that are recorded with stacks.
_DISTURBED_SHARE, _NAMED_SHARE = 0.12, 0.3
_CHUNKS = 12
# One sample in so many has its sizes judged.
_SIZES_EVERY = 10


@dataclass(frozen=True)
class Sample:
    """One input as the classifiers see it, with its labels.

    Attributes:
        source: The position of its capture.
        original: Whether it is the capture itself, not rewritten.
        disturbed: Whether it is a window of the run, or has a stray op or a second model.
        marker_families: The families whose classes its model runs, and by whose names it may be called.
        block_shapes: The same for look-alikes, which must share a fold.
        is_further: One of those that a model gets for being often run. It stands for a checkpoint that the
            shipped forests know, so none is fitted on it, and it is scored by ones that know its lineage.
        size_case: Only some samples keep what it takes to judge their sizes, since that is large.
    """

    labels: Labels
    inputs: ClassifierInputs
    source: int
    catalog_knowledge: str
    original: bool
    own: bool
    has_shapes: bool
    is_condensed: bool = False
    disturbed: bool = False
    marker_families: frozenset[str] = frozenset()
    block_shapes: Hashable | None = None
    is_further: bool = False
    size_case: SizeCase | None = None

    @property
    def without_shapes(self) -> bool:
        return self.inputs.without_shapes

    @property
    def sets(self) -> tuple[str, ...]:
        """The sets of `SAMPLE_SETS` in whose figures it counts."""
        if self.is_further:
            return ALL, OFTEN_RUN
        if self.own:
            return (ALL, OWN) if self.original else (ALL,)
        if self.labels.domain == NO_MODEL:
            return ALL, NO_MODEL
        if self.disturbed:
            return ALL, DISTURBED
        return ALL, self.catalog_knowledge if self.has_shapes and not self.without_shapes else WITHOUT_SHAPES

    def right_answers(self, ranker: str) -> set[str]:
        """The answers of a ranker that are right for it; empty where it has no label for that ranker."""
        labels = self.labels
        if ranker == "family":
            # A blank in the shipped corpus says that there is no family; a user's blank says nothing.
            names = {labels.family, labels.lineage, *self.marker_families} if labels.family else {None}
            return {name or "no family" for name in names} if labels.family or not self.own else set()
        label = {
            "domain": labels.domain or (None if self.own else NO_DOMAIN),
            "architecture": labels.architecture,
            "scale": true_scale(labels),
            "precision": labels.precision,
        }[ranker]
        return {label} if label else set()


@dataclass(frozen=True)
class SamplePlan:
    """What to make of one capture.

    A user's capture is entry `own_entry` of the catalogue, and `group_entries` are those of its whole group.
    """

    capture: Capture
    source: int
    variants: int
    own_entry: int | None = None
    group_entries: tuple[int, ...] = ()


def plan_samples(
    base: Sequence[Capture], own: Sequence[Capture], catalog: Sequence[Checkpoint], variants: int
) -> list[SamplePlan]:
    """A plan for each capture.

    The user's captures get more variants than the corpus's. `catalog` ends with their entries.
    """
    listed = {checkpoint.name: checkpoint for checkpoint in catalog}
    plans = [
        SamplePlan(capture, source, variants * _forms(capture, listed.get(capture.labels.name)))
        for source, capture in enumerate(base)
    ]
    own_variants = max(variants, min(5 * variants, 400 * variants // max(len(own), 1)))
    if not base:
        own_variants = max(own_variants, 100 * variants // len(own))
    first = len(catalog) - len(own)
    for n, capture in enumerate(own):
        group = tuple(first + m for m, other in enumerate(own) if other.labels.group == capture.labels.group)
        plans.append(SamplePlan(capture, len(base) + n, own_variants, first + n, group))
    return plans


def _forms(capture: Capture, model: Checkpoint | None) -> int:
    """How many times the usual variants it takes to cover the ways in which it is run."""
    if model and is_servable(capture, model) and model.params > 2e9:
        return 2
    is_pipeline = capture.labels.domain == "Diffusion" and any(
        row.name == "aten::embedding" for row in capture.trace.rows
    )
    return 5 if is_pipeline else 1


def make_samples(
    plans: Sequence[SamplePlan], matcher: Matcher, seed: int, advance: Callable[[float], None]
) -> list[Sample]:
    """The samples of all plans, in the order of their captures.

    The result depends on the seed alone, not on the number of processes.
    """
    chunks = [plans[start::_CHUNKS] for start in range(_CHUNKS)]
    jobs = -1 if sum(plan.variants for plan in plans) > 3000 else 1
    samples = []
    for made in Parallel(jobs, return_as="generator")(
        delayed(_sample_chunk)(c, matcher, seed) for c in chunks
    ):
        samples += made
        advance(1 / _CHUNKS)
    return sorted(samples, key=lambda sample: sample.source)


def _sample_chunk(plans: Sequence[SamplePlan], matcher: Matcher, seed: int) -> list[Sample]:
    public = matcher.catalog[: len(matcher.catalog) - matcher.own_entries]
    listed = {checkpoint.name: checkpoint for checkpoint in public}
    others = [plan.capture for plan in plans]
    return [sample for plan in plans for sample in _Sampler(plan, others, listed, matcher, seed).samples()]


class _Sampler:
    """Makes the samples of one capture. `others` may run beside it."""

    def __init__(
        self,
        plan: SamplePlan,
        others: Sequence[Capture],
        listed: Mapping[str, Checkpoint],
        matcher: Matcher,
        seed: int,
    ) -> None:
        labels = plan.capture.labels
        self.plan, self.matcher, self.own = plan, matcher, plan.own_entry is not None
        self.others, self.numbers = others, count(plan.source)
        self.is_unlisted = not self.own and labels.name not in listed
        self.model = (None if self.own else listed.get(labels.name)) or checkpoint_of(plan.capture)
        self.masks = _masks(plan, self.model, matcher.catalog)
        self.rng = Random(f"{seed} {plan.source} {labels.name}")
        # A user's groups are the user's to set, and workloads share nothing by sharing shapes.
        self.block_shapes = None if self.own or labels.domain == NO_MODEL else block_shapes(self.model)

    def samples(self) -> Iterator[Sample]:
        yield self._original()
        capture = self.plan.capture
        # Rewrites edit the rows alone, which the order would then contradict.
        unordered = with_trace(capture, op_order=None)
        for _ in range(self.plan.variants):
            shown = rewrite(unordered, self.model, self.rng)
            if (
                library_domains(capture.trace)
                and not capture.labels.family
                and self.rng.random() < _NAMED_SHARE
            ):
                # Unlike borrowed classes, a library's files say something true of a model without a family.
                shown = with_trace(shown, sources=capture.trace.sources)
            yield self._analyzed(shown, *self._draw_knowledge())
        for _ in range(int(self.plan.variants * _DISTURBED_SHARE + self.rng.random()) * can_disturb(capture)):
            shown = disturb(capture, self.others, self.rng)
            if not (capture.labels.family and self.rng.random() < _NAMED_SHARE):
                shown = without_names(shown)
            yield replace(self._analyzed(shown, *self._draw_knowledge()), disturbed=True)
        variants, draw = self.plan.variants, self._draw_knowledge
        if not is_exported(capture):
            made = shapeless_samples(capture, self.model, variants, self.matcher, draw, self.rng)
            for labels, knowledge, analysis, is_further in made:
                yield replace(self._sample(labels, knowledge, analysis), is_further=is_further)

    def _draw_knowledge(self, is_published: bool = False) -> tuple[str, Mask]:
        if self.is_unlisted:
            return UNLISTED, self.masks[NEW_FAMILY]
        if is_published:
            return PUBLISHED, self.masks[PUBLISHED]
        [knowledge] = self.rng.choices(list(_KNOWLEDGE_ODDS), list(_KNOWLEDGE_ODDS.values()))
        return knowledge, self.masks[knowledge]

    def _original(self) -> Sample:
        capture = self.plan.capture
        knowledge, allowed = (
            self._draw_knowledge() if self.is_unlisted else (PUBLISHED, self.masks[PUBLISHED])
        )
        if self.own:
            # The user is shown this sample's outcome as held out, so its model must be on one side only.
            allowed = allowed & ~np.isin(np.arange(len(allowed)), self.plan.group_entries)
        elif not capture.labels.family:
            capture = without_names(capture)
        return replace(self._analyzed(capture, knowledge, allowed), original=True)

    def _analyzed(self, shown: Capture, knowledge: str, allowed: Mask) -> Sample:
        description, match, _ = analysis = analyze_largest(
            shown.trace, current_layouts(), self.matcher, allowed
        )
        also_right = {family.name for family in match.named if family.marker in self.model.markers}
        if self.own:
            also_right |= Relatives(fit.checkpoint for fit in match.fits).within(shown.labels)
        return replace(
            self._sample(shown.labels, knowledge, analysis),
            has_shapes=description.ops.has_shapes,
            is_condensed=not shown.trace.has_counts,
            marker_families=frozenset(also_right),
        )

    def _sample(self, labels: Labels, knowledge: str, analysis: Analysis) -> Sample:
        is_judged = next(self.numbers) % _SIZES_EVERY == 0 and not self.own
        listed = None if self.is_unlisted else self.model
        return Sample(
            labels,
            analysis.inputs,
            self.plan.source,
            knowledge,
            original=False,
            own=self.own,
            has_shapes=False,
            block_shapes=self.block_shapes,
            size_case=SizeCase.of(analysis, labels, listed) if is_judged else None,
        )


def _masks(plan: SamplePlan, model: Checkpoint, catalog: Sequence[Checkpoint]) -> dict[str, Mask]:
    labels = plan.capture.labels
    lineage = labels.lineage or labels.family
    shapes = {weight.shape for weight in model.weights}
    is_kin = np.array([c.lineage == lineage or c.name == labels.name for c in catalog], bool)
    is_twin = np.zeros(len(catalog), bool)
    for entry in np.flatnonzero(is_kin).tolist():
        twin = catalog[entry]
        is_twin[entry] = twin.name == labels.name or (
            abs(twin.params - model.params) < 0.02 * model.params
            and {w.shape for w in twin.weights} == shapes
        )
    # A user's trace never sees its own entry, only those of the other traces.
    is_self = np.arange(len(catalog)) == plan.own_entry
    return {PUBLISHED: ~is_self, NEW_CHECKPOINT: ~is_twin & ~is_self, NEW_FAMILY: ~is_kin & ~is_self}
