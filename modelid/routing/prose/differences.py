"""The differences between the leading models, each with what follows from it."""

from collections.abc import Iterator

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.profiles.readings import same_setup
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.scoring.differences import ScoreGap
from modelid.routing.scoring.duties import duty_of
from modelid.routing.wording import role_title, with_items
from modelid.support.text import listed

_MOST_SHOWN = 6


def differences_section(analysis: ProfileAnalysis, full: bool) -> Iterator[Block]:
    if len(analysis.ranked) < 2:
        return
    yield Heading("Differences that matter")
    shown = analysis.differences if full else analysis.differences[:_MOST_SHOWN]
    yield from (Item(f"{_gap(each)} {consequence(each, analysis)}") for each in shown)
    if len(shown) < len(analysis.differences):
        yield f"--full lists {len(analysis.differences) - len(shown):,} more, which weigh less."
    elif not shown:
        keys = [key for assessment in analysis.ranked for key in assessment.profile.readings]
        if len(keys) == len(set(keys)):
            yield "None can be told: no two of the models ran the same test."
        else:
            yield "None: the leading models score alike on the tests that they share."


def _gap(difference: ScoreGap) -> str:
    chance = "" if difference.is_beyond_chance else ", which may be chance"
    return (
        f"On {difference.better.metric.key}, {difference.ahead.name} has {with_items(difference.better)} and "
        f"{difference.behind.name} {with_items(difference.worse)}{chance}."
    )


def consequence(difference: ScoreGap, analysis: ProfileAnalysis) -> str:
    """What to do about a difference, in a sentence or two."""
    ahead, behind, better, worse = difference.ahead, difference.behind, difference.better, difference.worse
    if better.origin and worse.origin and not same_setup(better, worse):
        setups = f"{better.origin.setup}; {worse.origin.setup}"
        return f"The setups differ ({setups}), so run both the same way before you act on it."
    if difference.rules_out:
        return f"That rules {behind.name} out as the {listed(map(role_title, difference.rules_out), 'or')}."
    duty = duty_of(better.metric) or "such work"
    advice = analysis.by_name[behind.name].advice
    needs = [s.description for s in advice.supports if s.metric == better.metric.key] if advice else []
    if better.weak:
        return f"Neither is good enough for {duty}; if one must do it, take {ahead.name}."
    if needs:
        return f"Use {ahead.name} for {duty}; the other would need {listed(needs)}."
    if worse.weak:
        return f"Use {ahead.name} for {duty}; the other is not good enough."
    return f"Prefer {ahead.name} for {duty}, though both are good enough."
