"""The expected total variation of a histogram's final estimate, on the worst distribution or on a pilot's.

A protocol predicts u, that of the unbiased estimate on uniform data. Shrinkage makes uniform data the easiest, and
the worst has shares that differ by about as much as their noise. With c = 1 - 1/d, the error of a blind guess, its
error is close to 1 / (1/u + 1/c). On a small domain the estimate leans toward a projection, whose error is that of
plain samples, and the forecast leans as far. `make bench-plans` checks it on gamma, ramp and two-level shares.

On a pilot's shares, those well clear of their noise err as their readings do, and shrunk_error.py has the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, tally
from fewbits.protocols.kit import Coins, Protocol, Resolved, Sample
from fewbits.protocols.stats.alphabets import even_blocks, sends_category
from fewbits.protocols.stats.shrinkage import weight_of_projection
from fewbits.protocols.task import Forecast
from fewbits.protocols.tasks.histogram import adaptive, blocks, samples
from fewbits.protocols.tasks.histogram.shrunk_error import shrunk_error

_CLEAR = 12  # Standard errors from zero, past which shrinkage leaves a reading alone.


@dataclass(frozen=True)
class NoiseModel:
    """How a protocol's unbiased readings of the shares vary."""

    protocol: Protocol
    sampling: float
    """The part of a reading's variance, on uniform data, that is in proportion to its share."""
    blocked: bool = False
    """Whether the readings are counts of hits in blocks."""
    adapts: bool = False
    """Whether common categories are asked about more often than their due under even blocks."""

    @classmethod
    def of(cls, study: Resolved, protocol: Protocol) -> "NoiseModel":
        if protocol.under == "matrix":
            return cls(protocol, sampling=0)
        if protocol.name == samples.SIMULATED.name:
            return cls(protocol, sampling=1)
        if protocol.name in (blocks.BLOCKS.name, adaptive.ADAPTIVE_BLOCKS.name) and not sends_category(study):
            return cls(protocol, sampling=1, blocked=True, adapts=protocol.name != blocks.BLOCKS.name)
        # Any other protocol is taken to send a cell of categories, through randomised response.
        channel = next(protocol.rounds(study, Coins(0))).channel
        return cls(protocol, sampling=min(channel.response.keep * channel.symbols / study.size, 1))

    @property
    def plain(self) -> bool:
        """Whether the estimate is the frequencies of exact samples, which are not shrunk."""
        return self.sampling == 1 and not self.blocked

    def worst(self, study: Resolved) -> float:
        error, blind = self.protocol.predict_worst(study), 1 - 1 / study.size
        if not error:
            return 0
        lean = 1 if self.plain else weight_of_projection(study.size)
        return lean * min(_error_of_samples(error), blind) + (1 - lean) / (1 / error + 1 / blind)

    def on(self, shares: Floats, study: Resolved) -> float:
        """The error on these shares, which are in falling order."""
        size, error = len(shares), self.protocol.predict_worst(study)
        if not error:
            return 0
        variance = 2 * math.pi * (error / size) ** 2
        background = variance * (1 - self.sampling)
        slopes = np.full(size, variance * self.sampling * size) / (_attention(study, shares) if self.adapts else 1)
        deviations = np.sqrt(background + slopes * shares * (1 - shares) / (1 - 1 / size))
        expected = deviations / math.sqrt(2 * math.pi)
        if self.plain:  # A count errs by at most twice its mean.
            return float(np.minimum(expected, shares * np.exp(-np.minimum(shares / slopes, 0.5))).sum())
        clear = int(np.count_nonzero(shares > _CLEAR * deviations))
        faint = shares[clear:]
        if not np.count_nonzero(faint):
            return float(expected[:clear].sum())
        left = max(shrunk_error(faint, background, slopes[clear:]), _unseen_unevenness(faint, expected[clear:].sum()))
        return float(expected[:clear].sum() + left)


def _error_of_samples(normal_error: float) -> float:
    """The worst total variation of frequencies, from what it would be if counts were normal.

    This is de Moivre's mean deviation of a Poisson count, at its peaks, through Stirling's formula. Below half a sample
    for each category, the error is the mass that goes unseen.
    """
    each = 1 / (2 * math.pi) / normal_error / normal_error
    return math.exp(-each) if each < 0.5 else min(normal_error * math.exp(1 / (24 * each)), math.exp(-0.5))


def _unseen_unevenness(shares: Floats, unshrunk_error: float) -> float:
    """The least error to plan for, however even the pilot is.

    Shrinkage draws even shares together, but only as far as the messages show that they are even. Over d categories
    they cannot show a distance below about u / d^(1/4), which is the radius of a test of uniformity. It concerns only
    the mass that the shares have in common with even ones.
    """
    even = np.minimum(shares, shares.mean()).sum()
    return float(1 / (len(shares) ** 0.25 / unshrunk_error + 1 / even))


def on_pilot(noise: Callable[[Resolved, Protocol], NoiseModel], pilot: Sample) -> Forecast:
    shares = _likely_shares(tally(pilot.values, pilot.study.size))
    return lambda study, protocol: partial(noise(study, protocol).on, shares)


def _likely_shares(counts: Array) -> Floats:
    """Shares in falling order. The categories that a pilot missed get Good and Turing's estimate of their mass.

    Counts are blurred, since shrinkage would find whole numbers easier than any real shares.
    """
    rng, missed = np.random.default_rng(0), counts == 0
    weights = counts + rng.uniform(-0.5, 0.5, len(counts))
    unseen, singles = int(missed.sum()), int((counts == 1).sum())
    weights[missed] = rng.exponential(min(singles / max(unseen, 1), 1), unseen)
    return np.asarray(np.sort(weights)[::-1] / weights.sum())


def _attention(study: Resolved, shares: Floats) -> Floats:
    """How often adaptive blocks ask about each category, against even ones. Only the last round is taken to adapt."""
    length = even_blocks(study).length
    weights = np.add.reduceat(np.sqrt(shares), np.arange(0, len(shares), length)) ** (2 / 3)
    adapted = adaptive.round_sizes(study)[-1] / study.users
    return np.asarray(1 - adapted + adapted * np.repeat(weights / weights.mean(), length)[: len(shares)])
