"""What each model is good for, what it needs, and what to switch off for it."""

from collections.abc import Iterator

from modelid.routing.analysis import Analysis, Assessment
from modelid.routing.document import Block, Heading, Item
from modelid.routing.prose.capabilities import likeness
from modelid.routing.tasks import measured_tasks
from modelid.routing.wording import cited, listed


def models_section(analysis: Analysis) -> Iterator[Block]:
    if analysis.ranked:
        yield Heading("Tasks and scaffolding")
    for assessment in analysis.ranked:
        yield Heading(assessment.profile.name, 2)
        yield likeness(assessment)
        yield from map(Item, _advice(assessment))


def _advice(assessment: Assessment) -> Iterator[str]:
    tasks = measured_tasks(assessment.profile)
    suits = [f"{task.name} ({cited(reading)})" for task, reading in tasks if not reading.weak]
    yield f"It suits {listed(suits)}." if suits else "It suits none of the tasks that were measured."
    if avoid := [f"{task.name} ({cited(reading)})" for task, reading in tasks if reading.weak]:
        yield f"It does not suit {listed(avoid, 'or')}."
    needs = [f"{s.description} ({s.reason})" for s in assessment.supports if not s.disables]
    yield f"It needs {listed(needs)}." if needs else "Its scores call for no extra scaffolding."
    off = [f"{s.description} ({s.reason})" for s in assessment.supports if s.disables]
    yield f"Disable {'; and '.join(off)}." if off else "Its scores give no reason to disable anything."
