"""Make one profile of all the runs of one model, whichever harnesses made them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from statistics import fmean

from modelid.routing.exocortex.anomalies import never_answered
from modelid.routing.exocortex.merging import merge_modules
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.profiles.model_names import ModelName
from modelid.routing.profiles.profile import Doubt, Profile
from modelid.routing.profiles.readings import Benchmark, Reading, effective_items, same_setup
from modelid.routing.scoring.uncertainty import beyond_chance
from modelid.routing.wording import with_items
from modelid.support.text import listed

# Sampling and batching move a score a little even on the same items.
_LEAST_SWING = 0.05


def merge_runs(profiles: Sequence[Profile], benchmarks: Iterable[Benchmark]) -> list[Profile]:
    """One profile for each model, in the order of their first files."""
    means = [benchmark for benchmark in benchmarks if benchmark.mean_of]
    merged = [_merged(runs) if len(runs) > 1 else runs[0] for runs in _by_model(profiles)]
    return _named_apart([_with_means(profile, means) for profile in merged])


def _by_model(profiles: Sequence[Profile]) -> Iterator[list[Profile]]:
    publishers = defaultdict(set)
    for name in (profile.identity for profile in profiles if profile.identity.publisher):
        publishers[name._replace(publisher="", mode="")].add(name.publisher)
    groups: dict[ModelName, list[Profile]] = defaultdict(list)
    for profile in profiles:
        name = profile.identity._replace(mode="")
        # Servers list a model with or without its publisher.
        if len(known := publishers[name._replace(publisher="")]) == 1:
            name = name._replace(publisher=min(known))
        groups[name].append(profile)
    for runs in groups.values():
        # BFCL's modes stay apart. Other harnesses' runs join the first, which is `fc` where there is one.
        modes = sorted({run.identity.mode for run in runs} - {""}) or [""]
        yield from ([run for run in runs if (run.identity.mode or modes[0]) == mode] for mode in modes)


def _named_apart(profiles: Sequence[Profile]) -> list[Profile]:
    """The profiles, where those that share an id are named for what tells them apart."""
    uses = Counter(profile.model_id for profile in profiles)

    def label(profile: Profile) -> str:
        return ", ".join(filter(None, profile.identity[2:]))

    labels = Counter((profile.model_id, label(profile)) for profile in profiles)
    named = []
    for profile in profiles:
        if uses[profile.model_id] > 1:
            own = label(profile) if labels[profile.model_id, label(profile)] == 1 else ""
            name = f"{profile.model_id} ({own or profile.path})"
            # The runner's commands need the id that the server knows.
            model_id = profile.model_id if isinstance(profile, RunnerProfile) else name
            profile = replace(profile, name=name, model_id=model_id)
        named.append(profile)
    return named


def _recency(profile: Profile) -> tuple[datetime, float, str]:
    """A sort key. A run without a date is older than any with one, and the files' times decide the rest."""
    modified = profile.path.stat().st_mtime if profile.path.is_file() else float("inf")
    return profile.date or datetime.min.replace(tzinfo=UTC), modified, str(profile.path)


def _merged(runs: Sequence[Profile]) -> Profile:
    runs = sorted(runs, key=_recency, reverse=True)
    others = [run for run in runs if not isinstance(run, RunnerProfile)]
    chosen = _best_readings(others)
    main = _main_run(runs, has_benchmarks=bool(chosen))
    counted = [run for run, _ in chosen.values()] or [main]
    uncounted = {u.task: u for run in reversed(others) for u in run.uncounted if u.task not in chosen}
    return replace(
        main,
        identity=main.identity._replace(mode=max(run.identity.mode for run in runs)),
        readings={**main.readings, **{key: reading for key, (_, reading) in chosen.items()}},
        stated_size=next((run.stated_size for run in (main, *runs) if run.stated_size), None),
        offer=next((run.offer for run in runs if run.offer), None),
        uncounted=tuple(uncounted.values()),
        doubts=(*_disagreements(others, chosen), *dict.fromkeys(d for run in counted for d in run.doubts)),
        runs=tuple(runs),
        module_files={
            **{
                reading.metric.module: main.file_of(reading.metric.module)
                for reading in main.readings.values()
            },
            **{key: run.path for key, (run, _) in chosen.items()},
        },
    )


def _main_run(runs: Sequence[Profile], has_benchmarks: bool) -> Profile:
    """The run that names the merged profile: Exocortex's, unless only the others are results."""
    own = [run for run in runs if isinstance(run, RunnerProfile)]
    others = [run for run in runs if not isinstance(run, RunnerProfile)]
    if own:
        runner = merge_modules(own)
        if not others or (runner.readings and not (has_benchmarks and never_answered(runner))):
            return runner
    results = [run for run in others if run.readings] or [run for run in others if run.uncounted] or others
    # A name that a harness ran is better than a leaderboard's label, or one with BFCL's mode.
    return min(results, key=lambda run: (run.harness == "BFCL leaderboard", run.harness == "BFCL"))


def _best_readings(runs: Sequence[Profile]) -> dict[str, tuple[Profile, Reading]]:
    """Each benchmark's reading and run: the newest, but a whole run and one's own files come first."""
    found = [(run, reading) for run in runs for reading in run.benchmark_readings]
    found.sort(key=lambda pair: (pair[1].is_cut_short, pair[0].harness == "BFCL leaderboard"))
    best: dict[str, tuple[Profile, Reading]] = {}
    for run, reading in found:
        best.setdefault(reading.metric.key, (run, reading))
    return best


def _disagreements(runs: Sequence[Profile], chosen: dict[str, tuple[Profile, Reading]]) -> Iterator[Doubt]:
    """Signs that runs under one name were of different models."""
    if len(commits := {run.commit: run.path for run in runs if run.commit}) > 1:
        which = listed(f"{commit[:8]} in {path}" for commit, path in commits.items())
        yield Doubt(f"Its files ran different commits of the weights: {which}.", of_identity=True)
    for run in runs:
        for reading in run.benchmark_readings:
            source, kept = chosen[reading.metric.key]
            comparable = same_setup(kept, reading) and not reading.is_cut_short
            if (
                comparable
                and abs(kept.value - reading.value) >= _LEAST_SWING
                and beyond_chance(kept, reading)
            ):
                text = (
                    f"Its runs disagree beyond chance, so they may be of different models or settings: "
                    f"{reading.metric.key} is {with_items(kept)} in {source.path}, which counts, and "
                    f"{with_items(reading)} in {run.path}."
                )
                yield Doubt(text, of_identity=True)
                break


def _with_means(profile: Profile, means: Sequence[Benchmark]) -> Profile:
    """The profile with each mean whose parts it has, so that BFCL's files compare with its leaderboard."""
    readings, files = dict(profile.readings), dict(profile.module_files)
    for mean in means:
        if all(key in readings for key in mean.mean_of):
            parts = [readings[key] for key in mean.mean_of]
            origins = [part.origin for part in parts if part.origin]
            origin = origins[0]._replace(tasks=tuple(task for o in origins for task in o.tasks), whole=0)
            items = effective_items([part.items for part in parts])
            readings[mean.key] = Reading(mean, fmean(part.value for part in parts), items, origin)
            if profile.runs:
                files[mean.key] = profile.file_of(parts[0].metric.module)
    return (
        profile if readings == profile.readings else replace(profile, readings=readings, module_files=files)
    )
