"""The same run as each kind of input shows it: all levels or leaves, with or without counts and names."""

from random import Random

from modelid.classify.feature_terms import ACTIVATIONS
from modelid.fields import NO_MODEL
from modelid.learn.corpus import Capture
from modelid.learn.rewrites.rows import NONE, layout_of, op, with_rows, with_trace
from modelid.ops.calls import shape_at, type_at
from modelid.ops.layouts import MULTIPLYING
from modelid.trace import KernelUse, OpRow
from modelid.trace.dtypes import precision_of

_WRAPPERS = frozenset(
    {"aten::linear", "aten::matmul", "aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::to"}
)
_DEFINING = (
    *MULTIPLYING,
    "attention",
    "recurrent",
    "scan",
    "embedding_bag",
    "sparse",
    "linalg",
    "scatter",
    "softmax",
)
# Ops that the code around any model may run: data augmentation, masks, metrics, schedulers.
_INCIDENTAL = (
    "aten::argmax",
    "aten::topk",
    "aten::sort",
    "aten::triu",
    "aten::cos",
    "aten::exp",
    "aten::sigmoid",
    "aten::tanh",
    "aten::clamp_min",
)
_GEMM_KERNELS = {
    "FP64": "cutlass_80_tensorop_d884gemm",
    "FP32": "ampere_sgemm_128x64_tn",
    "BF16": "Cijk_Alik_Bljk_BBS_BH",
    "FP16": "ampere_fp16_s16816gemm_fp16",
}


def leaves_only(capture: Capture, rng: Random) -> Capture:
    """The capture without the ops that only wrap others.

    TraceLens keeps the ops that launch kernels, so an embedding shows as the gather inside it.
    """
    rows = []
    lookup = rng.choice(("aten::index_select", "aten::embedding"))
    for row in capture.trace.rows:
        if row.name == "aten::embedding" and lookup != row.name:
            rows.append(
                op(
                    lookup,
                    row.calls,
                    (type_at(row, 0), shape_at(row, 0)),
                    NONE,
                    ("long int", shape_at(row, 1)),
                )
            )
        elif row.name not in _WRAPPERS:
            rows.append(row)
    has_leaves = any(layout_of(row).kind in MULTIPLYING for row in rows)
    return with_rows(capture, rows) if has_leaves else capture


def jitter(capture: Capture, rng: Random) -> Capture:
    """The capture with some light ops dropped and others added.

    Light ops differ between versions of one model, so no classifier may lean on any one of them.
    """
    kinds = sorted({layout_of(row).kind for row in capture.trace.rows}.difference(_DEFINING))
    # Only an activation tells an MLP from a loop of matmuls.
    fixed = ACTIVATIONS if capture.labels.architecture in ("MLP", NO_MODEL) else ()
    lost = {kind for kind in kinds if rng.random() < 0.15 and kind not in fixed}
    gained = [op(name, 1) for name in _INCIDENTAL if rng.random() < 0.12]
    rows = [row for row in capture.trace.rows if layout_of(row).kind not in lost]
    return with_trace(capture, rows=(*rows, *(row for row in gained if layout_of(row).kind not in fixed)))


def repeat(capture: Capture, passes: int) -> Capture:
    return with_trace(
        capture, rows=tuple(row._replace(calls=row.calls * passes) for row in capture.trace.rows)
    )


def without_counts(capture: Capture) -> Capture:
    return with_trace(
        capture, rows=tuple(row._replace(calls=1) for row in capture.trace.rows), has_counts=False, kernels={}
    )


def without_names(capture: Capture) -> Capture:
    return with_trace(capture, modules={}, sources=frozenset())


def with_kernels(capture: Capture, rng: Random) -> Capture:
    """Library kernels for the plain matmuls and convolutions, beside any that a quantiser added."""
    kernels = dict(capture.trace.kernels)
    label = capture.labels.precision
    time = 1000 if label in _GEMM_KERNELS else rng.uniform(30, 500)
    present = {
        precision_of(type_at(row, 0)) for row in capture.trace.rows if layout_of(row).kind in MULTIPLYING
    }
    for precision, name in _GEMM_KERNELS.items():
        if precision in present:
            is_minor = label in _GEMM_KERNELS and label != precision
            kernels[name] = KernelUse(1, time * (rng.uniform(0, 0.3) if is_minor else 1))
    return with_trace(capture, kernels=kernels)


def without_dtypes(capture: Capture) -> Capture:
    """The capture without dtypes, as `key_averages().table()` and the oldest traces record it."""
    return with_rows(capture, (OpRow(row.name, (), row.dims, row.calls) for row in capture.trace.rows))
