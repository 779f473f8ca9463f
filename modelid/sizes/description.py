"""The one description of a model in a trace: its structure, and the sizes that the trace bears out."""

from dataclasses import dataclass, field, replace

from msgspec.structs import replace as replace_struct

from modelid.ops.attention import attention_calls
from modelid.ops.calls import MOST_STEM_CHANNELS
from modelid.ops.canonical import CanonicalOps
from modelid.ops.kernel_counts import shows_training
from modelid.ops.kernel_notes import kernel_uses
from modelid.ops.kernels import describe_kernel
from modelid.ops.layouts import Layouts
from modelid.ops.named_formats import Formats, read_formats
from modelid.ops.op_counts import op_calls
from modelid.ops.tally import Tally
from modelid.sizes.check import checked_facts, is_convolutional
from modelid.sizes.facts import Facts
from modelid.sizes.parallel import sums_hidden_states
from modelid.sizes.parameters import count_params
from modelid.sizes.widths import Sizes, linears_in, measure_widths, stem_of
from modelid.structure.model import FEED_FORWARD, MIXER, TOKENS, Gap, Structure, Tower

# Queries, keys, values and their output, and two feed-forward layers.
_LAYERS_OF_A_BLOCK = 6


@dataclass(frozen=True)
class Description:
    """What a trace shows of one model.

    Attributes:
        sizes: What the weights measure, before any check. It is empty where they do not show.
        facts: The sizes that the trace bears out; `doubts` says why others were left out.
        formats: The precisions in the names of its kernels and ops, where the weights do not show.
        on_device: Where the weights do not show: a GPU or a serving runtime ran it, and no script on a CPU.
        ranks_talk: Collectives ran; `sharded` says that they ran in every block of a served model.
        markers: Families that alone run one of its kernels.
    """

    structure: Structure
    sizes: Sizes = field(default_factory=Sizes)
    facts: Facts = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    formats: Formats = field(default_factory=Formats)
    training: bool = False
    on_device: bool = False
    ranks_talk: bool = False
    sharded: bool = False
    markers: frozenset[str] = frozenset()

    @property
    def ops(self) -> CanonicalOps:
        return self.structure.ops

    @property
    def tally(self) -> Tally:
        """The layers of the main network."""
        return self.structure.main.tally

    @property
    def blocks(self) -> int | None:
        """The depth of the main network."""
        return None if self.structure.gap else self.structure.main.depth

    @property
    def has_blocks(self) -> bool:
        """Whether it is a stack of blocks, and not a convolutional network with a few among its layers."""
        is_staged = self.structure.is_staged and not is_convolutional(self.structure.main.ops)
        return bool(self.facts) or is_staged

    @property
    def shows_all_weights(self) -> bool:
        """Whether `sizes.params` counts every weight of one whole pass."""
        structure, ops, sizes = self.structure, self.ops, self.sizes
        is_partial = structure.gap or not ops.counted or structure.trace.top_rows_only
        is_hidden = sizes.hidden_experts or ops.opaque_inputs or _lacks_feed_forward(ops, sizes)
        # Without attention, nothing shows how many ranks share the layers.
        is_share = (
            sizes.tensor_parallel == 1 and not ops.attention and sums_hidden_states(ops, sizes.hidden or 0)
        )
        return sizes.params > _unread_operands(structure) and not (is_partial or is_hidden or is_share)

    @property
    def serves_text(self) -> bool:
        """Whether a serving runtime ran a language model, and no encoder of images or sounds."""
        tally = self.structure.tally
        return (
            bool(tally["kv_cache"] or tally["delta_rule"])
            and not tally["conv"]
            and len(self.structure.towers) == 1
        )

    @property
    def is_cut(self) -> bool:
        """Whether its counts are those of no whole passes, and so no checkpoint's."""
        structure = self.structure
        return structure.gap in (Gap.WINDOW, Gap.UNEVEN, Gap.SKIPPED) or (
            structure.trace.truncated and not structure.steps
        )

    @property
    def may_be_cut_variant(self) -> bool:
        """Whether a part of a pass ran in a script on a CPU, with the widths that any model may have.

        A checkpoint with those widths then says nothing of the depth, or of the ends that were not seen.
        """
        is_served = self.ops.trace.kernels or self.ops.has("kv_cache")
        is_plain = (self.sizes.ffn or 0) % (self.sizes.hidden or 1) == 0
        return self.structure.gap in (Gap.WINDOW, Gap.BLOCKS) and is_plain and not is_served

    @property
    def may_have_any_width(self) -> bool:
        """Whether only depth and style show, in a script on a CPU, which often runs no published model."""
        return not (self.on_device or self.tally.mixers < 2 or self.facts)


def describe(structure: Structure, layouts: Layouts, ranks: int | None = None) -> Description:
    """`ranks` is the tensor-parallel degree, where it is known."""
    ops = structure.ops
    if structure.shows_weights:
        sizes = _measure_model(structure, ranks)
        facts, doubts = checked_facts(structure, sizes)
        return Description(structure, sizes, facts, doubts, training=ops.training)
    # Imported here, so that a trace with shapes starts no slower.
    from modelid.sizes.without_weights import facts_without_weights

    kernels, main = kernel_uses(ops.trace), structure.main
    depth = 0 if structure.gap else main.depth or 0
    formats = read_formats(kernels, op_calls(ops.trace), layouts, structure.mixers, depth)
    if structure.hides_matmuls:
        # The blocks' weights may be quantised, whatever the activations and the head are in.
        formats = formats.narrow_only()
    collectives = max((row.calls for row in ops.rows.get("collective", ())), default=0)
    return Description(
        structure,
        facts=facts_without_weights(structure, formats),
        formats=formats,
        training=ops.training or shows_training(kernels),
        on_device=bool(kernels or main.tally["kv_cache"]),
        ranks_talk=collectives > 0,
        sharded=bool(main.tally["kv_cache"]) and collectives >= structure.mixers > 0,
        markers=frozenset(marker for name in kernels if (marker := describe_kernel(name).rule.marker)),
    )


def measure_tower(tower: Tower, ranks: int | None = None) -> Sizes:
    """The sizes of one network of a model, with its own parameters."""
    sizes = measure_widths(tower, ranks)
    count_params(tower.ops, sizes, _reapplied(tower))
    return sizes


def _measure_model(structure: Structure, ranks: int | None) -> Sizes:
    """The widths of the main network, and the parameters of all but a denoiser's companions."""
    main, ops = structure.main, structure.ops
    if len(structure.towers) == 1:
        # The whole trace also has the collectives, and the attention of later steps.
        main = _with_ops(main, ops)
    else:
        main = _with_ops(main, replace(ops, weights=main.ops.weights, attention=main.ops.attention))
    sizes = measure_widths(main, ranks)
    sizes.stem, sizes.layers = stem_of(ops), structure.depth
    is_input_layer = sizes.stem is not None and sizes.stem.input[1] <= MOST_STEM_CHANNELS
    sizes.shows_passes = is_input_layer or sizes.vocab is not None or bool(ops.of_kind("embedding"))
    if not (main.is_denoiser and len(structure.towers) > 1):
        sizes.passes = structure.passes or 1
        main = _with_ops(main, ops)
    count_params(main.ops, sizes, _reapplied(structure.main))
    return sizes


def _lacks_feed_forward(ops: CanonicalOps, sizes: Sizes) -> bool:
    """Blocks attend and apply an activation, but show no feed-forward layer, not even a square one."""
    layers = sum(weight.calls for weight in ops.weights if weight.kind != "embedding")
    is_unseen = not (sizes.ffn or ops.of_kind("experts")) and (ops.has("silu") or ops.has("gelu"))
    return layers < (_LAYERS_OF_A_BLOCK if is_unseen else 1) * attention_calls(ops.attention)


def _unread_operands(structure: Structure) -> int:
    """The elements that batched products outside attention read, where nothing tells weights from data."""
    ops = structure.ops
    if ops.attention or structure.depth or ops.gradients:
        return 0
    # A square result compares activations with each other.
    return sum(p.batch * p.inner * p.columns for p in ops.products if p.rows != p.columns)


def _with_ops(tower: Tower, ops: CanonicalOps) -> Tower:
    return replace_struct(tower, ops=ops)


def _reapplied(tower: Tower) -> int:
    """The weights that mixers apply to something other than the tokens, as DeBERTa's do to its positions."""
    lengths = {c.tokens for c in tower.ops.calls if c.shape in tower.places.get(FEED_FORWARD, ())}
    if (
        tower.reads != TOKENS
        or tower.crosses
        or not (lengths and tower.depth)
        or tower.ops.of_kind("experts")
    ):
        return 0
    total = 0
    for weight in linears_in(tower, MIXER):
        others = [c.calls for c in tower.ops.calls if c.shape == weight.shape and c.tokens not in lengths]
        uses = max(others, default=0) // (tower.passes or 1)
        total += weight.size * uses * (tower.depth <= uses < weight.calls // (tower.passes or 1))
    return total
