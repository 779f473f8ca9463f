"""The same model run another way: other dtypes, attention kernels, gradients, a compiler, quantisation."""

from collections.abc import Callable
from math import prod
from random import Random

from modelid.fields import NO_MODEL
from modelid.learn.corpus import Capture
from modelid.learn.rewrites.matmuls import Gemm, can_quantize
from modelid.learn.rewrites.quantized import SCHEMES, Scheme
from modelid.learn.rewrites.rows import INDEX, NONE, layout_of, op, spelling, with_labels, with_rows
from modelid.ops.attention import read_attention
from modelid.ops.calls import AttentionCall, WeightCall, is_head, shape_at, type_at
from modelid.ops.layouts import COMPUTING
from modelid.ops.operands import read_product, read_weights
from modelid.trace import KernelUse, OpRow

_KEPT_BY_COMPILER = (
    *COMPUTING,
    "embedding_bag",
    "scan",
    "linalg",
    "fft",
    "sparse",
    "sort",
    "topk",
    "collective",
)
_LOSSES = {
    "Diffusion": ("aten::mse_loss",),
    "Time series": ("aten::mse_loss", "aten::l1_loss"),
    "Recommendation": ("aten::binary_cross_entropy_with_logits", "aten::mse_loss"),
    "Speech": ("aten::_ctc_loss", "aten::nll_loss_forward", "aten::l1_loss"),
    "Vision": (
        "aten::nll_loss_forward",
        "aten::nll_loss_forward",
        "aten::mse_loss",
        "aten::binary_cross_entropy",
    ),
}


def recast(capture: Capture, precision: str, *, autocast: bool) -> Capture:
    """The capture in another dtype.

    Under autocast only the multiplying ops change, and an outer record of each keeps the old dtype.
    """
    old, new = spelling(capture.labels.precision or precision), spelling(precision)
    rows = []
    for row in capture.trace.rows:
        multiplies = layout_of(row).kind in COMPUTING
        if not autocast or multiplies:
            rows.append(row._replace(types=tuple(new if dtype == old else dtype for dtype in row.types)))
        if autocast and (not multiplies or row.name in ("aten::linear", "aten::conv2d")):
            rows.append(row)
    return with_labels(with_rows(capture, rows, kernels={}), precision=precision)


def swap_attention(capture: Capture, rng: Random) -> Capture:
    """Fused attention as another library's kernel, written out by hand, or launched without an op."""
    style = rng.choices(("sdpa", "flash", "eager", "unseen"), (3, 3, 5, 1.5))[0]
    outer = any(row.name == "aten::scaled_dot_product_attention" for row in capture.trace.rows)
    rows = []
    for row in capture.trace.rows:
        layout = layout_of(row)
        call = read_attention(row, layout) if layout.kind == "attention" else None
        if call is None or not call.batch:
            rows += [row] if layout.kind != "attention" or not layout.backward else []
        elif not outer or row.name == "aten::scaled_dot_product_attention":
            rows += _attention_rows(call, style)
    return with_rows(capture, rows)


def _attention_rows(call: AttentionCall, style: str) -> list[OpRow]:
    dtype, size, calls = type_at(call.row, 0), call.head_dim, call.calls
    batch, heads, kv_heads, queries, keys = (
        value or 1 for value in (call.batch, call.heads, call.kv_heads, call.queries, call.keys)
    )
    if style == "sdpa":
        key = (dtype, (batch, heads, keys, size))
        return [
            op(
                "aten::_scaled_dot_product_flash_attention",
                calls,
                (dtype, (batch, heads, queries, size)),
                key,
                key,
            )
        ]
    if style == "flash":
        key = (dtype, (batch, keys, kv_heads, size))
        return [
            op("flash_attn::_flash_attn_forward", calls, (dtype, (batch, queries, heads, size)), key, key)
        ]
    if style == "unseen":
        return []
    stack = batch * heads
    scores = (batch, heads, queries, keys) if size % 3 or batch % 2 else (stack, queries, keys)
    return [
        op("aten::bmm", calls, (dtype, (stack, queries, size)), (dtype, (stack, size, keys))),
        op("aten::_softmax", calls, (dtype, scores)),
        op("aten::bmm", calls, (dtype, (stack, queries, keys)), (dtype, (stack, keys, size))),
    ]


def add_backward(capture: Capture, rng: Random) -> Capture:
    """The capture with a loss, the gradients of its matmuls and convolutions, and often an optimizer step."""
    frozen = rng.random() < 0.08
    rows = list(capture.trace.rows)
    for row in capture.trace.rows:
        layout, dtype = layout_of(row), type_at(row, 0)
        if product := read_product(row, layout):
            b, m, k, n = product.batch, product.rows, product.inner, product.columns
            rows.append(op("aten::bmm", row.calls, (dtype, (b, m, n)), (dtype, (b, n, k))))
            rows.append(op("aten::bmm", row.calls, (dtype, (b, k, m)), (dtype, (b, m, n))))
        elif layout.kind == "matmul" and layout.level == "gemm":
            for weight in read_weights(row, layout):
                (n, k), m = weight.shape, weight.tokens
                rows.append(op("aten::mm", row.calls, (dtype, (m, n)), (dtype, (n, k))))
                rows += [] if frozen else [op("aten::mm", row.calls, (dtype, (n, m)), (dtype, (m, k)))]
        elif row.name == "aten::convolution":
            x, kernel = (dtype, shape_at(row, 0)), (dtype, shape_at(row, 1))
            rows.append(op("aten::convolution_backward", row.calls, NONE, x, kernel))
    rows.append(op("aten::select_backward", 1))
    if capture.labels.architecture == NO_MODEL:
        return with_rows(capture, rows)
    if rng.random() < 0.7:
        rows.append(op(rng.choice(_LOSSES.get(capture.labels.domain or "", ("aten::nll_loss_forward",))), 1))
    if rng.random() < 0.3:
        # The gradient of a gather, which a loss often has.
        rows.append(op("aten::scatter_add_", 1))
    return with_rows(capture, rows + [op("aten::_foreach_addcdiv_", 1)] * (rng.random() < 0.6))


def compile_graph(capture: Capture, rng: Random) -> Capture:
    """The capture as `torch.compile` would run it.

    Inductor keeps library calls and fuses the rest into kernels that are named after their ops.
    """
    rows = []
    for number, row in enumerate(capture.trace.rows):
        layout = layout_of(row)
        if layout.kind in _KEPT_BY_COMPILER:
            rows += [row] if row.name not in ("aten::linear", "aten::matmul") else []
        elif layout.kind != "other" and rng.random() < 0.9:
            rows.append(row._replace(name=f"triton_poi_fused_{row.name.removeprefix('aten::')}_{number % 8}"))
    return with_rows(capture, rows)


def quantize(capture: Capture, rng: Random) -> Capture:
    """Linear layers through bitsandbytes, torchao or quanto: all but the head, the head, or a few shapes.

    The label follows the format that does most of the work outside the head. A close call changes nothing.
    """
    scheme = rng.choice([s for s in SCHEMES if s.precision and "eager" in s.runtimes])
    is_chosen = _layers_to_quantize(rng)
    rows: list[OpRow] = []
    changed: list[WeightCall] = []
    kept: list[WeightCall] = []
    for row in capture.trace.rows:
        layout = layout_of(row)
        if layout.kind == "matmul" and layout.level != "gemm":
            continue
        weights = read_weights(row, layout) if layout.kind in COMPUTING and not layout.backward else []
        if len(weights) == 1 and weights[0].kind == "linear" and is_chosen(weights[0]):
            n, k = weights[0].shape
            rows += scheme.rows(Gemm(weights[0].tokens, k, n, type_at(row, 0), row.calls))
            changed += weights
        else:
            rows.append(row)
            kept += weights
    return _labelled(capture, rows, scheme, changed, kept, rng)


def _labelled(
    capture: Capture,
    rows: list[OpRow],
    scheme: Scheme,
    changed: list[WeightCall],
    kept: list[WeightCall],
    rng: Random,
) -> Capture:
    share = _share_of_work([w for w in changed if not is_head(w)], [w for w in kept if not is_head(w)])
    if not changed or 0.42 < share < 0.55:
        return capture
    of_all = min(_share_of_work(changed, kept), 0.9)
    time = 1000 if share > 0.5 else 1000 * of_all / (1 - of_all) * rng.uniform(0.4, 1.2)
    quantized = with_rows(capture, rows, kernels={scheme.kernel: KernelUse(1, time)} if scheme.kernel else {})
    return with_labels(quantized, precision=scheme.precision) if share > 0.5 else quantized


def _layers_to_quantize(rng: Random) -> Callable[[WeightCall], bool]:
    part, salt = rng.choices(("blocks", "head", "some"), (5, 2, 2))[0], rng.random()

    def is_chosen(weight: WeightCall) -> bool:
        n, k = weight.shape
        if not weight.activation_precision or not can_quantize(k, 8 if part == "head" else n):
            return False
        return (
            Random(f"{salt} {n * k}").random() < 0.35
            if part == "some"
            else is_head(weight) == (part == "head")
        )

    return is_chosen


def _share_of_work(part: list[WeightCall], rest: list[WeightCall]) -> float:
    return sum(weight.work for weight in part) / max(1, sum(weight.work for weight in part + rest))


def quantize_statically(capture: Capture) -> Capture:
    """A convolutional network after PyTorch's static quantisation, which packs every weight out of sight."""
    rows = []
    for row in capture.trace.rows:
        layout = layout_of(row)
        if row.name in ("aten::convolution", "aten::linear"):
            x = shape_at(row, 0)
            name = "quantized::linear" if layout.kind == "matmul" else f"quantized::conv{len(x) - 2}d"
            rows.append(op(name, row.calls, ("c10::quint8", x), NONE))
        elif layout.kind not in ("conv", "matmul", "batch_norm", "relu"):
            rows.append(row)
    return with_labels(with_rows(capture, rows, kernels={}), precision="INT8")


def hide_convolutions(capture: Capture) -> Capture:
    """The capture without its convolutions and batch norms.

    TorchScript's fusers run convolutions, with their norms, without an op.
    """
    return with_rows(
        capture, (r for r in capture.trace.rows if layout_of(r).kind not in ("conv", "batch_norm"))
    )


def fuse_scan(capture: Capture, rng: Random) -> Capture:
    """A state-space block through its GPU kernels, in place of the fallback that was captured."""
    rows, fused = [], False
    name = rng.choice(
        (
            "MambaSplitConv1dScanCombinedFn",
            "SelectiveScanFn",
            "ChunkScanFn",
            "DaoAILab::_causal_conv1d_fwd_cpp",
        )
    )
    has_attention = any(layout_of(row).kind == "attention" for row in capture.trace.rows)
    for row in capture.trace.rows:
        layout, kernel = layout_of(row), shape_at(row, 1)
        if layout.kind == "conv" and len(kernel) >= 3 and kernel[1] == 1:
            dtype, fused = type_at(row, 0), True
            rows.append(
                op(name, row.calls, (dtype, shape_at(row, 0)), (dtype, (kernel[0], prod(kernel[2:]))))
            )
        elif read_product(row, layout):
            rows += [row] if not has_attention and capture.labels.architecture == "Hybrid" else []
        elif layout.kind not in ("softplus", "exp", "triangle"):
            rows.append(row)
    return with_rows(capture, rows) if fused else capture


def use_fbgemm(capture: Capture) -> Capture:
    """Embedding bags as TorchRec runs them: all tables in one flat buffer."""
    is_bag = [layout_of(row).kind == "embedding_bag" for row in capture.trace.rows]
    bags = [row for row in capture.trace.rows if row.name == "aten::embedding_bag"]
    size = sum(prod(shape_at(row, 0)) * row.calls for row in bags)
    if not size:
        return capture
    name = "fbgemm::split_embedding_codegen_lookup_adagrad_function"
    lookup = op(name, 1, NONE, ("float", (size,)), (INDEX, shape_at(bags[0], 1)))
    return with_rows(
        capture, [lookup, *(r for r, bag in zip(capture.trace.rows, is_bag, strict=True) if not bag)]
    )
