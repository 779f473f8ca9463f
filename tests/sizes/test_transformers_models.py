"""Sizes of transformers' models whose traces are easy to misread."""

from dataclasses import replace

import pytest

from tests.structure.built import record, torch

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore")

TEXT = {"vocab_size": 6100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BLOCKS = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 352}
IDS = torch.arange(4, 26).view(2, 11)


def built(model_type, head, attention="eager", **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **options)
    return getattr(transformers, f"AutoModel{head}").from_config(config, attn_implementation=attention).eval()


def in_order_and_as_counts(predictor, job):
    trace = record(job)
    return [predictor.identify(each).geometry for each in (trace, replace(trace, op_order=None))]


@pytest.mark.parametrize("hidden", [64, 128])
@pytest.mark.parametrize("kv_heads", [1, 2, 4])
def test_gated_queries_beside_a_delta_net_of_their_width(predictor, kv_heads, hidden):
    delta = {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "linear_num_key_heads": 2}
    model = built(
        "qwen3_5_text",
        "ForCausalLM",
        **TEXT | BLOCKS | delta | {"hidden_size": hidden, "intermediate_size": 3 * hidden},
        linear_num_value_heads=4,
        head_dim=32,
        num_key_value_heads=kv_heads,
        layer_types=["linear_attention", "full_attention"] * 2,
    )
    assert [sizes.kv_heads for sizes in in_order_and_as_counts(predictor, lambda: model(IDS))] == [
        kv_heads
    ] * 2


@pytest.mark.parametrize("hidden", [128, 192])
def test_shared_blocks_on_a_table_as_wide_or_narrower(predictor, hidden):
    model = built("albert", "ForMaskedLM", **TEXT | BLOCKS | {"hidden_size": hidden, "vocab_size": 24000})
    for sizes in in_order_and_as_counts(predictor, lambda: model(IDS)):
        assert (sizes.hidden, sizes.params) == (hidden, pytest.approx(model.num_parameters(), rel=0.02))


def test_a_block_without_a_gradient_is_not_a_shared_one(predictor):
    tower = BLOCKS | {"model_type": "clip_vision_model", "hidden_size": 192, "intermediate_size": 768}
    model = built(
        "llava",
        "ForImageTextToText",
        text_config=TEXT | BLOCKS | {"model_type": "llama"},
        vision_config=tower | {"num_hidden_layers": 2, "image_size": 28, "patch_size": 14},
        image_token_index=3,
    )
    ids, optimizer = torch.cat([torch.full((2, 4), 3), IDS], 1), torch.optim.AdamW(model.parameters())

    def step():
        model(ids, pixel_values=torch.zeros(2, 3, 28, 28), labels=ids).loss.backward()
        optimizer.step()

    assert predictor.identify(record(step)).geometry.params == pytest.approx(model.num_parameters(), rel=0.02)


def test_positions_that_are_looked_up_in_every_step_do_not_set_the_passes(predictor):
    model = built("t5", "ForSeq2SeqLM", **TEXT, d_model=64, d_ff=224, d_kv=32, num_heads=4, num_layers=5)
    options = {"min_new_tokens": 4, "max_new_tokens": 4, "decoder_start_token_id": 0}
    found = in_order_and_as_counts(predictor, lambda: model.generate(IDS[:1], **options))
    assert [sizes.layers for sizes in found] == [10, 10]


def test_a_head_on_two_poolings_is_a_part_of_the_model(predictor):
    options = BLOCKS | {"image_size": 56, "patch_size": 14, "num_labels": 1000}
    model = built("dinov2", "ForImageClassification", **options)
    for sizes in in_order_and_as_counts(predictor, lambda: model(torch.zeros(2, 3, 56, 56))):
        assert sizes.params == pytest.approx(model.num_parameters(), rel=0.03)


def test_scores_over_a_sliding_window_do_not_have_the_heads_on_their_second_axis(predictor):
    model = built(
        "longformer", "ForMaskedLM", **TEXT | BLOCKS | {"num_attention_heads": 8}, attention_window=4
    )
    assert [sizes.heads for sizes in in_order_and_as_counts(predictor, lambda: model(IDS[:, :4]))] == [8, 8]


def test_a_stem_that_outweighs_a_block_does_not_make_a_convolutional_network(predictor):
    model = built("videomae", "ForVideoClassification", **BLOCKS, image_size=48, num_frames=4)
    found = in_order_and_as_counts(predictor, lambda: model(torch.zeros(1, 4, 3, 48, 48)))
    assert [(sizes.layers, sizes.hidden) for sizes in found] == [(4, 128)] * 2


def test_a_network_between_the_scores_and_their_softmax_is_a_part_of_attention(predictor):
    options = {"image_size": 32, "window_size": 4, "embed_dim": 32, "depths": [2, 3], "num_heads": [2, 4]}
    model = built("swinv2", "ForImageClassification", **options)
    trace = record(lambda: [model(torch.zeros(1, 3, 32, 32)) for _ in range(2)], shapes=False)
    assert predictor.identify(trace).geometry.layers == 5


def test_a_ranked_head_is_no_router_where_the_activation_is_written_out(predictor):
    model = built("esm", "ForMaskedLM", **BLOCKS, vocab_size=33, pad_token_id=1, mask_token_id=32)
    sizes = predictor.identify(record(lambda: model(IDS).logits.topk(5))).geometry
    assert (sizes.experts, sizes.ffn) == (None, 352)


def test_short_convolutions_among_attention_make_a_hybrid(predictor):
    kinds = ["conv", "conv", "full_attention", "conv"]
    model = built("lfm2", "ForCausalLM", **TEXT | BLOCKS, num_key_value_heads=2, layer_types=kinds)
    found = predictor.identify(record(lambda: model(IDS), shapes=False))
    assert (found.architecture.value, found.architecture.confidence > 0.9) == ("Hybrid", True)


@pytest.mark.parametrize(("rate", "layers"), [(0.0, 8), (0.3, None)])
def test_blocks_that_training_skips_at_random_are_not_a_shallower_model(predictor, rate, layers):
    options = {"hidden_size": 64, "num_attention_heads": 4, "ffn_dim": 160, "word_embed_proj_dim": 64}
    model = built("opt", "ForCausalLM", **TEXT | options, num_hidden_layers=8, layerdrop=rate).train()
    found = in_order_and_as_counts(predictor, lambda: model(IDS, labels=IDS).loss.backward())
    assert [(sizes.layers, bool(sizes.params)) for sizes in found] == [(layers, bool(layers))] * 2


def trained(model, steps=1, **inputs):
    optimizer = torch.optim.AdamW(model.train().parameters())

    def job():
        for _ in range(steps):
            model(**inputs).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return job


def test_a_feed_forward_layer_that_runs_about_as_often_as_a_scan_is_not_its_output(predictor):
    kinds = ["linear_attention", "mlp", "full_attention", "mlp", "linear_attention", "mlp"]
    mamba = {"mamba_num_heads": 8, "mamba_head_dim": 32, "n_groups": 1, "chunk_size": 16, "head_dim": 32}
    options = TEXT | mamba | {"hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 352}
    model = built("nemotron_h", "ForCausalLM", **options, num_key_value_heads=1, layers_block_type=kinds)
    assert [sizes.layers for sizes in in_order_and_as_counts(predictor, lambda: model(IDS))] == [6, 6]


def test_a_tied_head_s_gradients_over_two_steps_of_two_networks_are_one_weight_s(predictor):
    sides = {"layers": 3, "attention_heads": 4, "ffn_dim": 352}
    options = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sides.items()}
    model = built("whisper", "ForSpeechSeq2Seq", **TEXT | options, d_model=128, max_source_positions=40)
    model.config.decoder_start_token_id = 1
    job = trained(model, 2, input_features=torch.zeros(2, 80, 80), labels=IDS)
    for sizes in in_order_and_as_counts(predictor, job):
        assert sizes.params == pytest.approx(model.num_parameters(), rel=0.04)


def test_an_odd_number_of_trained_expert_layers_is_not_rounded_up(predictor):
    options = TEXT | BLOCKS | {"num_hidden_layers": 3, "num_key_value_heads": 4, "intermediate_size": 96}
    model = built("mixtral", "ForCausalLM", **options, num_local_experts=16)
    for sizes in in_order_and_as_counts(predictor, trained(model, input_ids=IDS, labels=IDS)):
        assert sizes.params == pytest.approx(model.num_parameters(), rel=0.02)


def test_a_backward_pass_without_an_optimizer_does_not_rule_out_shared_blocks(predictor):
    model = built("albert", "ForMaskedLM", **TEXT | BLOCKS | {"hidden_size": 192})
    sizes = predictor.identify(record(lambda: model(IDS, labels=IDS).loss.backward())).geometry
    assert sizes.params == pytest.approx(model.num_parameters(), rel=0.03)


def test_blocks_that_attend_over_time_too_are_not_an_image_model_s_family(predictor):
    options = {
        "hidden_size": 320,
        "num_hidden_layers": 3,
        "num_attention_heads": 10,
        "intermediate_size": 960,
    }
    model = built(
        "timesformer", "ForVideoClassification", **options, image_size=96, num_frames=2, num_labels=1000
    )
    job = trained(model, pixel_values=torch.zeros(1, 2, 3, 96, 96), labels=torch.zeros(1, dtype=int))
    assert predictor.identify(record(job)).model.value == "Vision"


def test_counts_that_a_few_passes_do_not_divide_give_no_other_depth(predictor):
    model = built("longt5", "ForSeq2SeqLM", **TEXT, d_model=64, d_ff=224, d_kv=32, num_heads=4, num_layers=17)
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "decoder_start_token_id": 0}
    _, counted = in_order_and_as_counts(predictor, lambda: model.generate(IDS, **options))
    assert counted.layers in (None, 34)


def test_blocks_with_an_unknown_mixer_among_attention_are_not_called_a_transformer(predictor):
    kinds = ["linear_attention", "linear_attention", "full_attention"] * 2
    options = TEXT | BLOCKS | {"num_hidden_layers": 6, "num_key_value_heads": 2, "num_local_experts": 4}
    model = built("minimax", "ForCausalLM", **options, layer_types=kinds, block_size=16)
    found = predictor.identify(replace(record(lambda: model(IDS)), op_order=None))
    assert found.architecture.value != "Transformer"


def test_experts_that_run_one_by_one_on_few_tokens_are_not_counted_as_dense_layers(predictor):
    options = {"num_key_value_heads": 2, "kv_channels": 32, "num_local_experts": 8, "intermediate_size": 160}
    model = built("jetmoe", "ForCausalLM", **TEXT | options, hidden_size=192, num_hidden_layers=4)
    _, counted = in_order_and_as_counts(predictor, lambda: model(IDS[:1, :1]))
    assert counted.params in (None, pytest.approx(model.num_parameters(), rel=0.05))


@pytest.mark.parametrize("start", [0.07, 0.25])
def test_two_towers_are_one_model_where_the_trace_starts_within_either(predictor, start):
    tower = BLOCKS | {"hidden_size": 192, "intermediate_size": 768, "image_size": 28, "patch_size": 14}
    model = built("clip", "", text_config=TEXT | BLOCKS, vision_config=tower, projection_dim=96)
    trace = record(lambda: [model(IDS, torch.zeros(2, 3, 28, 28)) for _ in range(3)])
    late = trace.with_op_order(trace.op_order.select(slice(int(start * len(trace.op_order)), None)))
    [found] = predictor.identify(late).models
    assert found.geometry.params == pytest.approx(model.num_parameters(), rel=0.03)


def test_a_head_s_gradient_before_the_table_s_does_not_show_them_tied(predictor):
    model = built("llama", "ForCausalLM", **TEXT | BLOCKS)
    trace = record(trained(model, input_ids=IDS, labels=IDS))
    order = trace.op_order
    stop = order.start[order.where(lambda row: "EmbeddingBackward" in row.name)].min()
    sizes = predictor.identify(trace.with_op_order(order.select(order.end < stop))).geometry
    assert max(sizes.params_range or [sizes.params]) == pytest.approx(model.num_parameters(), rel=0.02)


def test_gated_queries_beside_a_delta_net_with_one_fused_projection(predictor):
    delta = {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "linear_num_key_heads": 2}
    experts = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
    model = built(
        "qwen3_next",
        "ForCausalLM",
        **TEXT | BLOCKS | delta | experts | {"hidden_size": 64, "shared_expert_intermediate_size": 64},
        linear_num_value_heads=4,
        head_dim=32,
        num_key_value_heads=4,
        layer_types=["linear_attention", "full_attention"] * 2,
    )
    assert [sizes.kv_heads for sizes in in_order_and_as_counts(predictor, lambda: model(IDS))] == [4, 4]


def test_the_gradients_of_an_unfinished_second_step_are_no_further_weights(predictor):
    mamba = {"num_heads": 8, "head_dim": 32, "n_groups": 1, "chunk_size": 16, "tie_word_embeddings": True}
    model = built("mamba2", "ForCausalLM", **TEXT | mamba, hidden_size=128, num_hidden_layers=5)
    trace = record(trained(model, 2, input_ids=IDS, labels=IDS))
    order = trace.op_order
    stored = order.start[order.where(lambda row: row.name == "torch::autograd::AccumulateGrad")]
    cut = trace.with_op_order(order.select(order.end < stored[int(0.85 * len(stored))]))
    sizes = predictor.identify(cut).geometry
    assert min(sizes.params_range or [sizes.params]) == pytest.approx(model.num_parameters(), rel=0.03)
