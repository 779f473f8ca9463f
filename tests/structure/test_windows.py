"""A part of a pass gives no depth, wherever the profiler starts or stops."""

import pytest

from modelid.bundle.background import without_shapes
from modelid.fields import UNKNOWN
from modelid.ops.layouts import current_layouts
from modelid.structure.find import find_structures
from modelid.structure.model import Gap
from tests.structure.built import Model, record
from tests.structure.jobs import Op, attention, block, decoder, encoder, linear, lookup, plain, trace_of

pytestmark = pytest.mark.filterwarnings("ignore")


def only(trace, kept):
    order = trace.op_order.select(kept)
    return trace.with_op_order(order)


def structure(trace):
    return find_structures(trace, current_layouts())[0]


def middle_of(trace, blocks):
    """Every third moment at which an op starts, over about one block in the middle of the pass."""
    starts = trace.op_order.start
    return starts[len(starts) // 2 :][: len(starts) // blocks : 3]


@pytest.mark.parametrize("shapes", [True, False])
@pytest.mark.parametrize("seed", [1, 2, 4, 6])
def test_a_trace_that_stops_within_a_block_or_an_op_has_no_depth(seed, shapes):
    model = Model(seed)
    whole = record(model, shapes=shapes)
    cuts = [structure(only(whole, whole.op_order.end <= at)) for at in middle_of(whole, len(model.blocks))]
    # One that stops just between two blocks is what a shallower model without a head leaves.
    assert [cut.depth for cut in cuts if cut.depth and not cut.may_go_on] == []
    assert sum(cut.gap is Gap.WINDOW for cut in cuts) > 0.85 * len(cuts)


@pytest.mark.parametrize("shapes", [True, False])
@pytest.mark.parametrize("seed", [1, 2, 4, 6])
def test_a_trace_that_starts_within_a_block_or_an_op_has_no_depth(seed, shapes):
    model = Model(seed)
    whole = record(model, shapes=shapes)
    cuts = [structure(only(whole, whole.op_order.start >= at)) for at in middle_of(whole, len(model.blocks))]
    assert {cut.depth for cut in cuts} == {None}


def routed_block(tokens=24, hidden=448, ffn=192, experts=8, top_k=2):
    def grouped(inputs, outputs):
        inside = (Op("aten::mm", [[tokens * top_k // experts, inputs], [inputs, outputs]]),) * experts
        return Op("aten::_grouped_mm", [[tokens * top_k, inputs], [experts, inputs, outputs]], inside)

    routing = [plain("layer_norm", 1, tokens, hidden), linear(tokens, hidden, experts), plain("topk", 24, 8)]
    experts = [grouped(hidden, 2 * ffn), plain("silu", tokens * top_k, ffn), grouped(ffn, hidden)]
    return [*block(tokens, hidden, ffn)[:6], *routing, *experts]


def test_the_matmuls_that_remain_of_a_cut_grouped_one_are_no_layers(identify):
    norm, head = plain("layer_norm", 1, 24, 448), linear(24, 448, 21000)
    whole = [lookup(24, 21000, 448), *routed_block() * 4, norm, head]
    cut = [*whole[:10], *whole[10].inside[:5]]
    assert identify([*whole, *cut]).geometry == identify(whole).geometry


def test_a_router_whose_experts_were_cut_off_does_not_change_top_k(identify):
    found = identify([lookup(24, 21000, 448), *routed_block(top_k=4) * 2, *routed_block(top_k=4)[:9]])
    assert (found.geometry.top_k, found.geometry.layers) == (4, None)


def test_the_first_router_alone_does_not_make_the_dense_width_an_expert_s(identify):
    found = identify([lookup(24, 21000, 448), *block(24, 448, 1664) * 2, *routed_block()[:9]])
    assert (found.geometry.experts, found.geometry.ffn, found.geometry.layers) == (8, None, None)


def test_an_encoder_before_the_first_ops_of_its_decoder_is_not_the_whole_model():
    assert structure(trace_of(encoder() + decoder(hidden=448, vocab=21000, encoded=24)[:3])).gap is Gap.WINDOW


def test_a_whole_pass_with_a_plain_head_is_no_window_without_shapes():
    found = structure(without_shapes(trace_of(decoder(layers=6)[:-1])))
    assert (found.gap, found.depth) == (None, 6)


def test_blocks_without_their_input_layer_and_head_are_not_called_a_text_encoder(identify):
    found = identify(encoder(layers=6, hidden=384, ffn=1536)[14:-6])
    assert (found.model.value, found.architecture.value) == (UNKNOWN, "Transformer")


def test_a_decoder_without_its_encoder_may_be_that_of_a_text_or_of_a_sound(identify):
    assert identify(decoder(layers=4, encoded=60)[20:]).model.value == UNKNOWN


def test_a_window_with_the_commonest_widths_borrows_no_checkpoint_s_depth(identify):
    ops = [lookup(24, 30522, 768), lookup(24, 2, 768), *block(24, 768, 3072) * 14, attention(24, 768)]
    sizes = identify(ops).geometry
    assert (sizes.hidden, sizes.layers, sizes.params) == (768, None, None)


@pytest.mark.parametrize("start", [15, 65], ids=["within the encoder", "within the decoder"])
def test_an_encoder_and_its_decoder_are_one_model_wherever_the_first_pass_is_cut(identify, start):
    one_pass = encoder(layers=5) + decoder(layers=4, hidden=448, ffn=1664, vocab=21000, tokens=9, encoded=24)
    assert [model.geometry.layers for model in identify((one_pass * 3)[start:]).models] == [9]
