"""How estimates are rounded."""

import math


def rounded_up(number: float, digits: int = 2) -> float:
    """The number rounded up to so many decimals, so that a need is never understated."""
    # 1.1 × 100 is a little over 110 in floating point.
    return math.ceil(round(number * 10.0**digits, 6)) / 10.0**digits


def three_figures(number: float) -> float:
    return float(f"{number:.3g}")
