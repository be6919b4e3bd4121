"""A connection's kernel counters, and their split by study into set-up and rounds."""

import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

_TCP_INFO = struct.Struct("=128xQIII52xQQ")
TCP_INFO_BYTES = _TCP_INFO.size


class Counts(NamedTuple):
    uplink_bytes: int = 0
    downlink_bytes: int = 0
    segments: int = 0

    @classmethod
    def from_tcp_info(cls, info: bytes, at_device: bool) -> Self | None:
        """From Linux's `struct tcp_info`. What was resent counts once."""
        if len(info) < TCP_INFO_BYTES:
            return None
        received, segments_out, segments_in, unsent, sent, resent = _TCP_INFO.unpack_from(info)
        sent += unsent - resent
        return cls(*((sent, received) if at_device else (received, sent)), segments_in + segments_out)

    @classmethod
    def of_socket(cls, own: socket.socket, at_device: bool) -> Self | None:
        if sys.platform == "linux":
            with suppress(OSError):
                return cls.from_tcp_info(own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO_BYTES), at_device)
        return None

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def since(self, earlier: "Counts") -> "Counts":
        return Counts(*(now - then for now, then in zip(self, earlier, strict=True)))


class Usage(NamedTuple):
    setup: Counts = Counts()
    """Until the party had its tickets: the handshake where the connection was new, the offer, and the labels."""
    rounds: Counts = Counts()


class UsageMeter:
    """Reads a connection's counters at each study's offer and enrolment, at whichever end can see the socket."""

    __slots__ = "_marks", "_read"

    def __init__(self, read: Callable[[], Counts | None]) -> None:
        self._read = read
        self._marks: dict[int, list[Counts | None]] = {}

    @property
    def studies(self) -> list[int]:
        return [study for study, marks in self._marks.items() if len(marks) == 2]

    def offered(self, study: int, at_welcome: bool) -> None:
        if study not in self._marks:
            self._marks[study] = [Counts() if at_welcome else self._read()]

    def enrolled(self, study: int) -> None:
        if len(self._marks.get(study, ())) == 1:
            self._marks[study].append(self._read())

    def ended(self, study: int) -> None:
        self._marks.pop(study, None)

    def usage(self, study: int) -> Usage | None:
        match [*self._marks.get(study, ()), self._read()]:
            case [Counts() as offered, Counts() as enrolled, Counts() as now]:
                return Usage(enrolled.since(offered), now.since(enrolled))
            case [Counts() as offered, Counts() as now]:
                return Usage(now.since(offered))
        return None
