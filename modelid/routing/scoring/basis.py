"""Choose the metrics on which models are compared for a role.

People run different tasks, and 0.9 on an easy one says nothing against 0.5 on a hard one. So the largest
group of models that shares enough evidence is compared, on the metrics that nearly all of it has.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from modelid.routing.exocortex.metrics import METRICS
from modelid.routing.profiles.profile import Profile
from modelid.routing.scoring.benchmarks import USUAL_BAR
from modelid.routing.scoring.weights import Weights

_NEARLY_ALL = 0.8
# Groups are looked for among this many of the commonest sets of metrics, which bounds the time.
_MOST_SETS = 20


@dataclass(frozen=True)
class RoleBasis:
    # The share of the role's score that each metric carries.
    shares: Mapping[str, float]
    # The share of the role that these metrics establish, from 0 to 1.
    evidence: float
    # The score that makes a model fit for the role: the weighted mean of the metrics' bars.
    bar: float

    @property
    def has_runner_metrics(self) -> bool:
        return not METRICS.keys().isdisjoint(self.shares)


def basis_of(role: str, keys: Collection[str], weights: Weights) -> RoleBasis:
    """The role's weights, spread over these metrics alone."""
    carried: dict[str, float] = defaultdict(float)
    for capability, weight in weights.roles[role].items():
        parts = {key: part for key, part in weights.capabilities[capability].items() if key in keys}
        whole = max(1.0, sum(parts.values()))
        for key, part in parts.items():
            carried[key] += weight * part / whole
    evidence = sum(carried.values())
    shares = {key: weight / evidence for key, weight in carried.items()}
    bars = (weights.benchmarks[key].weak_below if key in weights.benchmarks else USUAL_BAR for key in shares)
    bar = sum(share * bar for share, bar in zip(shares.values(), bars, strict=True))
    return RoleBasis(shares, round(evidence, 4), round(bar, 4))


def choose_basis(role: str, profiles: Sequence[Profile], weights: Weights) -> RoleBasis | None:
    """The metrics to compare these models on, or None if no model has enough evidence for the role."""
    weighed = {key for capability in weights.roles[role] for key in weights.capabilities[capability]}
    runner = basis_of(role, METRICS, weights).shares

    def held(profile: Profile) -> frozenset[str]:
        # Exocortex's metrics count all together or not at all, so that skipping a module gains nothing.
        share = round(sum(share for key, share in runner.items() if key in profile.readings), 4)
        all_of_runner = runner if share and share >= weights.minimum_coverage else ()
        return frozenset(weighed.intersection(profile.readings) - METRICS.keys()).union(all_of_runner)

    sets = Counter(map(held, profiles))
    common = sorted(sets, key=lambda keys: (-sets[keys], -len(keys), sorted(keys)))[:_MOST_SETS]
    shared = {*common, *(first & second for first, second in combinations(common, 2))}
    shared.update(common[0].intersection(*common[:count]) for count in range(3, len(common) + 1))
    options = []
    for keys in filter(None, shared):
        if (evidence := basis_of(role, keys, weights).evidence) >= weights.minimum_coverage:
            models = sum(count for others, count in sets.items() if keys <= others)
            options.append((models * evidence, models, sorted(keys)))
    if not options:
        return None

    _, models, core = max(options)
    group = [(keys, count) for keys, count in sets.items() if keys.issuperset(core)]
    usual = {key for key in weighed if sum(n for keys, n in group if key in keys) >= _NEARLY_ALL * models}
    return basis_of(role, without_parts(usual, weights), weights)


def without_parts(keys: Collection[str], weights: Weights) -> set[str]:
    """These metrics, less those that count already through their mean."""
    means = (weights.benchmarks[key] for key in keys if key in weights.benchmarks)
    return set(keys).difference(*(mean.mean_of for mean in means))
