"""Lets code that looks at a tensor's values run on the meta device, which holds none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class _OrdinaryValues(TorchFunctionMode):
    """Answers as an ordinary, unpadded batch would.

    Models ask either whether all is as usual (no padding, matching counts) or whether anything is
    unusual (an overflow, a NaN), so the result of `any` or of an inequality is false and the rest are true.
    """

    def __init__(self) -> None:
        super().__init__()
        self._latest = ""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = function.__name__.strip("_")
        on_meta = [argument.is_meta for argument in args if isinstance(argument, Tensor) and argument.ndim]
        if name in ("bool", "contains", "is_all_true") and function is not Tensor.bool and args[0].is_meta:
            if name == "is_all_true":
                return torch.tensor(True, device="cpu")
            return name == "bool" and self._latest not in ("any", "ne", "gt", "lt")
        if name != "get":
            self._latest = name
        if any(on_meta) and not all(on_meta):
            args = tuple(a.to("meta") if isinstance(a, Tensor) and a.ndim else a for a in args)
        return function(*args, **(kwargs or {}))


@contextmanager
def like_an_accelerator() -> Iterator[None]:
    """Treat meta as models treat a GPU: index bookkeeping has values on the CPU, and is copied over."""
    with torch.device("cpu"), _OrdinaryValues():
        yield
