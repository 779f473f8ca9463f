"""What a model's blocks do besides multiplying, which tells types with the same matrices apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from modelid.catalog import Checkpoint
from modelid.catalog.configs.buildable import Buildable, Values
from modelid.catalog.configs.tensors import Tensor
from modelid.ops.calls import shape_at
from modelid.ops.canonical import CanonicalOps
from modelid.rebuild.target import Target
from modelid.rebuild.traced import main_run
from modelid.run.signs import RUNTIME_OF_PROFILER
from modelid.sizes.description import Description
from modelid.structure.model import FEED_FORWARD, MIXER, Structure
from modelid.structure.segments import Segment
from modelid.structure.steps import Steps
from modelid.trace import OpRow, Shape

# The kinds of op in the order in which they decide: a GELU that is written out shows as a tanh.
_ACTIVATIONS = {"gelu": "gelu", "relu": "relu", "silu": "silu", "tanh": "gelu_new"}
_AS_TRACED = {"gelu_pytorch_tanh": "gelu", "gelu_fast": "gelu_new"}
_SQUARES = ("aten::square", "aten::pow")
_BIAS_KEYS = {"attention_bias": "qkv", "mlp_bias": "mlp", "biased": "mlp"}
_BLOCK_ROLES = ("attention", "feed_forward")
# Each is applied in turn. They undo what the attention's backend, the length and the activation change.
_PLAINER = (
    ("pg?mp+", "A"),
    ("[pt]+(?=[^t])", lambda run: "t" * ("t" in run[0])),
    ("(?<=W)[rg](?=W)", "a"),
    ("k+", "k"),
)
_RUN = 3


class _Matrix(NamedTuple):
    mixes: bool
    shape: Shape
    has_bias: bool
    uses: int = 1


@dataclass(frozen=True)
class Habits:
    """What a model's blocks do besides multiplying.

    What is not known is None, or left out.

    Attributes:
        steps: The runs of steps in a pass, in the letters of `structure/steps.py`.
        biases: Whether the `qkv`, the `keys`, the `output` and the `mlp` matrices have one.
        holds: Which biases it keeps as matrices, as in `Buildable`.
    """

    steps: frozenset[str] = frozenset()
    activation: str | None = None
    biases: dict[str, bool] = field(default_factory=dict)
    has_layer_norms: bool | None = None
    qk_norm: bool | None = None
    holds: str | None = None

    def values(self, own: Buildable) -> Values:
        """The keys that switch these habits on."""
        switches = {key: self.biases[part] for key, part in _BIAS_KEYS.items() if part in self.biases}
        return switches | {"hidden_act": own.activation if self._has_activation_of(own) else self.activation}

    def cost_of_type(self, own: Buildable) -> float:
        """How far a type's own habits are from these. About 1 stands for one step that differs."""
        cost = 0.0 if self._has_activation_of(own) else 1.0 if self._can_set_activation(own) else 4.0
        cost += 0 if self._has_norms_of(own) else 2
        if self.steps:
            seen, variants = self.steps, map(runs_in, own.steps.split())
            # A type's optional layers need not all be there.
            cost += min(len(seen - known) / 2 + len(known - seen) / 8 for known in variants)
        return cost

    def differences(self, own: Buildable, model: Checkpoint, tensors: list[Tensor]) -> list[str]:
        """What a config's blocks do otherwise, in words."""
        inside = [tensor for tensor in tensors if tensor.kind == "linear" and tensor.role in _BLOCK_ROLES]
        matrices = (_Matrix(t.role == "attention", t.shape, t.has_bias) for t in inside)
        biases = _biases(matrices, model.hidden or 0)
        # A description does not tell a recurrence's matrices from attention's.
        compared = self.biases if model.architecture == "Transformer" else {}
        differs = {
            "biases": any(biases.get(part, seen) != seen for part, seen in compared.items()),
            "the norms of queries and keys": self.qk_norm not in (None, bool(model.qk_norm)),
            "the activation": not (self._has_activation_of(own) or self._can_set_activation(own)),
            "the kind of norm": not self._has_norms_of(own),
            "the order of steps": not any(self.steps <= runs_in(word) for word in own.steps.split()),
        }
        return [what for what, does in differs.items() if does]

    def _has_activation_of(self, own: Buildable) -> bool:
        return self.activation in (None, _AS_TRACED.get(own.activation, own.activation))

    def _has_norms_of(self, own: Buildable) -> bool:
        return self.has_layer_norms in (None, "n" in own.steps.lower())

    @staticmethod
    def _can_set_activation(own: Buildable) -> bool:
        return "hidden_act" in own.spellings.values()


def checkpoint_habits(entry: Checkpoint) -> Habits:
    biases = {} if entry.qkv_bias is None else {"qkv": entry.qkv_bias}
    return Habits(biases=biases, qk_norm=entry.qk_norm)


def traced_habits(description: Description, target: Target) -> Habits:
    structure, ops = description.structure, description.ops
    run, has_norms = main_run(structure), ops.has("layer_norm") or ops.has("rms_norm")
    habits = Habits(
        activation=_activation(ops, target),
        biases=_biases(_traced_matrices(structure, target), target.hidden),
        has_layer_norms=ops.has("layer_norm") if has_norms else None,
    )
    # Those of a server, a compiler, another framework or adapters tell nothing of the type.
    is_foreign = ops.has("kv_cache") or structure.trace.header.profiler in RUNTIME_OF_PROFILER
    if not (run and structure.steps and has_norms) or is_foreign or target.adapter_rank:
        return replace(habits, qk_norm=_normalises_heads(ops, target, run) if has_norms else None)
    steps = frozenset(runs_in(steps_of(run, structure.steps)))
    return replace(habits, steps=steps, holds=_held_biases(run, structure.steps, target))


def steps_of(run: Segment, steps: Steps) -> str:
    """A pass's steps as letters, up to the end of its last block.

    `h` is a norm of each head, and `n` one without weights.
    """
    items = steps.order.item[steps.among(run.events)[: run.blocks.spans[-1][1]]].tolist()
    word = "".join(
        _norm_letter(letter, steps.order.items[item]) if letter in "NR" else letter
        for letter, item in zip(run.word, items, strict=False)
    )
    for pattern, plainer in _PLAINER:
        word = re.sub(pattern, plainer, word)
    return word


def runs_in(word: str) -> set[str]:
    """The set of every three consecutive steps in a word, which is the same for any depth."""
    return {word[start : start + _RUN] for start in range(len(word) - _RUN + 1)}


def _norm_letter(letter: str, row: OpRow) -> str:
    if len(shape_at(row, 0)) > 3:
        return "h"
    return "n" if row.name == "aten::layer_norm" and not shape_at(row, 2) else letter


def _traced_matrices(structure: Structure, target: Target) -> Iterator[_Matrix]:
    """The blocks' matrices whose ops tell of their bias. A quantised op's other operands may be scales."""
    places, calls = structure.main.places, structure.ops.calls
    mixing, passes = places.get(MIXER, frozenset()), sum(len(network.runs) for network in structure.networks)
    has_layer_ops = any(call.row.name == "aten::linear" for call in calls)
    for call in calls:
        name = call.row.name
        # A head's first matrix has the shape of attention's.
        is_head = call.shape == (target.hidden,) * 2 and call.calls <= (passes or structure.passes or 1)
        is_placed = (call.shape in mixing or call.shape in places.get(FEED_FORWARD, ())) and not is_head
        if is_placed and name in (("aten::linear",) if has_layer_ops else ("aten::addmm", "aten::mm")):
            yield _Matrix(call.shape in mixing, call.shape, bool(shape_at(call.row, 2)), call.calls)


def _biases(matrices: Iterable[_Matrix], hidden: int) -> dict[str, bool]:
    uses: defaultdict[str, Counter[bool]] = defaultdict(Counter)
    for mixes, (outputs, inputs), has_bias, calls in matrices:
        if mixes and inputs == hidden:
            uses["qkv"][has_bias] += calls
        if outputs == hidden:
            uses["output" if mixes else "mlp"][has_bias] += calls
    found = {part: not own[False] for part, own in uses.items()}
    if "qkv" in uses:
        # The output's matrix may be among them, and some models leave out the keys' bias alone.
        found |= {"qkv": uses["qkv"][True] > uses["qkv"][False], "keys": found["qkv"]}
    return found


def _activation(ops: CanonicalOps, target: Target) -> str | None:
    widths = {n * width for width in (*target.dense_widths, target.expert_ffn or 0) for n in (1, 2)}
    for kind, name in _ACTIVATIONS.items():
        shapes = (shape_at(row, 0) for row in ops.rows.get(kind, ()))
        if applied := {shape for shape in shapes if _width(shape) in widths}:
            is_squared = any(row.name in _SQUARES and shape_at(row, 0) in applied for row in ops.trace.rows)
            return "relu2" if name == "relu" and is_squared else name
    return None


def _width(shape: Shape) -> int:
    return shape[-1] if shape else -1


def _normalises_heads(ops: CanonicalOps, target: Target, run: Segment | None) -> bool:
    if run:
        return bool(re.search("W[NR]+W?[tp]*A", run.word))
    norms = (*ops.rows.get("rms_norm", ()), *ops.rows.get("layer_norm", ()))
    return any(_width(shape_at(row, slot)) == target.head_dim for row in norms for slot in (0, 1))


def _held_biases(run: Segment, steps: Steps, target: Target) -> str:
    """The biases that ops take as matrices. One token's scores have the shape of a router's, too."""
    forward = run.events[~steps.in_backward[run.events]]
    rows = steps.order.select(forward).counts() if target.experts else {}
    router, gates = (target.experts, target.hidden), (target.experts, 2 * (target.expert_ffn or 0))
    has_biased_router = any(shape_at(row, 1) == router and shape_at(row, 2) == router[:1] for row in rows)
    if has_biased_router and any(shape_at(row, 0) == gates for row in rows):
        return "expert_biases"
    squeezed = {shape_at(row, 0) for row in rows if row.name == "aten::squeeze"}
    return "router_bias" if (1, target.experts) in squeezed and max(run.tokens) > 1 else ""
