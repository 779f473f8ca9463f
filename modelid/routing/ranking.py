"""Rank the measured models for each role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelid.routing.profile import Profile
from modelid.routing.uncertainty import Estimate, weighted_estimate
from modelid.routing.weights import Weights

# Under this score, being first does not make a model fit for the role.
_FIT = 0.7


@dataclass(frozen=True)
class Standing:
    profile: Profile
    estimate: Estimate

    @property
    def fit(self) -> bool:
        return self.estimate.score >= _FIT


@dataclass(frozen=True)
class Ranking:
    role: str
    metric_weights: Mapping[str, float]
    # Best first.
    standings: Sequence[Standing]
    # Models with too few of the role's metrics to be ranked.
    unranked: Sequence[Profile]

    def too_close(self, standing: Standing) -> list[Standing]:
        """The other models whose intervals overlap this one's."""
        return [s for s in self.standings if s is not standing and s.estimate.overlaps(standing.estimate)]


def rank(role: str, profiles: Sequence[Profile], weights: Weights) -> Ranking:
    shares = weights.metrics_for(role)
    standings, unranked = [], []
    for profile in profiles:
        estimate = weighted_estimate(profile.readings, shares)
        if estimate and estimate.coverage >= weights.minimum_coverage:
            standings.append(Standing(profile, estimate))
        else:
            unranked.append(profile)
    # A tie goes to the better evidence and then to the name, never to the order of the arguments.
    standings.sort(key=lambda s: (-s.estimate.score, -s.estimate.low, s.profile.name))
    return Ranking(role, shares, standings, unranked)
