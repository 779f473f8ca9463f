"""Catalogue entries are computed from built models."""

import pytest

torch = pytest.importorskip("torch", reason="the catalogue builder needs the `capture` extra")

from msgspec.structs import replace  # noqa: E402
from torch import nn  # noqa: E402

from modelid.catalog import Weight  # noqa: E402
from training.catalogue import describe, without_duplicates  # noqa: E402
from training.zoo.entry import Built, Entry  # noqa: E402


def described(make, sizes=None, shared_uses=None):
    def build(run, depth):
        return Built(make(), lambda dtype: None, sizes or {}, shared_uses or {})

    return describe(Entry("toy", "Toy", "Toy", "LLM", "Transformer", build))


def holder(class_name, **shapes):
    module = type(class_name, (nn.Module,), {})()
    for name, shape in shapes.items():
        module.register_parameter(name, nn.Parameter(torch.empty(shape)))
    return module


@pytest.mark.parametrize(
    ("make", "weights"),
    [
        (lambda: nn.Linear(3, 5), [("linear", (5, 3), 1)]),
        (lambda: holder("Conv1D", weight=(3, 5)), [("linear", (5, 3), 1)]),
        (lambda: nn.ConvTranspose2d(3, 5, 2), [("conv", (3, 5, 2, 2), 1)]),
        (lambda: nn.MultiheadAttention(8, 2), [("linear", (8, 8), 1), ("linear", (24, 8), 1)]),
        (lambda: nn.GRU(4, 4, 2), [("recurrent", (12, 4), 4)]),
        (lambda: holder("Tower", text_projection=(8, 4), positions=(77, 8)), [("linear", (4, 8), 1)]),
        (lambda: nn.LayerNorm((4, 4)), []),
    ],
)
def test_weights_are_listed_in_the_catalogues_orientation(make, weights):
    assert described(make).weights == tuple(Weight(*weight) for weight in weights)


def test_a_tied_table_is_counted_once_and_listed_for_each_use():
    def make():
        parts = nn.ModuleDict({name: nn.Embedding(50, 8) for name in ("shared", "encoder", "decoder")})
        parts["head"] = nn.Linear(8, 50, bias=False)
        for part in parts.values():
            part.weight = parts["shared"].weight
        return parts

    checkpoint = described(make)
    assert checkpoint.params == 400
    assert checkpoint.weights == (Weight("embedding", (50, 8), 2), Weight("linear", (50, 8), 1))


@pytest.mark.parametrize(("gate_up", "down"), [((4, 6, 8), (4, 8, 3)), ((4, 8, 6), (4, 3, 8))])
def test_experts_are_oriented_and_only_the_chosen_ones_are_active(gate_up, down):
    sizes = {"hidden": 8, "experts": 4, "top_k": 1}
    checkpoint = described(lambda: holder("Experts", gate_up_proj=gate_up, down_proj=down), sizes)
    assert checkpoint.weights == (Weight("experts", (4, 6, 8), 1), Weight("experts", (4, 8, 3), 1))
    assert (checkpoint.params, checkpoint.active_params) == (288, 72)


def test_a_shared_layer_counts_each_of_its_calls():
    checkpoint = described(lambda: nn.ModuleDict({"layer": nn.Linear(2, 2)}), shared_uses={"layer": 12})
    assert checkpoint.weights == (Weight("linear", (2, 2), 12),)


def test_only_a_duplicate_within_one_family_is_dropped():
    original = described(lambda: nn.Linear(2, 2))
    copy, relative = replace(original, name="toy-v2"), replace(original, name="other", family="Other")
    assert {checkpoint.name for checkpoint in without_duplicates([copy, relative, original])} == {
        "toy",
        "other",
    }
