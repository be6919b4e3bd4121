"""The cards that the referee has handed out, and which of them a packet's hint may mean.

A card is stored before any device sees it, and its digest outlives its study. So a late packet can still be opened, and
answered with a receipt that its device will believe. A survey's cards stay whole, since a device that never listens
goes on answering the card that it was provisioned with.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Connection

from fewbits.proto.cards import Card
from fewbits.proto.packets import Occasion

PERIODS_AHEAD = 16
MOST_ENDED = 4096
"""Of the studies that have ended, only the latest are remembered. Each costs a forged packet's check a little."""


@dataclass(eq=False)
class Issued:
    digest: bytes
    study: int | None
    survey: int | None
    every: int | None
    text: str | None
    """Only a survey's, until that is deleted."""

    @cached_property
    def card(self) -> Card | None:
        return None if self.text is None else Card.read(self.text)


class Deck:
    def __init__(self) -> None:
        self._by_digest: dict[bytes, Issued] = {}
        self._by_hint: defaultdict[bytes, list[Issued]] = defaultdict(list)
        """A survey's cards are under the first byte alone, since the second turns with the period."""

    def load(self, db: Connection) -> None:
        self._by_digest.clear()
        self._by_hint.clear()
        for row in db.execute("SELECT * FROM cards ORDER BY rowid"):
            self.add(Issued(*row))

    def holds(self, card: Card) -> bool:
        issued = self._by_digest.get(card.digest)
        return issued is not None and (card.rota is None or issued.text is not None)

    def store(self, db: Connection, card: Card, owner: int) -> list[Issued]:
        """A step, whose result goes to `replace`. `owner` is the number of the card's study or survey."""
        row = (card.digest, None, owner, card.rota.every, card.text) if card.rota else (card.digest, owner, *[None] * 3)
        db.execute("INSERT OR REPLACE INTO cards VALUES (?, ?, ?, ?, ?)", row)
        stale = db.execute(
            "SELECT * FROM cards WHERE text IS NULL AND coalesce(study, 0) NOT IN "
            "(SELECT number FROM studies WHERE ended IS NULL) ORDER BY rowid DESC LIMIT -1 OFFSET ?",
            (MOST_ENDED,),
        ).fetchall()
        db.executemany("DELETE FROM cards WHERE digest = ?", [each[:1] for each in stale])
        return [Issued(*each) for each in (row, *stale)]

    def replace(self, changed: list[Issued]) -> None:
        """The first is new, and the others are forgotten."""
        for issued in changed:
            if known := self._by_digest.pop(issued.digest, None):
                self._by_hint[_filed_under(known)].remove(known)
        self.add(changed[0])

    def add(self, issued: Issued) -> None:
        self._by_digest[issued.digest] = issued
        self._by_hint[_filed_under(issued)].append(issued)

    def occasions(self, hint: bytes, now: float) -> list[tuple[Issued, Occasion]]:
        """All that a packet with this hint may answer, the latest card first."""
        found = [(issued, Occasion(issued.digest, 0)) for issued in self._by_hint.get(hint, ())]
        for issued in self._by_hint.get(hint[:1], ()):
            assert issued.every
            latest = int(now // issued.every) + PERIODS_AHEAD
            if (period := latest - (latest + issued.digest[1] - hint[1]) % 256) >= 0:
                found.append((issued, Occasion(issued.digest, period)))
        return found[::-1]


def _filed_under(issued: Issued) -> bytes:
    return issued.digest[: 1 if issued.every else 2]
