from modelid.ops.sizes import measure
from tests.ops.rows import INDEX, canonical, embedding, mm, row, sdpa, trained

TOKENS, HIDDEN, FFN, VOCAB, LAYERS = 40, 1024, 2816, 20_000, 5
BLOCK = HIDDEN * (2 * HIDDEN + 2 * 256 + 3 * FFN)


def blocks(passes=1, ranks=1):
    calls, query, key, ffn = LAYERS * passes, HIDDEN // ranks, 256 // ranks, FFN // ranks
    sizes = (HIDDEN, query + 2 * key), (query, HIDDEN), (HIDDEN, 2 * ffn), (ffn, HIDDEN)
    return [mm(TOKENS, *pair, calls=calls) for pair in sizes]


def decoder(passes=1, ranks=1):
    vocab = VOCAB // ranks
    ends = embedding(vocab, HIDDEN, 1, TOKENS, calls=passes), mm(TOKENS, HIDDEN, vocab, calls=passes)
    return [*ends, *blocks(passes, ranks)]


def test_a_decoder_s_sizes_do_not_depend_on_the_number_of_passes():
    sizes = measure(canonical(*decoder(3), sdpa(16, 64, TOKENS, TOKENS, calls=3 * LAYERS)))
    assert (sizes.hidden, sizes.ffn, sizes.heads, sizes.kv_heads) == (HIDDEN, FFN, 16, 4)
    assert (sizes.vocab, sizes.passes, sizes.layers) == (VOCAB, 3, LAYERS)
    assert sizes.params == LAYERS * BLOCK + VOCAB * HIDDEN


def test_depth_is_unknown_without_counts():
    assert measure(canonical(*decoder(), sdpa(16, 64, TOKENS, TOKENS), has_counts=False)).layers is None


def test_a_rank_s_share_is_scaled_to_the_whole_model_even_without_an_attention_op():
    sizes = measure(canonical(*decoder(ranks=4), row("vllm::all_reduce", (TOKENS, HIDDEN))))
    assert (sizes.tensor_parallel, sizes.layers) == (4, LAYERS)
    assert sizes.params == LAYERS * BLOCK + VOCAB * HIDDEN


def test_data_parallelism_splits_nothing():
    assert measure(canonical(*decoder(), row("c10d::allreduce_"))).tensor_parallel == 1


def test_the_rotation_shows_the_heads_of_attention_that_has_no_op():
    rotation = row("sgl_kernel::apply_rope_pos_ids_cos_sin_cache", (TOKENS, 16, 64), (TOKENS, 4, 64))
    sizes = measure(canonical(*decoder(), rotation))
    assert (sizes.heads, sizes.kv_heads) == (16, 4)


def test_gradients_tell_an_untied_head_from_a_tied_one():
    def params(gradients):
        stored = row("torch::autograd::AccumulateGrad", (VOCAB, HIDDEN), calls=gradients)
        layers = *trained(TOKENS, HIDDEN, VOCAB), *trained(TOKENS, HIDDEN, HIDDEN)
        return measure(canonical(embedding(VOCAB, HIDDEN, 1, TOKENS), *layers, stored)).params

    assert params(2) - params(1) == VOCAB * HIDDEN


def test_all_experts_count_and_only_the_chosen_ones_are_active():
    stacks = (8, 2 * FFN, HIDDEN), (8, HIDDEN, FFN)
    experts = row("vllm::outplace_fused_experts", (TOKENS, HIDDEN), *stacks, (TOKENS, 2))
    sizes = measure(canonical(mm(TOKENS, HIDDEN, 8), experts))
    expert, router = 3 * FFN * HIDDEN, 8 * HIDDEN
    assert (sizes.experts, sizes.top_k) == (8, 2)
    assert (sizes.params, sizes.active_params) == (8 * expert + router, 2 * expert + router)


def test_a_recommender_s_equal_tables_are_all_counted():
    bags = row("aten::embedding_bag", (500_000, 64), (INDEX, (128,)), calls=26)
    sizes = measure(canonical(bags, mm(128, 13, 64)))
    assert (sizes.vocab, sizes.params) == (None, 26 * 500_000 * 64 + 13 * 64)
