"""Sums and differences of independent estimates, with intervals that allow for skew.

An estimate's standard error s gives a normal interval, which reaches z s to each side. Its own interval may reach
further on one side, because its data are rare or skewed. Call the squared reach less (z s)^2 that side's *excess*.

Variances add, but skew fades as estimates are added. In a sum of m like ones, the third cumulant lengthens the squared
reach by sqrt(m) times what it does in each. So excesses combine as the root of their sum of squares, and

    reach^2 = z^2 (sum of variances) + sqrt(sum of excess^2)

This gives a lone estimate its own interval back, and many of them the normal one. It was designed for this project,
and is approximate. docs/breakdowns.md has its measured coverage.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.result import Figures
from fewbits.protocols.stats.widening import widen_to_hold

_STEPS = 12  # Each at least halves the error of a z-score's logarithm.


def normal_reach(alpha: float) -> float:
    """z: how many standard errors a normal interval reaches to each side."""
    return float(-ndtri(alpha / 2))


@dataclass(frozen=True, eq=False)
class Readings:
    """Unbiased values, their variances, and the excess `below` and `above` each, at the level that `z` stands for."""

    value: Floats
    variance: Floats
    below: Floats
    above: Floats
    z: float

    @classmethod
    def of(cls, figures: Figures, alpha: float) -> Self:
        """An interval may have been moved or widened to hold the estimate, so a reach counts from the nearer value."""
        assert figures.stderr is not None
        value = figures.estimate if figures.unbiased is None else figures.unbiased
        z, variance = normal_reach(alpha), figures.stderr**2
        down = np.minimum(value, figures.estimate) - figures.low
        up = figures.high - np.maximum(value, figures.estimate)
        below, above = (np.maximum(reach.clip(0) ** 2 - z**2 * variance, 0) for reach in (down, up))
        return cls(value, variance, below, above, z)

    def times(self, weight: float) -> "Readings":
        below, above = (self.below, self.above) if weight >= 0 else (self.above, self.below)
        square = weight**2
        return Readings(weight * self.value, square * self.variance, square * below, square * above, self.z)

    def __add__(self, other: "Readings") -> "Readings":
        below, above = np.hypot(self.below, other.below), np.hypot(self.above, other.above)
        return Readings(self.value + other.value, self.variance + other.variance, below, above, self.z)

    def __sub__(self, other: "Readings") -> "Readings":
        return self + other.times(-1)

    def totals(self, places: Array, variance: Floats) -> "Readings":
        """The sum of the entries at each place. They are correlated, so the caller gives the sums' variances."""
        value, below, above = (
            np.bincount(places, terms, len(variance)) for terms in (self.value, self.below**2, self.above**2)
        )
        return Readings(value.astype(float), variance, np.sqrt(below), np.sqrt(above), self.z)

    def reaches(self) -> tuple[Floats, Floats]:
        """How far the intervals reach down, and up."""
        normal = self.z**2 * self.variance
        return np.sqrt(normal + self.below), np.sqrt(normal + self.above)

    def figures(self, estimate: Floats, least: float = -np.inf, most: float = np.inf) -> Figures:
        """With intervals that are cut to the possible values, and that hold the estimate."""
        down, up = self.reaches()
        low, high = widen_to_hold(estimate, (self.value - down).clip(least, most), (self.value + up).clip(least, most))
        return Figures(estimate, low, high, self.value, np.sqrt(self.variance))

    def pvalues(self) -> Floats:
        """For each entry, that it is 0. The score t solves value^2 = t^2 variance + (t / z)^3 excess."""
        gap, excess = np.abs(self.value), np.where(self.value > 0, self.below, self.above)
        score = np.full(len(gap), self.z)
        for _ in range(_STEPS if excess.any() else 1):
            score = _scores(gap, np.sqrt(self.variance + excess * score / self.z**3))
        return normal_pvalues(score, np.ones(1))


class Lumps(NamedTuple):
    """A weighted sum of estimates whose errors may come in lumps: on tied data a quantile is right, or a step away.

    Each interval has an even part, which adds in squares. What is left on its longer side adds in full.
    """

    value: Floats
    even: Floats
    down: Floats
    up: Floats
    stderr: Floats | None

    @classmethod
    def of(cls, parts: Sequence[Figures], weights: Floats) -> Self:
        estimates = np.array([part.estimate for part in parts])
        ends = weights[:, None] * (np.array([[part.low for part in parts], [part.high for part in parts]]) - estimates)
        down, up = -ends.min(axis=0), ends.max(axis=0)
        even, errors = np.minimum(down, up), [part.stderr for part in parts if part.stderr is not None]
        stderr = np.sqrt(weights**2 @ np.square(errors)) if len(errors) == len(parts) else None
        return cls(weights @ estimates, np.linalg.norm(even, axis=0), (down - even).sum(0), (up - even).sum(0), stderr)

    def figures(self) -> Figures:
        return Figures(
            self.value, self.value - self.even - self.down, self.value + self.even + self.up, None, self.stderr
        )

    def pvalues(self, alpha: float, rounding: Floats) -> Floats:
        """For each entry, that it is 0. A lump is no evidence, nor is what `rounding` could explain."""
        clear = np.abs(self.value) - np.where(self.value > 0, self.down, self.up) - rounding
        return normal_pvalues(clear.clip(0), self.even / normal_reach(alpha))


def _scores(gaps: Floats, errors: Floats) -> Floats:
    """Gaps over their standard errors, up to where a p-value would round to 0. No gap scores 0, with any error."""
    return np.asarray(gaps / np.maximum(errors, np.maximum(gaps / 37, np.finfo(float).tiny)))


def normal_pvalues(values: Floats, errors: Floats) -> Floats:
    """For each value, that it is 0 but for a normal error."""
    return np.asarray(2 * ndtr(-_scores(np.abs(values), errors)))


def any_of(pvalues: Floats) -> float:
    """The p-value for all the hypotheses at once, by Simes's rule: the least of m p_(k) / k."""
    return float((np.sort(pvalues) * len(pvalues) / np.arange(1, len(pvalues) + 1)).min(initial=1))
