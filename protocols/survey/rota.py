"""Which device answers which question, in which period. A device needs this module, and NumPy, alone.

Spending rarely beats spending thinly: a few answers at a large epsilon tell far more than many at a small one. So a
device speaks in exactly `turns` of any `cycle` consecutive periods, evenly spread, and answers one question each time.

Its turns follow from its number and the survey's key, never from when it was last awake. So every device that is
active in a period has the same chance of being counted in it. The rule "speak when next awake" would favour devices
that are seldom awake.

Everything is integer arithmetic on public coins, so that a device in any language can repeat it:

    phase    = coin(coin(key, 0), number) mod cycle
    speaks   = (period + phase) * turns mod cycle < turns
    question = coin(coin(key, 1 + period), number) mod questions
"""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike

from fewbits.protocols.base.arrays import Array, Flags
from fewbits.protocols.base.coins import coin, coins
from fewbits.protocols.base.errors import require

MAX_CYCLE = 1 << 24
SILENT = -1


def cycle_for(per: int, every: int) -> int:
    """The most periods that a stretch of `per` seconds can touch.

    That is one more than it takes to fill it, since answers may come late in one period and early in another.
    """
    return -(-per // every) + 1


def study_seed(seed: int, period: int, question: str) -> int:
    """The engine's seed for one question in one period, from the survey's key."""
    return int.from_bytes(sha256(f"{seed} {period} {question}".encode()).digest()[:8])


@dataclass(frozen=True)
class Rota:
    """Period p runs from p * every seconds after 1970 until the next begins. Device numbers are below 2^64."""

    key: int
    every: int
    turns: int
    cycle: int

    def __post_init__(self) -> None:
        require(0 <= self.key < 1 << 64, "a rota's key has 64 bits")
        require(self.every >= 1, "a period lasts at least a second")
        require(1 <= self.turns <= self.cycle <= MAX_CYCLE, f"a rota cannot have {self.turns} turns in {self.cycle}")

    def period_at(self, time: float) -> int:
        return int(time // self.every)

    def start_of(self, period: int) -> int:
        return period * self.every

    def speaks(self, period: int, numbers: ArrayLike) -> Flags:
        """Whether each device has a turn in this period."""
        phases = coins(coin(self.key, 0), numbers) % self.cycle
        speaking: Flags = (phases + period % self.cycle) * self.turns % self.cycle < self.turns
        return speaking

    def questions(self, period: int, numbers: ArrayLike, count: int) -> Array:
        """For each device, the place among the period's `count` questions of the one that it answers, or SILENT."""
        devices = np.array(numbers, np.uint64, ndmin=1)
        speaking = self.speaks(period, devices)
        places = np.full(len(devices), SILENT, np.int32)
        places[speaking] = coins(coin(self.key, 1 + period), devices[speaking]) % count
        return places
