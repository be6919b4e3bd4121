"""The expected total variation of a histogram's final estimate, on the worst distribution or on a pilot's.

A protocol predicts u, that of the unbiased estimate on uniform data. Shrinkage makes uniform data the easiest, and
the worst has shares that differ by about as much as their noise. With c = 1 - 1/d, the error of a blind guess, its
error is close to 1 / (1/u + 1/c). On a small domain the estimate leans toward a projection, whose error is that of
plain samples, and the forecast leans as far. `make bench-plans` checks it on gamma, ramp and two-level shares.

On a pilot's shares, shrunk_error.py finds the error from a model of the protocol's noise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, tally
from fewbits.protocols.kit import Coins, Protocol, Resolved, Sample
from fewbits.protocols.stats.alphabets import even_blocks, sends_category
from fewbits.protocols.stats.frequency_oracle import HitRates, partition_collision
from fewbits.protocols.stats.shrinkage import weight_of_projection
from fewbits.protocols.task import Forecast
from fewbits.protocols.tasks.histogram import adaptive, blocks, samples
from fewbits.protocols.tasks.histogram.shrunk_error import shrunk_error

EXACT = HitRates(miss=0, gap=1)
_EVEN_NOISE = HitRates(miss=0.5, gap=0.01)  # Readings whose noise is normal, and hardly depends on their share.
# In devices' shares. Models of the noise fail below this, as on a constant pilot or with a handful of devices.
_LEAST_ERROR = 2


@dataclass(frozen=True)
class NoiseModel:
    """How a protocol's unbiased readings of the shares vary."""

    protocol: Protocol
    rates: HitRates
    """The readings vary as such hits do, among as many users as give the error that the protocol predicts."""
    blocked: bool = False
    """Whether the readings are counts of hits in blocks."""
    adapts: bool = False
    """Whether common categories are asked about more often than their due under even blocks."""

    @classmethod
    def of(cls, study: Resolved, protocol: Protocol) -> "NoiseModel":
        if protocol.under == "matrix":
            return cls(protocol, _EVEN_NOISE)
        if protocol.name == samples.SIMULATED.name:
            return cls(protocol, EXACT)
        if protocol.name in (blocks.BLOCKS.name, adaptive.ADAPTIVE_BLOCKS.name) and not sends_category(study):
            return cls(protocol, EXACT, blocked=True, adapts=protocol.name != blocks.BLOCKS.name)
        # Any other protocol is taken to send a cell of categories, through randomised response.
        channel = next(protocol.rounds(study, Coins(0))).channel
        collision = partition_collision(study.size, channel.symbols) if channel.symbols < study.size else 0
        return cls(protocol, HitRates.of(channel.response, collision))

    @property
    def plain(self) -> bool:
        """Whether the estimate is the frequencies of exact samples, which are not shrunk."""
        return not self.rates.miss and not self.blocked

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
        one_user = self.rates.variance(1)
        users = one_user.at(np.array(1 / size)) / (2 * math.pi * (error / size) ** 2)
        variance = one_user.times((users * (_attention(study, shares) if self.adapts else 1)) ** -0.5)
        if not self.plain:
            return max(shrunk_error(shares, variance), _LEAST_ERROR / study.users)
        normal = np.sqrt(variance.at(shares) / (2 * math.pi))  # But a count errs by at most twice its mean.
        sampled = np.minimum(normal, shares * np.exp(-np.minimum(shares * users, 0.5))).sum()
        # Where only some devices give a sample, none may, and the estimate is then uniform.
        blind = max(1 - float(users) / study.users, 0) ** study.users * np.abs(shares - 1 / size).sum() / 2
        return max(float(sampled + blind), _LEAST_ERROR / study.users)


def _error_of_samples(normal_error: float) -> float:
    """The worst total variation of frequencies, from what it would be if counts were normal.

    This is de Moivre's mean deviation of a Poisson count, at its peaks, through Stirling's formula. Below half a sample
    for each category, the error is the mass that goes unseen.
    """
    each = 1 / (2 * math.pi) / normal_error / normal_error
    return math.exp(-each) if each < 0.5 else min(normal_error * math.exp(1 / (24 * each)), math.exp(-0.5))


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
