"""A density, as a cosine series fitted to a histogram.

This is the orthogonal series estimator, nearest to Duchi, Jordan and Wainwright (2018). Our devices send a hashed bin,
and not a vector of basis values.

On the unit interval, f(x) = 1 + sum of theta_k sqrt(2) cos(pi k x). B bins give the first B - 1 coefficients, each
with the variance of the whole histogram, and under a constraint that grows with B. The series is cut off where the
coefficients sink into their noise, and the curve is then moved to the nearest density, which can only help.

The CDF adds up the bins, and their noise with them. By Levy's inequality, the largest error of those sums passes any
size at most twice as often as the error of the last one does, which gives the band.

Missing values lower the chance that a message tells of a value, and the histogram is divided by an estimate of that
chance. The estimate's own noise is that of about one bin, so predictions leave it out.

Predictions are for densities whose squared coefficients from the J-th on sum to R / J^3, as with two derivatives.
They give the geometric mean of the error over roughnesses R from 1 to 10,000. Beta(2, 5) has R = 6.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fewbits.protocols.kit import Binned, Floats, Resolved, baseline, declare, nearest_shares
from fewbits.protocols.rounds import Answer, Coins, Messages, Round, Rounds
from fewbits.protocols.stats import missing
from fewbits.protocols.stats.distribution.answers import GRID, MOST_AT_THE_ENDS, grid_over
from fewbits.protocols.stats.distribution.forecast import Below, imagined_split
from fewbits.protocols.stats.distribution.rounds import period_for
from fewbits.protocols.stats.frequency_oracle import best_hash_bits, count_hits, hash_or_category, hash_rates

BINS = (4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 192, 256, 384, 512)

_ROUGHNESS = np.geomspace(1, 10_000, 5)
_AS_GOOD = 0.05  # Logarithms of risks that are this close are a tie.
_TEMPERATURE = 3  # The larger it is, the more evenly the taper averages over cut-offs. See `make fit-density`.


def smooth_bins(study: Resolved, coins: Coins) -> Rounds:
    """The linear hash, with a device's bin as its category.

    Without privacy, blocks have the same squared error. But theirs gathers where the data are, and looks like shape to
    a smoother. The hash spreads it evenly.
    """
    bins = _guess_bins(study)
    encoder = Binned(*study.bounds, bins, hash_or_category(bins, study.bits, study.epsilon))
    channel = missing.channel_with_missing(study, encoder, period=period_for(study, encoder.symbols))
    messages = yield Round(channel, accepts_stored_channel=True)
    return _answer(study, Histogram.of(messages))


@dataclass(frozen=True, eq=False)
class Histogram:
    shares: Floats
    """Unbiased, so some may be negative."""
    variance: float
    """The squared error of all shares. It is infinite where nobody seems to have a value."""
    split: missing.Split

    @classmethod
    def of(cls, messages: Messages) -> "Histogram":
        split = missing.split_missing(messages)
        messages = split.messages
        assert isinstance(messages.channel.encoder, Binned)
        hits, rates = count_hits(messages.channel.encoder.inner, messages)
        # Dividing by a chance that may be 0 would make sharp peaks out of noise.
        if missing.doubts_about([split]) or not len(messages):
            return cls(np.zeros(len(hits)), math.inf, split)
        return cls(rates.unbiased(hits, len(messages)), rates.squared_error(len(hits)) / len(messages), split)

    def band(self, places: Floats, alpha: float) -> tuple[Floats, Floats]:
        """For places in the unit interval. Nothing is known of where in its bin a value lies."""
        variance = self.variance + self.split.keep_variance / max(self.split.keep, 1e-9) ** 2
        reach, sums = -special.ndtri(alpha / 4) * math.sqrt(variance), self.shares.cumsum()[:-1]
        low = np.maximum.accumulate(np.append(0, sums - reach)).clip(0, 1)
        high = np.minimum.accumulate(np.append(sums + reach, 1)[::-1])[::-1].clip(0, 1)
        bins = (places * len(self.shares)).astype(int)
        return np.minimum(low, high)[bins], np.maximum(low, high)[bins]


class Series:
    """Coefficients from theta_1 on."""

    def __init__(self, histogram: Histogram) -> None:
        bins = len(histogram.shares)
        orders = np.arange(1, bins if math.isfinite(histogram.variance) else 1)
        waves = math.sqrt(2) * np.cos(np.pi * np.outer(orders, np.arange(bins) + 0.5) / bins)
        damping = np.sinc(orders / (2 * bins))  # Averaging over a bin flattens a wave by so much.
        self.coefficients, self.variances = waves @ histogram.shares / damping, histogram.variance / damping**2

    def taper(self) -> Floats:
        """The weight of each coefficient: an average over all cut-offs, which favours those of low estimated risk."""
        gains = np.append(0, (self.coefficients**2 / self.variances - 2).cumsum())
        weights = np.exp((gains - gains.max()) / _TEMPERATURE)
        taper: Floats = 1 - weights.cumsum()[:-1] / weights.sum()
        return taper

    def curve(self, points: int) -> Floats:
        """The nearest density on the unit interval, at the middles of so many cells."""
        terms = np.append(1, math.sqrt(2) * self.coefficients * self.taper())
        shifted = terms * np.exp(0.5j * np.pi * np.arange(len(terms)) / points)
        heights = np.fft.ifft(shifted, 2 * points, norm="forward").real[:points]
        return points * nearest_shares(heights / points)

    def stderr(self) -> float:
        """That of a height, on average over the unit interval. A term that the taper drops could have been its size."""
        return math.sqrt(max(self.taper() @ self.variances, self.variances[0])) if len(self.variances) else 1.0


def _answer(study: Resolved, histogram: Histogram) -> Answer:
    series, width, splits = Series(histogram), study.bounds[1] - study.bounds[0], [histogram.split]
    curve = series.curve(GRID)
    while curve[0] + curve[-1] > 2 * MOST_AT_THE_ENDS * len(curve):
        curve = series.curve(2 * len(curve))
    low, high = histogram.band(grid_over((0, 1), len(curve)), study.alpha)
    return Answer(
        labels=grid_over(study.bounds, len(curve)).tolist(),
        estimate=curve / width,
        stderr=np.full(len(curve), series.stderr() / width),
        cdf=((curve.cumsum() - curve / 2) / len(curve)).clip(low, high),
        cdf_low=low,
        cdf_high=high,
        skipped=missing.skipped_in(splits),
        notes=missing.doubts_about(splits),
    )


def rehearse(study: Resolved, below: Below, rng: np.random.Generator) -> Answer:
    """The hash's noise is even over the bins."""
    bins = _guess_bins(study)
    shares = np.diff(below(np.linspace(*study.bounds, bins + 1)[1:-1]), prepend=0, append=1)
    variance = _squared_error(study, bins) / study.users
    return _answer(study, Histogram(rng.normal(shares, math.sqrt(variance / bins)), variance, imagined_split(1)))


def _squared_error(study: Resolved, bins: int) -> float:
    """Users times the squared error of all shares, if no value is missing."""
    bits = best_hash_bits(bins, study.bits, study.epsilon)
    kept = missing.outlook(study, 1 << bits, period_for(study, 1 << bits)).kept
    return hash_rates(bins, bits, study.epsilon).squared_error(bins) / kept


def _log_risks(study: Resolved) -> Floats:
    """The logarithm of the integrated squared error for each choice of bins, on average over the roughnesses."""
    noise = np.array([[_squared_error(study, bins)] for bins in BINS]) / study.users
    terms = np.minimum((3 * _ROUGHNESS / noise) ** 0.25, np.array(BINS)[:, None])
    risks: Floats = np.log(terms * noise + _ROUGHNESS / terms**3).mean(axis=1)
    return risks


def _guess_bins(study: Resolved) -> int:
    """The finest of those that do about as well as any. Where bins cost nothing, that is the finest of all."""
    risks = _log_risks(study)
    return BINS[np.flatnonzero(risks <= risks.min() + _AS_GOOD)[-1]]


def _error(study: Resolved) -> float:
    return math.exp(_log_risks(study).min() / 2)


CENTRAL = baseline(
    model="private",
    summary="The baseline: each device sends a fine bin in the clear.",
    error=_error,
    rounds=smooth_bins,
)
SMOOTH_BINS = declare(
    name="smooth-bins",
    model="private",
    summary="A histogram over equal bins, smoothed by a cosine series. Its CDF is rough, so it runs only by name.",
    error=_error,
    rounds=smooth_bins,
    automatic=False,
    source="nearest to Duchi, Jordan and Wainwright (2018), Minimax optimal procedures for locally private estimation",
)
