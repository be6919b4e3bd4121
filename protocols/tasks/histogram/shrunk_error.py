"""The total variation that a histogram's estimate leaves on given shares.

Readings are simulated through the real estimator. That would be slow on a large domain. But if many categories show
through the noise there, they teach the estimator their prior so well that its error is that of the Bayes rule: the one
quantile of every posterior at which the mass is right.
"""

import math

import numpy as np
from scipy.special import gammaln, xlogy

from fewbits.protocols.kit import Floats
from fewbits.protocols.stats.shrinkage import nearest_shares, shrink_unbiased
from fewbits.protocols.stats.variance import Variance

_CLEAR = 12  # Standard errors from zero, past which shrinkage hardly moves a reading.
_LARGE, _MANY_SHOWING = 3000, 100
# Runs of the estimator and of the projection: enough for so many showing entries in all, and at most so many.
_ESTIMATED, _MOST_ESTIMATES = 600, 12
_PROJECTED, _MOST_PROJECTIONS = 3000, 150
_MOST_READINGS = 200_000
_LEVELS_AN_OCTAVE, _NORMAL_READINGS = 6, 200


def shrunk_error(shares: Floats, variance: Variance) -> float:
    """The shares are in falling order."""
    deviations = np.sqrt(variance.at(shares))
    unshrunk = deviations / math.sqrt(2 * math.pi)
    clear = int(np.count_nonzero(shares > _CLEAR * deviations))
    of_clear, faint, mass = float(unshrunk[:clear].sum()), shares[clear:], float(shares[clear:].sum())
    least = of_clear + (_unseen_unevenness(faint, unshrunk[clear:].sum()) if mass else 0)
    if clear == len(shares):
        return least
    showing = max(int(np.count_nonzero(shares > deviations)), 1)
    if len(shares) <= _LARGE or showing < _MANY_SHOWING or not mass:
        return max(_simulated(shares, variance, showing), least)
    slopes = np.broadcast_to(variance.slope, len(shares))[clear:]
    return max(
        of_clear + mass * _bayes(faint / mass, float(np.mean(variance.background)) / mass**2, slopes / mass), least
    )


def _unseen_unevenness(shares: Floats, unshrunk_error: float) -> float:
    """The least error to plan for, however even the pilot is.

    Shrinkage draws even shares together, but only as far as the messages show that they are even. Over d categories
    they cannot show a distance below about u / d^(1/4), the radius of a test of uniformity, where u is the error
    before shrinkage. That concerns only the mass that the shares have in common with even ones.
    """
    even = np.minimum(shares, shares.mean()).sum()
    return float(1 / (len(shares) ** 0.25 / unshrunk_error + 1 / even))


def _simulated(shares: Floats, variance: Variance, showing: int) -> float:
    """The seed is fixed, so that a plan repeats.

    The projection is quick, so its error is found from many runs, and cancels the luck of the estimator's few.
    What luck is left is allowed for with one standard error.
    """
    rng, size = np.random.default_rng(0), len(shares)
    hit = np.maximum(variance.slope, 1e-4 * np.sqrt(variance.background))
    hits = np.clip((variance.background / hit + shares) / hit, 1e-12, 1e12)
    # Except in blocks, readings sum to 1. So each gives back a part of the total noise, and starts with more.
    parts = hits * hit**2 / np.sum(hits * hit**2) if np.any(variance.background) else np.zeros(size)
    scale = np.sqrt(variance.at(shares) / hits / np.maximum(1 - parts, 1e-12))
    most = max(_MOST_READINGS // size, 2)
    estimates = min(max(_ESTIMATED // showing, 2), _MOST_ESTIMATES, most)
    shrunk, projected = [], []
    for run in range(min(max(_PROJECTED // showing, estimates), _MOST_PROJECTIONS, most)):
        noise = scale * (rng.poisson(hits) - hits)
        noise -= parts * noise.sum()
        projected.append(np.abs(nearest_shares(shares + noise) - shares).sum() / 2)
        if run < estimates:
            shrunk.append(np.abs(shrink_unbiased(shares + noise, variance) - shares).sum() / 2)
    paired = np.array(projected[:estimates])
    lean = np.clip(np.cov(shrunk, paired)[0, 1] / (paired.var(ddof=1) + 1e-300), 0, 1)
    left = shrunk - lean * paired
    doubt = left.var(ddof=1) / estimates + lean**2 * np.var(projected) / len(projected)
    return float(left.mean() + lean * np.mean(projected) + math.sqrt(doubt))


def _bayes(shares: Floats, background: float, slopes: Floats) -> float:
    steps = (_LEVELS_AN_OCTAVE * np.log2(np.maximum(shares, 1e-3 / len(shares)))).astype(np.intp)
    steps -= steps.min()
    counts = np.bincount(steps)
    levels, counts = np.bincount(steps, shares)[counts > 0] / counts[counts > 0], counts[counts > 0]
    slope = float(slopes @ shares)
    deviations = np.sqrt(background + slope * levels)
    top = levels[-1] + 6 * deviations[-1]
    if background:
        readings = np.linspace(-6 * deviations[0], top, _NORMAL_READINGS)[:, None]
        logs = -0.5 * ((readings - levels) / deviations) ** 2
    else:
        hits = np.arange(math.ceil(top / slope) + 5)[:, None]
        logs = xlogy(hits, levels / slope) - gammaln(hits + 1)
    joint = np.exp(logs - logs.max(axis=0))
    joint *= counts / joint.sum(axis=0)

    # Raising a reading's estimate by one level adds mass, and covers true mass as often as the share is higher.
    seen = joint.sum(axis=1, keepdims=True)
    higher = joint[:, ::-1].cumsum(axis=1)[:, ::-1]
    rises = np.diff(levels, prepend=0)
    order = np.argsort(-higher / np.maximum(seen, 1e-300), axis=None)
    return float(1 - np.interp(1, (seen * rises).ravel()[order].cumsum(), (higher * rises).ravel()[order].cumsum()))
