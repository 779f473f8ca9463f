"""The checkpoints that fit a trace, and how well."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modelid.catalog import Checkpoint
from modelid.match.markers import NamedFamily
from modelid.support.arrays import Floats

# Two implementations of one model differ by up to this many nats in their counts.
CLOSE = 4.0
_AS_CLOSE = 1.0


class Terms(NamedTuple):
    """What the trace says of each entry: `cost` in nats, infinite if far, then as in `CheckpointMatch`."""

    cost: Floats
    ranks: NDArray[np.integer]
    score: Floats
    explained: Floats
    recall: Floats
    count_error: Floats
    rarity: Floats


class CheckpointMatch(NamedTuple):
    """How well one checkpoint fits.

    Attributes:
        cost: The nats that its shapes, counts, sizes and times cost, without its name and its prior.
        ranks: The tensor-parallel degree at which it fits best.
        score: The cost on a scale from 1, a perfect fit, down to 0.
        explained: The share of the trace's shapes that the checkpoint has; without shapes, `score`.
        recall: The share of the checkpoint's shapes that the trace has.
        count_error: The spread of log(calls / uses): 0 when the depth agrees, or there are no counts.
        rarity: How few other checkpoints share what it shares with the trace.
        share: Its probability among the fits, if one of them is right.
        is_own: Whether the entry is the user's.
    """

    checkpoint: Checkpoint
    cost: float
    ranks: int
    score: float
    explained: float
    recall: float
    count_error: float
    rarity: float
    named: bool
    share: float
    is_own: bool = False

    @property
    def has_same_shapes(self) -> bool:
        return self.explained > 0.9 and self.recall > 0.9

    @property
    def has_same_counts(self) -> bool:
        return self.count_error < 0.02


@dataclass
class Match:
    """The catalogue's answer for one description.

    Attributes:
        companions: The text encoders and the VAE that ran beside a denoiser.
        library_domains: Those that the libraries in the trace are made for.
        popularity: The log of the best fit's odds of being run.
        alike: Where no checkpoint is close, those with the same kind of block. They know only the classes.
        families: The names of all the catalogue's, where counts were compared.
    """

    fits: list[CheckpointMatch] = field(default_factory=list)
    companions: list[Checkpoint] = field(default_factory=list)
    named: list[NamedFamily] = field(default_factory=list)
    library_domains: frozenset[str] = frozenset()
    popularity: float = 0.0
    alike: list[CheckpointMatch] = field(default_factory=list)
    families: frozenset[str] = frozenset()

    @property
    def contenders(self) -> list[CheckpointMatch]:
        """The fits that the best one does not beat by far."""
        return [fit for fit in self.fits if fit.share >= 0.1 * self.fits[0].share]

    def close(self, most_cost: float = CLOSE) -> list[CheckpointMatch]:
        """The contenders that differ from the trace no more than two implementations of one model do."""
        return [fit for fit in self.contenders if fit.cost <= most_cost]

    def look_alikes(self, best: CheckpointMatch) -> list[CheckpointMatch]:
        """The checkpoints of its domain that fit about as well as this one, however seldom they are run."""
        domain = best.checkpoint.domain
        return [f for f in self.fits if f.cost <= best.cost + _AS_CLOSE and f.checkpoint.domain == domain]
