"""One rank of four, whose blocks are shared out and whose vocabulary may or may not be."""

import pytest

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
