"""From noisy, unbiased estimates of the shares to a probability vector, by empirical Bayes.

It is nearest to Kiefer and Wolfowitz (1956), Consistency of the maximum likelihood estimator in the presence of
infinitely many incidental parameters; and, under privacy, Jia and Gong (2019), Calibrate. Ours is not their maximum
likelihood prior: the fit is pulled toward an average of simple priors. Steps 4 and 5 were designed for this project.

Projecting onto the simplex zeroes every rare category. Yet the estimates, taken together, tell how the shares
are distributed, and so what a given reading most likely means:

1. Some entries speak for themselves: those many standard errors from the median, and the few largest if they stand
   far out or hold much of the mass, since no prior can be learnt from so few. The rest are the crowd.
2. Entries of the crowd with nearly the same reading and error share a bin, so the fit costs the same for
   any number of categories.
3. `prior.py` fits a prior to the bins, and gives each a posterior.
4. `least_loss.py` finds the probability vector that is best under those posteriors.
5. A prior that rests on a handful of entries may be far out, so the answer then leans toward the projection.

The order of the categories plays no part.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fewbits.protocols.base.arrays import Array, Flags, Floats
from fewbits.protocols.stats.least_loss import least_loss
from fewbits.protocols.stats.prior import posteriors
from fewbits.protocols.stats.variance import Variance

_REACH = 24  # Standard errors from the median to the edge of the crowd. See `make fit-prior`.
_LEADERS = 10  # At most so many of the largest entries are tested for standing out. See `make fit-prior`.
_LEADER_ODDS = 4  # The likelihood ratio to pass, for each category. Noise alone does in a few studies of a hundred.
# A leader leaves the crowd if it has so large a part of the remaining mass, or the log of its ratio is so far out.
# The others stay, to teach the prior its tail. See `make fit-prior`.
_LARGE_PART, _FAR = 0.15, 32
_HEDGE = 6  # The projection counts for so many entries of the crowd. See `make fit-prior`.
_BINS_AN_ERROR = 10
_ERROR_CLASSES = 24
_TOO_FEW = 3
_EVEN_CELLS = 56
_CELL_GROWTH = 1.2
_NEGLIGIBLE = 1e-12

BinMeans = Callable[[Array | float], Floats]
"""From a value for each category to a column of its means in each bin."""
_LogLikelihood = Callable[[BinMeans, Floats], Floats]
"""Gives a row for each bin, and a column for each share on a grid."""


def shrink_gaussian(unbiased: Floats, errors: Floats) -> Floats:
    """A probability vector, from normal readings with these standard errors."""

    def log_likelihood(means: BinMeans, shares: Floats) -> Floats:
        return -0.5 * ((means(unbiased) - shares) / means(errors)) ** 2

    return shrink(unbiased, errors, log_likelihood)


def shrink_unbiased(unbiased: Floats, variance: Variance) -> Floats:
    """A probability vector, from readings whose variance depends on their share."""
    return shrink(unbiased, variance.stderr(unbiased), partial(log_likelihood_of, unbiased, variance))


def shrink_counts(hits: Array, asked: Array) -> Floats:
    """A probability vector, from counts. Each entry of `hits` is binomial in that of `asked`, which may be 0."""
    counts, exposure = as_poisson(hits, asked)
    exposure = _exposure(counts, exposure)

    def log_likelihood(means: BinMeans, shares: Floats) -> Floats:
        return means(counts) * np.log(shares) - means(exposure) * shares

    divisor = np.maximum(exposure, 0.5)
    return shrink(counts / divisor, np.sqrt(counts + 0.25) / divisor, log_likelihood)


def log_likelihood_of(unbiased: Floats, variance: Variance, means: BinMeans, shares: Floats) -> Floats:
    """Each reading is taken as a Poisson count of hits, less its background, in units of the variance's slope.

    With many hits that is normal. With few, a stray hit may stand dozens of standard errors high, and a normal
    likelihood would believe it. This one expects some categories to have one.
    """
    background = means(variance.background)
    hit = np.maximum(means(variance.slope), 1e-4 * np.sqrt(background))
    hits = np.maximum((background / hit + means(unbiased)) / hit, 1e-9)
    excess = np.maximum((background / hit + shares) / (hit * hits) - 1, 1e-15 - 1)
    return np.asarray(hits * (np.log1p(excess) - excess))


def as_poisson(hits: Array, asked: Array) -> tuple[Floats, Floats]:
    """The Poisson count and exposure that are as precise as so many binomial hits. They differ for a large share."""
    worth = (asked + 1.0) / (asked + 1.0 - hits)
    return hits * worth, asked * worth


def nearest_shares(values: Floats) -> Floats:
    """The nearest probability vector: the projection onto the simplex, by sorting.

    From Duchi, Shalev-Shwartz, Singer and Chandra (2008), Efficient projections onto the l1-ball for learning in high
    dimensions. Every value falls by one level, and stops at 0.
    """
    return _project(values, np.sort(values))


def _project(values: Floats, ordered: Floats) -> Floats:
    # Everything is measured from the largest value. Beside very large ones, the total of 1 would be lost in rounding.
    level = (((ordered[::-1] - ordered[-1]).cumsum() - 1) / np.arange(1, len(values) + 1)).max()
    return np.asarray(np.maximum(values - ordered[-1] - level, 0))


def _exposure(hits: Floats, asked: Floats) -> Floats:
    """`asked`, moved by the one constant at which hits / exposure sums to 1, but by no more than half.

    That is the likeliest probability vector for Poisson counts. Without it, a chance shortfall of hits in
    the common categories would be read as mass in the unseen ones.
    """
    seen = np.flatnonzero(hits)
    if not len(seen):
        return asked
    seen_hits, seen_asked = hits[seen], asked[seen]
    shift = (seen_hits - seen_asked).max()
    for _ in range(20):  # Newton's method on 1 / sum, which is concave, climbs to the root from below.
        shares = seen_hits / (seen_asked + shift)
        total = shares.sum()
        if total < 1 + 1e-9:
            break
        shift += total * (total - 1) / (shares / (seen_asked + shift)).sum()
    return np.asarray(np.maximum(asked + shift, asked / 2))


def shrink(readings: Floats, errors: Floats, log_likelihood: _LogLikelihood) -> Floats:
    """The five steps at the top of the module, for any likelihood, of which `readings` and `errors` are a summary."""
    size, ordered = len(readings), np.sort(readings)
    offsets = readings - ordered[size // 2]
    in_crowd = (np.abs(offsets) < _REACH * errors) & (errors > _NEGLIGIBLE)
    leaders, leaving = _leaders(readings, ordered, in_crowd, log_likelihood)
    in_crowd[leaders[leaving]] = False
    crowd, apart = np.flatnonzero(in_crowd), np.flatnonzero(~in_crowd)
    projected = _project(readings, ordered)
    # Where some entries stand out, the crowd's shape rests on those that the projection keeps.
    kept = int(np.count_nonzero(projected[crowd] > _NEGLIGIBLE))
    hedge = weight_of_projection(kept if len(apart) or len(leaders) else len(crowd))
    if hedge == 1:
        return projected

    bins = _bins(offsets[crowd], errors[crowd])
    counts = np.bincount(bins)

    def means(values: Array | float) -> Floats:
        if isinstance(values, np.ndarray):
            return np.asarray(np.bincount(bins, values[crowd]) / counts)[:, None]
        return np.full((len(counts), 1), values)

    # Noise in the other entries can leave the crowd no mass, though it may have as much as that noise.
    centres, spreads = means(readings)[:, 0], means(errors)[:, 0]
    doubt = spreads.min() * np.sqrt(min(len(crowd), len(apart))) / 2
    mean = min(max(1 - readings[apart].sum(), doubt), 1) / len(crowd)
    edges = _edges(mean, centres, spreads)
    widths = edges[1:] - edges[:-1]
    grid = edges[:-1] + widths / 2
    weights = posteriors(log_likelihood(means, grid), counts.astype(float), grid / mean, widths)

    # A reading that is sharper than its cell would only be blurred by the grid.
    sharp = np.interp(centres, grid, widths) > 2 * spreads
    clear = np.concatenate([apart, crowd[sharp[bins]]]) if sharp.any() else apart
    of_bins, of_clear = least_loss(weights, edges, counts * ~sharp, centres / spreads, readings[clear], errors[clear])
    shares = np.empty(size)
    shares[crowd], shares[clear] = of_bins[bins], of_clear
    shares /= shares.sum()

    return np.asarray(shares + hedge * (projected - shares))


def weight_of_projection(entries: int) -> float:
    """In an estimate whose prior rests on so many entries. The first few tell nothing."""
    return _HEDGE / (_HEDGE + max(entries - _TOO_FEW, 0))


def _leaders(readings: Floats, ordered: Floats, in_crowd: Flags, log_likelihood: _LogLikelihood) -> tuple[Array, Flags]:
    """The largest readings that an even share of the remaining mass cannot explain, and which leave the crowd.

    The remaining mass is what larger readings leave.
    """
    size = len(readings)
    top = np.flatnonzero(readings > max(ordered[-min(_LEADERS + 1, size)], 0))
    largest, top = readings[top], top[in_crowd[top]]
    own = readings[top]
    if not len(top):
        return top, own > 0
    larger = largest > own[:, None]
    remaining = np.maximum(1 - larger @ largest, own)

    def values_at_top(values: Array | float) -> Floats:
        return values[top, None] if isinstance(values, np.ndarray) else np.full((len(top), 1), values)

    as_read, as_even = log_likelihood(values_at_top, np.array([own, remaining / (size - larger.sum(axis=1))]).T).T
    leading = as_read - as_even > np.log(_LEADER_ODDS * size)
    return top[leading], ((own > _LARGE_PART * remaining) | (as_read - as_even > _FAR))[leading]


def _bins(offsets: Floats, errors: Floats) -> Array:
    """Each entry's bin, numbered from 0 with none empty."""
    least = errors.min()
    ratios = np.log(errors / least)
    width = max(0.15, ratios.max() / _ERROR_CLASSES)
    classes = (ratios / width).astype(np.intp)
    ceilings = least * np.exp(width * np.arange(1, _ERROR_CLASSES + 2))
    keys = ((offsets / ceilings[classes] + _REACH) * _BINS_AN_ERROR).astype(np.intp)
    keys += classes * (2 * _REACH * _BINS_AN_ERROR + 1)
    return np.asarray((np.cumsum(np.bincount(keys) > 0) - 1)[keys])


def _edges(mean: float, readings: Floats, errors: Floats) -> Floats:
    """Cells for the prior: even ones to resolve the noise, cut by geometric ones to resolve rare shares."""
    margin = min(errors.min(), mean / 4)
    bottom = max(min((readings - 4 * errors).min(), mean - margin), 0)
    top = min(max((readings + 4 * errors).max(), mean + margin), 1.25)  # Past 1, so that 1 is within reach.
    even = np.linspace(bottom, top, _EVEN_CELLS + 1)
    geometric = np.exp(np.arange(np.log(max(bottom, mean / 100)), np.log(top), np.log(_CELL_GROWTH)))[1:]
    empty = bottom + (mean - bottom) * 1e-4  # A sliver of a cell, for categories that nobody holds.
    return np.unique(np.concatenate([even, geometric, [empty]]))
