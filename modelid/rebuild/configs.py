"""The config of a trace's model: from its shapes, or else that of the one checkpoint that fits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import NamedTuple

from modelid.catalog import Checkpoint
from modelid.catalog.configs.buildable import Values, buildable_types
from modelid.errors import ModelIdError
from modelid.match.fits import Match
from modelid.match.markers import find_markers
from modelid.rebuild.check import first_few
from modelid.rebuild.checkpoints import are_twins, checkpoint_target, has_the_weights, stated_by
from modelid.rebuild.choice import ChosenConfig, choose_config
from modelid.rebuild.habits import checkpoint_habits, traced_habits
from modelid.rebuild.target import Target
from modelid.rebuild.traced import traced_target
from modelid.report.result import Identification
from modelid.sizes.description import Description
from modelid.support.text import listed

# What a name is worth beside the habits. A checkpoint's shapes may be another model's too.
_MODULE_NAME, _CHECKPOINT_NAME = 100.0, 3.0


class FoundConfig(NamedTuple):
    """A config, with what it takes from elsewhere than the trace, in sentences."""

    choice: ChosenConfig
    notes: list[str]


def find_config(description: Description, match: Match, identified: Identification) -> FoundConfig:
    """The config of the described model.

    Raises `ModelIdError` with the cause, where no config is known to be right.
    """
    if not description.structure.shows_weights:
        fits = [fit for fit in match.fits if fit.checkpoint.public_name in identified.candidates]
        alike = [fit.checkpoint for fit in (*fits, *match.look_alikes(fits[0]))] if fits else []
        return _without_shapes(description, alike)
    entries = [fit.checkpoint for fit in match.contenders if has_the_weights(fit, description)]
    alike = entries or [fit.checkpoint for fit in match.contenders if fit.has_same_shapes]
    try:
        target = traced_target(description, identified.run.lora_rank)
        if identified.geometry.layers != len(target.blocks):
            raise ModelIdError("the trace may show only some of the layers, so the depth is not established")
        return _of_trace(description, target, entries, _named(description, alike))
    except ModelIdError:
        with suppress(ModelIdError):
            # Without counts, a model of any depth has a checkpoint's shapes.
            if entries and are_twins(entries) and description.structure.trace.has_counts:
                return _of_checkpoint(description, entries, "the trace shows only some of the sizes")
        raise


def _of_trace(
    description: Description, target: Target, entries: Sequence[Checkpoint], named: dict[str, float]
) -> FoundConfig:
    """The config that is worked out from the trace's own shapes.

    `entries` are the checkpoints that have the trace's weights.
    """
    stated, shown, habits = (
        stated_by(entries),
        _tying(description, target),
        traced_habits(description, target),
    )
    if target.ranks > 1 and target.kv_heads == 1 and "num_key_value_heads" not in stated:
        raise ModelIdError("each rank has one KV head, which may be a copy, so their number is unknown")
    if entries and not habits.biases:
        habits = replace(habits, biases=checkpoint_habits(entries[0]).biases)
    # Else fused projections may be the model's own, and a type that keeps them apart would be another model.
    may_be_fused = bool(entries) or description.ops.has("kv_cache")
    choice = choose_config(target, habits, stated | shown, named, may_be_fused=may_be_fused)
    if target.hides_tables and not choice.checked.model.gated_mlp:
        # Models with gates rotate their positions; many of the others look them up.
        raise ModelIdError("the trace does not show the lookups, so the model may have a table of positions")
    own, notes = choice.buildable, list(_notes_on(description, target, stated))
    if own.marker not in named:
        notes.append(f"{own.type} is chosen by what the blocks do; other types may do the same")
    lent = stated.keys() - shown.keys() - {"vocab_size", "num_key_value_heads"}
    if taken := [key for key, name in own.spellings.items() if name in lent]:
        notes.append(f"taken from {_names(entries)}, with the same weights: {listed(taken)}")
    return FoundConfig(choice, notes)


def _notes_on(description: Description, target: Target, stated: Values) -> Iterator[str]:
    if target.ranks > 1:
        yield f"the trace is one of {target.ranks} ranks; the config is the whole model's"
    if (target.ranks > 1 or description.ops.has("kv_cache")) and "vocab_size" not in stated:
        yield "vocab_size may include the rows that the runtime padded it with"
    if target.adapter_rank:
        yield f"the LoRA adapters of rank {target.adapter_rank} are left out"
    if description.structure.may_go_on and not stated:
        yield "the trace ends without a head; if the recording was cut there, the model has more layers"


def _without_shapes(description: Description, entries: Sequence[Checkpoint]) -> FoundConfig:
    why, advice = "the trace has no shapes", "record it with record_shapes=True"
    if not (entries and description.structure.depth):
        raise ModelIdError(f"{why}, and no checkpoint is known to fit it; {advice}")
    if not are_twins(entries):
        raise ModelIdError(f"{why}, and it fits {_names(entries)} alike; {advice}")
    return _of_checkpoint(description, entries, why)


def _of_checkpoint(description: Description, entries: Sequence[Checkpoint], why: str) -> FoundConfig:
    """The config of the checkpoint that fits, where the trace shows too little. `entries` are twins."""
    entry, name = entries[0], _names(entries)
    named = {marker: worth * _MODULE_NAME for marker, worth in _named(description, entries).items()}
    try:
        target, habits = checkpoint_target(entry), checkpoint_habits(entry)
        choice = choose_config(target, habits, stated_by(entries), named, may_be_fused=True)
    except ModelIdError as error:
        raise ModelIdError(f"{why}; {name} fits it, but {error}") from error
    own, part = choice.buildable, "the language model of " if entry.text_weights else ""
    notes = [f"{why}, so this is the config of {part}{name}, the only checkpoint that fits"]
    if own.marker not in entry.markers:
        # Only their matrices are known of its blocks, which is enough where all are built much alike.
        if not (entry.gated_mlp and "CausalLM" in own.tasks):
            raise ModelIdError(f"{why}; {name} fits it, but modelid cannot write its model_type")
        notes.append(f"{own.type} has its matrices, and stands in for its own type")
    return FoundConfig(choice, notes)


def _tying(description: Description, target: Target) -> Values:
    """Whether the head is the token table, where gradients show it."""
    sizes, ops, table = description.sizes, description.ops, (target.vocab or 0, target.hidden)
    if sizes.params_range or not (sizes.has_head and ops.gradients[table]) or target.ranks > 1:
        return {}
    untied = sum(prod(shape) * uses for (_, shape), uses in target.weights.items())
    return {"tie_word_embeddings": sizes.params < untied - prod(table) / 2}


def _named(description: Description, entries: Sequence[Checkpoint]) -> dict[str, float]:
    """By how much each type is preferred. A checkpoint's first marker is its own."""
    markers, named = {own.marker for own in buildable_types()}, dict[str, float]()
    for rank, entry in enumerate(entries):
        # A type's name starts those of its descendants, as Qwen2's does Qwen2-VL's.
        forebears = sorted(filter("".join(entry.markers[:1]).startswith, markers), reverse=True)
        for place, marker in enumerate(dict.fromkeys([*entry.markers, *forebears])):
            named.setdefault(marker, _CHECKPOINT_NAME / (1 + place) / (1 + rank / 100))
    mentions = find_markers(description.structure.trace, markers)
    return named | {marker: _MODULE_NAME / (1 + place) for place, marker in enumerate(mentions)}


def _names(entries: Sequence[Checkpoint]) -> str:
    names = list(dict.fromkeys(entry.public_name or entry.name for entry in entries))
    return names[0] if are_twins(entries) else first_few(names)
