"""Test whether two quantile or density results saw the same distribution, from their counts.

A quantile's interval and a CDF's band speak of single points, and must allow for any shape around them. An average of
the CDF over a window needs no such allowance: the answers estimate it without bias, and far more closely. So this
compares the two results in triangular windows, from one over the whole range to 31 narrow ones. Each width has an
equal part of alpha, and Simes's rule joins the windows of one width.

The two may have different cuts. The CDF only rises, so a window's average is at most what it would be with each gap's
weight at the gap's upper cut, and at least that with the lower. Only a difference beyond those bounds counts.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.result import ResultData
from fewbits.protocols.stats.distribution.records import read_tally
from fewbits.protocols.stats.distribution.tally import Tally
from fewbits.protocols.stats.readings import any_of

_PARTS = 2, 4, 8, 16, 32  # The range is cut into so many parts, and a window spans two.
_UNMET = 5  # The variance allows for so many more answers of the most weight, which a small sample may lack.
_CLEAR = 4  # So many standard errors make `keep` safe to divide by.


class _Averages(NamedTuple):
    value: Floats
    variance: Floats


def pvalue_from_counts(a: ResultData, b: ResultData) -> float | None:
    """None where either has no counts, or does not show clearly that its devices have values."""
    first, second = _tally(a), _tally(b)
    if not (first and second):
        return None
    rounds = first.rounds + second.rounds
    start, stop = max(heard.cuts[0] for heard in rounds), min(heard.cuts[-1] for heard in rounds)
    if start >= stop:
        return None
    # Windows are even in the cuts, which lie closer where the protocol expects more to happen.
    places = np.unique(np.concatenate([first.rounds[0].cuts, second.rounds[0].cuts]).clip(start, stop))
    (a_least, a_most), (b_least, b_most) = _averages(first, places), _averages(second, places)
    above, below = (
        (least.value - most.value) / np.sqrt(least.variance + most.variance)
        for least, most in ((a_least, b_most), (b_least, a_most))
    )
    pvalues = 2 * ndtr(-np.maximum(above, below).clip(0, 37))
    by_width = np.split(pvalues, np.cumsum([parts - 1 for parts in _PARTS[:-1]]))
    return any_of(np.array(list(map(any_of, by_width))))


def _tally(result: ResultData) -> Tally | None:
    if not (result.tallies and result.measured and result.measured.range):
        return None
    tally = read_tally(result.tallies, result.measured.range)[0]
    keep, keep_variance = tally.keep
    return tally if keep > _CLEAR * keep_variance**0.5 else None


def _weight_below(cuts: Floats, places: Floats) -> Floats:
    """By window (row) and cut."""
    ranks = np.interp(cuts, places, np.linspace(0, 1, len(places)))
    into = np.concatenate([parts * ranks - np.arange(1, parts)[:, None] for parts in _PARTS]).clip(-1, 1)
    return np.asarray(0.5 + into - into * np.abs(into) / 2)


def _averages(tally: Tally, places: Floats) -> tuple[_Averages, _Averages]:
    """The least that each window's average can be, and the most."""
    gaps = [np.diff(_weight_below(heard.cuts, places), prepend=0, append=1) for heard in tally.rounds]
    return _weighted(tally, [each[:, 1:] for each in gaps]), _weighted(tally, [each[:, :-1] for each in gaps])


def _weighted(tally: Tally, weights: list[Floats]) -> _Averages:
    """A weighted average of the CDF at the cuts. `weights` are by round, window and cut."""
    (keep, keep_variance), bins = tally.keep, tally.bins
    scores, noises, masses, counts = (list[Array]() for _ in range(4))
    for heard, own in zip(tally.rounds, weights, strict=True):
        slots = len(heard.counts)
        by_slot = slots * own.reshape(len(own), bins - 1, slots)
        # A symbol says "below" at its slot's cuts from that one up. These are by window, symbol and slot.
        below = np.pad(by_slot[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1), (0, 0)))
        noise = below.mean(axis=1, keepdims=True)
        for found, each in (scores, (below - noise) / keep + noise), (noises, noise), (masses, below[:, :1]):
            found.append(np.broadcast_to(each, below.shape).reshape(len(own), -1))
        counts.append(heard.counts.T.ravel())
    score, noise, mass, count = (np.concatenate(each, axis=-1) for each in (scores, noises, masses, counts))
    total = np.maximum(mass @ count, 1e-9)
    value = score @ count / total
    spread = (score - value[:, None] * mass) ** 2 @ count + _UNMET * (mass.max(axis=1) / keep) ** 2 + 1e-9
    return _Averages(value, spread / total**2 + keep_variance * ((value - noise @ count / total) / keep) ** 2)
