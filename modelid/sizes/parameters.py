"""Count a model's parameters, within a range where weights may be shared."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import gcd, prod

from modelid.ops.calls import WeightCall, shape_at
from modelid.ops.canonical import CanonicalOps
from modelid.sizes.parallel import is_split_head
from modelid.sizes.widths import Sizes
from modelid.trace import Shape

# From this width on, most published language models have a head of their own.
_NARROWEST_UNTIED = 2560
_MOST_STACKED_CELLS = 4
_ALBERT_SEGMENTS = (2, 128)


def feed_forward_calls(ops: CanonicalOps, sizes: Sizes) -> int:
    return next((w.calls for w in ops.of_kind("linear") if w.shape == (sizes.hidden, sizes.ffn)), 0)


def count_params(ops: CanonicalOps, sizes: Sizes, reapplied: int = 0) -> None:
    """Fill in the counts of `sizes`. Of the weights that `ops` applies, `reapplied` may be applied twice."""
    data = {weight.shape for weight in _products_of_data(ops)}
    looped = _looped_experts(ops, sizes)
    # With few tokens, experts that run one by one are called no more often than a dense layer.
    sizes.hidden_experts |= bool(ops.counted and sizes.experts and not (looped or ops.of_kind("experts")))
    dense = routed = doubtful = 0
    over_vocabulary = []
    for weight, copies in zip(ops.weights, _copies(ops, sizes), strict=True):
        if weight.kind == "experts":
            # Under expert parallelism a rank holds some experts whole; otherwise a slice of each.
            stack = sizes.experts or weight.shape[0]
            ranks = sizes.tensor_parallel if stack == weight.shape[0] else 1
            routed += copies * ranks * stack * prod(weight.shape[1:])
        elif weight.kind == "linear" and weight.shape in looped:
            routed += looped[weight.shape] * weight.size * sizes.tensor_parallel
        elif is_split_head(weight, sizes.vocab or 0, sizes.tensor_parallel):
            over_vocabulary.append((replace(weight, shape=(sizes.vocab or 0, weight.shape[1])), 1))
        elif _is_over_vocabulary(weight, sizes):
            over_vocabulary.append((weight, copies if ops.one_pass else 1))
        elif weight.kind == "linear" and weight.shape in data:
            doubtful += copies * weight.size * (not ops.gradients)
        else:
            dense += copies * weight.size * (1 if weight.shape[0] == sizes.experts else sizes.tensor_parallel)
    fewest, likely, most = (sizes.vocab_ranks * n for n in _vocabulary_sizes(over_vocabulary, ops, sizes))
    rest = max(dense + routed + _flat_tables(ops), _trained_size(ops, sizes) - likely)
    if sizes.layers and sizes.layers > 1 and _may_share_blocks(ops, sizes):
        sizes.may_share_blocks = True
        uses = zip(ops.weights, _uses(ops, sizes), strict=True)
        reapplied = sum(
            w.size * (count - -(-count // sizes.layers)) for w, count in uses if count >= sizes.layers
        )
    elif ops.gradients and _gradient_rounds(ops, _uses(ops, sizes)):
        reapplied = 0
    sizes.params = rest + likely - reapplied
    low, high = rest + fewest - reapplied, rest + most + doubtful
    sizes.params_range = (low, high) if low < high else None
    if routed and sizes.experts and sizes.top_k:
        # As in the catalogue, a table that is only looked up does not count.
        sizes.active_params = dense + fewest + routed * sizes.top_k // sizes.experts


def _may_share_blocks(ops: CanonicalOps, sizes: Sizes) -> bool:
    """Whether it is built as ALBERT is: with a table that is projected, and with GELU written out."""
    tables = [table.shape for table in ops.of_kind("embedding")]
    is_narrower = any(rows == sizes.vocab and width < (sizes.hidden or 0) for rows, width in tables)
    # A projection to the same width looks like one of attention's.
    is_projected = is_narrower or _ALBERT_SEGMENTS in tables
    is_like = is_projected and bool(ops.attention) and ops.has("tanh") and not ops.has("gelu")
    return is_like and not (ops.gradients and _gradient_rounds(ops, _uses(ops, sizes)))


def _looped_experts(ops: CanonicalOps, sizes: Sizes) -> dict[Shape, int]:
    """The copies of each shape, where experts are called one by one, and so only if a token chose them."""
    calls = {weight.shape: weight.calls for weight in ops.of_kind("linear")}
    hidden, routers = sizes.hidden or 0, calls.get((sizes.experts or 0, sizes.hidden or 0), 0)
    if not (ops.counted and routers and sizes.experts) or ops.of_kind("experts"):
        return {}
    layers, copies = max(1, round(routers / sizes.passes)), dict[Shape, int]()
    for (outputs, width), downs in calls.items():
        ups = [shape for shape in ((width, hidden), (2 * width, hidden)) if shape in calls]
        if outputs == hidden != width and ups and downs >= 2 * routers:
            for shape in ((hidden, width), ups[0]):
                copies[shape] = layers * sizes.experts * max(1, round(calls[shape] / downs))
    return copies


def _uses(ops: CanonicalOps, sizes: Sizes) -> list[int]:
    return [max(1, round(weight.calls / sizes.passes)) if ops.counted else 1 for weight in ops.weights]


def _copies(ops: CanonicalOps, sizes: Sizes) -> list[int]:
    """How many weights there are of each shape. One that a pass uses many times counts once."""
    uses, stored = _uses(ops, sizes), [_gradients_of(weight, ops) for weight in ops.weights]
    if all(stored) and (rounds := _gradient_rounds(ops, uses)):
        # A layer whose output nothing reads gets no gradient, as the last block of LLaVA's tower does.
        idle = _uses_without_gradient(ops, uses, rounds)
        return [min(used, own // rounds + more) for used, own, more in zip(uses, stored, idle, strict=True)]
    steps = _time_steps(ops, uses, sizes.passes)
    return [count if count % steps else count // steps for count in uses]


def _uses_without_gradient(ops: CanonicalOps, uses: list[int], rounds: int) -> Iterator[int]:
    """For each weight, its uses that were not differentiated. Each other multiplies out a gradient."""
    products: Counter[frozenset[int]] = Counter()
    for row in ops.rows.get("matmul", ()):
        if row.name == "aten::mm" and len(result := shape_at(row, 0)[:1] + shape_at(row, 1)[1:]) == 2:
            products[frozenset(result)] += row.calls
    # A gradient may have its weight's shape transposed.
    alike = Counter(frozenset(weight.shape) for weight in ops.of_kind("linear"))
    for weight, used in zip(ops.weights, uses, strict=True):
        sides = frozenset(weight.shape)
        is_seen = weight.kind == "linear" and products[sides]
        yield max(used - products[sides] // (rounds * alike[sides]), 0) if is_seen else 0


def _gradient_rounds(ops: CanonicalOps, uses: list[int]) -> int:
    """How many gradients each weight got; 0 unless the backward passes came to their end."""
    alike = Counter(weight.shape for weight in ops.weights)
    # Without a layer that runs once, equal blocks cannot be told from backward passes.
    once = [w for w, used in zip(ops.weights, uses, strict=True) if used == 1 and _gradients_of(w, ops)]
    has_blocks = ops.has("layer_norm") or ops.has("rms_norm") or ops.has("conv")
    if not ops.has("optimizer") or (has_blocks and not once):
        return 0
    # A table and a head have one shape, and may be two weights.
    return min(
        [gcd(*ops.gradients.values()), *(max(1, _gradients_of(w, ops) // alike[w.shape]) for w in once)]
    )


def _gradients_of(weight: WeightCall, ops: CanonicalOps) -> int:
    """Some libraries store a weight transposed."""
    return ops.gradients[weight.shape] or ops.gradients[weight.shape[::-1]]


def _trained_size(ops: CanonicalOps, sizes: Sizes) -> int:
    """Gradients also show the tensors that no op applies as a weight, such as one for each feature."""
    uses = _uses(ops, sizes)
    rounds = _gradient_rounds(ops, uses) if ops.counted and not (ops.attention or sizes.layers) else 0
    # After an unfinished backward pass the counts have no common factor, and each would count many times.
    if not rounds or min(ops.gradients.values()) != rounds:
        return 0
    return sum(prod(shape) * calls for shape, calls in ops.gradients.items() if len(shape) > 1) // rounds


def _time_steps(ops: CanonicalOps, uses: list[int], passes: int) -> int:
    """How often a pass calls a recurrent cell, which takes one position where other layers take all."""
    cells = [weight for weight in ops.of_kind("recurrent") if len(weight.input) == 2]
    if not cells and (ops.attention or not ops.has("tanh")):
        return 1
    whole = max((weight.tokens for weight in ops.weights), default=0)
    lengths = [
        whole // weight.tokens
        for weight, count in zip(ops.weights, uses, strict=True)
        if weight.kind in ("linear", "recurrent") and weight.tokens and weight.tokens * count % whole == 0
    ]
    steps = max(lengths, default=1)
    if cells and steps == 1:
        # A decoder that feeds itself has no layer over all positions.
        steps = gcd(*(max(1, cell.row.calls // passes) for cell in cells))
    return steps if steps > _MOST_STACKED_CELLS else 1


def _products_of_data(ops: CanonicalOps) -> list[WeightCall]:
    """Where layers are called as layers, a bare product more likely multiplies two activations."""
    linears = ops.of_kind("linear")
    if ops.attention or ops.has("attention") or ops.has("kv_cache"):
        return []
    if not any(row.name == "aten::linear" for row in ops.rows.get("matmul", ())):
        return []
    if ops.training:
        # A weight would have got a gradient, or be a frozen layer.
        layers = {call.shape for call in ops.calls if call.level == "linear"}
        return [w for w in linears if ops.gradients and w.shape not in layers and not _gradients_of(w, ops)]
    bare = [weight for weight in linears if not weight.forward]
    return bare if 2 * len(bare) < len(linears) else []


def _flat_tables(ops: CanonicalOps) -> int:
    """Embedding tables of fbgemm are one flat buffer."""
    if ops.of_kind("embedding"):
        return 0
    flat = (shape_at(row, slot) for row in ops.rows.get("embedding_bag", ()) for slot in range(3))
    return max((shape[0] for shape in flat if len(shape) == 1), default=0)


def _is_over_vocabulary(weight: WeightCall, sizes: Sizes) -> bool:
    return len(weight.shape) == 2 and sizes.vocab in weight.shape and sizes.vocab != sizes.ffn


def _vocabulary_sizes(
    uses: list[tuple[WeightCall, int]], ops: CanonicalOps, sizes: Sizes
) -> tuple[int, int, int]:
    """Tables and heads together: at the least, most likely, and at the most. They may all be one weight."""
    tables = {weight.shape for weight in ops.of_kind("embedding")}
    tied = sum(prod(shape) for shape in {weight.shape for weight, _ in uses})
    # A head without a table has one that a compiler hid.
    untied = sum(weight.size for weight, _ in uses) * (1 if tables else 2)
    most = max(untied, sum(weight.size * count for weight, count in uses))
    if tied == most:
        return tied, tied, tied
    backward_passes, shape = _backward_passes(ops, sizes), max(weight.shape for weight, _ in uses)
    if backward_passes and (gradients := ops.gradients[shape]):
        # Only gradients show how many there are.
        size = min(tied + (max(1, gradients // backward_passes) - 1) * prod(shape), most)
        return size, size, size
    return tied, tied if (sizes.hidden or 0) < _NARROWEST_UNTIED else untied, most


def _backward_passes(ops: CanonicalOps, sizes: Sizes) -> int | None:
    """None where the last of them is unfinished, or only some blocks are trained."""
    inner = [weight for weight in ops.of_kind("linear") if not _is_over_vocabulary(weight, sizes)]
    if not (ops.counted and inner):
        return sizes.passes
    if (
        ops.one_pass
        and ops.of_kind("embedding")
        and not any("backward" in row.name for row in ops.rows["embedding"])
    ):
        # A table's gradient is the last of a pass.
        return None
    largest = max(inner, key=lambda weight: weight.size * weight.calls).shape
    shapes = {largest, largest[::-1]}
    uses = max(sum(weight.calls for weight in inner if weight.shape in shapes) // sizes.passes, 1)
    passes, rest = divmod(sum(ops.gradients[shape] for shape in shapes), uses)
    return None if rest else passes or (None if ops.one_pass else sizes.passes)
