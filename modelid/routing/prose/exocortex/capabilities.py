"""The capabilities of Exocortex's profiles, with each model placed against the references."""

from collections.abc import Iterator

from modelid.routing.analysis import Assessment, ProfileAnalysis
from modelid.routing.exocortex.metrics import METRICS
from modelid.routing.exocortex.references import CREDIT, LARGE, REFERENCES, SMALL
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.scoring.uncertainty import weighted_estimate
from modelid.routing.wording import cited, spaced, with_interval
from modelid.support.text import listed

_LEVEL = 0.005


def capabilities_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    if not (own := [assessment for assessment in analysis.ranked if assessment.advice]):
        return
    yield Heading("Capabilities")
    yield (
        f"The reference points are {SMALL.name}, {SMALL.character}, and {LARGE.name}, {LARGE.character}, as "
        f"{CREDIT}. Gaps to them are taken on the metrics that both sides have. Size earns nothing."
    )
    for capability, table in analysis.weights.capabilities.items():
        if not (shares := {key: weight for key, weight in table.items() if key in METRICS}):
            continue
        yield Heading(spaced(capability).capitalize(), 2)
        points = [
            f"{ref.name} scores {estimate.score:.2f}"
            for ref in REFERENCES
            if (estimate := weighted_estimate(ref.readings, shares))
        ]
        if points:
            yield f"For reference, {listed(points)}."
        for assessment in own:
            yield Item(_placement(assessment, capability))


def _placement(assessment: Assessment, capability: str) -> str:
    profile, placement = assessment.profile, assessment.placements[capability]
    if placement is None:
        return f"For {profile.name} it is missing: none of its metrics was measured."
    gaps = [
        f"level with {name}"
        if abs(lead) < _LEVEL
        else f"{abs(lead):.2f} {'above' if lead > 0 else 'below'} {name}"
        for name, lead in placement.leads.items()
    ]
    text = f"{profile.name} scores {with_interval(placement.estimate)}"
    text += f", {listed(gaps)}." if gaps else "."
    shares = placement.shares
    readings = [profile.readings[key] for key in shares]
    costliest = max(readings, key=lambda r: (shares[r.metric.key] * (1 - r.merit), shares[r.metric.key]))
    if costliest.merit < 1:
        text += f" It loses most on {cited(costliest)}."
    else:
        text += f" It loses nothing; the heaviest metric is {cited(costliest)}."
    if placement.estimate.coverage < 1:
        text += f" Only {placement.estimate.coverage:.0%} of the weight was measured."
    return text
