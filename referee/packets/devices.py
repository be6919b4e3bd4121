"""Packet devices: their numbers, keys and invites.

Devices are numbered in ranges, and a range is all that is stored, so a million provisioned devices are one row. A key
is a keyed hash of the device's number and its range's random salt. A restored referee may give a number out again, but
then under a new salt, so two devices never share a key.
"""

import secrets
from array import array
from bisect import bisect_right
from collections import Counter
from hashlib import blake2b, sha256
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from fewbits.proto.duty import Duty
from fewbits.proto.packets import FIRST_NUMBER, KEY_BYTES
from fewbits.protocols.base.arrays import Array, chunks
from fewbits.protocols.base.errors import InputError
from fewbits.referee import admission, store
from fewbits.runtime.credentials import AuthenticationError

MAX_DEVICES = 100_000_000
_SALT_BYTES = 16
_REMEMBERED_CHUNKS = 1 << 14


class DeviceRange(NamedTuple):
    first: int
    devices: int
    invite: str
    salt: bytes


class Devices:
    """In memory, at 24 bytes a range. `enrol` and `provision` are steps, whose result goes to `add` once committed."""

    def __init__(self) -> None:
        self.count = 0
        self.revoked: set[str] = set()
        self._secret = b""
        self._firsts, self._invite_places, self._salts = array("I"), array("I"), bytearray()
        self._invites: list[str] = []
        self._sizes: Counter[str] = Counter()
        self._places: dict[str, int] = {}
        self._duties: dict[tuple[object, ...], Array] = {}

    def load(self, db: Connection) -> None:
        self._secret = bytes.fromhex(store.setting(db, "packet_secret") or "")
        self.revoked.update(invite for (invite,) in db.execute("SELECT id FROM invites WHERE revoked"))
        for row in db.execute("SELECT first, devices, invite, salt FROM packet_devices ORDER BY first"):
            self.add(DeviceRange(*row))

    def add(self, new: DeviceRange) -> None:
        """A range that is known already may have moved to another invite."""
        if (invite := self._places.setdefault(new.invite, len(self._invites))) == len(self._invites):
            self._invites.append(new.invite)
        self._sizes[new.invite] += new.devices
        if (place := self.find(new.first)) is not None:
            self._sizes[self.invite(place)] -= new.devices
            if self._invite_places[place] != invite:
                self._invite_places[place] = invite
                self._duties.clear()
            return
        self._firsts.append(new.first)
        self._invite_places.append(invite)
        self._salts += new.salt
        self.count += new.devices

    @property
    def active(self) -> int:
        """How many are not revoked."""
        return self.count - sum(self._sizes[invite] for invite in list(self.revoked))

    def find(self, number: int) -> int | None:
        """The place of a device's range."""
        return bisect_right(self._firsts, number) - 1 if 0 <= number - FIRST_NUMBER < self.count else None

    def invite(self, place: int) -> str:
        return self._invites[self._invite_places[place]]

    def key(self, place: int, number: int) -> bytes:
        salt = self._salts[place * _SALT_BYTES : (place + 1) * _SALT_BYTES]
        return blake2b(salt + number.to_bytes(4), digest_size=KEY_BYTES, key=self._secret).digest()

    def key_of(self, number: int) -> bytes:
        return self.key(bisect_right(self._firsts, number) - 1, number)

    def on_duty(self, duty: Duty) -> int:
        """How many active devices a survey's question falls to. A period's questions share the work."""
        if len(self._duties) > _REMEMBERED_CHUNKS:
            self._duties.clear()
        total = 0
        for chunk in chunks(self.count):
            start, stop, _ = chunk.indices(self.count)
            known = duty.rota, duty.period, duty.questions, start, stop, len(self.revoked)
            if known not in self._duties:
                places = duty.rota.questions(duty.period, self._active_among(start, stop), duty.questions)
                self._duties[known] = np.bincount(places[places >= 0], minlength=duty.questions)
            total += int(self._duties[known][duty.place])
        return total

    def enrol(self, db: Connection, token: str, credential: str) -> DeviceRange:
        """A credential keeps its number, also when it comes back with a new invite after its own was revoked."""
        if len(credential) not in admission.CREDENTIAL_LENGTHS or not credential.isascii():
            raise InputError("a credential is 16 to 128 random ASCII characters")
        hashed = sha256(credential.encode()).digest()
        known = db.execute(
            "SELECT first, 1, invite, salt, revoked FROM packet_devices JOIN invites ON id = invite "
            "WHERE credential_hash = ?",
            (hashed,),
        ).fetchone()
        if known and not known[4]:
            return DeviceRange(*known[:4])
        invite = admission.invite_with_room(db, token, 1)
        if not known:
            return self._number(db, self._next(db, 1), 1, invite, hashed)
        admission.count_admitted(db, invite, 1)
        db.execute("UPDATE packet_devices SET invite = ? WHERE first = ?", (invite, known[0]))
        return DeviceRange(known[0], 1, invite, known[3])

    def provision(self, db: Connection, devices: int, invite: str | None) -> DeviceRange:
        """With no invite they get one of their own, so that they can be revoked together."""
        if not 1 <= devices <= MAX_DEVICES:
            raise InputError(f"provision 1 to {MAX_DEVICES:,} devices, not {devices:,}")
        first = self._next(db, devices)
        if invite is None:
            invite = admission.issue_invite(db, devices).id
        admission.check_room(db, invite, devices)
        return self._number(db, first, devices, invite, None)

    def _next(self, db: Connection, devices: int) -> int:
        last = db.execute("SELECT first + devices FROM packet_devices ORDER BY first DESC LIMIT 1").fetchone()
        first: int = last[0] if last else FIRST_NUMBER
        if first - FIRST_NUMBER + devices > MAX_DEVICES:
            raise AuthenticationError(f"this referee has a limit of {MAX_DEVICES:,} packet devices")
        return first

    def _number(self, db: Connection, first: int, devices: int, invite: str, credential: bytes | None) -> DeviceRange:
        if first == FIRST_NUMBER:
            self._secret = secrets.token_bytes(32)
            store.set_setting(db, "packet_secret", self._secret.hex())
        new = DeviceRange(first, devices, invite, secrets.token_bytes(_SALT_BYTES))
        db.execute("INSERT INTO packet_devices VALUES (?, ?, ?, ?, ?)", (*new, credential))
        admission.count_admitted(db, invite, devices)
        return new

    def _active_among(self, start: int, stop: int) -> Array:
        numbers = np.arange(FIRST_NUMBER + start, FIRST_NUMBER + stop, dtype=np.uint32)
        revoked = [self._places[invite] for invite in self.revoked if invite in self._places]
        places = np.asarray(self._firsts).searchsorted(numbers, side="right") - 1
        active: Array = numbers[~np.isin(np.asarray(self._invite_places)[places], revoked)]
        return active
