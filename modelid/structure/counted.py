"""Find a table's models, their networks and their passes, by the counts of its weights."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from math import gcd

from msgspec.structs import replace as replace_struct

from modelid.ops.calls import MOST_INPUT_CHANNELS, MOST_STEM_CHANNELS, AttentionCall, WeightCall, shape_at
from modelid.ops.canonical import CanonicalOps
from modelid.ops.canonicalize import canonicalize, part_of
from modelid.ops.layouts import Layouts
from modelid.structure.layer import IMAGE_CHANNELS, TALLEST_SIDE_TABLE, WeightedOp, layer_of
from modelid.structure.model import FEATURES, LEAST_EXPLAINED, SIGNAL, TOKENS, Gap, Structure, Tower
from modelid.structure.placing import place_weights
from modelid.trace import OpRow

# More odd weights than this are a part of the model that runs seldom, such as an encoder.
_MOST_STRAYS = 2
# The share of the weights whose calls a number of passes must divide.
_EVEN_SHARE = 0.93
_MANY_PASSES = 8
_NOUNS = {"conv": "convolution", "embedding": "lookup"}


def describe_layer(layer: WeightedOp) -> str:
    """A layer in words, such as `linear 300 × 52`."""
    shape = " × ".join(f"{size:,}" for size in layer.shapes[0]) if layer.shapes else ""
    return f"{_NOUNS.get(layer.kind, layer.kind)} {shape}".strip()


def structures_in_counts(ops: CanonicalOps, layouts: Layouts) -> list[Structure]:
    """Each model, widest first. Only text models of different widths are told apart."""
    parts = _text_models(ops, layouts)
    found = [_structure(part) for part in parts]
    return [replace_struct(each, time_share=None) for each in found] if parts else [_structure(ops)]


def _structure(ops: CanonicalOps) -> Structure:
    strays = _drop_strays(ops)
    ops.counted &= not _mixes_two_models(ops)
    sides = _encoder_and_text(ops)
    towers = [_tower(side) for side in sides or [ops]]
    unexplained: Counter[str] = Counter()
    for tower in towers if ops.counted else ():
        for weight in tower.ops.weights:
            unexplained[describe_layer(layer_of([weight]))] += _unexplained_calls(weight, tower)
    calls = sum(weight.calls for tower in towers for weight in tower.ops.weights) * ops.counted
    is_uneven = unexplained.total() > (1 - LEAST_EXPLAINED) * calls and any(t.blocks for t in towers)
    passes = towers[0].passes
    if sides and ops.counted:
        ops, passes = replace(ops, weights=_one_pass(towers)), 1
    if sides and not all(tower.ops.attention and tower.places for tower in towers):
        # Convolutions before the blocks are no tower of their own.
        towers = (
            [max(towers, key=lambda tower: tower.depth or 0)]
            if any(t.depth for t in towers)
            else [_tower(ops)]
        )
    elif not sides and _has_two_inputs(ops):
        towers = [replace_struct(towers[0], blocks={})]
    return Structure(
        ops=ops,
        towers=tuple(towers),
        passes=passes,
        gap=Gap.UNEVEN if is_uneven else None,
        unexplained=+unexplained,
        calls=calls,
        strays=strays,
    )


def _unexplained_calls(weight: WeightCall, tower: Tower) -> int:
    """The calls beyond whole passes. Among a few passes, a remainder puts all of a layer's calls in doubt."""
    passes = tower.passes or 1
    is_regular = weight.kind == "linear" and not tower.ops.router_widths and passes < _MANY_PASSES
    return weight.calls if weight.calls % passes and is_regular else weight.calls % passes


def _tower(ops: CanonicalOps) -> Tower:
    passes = _passes(ops.weights) if ops.counted and ops.weights else None
    reads = TOKENS if _token_tables(ops) else SIGNAL if _stems(ops) else FEATURES
    places, blocks, is_staged = place_weights(ops, passes, reads_tokens=reads == TOKENS)
    hears = any(len(stem.shape) == 3 for stem in _stems(ops))
    return Tower(
        ops=ops, passes=passes, reads=reads, blocks=blocks, places=places, is_staged=is_staged, hears=hears
    )


def _passes(weights: Sequence[WeightCall]) -> int:
    """The largest count that nearly all weights' counts are multiples of."""
    # Positions may be looked up once, and kept for later passes.
    heights = [weight.shape[0] if weight.kind == "embedding" else 0 for weight in weights]
    has_text = max(heights) >= TALLEST_SIDE_TABLE
    is_regular = [not (has_text and 0 < height < TALLEST_SIDE_TABLE) for height in heights]
    counts = [weight.calls for weight in compress(weights, is_regular)]
    for candidate in sorted(set(counts), reverse=True)[-8:]:
        if sum(count % candidate == 0 for count in counts) >= _EVEN_SHARE * len(counts):
            return candidate
    has_input = any(
        w.kind == "embedding" or (w.kind == "conv" and w.input[1] <= MOST_STEM_CHANNELS) for w in weights
    )
    return (
        min(counts)
        if has_input or any(max(w.shape) > TALLEST_SIDE_TABLE * 4 for w in weights)
        else gcd(*counts)
    )


def _one_pass(towers: Sequence[Tower]) -> list[WeightCall]:
    """Each weight with its uses in one run of each tower."""
    weights: dict[tuple[str, tuple[int, ...]], WeightCall] = {}
    for tower in towers:
        for weight in tower.ops.weights:
            uses = max(1, round(weight.calls / (tower.passes or 1)))
            known = weights.get((weight.kind, weight.shape), replace(weight, calls=0, positions=0))
            weights[weight.kind, weight.shape] = replace(
                known, calls=known.calls + uses, positions=known.positions + weight.tokens * uses
            )
    return [weights[key] for key in sorted(weights)]


def _token_tables(ops: CanonicalOps) -> list[WeightCall]:
    return [table for table in ops.of_kind("embedding") if table.shape[0] >= TALLEST_SIDE_TABLE]


def _stems(ops: CanonicalOps) -> list[WeightCall]:
    """The convolutions that may read an image or a sound. One that takes each channel alone is a block's."""
    return [w for w in ops.of_kind("conv") if w.input[1] <= MOST_INPUT_CHANNELS and w.shape[1] == w.input[1]]


def _has_two_inputs(ops: CanonicalOps) -> bool:
    reads_images = ops.has("group_norm") or any(stem.input[1] <= IMAGE_CHANNELS for stem in _stems(ops))
    return bool(_token_tables(ops)) and reads_images


def _encoder_and_text(ops: CanonicalOps) -> list[CanonicalOps]:
    """The ops of an encoder and of the text model that follows it, where their lengths tell them apart."""
    tables = _token_tables(ops)
    # The networks of a diffusion pipeline share their lengths.
    if not (tables and ops.attention) or ops.has("group_norm") or len({table.shape for table in tables}) > 1:
        return []
    is_text, attends_text = _by_length(ops)
    sides = [
        part_of(
            ops,
            [call for call in ops.calls if is_text(call) == side],
            [call for call in ops.attention if attends_text(call) == side],
        )
        for side in (False, True)
    ]
    is_split = all(side.of_kind("linear") for side in sides) and (_stems(sides[0]) or _token_tables(sides[0]))
    return sides if is_split else []


_Sorting = tuple[Callable[[WeightCall], bool], Callable[[AttentionCall], bool]]


def _by_length(ops: CanonicalOps) -> _Sorting:
    """The text model's layers read as many tokens as were looked up, or one of each sample's."""
    lookups = [c for c in ops.calls if c.kind == "embedding" and c.shape[0] >= TALLEST_SIDE_TABLE]
    steps = [call for call in ops.attention if call.queries == 1 and call.batch]
    attended = {call.keys for call in steps}
    # In generation, cross-attention reads as many keys as the encoder has positions.
    encoded = {c.keys for c in ops.attention if c.queries == c.keys != 1 and c.keys in attended}
    lookups = [call for call in lookups if len(attended) < 2 or encoded.isdisjoint(call.input[-1:])]
    lengths = {call.input[-1] for call in lookups if call.input}
    tokens = {call.tokens for call in lookups} | {call.input[0] for call in lookups if len(call.input) > 1}
    return (
        lambda call: call.kind == "experts" or (call.kind != "conv" and _reads(call, tokens, lengths)),
        lambda call: call.queries is None or call.queries in lengths,
    )


def _reads(call: WeightCall, tokens: set[int], lengths: set[int]) -> bool:
    return call.tokens in tokens or (call.kind == "embedding" and call.tokens in lengths)


def _text_models(ops: CanonicalOps, layouts: Layouts) -> list[CanonicalOps]:
    """Empty unless each of several token tables has blocks of its own width, and no layer joins two."""
    trace, widths = ops.trace, {table.shape[1] for table in _token_tables(ops)}
    matrices = [set(weight.shape[-2:]) & widths for weight in ops.weights if weight.kind != "embedding"]
    if len(widths) < 2 or not all(matrices.count({width}) > 1 for width in widths):
        return []
    if not ops.attention or ops.of_kind("conv") or any(len(own) != 1 for own in matrices):
        return []
    attended = {call.row: call.width for call in ops.attention}

    def belongs(row: OpRow, width: int) -> bool:
        sizes = (
            {attended[row]}
            if row in attended
            else {n for s in range(len(row.dims)) for n in shape_at(row, s)}
        )
        return width in sizes or sizes.isdisjoint(widths)

    nameless = replace(trace, modules={}, sources=frozenset(), op_order=None)
    parts = (
        tuple(row for row in trace.rows if belongs(row, width)) for width in sorted(widths, reverse=True)
    )
    return [canonicalize(replace(nameless, rows=rows), layouts) for rows in parts]


def _mixes_two_models(ops: CanonicalOps) -> bool:
    """Two vocabularies of one width that run unequally often: the counts of their blocks are a sum."""
    tables = _token_tables(ops)
    is_one_width = len({table.shape[1] for table in tables}) == 1
    return bool(ops.attention) and is_one_width and len({table.calls for table in tables}) > 1


def _drop_strays(ops: CanonicalOps) -> Counter[str]:
    """Take out the weights that share no width with the model, or that miss most passes, and name them."""
    strays = _unconnected(ops) or _seldom(ops)
    if not 0 < len(strays) <= min(_MOST_STRAYS, len(ops.weights) - 2):
        return Counter()
    shapes = {stray.shape for stray in strays}
    ops.weights = [weight for weight in ops.weights if all(weight is not stray for stray in strays)]
    ops.calls = [call for call in ops.calls if call.shape not in shapes]
    if any(stray.kind == "conv" for stray in strays) and not ops.of_kind("conv"):
        ops.rows.pop("conv", None)
    return Counter({describe_layer(layer_of([stray])): stray.calls for stray in strays})


def _unconnected(ops: CanonicalOps) -> list[WeightCall]:
    """In a model of blocks every layer reads or writes the width of another. Feature maps are reshaped."""
    convolutions = ops.of_kind("conv")
    has_blocks = bool(ops.attention) or any(map(ops.has, ("attention", "kv_cache", "layer_norm", "rms_norm")))
    if not has_blocks or len(convolutions) > _MOST_STRAYS:
        return []
    widths = [layer_of([weight]).widths for weight in ops.weights]
    users = Counter(width for own in widths for width in own)
    return [
        weight
        for weight, own in zip(ops.weights, widths, strict=True)
        if weight.kind in ("linear", "conv")
        and all(users[width] == 1 for width in own)
        # A head may read two poolings side by side.
        and weight.shape[-1] / 2 not in users
        and (weight.kind == "linear" or not own)
        and (not ops.counted or weight.calls <= min(other.calls for other in ops.weights))
    ]


def _seldom(ops: CanonicalOps) -> list[WeightCall]:
    """A head may skip passes, as in a chunked prefill. Other layers run whenever the input layer does."""
    tables = ops.of_kind("embedding")
    inputs = tables or [w for w in ops.of_kind("conv") if w.input[1] <= IMAGE_CHANNELS < w.shape[0]]
    passes = min((weight.calls for weight in inputs), default=0) if ops.counted else 0
    vocabularies = {table.shape[0] for table in tables}
    return [w for w in ops.weights if 2 * w.calls < passes and vocabularies.isdisjoint(w.shape[:1])]
