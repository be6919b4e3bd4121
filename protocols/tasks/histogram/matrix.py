"""A histogram through a matrix: the mean of the messages' scores, which `stats/inversion.py` defines.

This is channel inversion, by weighted least squares, and was designed for this project. Its intervals approximate those
of Gaffke (2005), Three test statistics for a nonparametric one-sided hypothesis on the mean of a nonnegative variable.

Slots start at a random rotation, so the mean is unbiased for any number of users.

A score can be large and rare, and a normal interval is then too short until one has been seen. Gaffke's bound
for the mean of a bounded variable allows for that: add one message with the most extreme score, weight the
messages by a flat Dirichlet, and take a quantile of the weighted mean. Here that law is replaced by the beta with
its mean and variance. For scores of two values, the result is the Clopper-Pearson interval.
"""

import math

import numpy as np
from scipy import special

from fewbits.protocols.kit import Array, Coins, Floats, Resolved, Round, Rounds, histogram_answer
from fewbits.protocols.stats.inversion import Inversion, published
from fewbits.protocols.stats.matrix_design import Family, laws, under_matrix
from fewbits.protocols.stats.shrinkage import nearest_shares, shrink_unbiased
from fewbits.protocols.stats.variance import Variance

_ROUNDING = 1e-9


def private_coin(study: Resolved, coins: Coins) -> Rounds:
    return _estimate(study, published(study))


def public_coin(study: Resolved, coins: Coins) -> Rounds:
    fresh = Inversion.of(Family.of(study).complete(coins.seed()))
    return _estimate(study, published(study) if fresh.blind else fresh)


def _estimate(study: Resolved, inversion: Inversion) -> Rounds:
    messages = yield Round(inversion.channel, accepts_stored_channel=True)
    if messages.channel is not inversion.channel:
        inversion = Inversion.of(messages.channel)
    counts, users = messages.counts().ravel(), max(len(messages), 1)
    scores = inversion.scores()
    scores += 1 / study.size
    unbiased = scores @ counts / users
    variance = _score_variance(inversion, scores, unbiased).times(users**-0.5)
    estimate = shrink_unbiased(unbiased, variance)
    low, high = -_upper_bound(-scores, counts, study.alpha / 2), _upper_bound(scores, counts, study.alpha / 2)
    return histogram_answer(study, estimate, unbiased, low, high, variance.stderr(unbiased))


def _score_variance(inversion: Inversion, scores: Floats, unbiased: Floats) -> Variance:
    """That of each value's score in one message, were the other values' shares roughly as they seem."""
    size = len(unbiased)
    shares = 0.9 * nearest_shares(unbiased) + 0.1 / size
    rows = laws(inversion.channel).reshape(size, -1)
    everyone = np.einsum("xc,xc,c->x", scores, scores, shares @ rows)
    own = np.einsum("xc,xc,xc->x", scores, scores, rows)
    others = (everyone - shares * own) / (1 - shares) / inversion.channel.slots
    return Variance(np.where(others > _ROUNDING, others, 0), own / inversion.channel.slots - others, 1)


def _upper_bound(scores: Floats, counts: Array, tail: float) -> Floats:
    """For the mean of each row of scores, given how often each column was sent."""
    least, most = scores.min(axis=1), scores.max(axis=1)
    seen, total = np.flatnonzero(counts), counts.sum() + 1
    gaps = (most[:, None] - scores[:, seen]) / (most - least)[:, None]  # The added message has a gap of 0.
    mean = (gaps @ counts[seen] / total).clip(_ROUNDING / total)
    variance = (gaps**2 @ counts[seen] / total - mean**2).clip(mean**2 / total) / (total + 1)
    strength = mean * (1 - mean) / variance - 1
    bounds: Floats = most - (most - least) * special.betaincinv(mean * strength, (1 - mean) * strength, tail)
    return bounds


def predicted_error(study: Resolved) -> float:
    inversion = published(study)
    variances = inversion.directions**2 @ (1 / inversion.information)
    return float(np.sqrt(variances / (2 * math.pi * study.users)).sum())


PRIVATE = under_matrix(
    name="matrix",
    model="private",
    summary="Each device applies the study's matrix, after one of many published relabellings if those are allowed.",
    error=predicted_error,
    rounds=private_coin,
)

PUBLIC = under_matrix(
    name="matrix-public",
    model="public",
    summary="As matrix, with relabellings drawn afresh. It is no more accurate on average.",
    error=predicted_error,
    rounds=public_coin,
    automatic=False,
)
