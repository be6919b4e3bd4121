"""How the variance of an unbiased share depends on the share.

Every estimate of a share p here is a mean of scores, one for each message. A score's second moment is linear in p, so

    variance = background + slope * p - curve * p^2

The background is the noise on a category that nobody holds. The slope is about what one holder's hit adds to the
estimate, and the curve is one over the users. For a plain frequency that gives p (1 - p) / n.
"""

from dataclasses import dataclass

import numpy as np

from fewbits.protocols.base.arrays import Floats


@dataclass(frozen=True, eq=False)
class Variance:
    """Each term is one number for all categories, or an array with one for each."""

    background: Floats | float
    slope: Floats | float = 0.0
    curve: Floats | float = 0.0

    def at(self, shares: Floats) -> Floats:
        return np.asarray(np.maximum(self.background + (self.slope - self.curve * shares) * shares, 0))

    def stderr(self, unbiased: Floats) -> Floats:
        """The standard errors of these estimates. One hit and one miss are added, so that none is 0 by luck."""
        hit = np.maximum(self.slope, self.curve)
        return np.sqrt(self.at((unbiased.clip(0, 1) + hit) / (1 + 2 * hit)))

    def times(self, weight: Floats | float) -> "Variance":
        """That of the estimate multiplied by a weight."""
        return Variance(self.background * weight**2, self.slope * weight**2, self.curve * weight**2)

    def __add__(self, other: "Variance") -> "Variance":
        """That of the sum of two independent estimates."""
        return Variance(self.background + other.background, self.slope + other.slope, self.curve + other.curve)
