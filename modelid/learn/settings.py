"""What a fit can be told. Apart from `fit`, so that `--help` shows the defaults without scikit-learn."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """`target_error` is the share of held-out answers that may be wrong; `variants` rewrite each capture."""

    target_error: float = 0.04
    seed: int = 0
    variants: int = 10
