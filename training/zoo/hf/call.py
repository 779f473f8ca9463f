"""The seeded batch size and length of a recorded call."""

from dataclasses import dataclass
from random import Random
from typing import Any

import torch

from training.zoo.entry import Run
from training.zoo.hf.series import Series
from training.zoo.hf.sizes import language_part

_ROUND_LENGTHS = (32, 64, 128, 128, 256, 384, 512, 512, 1024, 1024, 2048, 4096)


@dataclass(frozen=True)
class Call:
    """The circumstances of one call. `length` counts tokens."""

    config: Any
    run: Run
    options: dict[str, Any]
    batch: int
    length: int

    @classmethod
    def draw(cls, series: Series, config: Any, run: Run, random: Random) -> "Call":
        context = getattr(language_part(config), "max_position_embeddings", None) or 0
        longest = min(series.longest, context) if context > 0 else series.longest
        if run.device == "cpu":
            return cls(
                config, run, series.inputs, random.choice((1, 1, 2)), random.randint(5, min(longest, 40))
            )
        lengths = [length for length in _ROUND_LENGTHS if length <= longest] or [8, 16]
        length = random.choice(lengths) if random.random() < 0.65 else random.randint(6, min(longest, 900))
        return cls(config, run, series.inputs, random.choice((1, 1, 1, 2, 3, 4, 4, 8, 8, 16, 32)), length)

    def tokens(self, length: int | None = None) -> torch.Tensor:
        vocab = getattr(language_part(self.config), "vocab_size", None) or 30
        return torch.randint(4, min(vocab, 1000), (self.batch, length or self.length))

    @property
    def is_training(self) -> bool:
        return self.run.kind == "training"
