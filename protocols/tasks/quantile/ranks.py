"""What the protocols for quantiles share about ranks."""

import math
from fractions import Fraction

STEEPNESS = 10
"""Predictions suppose that the density at the quantile is so many times that of uniform data over the range."""


def rank_of(q: float, users: int) -> int:
    """The fewest devices that are at least q of them. It reads q as the decimal typed, so 0.07 of 100 is 7."""
    return math.ceil(Fraction(str(q)) * users)
