"""Multiply a capture by rewriting it as other runtimes would record it, then as each form of input."""

from random import Random

from modelid.catalog import Checkpoint
from modelid.fields import NO_MODEL, UNQUANTIZED
from modelid.learn.corpus import Capture
from modelid.learn.rewrites import forms, resizing, runtimes, serving
from modelid.learn.rewrites.as_input import as_input
from modelid.learn.rewrites.exported import is_exported, rewrite_exported
from modelid.learn.rewrites.rows import layout_of

_PRECISION_ODDS = {"FP32": 6, "BF16": 7, "FP16": 6, "FP64": 0.5}


def is_servable(capture: Capture, model: Checkpoint) -> bool:
    """Whether it is a decoder-only language model, alone or behind a vision tower."""
    is_decoder = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in capture.trace.modules)
    is_language_model = (model.domain == "LLM" and is_decoder) or (
        model.domain == "Multimodal" and model.params > 2e9
    )
    has_experts = any(weight.kind == "experts" for weight in model.weights)
    return (
        is_language_model
        and bool(model.hidden and model.vocab)
        and model.architecture != "RNN"
        and bool(model.experts) == has_experts
    )


def rewrite(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    """One random variant of a capture of `model`, with labels that are true of the variant."""
    if is_exported(capture):
        return rewrite_exported(capture, model, rng)
    servable, draw = is_servable(capture, model), rng.random()
    if capture.labels.family is None:
        # An invented geometry borrows some family's classes, which say nothing true of it.
        capture = forms.without_names(capture)
    can_recount = capture.trace.has_counts and capture.labels.run in ("forward", "training")
    served, resized = servable and draw < (0.5 if model.params > 2e9 else 0.2), False
    if served:
        capture = serving.serve(capture, model, rng)
    elif servable and draw > 0.92 and _is_dense_transformer(model):
        capture = runtimes.add_backward(serving.train_in_parallel(capture, model, rng), rng)
    else:
        capture = _run_differently(capture, model, rng)
    # A change of size cannot be labelled where the size is unknown.
    if can_recount and model.params and model.domain != "Diffusion":
        capture, resized = _resize(capture, model, rng, served=served)
    may_replay = served or _is_pipeline(capture, model)
    return as_input(capture, model, rng, needs_counts=resized, may_replay=may_replay)


def _is_dense_transformer(model: Checkpoint) -> bool:
    return model.architecture == "Transformer" and bool(model.heads) and not model.experts


def _is_pipeline(capture: Capture, model: Checkpoint) -> bool:
    return model.domain == "Diffusion" and any(
        layout_of(row).kind == "embedding" for row in capture.trace.rows
    )


def _resize(capture: Capture, model: Checkpoint, rng: Random, *, served: bool) -> tuple[Capture, bool]:
    """Perhaps the capture at another size, and whether only its counts show the change."""
    draw = rng.random()
    if draw < 0.07:
        return resizing.change_depth(capture, model, rng), True
    if draw < 0.13 and model.architecture == "Transformer":
        capture = resizing.blocks_only(capture, model, rng)
    elif draw < 0.25 and not served:
        capture = resizing.change_outputs(capture, model, rng)
    elif draw < 0.35 and not served and model.domain in ("LLM", "Text encoder") and model.params < 2e9:
        capture = resizing.replace_head(capture, model, rng)
    return capture, False


def _run_differently(capture: Capture, model: Checkpoint, rng: Random) -> Capture:
    labels = capture.labels
    is_plain = labels.precision in UNQUANTIZED and (labels.device == "meta" or labels.precision == "FP32")
    capture = _with_other_kernels(capture, rng)
    if is_plain:
        capture = _in_another_dtype(capture, rng)
    if labels.run == "forward" and labels.precision in UNQUANTIZED:
        draw = rng.random()
        if packed := _as_packed_cnn(capture, draw, is_plain=is_plain):
            return packed
        if (0.35 if model.domain == "Diffusion" else 0) <= draw < 0.45:
            capture = runtimes.add_backward(capture, rng)
        elif is_plain and draw > 0.8:
            capture = runtimes.quantize(capture, rng)
    return runtimes.compile_graph(capture, rng) if rng.random() < 0.12 else capture


def _with_other_kernels(capture: Capture, rng: Random) -> Capture:
    labels = capture.labels
    if labels.architecture in ("SSM", "Hybrid") and labels.domain == "LLM" and rng.random() < 0.5:
        capture = runtimes.fuse_scan(capture, rng)
    if labels.domain == "Recommendation" and rng.random() < 0.4:
        capture = runtimes.use_fbgemm(capture)
    if labels.architecture != NO_MODEL and rng.random() < 0.7:
        capture = runtimes.swap_attention(capture, rng)
    return capture


def _in_another_dtype(capture: Capture, rng: Random) -> Capture:
    [precision] = rng.choices(list(_PRECISION_ODDS), list(_PRECISION_ODDS.values()))
    multiplies = any(layout_of(row).kind in ("matmul", "conv") for row in capture.trace.rows)
    may_autocast = multiplies and capture.labels.precision == "FP32" and precision in ("BF16", "FP16")
    return runtimes.recast(capture, precision, autocast=may_autocast and rng.random() < 0.4)


def _as_packed_cnn(capture: Capture, draw: float, *, is_plain: bool) -> Capture | None:
    """For the highest draws, a convolutional network with its weights out of sight."""
    if capture.labels.architecture != "CNN":
        return None
    if is_plain and draw > 0.94:
        return runtimes.quantize_statically(capture)
    return runtimes.hide_convolutions(capture) if draw > 0.92 and capture.labels.domain == "Vision" else None
