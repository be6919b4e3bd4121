"""The UDP carrier: one datagram is a packet, and one datagram back is its receipt.

Only a packet that passes its tag has a receipt, and that is never the longer of the two. So a stranger learns
nothing from the port, and cannot use it to multiply traffic.
"""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from fewbits.proto.packets import LONGEST
from fewbits.referee.links.inbox import Inbox
from fewbits.referee.links.ports import Address
from fewbits.referee.referee import Referee
from fewbits.runtime.usage import Counts

_READS_AT_ONCE = 1024
"""After so many, the other links get a turn."""
_BUFFER_BYTES = 4 << 20
_IP_PKTINFO = 8  # Linux's. Python names it from 3.12.
_PKTINFO_BYTES = 64

_Sender = tuple[Any, list[tuple[int, int, bytes]]]
"""Where a datagram came from, and which of this host's addresses it came to."""


@asynccontextmanager
async def serving_udp(referee: Referee, port: socket.socket) -> AsyncIterator[None]:
    loop, carried = asyncio.get_running_loop(), referee.carried["udp"]

    def read() -> None:
        for _ in range(_READS_AT_ONCE):  # asyncio's own transport reads one datagram in each turn of the loop.
            try:
                packet, destination, _flags, source = port.recvmsg(LONGEST + 1, _PKTINFO_BYTES)
            except OSError:
                return
            carried.uplink_bytes += len(packet)
            inbox.put((source, destination), packet)

    def reply(sender: _Sender, receipt: bytes) -> None:
        source, destination = sender
        try:
            carried.downlink_bytes += port.sendmsg((receipt,), destination, 0, source)
        except OSError:  # As if the network had lost it.
            carried.dropped += 1

    inbox = Inbox(referee, "udp", reply, _envelopes)
    _prepare(port)
    async with inbox.emptying():
        loop.add_reader(port, read)
        try:
            yield
        finally:
            loop.remove_reader(port)


def _envelopes(senders: Sequence[_Sender]) -> Counts:
    """As for TCP, the headers of IP and UDP are counted as segments, and not as bytes."""
    return Counts(segments=2 * len(senders))


def _prepare(port: socket.socket) -> None:
    for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        with suppress(OSError):  # Linux grants what it can, and macOS refuses.
            port.setsockopt(socket.SOL_SOCKET, buffer, _BUFFER_BYTES)
    # A host with several addresses must reply from the one that was called, or the device's socket or NAT drops it.
    if sys.platform == "linux" and Address(*port.getsockname()[:2]).is_wildcard:
        if port.family == socket.AF_INET:
            port.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        else:
            port.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
