"""What a missing value sends. This encoder wraps another, which then never sees one.

A device with no value answers like any other, through the same noise, so that taking part reveals nothing. Its fitted
value is NaN. With K the inner encoder's symbols, such a device gives the symbol K where `extra` is set. No other device
gives that. Without `extra`, its symbol is a draw.

A `PairHash` inside it reads only the listed categories, and a pair is missing where either part is `(other)`.

Every device draws a uniform integer u of 32 bits. With `cuts`, the draw is the number of them that are at most u.
Without, it is floor(u * among / 2^32).

With a `period` P, slot s asks only "is your value missing?" where s mod P = P - 1. The symbol is then the last one for
yes, and 0 for no. Any other slot stands for the inner encoder's slot s - floor(s / P), modulo its number of slots.
"""

from dataclasses import dataclass, field

import numpy as np

from fewbits.protocols.base.arrays import Array, Flags, Floats, index_type
from fewbits.protocols.base.errors import require
from fewbits.protocols.base.randomness import Randomness
from fewbits.protocols.base.roles import MAX_SLOTS
from fewbits.protocols.channels.encoder import Encoder, no_entries
from fewbits.protocols.channels.pair_hash import PairHash
from fewbits.protocols.channels.response import MAX_SYMBOLS
from fewbits.protocols.spaces.categories import Pairs
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.spaces.space import Space

MAX_PERIOD = 1 << 10
MAX_CUTS = 1 << 20
WIDTH = 32


@dataclass(frozen=True, eq=False)
class OrMissing:
    inner: Encoder
    extra: bool = False
    cuts: Array = field(default_factory=no_entries)
    among: int = 0
    """0 stands for K."""
    period: int = 0

    def __post_init__(self) -> None:
        cuts = self.cuts
        require(not isinstance(self.inner, OrMissing), "its encoders nest too deep")
        require(self.symbols <= MAX_SYMBOLS, "there is no room for one more symbol")
        require(self.period == 0 or 2 <= self.period <= MAX_PERIOD, f"a period is from 2 to {MAX_PERIOD:,}")
        require(0 <= self.among <= self.inner.symbols, "a missing value cannot be drawn from so many")
        require(cuts.ndim == 1 and len(cuts) < min(self.inner.symbols, MAX_CUTS), "there are too many cuts")
        require(not len(cuts) or (cuts.dtype == np.uint32 and (cuts[1:] >= cuts[:-1]).all()), "cuts are rising UINT32")

    @classmethod
    def drawing(cls, inner: Encoder, chances: Floats, *, period: int = 0) -> "OrMissing":
        """A missing value gives each symbol with these chances. One of 0 stays exactly 0."""
        chances = np.trim_zeros(np.asarray(chances, float), "b")
        if np.ptp(chances) == 0:
            return cls(inner, among=len(chances), period=period)
        cuts = np.minimum(np.round(chances.cumsum()[:-1] / chances.sum() * 2**WIDTH), 2**WIDTH - 1)
        return cls(inner, cuts=cuts.astype(np.uint32), period=period)

    @property
    def symbols(self) -> int:
        return self.inner.symbols + self.extra

    @property
    def slots(self) -> int:
        return min(self.inner.slots * (self.period or 1), MAX_SLOTS)

    def accepts(self, space: Space) -> bool:
        if isinstance(self.inner, PairHash):
            return isinstance(space, Pairs) and (space.first.listed, space.second.listed) == self.inner.sizes
        return isinstance(space, Numbers) and self.inner.accepts(space)

    def asks(self, slots: Array) -> Flags:
        """Which of these slots ask only whether the value is missing."""
        asks: Flags = slots.astype(np.uint32) % self.period == self.period - 1 if self.period else slots < 0
        return asks

    def inner_slots(self, slots: Array) -> Array:
        if not self.period:
            return slots
        wide = slots.astype(np.uint32)
        return ((wide - wide // self.period) % self.inner.slots).astype(index_type(self.inner.slots))

    def encode(self, values: Array, slots: Array, randomness: Randomness) -> Array:
        """Every device takes every step, whether or not it has a value, so that the time taken is the same."""
        gaps, missing = self._gaps(values)
        drawn, filled = self._draw(randomness.aside().words(WIDTH)), _zeroed(values, gaps)
        symbols = self.inner.encode(filled, self.inner_slots(slots), randomness).astype(np.uint32)
        last = np.uint32(self.symbols - 1)
        symbols ^= (symbols ^ (last if self.extra else drawn)) * missing
        if self.period:
            symbols ^= (symbols ^ (last * missing)) * self.asks(slots)
        return symbols

    def _gaps(self, values: Array) -> tuple[Flags, Flags]:
        """Which entries are missing, and which devices have any such."""
        if isinstance(self.inner, PairHash):
            first, second = (values[:, side] >= size for side, size in enumerate(self.inner.sizes))
            return np.stack([first, second], axis=1), first | second
        gaps: Flags = np.isnan(values)
        return gaps, gaps if gaps.ndim == 1 else np.asarray(gaps.any(axis=1))

    def _draw(self, words: Array) -> Array:
        if len(self.cuts):
            return self.cuts.searchsorted(words, side="right").astype(np.uint32)
        return (words.astype(np.uint64) * (self.among or self.inner.symbols) >> WIDTH).astype(np.uint32)


def _zeroed(values: Array, gaps: Flags) -> Array:
    """0 in place of each gap. It clears their bits, where np.where might branch."""
    cleared: Array = values.view(f"u{values.itemsize}") * ~gaps
    return cleared.view(values.dtype)
