"""Test that two bits are independent, through noise, whether they are sent together or one question at a time.

This is a score test on a determinant, designed for this project. The shares p of the four cells are a product of
margins exactly where

    D = p00 p11 - p01 p10

is zero, whatever share of the devices is in no cell. Undoing the channel estimates each p with no bias. The statistic
is the square of their D over its variance, summed over the views. That variance allows for the error in the margins,
and is taken at the messages' law under the fitted null.

Where every count is large, the statistic is chi-square on one freedom for each view, or smaller. Elsewhere its law is
also simulated from the fitted null. Each way errs somewhere with few answers, so the larger p-value is taken.
"""

import math

import numpy as np
from scipy.special import chdtrc, ndtri

from fewbits.protocols.base.arrays import CHUNK, Array, Floats
from fewbits.protocols.stats import monte_carlo
from fewbits.protocols.tasks.independence_test.views import Views

_MOST_SIMULATED = 1 << 10  # Counts. A sum over more views is near enough to normal.
_PLAINLY_NULL = 0.25  # A simulation could only raise such a p-value.
_UNSEEN = 0.5  # So many of each message are added to the fitted law, so that no variance is 0 by luck.


def pvalue(views: Views, alpha: float, rng: np.random.Generator) -> float:
    laws, counts = views.laws, views.counts[views.counts.sum(axis=2).min(axis=1) > 1]
    if not len(counts):
        return 1.0
    undo = np.linalg.pinv(laws.reshape(len(laws), -1))[:, :4].astype(np.float64)
    observed, null = _statistic(counts, laws, undo, views.asks)
    tail, asked = float(chdtrc(len(counts), observed)), counts.sum(axis=2)
    expected = (asked[..., None] * null)[:, : -1 if views.asks else None]
    filled = expected[..., :4].min() >= 2 * ndtri(alpha / 2) ** 4
    if filled or counts.size > _MOST_SIMULATED or tail > max(alpha, _PLAINLY_NULL):
        return tail

    def blurred(tables: Array) -> Floats:
        """Whole counts nearly tie in large blocks, and an error in the fit could tip a whole block over the line."""
        blur = rng.random(tables.shape) - 0.5
        return _statistic(tables + blur - blur.mean(axis=-1, keepdims=True), laws, undo, views.asks)[0]

    def draw(count: int) -> Floats:
        return blurred(rng.multinomial(asked, null, (count, *asked.shape)))

    return max(tail, monte_carlo.pvalue(float(blurred(counts)), draw, alpha, math.ceil(CHUNK / counts.size)))


def _statistic(counts: Array, laws: Floats, undo: Floats, asks: bool) -> tuple[Floats, Floats]:
    """For counts by view, question and symbol, or a stack of such: the statistic, and the fitted null's law."""
    asked = counts.sum(axis=-1, keepdims=True)
    shares = (counts / asked).reshape(*counts.shape[:-2], -1) @ undo
    determinant = shares[..., 0] * shares[..., 3] - shares[..., 1] * shares[..., 2]
    null = np.tensordot(_nearest_product(shares)[..., : len(laws)], laws, 1)
    # How D moves with the frequency of each message.
    slopes = ((shares[..., ::-1] * (1, -1, -1, 1)) @ undo.T).reshape(counts.shape)
    fitted, seen = asked * null, counts.astype(np.float64)
    if asks:  # All views ask this alike, so together they show how much its answer varies.
        fitted[..., -1, :] = seen[..., -1, :] = seen[..., -1, :].sum(axis=-2, keepdims=True).clip(0)
    variance = _variance(slopes, fitted + _UNSEEN, asked)
    if counts.shape[-1] == 2:  # Margins from a few answers to other questions can make the XOR seem certain.
        variance = np.maximum(variance, _variance(slopes, seen + 2 * _UNSEEN, asked))
    return (determinant**2 / (variance + 1e-20)).sum(axis=-1), null


def _variance(slopes: Floats, weights: Floats, asked: Array) -> Floats:
    """That of D in each view, if messages come in proportion to `weights`."""
    law = weights / weights.sum(axis=-1, keepdims=True)
    centred = slopes - (law * slopes).sum(axis=-1, keepdims=True)
    variance: Floats = (law * centred**2 / (asked - 1)).sum(axis=(-2, -1))
    return variance


def _nearest_product(shares: Floats) -> Floats:
    """The shares of independent cells with these margins, as far as shares can be, and last the share in no cell."""
    total = shares.sum(axis=-1).clip(1e-9)
    first, second = (((shares[..., side] + shares[..., 3]) / total).clip(0, 1) for side in (2, 1))
    cells = (1 - first) * (1 - second), (1 - first) * second, first * (1 - second), first * second
    listed = total.clip(0, 1)
    return np.stack([*(listed * cell for cell in cells), 1 - listed], axis=-1)
