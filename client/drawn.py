"""Which of a party's enrolled devices hold which tickets.

The referee draws how many of a gateway's devices take part, and the gateway draws which. Its order is keyed by its own
secret and the study, so a restart finds the same devices, and the next study finds others.
"""

from typing import NamedTuple

import numpy as np

from fewbits.proto import fewbits_pb2 as wire
from fewbits.protocols.base.arrays import Array, chunks
from fewbits.protocols.base.coins import coin
from fewbits.protocols.base.errors import require
from fewbits.protocols.base.roles import MAX_TICKETS, Roles


class Holding(NamedTuple):
    granted: wire.Tickets
    rows: Array
    """In increasing order, as their tickets are."""


class Drawn:
    def __init__(self, enrolled: Array, key: int | None) -> None:
        """With no key, as in a timed study, tickets go to the devices in the order given."""
        self.holdings: dict[int, Holding] = {}
        """By the number of their first page."""
        self.count = 0
        self.more_may_come = True
        self._enrolled, self._key = enrolled, key

    def add(self, granted: wire.Tickets) -> None:
        if not (self.more_may_come and granted.count):
            self.more_may_come = False
            return
        places = range(self.count, self.count + granted.count)
        fits = places.stop <= len(self._enrolled) and max(granted.first + granted.count, granted.page) <= MAX_TICKETS
        require(fits and granted.page not in self.holdings, "its tickets are wrong")
        self.count, self.more_may_come = places.stop, granted.at_random and places.stop < len(self._enrolled)
        if self._key is None:
            rows = np.sort(self._enrolled[places.start : places.stop], kind="stable")  # Quick on sorted runs.
        elif granted.at_random and len(places) < len(self._enrolled):
            rows = self._enrolled[self._shuffled(places, self._key)]
        else:
            rows = self._enrolled[places.start : places.stop]
        self.holdings[granted.page] = Holding(granted, rows)

    def _shuffled(self, places: range, key: int) -> Array:
        """A rotation follows the shuffle, so that each device has the same chance however few there are."""
        devices, picks = len(self._enrolled), np.arange(places.start, places.stop, dtype=np.uint32)
        shuffle, rotation = Roles(devices, coin(key, 0)), coin(key, 1) % devices
        for chunk in chunks(len(picks)):
            picks[chunk] = (shuffle.positions(picks[chunk]) + rotation) % devices
        return np.sort(picks)
