"""Each pass's phase, requests and tokens, from its shapes or its grids where no range states them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelid.ops.attention import read_attention
from modelid.ops.kernels import launch_sizes
from modelid.ops.layouts import Layouts
from modelid.ops.operands import read_product
from modelid.run.serving import DECODE, MIXED, PREFILL
from modelid.structure.attribution import Attribution, Part
from modelid.structure.model import SIGNAL
from modelid.support.arrays import Positions
from modelid.timing.passes import Pass
from modelid.trace import GRAPH_LAUNCH, Launch, Trace

FORWARD, TRAINING, DENOISING = "forward", "training", "denoising"
PHASES = (PREFILL, DECODE, MIXED, FORWARD, TRAINING, DENOISING)

# The mixers' kernels that serve only one token of each request, and those that serve only prompts.
_DECODES = re.compile(
    r"(?i)decode|paged_attention_(v[12]|ll4mi)|attention_3d|masked_multihead|kernel_mha|kernel_stage1"
    r"|conv1d_update|state_update"
)
_PREFILLS = re.compile(r"(?i)FmhaBatchPrefill|RaggedKV|chunk_(scan|state|gated|fwd)")
# vLLM writes the cache with one block of threads for each token, and leaves out a graph's padding.
# AITER's kernel that rotates too has one for each head.
_CACHE_WRITE = re.compile(r"(?<!rope_)(reshape|concat)_and_cache")
_LARGEST_DECODING_BATCH = 512
_MOST_PADDING = 16
# Beyond two requests, servers capture graphs for multiples of this.
_GRAPH_STEP = 4
_LEAST_STREAM_NORMS = 0.45


class PassLoad(NamedTuple):
    """What one pass works on.

    Attributes:
        context: The tokens of the mean request, its new ones included.
        may_be_padded: `requests` and `tokens` are the rows of a replayed graph, of which some may be unused.
    """

    phase: str
    requests: int | None = None
    tokens: int | None = None
    context: int | None = None
    may_be_padded: bool = False


class _Shown(NamedTuple):
    """What the ops or the kernels of one pass show of its load.

    `queries` and `keys` are those of one request, and `logits` the rows that the head reads.
    """

    tokens: int | None = None
    queries: int | None = None
    keys: int | None = None
    logits: int | None = None
    decodes: bool = False
    prefills: bool = False


def loads_of(
    passes: Sequence[Pass], found: Attribution, trace: Trace, layouts: Layouts, batch: int | None
) -> list[PassLoad]:
    """The phase, the requests and the tokens of each pass.

    `batch` is the model's, for one whose attention folds windows or frames into it.
    """
    reader, structure = _Reader(found, layouts), found.structures[0]
    shown = [reader.read(each.events) for each in passes]
    is_served = bool(structure.main.tally["kv_cache"]) or structure.ops.has("kv_cache")
    samples = bool((found.part == Part.SAMPLING).any())
    counts = Counter(own.tokens or 0 for own in shown)
    fewest = min(counts, default=0)
    # Generation takes many small steps after a longer first one.
    steps_down = len(counts) > 1 and 0 < fewest <= _LARGEST_DECODING_BATCH and 2 * counts[fewest] > len(shown)
    is_replayed = is_served and 0 <= trace.annotations.get(GRAPH_LAUNCH, 0) - len(passes) <= 1

    def decodes(own: _Shown) -> bool:
        if own.queries:
            return own.queries == 1 and (own.keys or 0) > 1
        if is_served and own.tokens and own.logits:
            return own.tokens < 2 * own.logits
        is_small = own.tokens == 1 or (steps_down and own.tokens == fewest)
        return (is_served or samples) and not own.prefills and (own.decodes or is_small or is_replayed)

    generates = any(map(decodes, shown))

    def load(each: Pass, own: _Shown) -> PassLoad:
        if step := each.step:
            if step.phase == DECODE and step.tokens and (own.tokens or 0) > 2 * step.tokens + _MOST_PADDING:
                # One of vLLM's ranges counts the rest of a long prompt among the requests that decode.
                return PassLoad(
                    MIXED if step.requests > 1 else PREFILL, step.requests, own.tokens, step.context
                )
            return PassLoad(step.phase, step.requests, step.tokens or own.tokens, step.context)
        requests = own.tokens // own.queries if own.tokens and own.queries else None
        if structure.main.reads == SIGNAL or structure.main.is_denoiser or not structure.main.blocks:
            plain = PassLoad(FORWARD, batch, None if structure.is_staged else own.tokens)
        else:
            plain = PassLoad(FORWARD, requests or batch, own.tokens, own.keys)
        if found.in_backward[each.events].any():
            return plain._replace(phase=TRAINING)
        if structure.main.is_denoiser:
            return plain._replace(phase=DENOISING)
        if decodes(own):
            tokens = own.logits if is_served and own.logits else own.tokens
            is_graph_size = not own.logits and (tokens or 1) % _GRAPH_STEP == 0
            has_graphs = is_served and GRAPH_LAUNCH in trace.annotations
            return PassLoad(DECODE, tokens, tokens, own.keys, has_graphs and is_graph_size)
        is_prompt = own.prefills or (own.tokens or 0) > _LARGEST_DECODING_BATCH or own.logits
        if (is_served and is_prompt) or (generates and own.tokens):
            phase = MIXED if own.decodes else PREFILL
            return PassLoad(phase, own.logits if is_served else requests, own.tokens, own.keys)
        return plain

    return [load(*pair) for pair in zip(passes, shown, strict=True)]


class _Reader:
    """Reads what the main network's layers show in one pass."""

    def __init__(self, found: Attribution, layouts: Layouts) -> None:
        self._found, self._layouts, work = found, layouts, found.work
        self._is_own = (found.network == found.main) & ~found.in_backward
        self._rows = np.zeros(len(work.steps.order), np.int64)
        self._rows[work.steps.event] = work.steps.tokens
        self._decodes = work.order.where(lambda item: _DECODES.search(item.name))
        self._prefills = work.order.where(lambda item: _PREFILLS.search(item.name))
        in_grids = [_sizes_in_grid(item) if work.are_kernels else (0, 0) for item in work.order.items]
        self._in_grid = np.array(in_grids, np.int64)[work.order.item].T

    def read(self, events: Positions) -> _Shown:
        found, work = self._found, self._found.work
        events = events[self._is_own[events]]
        part, in_blocks = found.part[events], found.block[events] >= 0
        mixing = events[(part == Part.ATTENTION) | (part == Part.STATE_SPACE)]
        named = _Shown(decodes=self._decodes[mixing].any(), prefills=self._prefills[mixing].any())
        if not work.steps.shows_widths:
            return named._replace(tokens=self._tokens_in_grids(events[in_blocks]))
        rows = self._rows[work.event[events]] * work.is_step[events]
        part, rows = part[rows > 0], rows[rows > 0]
        # Mixers also project positions and an encoder's output, and an expert reads only its own tokens.
        opens = (part == Part.FEED_FORWARD) & (np.diff(part, prepend=Part.OTHER) != 0)
        counts = Counter(rows[opens if opens.any() else part == Part.STATE_SPACE].tolist())
        tokens = max(counts, key=lambda size: size * counts[size], default=None) if in_blocks.any() else None
        logits = next(iter(rows[part == Part.HEAD][-1:].tolist()), None)
        queries, keys = self._lengths(work.event[mixing[work.is_step[mixing]]])
        return named._replace(tokens=tokens, queries=queries, keys=keys, logits=logits)

    def _tokens_in_grids(self, events: Positions) -> int | None:
        written, rows = (sizes[sizes > 0] for sizes in self._in_grid[:, events])
        if len(written):
            return int(written[-1])
        # The norms of Q and K have a row for each head. A network with stages has no one number of tokens.
        is_even = len(rows) and np.mean(rows == rows.min()) >= _LEAST_STREAM_NORMS
        return int(rows.min()) if is_even else None

    def _lengths(self, marks: Positions) -> tuple[int | None, int | None]:
        """The queries and the keys of one request, in the first attention that shows them."""
        steps = self._found.work.steps
        for mark in marks[np.isin(steps.letter[marks], list(b"Ap"))][:2].tolist():
            row = steps.order.items[steps.order.item[mark]]
            layout = self._layouts.of_op(row.name)
            if (call := read_attention(row, layout)) and call.queries:
                return call.queries, call.keys
            if (product := read_product(row, layout)) and "m" in steps.word(marks[:8]):
                return product.rows, product.columns
        return None, None


def _sizes_in_grid(launch: Launch) -> tuple[int, int]:
    """The tokens that a launch writes to the cache, and the rows that it normalises; 0 for neither."""
    is_write = launch.grid and _CACHE_WRITE.search(launch.name) and max(launch.grid[1:], default=1) == 1
    rows = launch_sizes(launch).get("rows")
    return launch.grid[0] if is_write else 0, (rows and rows.exact) or 0
