"""Propose the sizes of attention, and of the blocks that stand in for it, from their matrices."""

from collections.abc import Iterator
from itertools import product

from modelid.catalog.configs.buildable import Values
from modelid.rebuild.target import Target

_ROTARY_DIM = 64


def attention_sizes(target: Target) -> Iterator[Values]:
    """Each set of config values that may describe the target's attention, the likeliest first."""
    if not any(mixer in ("full", "parallel") for mixer, _ in target.blocks):
        yield {}
    elif target.heads and target.head_dim:
        heads = target.heads * target.ranks
        for latent in sorted(
            _latent_sizes(target, target.heads),
            key=lambda own: own["qk_nope_head_dim"] + own["qk_rope_head_dim"] != target.head_dim,
        ):
            yield {"num_attention_heads": heads, "num_key_value_heads": heads} | latent
        # Keys that are repeated for each head leave their number to the matrices.
        fitting = [n for n in range(1, target.heads + 1) if target.heads % n == 0]
        for kv_heads in sorted(fitting, key=lambda n: n != target.kv_heads):
            if kv_heads != target.kv_heads and kv_heads * target.head_dim not in _projected(target):
                continue
            sizes = {"num_attention_heads": heads, "num_key_value_heads": kv_heads * target.ranks}
            # No weight shows how much of a head GPT-J rotates, but its default may be wider than a head.
            sizes["width_per_head"] = target.hidden // heads
            yield sizes | {"head_dim": target.head_dim, "rotary_dim": min(target.head_dim, _ROTARY_DIM)}


def _latent_sizes(target: Target, heads: int) -> Iterator[Values]:
    """The sizes of latent attention that fit the target's matrices.

    A latent is expanded to each head's key and value; the key's rotated part is projected beside it.
    """
    hidden = target.hidden
    per_head = [(outputs // heads, inputs) for outputs, inputs in target.linears if outputs % heads == 0]
    for (query_dim, query_rank), (expanded, rank) in product(per_head, repeat=2):
        # A server projects both latents with one matrix.
        for rotated in (w - rank - fused for w in _projected(target) for fused in (0, query_rank)):
            value_dim = expanded - (query_dim - rotated)
            is_latent = (
                rank != hidden and 0 < rotated < query_dim and target.head_dim in (query_dim, value_dim)
            )
            if is_latent and (hidden, heads * value_dim) in target.linears:
                sizes = {
                    "q_lora_rank": None if query_rank == hidden else query_rank,
                    "kv_lora_rank": rank,
                    "qk_nope_head_dim": query_dim - rotated,
                    "qk_rope_head_dim": rotated,
                    "v_head_dim": value_dim,
                }
                yield from (sizes | indexer for indexer in ({}, *_indexer_sizes(target, query_rank)))


def _indexer_sizes(target: Target, query_rank: int) -> Iterator[Values]:
    """The heads and the head size of an indexer that fit the target's matrices.

    An indexer has a weight for each of its heads, and one key that is at least as wide.
    """
    for heads, size in product(_projected(target), repeat=2):
        if heads <= size and (heads * size, query_rank) in target.linears:
            yield {"index_n_heads": heads, "index_head_dim": size}


def recurrence_sizes(target: Target) -> Iterator[Values]:
    """Each set of config values that may describe the target's recurrent or convolving mixers."""
    mixers = {mixer for mixer, _ in target.blocks} - {"full", None}
    filters = [shape for shape in target.shapes("conv") if len(shape) == 3 and shape[1] == 1]
    if not (mixers and filters):
        yield {}
    for channels, _, kernel in filters:
        if "conv" in mixers:
            yield {"conv_L_cache": kernel}
        elif "recurrent" in mixers:
            yield {"lru_width": channels, "conv_kernel": kernel}
        elif "linear" in mixers:
            yield from _delta_sizes(target, channels, kernel)
        elif mixers:
            for sizes in (*_mamba_sizes(target, channels), *_mamba2_sizes(target, channels, kernel)):
                expand, rest = divmod(sizes["mamba_d_ssm"], target.hidden)
                yield sizes | {"conv_kernel": kernel} | ({} if rest else {"expand": expand})


def _delta_sizes(target: Target, channels: int, kernel: int) -> Iterator[Values]:
    """The sizes of a gated delta rule that fit the target's matrices.

    The convolution reads queries, keys and values, and each value head has two gates.
    """
    gates = dict.fromkeys(n for width in _projected(target) for n in (width, width // 2) if n)
    for values, heads in product(_returned(target), gates):
        keys = (channels - values) // 2
        if keys <= 0 or values % heads or values // heads < heads // 16 + 2:
            continue
        for size in _state_sizes(target, keys, (heads, values // heads), channels * kernel):
            yield {
                "linear_num_key_heads": keys // size,
                "linear_key_head_dim": size,
                "linear_num_value_heads": heads,
                "linear_value_head_dim": values // heads,
                "conv_kernel": kernel,
            }


def _mamba_sizes(target: Target, inner: int) -> Iterator[Values]:
    """The sizes of a Mamba mixer that fit the target's matrices.

    One matrix gives the step's low rank and two states' worth, and another widens the step.
    """
    ranks = [inputs for outputs, inputs in target.linears if outputs == inner]
    selected = [outputs for outputs, inputs in target.linears if inputs == inner and outputs != target.hidden]
    for rank, outputs in product(ranks, selected):
        if outputs > rank:
            yield {"mamba_d_ssm": inner, "time_step_rank": rank, "state_size": (outputs - rank) // 2}


def _mamba2_sizes(target: Target, channels: int, kernel: int) -> Iterator[Values]:
    """The sizes of a Mamba-2 mixer that fit the target's matrices.

    One matrix gives the gate, the convolution's channels and a step for each head.
    """
    for inner, width in product(_returned(target), _projected(target)):
        heads, states = width - inner - channels, (channels - inner) // 2
        if heads <= 0 or states <= 0 or inner % heads:
            continue
        for size in _state_sizes(target, states, (heads, inner // heads), channels * kernel):
            sizes = {"mamba_d_ssm": inner, "mamba_num_heads": heads, "mamba_head_dim": inner // heads}
            yield sizes | {"state_size": size, "n_groups": states // size}


def _state_sizes(target: Target, width: int, heads: tuple[int, int], filtered: int) -> list[int]:
    """What the size of a group may be, where a `width` is shared out to groups of these `heads`.

    No weight shows it. An activation's shape does, and so does the size of a checkpoint's state.
    """
    stored = ((state - filtered) // (heads[0] * heads[1]) for state in target.states)
    shapes = {*target.head_shapes, *((width // size, size) for size in stored if size > 0)}
    fitting = [own for own in shapes if own[0] * own[1] == width and heads[0] % own[0] == 0]
    # The values have the heads' own shape, so any other is the groups'.
    return [size for _, size in sorted(fitting, key=lambda own: (own == heads, own))]


def _projected(target: Target) -> list[int]:
    return [outputs for outputs, inputs in target.linears if inputs == target.hidden]


def _returned(target: Target) -> list[int]:
    return [inputs for outputs, inputs in target.linears if outputs == target.hidden]
