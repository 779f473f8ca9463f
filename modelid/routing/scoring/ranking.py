"""Rank the measured models for a role."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from modelid.routing.exocortex.metrics import METRICS
from modelid.routing.profiles.profile import Profile
from modelid.routing.scoring.basis import RoleBasis, choose_basis
from modelid.routing.scoring.uncertainty import Estimate, earned_estimate
from modelid.routing.scoring.weights import Weights
from modelid.routing.wording import with_items

# Among thousands of models most intervals overlap, and naming every pair would tell nothing.
_RIVALS_EACH_WAY = 10
# How many groups of models, each with other tests, are tried for one that is fit.
_MOST_GROUPS = 5


@dataclass(frozen=True)
class Standing:
    profile: Profile
    estimate: Estimate
    # The role's requirements that the model fails or was not tested on, in words.
    unmet: Sequence[str]
    # Whether it meets the requirements and reaches the bar. Being first is not enough.
    fit: bool


@dataclass(frozen=True)
class Ranking:
    role: str
    # None where no model has enough evidence for the role.
    basis: RoleBasis | None
    # Best first, and the disqualified last.
    standings: Sequence[Standing]
    # Models with too few of the basis's metrics to be ranked.
    unranked: Sequence[Profile]

    @cached_property
    def shares(self) -> dict[str, float]:
        """The share of the score that each metric carries, heaviest first."""
        return dict(sorted(self.basis.shares.items(), key=lambda pair: -pair[1])) if self.basis else {}

    @property
    def choice(self) -> Standing | None:
        """The model to give the role to, if any is fit for it."""
        return self.standings[0] if self.standings and self.standings[0].fit else None

    def too_close(self, place: int) -> list[Standing]:
        """The nearest models whose intervals overlap this one's, and that are as qualified as it is."""
        own = self.standings[place]
        return [
            other
            for other in self.standings[max(place - _RIVALS_EACH_WAY, 0) : place + _RIVALS_EACH_WAY + 1]
            if other is not own
            and bool(other.unmet) == bool(own.unmet)
            and other.estimate.overlaps(own.estimate)
        ]


def rank(role: str, profiles: Sequence[Profile], weights: Weights) -> Ranking:
    """The ranking of the largest group of comparable models that has a fit one, else of the largest."""
    rankings: list[Ranking] = []
    waiting = profiles
    while len(rankings) < _MOST_GROUPS and (basis := choose_basis(role, waiting, weights)):
        ranking = _rank_on(basis, role, profiles, weights)
        if ranking.choice:
            return ranking
        rankings.append(ranking)
        ranked = {standing.profile.name for standing in ranking.standings}
        waiting = [profile for profile in waiting if profile.name not in ranked]
    return rankings[0] if rankings else Ranking(role, None, [], profiles)


def _rank_on(basis: RoleBasis, role: str, profiles: Sequence[Profile], weights: Weights) -> Ranking:
    standings, unranked = [], []
    for profile in profiles:
        estimate = earned_estimate(profile.readings, basis.shares)
        if estimate and estimate.coverage >= weights.minimum_coverage:
            unmet = _unmet(profile, role, basis, weights)
            standings.append(Standing(profile, estimate, unmet, not unmet and estimate.score >= basis.bar))
        else:
            unranked.append(profile)
    # A tie goes to the better evidence and then to the name, never to the order of the arguments.
    standings.sort(
        key=lambda s: (
            bool(s.unmet),
            -s.estimate.score,
            -s.estimate.coverage,
            -s.estimate.low,
            s.profile.name,
        )
    )
    return Ranking(role, basis, standings, unranked)


def _unmet(profile: Profile, role: str, basis: RoleBasis, weights: Weights) -> list[str]:
    unmet = []
    for key, least in weights.requirements[role].items():
        if (reading := profile.readings.get(key)) is None:
            # Otherwise skipping a test would be a way past it.
            if key not in METRICS or basis.has_runner_metrics:
                unmet.append(f"{key} was not measured")
        elif reading.merit < least:
            limit = f"over {1 - least:.2f}" if reading.metric.lower_is_better else f"under {least:.2f}"
            unmet.append(f"{key} is {limit} at {with_items(reading)}")
    return unmet
