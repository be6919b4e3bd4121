"""The quantiles' predicted rank errors, and the settings of a search.

The values are normal, in a range of 25 sigma. At the median that is the steepness that predictions suppose.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import ndtr

import fewbits
from benchmarks.fits.fitting import Fit, Rng, changed, curve, measured, optimum
from benchmarks.fits.trials import geometric_loss, predicted
from benchmarks.samples import resolved, run_seeded
from fewbits.protocols.stats.distribution import bounds
from fewbits.protocols.stats.distribution.forecast import rehearse
from fewbits.protocols.tasks.quantile import protocols

RUNS, FLAT_RUNS = 40, 400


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


@geometric_loss
def width(rng: Rng) -> list[float]:
    def mean_width(study: fewbits.Study) -> float:
        results = [run_seeded(study, rng.normal(mean, 1, 5000), rng) for mean in rng.uniform(4, 21, RUNS // 4)]
        return float(np.mean([np.subtract(result.high, result.low) for result in results]))

    return [mean_width(searching(q, epsilon)) for q, epsilon in product((0.5, 0.8), (1.5, 4))]


def least_allowance(q: float, epsilon: float, users: int, rng: Rng) -> float:
    """For 95% coverage where the quantile is 1 and the CDF stays at q until 24, so later rounds follow only noise."""
    design = protocols.search(resolved(searching(q, epsilon), users))
    tallies = (rehearse(design, lambda x: np.select([x < 1, x < 24], [0, q], 1), rng) for _ in range(FLAT_RUNS))
    missing, allowance = list(map(bounds.Bounds, tallies)), -0.005
    while len(missing) > 0.05 * FLAT_RUNS:
        with changed(bounds, _CHASING=(allowance := allowance + 0.005)):
            missing = [each for each in missing if each.intervals(np.array([q]), 0.05)[0] > 1]
    return allowance


def refit(rng: Rng) -> Iterator[Fit]:
    cases = [(searching(q, e), users) for q, e, users in product((0.5, 0.8), (0.8, 3), (400, 3000, 30_000))]
    seen = [rank_error(*case, rng) for case in cases]
    names = "_SEARCH_COST", "_LOST_USERS"
    yield one_round(rng)
    yield curve(protocols, names, lambda: [predicted(*case) for case in cases], seen, 0.15, cover=True)
    yield optimum(protocols, "_TRUST", (0.5, 1, 4), loss, tolerance=0.15)
    yield optimum(protocols, "_ASIDE", (0, 2, 5), width, tolerance=0.1)
    flat = (0.5, 0.25, 50), (0.99, 1, 400), (0.9, 4, 2000), (0.5, 1, 5000)
    yield measured("_CHASING", bounds._CHASING, max(least_allowance(*case, rng) for case in flat), tolerance=0.3)
