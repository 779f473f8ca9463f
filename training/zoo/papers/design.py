"""One architecture and the sizes to record it at."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from training.zoo.entry import Built, Entry, Run
from training.zoo.variety import batch_size, meta_runs

CPU = Run(device="cpu")
CPU_TRAINING = Run("training", "cpu")
AUTOCAST = Run("training", "cpu", "BF16", "autocast")
INT8 = Run("forward", "cpu", "INT8", "dynamic-int8")
COMPILED = Run("forward", "cpu", variant="compile")
FP64 = Run("training", "cpu", "FP64")

Size = tuple[Any, ...]


@dataclass(frozen=True)
class Batch:
    """Makes random inputs whose first axis is the batch."""

    size: int
    dtype: torch.dtype

    def floats(self, *shape: int) -> Tensor:
        return torch.randn(self.size, *shape, dtype=self.dtype)

    def ids(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, (self.size, *shape))


class Model(nn.Module):
    """`example` makes the arguments of `forward`."""

    example: Callable[[Batch], tuple[Any, ...]]


@dataclass(frozen=True)
class Design:
    """A model class with the arguments of each of its sizes.

    Attributes:
        sizes: Recorded on the meta device.
        real: Sizes that really compute, each with its runs.
        published: The sizes, by name, that reproduce a published model and so enter the catalogue.
        family: Given only where the catalogue knows it.
    """

    name: str
    domain: str | None
    architecture: str
    model: Callable[..., Model]
    sizes: Sequence[Size] = ()
    real: Mapping[Size, tuple[Run, ...]] = field(default_factory=dict)
    published: Mapping[str, Size] = field(default_factory=dict)
    family: str | None = None
    lineage: str | None = None
    markers: tuple[str, ...] = ()
    batches: tuple[int, ...] = (2, 4, 8, 16, 20, 32, 64, 128)

    def entries(self) -> Iterator[Entry]:
        names = {size: name for name, size in self.published.items()}
        for size in dict.fromkeys((*names, *self.sizes, *self.real)):
            name = names.get(size) or "-".join((self.name, *map(_spelled, size)))
            on_meta = size in names or size in self.sizes
            yield Entry(
                name=name,
                family=self.family,
                lineage=self.lineage or self.family or self.name,
                domain=self.domain,
                architecture=self.architecture,
                build=partial(self._build, name, size),
                published=size in names,
                markers=self.markers,
                runs=(meta_runs(name) if on_meta else ()) + self.real.get(size, ()),
            )

    def _build(self, name: str, size: Size, run: Run | None, _: int | None) -> Built:
        model = self.model(*size)
        batch = batch_size(name, self.batches[:2] if run and run.device == "cpu" else self.batches)
        return Built(model, lambda dtype: model(*model.example(Batch(batch, dtype))))


def _spelled(argument: Any) -> str:
    if isinstance(argument, tuple):
        return "x".join(map(str, argument)) if len(argument) < 8 else f"{len(argument)}of{max(argument)}"
    return str(getattr(argument, "__name__", argument))


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers with an activation between each two."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def repeated(count: int, make: Callable[[], nn.Module]) -> nn.ModuleList:
    return nn.ModuleList(make() for _ in range(count))
