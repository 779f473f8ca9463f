"""Measure a model's sizes from the weights in each place of its structure."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import gcd

from msgspec import Struct

from modelid.ops.attention import attention_calls
from modelid.ops.calls import MOST_STEM_CHANNELS, AttentionCall, WeightCall
from modelid.ops.canonical import CanonicalOps
from modelid.ops.experts import INFERRED
from modelid.sizes.parallel import tensor_parallel, vocabulary_ranks
from modelid.structure.blocks import ATTENTION
from modelid.structure.layer import TALLEST_SIDE_TABLE
from modelid.structure.model import FEED_FORWARD, MIXER, OUTSIDE, STATE, Tower
from modelid.structure.placing import router_width, stream_width

_SMALLEST_VOCABULARY = 1000
# Latent attention decodes with wider "heads", which are its cache's rows and are often padded in number.
_WIDEST_HEAD = 512


class Sizes(Struct):
    """What one rank's shapes show. Heads, FFN and vocabulary are this rank's share.

    Attributes:
        ffn: The width of the dense feed-forward layers; `expert_ffn` is that of one routed expert.
        vocab_ranks: The ranks that share out the vocabulary: `tensor_parallel`, or 1 if each has all of it.
        passes: Forward passes in the weights' counts.
        params: All ranks' weights, each counted as often as one pass uses it (once, without counts).
        shows_passes: The trace holds a layer that runs once a pass, so passes and depth can be told apart.
        hidden_experts: A router was seen, but not the experts' weights.
        is_latent: Keys and values are expanded from a narrow latent.
        may_share_blocks: The blocks may all run one set of weights, and no gradient shows whether they do.
    """

    hidden: int | None = None
    ffn: int | None = None
    expert_ffn: int | None = None
    fused_gate: bool = False
    attention: AttentionCall | None = None
    heads: int | None = None
    kv_heads: int | None = None
    is_latent: bool = False
    vocab: int | None = None
    has_head: bool = False
    experts: int | None = None
    top_k: int | None = None
    hidden_experts: bool = False
    tensor_parallel: int = 1
    vocab_ranks: int = 1
    passes: int = 1
    shows_passes: bool = False
    layers: int | None = None
    params: int = 0
    params_range: tuple[int, int] | None = None
    active_params: int | None = None
    may_share_blocks: bool = False
    stem: WeightCall | None = None


def linears_in(tower: Tower, place: str) -> list[WeightCall]:
    return [weight for weight in tower.ops.of_kind("linear") if weight.shape in tower.places.get(place, ())]


def stem_of(ops: CanonicalOps) -> WeightCall | None:
    """The convolution on the fewest channels. One that takes each channel alone is a block's."""
    convs = [
        conv
        for conv in ops.of_kind("conv")
        if conv.shape[1] > 1 or conv.input[1] <= MOST_STEM_CHANNELS or not ops.attention
    ]
    return min(convs, key=lambda conv: (conv.input[1], -conv.positions), default=None)


def measure_widths(tower: Tower, ranks: int | None = None) -> Sizes:
    """The sizes of one network, without its counts. `ranks` is the tensor-parallel degree, if known."""
    ops, sizes = tower.ops, Sizes(passes=tower.passes or 1, layers=tower.depth)
    sizes.hidden = tower.width or stream_width(ops.weights)
    sizes.stem = stem_of(ops)
    _measure_attention(tower, sizes)
    _measure_experts(tower, sizes)
    _measure_feed_forward(tower, sizes)
    _measure_vocabulary(tower, sizes)
    width = _attention_width(ops, sizes)
    sizes.tensor_parallel = ranks or tensor_parallel(ops, sizes.hidden or 0, width, sizes.vocab)
    sizes.vocab_ranks = vocabulary_ranks(ops, sizes.vocab or 0, sizes.tensor_parallel)
    # Between its matmuls, a rank's slice of each expert looks like a whole expert.
    sizes.hidden_experts |= sizes.tensor_parallel > 1 and any(w.level == INFERRED for w in ops.weights)
    return sizes


def _measure_attention(tower: Tower, sizes: Sizes) -> None:
    if not (calls := tower.ops.attention):
        return
    linears = linears_in(tower, MIXER)
    into_hidden = {weight.shape[1] for weight in linears if weight.shape[0] == sizes.hidden}
    sizes.attention = main = max(
        calls,
        key=lambda call: (
            call.width in into_hidden,
            call.head_dim <= _WIDEST_HEAD,
            call.calls * (call.heads or 1) * call.head_dim,
            call.queries or 0,
        ),
    )
    sizes.heads = main.heads
    if sizes.heads is None and sizes.hidden in into_hidden and sizes.hidden % main.head_dim == 0:
        sizes.heads = sizes.hidden // main.head_dim
    if not sizes.heads:
        return
    sizes.is_latent = any(_expands_latent(weight, linears, sizes) for weight in linears)
    if sizes.is_latent:
        sizes.kv_heads = sizes.heads
    elif main.kv_heads not in (None, sizes.heads):
        sizes.kv_heads = main.kv_heads
    else:
        sizes.kv_heads = _projected_kv_heads(tower, sizes.heads, main, sizes.hidden or 0)


def _projected_kv_heads(tower: Tower, heads: int, attention: AttentionCall, hidden: int) -> int | None:
    """The KV heads that the projections bear out. Keys are often repeated before attention sees them."""
    ops, width = tower.ops, heads * attention.head_dim
    if tower.projections:
        return next(
            (n for n, _ in _kv_proposals(heads, attention.head_dim, Counter(tower.projections), 1)), None
        )
    outputs = Counter({w.shape[0]: w.calls for w in linears_in(tower, MIXER) if w.shape[1] == hidden})
    layers = attention_calls(ops.attention) if ops.counted and not tower.crosses else 0
    if layers:
        # A table adds up the matrices of one shape: attention's output, and a scan's that are not fused.
        scans = sum(count for block, count in tower.blocks.items() if block.mixer not in (None, ATTENTION))
        inputs = [conv.shape[0] for conv in ops.of_kind("conv")] + [s[1] for s in tower.places.get(STATE, ())]
        beside = [] if sum(inputs) in outputs else inputs
        beside += [hidden] * ((hidden, hidden) in tower.places.get(STATE, ()))
        outputs -= Counter(beside * scans * (tower.passes or 1) + [hidden] * layers * (width == hidden))
    proposals = list(_kv_proposals(heads, attention.head_dim, outputs, layers))
    own = [count for count, size in proposals if (size, hidden) not in tower.places.get(FEED_FORWARD, ())]
    return next(iter(own or [count for count, _ in proposals]), None if outputs else attention.kv_heads)


def _expands_latent(weight: WeightCall, linears: list[WeightCall], sizes: Sizes) -> bool:
    """Whether it gives each head a key and a value, from a part of what a narrow projection wrote."""
    assert sizes.attention
    assert sizes.heads
    outputs, rank = weight.shape
    rotated = {other.shape[0] - rank for other in linears if other.shape[1] == sizes.hidden}
    is_split = any(0 < width < sizes.attention.head_dim and width % 16 == 0 for width in rotated)
    return is_split and sizes.hidden not in weight.shape and outputs % sizes.heads == 0 and outputs > 2 * rank


def _kv_proposals(
    heads: int, head_dim: int, outputs: Mapping[int, int], layers: int
) -> Iterator[tuple[int, int]]:
    """Numbers of KV heads, each with its matrix's width, the surest first.

    `outputs` has the calls of the matrices that read the stream, and `layers` those of attention, or 0 if
    they are not known.
    """
    width = heads * head_dim
    fewer = [count for count in range(min(heads // 2, 128), 0, -1) if heads % count == 0]
    # Queries that come with a gate have a matrix twice as wide.
    has_gate = outputs.get(2 * width) == layers
    if layers and outputs.get(width, 0) >= (3 - has_gate) * layers:
        yield heads, width
    if 3 * width in outputs and not layers:
        yield heads, 3 * width
    yield from ((n, n * head_dim) for n in fewer if outputs.get(n * head_dim, -1) >= 1.5 * layers)
    fused = {n: width + 2 * n * head_dim for n in (heads, *fewer)}
    yield from ((n, own) for n, own in fused.items() if outputs.get(own, -1) >= layers)
    if width in outputs:
        # Keys and values may share one matrix.
        yield from (
            (n, 2 * n * head_dim) for n in fewer[1:] if layers and outputs.get(2 * n * head_dim) == layers
        )
        yield heads, width


def _measure_experts(tower: Tower, sizes: Sizes) -> None:
    ops, stacks = tower.ops, tower.ops.of_kind("experts")
    held = {stack.shape[0] for stack in stacks}
    fed = linears_in(tower, FEED_FORWARD)
    sizes.experts = router_width(ops, (w.shape for w in fed), sizes.hidden) or min(held, default=None)
    sizes.top_k = ops.top_k or ops.kept_of_width.get(sizes.experts or 0)
    routers = [weight for weight in fed if weight.shape == (sizes.experts, sizes.hidden)]
    if routers and not ops.top_k and sizes.experts == min(held, default=0):
        visits, rest = divmod(_visits(stacks, routers[0]), max(routers[0].positions, 1))
        sizes.top_k = (
            visits
            if not rest and 1 <= visits < sizes.experts and (visits > 1 or not sizes.top_k)
            else sizes.top_k
        )
    sizes.hidden_experts = ops.has("moe") and not stacks
    widths = {stack.shape[2] for stack in stacks if stack.shape[1] == sizes.hidden}
    # A gradient reads the stack of gates and ups transposed, and that stack may be as wide as the stream.
    widths -= {2 * width for width in widths}
    widths -= {sizes.hidden or 0} if len(widths) > 1 else set()
    sizes.expert_ffn = widths.pop() if len(widths) == 1 else None


def _visits(stacks: list[WeightCall], router: WeightCall) -> int:
    """The positions that experts read, over as many calls as the router's. A window may cut off either."""
    fewest = min(stacks, key=lambda stack: stack.positions)
    return fewest.tokens * router.calls if abs(fewest.calls - router.calls) == 1 else fewest.positions


def _measure_feed_forward(tower: Tower, sizes: Sizes) -> None:
    """A feed-forward layer leaves the hidden width and comes back."""
    linears = linears_in(tower, FEED_FORWARD)
    outputs = {w.shape[0] for w in linears if w.shape[1] == sizes.hidden}
    inputs = {w.shape[1]: w for w in linears if w.shape[0] == sizes.hidden}
    returning = [width for width in inputs if outputs & {width, 2 * width}]
    # A head's first layer, or attention's last, is square and may stand beside it.
    returning = [width for width in returning if width != sizes.hidden] or returning
    if not returning:
        return
    sizes.ffn = max(returning, key=lambda width: inputs[width].work)
    sizes.fused_gate = sizes.ffn not in outputs
    if sizes.experts and not sizes.hidden_experts and not tower.ops.of_kind("experts"):
        # Experts that run one by one are called most often, and more often than there are blocks.
        busiest = max(returning, key=lambda width: inputs[width].calls)
        sizes.expert_ffn = busiest if inputs[busiest].calls > (tower.depth or 0) else None


def _measure_vocabulary(tower: Tower, sizes: Sizes) -> None:
    ops = tower.ops
    if ops.has("embedding_bag") and not ops.attention:
        # A recommender's tables hold users and items, and equal ones are not one shared table.
        return
    head_dim = sizes.attention.head_dim if sizes.attention else 0
    # A short table that is as wide as one head holds relative positions.
    least = {head_dim: TALLEST_SIDE_TABLE}
    tables = [
        w.shape for w in ops.of_kind("embedding") if w.shape[0] >= least.get(w.shape[1], _SMALLEST_VOCABULARY)
    ]
    is_cnn = ops.of_kind("conv") and not tables and not ops.attention
    heads = [] if is_cnn else _head_widths(tower, sizes)
    as_wide = [rows for rows, width in tables if width == sizes.hidden]
    sizes.vocab = max(as_wide or heads or [rows for rows, _ in tables], default=None)
    sizes.has_head = any(sizes.vocab in weight.shape for weight in ops.of_kind("linear"))


def _head_widths(tower: Tower, sizes: Sizes) -> list[int]:
    """The output head leaves the hidden width for good."""
    hidden, linears = sizes.hidden or 1, tower.ops.of_kind("linear")
    outputs = {w.shape[0] for w in linears_in(tower, OUTSIDE) or linears if w.shape[1] == hidden}
    returning = {parts * w.shape[1] for w in linears if w.shape[0] == hidden for parts in (1, 2)}
    fused_qkv = _heads_width(sizes, sizes.heads) + 2 * _heads_width(sizes, sizes.kv_heads)
    # A small multiple of the hidden width modulates a block, or holds several projections.
    return [
        width
        for width in outputs - returning - {fused_qkv}
        if width >= max(3 * _SMALLEST_VOCABULARY, hidden) and (width % hidden or width > 12 * hidden)
    ]


def _heads_width(sizes: Sizes, heads: int | None) -> int:
    return heads * sizes.attention.head_dim if heads and sizes.attention else 0


def _attention_width(ops: CanonicalOps, sizes: Sizes) -> int:
    """The width of this rank's heads as they enter the output projection."""
    linears = ops.of_kind("linear")
    if not (width := _heads_width(sizes, sizes.heads)):
        return ops.query_width or _projected_width(sizes, linears)
    inputs = {w.shape[1] for w in linears if w.shape[0] == sizes.hidden}
    # Latent attention's values are narrower than its queries.
    gated = {w.shape[0] / 2 for w in linears if w.shape[1] == sizes.hidden}
    values = [inner for inner in inputs - gated if inner < width and inner % (sizes.heads or 1) == 0]
    return width if width in inputs or not ops.has("kv_cache") else max(values, default=width)


def _projected_width(sizes: Sizes, linears: list[WeightCall]) -> int:
    """The width of a language model's attention, from a layer that makes Q and whole groups of K and V."""
    fused = {w.shape[0] for w in linears if w.shape[1] == sizes.hidden}
    queries = {w.shape[1] for w in linears if w.shape[0] == sizes.hidden} - {sizes.ffn}
    fitting = (
        q for q in queries for all_three in fused if all_three - q >= 128 and 2 * q % (all_three - q) == 0
    )
    return min(fitting, default=0) if sizes.vocab else 0


def batch_and_length(ops: CanonicalOps, tower: Tower, sizes: Sizes) -> tuple[int | None, int | None]:
    """The samples and the tokens of the longest call. Attention's batch also holds windows and frames."""
    main = sizes.attention
    tables = [call for call in ops.calls if call.kind == "embedding" and call.shape[0] == sizes.vocab]
    looked_up = max(
        (call.input for call in tables if len(call.input) == 2), key=lambda shape: shape[1], default=None
    )
    stem = stem_of(tower.ops if sizes.vocab else ops)
    if stem and not sizes.vocab:
        # A classifier reads one row for each sample.
        rows = [
            w.input[0]
            for w in linears_in(tower, OUTSIDE)
            if len(w.input) == 2 and w.shape[0] < w.shape[1] * 4
        ]
        batch = gcd(stem.input[0], *(rows if tower.blocks else ()))
        is_folded = main is None or {call.batch for call in tower.ops.attention} != {batch}
        if is_folded:
            has_frames = (
                len({call.queries for call in tower.ops.attention}) > 1 and not rows and not tower.is_staged
            )
            return None if has_frames else batch, None
    if main and main.batch:
        form = (main.heads, main.head_dim, main.batch)
        lengths = [c.queries or 0 for c in ops.attention if (c.heads, c.head_dim, c.batch) == form]
        is_chunked = (
            looked_up and looked_up[0] < main.batch and main.batch % looked_up[0] == 0 and len(lengths) == 1
        )
        if not is_chunked:
            return main.batch, _prompt_length(set(lengths), generates=ops.has("sampling")) or None
    if looked_up and not ops.has("kv_cache") and tower.blocks:
        return looked_up[0], looked_up[1]
    return stem.input[0] if stem else None, None


def _prompt_length(lengths: set[int], *, generates: bool) -> int:
    """The greatest length, or the first where each pass of a generation without a cache adds a token."""
    first = max(lengths, default=0)
    while generates and first - 1 in lengths:
        first -= 1
    return first
