"""The decision: who takes which role and which work."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.profiles.readings import Benchmark, same_setup
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.scoring.basis import RoleBasis, basis_of, without_parts
from modelid.routing.scoring.duties import assign, duty_of, is_clearly_weak
from modelid.routing.scoring.plan import Assignment, Plan
from modelid.routing.scoring.ranking import Ranking, Standing
from modelid.routing.wording import role_title, some_of, spaced, with_interval
from modelid.support.text import listed

# Where the tests establish less of a role than this, its assignment is provisional.
FIRM_EVIDENCE = 0.7
# A rival is named for its price if it costs at most this share of the leader's.
_MUCH_CHEAPER = 0.7


def assignments_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    yield Heading("Assignments")
    if analysis.plan:
        yield from _plan(analysis.plan)
        yield Heading("With no limit on memory", 2)
    if analysis.ranked:
        yield from (Item(assignment(ranking, analysis)) for ranking in analysis.rankings)
    else:
        yield "No role can be filled: no model has a score that counts."
    if left_out := [a.profile.name for a in analysis.assessments if a.left_out and analysis.ranked]:
        yield f"Not ranked, for want of measurements: {some_of(left_out)}."


def assignment(ranking: Ranking, analysis: ProfileAnalysis) -> str:
    """Who takes a role, how firmly and on what grounds; or why nobody does."""
    role, basis = role_title(ranking.role), ranking.basis
    if not (basis and ranking.standings):
        return f"No {role}: {_want_of_evidence(ranking, analysis)}."
    leader = ranking.standings[0]
    name, score = leader.profile.name, with_interval(leader.estimate)
    if leader.unmet:
        sentences = [
            f"Look for a better {role}: the best here, {name}, is disqualified, as {listed(leader.unmet)}."
        ]
    elif not leader.fit:
        sentences = [
            f"Look for a better {role}: the best here is {name}, at {score}, and it needs {basis.bar:.2f}."
        ]
    elif reservations := list(_reservations(ranking, basis, analysis)):
        sentences = [f"Make {name} the {role} for now, at {score}; {'; '.join(reservations)}."]
    else:
        sentences = [f"Make {name} the {role}, at {score}."]
    if not basis.has_runner_metrics:
        sentences.append(f"The score rests on {some_of(list(ranking.shares), 2)}.")
    sentences += [*_duties(ranking), *_offers(ranking)]
    if others := [profile.name for profile in ranking.unranked]:
        sentences.append(f"Not compared, for want of the same tests: {some_of(others, 3)}.")
    return " ".join(sentences)


def _want_of_evidence(ranking: Ranking, analysis: ProfileAnalysis) -> str:
    weights = analysis.weights
    bases = (basis_of(ranking.role, profile.readings, weights) for profile in ranking.unranked)
    best = max(bases, key=lambda basis: basis.evidence)
    mix = weights.roles[ranking.role]
    main = max(mix, key=mix.__getitem__)
    if best.shares.keys().isdisjoint(weights.capabilities[main]):
        return f"no model was tested on {spaced(main)}"
    return (
        f"too little evidence. The best-tested model has {some_of(list(best.shares), 3)}, for "
        f"{best.evidence:.0%} of the role, and {weights.minimum_coverage:.0%} is needed"
    )


def _reservations(ranking: Ranking, basis: RoleBasis, analysis: ProfileAnalysis) -> Iterator[str]:
    """Why the leader's hold on the role is not firm."""
    leader, *rest = ranking.standings
    if analysis.by_name[leader.profile.name].doubts:
        yield "its scores are in doubt"
    if rivals := [f"{rival.profile.name} at {rival.estimate.score:.2f}" for rival in ranking.too_close(0)]:
        yield f"it is too close to call against {some_of(rivals, 2)}"
    if rest:
        own, theirs = leader.profile.readings, rest[0].profile.readings
        both = (key for key in ranking.shares if key in own and key in theirs)
        if unlike := [key for key in both if not same_setup(own[key], theirs[key])]:
            yield f"{rest[0].profile.name} ran {some_of(unlike, 3)} in another setup"
    weights = analysis.weights
    untried = [r for r in leader.profile.benchmark_readings if r.metric.key not in basis.shares]
    weighed = basis_of(ranking.role, without_parts(leader.profile.readings, weights), weights).shares
    if weak := [r.metric.key for r in untried if r.metric.key in weighed and is_clearly_weak(r)]:
        yield f"it is weak on {some_of(weak, 3)}, which too few of the others ran"
    if any(
        basis_of(ranking.role, p.readings, weights).evidence >= weights.minimum_coverage
        for p in ranking.unranked
    ):
        yield "a model that ran other tests may be better"
    if basis.evidence < FIRM_EVIDENCE:
        yield f"the tests cover only {basis.evidence:.0%} of the role"
    # Exocortex has so few items that this holds for nearly every model.
    if leader.estimate.low < basis.bar and not basis.has_runner_metrics:
        yield f"it may be under the bar of {basis.bar:.2f}"


def _duties(ranking: Ranking) -> Iterator[str]:
    leader = ranking.standings[0]
    takers: dict[str | None, list[str]] = defaultdict(list)
    for metric, profile in assign(ranking):
        # Of a role's many benchmarks, only the exceptions to its assignment are news.
        if not isinstance(metric, Benchmark) or (leader.fit and profile is not leader.profile):
            takers[profile.name if profile else None].append(duty_of(metric) or metric.key)
    unfit = takers.pop(None, None)
    if own := takers.pop(leader.profile.name, None):
        yield f"Give it {listed(own)}."
    yield from (f"Use {other} for {listed(duties)}." for other, duties in takers.items())
    if unfit:
        yield f"No ranked model scores well enough for {listed(unfit, 'or')}."


def _offers(ranking: Ranking) -> Iterator[str]:
    """From a leaderboard, a much cheaper model that is as good, and the best one with open weights."""
    if not (leader := ranking.choice) or not (own := leader.profile.offer):
        return
    offers = {s.profile.name: s.profile.offer for s in ranking.standings if s.fit and s.profile.offer}
    rivals = (rival.profile.name for rival in ranking.too_close(0))
    costs = {name: cost for name in rivals if name in offers and (cost := offers[name].cost)}
    cheapest = min(costs, key=costs.__getitem__, default="")
    free = next((name for name in offers if offers[name].has_open_weights), leader.profile.name)
    if cheapest and own.cost and costs[cheapest] <= _MUCH_CHEAPER * own.cost:
        also = f", and has open weights ({offers[free].licence})" if cheapest == free else ""
        yield f"{cheapest} cost ${costs[cheapest]:,.2f} to run on BFCL, against ${own.cost:,.2f}{also}."
        if also:
            return
    if free != leader.profile.name:
        yield f"The best with open weights is {free} ({offers[free].licence})."


def _plan(plan: Plan) -> Iterator[Block]:
    yield Heading(f"Within {plan.budget.gib:g} GiB", 2)
    if plan.best:
        yield f"These take about {plan.best.gib:.1f} GiB, loaded together:"
        yield from _models(plan, plan.best)
    elif plan.smallest:
        yield f"No assignment fits. The smallest needs about {plan.smallest.gib:.1f} GiB:"
        yield from _models(plan, plan.smallest)
    if plan.unfilled:
        roles = listed(map(role_title, plan.unfilled), "or")
        yield f"The plan has no {roles}: no model of a known size is fit to be one."
    unsized = defaultdict(list)
    for profile, reason in plan.unsized:
        unsized[reason].append(profile.name)
    for reason, names in unsized.items():
        yield f"Left out of the plan: {some_of(names, 3)} ({reason})."


def _models(plan: Plan, chosen: Assignment) -> Iterator[Item]:
    held: dict[str, list[tuple[str, Standing]]] = defaultdict(list)
    for role, standing in chosen.roles.items():
        held[standing.profile.name].append((role, standing))
    for name, roles in held.items():
        footprint = plan.footprints[name]
        yield Item(f"{name} as {_roles(roles)}: {footprint.gib:.1f} GiB, sized as {footprint.basis}.")


def _roles(roles: Sequence[tuple[str, Standing]]) -> str:
    return listed(f"{role_title(role)} at {with_interval(standing.estimate)}" for role, standing in roles)
