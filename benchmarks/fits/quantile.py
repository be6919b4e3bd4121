"""The quantiles' predicted rank errors, and the step of the search's belief.

The values are normal, in a range of 25 sigma. At the median that is the steepness that predictions suppose.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import ndtr

import fewbits
from benchmarks.fits.fitting import Fit, Rng, curve, optimum
from benchmarks.fits.trials import geometric_loss, predicted
from benchmarks.samples import run_seeded
from fewbits.protocols.tasks.quantile import protocols

RUNS = 40


def searching(q: float, epsilon: float) -> fewbits.Study:
    return fewbits.Study(task="quantile", q=q, range=(0, 25), epsilon=epsilon, protocol="search")


def one_round(rng: Rng) -> Fit:
    studies = [searching(q, epsilon).replace(protocol="shifted-bins") for q, epsilon in product((0.5, 0.8), (0.8, 3))]
    cases = list(product(studies, (3000, 30_000)))
    seen = [rank_error(*case, rng) for case in cases]
    return curve(
        protocols, ["_CUBE_ROOT_COST"], lambda: [predicted(*case) for case in cases], seen, tolerance=0.15, cover=True
    )


def rank_error(study: fewbits.Study, users: int, rng: Rng) -> float:
    means = rng.uniform(4, 21, RUNS)
    estimates = np.array([run_seeded(study, rng.normal(mean, 1, users), rng).estimate for mean in means])
    return float(np.sqrt(np.mean((ndtr(estimates - means) - study.q) ** 2)))


@geometric_loss
def loss(rng: Rng) -> list[float]:
    return [rank_error(searching(q, 1.5), 5000, rng) for q in (0.25, 0.5, 0.8)]


def refit(rng: Rng) -> Iterator[Fit]:
    cases = [(searching(q, e), users) for q, e, users in product((0.5, 0.8), (0.8, 3), (400, 3000, 30_000))]
    seen = [rank_error(*case, rng) for case in cases]
    names = "_SEARCH_COST", "_LOST_USERS"
    yield one_round(rng)
    yield curve(protocols, names, lambda: [predicted(*case) for case in cases], seen, 0.15, cover=True)
    yield optimum(protocols, "_TRUST", (0.5, 1, 4), loss, tolerance=0.15)
