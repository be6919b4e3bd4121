"""Learn how the shares are distributed, from their own noisy estimates.

`shrinkage.py` gives the sources, and uses the result.

The prior lives on a grid of shares x, in units of their mean, which is known because shares sum to 1.
It is fitted in two steps.

1. Average a family of simple priors, each weighted by its likelihood. Most have the generalised inverse
   Gaussian density x^(a-1) exp(-c/x + t x), which runs from power laws to nearly uniform as a and c vary,
   while t sets the mean. The others are sparse: some categories are equally common, and the rest are empty.
   A dozen categories say enough to choose within this family.
2. Free the shape by EM. A cell's weight is that average's, times (found + imaginary) / (expected + imaginary)
   in numbers of categories, so lumps and gaps appear only where there is evidence. EM alone fits the noise.
"""

import math

import numpy as np

from fewbits.protocols.base.arrays import Floats

# Pairs of a and c.
_MOSTLY_EMPTY = [(power, 0) for power in (-0.6, -0.3, 0, 0.3)]
# This grid was tuned on Zipf data. See `make fit-prior`.
_SKEWED = [(power / 2, cutoff) for power in range(-4, 4) for cutoff in (0.005, 0.03, 0.1, 0.2, 0.5)]
_PEAKED = [(0, cutoff) for cutoff in (1, 2, 5, 15, 50, 300, 10_000)]
_FINE = np.array(_MOSTLY_EMPTY + _SKEWED + _PEAKED)
_COARSE = np.array(_MOSTLY_EMPTY + _SKEWED[::3] + _PEAKED)

_MANY = 40  # With fewer categories the fine family and EM cost time, and gain nothing.
_SPARSE_ODDS = 0.1  # The odds of a sparse prior against a smooth one, before the data. See `make fit-prior`.
_IMAGINARY = 2  # The imaginary categories in each cell, which hold EM to the average. See `make fit-prior`.
# At most so many for each expected one, so that a lone outlier can make room for itself.
_IMAGINARY_AN_EXPECTED = 3  # See `make fit-prior`.
_SEEDING = 0.1  # The weight of all smooth priors together as EM starts, since it cannot grow a weight of 0.
_TILTS = 4
_MOST_STEPS = 60  # See `make fit-prior`.
_CATEGORIES_A_STEP = 10
_LEAST_LOG = -150  # Keeps quotients finite, and arithmetic clear of slow subnormal numbers.
_LEAST_WEIGHT = 1e-130


def posteriors(log_likelihood: Floats, counts: Floats, grid: Floats, widths: Floats) -> Floats:
    """Each row's posterior on the grid, up to a factor. Row i stands for `counts[i]` categories.

    The grid rises from below 1 to above it, and each point stands for a cell of the given width.
    """
    likelihood, tilt = _relative(log_likelihood), _Tilt(grid)
    categories = int(counts.sum())
    smooth = _smooth_priors(_FINE if categories >= _MANY else _COARSE, grid, widths, tilt)
    sparse = _sparse_priors(grid)
    family = np.concatenate([smooth, sparse])
    belief = _relative(np.log(family @ likelihood.T) @ counts)
    belief[len(smooth) :] *= _SPARSE_ODDS * len(smooth) / len(sparse)
    prior: Floats = belief @ family / belief.sum()

    if categories >= _MANY:
        expected = categories * prior + _LEAST_WEIGHT
        imaginary = np.minimum(_IMAGINARY, _IMAGINARY_AN_EXPECTED * expected)
        trust = expected / (expected + imaginary)
        prior = (1 - _SEEDING) * prior + _SEEDING * smooth.mean(axis=0)
        for _ in range(min(_MOST_STEPS, categories // _CATEGORIES_A_STEP)):
            found = prior * ((counts / (likelihood @ prior)) @ likelihood)
            prior = tilt.one(trust * (found + imaginary))
    return likelihood * prior


class _Tilt:
    """Multiplies weights by exp(t x), with one Newton step in t towards a mean of 1.

    The step balances the logarithms of the moments on each side of 1. On the mean itself it would
    overshoot wildly, since the grid spans many powers of ten.
    """

    def __init__(self, grid: Floats) -> None:
        self._offsets = grid - 1
        above, below = np.maximum(self._offsets, 0), np.maximum(-self._offsets, 0)
        self._moments = np.array([above, below, above**2, below**2]).T

    def __call__(self, weights: Floats) -> Floats:
        above, below, above_squared, below_squared = (weights @ self._moments).T
        step = np.log(below / above) / (above_squared / above + below_squared / below)
        tilted = weights * _relative(step[..., None] * self._offsets) + _LEAST_WEIGHT
        return np.asarray(tilted / tilted.sum(axis=-1, keepdims=True))

    def one(self, weights: Floats) -> Floats:
        """The same for a single row. EM spends most of its time here, and plain numbers are quicker."""
        above, below, above_squared, below_squared = (weights @ self._moments).tolist()
        step = math.log(below / above) / (above_squared / above + below_squared / below)
        logs = step * (self._offsets - self._offsets[-1 if step > 0 else 0])
        tilted = weights * np.exp(np.maximum(logs, _LEAST_LOG))
        return np.asarray(tilted / tilted.sum() + _LEAST_WEIGHT)


def _relative(logs: Floats) -> Floats:
    """Each row's exponentials, over their largest."""
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), _LEAST_LOG)))


def _smooth_priors(shapes: Floats, grid: Floats, widths: Floats, tilt: _Tilt) -> Floats:
    powers, cutoffs = shapes.T
    logs = np.outer(powers - 1, np.log(grid)) - np.outer(cutoffs, 1 / grid + grid) + np.log(widths)
    priors = _relative(logs)
    for _ in range(_TILTS):
        priors = tilt(priors)
    return priors


def _sparse_priors(grid: Floats) -> Floats:
    """For each grid point above the mean, a mixture of it and the lowest point."""
    common = np.flatnonzero(grid > 1)
    priors = np.zeros((len(common), len(grid)))
    priors[np.arange(len(common)), common] = (1 - grid[0]) / (grid[common] - grid[0])
    priors[:, 0] = 1 - priors.sum(axis=1)
    return priors
