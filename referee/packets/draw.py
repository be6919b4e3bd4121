"""Which packet devices are asked, in a study that waits for a number of `users`.

A packet device pays as soon as it holds a card, and hears nothing first. So the referee shows the card only to as many
as the study has room for, and holds a place for each of them.

- When the study opens, its places are split at random between connected devices and packet devices. A secret shuffle
  says which packet devices get theirs. After each `deadline`, twice as many of them may step in for the silent ones.
- Devices that are provisioned later are drawn for the places that no answer and no other file has taken.
- A device that enrols later takes a free place, if there is one.

Places stop being held once no packet has come for `deadline`. An answer counts while the study is open, held or not.
"""

from collections import OrderedDict
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from fewbits.proto.packets import FIRST_NUMBER
from fewbits.protocols.base.arrays import Flags
from fewbits.protocols.base.roles import Roles
from fewbits.referee.engine import derive
from fewbits.runtime.clock import LOOK_SECONDS, Clock

SHOWN_SECONDS = 10.0
"""How long a place is held for a device that has just fetched the card."""
_HYPERGEOMETRIC_LIMIT = 10**9 - 1  # NumPy's.


class Lot(NamedTuple):
    """One draw among a range of numbers."""

    first: int
    devices: int
    active: int
    """Those that were not revoked."""
    places: int
    in_files: bool
    drawn_at: float


class Draw:
    def __init__(self, seed: int, deadline: float | None, clock: Clock) -> None:
        self.lots: list[Lot] = []
        self.first_come = False
        self._seed, self._deadline, self._clock = seed, deadline, clock
        self._shown: OrderedDict[int, float] = OrderedDict()
        self._reserved = self._in_files = 0
        self._last_heard = clock()

    def opening_lot(self, users: int, devices: int, active: int, connected: int) -> Lot:
        connected = min(connected, _HYPERGEOMETRIC_LIMIT)
        places = np.random.default_rng().hypergeometric(active, connected, min(users, active + connected))
        return Lot(FIRST_NUMBER, devices, active, int(places), False, self._clock())

    def file_lot(self, numbers: range, lacking: int) -> Lot:
        """A file cannot be taken back, so no later file takes its place, however long its device is silent."""
        places = max(0, min(len(numbers), lacking - self._in_files - self._count_shown()))
        return Lot(numbers.start, len(numbers), len(numbers), places, True, self._clock())

    def add(self, lot: Lot) -> None:
        self.lots.append(lot)
        self._last_heard = self._clock()
        if lot.in_files:
            self._in_files += lot.places
        else:
            self._reserved += lot.places

    def hear(self, numbers: Iterable[int], count: int) -> None:
        """An answer frees the place that was held for it."""
        self._last_heard = self._clock()
        shown = sum(self._shown.pop(number, None) is not None for number in numbers) if self._shown else 0
        from_files = min(count - shown, self._in_files)
        self._in_files -= from_files
        self._reserved = max(0, self._reserved - (count - from_files))

    @property
    def promised(self) -> int:
        """Places for devices that hold the card, and may be paying now."""
        return self._count_shown() + (self._in_files if self._holding else 0)

    @property
    def held(self) -> int:
        """Those, and the places of devices that were drawn and have not yet come for the card."""
        return self.promised + (max(0, self._reserved - len(self._shown)) if self._holding else 0)

    @property
    def pause(self) -> float | None:
        """How long to sleep before looking whether places are still held. None if none can be."""
        taken = self._shown or self._reserved or self._in_files
        return min(LOOK_SECONDS, self._deadline or LOOK_SECONDS) / 4 if taken else None

    def drawn(self, lot: Lot, numbers: range, places: int) -> Flags:
        """Whether each device is among the first that fill so many places."""
        among = np.arange(numbers.start - lot.first, numbers.stop - lot.first, dtype=np.uint32)
        ranks = Roles(lot.devices, derive(self._seed, f"lot {lot.first}")).positions(among)
        drawn: Flags = ranks < min(-(-places * lot.devices // lot.active), lot.devices)
        return drawn

    def show(self, number: int, lacking: int, unclaimed: int) -> bool:
        """Whether a device that asks, and has not answered, gets the card.

        `lacking` is what the study still lacks. `unclaimed` are the places that connected devices have not taken.
        """
        lot = next((lot for lot in self.lots if 0 <= number - lot.first < lot.devices), None)
        own = range(number, number + 1)
        if lot and lot.in_files and self.drawn(lot, own, lot.places)[0]:
            return True
        if number not in self._shown:
            if lacking <= (self.promised if lot and not lot.in_files else self.held):
                return False
            if lot and not self.drawn(lot, own, max(lot.places, unclaimed) << self._doublings(lot))[0]:
                return False
            self.first_come |= lot is None
            self._shown[number] = self._clock() + SHOWN_SECONDS
        return True

    @property
    def _holding(self) -> bool:
        return self._deadline is None or self._clock() < self._last_heard + self._deadline

    def _doublings(self, lot: Lot) -> int:
        return 0 if self._deadline is None else int(min(max(self._clock() - lot.drawn_at, 0) / self._deadline, 32))

    def _count_shown(self) -> int:
        now = self._clock()
        while self._shown and next(iter(self._shown.values())) <= now:
            self._shown.popitem(last=False)
        return len(self._shown)


def store_lot(db: Connection, study: int, lot: Lot) -> Lot:
    db.execute("INSERT INTO packet_lots VALUES (?, ?, ?, ?, ?, ?, ?)", (study, *lot))
    return lot


def stored_lots(db: Connection, study: int) -> list[Lot]:
    return [Lot(*row[1:]) for row in db.execute("SELECT * FROM packet_lots WHERE study = ? ORDER BY first", (study,))]
