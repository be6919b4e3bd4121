"""The answers of one or more rounds of shifted histograms, counted on one grid.

The cuts of all rounds divide the range into gaps. Each bin of each slot is a run of gaps, and is heard with chance

    keep * (the share of values in the run) + (1 - keep) / bins

Missing values only lower `keep`, which is then an estimate; stats/missing.py explains that.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.channels.cells import Cells
from fewbits.protocols.channels.encoder import Encoder
from fewbits.protocols.channels.shifted_bins import ShiftedBins
from fewbits.protocols.rounds import Messages
from fewbits.protocols.stats import missing


class Heard(NamedTuple):
    """One round. With S slots, cut k of slot s is number k S + s."""

    cuts: Floats
    counts: Array
    """How often each slot (row) sent each bin (column)."""
    split: missing.Split
    most_keep: float
    """What `keep` would be if no value were missing."""

    @classmethod
    def of(cls, messages: Messages) -> "Heard":
        split, noise = missing.split_missing(messages), messages.channel.response
        rest, stray = split.messages, (1 - noise.keep) / noise.symbols
        most_keep = noise.keep / (noise.keep + rest.channel.symbols * stray)
        return cls(_cuts_of(rest.channel.encoder), rest.counts(), split, most_keep)

    def by_cut(self) -> Array:
        """For each cut: the devices asked, those that said "below", and the bins below it."""
        (slots, bins), below = self.counts.shape, self.counts[:, :-1].cumsum(axis=1).T.ravel()
        return np.array([np.tile(self.counts.sum(axis=1), bins - 1), below, np.arange(1, bins).repeat(slots)])


class Runs(NamedTuple):
    """Every bin of every slot, by round and then from left to right. It covers the gaps from `start` up to `stop`."""

    start: Array
    stop: Array
    asked: Array
    heard: Array


@dataclass(frozen=True, eq=False)
class Tally:
    bounds: tuple[float, float]
    rounds: tuple[Heard, ...] = ()
    """They have the same bins and the same noise."""

    def adding(self, heard: Heard) -> "Tally":
        return replace(self, rounds=(*self.rounds, heard))

    @cached_property
    def edges(self) -> Floats:
        """The ends of the range, and all cuts between them. Gap g lies above edge g, and includes edge g + 1."""
        cuts = np.unique(np.concatenate([each.cuts for each in self.rounds]).clip(*self.bounds))
        return np.concatenate([self.bounds[:1], cuts, self.bounds[1:]])

    @cached_property
    def slack(self) -> Floats:
        """For each edge. A device finds its gap by division, whose rounding may move a value across it by this."""
        widths = np.pad(np.diff(self.edges), 1)
        slack: Floats = 8 * np.spacing(np.abs(self.edges)) + 1e-9 * (widths[1:] + widths[:-1])
        return slack

    @property
    def cuts_below(self) -> Floats:
        """The share of the cuts below each edge, as if those of each round were spread smoothly."""
        places = (np.r_[self.bounds[0], each.cuts, self.bounds[1]] for each in self.rounds)
        shares: Floats = np.mean([np.interp(self.edges, each, np.linspace(0, 1, len(each))) for each in places], axis=0)
        return shares

    def edges_of(self, heard: Heard) -> Array:
        """The number of each of a round's cuts among `edges`."""
        return self.edges[1:-1].searchsorted(heard.cuts.clip(*self.bounds)) + 1

    @cached_property
    def runs(self) -> Runs:
        parts = []
        for each in self.rounds:
            (slots, bins), cuts = each.counts.shape, self.edges_of(each)
            start, stop = np.append(np.zeros(slots, int), cuts), np.append(cuts, np.full(slots, len(self.edges) - 1))
            parts.append((start, stop, np.tile(each.counts.sum(axis=1), bins), each.counts.T.ravel()))
        return Runs(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def bins(self) -> int:
        return int(self.rounds[0].counts.shape[1])

    @cached_property
    def users(self) -> int:
        return sum(int(each.counts.sum()) for each in self.rounds)

    @property
    def splits(self) -> list[missing.Split]:
        return [each.split for each in self.rounds if each.split.weight]

    @cached_property
    def keep(self) -> tuple[float, float]:
        """Its estimate over all rounds, and the variance of that."""
        splits = self.splits or [self.rounds[0].split]
        shares = np.array([each.weight or 1 for each in splits])
        shares = shares / shares.sum()
        return float(shares @ [each.keep for each in splits]), float(shares**2 @ [s.keep_variance for s in splits])

    @property
    def most_keep(self) -> float:
        return self.rounds[0].most_keep


def _cuts_of(encoder: Encoder) -> Floats:
    if isinstance(encoder, Cells):  # A study that version 0.1.0 opened has even bins.
        return np.ravel(encoder.origins + encoder.width * np.arange(1, encoder.cells)[:, None])
    assert isinstance(encoder, ShiftedBins)
    return encoder.cuts
