"""Ops of invented models in their order, and the trace that a profiler would write of them."""

import json
from typing import NamedTuple

from modelid.readers import read

BF16 = "c10::BFloat16"


class Op(NamedTuple):
    name: str
    dims: list
    inside: tuple = ()


def linear(tokens, inputs, outputs):
    product = Op("aten::mm", [[tokens, inputs], [inputs, outputs]])
    return Op("aten::linear", [[1, tokens, inputs], [outputs, inputs]], (product,))


def lookup(tokens, rows, width):
    return Op("aten::embedding", [[rows, width], [1, tokens]])


def conv(inputs, outputs, kernel=3, side=32):
    return Op("aten::conv2d", [[2, inputs, side, side], [outputs, inputs, kernel, kernel]])


def plain(name, *shape):
    return Op(f"aten::{name}", [list(shape)])


def attention(tokens, hidden, keys=None):
    query, key = ([1, hidden // 64, length, 64] for length in (tokens, keys or tokens))
    return Op("aten::scaled_dot_product_attention", [query, key, key])


def feed_forward(tokens, hidden, ffn):
    norm = plain("layer_norm", 1, tokens, hidden)
    return [norm, linear(tokens, hidden, ffn), plain("gelu", 1, tokens, ffn), linear(tokens, ffn, hidden)]


def block(tokens, hidden, ffn, encoded=None):
    square, norm = linear(tokens, hidden, hidden), plain("layer_norm", 1, tokens, hidden)
    ops = [norm, square, square, square, attention(tokens, hidden), square]
    if encoded:
        memory = linear(encoded, hidden, hidden)
        ops += [norm, square, memory, memory, attention(tokens, hidden, encoded), square]
    return ops + feed_forward(tokens, hidden, ffn)


def encoder(layers=5, hidden=448, ffn=1664, vocab=21000, tokens=24, encoded=None):
    blocks = block(tokens, hidden, ffn, encoded) * layers
    return [lookup(tokens, vocab, hidden), *blocks, plain("layer_norm", 1, tokens, hidden)]


def decoder(layers=9, hidden=704, ffn=2688, vocab=41000, tokens=24, encoded=None):
    body = encoder(layers, hidden, ffn, vocab, tokens, encoded)
    return [*body, linear(tokens, hidden, vocab), plain("argmax", 1, vocab)]


def vision_tower(layers=6, hidden=576, ffn=2304):
    stem = Op("aten::conv2d", [[1, 3, 224, 224], [hidden, 3, 16, 16]])
    blocks = block(197, hidden, ffn) * layers
    return [stem, lookup(197, 197, hidden), *blocks, plain("layer_norm", 1, 197, hidden)]


def size(layers, hidden, ffn, vocab):
    return layers * (4 * hidden + 2 * ffn) * hidden + vocab * hidden


def backward(ops, *, recompute=False):
    """The backward pass of the linear layers, and an optimizer's step."""
    steps = []
    for op in reversed([op for op in ops if op.name == "aten::linear"]):
        (_, tokens, inputs), (outputs, _) = op.dims
        products = ([[tokens, outputs], [outputs, inputs]], [[outputs, tokens], [tokens, inputs]])
        inside = (*[op] * recompute, *(Op("aten::mm", dims) for dims in products))
        steps.append(Op("autograd::engine::evaluate_function: MmBackward0", [], inside))
    if ops[0].name == "aten::embedding":
        steps.append(
            Op("autograd::engine::evaluate_function: EmbeddingBackward0", [], (plain("embedding_backward"),))
        )
    return [*steps, plain("_foreach_addcdiv_", 8)]


def events(ops, start=0.0, length=100.0, pid=1, tid=1):
    found = []
    for n, op in enumerate(ops):
        types = [
            "long int" if op.name == "aten::embedding" and slot else BF16 for slot in range(len(op.dims))
        ]
        begin, args = start + n * length, {"Input Dims": op.dims, "Input type": types}
        event = {"ph": "X", "cat": "cpu_op", "name": op.name, "pid": pid, "tid": tid, "args": args}
        found.append({**event, "ts": begin, "dur": 0.9 * length})
        found += events(op.inside, begin + 0.05 * length, 0.8 * length / (len(op.inside) or 1), pid, tid)
    return found


def trace_of(*parts):
    """Of lists of events, or of one list of ops."""
    listed = [event for part in parts for event in (events(part) if isinstance(part[0], Op) else part)]
    return read(json.dumps({"traceEvents": listed}).encode())
