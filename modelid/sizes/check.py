"""Hold each measured size against the weights that it implies."""

from modelid.ops.canonical import CanonicalOps
from modelid.sizes.facts import Fact, Facts
from modelid.sizes.widths import Sizes, linears_in
from modelid.structure.model import MIXER, Gap, Structure

_WEIGHTS, _ATTENTION = "the weights' shapes", "the attention's shapes"


def checked_facts(structure: Structure, sizes: Sizes) -> tuple[Facts, tuple[str, ...]]:
    """The sizes that the weights bear out, and for those that they do not, why."""
    # A window into a backward pass has no network, and its matmuls' operands are no weights.
    if (structure.gap is Gap.WINDOW and not structure.networks) or not _has_one_width(structure, sizes):
        return {}, ()
    widths = {"hidden": sizes.hidden, "ffn": sizes.ffn, "vocab": sizes.vocab}
    if sizes.experts or sizes.hidden_experts:
        is_told_apart = structure.ops.of_kind("experts") or not sizes.hidden_experts
        widths |= {
            "ffn": sizes.expert_ffn if is_told_apart else None,
            "experts": sizes.experts,
            "top_k": sizes.top_k,
        }
    if structure.main.is_denoiser:
        del widths["vocab"]
    facts = {name: Fact.exactly(size, _WEIGHTS) for name, size in widths.items() if size}
    if not (attention := sizes.attention):
        return facts, ()
    if sizes.heads and not _heads_fit_a_projection(structure, sizes):
        doubt = f"{sizes.heads} heads of {attention.head_dim} fit no projection, so they are not given"
        return facts, (doubt,)
    # Latent attention's queries, values and cache all differ in width.
    heads = {
        "heads": sizes.heads,
        "kv_heads": sizes.kv_heads,
        "head_dim": not sizes.is_latent and attention.head_dim,
    }
    return facts | {name: Fact.exactly(size, _ATTENTION) for name, size in heads.items() if size}, ()


def is_convolutional(ops: CanonicalOps) -> bool:
    """Whether convolutions hold more weights than matrices do. One alone, before blocks, cuts patches."""
    if ops.attention and len(ops.of_kind("conv")) == 1:
        return False
    linear_size = sum(weight.size for weight in ops.weights if weight.kind in ("linear", "experts"))
    return linear_size < sum(conv.size for conv in ops.of_kind("conv"))


def _has_one_width(structure: Structure, sizes: Sizes) -> bool:
    """Whether there is one hidden width. A convolutional network has none, and stages have several."""
    main = structure.main
    ops = main.ops
    signs = (sizes.attention, sizes.experts, sizes.vocab, main.blocks, sizes.ffn and ops.has("layer_norm"))
    # The stream is both read and written.
    sides = [{w.shape[side] for w in ops.weights if w.kind in ("linear", "experts")} for side in (-1, -2)]
    is_stream = all(sizes.hidden in side for side in sides)
    return any(signs) and is_stream and not (is_convolutional(ops) or structure.is_staged)


def _heads_fit_a_projection(structure: Structure, sizes: Sizes) -> bool:
    """Whether a mixer's matrix writes or reads all the heads, alone or fused with the keys and values."""
    assert sizes.attention
    assert sizes.heads
    heads, head_dim = sizes.heads, sizes.attention.head_dim
    widths = {width for weight in linears_in(structure.main, MIXER) for width in weight.shape}
    fused = (heads + 2 * (sizes.kv_heads or heads)) * head_dim
    # Under context parallelism a rank attends with its share of the heads, and projects them all.
    shared_out = structure.ops.may_be_sharded or structure.ops.has("dtensor")
    return not widths or shared_out or sizes.is_latent or not widths.isdisjoint({heads * head_dim, fused})
