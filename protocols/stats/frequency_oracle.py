"""Unbiased shares from messages that each name a cell of categories: a frequency oracle.

This is the estimator of a "pure" protocol, from Wang, Blocki, Li and Jha (2017), Locally differentially private
protocols for frequency estimation. Slots stand for the devices' own random hashes.

A message is a hit for every category in its cell. Over a random slot, a device scores a hit for a category with
probability `miss`, or `miss + gap` if it holds that category. So hits are binomial, and (hits / users - miss) / gap
is unbiased. Slots start at a random rotation, so this holds for any number of users, with no weights on the slots.
"""

import math
from dataclasses import dataclass

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.channels.encoder import Encoder, Identity
from fewbits.protocols.channels.linear_hash import LinearHash, degree_for
from fewbits.protocols.channels.response import RandomisedResponse
from fewbits.protocols.rounds import Messages
from fewbits.protocols.stats import walsh
from fewbits.protocols.stats.alphabets import most_symbols, needs_no_code
from fewbits.protocols.stats.intervals import clopper_pearson
from fewbits.protocols.stats.variance import Variance


@dataclass(frozen=True)
class HitRates:
    """A device hits a category with chance `miss`, or `miss + gap` if it holds that category."""

    miss: float
    gap: float

    @classmethod
    def of(cls, response: RandomisedResponse, collision: float) -> "HitRates":
        """`collision` is the chance that two given categories share a cell."""
        keep = response.keep
        return cls(keep * collision + (1 - keep) / response.symbols, keep * (1 - collision))

    def unbiased(self, hits: Array, users: int) -> Floats:
        """The shares that the hits imply, shifted equally to sum to 1."""
        shares: Floats = (hits - hits.mean()) / (max(users, 1) * self.gap) + 1 / len(hits)
        return shares

    def bounds(self, hits: Array, users: int, alpha: float) -> tuple[Floats, Floats]:
        low, high = clopper_pearson(hits, users, alpha)
        return (low - self.miss) / self.gap, (high - self.miss) / self.gap

    def standard_error(self, users: int) -> float:
        """That of a share near 0."""
        return math.sqrt(self.miss * (1 - self.miss) / max(users, 1)) / self.gap

    def variance(self, users: int) -> Variance:
        """That of the unbiased shares, were each user's slot drawn by itself."""
        each = 1 / max(users, 1)
        return Variance(self.standard_error(users) ** 2, each * (1 - 2 * self.miss) / self.gap, each)

    def collision_odds(self, messages: Messages) -> float:
        """c / (1 - c), where c is the chance that two given categories share a cell."""
        return messages.channel.response.keep / self.gap - 1

    def squared_error(self, size: int) -> float:
        """Users times the squared error of all shares, on the worst data, which is uniform."""
        rate = self.miss + self.gap / size
        return size * rate * (1 - rate) / self.gap**2


def hash_collision(size: int, bits: int) -> float:
    """The chance that two given categories share a cell of the linear hash."""
    padded = 1 << degree_for(size)
    return ((padded >> bits) - 1) / (padded - 1)


def partition_collision(size: int, cells: int) -> float:
    """The chance that two given categories share a cell of a random balanced partition."""
    smaller, larger_cells = divmod(size, cells)
    return smaller * (cells * (smaller - 1) + 2 * larger_cells) / (size * (size - 1))


def hash_rates(size: int, bits: int, epsilon: float | None) -> HitRates:
    """Those of a linear hash of exactly so many bits."""
    return HitRates.of(RandomisedResponse.within(1 << bits, epsilon), hash_collision(size, bits))


def best_hash_bits(size: int, bits: int | None, epsilon: float | None) -> int:
    """The width of the linear hash that has the least squared error within the budgets."""
    allowed = range(1, (most_symbols(size, bits) - 1).bit_length() + 1)
    return min(allowed, key=lambda width: hash_rates(size, width, epsilon).squared_error(size))


def best_hash_rates(size: int, bits: int | None, epsilon: float | None) -> HitRates:
    return hash_rates(size, best_hash_bits(size, bits, epsilon), epsilon)


def best_hash(size: int, bits: int | None, epsilon: float | None) -> LinearHash:
    return LinearHash.spread(size, best_hash_bits(size, bits, epsilon))


def hash_or_category(size: int, bits: int | None, epsilon: float | None) -> LinearHash | Identity:
    return Identity(size) if needs_no_code(size, bits, epsilon) else best_hash(size, bits, epsilon)


def count_hits(encoder: Encoder, messages: Messages) -> tuple[Array, HitRates]:
    """Each category's hits, and their rates, where the messages' symbols are those of a linear hash or `Identity`."""
    response = messages.channel.response
    if isinstance(encoder, LinearHash):
        rates = HitRates.of(response, hash_collision(encoder.size, encoder.bits))
        return walsh.hits(encoder, messages.slots, messages.symbols), rates
    assert isinstance(encoder, Identity)
    return messages.counts()[0], HitRates.of(response, collision=0)
