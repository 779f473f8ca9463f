"""The best assignment of roles whose models fit in GPU memory together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

from modelid.errors import ModelIdError
from modelid.routing.profiles.profile import Profile
from modelid.routing.scoring.footprint import USUAL_QUANTIZATION, Footprint, footprint_of, researched_memory
from modelid.routing.scoring.ranking import Ranking, Standing

# The search is exact, so its time triples with each role.
_MOST_ROLES = 8
# By role and by name, the models that are fit for it.
_Fit = Mapping[str, Mapping[str, Standing]]


class Budget(NamedTuple):
    gib: float
    quant: str | None
    context: int | str | None


class Assignment(NamedTuple):
    """A model for each role, with their memory and the sum of their scores."""

    gib: float
    score: float
    roles: Mapping[str, Standing]


@dataclass(frozen=True)
class Plan:
    """The roles within a memory budget.

    Attributes:
        best: None where nothing fits.
        smallest: None where no model could be given any role.
        footprints: By the name of each model that is fit for some role; `unsized` has why one is missing.
        unfilled: The roles for which no model is both fit and sized. The assignments leave them out.
    """

    budget: Budget
    best: Assignment | None
    smallest: Assignment | None
    footprints: Mapping[str, Footprint]
    unsized: Sequence[tuple[Profile, str]]
    unfilled: Sequence[str]


def check_budget(gib: float, quant: str | None, context: int | str | None) -> Budget:
    """The budget of these settings. Bad ones raise here, or each model would be blamed for them."""
    researched_memory(None, 10**9, quant or USUAL_QUANTIZATION, context)
    return Budget(gib, quant, context)


def make_plan(rankings: Sequence[Ranking], budget: Budget) -> Plan:
    """The best assignment that fits the budget, and the smallest of all."""
    fit = {r.role: {s.profile.name: s for s in r.standings if s.fit} for r in rankings}
    profiles = {name: s.profile for standings in fit.values() for name, s in standings.items()}
    footprints, unsized = {}, []
    for name, profile in profiles.items():
        try:
            footprints[name] = footprint_of(profile, budget.quant, budget.context)
        except ModelIdError as error:
            unsized.append((profile, str(error)))
    roles = [role for role, standings in fit.items() if standings.keys() & footprints.keys()]
    if len(roles) > _MOST_ROLES:
        raise ModelIdError(f"--vram plans {_MOST_ROLES} roles at most, and {len(roles)} can be filled")

    options = _covering(roles, fit, footprints) if roles else []
    best = next((option for option in reversed(options) if option.gib <= budget.gib), None)
    unfilled = [role for role in fit if role not in roles]
    return Plan(budget, best, options[0] if options else None, footprints, unsized, unfilled)


def _one_model(roles: Sequence[str], fit: _Fit, footprints: Mapping[str, Footprint]) -> Iterator[Assignment]:
    for name, footprint in footprints.items():
        if all(name in fit[role] for role in roles):
            own = {role: fit[role][name] for role in roles}
            yield Assignment(footprint.gib, sum(standing.estimate.score for standing in own.values()), own)


def _covering(roles: Sequence[str], fit: _Fit, footprints: Mapping[str, Footprint]) -> list[Assignment]:
    """The assignments of all these roles that score more than every smaller one, smallest first."""

    @cache
    def alone(group: tuple[str, ...]) -> list[Assignment]:
        return _efficient(_one_model(group, fit, footprints))

    @cache
    def together(group: tuple[str, ...]) -> list[Assignment]:
        if not group:
            return [Assignment(0, 0, {})]
        # The first role's model takes any of the others too, and further models take the rest.
        first, *others = group
        return _efficient(
            Assignment(a.gib + b.gib, round(a.score + b.score, 6), {**a.roles, **b.roles})
            for size in range(len(group))
            for also in combinations(others, size)
            for a in alone((first, *also))
            for b in together(tuple(role for role in others if role not in also))
        )

    return together(tuple(roles))


def _efficient(options: Iterable[Assignment]) -> list[Assignment]:
    """The options that score more than every smaller one, smallest first."""
    kept: list[Assignment] = []
    for option in sorted(options, key=lambda option: (option.gib, -option.score)):
        if not kept or option.score > kept[-1].score:
            kept.append(option)
    return kept
