"""The four capabilities, with each model placed against the references."""

from collections.abc import Iterator, Mapping

from modelid.routing.analysis import Analysis, Assessment
from modelid.routing.document import Block, Heading, Item
from modelid.routing.references import CREDIT, LARGE, REFERENCES, SMALL, resemblance
from modelid.routing.uncertainty import weighted_estimate
from modelid.routing.wording import cited, listed, with_interval

_LEVEL = 0.005


def capabilities_section(analysis: Analysis) -> Iterator[Block]:
    if not analysis.ranked:
        return
    yield Heading("Capabilities")
    yield (
        f"The reference points are {SMALL.name}, {SMALL.character}, and {LARGE.name}, {LARGE.character}, as "
        f"{CREDIT}. Gaps to them are taken on the metrics that both sides have. Size earns nothing."
    )
    for capability, shares in analysis.weights.capabilities.items():
        yield Heading(capability.replace("_", " ").capitalize(), 2)
        points = [
            f"{ref.name} scores {estimate.score:.2f}"
            for ref in REFERENCES
            if (estimate := weighted_estimate(ref.readings, shares))
        ]
        if points:
            yield f"For reference, {listed(points)}."
        for assessment in analysis.ranked:
            yield Item(_placement(assessment, capability, shares))


def likeness(assessment: Assessment) -> str:
    known = [name.replace("_", " ") for name, placement in assessment.placements.items() if placement]
    scope = "Overall" if len(known) in (0, len(assessment.placements)) else f"On {listed(known)} alone"
    if reference := resemblance(assessment.placements):
        return f"{scope} it is nearer to {reference.name}, {reference.character}."
    return f"{scope} it is not clearly like either reference."


def _placement(assessment: Assessment, capability: str, shares: Mapping[str, float]) -> str:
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
    readings = [profile.readings[key] for key in shares if key in profile.readings]
    costliest = max(readings, key=lambda r: (shares[r.metric.key] * (1 - r.merit), shares[r.metric.key]))
    if costliest.merit < 1:
        text += f" It loses most on {cited(costliest)}."
    else:
        text += f" It loses nothing; the heaviest metric is {cited(costliest)}."
    if placement.estimate.coverage < 1:
        text += f" Only {placement.estimate.coverage:.0%} of the weight was measured."
    return text
