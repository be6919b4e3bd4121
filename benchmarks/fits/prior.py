"""The settings of the prior and of shrinkage, by the total variation that they leave.

The readings are normal, around power-law, lognormal, gamma and sparse shares, at two levels of noise. The settings
that guard against a wrong prior are fitted on hits instead, and also by how often they lose to a projection.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.fits.fitting import Fit, Rng, optimum
from benchmarks.fits.trials import geometric_loss, skewed
from benchmarks.samples import total_variation
from benchmarks.simulated_counts import draw_hits
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.stats import least_loss, prior, shrinkage
from fewbits.protocols.stats.frequency_oracle import best_hash_rates

TOLERANCE = 0.005
ALLOWED, PENALTY = 1.05, 20  # An error past so many times the projection's counts so many times over.


def populations(size: int, rng: Rng) -> list[Floats]:
    few = rng.permutation(size) < size // 8
    return [*skewed(size, rng), *(rng.dirichlet(np.full(size, a)) for a in (0.5, 10)), few / few.sum()]


@geometric_loss
def loss(rng: Rng) -> list[float]:
    distances = []
    for size, noise, _ in product((16, 100, 1000), (0.5, 2), range(6)):
        for shares in populations(size, rng):
            errors = np.full(size, noise / size)
            estimate = shrinkage.shrink_gaussian(rng.normal(shares, errors), errors)
            distances.append(total_variation(estimate, shares) + 0.01)  # No exact answer may outweigh the rest.
    return distances


@geometric_loss
def loss_at_any_noise(rng: Rng) -> list[float]:
    """The edge of the crowd matters most where noise is low, and it serves counts as well as normal readings."""
    distances = []
    for size, noise, _ in product((16, 100, 1000), (0.03, 0.12, 0.5, 2), range(3)):
        errors, asked = np.full(size, noise / size), np.full(size, round(size / noise**2))
        for shares in populations(size, rng):
            normal = shrinkage.shrink_gaussian(rng.normal(shares, errors), errors)
            counted = shrinkage.shrink_counts(rng.binomial(asked, shares), asked)
            distances += [total_variation(estimate, shares) + noise / 100 for estimate in (normal, counted)]
    return distances


@geometric_loss
def loss_with_regret(rng: Rng) -> list[float]:
    """On steep and flat shares, whose largest stands 6 or 25 standard errors high."""
    losses = []
    for size, epsilon, height in product((8, 50, 400, 4000), (2, 9), (6, 25)):
        rates, ranks = best_hash_rates(size, None, epsilon), np.arange(1.0, size + 1)
        for weights in (*skewed(size, rng), ranks**-2, ranks**-3, 0.5**ranks, 0.95**ranks, (ranks < 6) + 1 / size):
            shares = weights / weights.sum()
            users = round(height**2 * rates.variance(1).at(shares).max() / shares.max() ** 2)
            sums = np.zeros((2, 2))
            for _ in range(20):
                unbiased = rates.unbiased(draw_hits(rates, shares, users, rng), users)
                found = shrinkage.shrink_unbiased(unbiased, rates.variance(users)), shrinkage.nearest_shares(unbiased)
                gaps = np.abs(found - shares)
                sums += gaps.sum(axis=1), (gaps**2).sum(axis=1)
            ratios = sums[:, 0] / sums[:, 1]
            losses.append(ratios[0] * max(ratios.max() / ALLOWED, 1) ** PENALTY)
    return losses


def family(powers: int, cutoffs: int) -> np.ndarray:
    """The code's family of priors, with another grid of skewed ones over the same span."""
    least, most = np.min(prior._SKEWED, axis=0), np.max(prior._SKEWED, axis=0)
    grid = product(np.linspace(least[0], most[0], powers), np.geomspace(least[1], most[1], cutoffs))
    return np.array([*prior._MOSTLY_EMPTY, *grid, *prior._PEAKED])


def refit(rng: Rng) -> Iterator[Fit]:
    yield optimum(prior, "_FINE", [family(2, 2), family(4, 3), family(15, 9)], loss, TOLERANCE)
    yield optimum(prior, "_SPARSE_ODDS", (0.001, 0.02, 0.5, 2), loss, TOLERANCE)
    yield optimum(prior, "_IMAGINARY", (0.1, 0.5, 6, 20), loss, TOLERANCE)
    yield optimum(prior, "_IMAGINARY_AN_EXPECTED", (0.3, 1, 10, 100), loss, TOLERANCE)
    yield optimum(prior, "_MOST_STEPS", (3, 20, 100), loss, TOLERANCE)
    yield optimum(shrinkage, "_REACH", (6, 12, 48), loss_at_any_noise, TOLERANCE)
    yield optimum(shrinkage, "_LEADERS", (0, 3, 30), loss_with_regret, 2 * TOLERANCE)
    yield optimum(shrinkage, "_LARGE_PART", (0.03, 0.3, 0.6), loss_with_regret, 2 * TOLERANCE)
    yield optimum(shrinkage, "_FAR", (12, 100), loss_with_regret, 2 * TOLERANCE)
    yield optimum(shrinkage, "_HEDGE", (0.1, 3, 12), loss_with_regret, 2 * TOLERANCE)
    yield optimum(least_loss, "_SQUARES_FROM", (1, 3, 100), loss_with_regret, 2 * TOLERANCE)
    yield optimum(least_loss, "_CLEAR_LEEWAY", (0.05, 1), loss_with_regret, 2 * TOLERANCE)
