"""From each share's posterior to the probability vector with the least expected loss.

`shrinkage.py` finds the posteriors. The loss of reporting x for a share p is |x - p| + (x - p)^2 / (2 s): total
variation, with some squared error. Total variation alone is cheapest when spare mass is heaped on a few doubtful
entries, and that makes the largest errors far larger.

Raising an entry whose posterior has the CDF F and the mean m costs, for each unit of mass,

    2 F(x) - 1 + (x - m) / s

At the optimum this price is the same for all entries, and such that they sum to 1. It is linear within each cell of
the posterior, so sorting the prices at the cells' edges finds it exactly.
"""

import math

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats

_SQUARES_FROM = 10  # s, in typical errors. See `make fit-prior`.
# How far a clear reading follows the price, where 1 is as far as its own error allows. Its error is mostly the
# crowd's with the sign reversed, so it has already made up for much of what the crowd lacks. See `make fit-prior`.
_CLEAR_LEEWAY = 0.3
_FAINT = 4  # Standard errors up to which a reading follows the price fully. By twice that, it is clear.
_MEAN_SIZE = math.sqrt(2 / math.pi)  # Of a standard normal. It is also the slope of 2 F at its median.


def least_loss(
    weights: Floats, edges: Floats, counts: Array, heights: Floats, readings: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """The share to report for each row of `weights`, and for each clear reading, whose posterior is normal.

    Row i stands for `counts[i]` categories, whose readings are `heights[i]` standard errors high. Its weights are
    spread evenly within the cells between `edges`.
    """
    weights = weights / weights.sum(axis=1, keepdims=True)
    widths = edges[1:] - edges[:-1]
    grid = edges[:-1] + widths / 2
    means = weights @ grid[:, None]
    gaps = np.abs(grid - means) + widths / 4
    weighted = weights * gaps
    squares = counts @ (weighted * gaps).sum(axis=1) + errors @ errors
    typical = squares / (counts @ weighted.sum(axis=1) + _MEAN_SIZE * errors.sum())
    scale = max(_SQUARES_FROM * typical, 1e-9 * edges[-1])

    prices = (edges - means) / scale - 1
    prices[:, 1:] += 2 * weights.cumsum(axis=1)
    # An entry far above its noise could take up little of the tail's mass, and would be plainly biased by trying.
    leeway = np.clip(2 - heights[:, None] / _FAINT, _CLEAR_LEEWAY, 1)
    prices /= leeway
    # The mass that an entry takes for each unit of price: in each cell of a row, and for each clear reading.
    gains = np.zeros((len(weights), len(edges) + 1))
    gains[:, 1:-1] = leeway * widths / (2 * weights + widths / scale)
    clear_gains = _CLEAR_LEEWAY * errors * scale / (_MEAN_SIZE * scale + errors) * (readings > 0)
    readings = np.maximum(readings, 0)

    order = np.argsort(prices, axis=None)
    knots = prices.ravel()[order]
    slopes = (counts[:, None] * (gains[:, 1:] - gains[:, :-1])).ravel()[order].cumsum()
    masses = knots * clear_gains.sum()
    masses[1:] += (slopes[:-1] * (knots[1:] - knots[:-1])).cumsum()
    price = np.interp(1 - readings.sum() - edges[0] * counts.sum(), masses, knots)
    of_rows = edges[0] + ((price - prices[:, :-1]) * gains[:, 1:-1]).clip(0, widths).sum(axis=1)
    return of_rows, np.maximum(readings + price * clear_gains, 0)
