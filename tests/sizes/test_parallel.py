"""One rank of four, whose blocks are shared out and whose vocabulary may or may not be."""

import pytest

from modelid.ops.canonicalize import canonicalize
from modelid.ops.layouts import current_layouts
from modelid.sizes.parallel import sums_hidden_states
from modelid.trace import Trace
from tests.structure.jobs import Op, attention, linear, lookup, plain, trace_of

HIDDEN, FFN, VOCAB = 1280, 4352, 24000


def one_rank(table, head):
    norm, share = plain("layer_norm", 1, 24, HIDDEN), HIDDEN // 4
    summed = Op("_c10d_functional::all_reduce", [[1, 24, HIDDEN]])
    mixer = [norm, *[linear(24, HIDDEN, share)] * 3, attention(24, share), linear(24, share, HIDDEN), summed]
    inner = [linear(24, HIDDEN, FFN // 4), plain("gelu", 1, 24, FFN // 4), linear(24, FFN // 4, HIDDEN)]
    blocks = [*mixer, norm, *inner, summed] * 5
    return [lookup(24, table, HIDDEN), *blocks, norm, linear(24, HIDDEN, head), plain("argmax", 1, VOCAB)]


@pytest.mark.parametrize(("table", "head"), [(VOCAB // 4, VOCAB // 4), (VOCAB, VOCAB // 4), (VOCAB, VOCAB)])
def test_the_vocabulary_is_the_model_s_however_the_ranks_hold_it(predictor, table, head):
    sizes = predictor.identify(trace_of(one_rank(table, head))).geometry
    tied = (5 * (4 * HIDDEN + 2 * FFN) + VOCAB) * HIDDEN
    assert (sizes.tensor_parallel, sizes.ffn, sizes.vocab) == (4, FFN, VOCAB)
    assert sizes.params_range == (tied, tied + VOCAB * HIDDEN)


def test_ranks_that_gather_their_own_best_tokens_share_out_the_vocabulary(predictor):
    *layers, _ = one_rank(VOCAB // 4, VOCAB // 4)
    sampler = [plain("argmax", 1, VOCAB // 4), Op("_c10d_functional::all_gather_into_tensor", [[1, 2]])]
    assert predictor.identify(trace_of(layers + sampler)).geometry.vocab == VOCAB


def test_one_sum_shows_ranks_in_a_table_without_counts():
    rows = tuple(row._replace(calls=1) for row in trace_of(one_rank(VOCAB, VOCAB)).rows)
    assert sums_hidden_states(canonicalize(Trace(rows, has_counts=False), current_layouts()), HIDDEN)


def test_a_share_of_layers_whose_ranks_do_not_show_is_not_counted_as_the_model(predictor):
    block = [linear(24, 256, 224), plain("relu", 1, 24, 224), linear(24, 224, 256)]
    summed = Op("_c10d_functional::all_reduce", [[1, 24, 256]])
    alone, shared = (
        predictor.identify(trace_of([linear(24, 40, 256), *layers * 5, linear(24, 256, 10)])).geometry.params
        for layers in (block, [*block, summed])
    )
    assert (alone, shared) == (256 * (40 + 5 * 2 * 224 + 10), None)
