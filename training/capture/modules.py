"""Notes which modules run, as `with_stack=True` would at many times the cost."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn


@contextmanager
def called_modules() -> Iterator[set[nn.Module]]:
    called: set[nn.Module] = set()

    def note(module: nn.Module, _: Any) -> None:
        called.add(module)

    with nn.modules.module.register_module_forward_pre_hook(note):
        yield called


def instance_counts(modules: Iterable[nn.Module]) -> dict[str, int]:
    return dict(Counter(type(module).__name__ for module in modules))


def source_files(modules: Iterable[nn.Module]) -> frozenset[str]:
    """The library files that define the modules. The zoo's own would give the label away."""
    names = {type(module).__module__ for module in modules}
    files = (
        getattr(sys.modules.get(name), "__file__", None) for name in names if not name.startswith("training.")
    )
    return frozenset("/".join(Path(file).parts[-3:]) for file in files if file)
