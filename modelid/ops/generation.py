"""Even out the calls of generation, in which an encoder runs once and its decoder once for every token."""

from collections.abc import Sequence
from dataclasses import replace

from modelid.ops.calls import AttentionCall, WeightCall
from modelid.ops.weights import forward_weights

_MOST_INPUT_CHANNELS = 128


def weights_of_one_pass(calls: list[WeightCall], attention: Sequence[AttentionCall]) -> list[WeightCall]:
    """Each weight with its uses in one run of the encoder and one step of the decoder.

    Empty unless the trace shows such a pair: a text or speech encoder, or a vision tower, before a decoder.
    """
    steps = [call for call in attention if call.queries == 1 and call.batch]
    if len({call.keys for call in steps}) < 2:
        return []
    # Cross-attention reads as many keys as the encoder has positions.
    attended = {call.keys for call in steps}
    encoded = {c.keys for c in attention if c.keys and c.queries == c.keys > 1 and c.keys in attended}
    batches = {call.batch for call in steps}
    stepped = {call.shape for call in calls if call.tokens in batches or call.tokens == 1}

    def is_encoder(call: WeightCall) -> bool:
        reads_input = call.tokens not in batches and any(call.tokens % length == 0 for length in encoded)
        return reads_input or call.shape not in stepped

    encoder = forward_weights(list(filter(is_encoder, calls)), training=False, dtensor=False)
    if not any(w.kind == "linear" for w in encoder) or not any(map(_is_input_layer, encoder)):
        return []
    decoder = forward_weights([c for c in calls if not is_encoder(c)], training=False, dtensor=False)
    if not decoder:
        return []
    weights: dict[tuple[str, tuple[int, ...]], WeightCall] = {}
    for side in (encoder, decoder):
        runs = min(weight.calls for weight in side)
        for weight in side:
            uses = max(1, round(weight.calls / runs))
            known = weights.get((weight.kind, weight.shape), replace(weight, calls=0, positions=0))
            weights[weight.kind, weight.shape] = replace(
                known, calls=known.calls + uses, positions=known.positions + weight.tokens * uses
            )
    return [weights[key] for key in sorted(weights)]


def _is_input_layer(weight: WeightCall) -> bool:
    return weight.kind == "embedding" or (weight.kind == "conv" and weight.input[1] <= _MOST_INPUT_CHANNELS)
