"""What each of a party's devices has spent, added up from the ledger's answers.

Answers that count are only ever appended, so an account reads each of them once, whichever process wrote it. Adding
them all up again for every prompt would make a study of many turns take quadratic time.

Under a budget that renews, a charge counts until the device's clock is a whole `per` past its date. So a charge that
is dated in the future counts, and one that has lapsed counts again if the clock goes back. A clock that is unset, or
behind the latest time on record, says nothing of when a charge was made. That charge is undated, and counts, until
the clock catches up. It then takes that moment as its date, which can only be too late.
"""

import math
import zlib
from sqlite3 import Connection, Cursor
from typing import Literal, NamedTuple

import numpy as np

from fewbits.client.identity import FleetIdentity
from fewbits.proto.packing import pack_flags, unpack_flags
from fewbits.protocols.base.arrays import Array, Flags

Measure = Literal["loss", "bits"]

UNDATED = 1e18  # Later than any clock.
_SPARSE = 0.1  # Below this share of a span, as in a survey, its members are worth compressing.
_OWNED = {"loss": "party = ? AND loss > 0", "bits": "part = ?"}


class Rows(NamedTuple):
    """A set of devices: a span of rows, and which of them belong, or None where all do."""

    span: range
    members: Flags | None = None

    @classmethod
    def of(cls, rows: Array) -> "Rows":
        """From row numbers in increasing order."""
        span = span_of(rows)
        if len(span) == len(rows):
            return cls(span)
        members = np.zeros(len(span), bool)
        members[rows - span.start] = True
        return cls(span, members)

    @classmethod
    def stored(cls, first: int, stop: int, members: bytes | None) -> "Rows":
        if members is not None and 8 * len(members) < stop - first:  # Too short for a bit each, so compressed.
            members = zlib.decompress(members)
        return cls(range(first, stop), None if members is None else unpack_flags(members, stop - first))

    def columns(self) -> tuple[int, int, bytes | None]:
        if self.members is None:
            return self.span.start, self.span.stop, None
        members = pack_flags(self.members)
        if np.count_nonzero(self.members) < _SPARSE * len(self.span):
            members = min(members, zlib.compress(members, 1), key=len)
        return self.span.start, self.span.stop, members

    def numbers(self) -> Array:
        rows = np.arange(self.span.start, self.span.stop, dtype=np.uint32)
        return rows if self.members is None else rows[self.members]


class Account:
    """A party's loss, or its bits in one enrolment. `owner` is the id of that party or enrolment."""

    def __init__(self, measure: Measure, owner: int) -> None:
        self._measure, self._owner, self._since = measure, owner, -math.inf
        self._forget()

    def _forget(self) -> None:
        self._answers = self._total = self._total_through = 0
        self._span, self._each, self._each_through = range(0), np.zeros(0, np.int64), 0
        self._oldest = math.inf

    def within(
        self, db: Connection, span: range, rows: Array, most: int, now: float, per: float = math.inf
    ) -> Flags | None:
        """Which of `rows`, all inside `span`, have spent at most `most` in the last `per` seconds. None means all."""
        if not self._since <= now - per < self._oldest:  # The clock has gone back, or a charge may have lapsed.
            self._forget()
        self._since = now - per
        (newest,) = db.execute("SELECT coalesce(max(rowid), 0) FROM answers").fetchone()
        for amount, dated in self._read(db, f"{self._measure}, dated", self._total_through, newest):
            self._answers, self._total = self._answers + 1, self._total + amount
            self._oldest = min(self._oldest, dated, now)  # An undated charge will get a date after now.
        self._total_through = newest
        if self._total <= most:  # Even a device that had paid for every answer could go on.
            return None
        if span.start < self._span.start or span.stop > self._span.stop:
            known = self._span or span
            self._span = range(min(span.start, known.start), max(span.stop, known.stop))
            self._each, self._each_through = np.zeros(len(self._span), np.int64), 0
        for amount, *payers in self._read(db, f"{self._measure}, first, stop, members", self._each_through, newest):
            add_charge(self._each, self._span, Rows.stored(*payers), amount)
        self._each_through = newest
        within: Flags = self._each[rows - self._span.start] <= most
        return within

    def _read(self, db: Connection, columns: str, after: int, newest: int) -> Cursor:
        # SQLite would walk all of the owner's index entries. Where few rows are new, scanning just those is quicker.
        table = "answers NOT INDEXED" if newest - after <= self._answers else "answers"
        query = f"SELECT {columns} FROM {table} WHERE {_OWNED[self._measure]} AND rowid > ? AND dated > ?"
        return db.execute(query, (self._owner, after, self._since))


def date_charges(db: Connection, now: float, asked: bool = True) -> float:
    """The date for a charge that is made now. If the clock can be believed, undated charges get that date too.

    The time is remembered only if a study has `asked`. A wrong clock at boot should not hold up later renewals.
    """
    if now < db.execute("SELECT latest FROM clock").fetchone()[0]:
        return UNDATED
    db.execute("UPDATE answers SET dated = ? WHERE loss > 0 AND dated = 1e18", (now,))  # Spelt as in its index.
    if asked:
        db.execute("UPDATE clock SET latest = ?", (now,))
    return now


def carry_over(db: Connection, party: int, rows: range, loss: int, dated: float) -> None:
    """Charge devices for what they may have spent under other numbers. It is an answer to no study, which is part 0."""
    db.execute(
        "INSERT INTO answers VALUES (?, 0, ?, ?, x'', ?, ?, NULL, 0, ?, ?, x'', ?)",
        (party, party, rows.start, rows.start, rows.stop, loss, dated, dated),
    )


def spent_by_each(db: Connection, identity: FleetIdentity, since: float = -math.inf) -> Array:
    """The loss of every device of a fleet, from the charges that are dated after `since`."""
    spent = np.zeros(identity.size, np.int64)
    query = "SELECT party, loss, first, stop, members FROM answers WHERE loss > 0 AND dated > ?"
    for party, loss, *payers in db.execute(query, (since,)):
        add_to_fleet(spent, identity, party, Rows.stored(*payers), loss)
    return spent


def add_to_fleet(spent: Array, identity: FleetIdentity, party: int, payers: Rows, amount: int) -> None:
    places = identity.places_of(party)
    add_charge(spent[places.start : places.stop], identity.rows_of(party), payers, amount)


def span_of(rows: Array) -> range:
    return range(int(rows[0]), int(rows[-1]) + 1) if len(rows) else range(0)


def add_charge(spent: Array, span: range, payers: Rows, amount: int) -> None:
    """Add an answer's cost to the totals of a span of rows."""
    start, stop = max(span.start, payers.span.start), min(span.stop, payers.span.stop)
    if start >= stop:
        return
    paid = 1 if payers.members is None else payers.members[start - payers.span.start : stop - payers.span.start]
    spent[start - span.start : stop - span.start] += paid * np.int64(amount)
