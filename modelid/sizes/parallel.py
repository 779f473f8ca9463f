"""The number of ranks that a model's weights are split over."""

import re
from math import log2

from modelid.ops.calls import WeightCall, operand_at, shape_at
from modelid.ops.canonical import CanonicalOps

# Runtimes pad a vocabulary by less than this before they split it.
_MOST_PADDING = 1024
# No model's attention is more than this many times as wide as its hidden state.
_WIDEST_ATTENTION = 4
_SUMMING = re.compile(r"all_?reduce|reduce_?scatter|cross_device_reduce", re.IGNORECASE)


def tensor_parallel(ops: CanonicalOps, hidden: int, width: int, vocab: int | None) -> int:
    """`width` and `vocab` are this rank's share of the attention's output and of the vocabulary."""
    world = ops.trace.header.world_size or 0
    if ops.dtensor_degree > 1 or world == 1 or not hidden:
        return 1
    estimate = _by_widths(ops, hidden, width)
    shown = _shown_degrees(ops, hidden, vocab) if (width or vocab) and not ops.has("dtensor") else ()
    # Under data-parallel attention the ranks share the head and the experts, but each has all the heads.
    if possible := [ranks for ranks in shown if ranks > 1 and ranks * width <= _WIDEST_ATTENTION * hidden]:
        return min(possible, key=lambda ranks: (abs(log2(ranks / estimate)), ranks))
    return min(estimate, world) if world > 1 else estimate


def vocabulary_ranks(ops: CanonicalOps, vocab: int, ranks: int) -> int:
    """How many of the ranks that share out the blocks also share out a table with so many rows on each."""
    if ranks == 1 or (ops.of_kind("embedding") and ops.trace.header.profiler == "jax"):
        # JAX's reader gives a table's whole shape.
        return 1
    is_whole_beside_head = any(is_split_head(w, vocab, ranks) for w in ops.weights)
    is_sampled_alone = _sampled_widths(ops, ("sampling",)) == {vocab} and not _gathers(ops)
    return 1 if is_whole_beside_head or is_sampled_alone else ranks


def is_split_head(weight: WeightCall, vocab: int, ranks: int) -> bool:
    """Whether it is one rank's share of the head, beside a whole table with so many rows."""
    return weight.kind == "linear" and ranks > 1 and weight.shape[0] * ranks == vocab


def _gathers(ops: CanonicalOps) -> bool:
    return any("gather" in row.name.lower() for row in ops.rows.get("collective", ()))


def _shown_degrees(ops: CanonicalOps, hidden: int, vocab: int | None) -> set[int]:
    """The degrees that the trace's own facts allow, from the surest of them; none if it has no such fact."""
    groups = _groups_that_sum(ops, hidden)
    if max(groups, default=0) > 1:
        return groups
    if vocab and ops.may_be_sharded and (gathered := _by_logits(ops, vocab)):
        return gathered
    if not groups and not sums_hidden_states(ops, hidden):
        return set()
    header = ops.trace.header
    whole = header.world_size or 16
    return set(header.group_sizes) - {0, 1} or {ranks for ranks in range(2, 17) if whole % ranks == 0}


def _groups_that_sum(ops: CanonicalOps, hidden: int) -> set[int]:
    """The sizes of the groups that add up hidden states; 0 for one whose size was not recorded."""
    states = {weight.tokens * hidden for weight in ops.of_kind("linear") if weight.shape[0] == hidden}
    # A gradient that is summed over data-parallel ranks has a weight's size.
    states -= {weight.size for weight in ops.weights}
    return {
        c.group_size for c in ops.trace.collectives if _SUMMING.search(c.name) and c.elements_in in states
    }


def sums_hidden_states(ops: CanonicalOps, hidden: int) -> bool:
    """Whether ranks add up their parts of a layer's output, in inference."""
    shapes = {weight.shape for weight in ops.weights}
    sums = [row for row in ops.rows.get("collective", ()) if _SUMMING.search(row.name)]
    states = [row for row in sums if (x := shape_at(row, 0))[1:][-1:] == (hidden,) and x not in shapes]
    # A table alone may be split, as under full sharding, and then each lookup is summed.
    lookups = max((row.calls for row in ops.rows.get("embedding", ())), default=0)
    return not ops.training and sum(row.calls for row in states) > lookups * ops.trace.has_counts


def _by_logits(ops: CanonicalOps, vocab: int) -> set[int]:
    """Sampling sees the whole vocabulary, gathered from each rank's share of the head."""
    widths = _sampled_widths(ops, ("sampling", "softmax"))
    degrees = {-(-width // vocab) for width in widths if -width % vocab < min(_MOST_PADDING, vocab // 8)}
    return {ranks for ranks in degrees if 2 <= ranks <= 64}


def _sampled_widths(ops: CanonicalOps, kinds: tuple[str, ...]) -> set[int]:
    scores = (operand_at(row, 0) for kind in kinds for row in ops.rows.get(kind, ()))
    return {x.shape[-1] for x in scores if x and len(x.shape) == 2}


def _by_widths(ops: CanonicalOps, hidden: int, width: int) -> int:
    """Heads are split over ranks while the hidden width is not, and whole attention is about that wide."""
    if not ops.may_be_sharded or not any(weight.shape == (hidden, width) for weight in ops.of_kind("linear")):
        return 1
    ratio = hidden / width
    # Where ranks are known to talk, a ratio between two degrees goes to the higher one sooner.
    leaning = 0.25 if ops.has("collective") else 0
    # More than eight ranks span two machines, which is rare.
    return int(2 ** min(4 if ratio >= 14 else 3, max(0, round(log2(ratio) + leaning))))
