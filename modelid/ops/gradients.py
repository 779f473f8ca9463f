"""Tell a training step's forward calls from the matmuls that compute their gradients."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from math import ceil

from modelid.ops.calls import WeightCall, is_head
from modelid.ops.formats import narrower
from modelid.trace import Shape


def shows_gradients(calls: list[WeightCall]) -> bool:
    """Whether layers come with their weight gradients, in a table that names no backward op."""
    gemms = {(call.tokens, *call.shape) for call in calls if call.kind == "linear" and call.level == "gemm"}
    trained = [
        (tokens, n, k)
        for tokens, n, k in gemms
        if n > k
        and tokens not in (n, k)
        and (tokens, k, n) in gemms
        and gemms & {(n, k, tokens), (k, n, tokens)}
    ]
    return len(trained) >= 2


def without_gradients(calls: list[WeightCall]) -> list[WeightCall]:
    """A linear layer trains with three matmuls over the same three sizes: tokens, inputs and outputs."""
    kept = []
    triples: defaultdict[Shape, list[WeightCall]] = defaultdict(list)
    for call in calls:
        if call.kind == "linear":
            triples[tuple(sorted((call.tokens, *call.shape)))].append(call)
        else:
            kept.append(call)
    forward_tokens = {call.tokens for call in calls if call.forward}
    for group in triples.values():
        kept += _forward_of_triple(group, forward_tokens)
    return _without_expert_gradients(kept)


def _calls_of(calls: Iterable[WeightCall]) -> int:
    by_record: Counter[tuple[str, str | None]] = Counter()
    for call in calls:
        # FP8 training uses one dtype forward and another for gradients; both are FP8.
        by_record[call.level, call.precision] += call.calls
    return max(by_record.values(), default=0)


def _forward_of_triple(group: list[WeightCall], forward_tokens: set[int]) -> list[WeightCall]:
    known = [call for call in group if call.forward]
    gemms = [c for c in group if c.level == "gemm"] or [c for c in group if c.level == "matmul"]
    if not gemms:
        return known
    applied, weight_gradients = _split(gemms, {call.tokens for call in known}, forward_tokens)
    # With as many tokens as outputs, a weight gradient looks like an input gradient.
    ambiguous = any(call.tokens in call.shape for call in applied)
    uses = _calls_of(gemms) // 3 if ambiguous else _calls_of(weight_gradients)
    if known and _calls_of(known) >= uses:
        return _as_recorded(known, applied, recomputed=_calls_of(known) == 2 * uses and not ambiguous)
    return _from_weight_gradients(weight_gradients, applied, uses) if uses else _frozen(applied)


def _split(
    gemms: list[WeightCall], known_tokens: set[int], forward_tokens: set[int]
) -> tuple[list[WeightCall], list[WeightCall]]:
    """Tokens lead the forward and the input-gradient call; a weight gradient sums over them."""

    def support(tokens: int) -> tuple[int, bool, int]:
        return _calls_of(call for call in gemms if call.tokens == tokens), tokens in forward_tokens, tokens

    counts = known_tokens or {max({call.tokens for call in gemms}, key=support)}
    applied = [call for call in gemms if call.tokens in counts]
    return applied, [call for call in gemms if call.tokens not in counts and call.shape[1] in counts]


def _narrowest(calls: list[WeightCall]) -> str | None:
    return reduce(narrower, (call.precision for call in calls), None)


def _as_recorded(known: list[WeightCall], applied: list[WeightCall], *, recomputed: bool) -> list[WeightCall]:
    return [
        replace(call.repeated(ceil(call.calls / (1 + recomputed))), precision=_narrowest([call, *applied]))
        for call in known
    ]


def _frozen(applied: list[WeightCall]) -> list[WeightCall]:
    """A frozen layer runs forward and back. A head has no twin that returns, and pairs come out even."""
    tall = [call for call in applied if call.shape[0] > call.shape[1]]
    if tall and (is_head(tall[0]) or _calls_of(tall) % 2):
        return tall
    return [call.repeated(ceil(call.calls / 2)) for call in applied]


def _from_weight_gradients(
    gradients: list[WeightCall], applied: list[WeightCall], uses: int
) -> list[WeightCall]:
    forward = []
    for gradient in gradients:
        shape = (gradient.tokens, gradient.shape[0])
        model = next((call for call in applied if call.shape == shape), gradient)
        positions = gradient.shape[1] * gradient.calls
        forward.append(replace(model, shape=shape, calls=gradient.calls, positions=positions, forward=True))
    if (unseen := uses - _calls_of(gradients)) > 0:
        precision = _narrowest(applied)
        model = min(applied, key=lambda call: (call.shape[0] != call.tokens, call.precision != precision))
        forward.append(model.repeated(unseen))
    return forward


def _without_expert_gradients(calls: list[WeightCall]) -> list[WeightCall]:
    """A grouped matmul's input gradient reads the same stack transposed."""
    grouped = {call.shape for call in calls if call.level == "grouped"}

    def halved(call: WeightCall) -> WeightCall:
        stack, outputs, inputs = call.shape
        if (stack, inputs, outputs) not in grouped:
            return call
        # Of an odd number, only one of the two keeps the call that is left over.
        return call.repeated(max((call.calls + (outputs <= inputs)) // 2, 1))

    return [halved(call) if call.level == "grouped" else call for call in calls]
