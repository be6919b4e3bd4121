"""The pair hash: each of two categories is hashed to a cell, and the symbol names both. Designed for this project.

A category that has as many symbols as its size is its own cell. Otherwise:

- With `partitions` > 0 there are that many views, or pairs of hashes. In view v, the first category goes to its
  cell in slot v of the `Partition` with seed coin(seed, 0), and the second likewise with coin(seed, 1).
- With `partitions` = 0, each goes through `LinearHash.spread`, so its symbols are a power of two. If the
  second has S slots, view v uses slot v // S of the first and slot v % S of the second.

The slot is the view, and the symbol is first cell * second_symbols + second cell.

With `one_bit`, both cells are bits, and each view has four slots. In slot 4v the symbol is the first cell of
view v, in slot 4v + 1 the second, and in the other two their XOR.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewbits.protocols.base.arrays import Array
from fewbits.protocols.base.coins import coin
from fewbits.protocols.base.errors import require
from fewbits.protocols.base.randomness import Randomness
from fewbits.protocols.channels.encoder import Identity
from fewbits.protocols.channels.linear_hash import LinearHash
from fewbits.protocols.channels.partition import Partition
from fewbits.protocols.spaces.categories import Pairs
from fewbits.protocols.spaces.space import Space

MAX_CELLS = 1 << 22
QUESTIONS = 4

_Hash = Identity | Partition | LinearHash


@dataclass(frozen=True, eq=False)
class PairHash:
    first_size: int
    second_size: int
    first_symbols: int
    second_symbols: int
    partitions: int = 0
    seed: int = 0
    one_bit: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.seed < 1 << 64 and self.partitions >= 0, "a seed and a number of partitions are unsigned")
        require(not self.one_bit or self.shape == (2, 2), "a pair hash of one bit has two cells for each category")
        first, second = self._hashes
        require(
            self.views * first.symbols * second.symbols <= MAX_CELLS,
            f"a pair hash has at most {MAX_CELLS:,} cells over all its views",
        )

    @property
    def sizes(self) -> tuple[int, int]:
        return self.first_size, self.second_size

    @property
    def shape(self) -> tuple[int, int]:
        return self.first_symbols, self.second_symbols

    @property
    def layout(self) -> tuple[int, int]:
        """How many slots the hash of each category has."""
        first, second = self._hashes
        return first.slots, second.slots

    @property
    def views(self) -> int:
        return self.partitions or self.layout[0] * self.layout[1]

    @property
    def symbols(self) -> int:
        return 2 if self.one_bit else self.first_symbols * self.second_symbols

    @property
    def slots(self) -> int:
        return self.views * (QUESTIONS if self.one_bit else 1)

    def accepts(self, space: Space) -> bool:
        return isinstance(space, Pairs) and (space.first.size, space.second.size) == self.sizes

    def hash_slots(self, views: Array) -> tuple[Array, Array]:
        """The slot of each category's hash in these views."""
        if self.partitions:
            first, second = (views if slots > 1 else np.zeros_like(views) for slots in self.layout)
            return first, second
        quotient = views // np.uint32(self.layout[1])
        return quotient, views - quotient * np.uint32(self.layout[1])

    def encode(self, values: Array, slots: Array, randomness: Randomness) -> Array:
        within = self.hash_slots(slots // QUESTIONS if self.one_bit else slots)
        first, second = (
            part.encode(values[:, side], within[side], randomness) for side, part in enumerate(self._hashes)
        )
        if self.one_bit:
            question = slots & (QUESTIONS - 1)
            bit: Array = (first & (question != 1)) ^ (second & (question != 0))
            return bit
        both: Array = first.astype(np.uint32) * np.uint32(self.second_symbols) + second.astype(np.uint32)
        return both

    @cached_property
    def _hashes(self) -> tuple[_Hash, _Hash]:
        return self._hash(self.first_size, self.first_symbols, 0), self._hash(self.second_size, self.second_symbols, 1)

    def _hash(self, size: int, symbols: int, side: int) -> _Hash:
        whole = Identity(size)  # This checks the size, before any work depends on it.
        if symbols == size:
            return whole
        if self.partitions:
            return Partition(size, symbols, self.partitions, coin(self.seed, side))
        require(symbols > 1 and symbols.bit_count() == 1, "the symbols of a linear hash are a power of two")
        return LinearHash.spread(size, symbols.bit_length() - 1)
