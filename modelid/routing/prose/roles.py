"""The order of the models for each role."""

from collections.abc import Iterator

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.profiles.readings import Reading
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.scoring.ranking import Ranking, Standing
from modelid.routing.scoring.uncertainty import beyond_chance, shared_lead
from modelid.routing.wording import cited, role_title, spaced, with_interval, with_items
from modelid.support.text import listed

_CITED_METRICS = 2
_LEADERS = 5


def leaders_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    """The first few models for each role. Two models' order is already in the assignments."""
    rankings = [ranking for ranking in analysis.rankings if len(ranking.standings) > 2]
    if rankings:
        yield Heading("Leaders")
    for ranking in rankings:
        fit = sum(standing.fit for standing in ranking.standings)
        yield Heading(
            f"{role_title(ranking.role).capitalize()}: {fit:,} of {len(ranking.standings):,} fit", 2
        )
        for standing in ranking.standings[:_LEADERS]:
            flaw = ", disqualified" if standing.unmet else "" if standing.fit else ", under the bar"
            yield Item(f"{standing.profile.name}: {with_interval(standing.estimate)}{flaw}")


def rankings_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    """Every model's place in each role, with its grounds."""
    if not any(ranking.standings for ranking in analysis.rankings):
        return
    yield Heading("Role rankings")
    source = analysis.weights.source
    origin = f"from {source}" if source else "the defaults, which --weights overrides"
    yield (
        "Scores run from 0 to 1, with 95% intervals from the number of test items; repeating a run does not "
        f"narrow them. What was not measured earns nothing. The weights are {origin}."
    )
    for ranking in analysis.rankings:
        if not (basis := ranking.basis):
            continue
        mix = analysis.weights.roles[ranking.role] if basis.has_runner_metrics else ranking.shares
        shares = listed(
            f"{share:.0%} {spaced(name) if basis.has_runner_metrics else name}" for name, share in mix.items()
        )
        yield Heading(role_title(ranking.role).capitalize(), 2)
        yield f"The score is {shares}. A model needs {basis.bar:.2f}."
        for place, standing in enumerate(ranking.standings):
            yield Item(" ".join(_standing(ranking, place, standing)))
        for profile in ranking.unranked:
            heaviest = next(key for key in ranking.shares if key not in profile.readings)
            yield Item(f"{profile.name} is not ranked: it lacks too many of the metrics, such as {heaviest}.")


def _standing(ranking: Ranking, place: int, standing: Standing) -> Iterator[str]:
    estimate = standing.estimate
    position = "scores" if len(ranking.standings) == 1 else f"is {_ordinal(place + 1)} at"
    yield f"{standing.profile.name} {position} {with_interval(estimate)}."
    if estimate.coverage < 0.995:
        mean = estimate.score / estimate.coverage
        yield f"It has {mean:.2f} on the {estimate.coverage:.0%} of the weight that was measured."
    if standing.unmet:
        yield f"It is disqualified, as {listed(standing.unmet)}."
    elif place:
        yield from _against(ranking, ranking.standings[place - 1], standing)
    else:
        yield from _grounds(ranking, standing)


def _grounds(ranking: Ranking, standing: Standing) -> Iterator[str]:
    """The sound scores that earn most, and the weak ones that cost most."""
    weights = ranking.shares
    readings = [reading for key, reading in standing.profile.readings.items() if key in weights]
    if sound := sorted((r for r in readings if not r.weak), key=lambda r: -weights[r.metric.key] * r.merit):
        yield f"That rests most on {listed(map(cited, sound[:_CITED_METRICS]))}."
    if weak := sorted((r for r in readings if r.weak), key=lambda r: weights[r.metric.key] * (r.merit - 1)):
        yield f"It is weak on {listed(map(cited, weak[:_CITED_METRICS]))}."


def _gaps(ranking: Ranking, ahead: Standing, behind: Standing) -> list[tuple[Reading, Reading]]:
    """The pairs of readings that add most to the first model's lead."""
    first, second = ahead.profile.readings, behind.profile.readings
    gains = {
        key: weight * (first[key].merit - second[key].merit)
        for key, weight in ranking.shares.items()
        if key in first and key in second
    }
    keys = sorted(gains, key=lambda key: -gains[key])[:_CITED_METRICS]
    return [(first[key], second[key]) for key in keys if gains[key] > 0]


def _against(ranking: Ranking, ahead: Standing, behind: Standing) -> Iterator[str]:
    gaps = _gaps(ranking, ahead, behind)
    if gaps:
        losses = (f"{own.metric.key}, {with_items(own)} against {with_items(theirs)}" for theirs, own in gaps)
        yield f"It trails {ahead.profile.name} most on {', and on '.join(losses)}."
    lead = shared_lead(ahead.profile.readings, behind.profile.readings, ranking.shares)
    if lead is None:
        yield f"It shares no metric with {ahead.profile.name}, so their order means little."
    elif lead < 0:
        yield f"On the metrics that both have it is {-lead:.2f} ahead: the order comes from missing scores."
    elif lead == 0:
        yield "On the metrics that both have, they tie."
    if not ahead.estimate.overlaps(behind.estimate):
        yield "The intervals do not overlap."
    elif gaps and not any(beyond_chance(*gap) for gap in gaps):
        yield "That may be chance, and the intervals overlap: too close to call."
    else:
        yield "The intervals overlap: too close to call."


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
