"""How the errors of a cross-table's cells go together, and so the variance of a sum of cells.

A cell's estimate counts the messages that are hits for it. One message can be a hit for several cells, and which ones
is fixed by the channel. So the correlations follow from the channel and the estimated shares, whichever protocol
decodes it. They matter: a linear hash may give a whole row one symbol, and a row's variance can then be well over the
sum of its cells'. Only the correlations come from here. The scale is that of the protocol's own standard errors.

For any other channel, or several rounds, the sums get an upper bound.
"""

from typing import NamedTuple

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, crosstab
from fewbits.protocols.base.randomness import SystemRandomness
from fewbits.protocols.channels.blocks import Blocks
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.encoder import Identity
from fewbits.protocols.channels.linear_hash import LinearHash
from fewbits.protocols.channels.partition import Partition
from fewbits.protocols.channels.response import RandomisedResponse

_MOST_ENTRIES = 1 << 22  # Of the tables by slot and cell, and by message and row or column.
_ADDED_USERS = 4  # Spread evenly, so that no share is 0 or 1 by luck.
_TINY = np.finfo(float).tiny


class Sums(NamedTuple):
    """The variance of each row, each column and the rest of each cell's row, and how that rest goes with the cell."""

    rows: Floats
    columns: Floats
    rest: Floats
    rest_correlation: Floats


class _Moments(NamedTuple):
    """The variance of one message's hits in each cell, row and column, and each cell's covariance with its row."""

    cells: Floats
    rows: Floats
    columns: Floats
    with_row: Floats


class Correlation:
    def __init__(self, shape: tuple[int, int], channel: Channel | None) -> None:
        self._shape, size = shape, shape[0] * shape[1]
        self._row_of, self._column_of = np.divmod(np.arange(size), shape[1])
        self._block_of: Array | None = None
        self._hit_by: Array | None = None
        """By slot and cell, the message that is a hit for it, as slot * symbols + symbol."""
        self._most_inflation = np.inf
        if channel is None or not isinstance(channel.noise, RandomisedResponse):
            return
        encoder, self._keep, self._symbols = channel.encoder, channel.noise.keep, channel.symbols
        if isinstance(encoder, Identity):
            self._block_of = np.zeros(size, np.intp)
        elif isinstance(encoder, Blocks) and channel.loss is None:
            self._block_of = encoder.place_of // encoder.length
        elif isinstance(encoder, LinearHash | Partition):
            if encoder.slots * max(size, encoder.symbols * max(shape)) <= _MOST_ENTRIES:
                self._list_hits(encoder)
            elif isinstance(encoder, LinearHash):
                # Its hits are uncorrelated under pure noise, and no message is more than so many times as likely.
                self._most_inflation = 1 + self._keep * (self._symbols - 1)

    @property
    def known(self) -> bool:
        return self._block_of is not None or self._hit_by is not None

    def of_sums(self, variances: Floats, shares: Floats, users: int) -> Sums:
        """`variances` and `shares` are those of the cells."""
        if not self.known:
            by_cauchy_schwarz = (sums**2 for sums in self._sums(np.sqrt(variances)))
            bounds = zip(by_cauchy_schwarz, self._sums(variances + _TINY), strict=True)
            rows, columns, rest = (np.minimum(one, self._most_inflation * (other + _TINY)) for one, other in bounds)
            return Sums(rows, columns, rest, np.full(len(rest), -1.0))
        shares = (users * shares + _ADDED_USERS / len(shares)) / (users + _ADDED_USERS)
        moments = self._of_blocks(shares) if self._hit_by is None else self._of_hits(shares)
        rest = (moments.rows[self._row_of] - 2 * moments.with_row + moments.cells).clip(0)
        correlation = (moments.with_row - moments.cells) / np.sqrt(moments.cells * rest + _TINY)
        sums = zip((moments.rows, moments.columns, rest), self._sums(moments.cells), self._sums(variances), strict=True)
        rows, columns, rest = (
            np.divide(together.clip(0) * stated, apart, out=np.zeros(len(apart)), where=apart > 0)
            for together, apart, stated in sums
        )
        return Sums(rows, columns, rest, correlation.clip(-1, 1))

    def _sums(self, cells: Floats) -> tuple[Floats, Floats, Floats]:
        """Over each row, each column, and the rest of each cell's row."""
        table = cells.reshape(self._shape)
        rows = table.sum(axis=1)
        return rows, table.sum(axis=0), (rows[self._row_of] - cells).clip(0)

    def _of_blocks(self, shares: Floats) -> _Moments:
        """A message names at most one cell of a block, and different devices are asked about different blocks."""
        assert self._block_of is not None
        rates = self._keep * shares + (1 - self._keep) / self._symbols

        def rate_of_part(line_of: Array) -> Floats:
            """For each cell, that of all the cells in both its block and its row or column."""
            part_of = np.unique(line_of * len(rates) + self._block_of, return_inverse=True)[1]
            return np.asarray(np.bincount(part_of, rates)[part_of])

        with_row, with_column = (rates * (1 - rate_of_part(each)) for each in (self._row_of, self._column_of))
        return _Moments(rates * (1 - rates), self._sums(with_row)[0], self._sums(with_column)[1], with_row)

    def _list_hits(self, encoder: LinearHash | Partition) -> None:
        """For each message, its hits in each row and column, less their even part, as the estimates sum to 1."""
        slots, cells = np.divmod(np.arange(encoder.slots * encoder.size, dtype=np.uint32), np.uint32(encoder.size))
        hit_by = slots * np.intp(encoder.symbols) + encoder.encode(cells, slots, SystemRandomness(len(cells)))
        messages = encoder.slots * encoder.symbols
        self._hit_by = hit_by.astype(np.intp).reshape(encoder.slots, -1)
        self._even_part = np.bincount(self._hit_by.ravel(), minlength=messages) / encoder.size
        self._row_hits, self._column_hits = (
            crosstab((hit_by, line_of[cells]), (messages, lines)) - self._even_part[:, None] * (encoder.size // lines)
            for line_of, lines in zip((self._row_of, self._column_of), self._shape, strict=True)
        )

    def _of_hits(self, shares: Floats) -> _Moments:
        assert self._hit_by is not None
        hit_by, even, slots = self._hit_by, self._even_part, len(self._hit_by)
        held = np.bincount(hit_by.ravel(), np.tile(shares, slots), len(even))
        chances = (self._keep * held + (1 - self._keep) / self._symbols) / slots
        rows, columns = (hits - chances @ hits for hits in (self._row_hits, self._column_hits))
        rates, weighted = chances[hit_by].sum(axis=0), chances * even
        cells = rates - 2 * weighted[hit_by].sum(axis=0) + weighted @ even - (rates - weighted.sum()) ** 2
        with_row = (chances[hit_by] * rows[hit_by, self._row_of]).sum(axis=0) - (weighted @ rows)[self._row_of]
        return _Moments(cells.clip(0), chances @ rows**2, chances @ columns**2, with_row)
