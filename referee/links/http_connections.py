"""The connections of the HTTP carrier: how many there may be, how long each may dawdle, and what each has carried.

aiohttp sees a connection only after its TLS handshake, and sets no limit on their number or on a slow request. So
connections are accepted here, and then handed to it.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from fewbits.referee.traffic import Carried
from fewbits.runtime.usage import Counts

REQUEST_SECONDS = 60.0
"""From a connection's start or its last reply until its next reply."""
CROWDED_SECONDS = 5.0
"""The same, for the stalest connection, while another waits for its place."""
_RETRY_SECONDS = 0.1


class Connection(socket.socket):
    """Its transport closes it however the connection ends, which is the last chance to read its counters."""

    def __init__(self, accepted: socket.socket, carried: Carried, closing: Callable[["Connection"], None]) -> None:
        super().__init__(accepted.family, accepted.type, socket.IPPROTO_TCP, accepted.detach())
        self._carried, self._closing = carried, closing
        self._counted = self._billed = Counts()
        self.timer: asyncio.TimerHandle | None = None

    def count(self) -> None:
        """Bring the carrier's totals up to date."""
        if now := Counts.of_socket(self, at_device=False):
            added, self._counted = now.since(self._counted), now
            self._carried.uplink_bytes += added.uplink_bytes
            self._carried.downlink_bytes += added.downlink_bytes

    def bill(self, reply: Counts) -> Counts:
        """All that it has carried since the last bill, with a reply that is yet to be sent."""
        self.count()
        before, self._billed = self._billed, self._counted.plus(reply)
        return self._billed.since(before)

    def prepay(self, counts: Counts) -> None:
        self._billed = self._billed.plus(counts)

    def cut(self) -> None:
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self.fileno() >= 0:
            self.count()
            self._closing(self)
        super().close()


class Connections:
    def __init__(self, carried: Carried, most: int) -> None:
        self._carried, self._most = carried, most
        self._open: dict[int, Connection] = {}
        """By descriptor, the stalest first."""
        self._left = asyncio.Event()
        self._starting: set[asyncio.Task[None]] = set()

    def of(self, transport: asyncio.BaseTransport | None) -> Connection | None:
        own = transport and transport.get_extra_info("socket")
        return self._open.get(own.fileno()) if own else None

    def renew(self, connection: Connection) -> None:
        """Give it time for one more request."""
        self._forget(connection)
        self._open[connection.fileno()] = connection
        connection.timer = asyncio.get_running_loop().call_later(REQUEST_SECONDS, connection.cut)

    @asynccontextmanager
    async def accepting(
        self, port: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> AsyncIterator[None]:
        task = asyncio.create_task(self._accept(port, protocol, tls))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            for connection in self._open.values():
                connection.cut()
            await asyncio.gather(*self._starting)

    async def _accept(
        self, port: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        loop = asyncio.get_running_loop()

        async def start(connection: Connection) -> None:
            with suppress(OSError):  # A failed handshake, after which the transport closes the socket.
                await loop.connect_accepted_socket(protocol, connection, ssl=tls)

        while True:
            try:
                accepted, _ = await loop.sock_accept(port)
            except OSError:  # The caller has gone already, or the process is out of files.
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            with accepted:
                await self._make_room()
                self.renew(connection := Connection(accepted, self._carried, self._closing))
            self._starting.add(task := asyncio.create_task(start(connection)))
            task.add_done_callback(self._starting.discard)

    async def _make_room(self) -> None:
        while len(self._open) >= self._most:
            stalest = next(iter(self._open.values()))
            assert stalest.timer
            due = stalest.timer.when() - REQUEST_SECONDS + CROWDED_SECONDS - asyncio.get_running_loop().time()
            if due <= 0:
                stalest.cut()
            self._left.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(max(due, _RETRY_SECONDS)):
                    await self._left.wait()

    def _closing(self, connection: Connection) -> None:
        self._forget(connection)
        self._left.set()

    def _forget(self, connection: Connection) -> None:
        self._open.pop(connection.fileno(), None)
        if connection.timer:
            connection.timer.cancel()
