"""Give a table's weights their places, and count its blocks: the order is lost, but the widths must fit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from modelid.ops.attention import attention_calls
from modelid.ops.calls import WeightCall
from modelid.ops.canonical import CanonicalOps
from modelid.structure.blocks import ATTENTION, UNKNOWN_MIXER, Block
from modelid.structure.layer import TALLEST_SIDE_TABLE
from modelid.structure.model import FEED_FORWARD, MIXER, OUTSIDE, STATE
from modelid.trace import Shape

_MOST_EXPERTS = 1024
# A short convolution's kernel has no more taps.
_LONGEST_SHORT_KERNEL = 8


class Placing(NamedTuple):
    places: Mapping[str, frozenset[Shape]] = {}
    blocks: Mapping[Block, int] = {}
    is_staged: bool = False


def stream_width(weights: Sequence[WeightCall]) -> int | None:
    """The width that the most work passes through; of a layer's two widths, the one more layers share."""
    work: Counter[int] = Counter()
    layers: Counter[int] = Counter()
    matrices = [weight for weight in weights if weight.kind in ("linear", "experts")]
    tables = {w.shape for w in weights if w.kind == "embedding" and w.shape[0] >= TALLEST_SIDE_TABLE}
    # In a small model the head does most of the work, and may read a narrower width than the blocks'.
    for weight in [weight for weight in matrices if weight.shape not in tables] or matrices:
        for width in set(weight.shape[-2:]):
            work[width] += weight.work
            layers[width] += 1
    most = max(work.values(), default=0)
    busy = [width for width in work if work[width] >= 0.8 * most]
    looked_up = {width for _, width in tables}
    return max(busy, key=lambda width: (layers[width], width in looked_up, -width), default=None)


def router_width(ops: CanonicalOps, shapes: Iterable[Shape], hidden: int | None) -> int | None:
    """The outputs of the router among these weights: it is ranked, or has one for all ranks' experts."""
    held = {stack.shape[0] for stack in ops.of_kind("experts")}
    narrow = {shape[0] for shape in shapes if shape[1:] == (hidden,) and 2 <= shape[0] <= _MOST_EXPERTS}
    routers = narrow & ops.router_widths
    if not routers and ops.has("moe"):
        routers = {n for n in narrow if n % min(held, default=1) == 0 and n <= _MOST_EXPERTS // 2}
    return min(routers & held or routers, default=None)


def place_weights(ops: CanonicalOps, passes: int | None, *, reads_tokens: bool) -> Placing:
    """`passes` is None where the table has no counts. It then gets places, but no blocks."""
    hidden = stream_width(ops.weights)
    if not hidden:
        return Placing()
    counts = _Counts(ops, passes, hidden)
    # What runs once a pass beside several blocks is an input layer or a head.
    once = {shape for shape, uses in counts.uses.items() if passes and uses <= 1 < counts.mixers - 2}
    once -= {shape for shape in counts.uses if shape[-1] == hidden and shape[0] == counts.router}
    feed_forward = {s for s in counts.uses if len(s) == 3} | counts.feed_forward_shapes()
    scans = {(hidden, counts.scan_width)} if counts.scan_width else set()
    places = {
        MIXER: frozenset(counts.uses.keys() - once),
        STATE: frozenset(scans),
        FEED_FORWARD: frozenset(feed_forward),
        OUTSIDE: frozenset(once if passes and counts.mixers > 3 else counts.uses),
    }
    stages = _stages(ops, counts.uses) if not reads_tokens else {}
    is_staged = len(stages) > 1
    if not passes:
        return Placing(places, {}, is_staged)
    return Placing(
        places, counts.blocks(sum(stages.values()) if is_staged else None, reads_tokens), is_staged
    )


def _stages(ops: CanonicalOps, uses: Mapping[Shape, int]) -> dict[int, int]:
    """For each width at which attention runs beside feed-forward layers, the number of those."""
    widths = {call.width for call in ops.attention}
    found: dict[int, int] = {}
    for (outputs, inner), count in ((shape, n) for shape, n in uses.items() if len(shape) == 2):
        if outputs in widths and inner > outputs and (inner, outputs) in uses:
            found[outputs] = max(found.get(outputs, 0), min(count, uses[inner, outputs]))
    return found


class _Counts:
    """One pass's mixers and feed-forward layers, each known by the matrix that returns to the stream."""

    def __init__(self, ops: CanonicalOps, passes: int | None, hidden: int) -> None:
        self._ops, self._hidden, self._is_counted, passes = ops, hidden, bool(passes), passes or 1
        matrices = [weight for weight in ops.weights if weight.kind in ("linear", "experts")]
        self.uses = {weight.shape: max(1, round(weight.calls / passes)) for weight in matrices}
        self.attention = round(attention_calls(ops.attention) / passes)
        short = [w for w in ops.of_kind("conv") if _is_short_convolution(w)]
        scanned = max((row.calls for row in ops.rows.get("scan", ())), default=0)
        self.is_scanned = bool(scanned) or (bool(short) and ops.has("softplus"))
        self.returning = Counter({s[1]: n for s, n in self.uses.items() if len(s) == 2 and s[0] == hidden})
        self.router = self._router()
        self.scans, self.scan_width = self._scans(short, scanned, passes)
        self.mixers = self.attention + self.scans

    def _router(self) -> int | None:
        """The outputs of the blocks' router. A layer that is ranked once a pass is a head."""
        is_any = not self._is_counted or self._ops.of_kind("experts")
        return router_width(
            self._ops, [s for s, uses in self.uses.items() if uses > 1 or is_any], self._hidden
        )

    def _scans(self, short: Sequence[WeightCall], scanned: int, passes: int) -> tuple[int, int | None]:
        """The layers with a scan or a short convolution, and the width that they return from."""
        if not (short or scanned):
            return 0, None
        if not self.is_scanned and (3 * self._hidden, self._hidden) not in self.uses:
            # The convolution of a Conformer is a part of a block that attends.
            return 0, None
        channels = max((weight.shape[0] for weight in short), default=0)
        # A step of decoding may update the convolution's state without calling it, but not skip the softplus.
        gates = sum(r.calls for r in self._ops.rows.get("softplus", ()) if "backward" not in r.name.lower())
        shown = (scanned or gates or sum(weight.calls for weight in short)) / passes
        fitting = [
            w for w, n in self.returning.items() if n >= round(shown) - 1 and (not channels or w <= channels)
        ]
        # Attention may return from the same width.
        attended = {call.width for call in self._ops.attention}
        own = {w: self.returning[w] - self.attention * (w in attended) for w in fitting}
        misses = {w: abs(own[w] - shown) for w in fitting}
        # A feed-forward layer may run about as often, but also has a matrix that leaves the stream.
        width = min(
            fitting,
            key=lambda w: (misses[w] > 1, bool(misses[w]) and (w, self._hidden) in self.uses, -w),
            default=None,
        )
        is_own = width is not None and misses[width] <= 1 and scanned
        return own[width] if width and is_own else round(shown), width

    def feed_forwards(self) -> dict[int, int]:
        """For each inner width of dense feed-forward layers, how many a pass runs."""
        hidden, left = self._hidden, Counter(self.returning)
        attended = {call.width for call in self._ops.attention}
        attended |= {w for w in left if self.attention and left[w] == self.attention and not self._expands(w)}
        for width in attended & left.keys():
            left[width] -= self.attention if self._is_counted else len(left) > 1
        if self.scan_width:
            left[self.scan_width] -= self.scans if self._is_counted else len(left) > 1
        # A feed-forward layer as wide as the stream cannot be told from attention's projections.
        return {w: n for w, n in left.items() if n > 0 and w != hidden and self._expands(w)}

    def _expands(self, width: int) -> bool:
        return (width, self._hidden) in self.uses or (2 * width, self._hidden) in self.uses

    def feed_forward_shapes(self) -> set[Shape]:
        hidden = self._hidden
        shapes: set[Shape] = set()
        for width in self.feed_forwards():
            shapes |= {(hidden, width), (width if (width, hidden) in self.uses else 2 * width, hidden)}
        return (shapes | {(self.router or 0, hidden)}) & self.uses.keys()

    def blocks(self, staged: int | None, reads_tokens: bool) -> dict[Block, int]:
        """The blocks that account for both the mixers and the feed-forward layers; none if no number does."""
        ops, attention, scans = self._ops, self.attention, self.scans
        stacks = [n for shape, n in self.uses.items() if len(shape) == 3 and shape[1] == self._hidden]
        routed = self.uses.get((self.router or 0, self._hidden), 0) or max(stacks, default=0)
        dense = sorted(self.feed_forwards().values())[-4:]
        # A shared expert, and each expert that runs alone, has the shape of a dense layer.
        sums = {routed + sum(some) for n in range(len(dense) + 1) for some in combinations(dense, n)}
        sums |= {routed + n - routed for n in dense if n > routed} if routed else set()
        fed = staged or (self.mixers if self.mixers in sums - {0} else routed or max(dense, default=0))
        scan = "conv" if not self.is_scanned else "linear" if _has_delta_rule(ops) else "mamba"
        feed_forward = "experts" if routed else "dense" if fed else None
        if scans and self.is_scanned and ops.has("relu") and not _has_delta_rule(ops):
            fed = routed + sum(n for n in dense if n != routed)
            return +Counter(
                {Block((ATTENTION,)): attention, Block((scan,)): scans, Block((), feed_forward): fed}
            )
        if scans and attention == scans == fed:
            return {Block((scan, ATTENTION), feed_forward): fed}
        if fed in (0, self.mixers) or (routed and not scans and routed < attention < 2 * routed):
            return +Counter(
                {Block((ATTENTION,), feed_forward): attention, Block((scan,), feed_forward): scans}
            )
        if scans:
            return {}
        if fed < attention <= 2 * fed and not routed:
            twice = Block((ATTENTION, ATTENTION), feed_forward)
            return +Counter({Block((ATTENTION,), feed_forward): 2 * fed - attention, twice: attention - fed})
        if attention and fed % attention == 0 and not (reads_tokens and _has_further_products(ops)):
            # A Conformer's block has two feed-forward layers, and MobileBERT's four.
            return {Block((ATTENTION,), feed_forward): attention}
        if routed and attention > fed:
            return (
                {Block((ATTENTION,), feed_forward): attention}
                if attention % fed == 0 and attention > 2 * fed
                else {}
            )
        # Attention may be launched without an op that shows its shapes.
        is_unseen = not attention and (ops.has("attention") or ops.has("kv_cache"))
        # One feed-forward layer more than attention is a head's, or that of another network.
        is_block = (attention or reads_tokens or is_unseen) and not (attention > 2 and fed == attention + 1)
        known = attention if attention < fed and not is_unseen else fed
        mixers = {
            Block((ATTENTION,), feed_forward): known,
            Block((UNKNOWN_MIXER,), feed_forward): fed - known,
        }
        return +Counter(mixers) if is_block else {}


def _is_short_convolution(weight: WeightCall) -> bool:
    return (
        len(weight.shape) == 3
        and weight.shape[1] == 1 < weight.input[1]
        and weight.shape[2] <= _LONGEST_SHORT_KERNEL
    )


def _has_delta_rule(ops: CanonicalOps) -> bool:
    names = (row.name for row in ops.rows.get("scan", ()))
    return (
        ops.has("delta_rule")
        or any("gdn" in name or "delta" in name for name in names)
        or (
            not ops.has("scan")
            and ops.has("sigmoid")
            and ops.has("triangle")
            and ops.has("rms_norm")
            and ops.has("linalg")
        )
    )


def _has_further_products(ops: CanonicalOps) -> bool:
    """Whether more batched products ran than attention's two, as in a mixer of another kind."""
    forward = sum(product.row.calls for product in ops.products if product.batch > 1) // (
        3 if ops.training else 1
    )
    is_written_out = any(call.row.name.endswith("bmm") for call in ops.attention)
    return forward > (2 * is_written_out + 1) * attention_calls(ops.attention)
