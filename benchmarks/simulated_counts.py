"""The mean total variation under epsilon from simulated counts, for cohorts too large to run device by device.

In the linear hash and in subset selection alike, a message is a hit for a category with one chance if its sender holds
that category, and with another if not. So each category's hits are drawn from their exact law. Only the slight
dependence between categories' hits is left out. From the hits on, our estimate is the product's own.
"""

import math
from statistics import fmean

import numpy as np

import fewbits
from benchmarks.samples import resolved, total_variation
from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.stats.frequency_oracle import HitRates, best_hash_rates
from fewbits.protocols.stats.histograms import histogram_of_hits
from fewbits.protocols.stats.shrinkage import nearest_shares

_UPDATES = 10_000  # As in multi-freq-ldpy.


def hash_error(shares: Floats, epsilon: float, users: int, repeats: int, rng: np.random.Generator) -> float:
    study = resolved(fewbits.Study(domain=len(shares), epsilon=epsilon), users)
    rates = best_hash_rates(len(shares), None, epsilon)
    answers = (histogram_of_hits(study, draw_hits(rates, shares, users, rng), rates, users) for _ in range(repeats))
    return fmean(total_variation(answer.estimate, shares) for answer in answers)


def peer_error(shares: Floats, epsilon: float, users: int, repeats: int, rng: np.random.Generator) -> float:
    """That of subset selection, with the best of clipping, projection and the iterative Bayesian update."""
    size, odds = len(shares), math.exp(epsilon)
    subset = max(round(size / (odds + 1)), 1)
    own = subset * odds / (subset * odds + size - subset)
    miss = (subset - own) / (size - 1)
    rates = HitRates(miss, own - miss)
    hits = np.array([draw_hits(rates, shares, users, rng) for _ in range(repeats)])
    unbiased = (hits / users - miss) / rates.gap
    clipped = unbiased.clip(0) / unbiased.clip(0).sum(axis=1, keepdims=True)
    projected = np.array([nearest_shares(row) for row in unbiased])
    updated, seen = np.full(hits.shape, 1 / size), hits / (users * subset)
    for _ in range(_UPDATES):
        surprise = seen / (miss + rates.gap * updated)
        updated *= miss * surprise.sum(axis=1, keepdims=True) + rates.gap * surprise
        np.maximum(updated, 1e-100, out=updated)  # Subnormal numbers are slow.
    return min(total_variation(found, shares) for found in (clipped, projected, updated)) / repeats


def draw_hits(rates: HitRates, shares: Floats, users: int, rng: np.random.Generator) -> Array:
    holders = rng.multinomial(users, shares)
    return np.asarray(rng.binomial(holders, rates.miss + rates.gap) + rng.binomial(users - holders, rates.miss))
