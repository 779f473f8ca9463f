"""Makes the meta device quick, and its attention fused as on real devices."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, _meta_registrations
from torch._decomp import global_decomposition_table


@cache
def install_meta_kernels() -> torch.library.Library:
    """Change the meta device for the rest of the process. The cache keeps the library alive."""
    library = torch.library.Library("aten", "IMPL")
    _prefer_native_kernels(library)
    # Left alone, attention falls back to FP32 matmuls, forward and backward.
    library.impl("scaled_dot_product_attention", _attention, "AutogradMeta")
    return library


def _has_meta_kernel(op: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "Meta"))


def _prefer_native_kernels(library: torch.library.Library) -> None:
    """PyTorch overrides its C++ meta kernels with far slower Python ones; keep only those that fill gaps."""
    kernels = {
        op: kernel
        for stage in ("pre_autograd", "post_autograd", "meta")
        for op, kernel in global_decomposition_table[stage].items()
        if getattr(op, "namespace", None) == "aten" and torch._C._dispatch_has_kernel(op.name())
    }
    kernels[torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default] = _fused_forward
    kernels[torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default] = _fused_backward
    overridden = [op for op in kernels if _has_meta_kernel(op)]
    _meta_registrations._meta_lib_dont_use_me_use_register_meta._destroy()
    for op in overridden:
        if not _has_meta_kernel(op):
            library.impl(op, kernels[op], "Meta")


def _attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, *_: Any, **__: Any
) -> Tensor:
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return fused(query, key, value, attn_mask=None if mask is None else mask.detach())[0]


def _fused_forward(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    same_width = query.shape[-1] == value.shape[-1]
    output = torch.empty_like(query) if same_width else query.new_empty((*query.shape[:-1], value.shape[-1]))
    return output, query.new_empty(query.shape[:-1], dtype=torch.float32)


def _fused_backward(gradient: Tensor, *inputs: Tensor, **_: Any) -> tuple[Tensor, ...]:
    return tuple(map(torch.empty_like, inputs[:3]))
