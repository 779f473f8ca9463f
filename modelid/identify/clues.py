"""What the classifiers are shown.

Forests read the feature vector alone. Rankers then score each possible answer from the forests' output and
the catalogue's, one row per answer, so that what they learn of one class holds for all, a user's included.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import log2, log10

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modelid.catalog import Checkpoint
from modelid.fields import NO_DOMAIN, NO_MODEL, PRECISION_BITS, SCALE_UPPER_EDGES, SCALES, scale_index
from modelid.identify.features import as_vector, featurize
from modelid.identify.matching import Fit, Match
from modelid.ops.canonical import CanonicalOps
from modelid.ops.dtypes import SOME_4_BIT, SOME_8_BIT
from modelid.ops.precision import shares, work_by_format
from modelid.ops.sizes import Sizes

Rows = NDArray[np.float32]

# Each ranker's columns, with the direction in which a column may move the probability (0 for either).
_CONTEXT = dict.fromkeys(
    ("top_score", "explained", "recall", "count_error", "rarity", "weights", "counted", "partial"), 0
)
# fmt: off
_CLASS_COLUMNS = {"forest": 1, "rival": -1, "vote": 1, "score": 1, "named": 1, "is_no_model": 0, **_CONTEXT}
RANKER_COLUMNS = {
    "domain": _CLASS_COLUMNS,
    "architecture": _CLASS_COLUMNS,
    "scale": {
        "inside_count": 1, "inside_estimate": 1, "above_estimate": 0,
        "inside_regression": 1, "inside_regression_z": 1,
        "above_regression": 0, "vote": 1, "exact_vote": 1, "inside_top_fit": 1, "above_top_fit": 0,
        "spread": 0, "anchored": 0, "hidden_experts": 0, "companions": 0,
        "fit_over_estimate": 0, "exact_share": 0, "countable": 0, **_CONTEXT,
    },
    "precision": {
        "work": 1, "work_of_its_width": 1, "activations": 0, "kernels": 1, "elements": 1, "opaque": 1,
        "quantizer": 0, "published_in": 0, "bits": 0, "is_integer": 0, "multiplies": 0, "has_work": 0,
        "has_kernels": 0, "narrow_kernels": 0, "narrow_work": 0, "hides_format": 0, "hidden_experts": 0,
        "replayed": 0,
    },
    "family": {
        "vote": 1, "score": 1, "its_explained": 1, "its_recall": 1, "its_rarity": 1, "margin": 1, "named": 1,
        "name_votes": 1, "rival_name_votes": -1, "domain": 1, **_CONTEXT,
    },
}
# fmt: on

_UPPER = np.log10(np.minimum(list(SCALE_UPPER_EDGES.values()), 1e14))
_LOWER = np.concatenate([[0.0], _UPPER[:-1]])
_ABSENT = -9.0
# How far a family's probability may exceed its share among the checkpoints that fit.
_CEILING_SLACK = 0.15
# A checkpoint that shares less of the trace says nothing of its size.
_LEAST_EXPLAINED = 0.55


@dataclass(frozen=True)
class Proposal:
    """A name for the model field, with the columns that do not depend on the forests.

    `ceiling` bounds its probability. The corpus has runs of only some of the catalogue, and so cannot
    teach that an unrelated checkpoint with the very same shapes is as likely.
    """

    name: str
    domain: str
    columns: tuple[float, ...]
    ceiling: float


@dataclass(frozen=True)
class Clues:
    """All that the classifiers need of one trace. Votes map a class to (share, best score, named).

    `unshown` names the rankers that the trace has no evidence for: they could only repeat the corpus's mix.
    """

    features: Rows
    context: tuple[float, ...]
    domain_votes: Mapping[str, tuple[float, float, float]]
    architecture_votes: Mapping[str, tuple[float, float, float]]
    log_estimate: float
    countable: int
    log_top_fit: float
    scale_votes: Rows
    scale_context: tuple[float, ...]
    precision_rows: Rows
    proposals: tuple[Proposal, ...]
    unshown: tuple[str, ...]


def gather_clues(ops: CanonicalOps, sizes: Sizes, match: Match) -> Clues:
    top = match.fits[0] if match.fits else None
    quality = (top.score, top.explained, top.recall, top.count_error, top.rarity) if top else (0.0,) * 5
    partial = ops.table.truncated + 2 * ops.replayed
    sized = [fit for fit in _among(match.fits, lambda c: c.params > 0) if fit.explained >= _LEAST_EXPLAINED]
    scale_votes = _scale_votes(match, sized)
    log_estimate = log10(sizes.params) if sizes.params else 0.0
    log_top_fit = log10(sized[0].checkpoint.params) if sized else 0.0
    disagreement = log_top_fit - log_estimate if log_top_fit and log_estimate else _ABSENT
    return Clues(
        features=as_vector(featurize(ops, sizes)),
        context=(*quality, log2(1 + len(ops.weights)), ops.counted, partial),
        domain_votes=_votes(match, lambda checkpoint: checkpoint.domain),
        architecture_votes=_votes(match, lambda checkpoint: checkpoint.architecture),
        log_estimate=log_estimate,
        countable=_countability(ops, sizes, match),
        log_top_fit=log_top_fit,
        scale_votes=scale_votes,
        scale_context=(
            sizes.anchored,
            sizes.hidden_experts,
            len(match.companions),
            disagreement,
            scale_votes[1].sum(),
        ),
        precision_rows=_precision_rows(ops, sizes, match.fits),
        proposals=_proposals(match),
        unshown=_unshown(ops, match),
    )


def _unshown(ops: CanonicalOps, match: Match) -> tuple[str, ...]:
    shown = {
        "scale": ops.weights or ops.opaque_inputs or match.named,
        "precision": ops.elements
        or ops.kernel_time
        or ops.opaque_work
        or any(w.precision for w in ops.weights),
    }
    return tuple(name for name, evidence in shown.items() if not evidence)


def is_countable(sizes: Sizes, match: Match) -> bool:
    """Whether calls would add up to one network's parameters: all its weights show, and how often it ran."""
    return sizes.anchored and not sizes.hidden_experts and not match.companions


def _countability(ops: CanonicalOps, sizes: Sizes, match: Match) -> int:
    """0 where calls do not give the parameters, 2 where they also show whole blocks and an output head."""
    if not (ops.counted and is_countable(sizes, match)) or ops.replayed or ops.opaque_work:
        return 0
    return 1 + bool(sizes.attention and sizes.layers and sizes.has_head)


def _among(fits: Sequence[Fit], is_labelled: Callable[[Checkpoint], bool]) -> list[Fit]:
    """The fits that can vote on a field, with shares among themselves: a user may leave a label blank."""
    kept = [fit for fit in fits if is_labelled(fit.checkpoint)]
    total = sum(fit.share for fit in kept)
    return kept if len(kept) == len(fits) else [fit._replace(share=fit.share / total) for fit in kept]


def _votes(match: Match, label: Callable[[Checkpoint], str]) -> dict[str, tuple[float, float, float]]:
    votes: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for fit in _among(match.fits, lambda checkpoint: label(checkpoint) not in ("", NO_DOMAIN)):
        vote = votes[label(fit.checkpoint)]
        vote[0] += fit.share
        vote[1] = max(vote[1], fit.score)
    total = sum(family.sighting.votes for family in match.named)
    for family in match.named:
        votes[label(family.example)][2] += family.sighting.votes / (total + 1)
    return {name: (share, score, named) for name, (share, score, named) in votes.items()}


def _scale_votes(match: Match, sized: Sequence[Fit]) -> Rows:
    """Each bucket's share of the fits, and of those that have the trace's very shapes and depth."""
    votes = np.zeros((2, len(SCALES)), np.float32)
    for fit in sized:
        is_exact = fit.explained > 0.93 and fit.recall > 0.93 and fit.count_error < 0.02
        votes[:, scale_index(fit.checkpoint.params)] += (fit.share, fit.share * is_exact)
    if match.named and not sized:
        # A pipeline's scale is its denoiser's, though most of its names are those of its text encoders.
        family = next((f for f in match.named if f.example.domain == "Diffusion"), match.named[0])
        for params in family.params:
            votes[0, scale_index(params)] += 1 / len(family.params)
    return votes


def _proposals(match: Match) -> tuple[Proposal, ...]:
    """The likeliest family by shapes, its lineage, then those that names point to: most specific first."""
    examples: dict[str, Checkpoint] = {}
    by_family = shares((fit.checkpoint.family, fit.share) for fit in match.fits)
    if by_family:
        family = max(by_family, key=by_family.__getitem__)
        best = next(fit.checkpoint for fit in match.fits if fit.checkpoint.family == family)
        examples = {best.family: best, best.lineage: best}
    for named in match.named[:2] + [f for f in match.named if f.example.domain == "Diffusion"][:1]:
        examples.setdefault(named.name, named.example)
    # A user's entry that is labelled with a domain alone has no family to propose.
    examples.pop("", None)
    return tuple(_proposal(name, example.domain, match) for name, example in examples.items())


def _proposal(name: str, domain: str, match: Match) -> Proposal:
    own = [fit for fit in match.fits if name in (fit.checkpoint.family, fit.checkpoint.lineage)]
    rival = next(
        (fit.score for fit in match.fits if name not in (fit.checkpoint.family, fit.checkpoint.lineage)), 0
    )
    best = (own[0].score, own[0].explained, own[0].recall, own[0].rarity) if own else (0.0,) * 4
    markers = own[0].checkpoint.markers if own else ()
    votes = [0, 0]
    for family in match.named:
        if name in (family.name, family.example.lineage):
            votes[0] += family.sighting.votes
        elif family.marker not in markers:
            votes[1] += family.sighting.votes
    share, named = sum(fit.share for fit in own), bool(own) and own[0].named
    ceiling = 1.0 if named or votes[0] else share + _CEILING_SLACK
    return Proposal(name, domain, (share, *best, best[0] - rival, named, *votes), ceiling)


def _precision_rows(ops: CanonicalOps, sizes: Sizes, fits: Sequence[Fit]) -> Rows:
    work, activations = work_by_format(ops), work_by_format(ops, activations=True)
    kernels, elements, opaque = (shares(x.items()) for x in (ops.kernel_time, ops.elements, ops.opaque_work))
    published = shares((fit.checkpoint.weight_precision or "any", fit.share) for fit in fits)
    of_width = {8: work.get(SOME_8_BIT, 0), 4: work.get(SOME_4_BIT, 0)}
    narrow = [name for name, bits in PRECISION_BITS.items() if bits <= 8]
    context = (
        any(map(ops.has, ("matmul", "conv", "moe", "attention", "recurrent"))) or ops.replayed,
        bool(work),
        bool(kernels),
        sum(kernels.get(name, 0) for name in narrow),
        sum(work.get(name, 0) for name in narrow) + sum(of_width.values()),
        ops.has("recasting"),
        sizes.hidden_experts,
        ops.replayed,
    )
    return np.array(
        [
            (
                work.get(name, 0),
                of_width.get(bits, 0),
                *(source.get(name, 0) for source in (activations, kernels, elements, opaque)),
                name in ops.quantizers,
                # A checkpoint can be served in any format, so this counts only where the trace hides it.
                published.get(name, 0) * sizes.hidden_experts,
                min(bits, 16),
                name.startswith("INT"),
                *context,
            )
            for name, bits in PRECISION_BITS.items()
        ],
        np.float32,
    )


def class_rows(clues: Clues, field: str, forest: Mapping[str, float]) -> Rows:
    """One row per class of `domain` or `architecture`, in the forest's order."""
    votes = clues.domain_votes if field == "domain" else clues.architecture_votes
    first, second, *_ = [*sorted(forest.values(), reverse=True), 0.0]
    return np.array(
        [
            (
                p,
                second if p == first else first,
                *votes.get(name, (0, 0, 0)),
                name == NO_MODEL,
                *clues.context,
            )
            for name, p in forest.items()
        ],
        np.float32,
    )


def scale_rows(clues: Clues, correction: float, spread: float) -> Rows:
    """One row per bucket. `correction` is the size forest's log10(parameters / estimate)."""

    def placed(log_params: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        if not log_params:
            return np.full(len(SCALES), _ABSENT), np.zeros(len(SCALES))
        return np.minimum(log_params - _LOWER, _UPPER - log_params), np.sign(_LOWER - log_params) > 0

    inside, above = placed(clues.log_estimate + correction)
    columns: tuple[ArrayLike, ...] = (
        placed(clues.log_estimate * bool(clues.countable))[0],
        *placed(clues.log_estimate),
        *(inside, inside / (spread + 0.03), above),
        *clues.scale_votes,
        *placed(clues.log_top_fit),
        spread,
        *clues.scale_context,
        clues.countable,
        *clues.context,
    )
    rows = np.empty((len(SCALES), len(columns)), np.float32)
    for position, column in enumerate(columns):
        rows[:, position] = column
    return rows


def family_rows(clues: Clues, domains: Mapping[str, float]) -> Rows:
    """One row per proposal. A user's family may have no domain, which then speaks neither way."""
    rows = [
        (*p.columns, 1.0 if p.domain == NO_DOMAIN else domains.get(p.domain, 0), *clues.context)
        for p in clues.proposals
    ]
    return np.array(rows, np.float32).reshape(-1, len(RANKER_COLUMNS["family"]))
