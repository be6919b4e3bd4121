"""Synthetic populations, and the measurements that several fits share."""

import math
from collections.abc import Callable
from functools import partial
from statistics import fmean

import numpy as np
from scipy.special import gammaincinv

import fewbits
from benchmarks.fits.fitting import Rng
from benchmarks.power import trial_of
from benchmarks.samples import draw, resolved, run_seeded, total_variation
from fewbits.lab.sweep.populations import paninski
from fewbits.lab.sweep.search import least_users
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.choice import choose

DISTANCE = 0.25


def predicted(study: fewbits.Study, users: float) -> float:
    return choose(sized := resolved(study, round(users))).predict(sized)


def users_predicted(study: fewbits.Study, distance: float = DISTANCE) -> float:
    users = 1000.0
    for _ in range(6):
        users *= (predicted(study, users) / distance) ** 2
    return users


def users_to_reject(study: fewbits.Study, size: int, runs: int, rng: Rng) -> float:
    """Those of an identity test, for power 0.8 at `DISTANCE` from uniform. It errs by about 1.2 / sqrt(runs)."""
    return least_users(trial_of(study, partial(paninski, size, DISTANCE, rng), rng), users_predicted(study), runs)


def skewed(size: int, rng: Rng) -> list[Floats]:
    """Shares of usual skew: a mild power law, a steep one, and lognormal ones."""
    ranks = np.arange(1.0, size + 1)
    weights = ranks**-0.7, ranks**-1.1, rng.lognormal(0, 1.2, size)
    return [rng.permutation(weight / weight.sum()) for weight in weights]


def hard_shares(size: int) -> list[Floats]:
    """Gamma, ramp, two-level and even shares, among which are the hardest to estimate at any noise."""
    ranks = (np.arange(size) + 0.5) / size
    weights = [gammaincinv(1, ranks), gammaincinv(3, ranks), gammaincinv(10, ranks), ranks, 1 + (ranks > 0.5)]
    return [weight / weight.sum() for weight in [*weights, ranks > 0.5, np.ones(size)]]


def mean_distance(study: fewbits.Study, shares: Floats, users: int, runs: int, rng: Rng) -> float:
    results = (run_seeded(study, draw(shares, users, rng), rng) for _ in range(runs))
    return fmean(total_variation(result.estimate, shares) for result in results)


def error_against_hash(study: fewbits.Study, users: int, runs: int, rng: Rng) -> float:
    """What a protocol's prediction should be on skewed data, as a multiple of the linear hash's.

    Predictions fall as the root of the users, and shrunk errors more slowly. So this finds how many users of the hash
    one of the protocol's is worth, from the hash's errors at half and at twice as many.
    """
    populations, plain = skewed(study.domain, rng), study.replace(protocol="linear-hash")

    def log_error(study: fewbits.Study, users: int) -> float:
        return fmean(math.log(mean_distance(study, shares, users, runs, rng)) for shares in populations)

    fewer, more = log_error(plain, users // 2), log_error(plain, 2 * users)
    return float((4 ** ((log_error(study, users) - fewer) / (more - fewer)) / 2) ** -0.5)


def geometric_loss(losses: Callable[[Rng], list[float]]) -> Callable[[Rng], float]:
    return lambda rng: float(np.exp(np.log(losses(rng)).mean()))
