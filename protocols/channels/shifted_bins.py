"""Shifted histograms whose bins need not be equal: one of K bins, in one of S shifts.

(K - 1) S cuts divide a range into gaps, numbered from 0. Slot s has cuts s, s + S, s + 2S..., and the symbol is how
many of them lie below the value. A value on a cut is not above it.

The cuts are even between neighbouring `knots`, and `ranks[i]` gaps lie below knot i. So with x moved into the range,
and i the number of inner knots below it,

    gap = max(0, ranks[i] + ceil((x - knots[i]) / (knots[i + 1] - knots[i]) * (ranks[i + 1] - ranks[i])) - 1)
    symbol = (gap + S - 1 - s) // S
"""

from dataclasses import dataclass

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.base.errors import require
from fewbits.protocols.base.limits import MAX_MAGNITUDE
from fewbits.protocols.base.randomness import Randomness
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.spaces.space import Space

MAX_KNOTS = 256
MAX_GAPS = 1 << 24


@dataclass(frozen=True, eq=False)
class ShiftedBins:
    bins: int
    shifts: int
    knots: Array
    ranks: Array

    def __post_init__(self) -> None:
        knots, ranks, gaps = self.knots, self.ranks, (self.bins - 1) * self.shifts + 1
        require(self.bins >= 2 and self.shifts >= 1 and gaps <= MAX_GAPS, "too many or too few bins or shifts")
        require(knots.ndim == 1 and 2 <= len(knots) <= MAX_KNOTS, f"there are 2 to {MAX_KNOTS} knots")
        require(knots.dtype == np.float64 and (np.abs(knots) <= MAX_MAGNITUDE).all(), "a knot is out of range")
        require(ranks.shape == knots.shape and ranks.dtype.kind == "u", "each knot has a rank")
        require((knots[1:] > knots[:-1]).all() and (ranks[1:] > ranks[:-1]).all(), "knots and ranks must rise")
        require(ranks[0] == 0 and ranks[-1] == gaps, "the ranks run from 0 to the number of gaps")

    @property
    def symbols(self) -> int:
        return self.bins

    @property
    def slots(self) -> int:
        return self.shifts

    @property
    def cuts(self) -> Floats:
        """Those of all slots, in increasing order."""
        cuts: Floats = np.interp(np.arange(1, self.ranks[-1]), self.ranks, self.knots)
        return cuts

    def accepts(self, space: Space) -> bool:
        return isinstance(space, Numbers) and space.columns == 1

    def encode(self, values: Array, slots: Array, randomness: Randomness) -> Array:
        place = values.astype(np.float64, copy=False).clip(self.knots[0], self.knots[-1])
        passed = np.zeros(len(place), np.uint8)
        for knot in self.knots[1:-1]:  # Faster than a binary search, and its time does not depend on the value.
            passed += (place > knot).view(np.uint8)
        piece, ranks = passed.astype(np.intp), self.ranks.astype(np.int32)
        place -= self.knots.take(piece, mode="wrap")  # No piece wraps, but this mode is the fastest.
        place /= np.diff(self.knots).take(piece, mode="wrap")
        place *= np.diff(ranks).astype(np.float64).take(piece, mode="wrap")
        gaps = np.ceil(place, out=place).astype(np.int32)
        gaps += (ranks - 1).take(piece, mode="wrap")
        gaps += gaps < 0
        gaps += self.shifts - 1
        gaps -= slots.astype(np.int32)
        symbols: Array = np.floor_divide(gaps, self.shifts, out=gaps)
        return symbols
