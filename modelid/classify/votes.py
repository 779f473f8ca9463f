"""What the checkpoints that fit, and the families that are named, say of each field.

A user may leave a label blank, so only the checkpoints that have a field's label vote on it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import log10
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modelid.catalog import Checkpoint
from modelid.fields import NO_DOMAIN, NO_MODEL, SCALES, scale_index
from modelid.match.fits import CheckpointMatch, Match
from modelid.ops.precision import shares

# How far a family's probability may exceed its share among the checkpoints that fit.
_CEILING_SLACK = 0.15
# A checkpoint that shares less of the trace says nothing of its size.
_LEAST_EXPLAINED = 0.55
# A library says as much of the domain as the class of a whole network.
_LIBRARY_VOTES = 4


class CatalogVotes(NamedTuple):
    """Per class, its share of the fits, its best score and its share of the names."""

    votes: Mapping[str, Sequence[float]]
    quality: tuple[float, ...]


class ScaleVotes(NamedTuple):
    """`votes` has each bucket's share of the fits, then of those with the trace's very shapes and depth.

    `taught` is the share that are a user's models with its very shapes: whatever its size, it then has one.
    """

    votes: NDArray[np.float32]
    log_top_fit: float
    quality: tuple[float, ...]
    taught: float = 0.0


class Proposal(NamedTuple):
    """A name for the model field, with the columns that do not depend on the forests.

    `ceiling` bounds its probability. The corpus has runs of only some of the catalogue, and so cannot
    teach that an unrelated checkpoint with the very same shapes is as likely.
    """

    name: str
    domain: str
    columns: tuple[float, ...]
    ceiling: float


def best_quality(fits: Sequence[CheckpointMatch]) -> tuple[float, ...]:
    return next(((f.score, f.explained, f.recall, f.count_error, f.rarity) for f in fits), (0.0,) * 5)


def _voters(
    fits: Sequence[CheckpointMatch], is_labelled: Callable[[Checkpoint], bool]
) -> list[CheckpointMatch]:
    kept = [fit for fit in fits if is_labelled(fit.checkpoint)]
    total = sum(fit.share for fit in kept)
    return kept if len(kept) == len(fits) else [fit._replace(share=fit.share / total) for fit in kept]


def _of_domain(domain: str) -> Checkpoint:
    return Checkpoint(name="", family="", lineage="", domain=domain, architecture="", params=0)


def count_votes(match: Match, label: Callable[[Checkpoint], str]) -> CatalogVotes:
    voters = _voters(match.fits, lambda checkpoint: label(checkpoint) not in ("", NO_DOMAIN))
    votes: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for fit in voters:
        vote = votes[label(fit.checkpoint)]
        vote[0] += fit.share
        vote[1] = max(vote[1], fit.score)
    names = [(label(family.example), family.mention.votes) for family in match.named]
    names += [(label(_of_domain(domain)), _LIBRARY_VOTES) for domain in sorted(match.library_domains)]
    names = [(name, count) for name, count in names if name]
    total = sum(count for _, count in names)
    for name, count in names:
        votes[name][2] += count / (total + 1)
    return CatalogVotes(dict(votes), best_quality(voters))


def _taught_share(match: Match) -> float:
    return sum(f.share for f in match.fits if f.is_own and f.has_same_shapes and _is_model(f.checkpoint))


def _is_model(entry: Checkpoint) -> bool:
    """A user who gave only a precision has not said."""
    labels = {entry.family, entry.domain, entry.architecture} - {"", NO_DOMAIN}
    return NO_MODEL not in labels and bool(labels or entry.params)


def count_scale_votes(match: Match) -> ScaleVotes:
    voters = _voters(match.fits, lambda checkpoint: checkpoint.params > 0)
    close = [fit for fit in voters if fit.explained >= _LEAST_EXPLAINED]
    votes = np.zeros((2, len(SCALES)), np.float32)
    for fit in close:
        is_exact = fit.explained > 0.93 and fit.recall > 0.93 and fit.has_same_counts
        votes[:, scale_index(fit.checkpoint.params)] += (fit.share, fit.share * is_exact)
    if match.named and not close:
        # A pipeline's scale is its denoiser's, though most of its names are those of its text encoders.
        family = next((f for f in match.named if f.example.domain == "Diffusion"), match.named[0])
        for params in family.params:
            votes[0, scale_index(params)] += 1 / len(family.params)
    log_top_fit = log10(close[0].checkpoint.params) if close else 0.0
    return ScaleVotes(votes, log_top_fit, best_quality(voters), _taught_share(match))


def propose_families(match: Match) -> tuple[Proposal, ...]:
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
            votes[0] += family.mention.votes
        elif family.marker not in markers:
            votes[1] += family.mention.votes
    share, named = sum(fit.share for fit in own), bool(own) and own[0].named
    ceiling = 1.0 if named or votes[0] else share + _CEILING_SLACK
    return Proposal(name, domain, (share, *best, best[0] - rival, named, *votes), ceiling)
