"""Test that the rows and columns of tables are independent, when each cell arrives through randomised response.

Randomised response replaces both parts of a message at once, which ties them together. Under the null, a table's
expected counts are therefore not a product of margins, but a product plus a known level of noise:

    m(i, j) = u(i) v(j) + noise

Where every fitted count is large enough, Pearson's statistic about the best such fit is chi-square on (K - 1)(L - 1)
freedoms, or smaller. The fit may be negative. Held to real shares, it would fit too poorly near a margin of 0.

With small counts the fit follows the noise, and no test that rests on it holds its level. The referee then adds noise
that unties rows from columns, and `contingency` tests the result exactly. That was designed for this project.
"""

import math

import numpy as np
from scipy.special import chdtrc, ndtri

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.stats import contingency
from fewbits.protocols.tasks.independence_test.views import Views

_STEPS = 12


def pvalue(views: Views, alpha: float, rng: np.random.Generator) -> float:
    tables = views.tables
    if views.keep == 1:
        return contingency.pvalue(tables, alpha, rng)
    noise = views.stray * views.counts.sum(axis=2, keepdims=True).clip(1)
    product = _fit_product(tables - noise, noise)
    expected = product.clip(0) + noise
    if expected.min() < well_filled(alpha):
        signal = views.keep * views.listed_share
        return contingency.pvalue(untie(tables, signal / (signal + views.stray * tables[0].size), rng), alpha, rng)
    statistic = (np.square(tables - noise - product) / expected).sum()
    # A small count makes its term vary more than a squared normal does, so the chi-square is scaled to match.
    freedom = len(tables) * (views.shape[0] - 1) * (views.shape[1] - 1)
    scale = 1 + freedom / tables.size * (1 / expected).mean() / 2
    return float(chdtrc(freedom / scale, statistic / scale))


def well_filled(alpha: float) -> float:
    """The least expected count at which Pearson's test is used. A tail further out needs more."""
    return max(float(ndtri(alpha / 2)) ** 4 / 4, 3)


def _fit_product(excess: Floats, noise: Floats) -> Floats:
    """The product u v that is nearest each table, by least squares whose weights follow the fit."""
    left, sizes, right = np.linalg.svd(excess, full_matrices=False)
    rows, columns = left[:, :, :1] * sizes[:, :1, None], right[:, :1]
    for _ in range(_STEPS):
        weights = columns / ((rows * columns).clip(0) + noise)
        rows = (weights * excess).sum(axis=2, keepdims=True) / (weights * columns).sum(axis=2, keepdims=True).clip(
            1e-30
        )
        weights = rows / ((rows * columns).clip(0) + noise)
        columns = (weights * excess).sum(axis=1, keepdims=True) / (weights * rows).sum(axis=1, keepdims=True).clip(
            1e-30
        )
    product: Floats = rows * columns
    return product


def untie(tables: Array, keep: float, rng: np.random.Generator) -> Array:
    """Turn randomised response over pairs into independent randomised response over each part.

    With keep s, let t = 1 - sqrt(1 - s). Redraw the row of a message with chance t (1 - t) / s, or its column
    with the same chance. Both parts then survive with chance t^2, one alone with t (1 - t), and neither with
    1 - s = (1 - t)^2.
    """
    redraw = 1 - 1 / (1 + math.sqrt(1 - keep))
    fates = rng.multinomial(tables, [redraw, redraw, max(1 - 2 * redraw, 0)])
    _, rows, columns = tables.shape
    new_rows = rng.multinomial(fates[..., 0].sum(axis=1), np.full(rows, 1 / rows))
    new_columns = rng.multinomial(fates[..., 1].sum(axis=2), np.full(columns, 1 / columns))
    return fates[..., 2] + new_rows.swapaxes(1, 2) + new_columns
