"""The parameters of networks without blocks, where a product's operand may be a weight or data."""

import pytest

from modelid.ops.layouts import current_layouts
from modelid.structure.find import find_structures
from modelid.structure.model import Gap
from tests.structure.built import record, torch

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


def test_weights_that_only_batched_products_apply_leave_the_count_unknown(predictor):
    first, last, members = nn.Linear(40, 96), nn.Linear(96, 3), torch.ones(16, 96, 96)
    trace = record(lambda: last(first(torch.ones(16, 50, 40)).relu().bmm(members).relu()))
    assert predictor.identify(trace).geometry.params is None


def test_an_operand_that_gets_no_gradient_is_data(predictor):
    model, graph = (
        nn.ModuleList([nn.Linear(40, 96), nn.Linear(96, 72), nn.Linear(72, 3)]),
        torch.ones(450, 450),
    )
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        x = torch.ones(450, 40)
        for layer in model:
            x = layer(x).relu().t().mm(graph).t()
        x.sum().backward()
        optimizer.step()

    truth = sum(weight.numel() for weight in model.parameters())
    assert predictor.identify(record(step)).geometry.params == pytest.approx(truth, rel=0.05)


def test_a_large_operand_that_may_be_data_gives_a_range_and_no_count(predictor):
    layers, other = [nn.Linear(40, 96), nn.Linear(96, 72), nn.Linear(72, 3)], torch.ones(96, 96 * 9)

    def job():
        inner = layers[0](torch.ones(50, 40)).relu().mm(other).view(50, 9, 96).sum(1)
        layers[2](layers[1](inner).relu())

    sizes = predictor.identify(record(job)).geometry
    assert (sizes.params, sizes.params_range) == (None, (10968, 10968 + other.numel()))


def test_a_part_of_a_backward_pass_alone_gives_no_count(predictor):
    model = nn.Sequential(*(nn.Conv2d(*pair, 3) for pair in [(3, 16), (16, 32), (32, 48), (48, 64)]))
    inner = model[:2](torch.ones(2, 3, 20, 20)).detach().requires_grad_()
    trace = record(model[2:](inner).sum().backward)
    assert find_structures(trace, current_layouts())[0].gap is Gap.WINDOW
    assert predictor.identify(trace).geometry.params is None
