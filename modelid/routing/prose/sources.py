"""What was left out, which runs were merged, and what the profiles' authors wrote in them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.profiles.profile import Profile, Uncounted
from modelid.routing.prose.document import Block, Heading, Item
from modelid.routing.wording import decimal, some_of
from modelid.support.text import counted, listed

_MOST_SHOWN = 8


def uncounted_section(analysis: ProfileAnalysis, full: bool) -> Iterator[Block]:
    lines = [
        f"{a.profile.name} is {a.left_out}."
        for a in analysis.assessments
        if a.left_out and not a.profile.uncounted
    ]
    lines += [line for a in analysis.assessments for line in _uncounted(a.profile, full)]
    lines += [f"Not read: {error}" for error in analysis.errors]
    if lines:
        yield Heading("Not counted")
    shown = lines if full else lines[:_MOST_SHOWN]
    yield from map(Item, shown)
    if len(shown) < len(lines):
        yield f"--full lists {len(lines) - len(shown):,} more."


def _uncounted(profile: Profile, full: bool) -> Iterator[str]:
    if thin := [_result(u) for u in profile.uncounted if u.reason == "too few items"]:
        yield f"Too few items were run to judge {profile.name} on {listed(thin)}."
    if unmapped := [u for u in profile.uncounted if u.reason == "unmapped"]:
        # A few get their scores; of many, the names are enough.
        tasks = listed(map(_result, unmapped)) if full or len(unmapped) <= 4 else _families(unmapped)
        yield f"No metric maps these tasks of {profile.name}: {tasks}."


def _families(results: Sequence[Uncounted]) -> str:
    """The tasks' names, where three or more that begin alike stand as one, such as `blimp_* (67 tasks)`."""
    families = defaultdict(list)
    for result in results:
        families[re.split("(?<=[-_])", result.task)[0]].append(result.task)
    names = []
    for start, tasks in families.items():
        names += [f"{start}* ({len(tasks):,} tasks)"] if len(tasks) > 2 else tasks
    return some_of(sorted(names), 20)


def _result(result: Uncounted) -> str:
    figure = f"{result.score} {decimal(result.value)}".strip()
    if result.items and result.origin.whole > result.items:
        return f"{result.task} ({figure} on {result.items:,} of {counted(result.origin.whole, 'item')})"
    items = f" on {counted(result.items, 'item')}" if result.items else ""
    return f"{result.task} ({figure}{items})"


def merged_section(analysis: ProfileAnalysis, detailed: bool) -> Iterator[Block]:
    """Where each merged score comes from. A comparison shows only the runs that had different names."""
    merged = [a.profile for a in analysis.assessments if a.profile.module_files]
    if not detailed:
        merged = [p for p in merged if len({run.model_id for run in p.runs}) > 1][:_MOST_SHOWN]
    if merged:
        yield Heading("Merged runs")
        yield from (Item(f"{profile.name}: {'; '.join(_contributions(profile))}.") for profile in merged)


def _contributions(profile: Profile) -> Iterator[str]:
    for run in profile.runs:
        modules = [module for module, path in profile.module_files.items() if path == run.path]
        alias = "" if profile.model_id.startswith(run.model_id) else f" (as {run.model_id})"
        yield f"{some_of(modules or ['nothing'])} from {run.path}{alias}"


def notes_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    if noted := [a.profile for a in analysis.assessments if a.profile.remarks]:
        yield Heading("The profiles' own notes")
        yield "These are quoted as their authors wrote them, and count for nothing in the scores."
    for profile in noted:
        yield Heading(profile.name, 2)
        yield from (Item(f"{key}: {text}") for key, text in profile.remarks)
