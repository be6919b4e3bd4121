"""Addresses as flags give them, and the sockets of the UDP and HTTP carriers."""

import errno
import socket
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from fewbits.protocols.base.errors import InputError

_BACKLOG = 4096


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        with suppress(ValueError):
            place = urlsplit(f"//{text}")
            if place.hostname and place.port is not None and place.netloc == text and "@" not in text:
                return cls(place.hostname, place.port)
        raise InputError(f"--{flag} must be HOST:PORT, as in 127.0.0.1:7463, not {text!r}")

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def public_host(self) -> str:
        return socket.gethostname() if self.is_wildcard else self.host

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def bind(address: Address, kind: socket.SocketKind, flag: str, last_port: int = 0) -> socket.socket:
    """A socket that does not block. Port 0 means `last_port` if that is free, and otherwise any."""
    if last_port and not address.port:
        with suppress(OSError):
            return _bound(address._replace(port=last_port), kind)
    try:
        return _bound(address, kind)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "that is no host's name"
        reason = "the port is already in use" if getattr(error, "errno", 0) == errno.EADDRINUSE else reason
        raise InputError(f"cannot listen on {address}: {reason}; choose another with --{flag}") from None


def _bound(address: Address, kind: socket.SocketKind) -> socket.socket:
    own = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET, kind)
    try:
        if own.family == socket.AF_INET6:
            own.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)  # As in gRPC, [::] takes IPv4 too.
        if kind == socket.SOCK_STREAM:  # For UDP, this option would let two referees share a port.
            own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        own.bind(address)
        if kind == socket.SOCK_STREAM:
            own.listen(_BACKLOG)
    except BaseException:
        own.close()
        raise
    own.setblocking(False)
    return own
