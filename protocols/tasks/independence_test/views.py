"""What the devices said of the listed categories, whatever form the channel had.

A view is one pair of hashes, and so one table of cells. A device with a missing or unlisted value is in no cell. Each
view is asked through one or more questions, and each question is a known matrix from a device's state to its message.
"""

from typing import NamedTuple

import numpy as np

from fewbits.protocols.channels.pair_hash import QUESTIONS, PairHash
from fewbits.protocols.kit import Array, Floats, Messages, OrMissing, Pairs

# The first bit, the second and their XOR, in each of the four cells.
_BITS = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]])


class Views(NamedTuple):
    counts: Array
    """By view, question and symbol. Where a message is a cell, the cells are the first symbols of question 0."""
    shape: tuple[int, int]
    keep: float
    stray: float
    """The chance that noise sends any one symbol."""
    one_bit: bool
    asks: bool
    """Whether the last question asks only if the pair is missing. A missing pair answers the others at random."""
    listed: bool
    """Whether `(other)` was kept out of the cells, or cannot occur. Version 0.1.0 hashed it like any category."""

    @classmethod
    def of(cls, messages: Messages, space: Pairs) -> "Views":
        outer, noise, counts = messages.channel.encoder, messages.channel.response, messages.counts()
        encoder = outer.inner if isinstance(outer, OrMissing) else outer
        assert isinstance(encoder, PairHash)
        asked: list[Array] = []
        if isinstance(outer, OrMissing) and outer.period:
            # The slots that do not ask go round the inner ones, period - 1 times.
            periods = counts.reshape(encoder.slots, outer.period, -1)
            asked = [periods[:, -1].reshape(encoder.views, -1, noise.symbols).sum(axis=1, keepdims=True)]
            counts = periods[:, :-1].reshape(-1, encoder.slots, noise.symbols).sum(axis=0)
        counts = counts.reshape(encoder.views, -1, noise.symbols)
        if encoder.one_bit:
            counts = np.add.reduceat(counts, range(QUESTIONS - 1), axis=1)
        shape, sizes = encoder.shape, (space.first.listed, space.second.listed)
        if shape == encoder.sizes != sizes and not encoder.one_bit:  # The table has (other) as its last row and column.
            cells = counts.reshape(shape)[: sizes[0], : sizes[1]]
            counts, shape = np.append(cells, counts.sum() - cells.sum())[None, None], sizes
        counts, stray = np.concatenate([counts, *asked], axis=1), (1 - noise.keep) / noise.symbols
        return cls(counts, shape, noise.keep, stray, encoder.one_bit, bool(asked), sizes in (shape, encoder.sizes))

    @property
    def whole_cells(self) -> bool:
        """Whether a message that noise has not replaced is either a device's own cell, or no cell."""
        return not (self.one_bit or self.asks)

    @property
    def tables(self) -> Array:
        return self.counts[:, 0, : self.shape[0] * self.shape[1]].reshape(-1, *self.shape)

    @property
    def laws(self) -> Floats:
        """For 2 by 2 cells, the chance of each message: by state, question and symbol. State 4, if any, is missing."""
        symbols = self.counts.shape[2]
        own = np.eye(symbols)[_BITS.T if self.one_bit else np.arange(max(symbols, 4))[:, None]]
        if self.asks:
            own = np.concatenate([own, np.full_like(own[:1], 1 / symbols)])
            own = np.concatenate([own, np.eye(symbols)[[0, 0, 0, 0, -1], None]], axis=1)
        strays = np.full(symbols, self.stray)
        strays[-1] = max(1 - self.keep - strays[:-1].sum(), 0)  # It may stand for several symbols.
        laws: Floats = self.keep * own + strays
        return laws

    @property
    def listed_share(self) -> float:
        """An estimate of the share of devices that are in a cell."""
        answers, cells = self.counts[:, -1].sum(axis=0), self.shape[0] * self.shape[1]
        if self.asks:
            share = 0.5 + (answers[0] - answers[-1]) / max(answers.sum(), 1) / (2 * self.keep)
        elif len(answers) > cells:
            share = (answers[:cells].sum() / answers.sum() - cells * self.stray) / self.keep
        else:
            share = 1
        return float(np.clip(share, 0, 1))
