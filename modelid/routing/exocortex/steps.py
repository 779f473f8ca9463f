"""The next steps for Exocortex's profiles: what to re-run, and what to set."""

import json
from collections.abc import Iterator, Sequence

from modelid.routing.exocortex.advice import Advice
from modelid.routing.exocortex.anomalies import is_same_model, silent_modules
from modelid.routing.exocortex.metrics import CORE_MODULES
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.exocortex.reruns import Reruns
from modelid.routing.prose.document import Item
from modelid.routing.wording import cited
from modelid.support.text import listed

# Exocortex's fallback settings, which belong to no model.
_FALLBACK_ID = "default"
_THINKING_TEST = (
    "Thinking tokens may leak into the JSON or use up the reply. The runner has no flag for them, so turn "
    "thinking off in the server (Qwen3's enable_thinking, or the lowest reasoning effort) and re-run. If the "
    "scores do not rise, look at the model's tool format."
)


def runner_steps(advised: Sequence[Advice], baseline: RunnerProfile | None) -> list[Item]:
    """The steps in order: re-runs first, as they may overturn the scores that the settings rest on."""
    reruns = Reruns()
    measured = [advice for advice in advised if advice.profile.readings]
    measured.sort(key=lambda advice: not (advice.runtime and advice.runtime.problems))
    return [
        *(step for advice in measured for step in _confirm(advice, reruns)),
        *_test_thinking(measured, reruns),
        *(step for advice in measured for step in _complete(advice, baseline, reruns)),
        *_measure(advised, reruns),
        *(step for advice in measured for step in _change_settings(advice)),
    ]


def _doubted_modules(advice: Advice) -> list[str]:
    modules = advice.profile.modules
    if advice.runtime and advice.runtime.problems:
        return modules
    surprising = {anomaly.module for anomaly in advice.anomalies} - set(advice.reproduced)
    return [module for module in modules if module in surprising]


def _confirm(advice: Advice, reruns: Reruns) -> Iterator[Item]:
    name, check = advice.profile.name, advice.runtime
    if not (modules := _doubted_modules(advice)):
        return
    if check and check.problems:
        text = f"Re-run {name} with no other model loaded: the runtime check casts doubt on its scores."
    else:
        text = f"Re-run {name} unchanged before any redesign: its {listed(modules)} scores are surprising."
    yield Item(text, reruns.commands(advice, modules, "repeat", compare=True))


def _test_thinking(measured: Sequence[Advice], reruns: Reruns) -> Iterator[Item]:
    cases: list[str] = []
    commands: list[str] = []
    for advice in measured:
        profile = advice.profile
        if weak := [reading for reading in profile.readings_of("tool_reliability") if reading.weak]:
            cases.append(f"{profile.name} ({cited(min(weak, key=lambda r: (-r.items, r.merit)))})")
            modules = list(dict.fromkeys(["tool_reliability", *silent_modules(profile)]))
            commands += reruns.commands(advice, modules, "no-thinking", compare=True)
    if cases:
        yield Item(f"Test why tool scores are weak for {listed(cases)}. {_THINKING_TEST}", tuple(commands))


def _complete(advice: Advice, baseline: RunnerProfile | None, reruns: Reruns) -> Iterator[Item]:
    profile = advice.profile
    # A re-run of a few modules is not short of those that its baseline holds.
    known = baseline.modules if baseline and is_same_model(profile, baseline) else []
    if missing := [module for module in profile.missing_modules if module not in known]:
        text = (
            f"Run the missing {listed(missing)} for {profile.name}, and pass both profiles: they are merged."
        )
        yield Item(text, reruns.commands(advice, missing, "missing"))


def _measure(advised: Sequence[Advice], reruns: Reruns) -> Iterator[Item]:
    waiting = [a for a in advised if a.profile.unmeasured and a.profile.model_id != _FALLBACK_ID]
    if waiting:
        commands = [command for a in waiting for command in reruns.commands(a, CORE_MODULES, "full")]
        names = listed(a.profile.name for a in waiting)
        yield Item(f"Measure {names}: no role can rest on an empty or estimated profile.", tuple(commands))


def _change_settings(advice: Advice) -> Iterator[Item]:
    doubted = _doubted_modules(advice)
    now: list[str] = []
    later: list[str] = []
    for support in advice.supports:
        changes = [
            f"{s.key} to {_spelled(s.value)} (now {_spelled(s.current)})"
            for s in support.settings
            if s.changes
        ]
        if changes:
            (later if support.module in doubted else now).append(f"{listed(changes)}, for {support.reason}")
    sentences = [f"Settings of {advice.profile.name}, in {advice.profile.path}."]
    if now:
        sentences.append(f"Set {'; set '.join(now)}.")
    if later:
        sentences.append(f"Once the re-run confirms the scores, set {'; set '.join(later)}.")
    if now or later:
        yield Item(" ".join(sentences))


def _spelled(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
