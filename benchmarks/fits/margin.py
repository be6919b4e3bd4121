"""The plan's margin: the least that would have kept nine plans in ten within their goal, on the worst data.

The settings are drawn at random, so that they are not those of `make bench-plans`.
"""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

import fewbits
from benchmarks.fits.fitting import Fit, Rng, measured
from benchmarks.fits.trials import hard_shares, mean_distance
from benchmarks.plans import mean_error
from fewbits.protocols.planning.planner import MARGIN

SETTINGS = 12


def budget(rng: Rng) -> dict[str, float]:
    return {"bits": int(rng.integers(2, 5))} if rng.random() < 0.5 else {"epsilon": round(rng.uniform(1.5, 5), 1)}


def histogram_excess(rng: Rng) -> float:
    size, goal = round(2 ** rng.uniform(2, 8)), rng.uniform(0.1, 0.3)
    users = fewbits.plan(study := fewbits.Study(domain=size, **budget(rng)), accuracy=goal).users
    return max(mean_distance(study, shares, users, min(5000 // size, 400), rng) for shares in hard_shares(size)) / goal


def mean_excess(rng: Rng) -> float:
    family = {"range": (0, 1)} if rng.random() < 0.5 else {"range": (-1, 1), "sigma": 1}
    study = fewbits.Study(task="mean", dimension=int(rng.integers(10, 30)), **family, **budget(rng))
    users = fewbits.plan(study, accuracy=(goal := 0.3)).users
    # Repeats bring the noise well below the margin, since an upper quantile would otherwise measure that noise.
    return fmean(mean_error(study, 0.5, users, rng) for _ in range(3)) / goal


def refit(rng: Rng) -> Iterator[Fit]:
    excesses = [excess(rng) for excess in (histogram_excess, mean_excess) for _ in range(SETTINGS)]
    yield measured("MARGIN", MARGIN, MARGIN * float(np.quantile(excesses, 0.9)), tolerance=0.02)
