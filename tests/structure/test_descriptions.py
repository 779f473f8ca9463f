"""What holds of the description of any model, on models that are built and recorded here."""

import re
from dataclasses import replace
from random import Random

import pytest

from modelid.bundle.background import without_shapes
from modelid.ops.layouts import current_layouts
from modelid.structure.model import LEAST_EXPLAINED
from modelid.structure.steps import op_steps
from modelid.trace import timeline_builder
from tests.structure.built import Model, functional, record, torch

pytestmark = pytest.mark.filterwarnings("ignore")
each_model = pytest.mark.parametrize("seed", range(9))


def stated(found, names):
    return {name: getattr(found.geometry, name) for name in names}


def counted_flops(model):
    with torch.utils.flop_counter.FlopCounterMode(display=False):
        model()


def under_autocast(model):
    with torch.autocast("cpu", torch.bfloat16):
        model()


AROUND = {
    "a top-k": lambda model: model().topk(5),
    "a sampler": lambda model: [model().softmax(-1).multinomial(1) for _ in range(3)],
    "a loss": lambda model: functional.cross_entropy(model(), torch.zeros(2, dtype=int)).backward(),
    "a product of data": lambda model: [torch.ones(6, 301) @ torch.ones(301, 53), model(), model()],
    "a dispatch mode": counted_flops,
    "autocast": under_autocast,
}


@each_model
def test_code_around_a_model_changes_no_size(predictor, seed):
    pytest.importorskip("torch.utils.flop_counter")
    model = Model(seed)
    for name, job in {"nothing": lambda model: model(), **AROUND}.items():
        found = predictor.identify(record(lambda job=job: job(model)))
        assert stated(found, model.truth) == model.truth, name
        assert max(found.geometry.params_range or [found.geometry.params]) == pytest.approx(
            model.params, rel=0.02
        )


def may_be_an_end(order):
    return re.search("[NR]W?$", op_steps(order, current_layouts(), with_shapes=False).word())


def with_less(trace, rng):
    """The trace without its shapes, its order or both, and a few parts of it."""
    order = trace.op_order
    spans = [sorted(rng.sample(range(len(order)), 2)) for _ in range(3)]
    spans += [(0, rng.randrange(len(order) // 2)), (rng.randrange(len(order) // 2, len(order)), None)]
    # One that ends between two blocks is just what a shallower model leaves.
    windows = (window for span in spans if not may_be_an_end(window := order.select(slice(*span))))
    for each in (trace, *(trace.with_op_order(window) for window in windows)):
        yield from (each, without_shapes(each))
    yield from (replace(each, op_order=None) for each in (trace, without_shapes(trace)))


@each_model
def test_removing_shapes_order_or_a_part_of_the_run_gives_the_same_figure_or_none(predictor, seed):
    model = Model(seed)
    figures = [
        (name, value)
        for trace in with_less(record(lambda: [model().argmax(), model().argmax()]), Random(seed))
        for name, value in stated(predictor.identify(trace), model.truth).items()
        if value is not None
    ]
    assert [(name, value) for name, value in figures if value != model.truth[name]] == []
    assert sum(name == "layers" for name, _ in figures) >= 3


@each_model
def test_every_stated_description_passes_the_check(predictor, seed):
    """Also where calls are missing, so that no model could have left the rest."""
    model, rng = Model(seed), Random(seed)
    whole = record(lambda: [model().argmax() for _ in range(5)])
    holed = [
        replace(
            whole,
            rows=tuple(r._replace(calls=r.calls - rng.randrange(r.calls)) for r in whole.rows),
            op_order=None,
        )
        for _ in range(3)
    ]
    results = [predictor.identify(trace) for trace in (*with_less(whole, rng), *holed)]
    counted = [found for found in results if found.geometry.basis.get("layers") == "counted"]
    assert 0 < len(counted) < len(results)
    for found in counted:
        assert found.explained >= LEAST_EXPLAINED
        assert sum((found.geometry.layer_kinds or {}).values()) in (0, found.geometry.layers)


def test_calls_that_no_passes_explain_give_no_other_depth(predictor):
    model = Model(1)
    whole = record(lambda: [model() for _ in range(7)])
    rows = tuple(
        row._replace(calls=row.calls + n % 6) if row.calls > 7 else row for n, row in enumerate(whole.rows)
    )
    found = predictor.identify(without_shapes(replace(whole, rows=rows, op_order=None)))
    assert found.geometry.layers in (None, model.truth["layers"])


@pytest.mark.parametrize("shapes", [True, False])
def test_a_trace_past_the_cap_on_events_gets_the_same_sizes(predictor, monkeypatch, shapes):
    model = Model(3)
    short = record(model, shapes=shapes)
    monkeypatch.setattr(timeline_builder, "MOST_EVENTS", round(2.5 * len(short.op_order)))
    long = record(lambda: [model() for _ in range(6)], shapes=shapes)
    assert long.op_order.is_start
    assert predictor.identify(long).geometry == predictor.identify(short).geometry


def test_a_model_that_starts_past_the_cap_is_not_left_out_in_silence(predictor, monkeypatch):
    first, second = Model(1), Model(2)
    monkeypatch.setattr(timeline_builder, "MOST_EVENTS", 2 * len(record(first).op_order))
    found = predictor.identify(record(lambda: [first(), first(), first(), second(), second()]))
    assert timeline_builder.READ_BY_COUNTS in found.warnings
