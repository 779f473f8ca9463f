"""The target that a trace with shapes sets: the weights of one pass, as the model stores them."""

from collections import Counter

import numpy as np

from modelid.catalog import Weight
from modelid.errors import ModelIdError
from modelid.ops.calls import operands, shape_at
from modelid.rebuild.target import BlockKind, Target, WeightUses, returning_widths, weight_uses
from modelid.sizes.description import Description
from modelid.structure.model import FEED_FORWARD, TOKENS, Structure
from modelid.structure.segments import Segment
from modelid.trace import Shape


def traced_target(description: Description, lora_rank: int | None) -> Target:
    """The weights and the blocks that a config must have to match a trace.

    Raises `ModelIdError` where the trace does not show all of one stack of blocks.
    """
    structure, sizes, ops = description.structure, description.sizes, description.ops
    if objection := _objection(description):
        raise ModelIdError(objection)
    assert sizes.hidden
    weights, run = pass_weights(description) + _unapplied_tables(description), main_run(structure)
    positions, reapplied = _projected_positions(run, sizes.hidden)
    # Latents and routers are as narrow as adapters.
    rank = None if sizes.is_latent or sizes.experts else lora_rank
    adapters = Counter({key: uses for key, uses in weights.items() if key[0] == "linear" and rank in key[1]})
    weights -= reapplied + adapters
    attention, parts = sizes.attention, ops.dtensor_degree
    decoding = sum(n for tower in structure.towers for block, n in tower.blocks.items() if block.crosses)
    return Target(
        weights=weights,
        blocks=_blocks(structure, None if decoding else run, weights),
        hidden=sizes.hidden,
        params=sizes.params,
        heads=sizes.heads and sizes.heads * parts,
        kv_heads=sizes.kv_heads and sizes.kv_heads * parts,
        head_dim=attention.head_dim if attention else None,
        vocab=sizes.vocab,
        experts=sizes.experts,
        top_k=sizes.top_k,
        expert_ffn=sizes.expert_ffn,
        dense_widths=_dense_widths(description, run, weights),
        decoding=decoding,
        ranks=sizes.tensor_parallel,
        splits_experts=splits_experts(description),
        head_shapes=_head_shapes(description) if ops.of_kind("conv") else frozenset(),
        relative_positions=positions,
        adapter_rank=rank if adapters else None,
        hides_tables=bool(sizes.vocab) and not ops.of_kind("embedding"),
        signal=sizes.stem.input if sizes.stem else (),
        position_grid=_position_grid(description),
        length=attention.queries if attention else None,
    )


def splits_experts(description: Description) -> bool:
    """Whether a rank has a slice of each expert. Else its stacks have fewer than the router has outputs."""
    return all(stack.shape[0] == description.sizes.experts for stack in description.ops.of_kind("experts"))


def pass_weights(description: Description) -> WeightUses:
    """The trace's weights with their uses in one pass, and each layer's experts as whole stacks."""
    sizes, passes = description.sizes, description.structure.passes or 1
    weights = weight_uses(
        Weight(
            w.kind,
            (sizes.experts, *w.shape[1:]) if w.kind == "experts" and sizes.experts else w.shape,
            # A server may leave out the head of a pass that ends no prompt.
            -(-w.calls // passes),
        )
        for w in description.ops.weights
    )
    return weights if description.ops.of_kind("experts") else _with_looped_experts(weights, description)


def runs_of(structure: Structure, *, crosses: bool) -> list[Segment]:
    """The passes of the decoder that follows an encoder, or else of the other network; none in a table."""
    runs = (run for network in structure.networks for run in network.runs)
    return [run for run in runs if run.blocks.kinds and run.crosses == crosses]


def main_run(structure: Structure) -> Segment | None:
    """The first whole pass of the main network, where the trace has an order."""
    runs = runs_of(structure, crosses=structure.main.crosses)
    return next((run for run in runs if len(run.blocks.kinds) == structure.main.depth), None)


def _objection(description: Description) -> str | None:
    structure, sizes = description.structure, description.sizes
    if structure.gap:
        return structure.gap.value
    if not description.ops.counted:
        return "the input has no counts of calls, so it does not show the depth"
    if not (structure.depth and sizes.hidden and description.facts) or structure.main.is_denoiser:
        return "the model is no stack of blocks of one width, and modelid writes the configs of no others"
    if len(structure.towers) > 1 + structure.main.crosses:
        return "the model has several networks that are not an encoder and its decoder"
    if structure.main.reads == TOKENS and not sizes.vocab:
        return "none of its tables is large enough to be told for the vocabulary"
    if sizes.experts and not sizes.top_k:
        return "the trace does not show how many experts a token visits"
    if sizes.hidden_experts and not sizes.expert_ffn:
        return "the trace does not show the experts' weights"
    return None


def _blocks(structure: Structure, run: Segment | None, weights: WeightUses) -> tuple[BlockKind, ...]:
    if run:
        return tuple((block.mixer, block.feed_forward) for block in run.blocks.kinds)
    kinds = {(block.mixer, block.feed_forward) for tower in structure.towers for block in tower.blocks}
    stacks = {uses for (kind, _), uses in weights.items() if kind == "experts"}
    if len(kinds) > 1 or stacks - {structure.depth}:
        raise ModelIdError("its blocks differ, and the input does not show their order")
    return (kinds.pop(),) * (structure.depth or 0)


def _dense_widths(description: Description, run: Segment | None, weights: WeightUses) -> tuple[int, ...]:
    structure, hidden = description.structure, description.sizes.hidden or 0
    linears = {shape for kind, shape in weights if kind == "linear"}
    if run and structure.steps and description.sizes.experts:
        # Shared experts have their place too, but in other blocks.
        steps = structure.steps
        offsets = np.searchsorted(steps.among(run.events), steps.event[run.steps]).tolist()
        inside = {
            n for own in run.blocks.sublayers if own.kind == "dense" for n in range(own.start, own.stop)
        }
        layers = (layer for offset, layer in zip(offsets, run.layers, strict=True) if offset in inside)
        linears &= {shape for layer in layers for shape in layer.shapes}
    placed = structure.main.places.get(FEED_FORWARD, linears)
    return tuple(sorted(returning_widths(linears, hidden), key=lambda width: (hidden, width) not in placed))


def _with_looped_experts(weights: WeightUses, description: Description) -> WeightUses:
    """The weights, with stacks in place of the experts that ran one by one.

    Such an expert shows only if a token chose it.
    """
    sizes = description.sizes
    hidden, width, experts = sizes.hidden or 0, sizes.expert_ffn or 0, sizes.experts or 0
    linears = {weight.shape: weight for weight in description.ops.of_kind("linear")}
    router, down = linears.get((experts, hidden)), linears.get((hidden, width))
    if not (router and down and sizes.top_k and down.calls > router.calls):
        return weights
    # Each token passes through its chosen experts, and through whatever else has their shapes.
    layers, kept = weights["linear", router.shape], weights.copy()
    visits = Counter({shape: own.positions * layers // router.positions for shape, own in linears.items()})
    chosen, up, fused = sizes.top_k * layers, (width, hidden), (2 * width, hidden)
    ups = {fused: 1} if visits[fused] >= chosen else {up: 2 if visits[up] >= 2 * chosen else 1}
    for shape, matrices in (ups | {down.shape: 1}).items():
        if visits[shape] < matrices * chosen:
            return weights
        kept["linear", shape] = visits[shape] - matrices * chosen
    for stack in (experts, sum(n * shape[0] for shape, n in ups.items()), hidden), (experts, hidden, width):
        kept["experts", stack] += layers
    return +kept


def _unapplied_tables(description: Description) -> WeightUses:
    """The tables that no lookup shows: Whisper's indexed positions, and a compiled model's tokens."""
    structure, sizes = description.structure, description.sizes
    rows = structure.trace.rows if any(tower.hears for tower in structure.towers) else ()
    tables = {shape_at(row, 0) for row in rows if row.name == "aten::index"}
    if sizes.vocab and not description.ops.of_kind("embedding"):
        tables.add((sizes.vocab, sizes.hidden or 0))
    return Counter({("embedding", shape): 1 for shape in tables if shape[1:] == (sizes.hidden,)})


def _projected_positions(run: Segment | None, hidden: int) -> tuple[int, WeightUses]:
    """The rows of DeBERTa's relative positions, and the uses of the queries' and keys' matrices on them."""
    if run is None or run.crosses:
        return 0, Counter()
    square, uses = (hidden, hidden), 2 * len(run.blocks.kinds)
    read = Counter(n for n, layer in zip(run.tokens, run.layers, strict=True) if layer.shapes == (square,))
    tokens = {
        n for n, layer in zip(run.tokens, run.layers, strict=True) if layer.inputs not in (0, layer.outputs)
    }
    others = [rows for rows, calls in read.items() if calls == uses and rows not in tokens]
    return (others[0], Counter({("linear", square): uses})) if others else (0, Counter())


def _position_grid(description: Description) -> Shape:
    """The patches that an image's positions are stored for, where they are resized for another image."""
    resized = (shape_at(row, 0) for row in description.ops.rows.get("upsample", ()))
    return next((shape[2:] for shape in resized if shape[:2] == (1, description.sizes.hidden)), ())


def _head_shapes(description: Description) -> frozenset[Shape]:
    tokens = {call.tokens for call in description.ops.calls if call.kind == "linear"}
    tensors = (operand.shape for row in description.structure.trace.rows for operand in operands(row))
    return frozenset(shape[2:] for shape in tensors if len(shape) == 4 and shape[0] * shape[1] in tokens)
