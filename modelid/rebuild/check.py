"""Describe a config again, and hold its weights and blocks against the target's."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from modelid.catalog import Checkpoint, Weight
from modelid.catalog.configs.buildable import Buildable, Values
from modelid.catalog.configs.config import Config
from modelid.catalog.configs.describe import list_part, text_section
from modelid.catalog.configs.tensors import Tensor, linear, weights_of
from modelid.catalog.serving import served_weights, split_experts
from modelid.rebuild.target import Target, WeightUses, block_kind, weight_uses
from modelid.support.text import listed

# Only a vocabulary has more outputs than a classifier may.
_MOST_LABELS = 30_000
_MOST_LISTED = 3


class Checked(NamedTuple):
    """A config with the class that comes closest to the target, and what differs.

    Attributes:
        tensors: Those of the blocks and the inputs; `model` describes them with the class's head.
        lacking: The target's weights that the config does not give; `extra` is the reverse.
        is_fused: It gives the target's weights only once its projections are fused.
    """

    config: Values
    model: Checkpoint
    tensors: list[Tensor]
    lacking: WeightUses
    extra: WeightUses
    has_order: bool
    is_fused: bool

    @property
    def misses(self) -> int:
        return len(self.lacking) + len(self.extra) + (not self.has_order)

    @property
    def difference(self) -> str:
        sides = (("lacks", self.lacking), ("adds", self.extra))
        found = [f"{verb} {_in_words(weights)}" for verb, weights in sides if weights]
        return ", and ".join(found) or "cannot have its blocks in that order"


def check(own: Buildable, values: Values, target: Target, *, may_be_fused: bool) -> Checked:
    """Write the config of one type with these sizes, and compare."""
    written = own.write(values)
    config = text_section(Config(written))
    listing = list_part(config)
    body = [tensor for tensor in listing.tensors if not _is_in_head(tensor, config)]
    described = listing._replace(tensors=body).as_checkpoint("", "")
    has_order = tuple(map(block_kind, listing.layers)) == target.blocks
    found = []
    for keys, head in _heads(own, config, target):
        model = replace(described, weights=weights_of(body + head))
        for is_fused, weights in views(model, target.ranks, target.splits_experts, may_be_fused=may_be_fused):
            lacking, extra = target.weights - weights, weights - target.weights
            found.append(Checked(keys | written, model, body, lacking, extra, has_order, is_fused))
    return min(found, key=lambda each: each.misses)


def views(
    model: Checkpoint, ranks: int, splits_experts: bool, *, may_be_fused: bool
) -> Iterator[tuple[bool, WeightUses]]:
    """A model's weights as one rank may hold them, each time with whether projections were fused."""
    if ranks == 1:
        yield False, weight_uses(model.weights)
    if ranks == 1 and not may_be_fused:
        return
    # Routers stay whole. They are set aside, since a shared expert may have their shape.
    stacks = sum(weight.uses for weight in model.weights if weight.kind == "experts")
    routers: WeightUses = Counter({("linear", (model.experts or 0, model.hidden or 0)): stacks // 2})
    others = tuple(Weight(*key, uses) for key, uses in (weight_uses(model.weights) - routers).items())
    shared_out = replace(model, weights=others, experts=None)
    for fuse_qkv, fuse_gate in product((False, True), repeat=2):
        weights = served_weights(shared_out, ranks, fuse_qkv=fuse_qkv, fuse_gate=fuse_gate)
        sliced = split_experts(weights, model.hidden or 0, ranks if splits_experts else 1)
        yield fuse_qkv or fuse_gate, weight_uses(sliced) + routers


def _is_in_head(tensor: Tensor, config: Config) -> bool:
    is_pooler = tensor.role == "other" and tensor.shape == (config.size("hidden_size"),) * 2
    return tensor.role == "head" or (is_pooler and tensor.kind == "linear")


def _heads(own: Buildable, config: Config, target: Target) -> Iterator[tuple[Values, list[Tensor]]]:
    """The keys and the last matrices of each of the type's classes."""
    hidden, vocab = target.hidden, config.size("vocab_size", 0)
    width = config.size("embedding_size", 0) or config.size("word_embed_proj_dim", hidden)
    square, over_vocabulary = linear(hidden, hidden, "head"), linear(vocab, width, "head")
    before_labels = {
        "SequenceClassification": square if config.get("encoder_only") else [],
        "TokenClassification": [],
        "ImageClassification": [],
    }
    heads = {"": square * own.pooler, "MaskedLM": linear(width, hidden, "head") + over_vocabulary}
    labels = [
        outputs
        for (outputs, inputs), uses in target.linears.items()
        if uses == 1 and inputs == own.pooled_widths * hidden and target.vocab != outputs <= _MOST_LABELS
    ]
    for task, name in own.tasks.items():
        if task not in before_labels:
            yield {"architectures": [name]}, heads.get(task, over_vocabulary)
        for count in labels if task in before_labels else ():
            last = linear(count, own.pooled_widths * hidden, "head")
            yield {"architectures": [name], "num_labels": count}, before_labels[task] + last


def _in_words(weights: WeightUses) -> str:
    uses = sorted(weights.items())
    return first_few([f"{count} {kind} of {'×'.join(map(str, shape))}" for (kind, shape), count in uses])


def first_few(names: list[str]) -> str:
    """The first few names and how many more there are, such as `a, b, c and 2 more`."""
    rest = len(names) - _MOST_LISTED
    return listed([*names[:_MOST_LISTED], f"{rest} more"] if rest > 0 else names)
