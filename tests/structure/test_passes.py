"""Depth and parameters are those of one whole pass, or are not given."""

from dataclasses import replace

import pytest

from modelid import Predictor
from modelid.structure.model import Gap
from modelid.trace import Header
from tests.structure.jobs import (
    Op,
    attention,
    backward,
    block,
    conv,
    decoder,
    encoder,
    events,
    feed_forward,
    linear,
    lookup,
    plain,
    size,
    trace_of,
)

DECODER, ENCODER = size(9, 704, 2688, 41000), size(5, 448, 1664, 21000)
STRAY = Op("aten::mm", [[52, 300], [300, 52]])
SIMILARITY = Op("aten::mm", [[24, 448], [448, 700]])


def figures(found):
    return found.geometry.params, found.geometry.layers


@pytest.mark.parametrize(
    "ops",
    [
        decoder() * 30 + [STRAY],
        [conv(3, 3), *decoder()],
        decoder() + decoder()[:37],
        decoder()[50:] + decoder() * 2 + decoder()[:20],
        (decoder() + backward(decoder())[:-1]) * 4,
        decoder() + backward(decoder(), recompute=True),
        decoder() + backward(decoder())[:11],
        decoder(tokens=512)[:-2] * 3 + decoder(tokens=100) + decoder(tokens=1) * 5,
    ],
    ids=[
        "stray",
        "blur",
        "unfinished",
        "window",
        "accumulated",
        "checkpointed",
        "half a backward",
        "chunked",
    ],
)
def test_one_whole_pass_is_enough(identify, ops):
    found = identify(ops)
    assert figures(found) == (DECODER, 9)
    assert (len(found.models), found.warnings, found.outline) == (
        1,
        (),
        "a lookup, 9 blocks of attention and a feed-forward layer",
    )
    assert found.geometry.basis["layers"] == found.geometry.basis["params"] == "counted"
    assert found.model.guess == identify(decoder()).model.guess


@pytest.mark.parametrize("odd", [STRAY, SIMILARITY])
def test_one_odd_row_does_not_move_the_counts_of_a_table(odd):
    table = replace(trace_of(encoder() * 30 + [odd]), op_order=None)
    assert figures(Predictor().identify(table)) == (ENCODER, 5)


@pytest.mark.parametrize(
    "span", [slice(0, 34), slice(0, 41), slice(0, 10), slice(45, None), slice(23, 66)], ids=str
)
def test_a_window_says_so_and_gives_no_count(identify, span):
    found = identify(decoder()[span])
    assert figures(found) == (None, None)
    assert found.warnings == (Gap.WINDOW.value,)
    assert "params" not in found.geometry.basis


def test_the_end_of_one_pass_and_the_start_of_the_next_are_one_partial_model(identify):
    found = identify(decoder()[45:] + decoder()[:34])
    assert (figures(found), len(found.models), found.warnings) == ((None, None), 1, (Gap.WINDOW.value,))


def test_a_window_of_a_published_model_gets_the_size_that_its_widths_settle(identify):
    def layer(tokens=16):
        norm, square = plain("rsqrt", 1, tokens, 1), linear(tokens, 5120, 5120)
        keys, up = linear(tokens, 5120, 1024), linear(tokens, 5120, 17408)
        heads = Op("aten::scaled_dot_product_attention", [[1, 40, tokens, 128], *[[1, 8, tokens, 128]] * 2])
        gated = [up, plain("silu", 1, tokens, 17408), up, linear(tokens, 17408, 5120)]
        return [norm, square, keys, keys, heads, square, norm, *gated]

    found = identify([lookup(16, 151936, 5120), *layer() * 7, *layer()[:3]])
    assert "Qwen3-14B" in found.candidates
    assert (found.scale.value, found.geometry.layers) == ("13B", 40)
    assert found.geometry.basis["params"] == found.geometry.basis["layers"] == "catalogue"


def test_a_first_stage_has_no_last_norm_and_no_head(identify):
    found = identify(encoder()[:-1] * 3)
    assert (figures(found), found.warnings) == ((None, None), (Gap.STAGE.value,))


def test_a_decoder_whose_encoder_ran_before_the_trace_began(identify):
    assert figures(identify(decoder(tokens=1, encoded=40) * 4)) == (None, None)


def test_bare_blocks_have_a_depth_only_if_something_marks_the_passes(identify):
    ops = block(24, 448, 1664) * 12
    assert (figures(identify(ops)), identify(ops).warnings) == ((None, None), (Gap.BLOCKS.value,))
    marks = [
        {"ph": "X", "cat": "user_annotation", "name": f"ProfilerStep#{n}", "ts": n, "dur": 1}
        for n in range(3)
    ]
    assert figures(identify(events(ops), marks)) == (size(4, 448, 1664, 0), 4)


def test_a_head_may_be_tied(identify):
    assert identify(decoder()).geometry.params_range == (DECODER, DECODER + 41000 * 704)
    assert identify(encoder()).geometry.params_range is None


def test_a_policy_that_is_called_many_times_counts_once(identify):
    body = [linear(1, 11, 48), plain("tanh", 1, 48), linear(1, 48, 48), plain("tanh", 1, 48)]
    step, value = [*body, *body, linear(1, 48, 1), linear(1, 48, 3)], [*body, linear(1, 48, 1)]
    found = identify(step * 20 + value + step * 2)
    assert (found.geometry.params, found.geometry.basis["params"]) == (
        2 * (11 + 48) * 48 + 4 * 48,
        "estimated",
    )


def test_a_recurrent_cell_counts_once_for_all_positions(identify):
    cell = Op("aten::lstm_cell", [[1, 200], [[1, 200], [1, 200]], [800, 200], [800, 200]])
    found = identify([lookup(35, 3000, 200), *[cell] * 35, linear(35, 200, 7)])
    assert found.geometry.params == 3000 * 200 + 2 * 800 * 200 + 7 * 200


def test_a_block_with_two_feed_forward_halves_is_one_layer(identify):
    half, square = feed_forward(50, 320, 1280), linear(50, 320, 320)
    layer = [*half, *[square] * 3, attention(50, 320), square, *half]
    assert identify([linear(50, 80, 320), *layer * 7, linear(50, 320, 500)]).geometry.layers == 7


def test_a_table_inside_each_block_does_not_start_a_pass(identify):
    layer = [lookup(1, 1001, 448), *block(24, 448, 1664)]
    found = identify([linear(24, 16, 448), *layer * 5, plain("layer_norm", 1, 24, 448), linear(24, 448, 32)])
    assert (found.geometry.layers, found.warnings) == (5, ())


def test_bare_blocks_before_one_backward_pass_are_one_pass(identify):
    # FSDP's hook has "Backward" in its name, and runs in the forward pass.
    ops = [Op("RegisterPostBackwardFunction", []), *block(24, 448, 1664)] * 3
    stored = [Op("torch::autograd::AccumulateGrad", [op.dims[1]]) for op in ops if op.name == "aten::linear"]
    assert figures(identify([*ops, *stored, *backward(ops)])) == (size(3, 448, 1664, 0), 3)


def test_even_counts_of_gradients_are_not_two_backward_passes(identify):
    ops = decoder(layers=4)
    shapes = [
        op.dims[op.name == "aten::linear"] for op in ops if op.name in ("aten::linear", "aten::embedding")
    ]
    found = identify([*ops, *(Op("torch::autograd::AccumulateGrad", [s]) for s in shapes), *backward(ops)])
    assert (found.geometry.params, found.geometry.params_range) == (size(4, 704, 2688, 2 * 41000), None)


def test_gradients_show_that_blocks_share_their_weights(identify):
    ops = encoder(layers=6)
    shapes = [[21000, 448], *[[448, 448]] * 4, [1664, 448], [448, 1664]]
    stored = [Op("torch::autograd::AccumulateGrad", [shape]) for shape in shapes]
    assert figures(identify([*ops, *stored, *backward(ops)])) == (size(1, 448, 1664, 21000), 6)


def test_experts_that_no_token_chose_count_too(identify):
    square, norm = linear(4, 448, 448), plain("layer_norm", 1, 4, 448)
    expert = [linear(2, 448, 320), plain("silu", 2, 320), linear(2, 448, 320), linear(2, 320, 448)]
    routed = [linear(4, 448, 12), plain("topk", 4, 12), *expert * 5]
    layer = [norm, *[square] * 3, attention(4, 448), square, norm, *routed]
    found = identify([lookup(4, 21000, 448), *layer * 3, norm])
    assert figures(found) == (448 * (21000 + 3 * (4 * 448 + 12 + 12 * 3 * 320)), 3)


def test_gradients_show_a_weight_that_no_op_applies(identify):
    ops = [plain("mul", 8, 30, 64), linear(8, 1920, 96), plain("relu", 8, 96), linear(8, 96, 2)]
    stored = [
        Op("torch::autograd::AccumulateGrad", [shape]) for shape in ([30, 64, 500], [96, 1920], [2, 96])
    ]
    assert identify([*ops, *stored, *backward(ops)] * 3).geometry.params == 30 * 64 * 500 + 96 * 1922


def test_a_graph_s_runs_tell_equal_blocks_from_passes():
    ops = [linear(4, 168, 256), plain("relu", 4, 256), linear(4, 256, 256), linear(4, 256, 192)] * 12
    trace = replace(trace_of(ops), annotations={"ProfilerStep": 2}, header=Header("onnxruntime"))
    assert Predictor().identify(trace).geometry.params == 6 * 256 * (168 + 256 + 192)


def test_two_bare_stacks_are_not_passes_of_one(identify):
    crossing = block(24, 448, 1664)
    crossing.insert(6, linear(24, 448, 896))
    ops = block(24, 448, 1664) * 4 + crossing * 3
    assert identify((ops + backward(ops)) * 2).geometry.layers == 7


def test_the_products_inside_a_grouped_matmul_are_no_weights_of_their_own(identify):
    def grouped(inputs, outputs):
        inside = (Op("aten::mm", [[2, inputs], [inputs, outputs]]),) * 4
        return Op("aten::_grouped_mm", [[8, inputs], [12, inputs, outputs]], inside)

    square, norm = linear(4, 448, 448), plain("layer_norm", 1, 4, 448)
    routed = [linear(4, 448, 12), plain("topk", 4, 12), grouped(448, 640), grouped(320, 448)]
    layer = [norm, *[square] * 3, attention(4, 448), square, norm, *routed]
    found = identify([lookup(4, 21000, 448), *layer * 3, norm])
    assert figures(found) == (448 * (21000 + 3 * (4 * 448 + 12 + 12 * 3 * 320)), 3)


def test_windows_of_a_convolutional_network_give_no_count(identify):
    ops = [conv(3, 64, 7), *[conv(64, 64)] * 4]
    for width in (128, 256, 512):
        ops += [
            conv(width // 2, width),
            conv(width, width),
            conv(width // 2, width, 1),
            *[conv(width, width)] * 2,
        ]
    ops = [each for op in ops for each in (op, plain("batch_norm", 2, 64), plain("relu", 2, 64))]
    ops.append(linear(2, 512, 1000))
    assert identify(ops).geometry.params == 11_689_512
    assert identify(ops[:30]).geometry.params is None
    assert [model.geometry.params for model in identify(ops[21:] + ops[:42]).models] in ([None], [11_689_512])


def test_a_backward_pass_with_a_matmul_for_each_expert_is_no_window(identify):
    one_by_one = [op._replace(inside=op.inside * 5) for op in backward(decoder())]
    assert identify(decoder() + one_by_one).geometry.layers == 9


def test_blocks_that_reuse_earlier_keys_do_not_make_each_head_a_kv_head(identify):
    norm, square, keys = plain("layer_norm", 1, 24, 512), linear(24, 512, 512), linear(24, 512, 128)
    rest = [attention(24, 512), square, *feed_forward(24, 512, 1408)]
    blocks = [norm, square, keys, keys, *rest] * 2 + [norm, square, *rest] * 5
    found = identify([lookup(24, 24000, 512), *blocks, norm, linear(24, 512, 24000)])
    assert found.geometry.kv_heads == 2
