"""Choices that differ from entry to entry, and never from one run of the recipe to the next."""

from random import Random

from training.zoo.entry import Run

_TRAINED_SHARE = 1 / 8


def batch_size(name: str, choices: tuple[int, ...] = (1, 1, 2, 4, 8, 12, 16, 32, 50, 64, 128, 256)) -> int:
    return Random(f"{name} batch").choice(choices)


def meta_runs(name: str) -> tuple[Run, ...]:
    """A forward run and, for some, a training run. Fitting derives the other precisions."""
    trained = Random(f"{name} training").random() < _TRAINED_SHARE
    return (Run(), Run("training")) if trained else (Run(),)
