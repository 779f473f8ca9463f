"""What each of Exocortex's models is good for, what it needs, and what to switch off for it."""

from collections.abc import Iterator

from modelid.routing.analysis import Assessment, ProfileAnalysis
from modelid.routing.exocortex.advice import Advice
from modelid.routing.exocortex.references import resemblance
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.scoring.duties import measured_duties
from modelid.routing.wording import cited, spaced
from modelid.support.text import listed


def models_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    own = [(assessment, assessment.advice) for assessment in analysis.ranked if assessment.advice]
    if own:
        yield Heading("Tasks and scaffolding")
    for assessment, advice in own:
        yield Heading(assessment.profile.name, 2)
        yield _likeness(assessment)
        yield from map(Item, _advice(advice))


def _likeness(assessment: Assessment) -> str:
    leads = {name: p.leads for name, p in assessment.placements.items() if p and p.leads}
    is_partial = leads and assessment.profile.status == "partial"
    scope = f"On {listed(map(spaced, leads))}" if is_partial else "Overall"
    if reference := resemblance(leads.values()):
        return f"{scope} it is nearer to {reference.name}, {reference.character}."
    return f"{scope} it is not clearly like either reference."


def _advice(advice: Advice) -> Iterator[str]:
    duties = measured_duties(advice.profile)
    suits = [f"{duty} ({cited(reading)})" for duty, reading in duties if not reading.weak]
    yield f"It suits {listed(suits)}." if suits else "It suits none of the tasks that were measured."
    if avoid := [f"{duty} ({cited(reading)})" for duty, reading in duties if reading.weak]:
        yield f"It does not suit {listed(avoid, 'or')}."
    needs = [f"{s.description} ({s.reason})" for s in advice.supports if not s.disables]
    yield f"It needs {listed(needs)}." if needs else "Its scores call for no extra scaffolding."
    off = [f"{s.description} ({s.reason})" for s in advice.supports if s.disables]
    yield f"Disable {'; and '.join(off)}." if off else "Its scores give no reason to disable anything."
