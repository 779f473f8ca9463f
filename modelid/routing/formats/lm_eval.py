"""Read the results of lm-evaluation-harness: 0.4, 0.3, and the first Open LLM Leaderboard's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from modelid.fields import format_params
from modelid.routing.formats.tasks import HarnessRun, Score, TaskResults, blank_profile
from modelid.routing.profiles.model_names import ModelName, parse_checkpoint, parse_name
from modelid.routing.profiles.profile import Doubt, Profile, parse_date
from modelid.routing.profiles.size import stated_size_of
from modelid.routing.section import Section
from modelid.routing.spellings import as_number
from modelid.support.user_files import shown

# In the harness's own order: an adapter comes with the `pretrained` model that it changes.
_NAME_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")
# No other argument is kept, as they may hold a key or a server's address.
_KEPT_ARGUMENTS = (
    *_NAME_ARGUMENTS,
    "revision",
    "dtype",
    "gguf_file",
    "quantization",
    "load_in_4bit",
    "load_in_8bit",
)
_NOT_SCORES = ("alias", "name", "samples", "sample_len", "sample_count")
# A name may leave out the embeddings, or a vision tower.
_LARGEST_SIZE_RATIO = 2.2


def is_lm_eval(root: Section) -> bool:
    results = root.values.get("results")
    marks = {"versions", "config", "configs", "config_general", "n-shot", "model_name"}
    return isinstance(results, dict) and not marks.isdisjoint(root.values)


def read_lm_eval(root: Section) -> HarnessRun:
    notes: list[str] = []
    config = root.section("config_general" if "config_general" in root.values else "config")
    tasks = list(_tasks(root, config, notes))
    return HarnessRun(replace(_model(root, config), notes=tuple(notes)), tasks)


def _arguments(config: Section) -> dict[str, str]:
    given = config.values.get("model_args")
    pairs = (
        given.items()
        if isinstance(given, dict)
        else (p.split("=", 1) for p in str(given).split(",") if "=" in p)
    )
    return {
        key.strip(): str(value).strip() for key, value in pairs if key.strip() in _KEPT_ARGUMENTS and value
    }


def _model(root: Section, config: Section) -> Profile:
    arguments = _arguments(config)
    names = [arguments.get(key) for key in _NAME_ARGUMENTS]
    # Where its arguments name no model, the harness makes up a random `model_name`.
    names += [
        config.values.get("model_name"),
        None if config.values.get("model_args") else root.values.get("model_name"),
    ]
    # 0.4 has one backend for all of these.
    backend = re.sub("^hf-(causal|seq2seq).*", "hf", str(config.values.get("model") or ""))
    name = next((name.strip() for name in names if isinstance(name, str) and name.strip()), None)
    if name is None or backend == "dummy":
        text = "Its file does not say which model ran, so it is named for the file and merged with no other."
        profile = blank_profile(root.path, "lm-eval", str(root.path), ModelName("", str(root.path), ""))
        return replace(profile, doubts=(Doubt(text, of_identity=True),))

    identity = _identity(name, arguments, config)
    params = as_number(config.values.get("model_num_parameters"))
    params = params if params and params > 0 and not identity.quantization else None
    commit = config.values.get("model_sha")
    joined = ",".join(f"{key}={value}" for key, value in arguments.items())
    return replace(
        blank_profile(root.path, "lm-eval", name, identity),
        date=parse_date(root.values.get("date")),
        stated_size=format_params(params) if params and not stated_size_of(name) else None,
        commit=commit if isinstance(commit, str) and commit else None,
        launch=("--model", backend, "--model_args", joined) if backend and joined else (),
        doubts=tuple(_size_doubts(name, params)),
    )


def _identity(name: str, arguments: Mapping[str, str], config: Section) -> ModelName:
    identity = parse_checkpoint(name)
    quantizations = [
        parse_name(arguments.get("gguf_file", "")).quantization,
        *(f"{bits}bit" for bits in (4, 8) if arguments.get(f"load_in_{bits}bit", "").lower() == "true"),
        identity.quantization,
        arguments.get("quantization", "").lower().replace("none", ""),
    ]
    revision = arguments.get("revision") or config.values.get("model_revision") or "main"
    return identity._replace(
        quantization=next(filter(None, quantizations), ""),
        version=identity.version + ("" if revision == "main" else str(revision).lower()),
    )


def _size_doubts(name: str, params: float | None) -> Iterator[Doubt]:
    named = stated_size_of(name)
    if named and params and not 1 / _LARGEST_SIZE_RATIO < params / named.params < _LARGEST_SIZE_RATIO:
        cause = "another model, or packed weights," if params < named.params else "another model"
        text = (
            f"Its name says {named}, but the harness counted {format_params(params)} parameters: {cause} ran."
        )
        yield Doubt(text, of_identity=True)


def _tasks(root: Section, config: Section, notes: list[str]) -> Iterator[TaskResults]:
    results, sizes = root.section("results"), root.section("n-samples")
    below = _subtasks(root)
    limit = config.number("limit", 0, 1e12, "a number of items, or a share")
    for key in results.values:
        # The first Open LLM Leaderboard writes "harness|arc:challenge|25", and "all" for their mean.
        spelled = re.fullmatch(r"\w+\|(.+)\|(\d+)", key)
        if key == "all":
            continue
        leaves = sorted(name for name in below.get(key, ()) if not below.get(name)) or [key]
        ran, whole = (
            sum(sizes.section(leaf).count(size) or 0 for leaf in leaves) for size in ("effective", "original")
        )
        shots = (
            spelled[2]
            if spelled
            else root.section("n-shot").values.get(leaves[0], config.values.get("num_fewshot"))
        )
        settings = [] if (number := as_number(shots)) is None else [f"{number:g}-shot"]
        yield TaskResults(
            spelled[1].replace(":", "_") if spelled else key.strip(),
            _scores(results.section(key), notes),
            ran or None,
            whole or None,
            (*settings, *(["chat template"] if root.values.get("chat_template") else [])),
            below.get(key, frozenset()),
            limit=limit,
        )


def _subtasks(root: Section) -> dict[str, frozenset[str]]:
    """By a group's name, all the tasks and groups below it."""
    stated = root.section("group_subtasks")
    children: dict[str, Any] = dict(stated.values)
    for group, names in children.items():
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise stated.error(group, "a list of names")
    # Before 0.4.2 only their names show which tasks are a group's.
    for group in root.section("groups").values.keys() - children.keys():
        children[group] = [name for name in root.values["results"] if name.startswith(f"{group}_")]
    below = {}
    for group in children:
        found, pending = set[str](), list(children[group])
        while pending:
            if (name := pending.pop()) not in found and name != group:
                found.add(name)
                pending += children.get(name, ())
        below[group] = frozenset(found)
    return below


def _scores(task: Section, notes: list[str]) -> dict[str, Score]:
    """A task's scores. Of one that has several filters, the plain name gives the most lenient one's."""
    scores: dict[str, Score] = {}
    for key, value in task.values.items():
        name, comma, answer_filter = key.strip().partition(",")
        if not name or name in _NOT_SCORES or name.endswith("_stderr") or isinstance(value, dict | list):
            continue
        if (number := as_number(value)) is None:
            # NaN and Infinity are floats.
            if not (value is None or isinstance(value, float) or task.is_blank(key)):
                raise task.error(key, "a number")
            notes.append(f"{task.place}{key} is {shown(value)}, and counts as missing")
            continue
        stderr = as_number(task.values.get(f"{name}_stderr{comma}{answer_filter}"))
        score = Score(name if answer_filter in ("", "none") else key.strip(), number, stderr)
        # A strict filter scores a chat model's right answer 0 for its wording.
        if name not in scores or answer_filter.startswith("flexible"):
            scores[name] = score
        scores[key.strip()] = score
    return scores
