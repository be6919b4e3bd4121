"""A density and its CDF. stats/distribution/ has the method, and this file its choices for the whole distribution."""

import math

import numpy as np

from fewbits.protocols.kit import Resolved, declare
from fewbits.protocols.stats.distribution.rounds import Design, most_bins, period_for
from fewbits.protocols.stats.distribution.smooth import fit_smooth
from fewbits.protocols.stats.distribution.tally import Tally
from fewbits.protocols.stats.distribution.warps import Warp
from fewbits.protocols.stats.missing import outlook

ADAPTIVE_SHARES = (0.2, 0.35, 0.45)
_BIN_GROWTH = 0.66  # The logarithm of the bins grows by so much for each unit of epsilon. See `make fit-density`.
_ON_VALUES = 0.5  # The share of a later round's cuts that follows the values. See `make fit-density`.
_ROUGH_BUMPS = 48  # Enough to place the next cuts.
_MOST_BINS = 4096
_NOISE_COST, _SAMPLING_COST = 4.4, 1.9  # See `make fit-density`.
_ADAPTIVE_GAIN = 0.99  # Rounds gain little on the broad shapes that predictions suppose, and much on others.

_SOURCE = (
    "nearest to Li, Wang, Lopuhaä-Zwakenberg, Li and Skoric (2020), "
    "Estimating numerical distributions under local differential privacy"
)


def one_round(study: Resolved) -> Design:
    return Design(study, None, _bins(study, moving=False))


def adaptive(study: Resolved) -> Design:
    return Design(study, None, _bins(study, moving=True), ADAPTIVE_SHARES, _where_unsure)


def _where_unsure(tally: Tally) -> Warp:
    """Some cuts follow the values. The others follow sqrt(F (1 - F)), which also covers the spaces between values."""
    cdf = np.append(0, fit_smooth(tally, _ROUGH_BUMPS).masses.cumsum()).clip(0, 1)
    middles = (cdf[1:] + cdf[:-1]) / 2
    unsure = np.append(0, (np.sqrt(middles * (1 - middles) + 1e-30) * np.diff(tally.edges)).cumsum())
    return Warp(tally.edges, _ON_VALUES * cdf + (1 - _ON_VALUES) * unsure / unsure[-1])


def _bins(study: Resolved, *, moving: bool) -> int:
    """More bins are finer, and noisier. One symbol is left for missing values, unless that costs too many bins."""
    most = min(most_bins(study, moving=moving), _MOST_BINS)
    bins = most if study.epsilon is None else min(most, round(2 + math.exp(_BIN_GROWTH * study.epsilon)))
    return bins - (bins > 4 and bool(study.other) and study.epsilon is not None and bool(period_for(study, bins)))


def _error(study: Resolved) -> float:
    """With two derivatives, detail narrower than a bin is learnt as users^(-2/7), and wider detail as users^(-2/5)."""
    bins = _bins(study, moving=False)
    keep, kept, _ = outlook(study, bins, period_for(study, bins))
    variance = 1 / (keep**2 * kept * study.users)
    return math.hypot(_NOISE_COST * (variance / (bins - 1) ** 2) ** (2 / 7), _SAMPLING_COST * variance ** (2 / 5))


SHIFTED_BINS = declare(
    name="shifted-bins",
    model="private",
    summary="Each device sends its bin in one of many shifted histograms.",
    error=_error,
    rounds=lambda study, coins: one_round(study).rounds(),
    source=_SOURCE,
)
ADAPTIVE_BINS = declare(
    name="adaptive-bins",
    model="sequential",
    summary="Shifted histograms over three rounds, whose cuts move to where the values are.",
    error=lambda study: _ADAPTIVE_GAIN * _error(study),
    rounds=lambda study, coins: adaptive(study).rounds(),
    source=_SOURCE,
)
