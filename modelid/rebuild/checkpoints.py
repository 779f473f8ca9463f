"""Which checkpoints have a trace's weights, and what they tell of a config."""

from collections.abc import Iterator, Sequence

from modelid.catalog import Checkpoint, Layer
from modelid.catalog.configs.buildable import Values
from modelid.catalog.serving import head_dim
from modelid.errors import ModelIdError
from modelid.match.fits import CheckpointMatch
from modelid.rebuild.check import views
from modelid.rebuild.target import Target, WeightUses, block_kind, weight_uses
from modelid.rebuild.traced import pass_weights, splits_experts
from modelid.sizes.description import Description


def checkpoint_target(entry: Checkpoint) -> Target:
    """The target that a catalogue entry sets; for one with encoders, its language model's."""
    if not (entry.hidden and entry.layers):
        raise ModelIdError("the catalogue does not have its layers")
    if entry.domain == "Vision":
        raise ModelIdError("the catalogue does not have the size of its images")
    stack = entry.stack or (Layer("full", "dense"),) * entry.layers
    return Target(
        weights=weight_uses(entry.text_weights or entry.weights),
        blocks=tuple(map(block_kind, stack)),
        hidden=entry.hidden,
        params=entry.params,
        heads=entry.heads,
        kv_heads=entry.kv_heads or entry.heads,
        head_dim=head_dim(entry),
        vocab=entry.vocab,
        experts=entry.experts,
        top_k=entry.top_k,
        expert_ffn=entry.expert_ffn,
        dense_widths=(entry.ffn,) if entry.ffn else (),
        decoding=sum(bool(layer.cross_width) for layer in stack),
        states=frozenset(layer.state for layer in stack if layer.state),
    )


def has_the_weights(fit: CheckpointMatch, description: Description) -> bool:
    """Whether each of the trace's weights is the checkpoint's, and is used as often. Some may not show."""
    entry, sizes, ops = fit.checkpoint, description.sizes, description.ops
    if description.structure.gap or not (fit.explained > 0.9 and fit.recall > 0.5 and entry.hidden):
        return False
    # Latent attention decodes with other heads than it has.
    heads = None if entry.kv_lora_rank else sizes.heads and sizes.heads * fit.ranks * ops.dtensor_degree
    if sizes.top_k not in (None, entry.top_k) or heads not in (None, entry.heads):
        return False
    seen = pass_weights(description)
    held = (weights for _, weights in views(entry, fit.ranks, splits_experts(description), may_be_fused=True))
    if not ops.counted:
        return fit.has_same_shapes and any(seen.keys() <= weights.keys() for weights in held)
    return any(_are_as_often(seen, weights) for weights in held)


def _are_as_often(seen: WeightUses, held: WeightUses) -> bool:
    """Whether each weight that was seen is used as often as the checkpoint uses it.

    A pooler that did not run takes one use from the square matrices.
    """
    return all(
        held[kind, shape] - uses in ((0, 1) if shape[0] == shape[-1] else (0,))
        for (kind, shape), uses in seen.items()
    )


def are_twins(entries: Sequence[Checkpoint]) -> bool:
    """Whether they are one model to a trace, as a model and its fine-tuning are."""
    return len({(e.text_weights or e.weights, e.layers, e.heads, e.top_k) for e in entries}) == 1


def stated_by(entries: Sequence[Checkpoint]) -> Values:
    """What the checkpoints agree on, of the values that a trace hides or that ranks blur."""
    stated = [dict(_hidden_values(entry)) for entry in entries]
    first = stated[0] if stated else {}
    return {key: value for key, value in first.items() if all(own.get(key) == value for own in stated)}


def _hidden_values(entry: Checkpoint) -> Iterator[tuple[str, object]]:
    sizes = {"vocab_size": entry.vocab, "num_key_value_heads": entry.kv_heads}
    # A table of positions shows its own length.
    has_positions = sum(weight.kind == "embedding" for weight in entry.text_weights or entry.weights) > 1
    sizes["max_position_embeddings"] = None if has_positions else entry.context
    yield from ((key, size) for key, size in sizes.items() if size)
    if entry.tied_head is not None:
        yield "tie_word_embeddings", entry.tied_head
    if windows := [layer.window for layer in entry.stack if layer.window]:
        yield "sliding_window", min(windows)
        yield "window_types", [f"{'sliding' if layer.window else 'full'}_attention" for layer in entry.stack]
    if entry.stack:
        # For a type that has a window unless a null switches it off.
        yield "window_or_null", min(windows, default=None)
