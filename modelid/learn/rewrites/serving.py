"""A language model's capture as a server would record it: fused, split over ranks, often quantised."""

from random import Random
from typing import NamedTuple

from modelid.catalog import Checkpoint, Weight
from modelid.catalog.serving import head_dim, possible_ranks, served_weights
from modelid.learn.corpus import Capture
from modelid.learn.rewrites.matmuls import Gemm, can_quantize, mm
from modelid.learn.rewrites.quantized import SCHEMES, Scheme
from modelid.learn.rewrites.rows import INDEX, INT32, NONE, layout_of, op, spelling, with_labels, with_rows
from modelid.learn.rewrites.served_experts import expert_rows
from modelid.trace import Header, KernelUse, OpRow

_FORMATS = {None: 8, "FP8": 5, "INT4": 4, "INT8": 2, "FP4": 2}
_RUNTIME_MODULES = ("QKVParallelLinear", "RowParallelLinear", "LogitsProcessor", "VocabParallelEmbedding")
_ANOTHER_JOB = {"header": Header(), "collectives": {}}
_SCANS = (
    "vllm::mamba_mixer2",
    "_C::selective_scan_fwd",
    "vllm::qwen_gdn_attention_core",
    "_C::fused_kda_decode",
)


class _Server(NamedTuple):
    """The settings of one simulated server.

    `scheme` is that of the experts, or else of the blocks; `plain` multiplies what is not quantised.
    """

    half: str
    tokens: int
    ranks: int
    scheme: Scheme
    plain: Scheme

    def gemm(self, inputs: int, outputs: int, calls: int) -> Gemm:
        return Gemm(self.tokens, inputs, outputs, spelling(self.half), calls)


def serve(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """The capture as a random server would record it.

    `model` describes the captured network; only its language model runs.
    """
    hidden, server = model.hidden or 0, _draw_server(model, rng)
    weights = served_weights(model, server.ranks, fuse_qkv=True, fuse_gate=True)
    if model.domain == "Multimodal":
        weights = [weight for weight in weights if hidden in weight.shape and weight.kind != "conv"]
    blocks = _block_layers(weights, model)
    if not blocks or not all(can_quantize(w.shape[1], w.shape[0]) for w in blocks):
        server = server._replace(scheme=server.plain)
    rows, kernels = _matmuls(model, weights, blocks, server, rng)
    layers = server.gemm(hidden, hidden, model.layers or max((w.uses for w in blocks), default=1))
    rows += _around_blocks(model, layers, server.ranks, rng)
    if capture.labels.architecture in ("SSM", "Hybrid"):
        rows.append(op(rng.choice(_SCANS), layers.calls, layers.x, layers.x))
    if capture.labels.architecture != "SSM":
        rows += _attention(model, layers, server.ranks, rng, has_op=capture.labels.architecture == "Hybrid")

    modules = {**capture.trace.modules, **dict.fromkeys(_RUNTIME_MODULES, 1)} if capture.trace.modules else {}
    served = with_rows(capture, rows, kernels=kernels, modules=modules, annotations={}, **_ANOTHER_JOB)
    domain = "LLM" if model.domain == "Multimodal" else capture.labels.domain
    return with_labels(served, precision=server.scheme.precision or server.half, domain=domain)


def _draw_server(model: Checkpoint, rng: Random) -> _Server:
    vendor, half = rng.choice(("nvidia", "nvidia", "amd")), rng.choice(("BF16", "BF16", "FP16"))
    tokens = rng.choice((1, 8, 32, 64, 256, 1024, 2048, 8192, rng.randrange(2, 5000)))
    enough = [ranks for ranks in possible_ranks(model) if 0.5e9 < model.params / ranks < 130e9]
    [precision] = rng.choices(list(_FORMATS), list(_FORMATS.values()))
    scheme, plain = (
        rng.choice([s for s in SCHEMES if s.precision == wanted and vendor in s.runtimes])
        for wanted in (precision, None)
    )
    return _Server(half, tokens, rng.choice(enough or [1]), scheme, plain)


def _vocabulary(weights: list[Weight]) -> int:
    return max((weight.shape[0] for weight in weights if weight.kind == "embedding"), default=0)


def _block_layers(weights: list[Weight], model: Checkpoint) -> list[Weight]:
    """The layers that a checkpoint quantises: not its head, its router or a narrow gate."""
    others = (_vocabulary(weights), model.experts)
    return [w for w in weights if w.kind == "linear" and w.shape[0] >= 128 and w.shape[0] not in others]


def _matmuls(
    model: Checkpoint, weights: list[Weight], blocks: list[Weight], server: _Server, rng: Random
) -> tuple[list[OpRow], dict[str, KernelUse]]:
    stacks = [weight for weight in weights if weight.kind == "experts"]
    # Checkpoints of MoE models often quantise the experts alone.
    dense = server.plain if stacks and rng.random() < 0.4 else server.scheme
    # SGLang launches Marlin without an op, but not Marlin's experts.
    is_hidden = stacks and "marlin" in dense.kernel and rng.random() < 0.5
    rows = _outside_blocks([w for w in weights if w not in blocks], server, rng)
    for weight in () if is_hidden else blocks:
        rows += dense.rows(server.gemm(weight.shape[1], weight.shape[0], weight.uses))
    kernels = {dense.kernel: KernelUse(len(blocks), 1000)} if dense.kernel else {}
    if len(stacks) == 2:
        precision, layer = server.scheme.precision, server.gemm(model.hidden or 0, 0, stacks[0].uses)
        rows += expert_rows(stacks, model.top_k or 2, precision, layer, server.ranks, rng)
        kernels[f"fused_moe_kernel_{precision or server.half}".lower()] = KernelUse(stacks[0].uses, 3000)
    return rows, kernels


def _outside_blocks(weights: list[Weight], server: _Server, rng: Random) -> list[OpRow]:
    """The table, the head and the routers. A compiler may hide the first, and a window miss the second."""
    rows, vocab = [], _vocabulary(weights)
    for weight in weights:
        if weight.kind == "embedding" and rng.random() < 0.7:
            rows.append(_lookup(weight, server, rng))
        elif weight.kind == "linear" and (weight.shape[0] != vocab or rng.random() < 0.85):
            rows += server.plain.rows(server.gemm(weight.shape[1], weight.shape[0], weight.uses))
    return rows


def _lookup(weight: Weight, server: _Server, rng: Random) -> OpRow:
    table, output = (spelling(server.half), weight.shape), server.gemm(weight.shape[1], 0, 1).x
    if server.ranks > 1 and rng.random() < 0.5:
        return op("_C::vocab_parallel_embedding", 1, output, (INT32, (server.tokens,)), table)
    return op("aten::embedding", 1, table, (INDEX, (server.tokens,)))


def _around_blocks(model: Checkpoint, g: Gemm, ranks: int, rng: Random) -> list[OpRow]:
    """Norms, activations, collectives and sampling. `g.calls` is the number of layers."""
    rows = [op("aten::argmax", 1, ("float", (g.m, model.vocab or 1)) if rng.random() < 0.7 else NONE)]
    if (draw := rng.random()) < 0.6:
        rows.append(op("_C::fused_add_rms_norm", 2 * g.calls, g.x, g.x, (g.dtype, (g.k,))))
        rows.append(op(rng.choice(("_C::silu_and_mul", "_C::gelu_tanh_and_mul")), g.calls, g.x, g.x))
    elif draw < 0.85:
        rows.append(op("triton_red_fused_add_mean_mul_pow_rsqrt_0", 2 * g.calls, g.x, g.x))
    else:
        # SGLang launches its norms without an op, and passes its activation's name as an argument.
        rows.append(op("sglang::_run_activation_inplace", g.calls, NONE, g.x, g.x))
    if ranks > 1 and rng.random() < 0.92:
        rows.append(op(rng.choice(("vllm::all_reduce", "sglang::outplace_all_reduce")), 2 * g.calls, g.x))
    return rows


def _attention(model: Checkpoint, g: Gemm, ranks: int, rng: Random, *, has_op: bool) -> list[OpRow]:
    size, layers = head_dim(model), model.attention_layers or g.calls
    if not (size and model.heads):
        return []
    heads, kv_heads = model.heads // ranks, max(1, (model.kv_heads or model.heads) // ranks)
    query, key = (g.dtype, (g.m, heads, size)), (g.dtype, (g.m, kv_heads, size))
    rows = []
    if rng.random() < 0.75:
        name = rng.choice(("_C_cache_ops::reshape_and_cache_flash", "sglang::store_cache"))
        rows.append(op(name, layers, key, key))
    if (rotation := rng.random()) < 0.3:
        name = rng.choice(("sgl_kernel::apply_rope_pos_ids_cos_sin_cache", "sglang::apply_rope_inplace"))
        rows.append(op(name, layers, query, key))
    elif rotation < 0.7:
        flat = (g.dtype, (g.m, heads * size)), (g.dtype, (g.m, kv_heads * size))
        rows.append(op("_C::rotary_embedding", layers, (INDEX, (g.m,)), *flat, NONE))
    # FlashInfer and Triton attention are launched without an op.
    if rng.random() < 0.65 or has_op:
        rows.append(op("vllm::unified_attention_with_output", layers, query, key, key, query))
    return rows


def train_in_parallel(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """The forward pass of Megatron with Transformer Engine, or of a tensor-parallel PyTorch plan."""
    ranks, engine = rng.choice(possible_ranks(model)), rng.random() < 0.6
    dtype, batch, length = spelling("BF16"), rng.choice((1, 2, 4)), rng.choice((1024, 2048, 4096, 8192))
    tokens = batch * length
    rows = [op("c10d::allreduce_", 1)] + [
        r for r in capture.trace.rows if layout_of(r).kind in ("silu", "gelu")
    ]
    for weight in served_weights(model, ranks, fuse_qkv=engine, fuse_gate=engine):
        x, stored = (dtype, (length, batch, weight.shape[-1])), (dtype, weight.shape)
        if weight.kind == "embedding":
            rows.append(op("aten::embedding", 1, stored, (INDEX, (batch, length))))
        elif weight.kind == "linear" and engine and weight.uses > 1:
            rows.append(op("_Linear", weight.uses, stored, x))
        elif weight.kind == "linear":
            rows += mm(Gemm(tokens, weight.shape[1], weight.shape[0], dtype, weight.uses))
    size, heads, layers = head_dim(model) or 1, model.heads or 1, model.layers or 1
    query = (dtype, (length, batch, heads // ranks, size))
    key = (dtype, (length, batch, max(1, (model.kv_heads or heads) // ranks), size))
    attention = rng.choice(("FusedAttnFunc", "AttnFuncWithCPAndKVP2P"))
    rows += [op(attention, layers, NONE, query, key, key), op("aten::rms_norm", 2 * layers, query)]
    fp8 = engine and rng.random() < 0.35
    kernels = {"nvjet_qqtst_128x128_h_bz_TNT": KernelUse(layers, 1000)} if fp8 else {}
    return with_labels(
        with_rows(capture, rows, kernels=kernels, **_ANOTHER_JOB), precision="FP8" if fp8 else "BF16"
    )
