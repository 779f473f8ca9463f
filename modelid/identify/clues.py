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
        "inside_estimate": 1, "above_estimate": 0, "inside_regression": 1, "inside_regression_z": 1,
        "above_regression": 0, "vote": 1, "inside_top_fit": 1, "above_top_fit": 0, "bucket": 0, "spread": 0,
        "anchored": 0, "hidden_experts": 0, "companions": 0, "fit_over_estimate": 0, **_CONTEXT,
    },
    "precision": {
        "work": 1, "work_of_its_width": 1, "activations": 0, "kernels": 1, "elements": 1, "opaque": 1,
        "quantizer": 0, "published_in": 0, "bits": 0, "is_integer": 0, "multiplies": 0, "has_work": 0, "has_kernels": 0,
        "narrow_kernels": 0, "narrow_work": 0, "hides_format": 0, "hidden_experts": 0, "replayed": 0,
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


@dataclass(frozen=True)
class Proposal:
    """A name for the model field, with the columns that do not depend on the forests."""

    name: str
    domain: str
    columns: tuple[float, ...]


@dataclass(frozen=True)
class Clues:
    """All that the classifiers need of one trace. Votes map a class to (share, best score, named)."""

    features: Rows
    context: tuple[float, ...]
    domain_votes: Mapping[str, tuple[float, float, float]]
    architecture_votes: Mapping[str, tuple[float, float, float]]
    log_estimate: float
    log_top_fit: float
    scale_votes: Rows
    scale_context: tuple[float, ...]
    precision_rows: Rows
    proposals: tuple[Proposal, ...]


def gather_clues(ops: CanonicalOps, sizes: Sizes, match: Match) -> Clues:
    top = match.fits[0] if match.fits else None
    quality = (top.score, top.explained, top.recall, top.count_error, top.rarity) if top else (0.0,) * 5
    partial = ops.table.truncated + 2 * ops.replayed
    sized = [fit for fit in match.fits if fit.checkpoint.params]
    scale_votes = np.zeros(len(SCALES), np.float32)
    for fit in sized:
        scale_votes[scale_index(fit.checkpoint.params)] += fit.share
    if match.named and not sized:
        for params in match.named[0].params:
            scale_votes[scale_index(params)] += 1 / len(match.named[0].params)
    log_estimate = log10(sizes.params) if sizes.params else 0.0
    log_top_fit = log10(sized[0].checkpoint.params) if sized else 0.0
    disagreement = log_top_fit - log_estimate if log_top_fit and log_estimate else _ABSENT
    return Clues(
        features=as_vector(featurize(ops, sizes)),
        context=(*quality, log2(1 + len(ops.weights)), ops.counted, partial),
        domain_votes=_votes(match, lambda checkpoint: checkpoint.domain),
        architecture_votes=_votes(match, lambda checkpoint: checkpoint.architecture),
        log_estimate=log_estimate,
        log_top_fit=log_top_fit,
        scale_votes=scale_votes,
        scale_context=(sizes.anchored, sizes.hidden_experts, len(match.companions), disagreement),
        precision_rows=_precision_rows(ops, sizes, match.fits),
        proposals=_proposals(match),
    )


def _votes(match: Match, label: Callable[[Checkpoint], str]) -> dict[str, tuple[float, float, float]]:
    votes: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for fit in match.fits:
        vote = votes[label(fit.checkpoint)]
        vote[0] += fit.share
        vote[1] = max(vote[1], fit.score)
    total = sum(family.sighting.votes for family in match.named)
    for family in match.named:
        votes[label(family.example)][2] += family.sighting.votes / (total + 1)
    return {name: (share, score, named) for name, (share, score, named) in votes.items()}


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
    return tuple(Proposal(name, c.domain, _family_columns(name, match)) for name, c in examples.items())


def _family_columns(name: str, match: Match) -> tuple[float, ...]:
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
    named = bool(own) and own[0].named
    return (sum(fit.share for fit in own), *best, best[0] - rival, named, *votes)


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
        *placed(clues.log_estimate),
        *(inside, inside / (spread + 0.03), above),
        clues.scale_votes,
        *placed(clues.log_top_fit),
        # Only the two open-ended buckets differ in kind.
        np.sign(np.arange(len(SCALES)) - 0.0) + (np.arange(len(SCALES)) == len(SCALES) - 1),
        spread,
        *clues.scale_context,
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
