"""A connection to an MQTT 5 broker, and the topics that a referee and its devices use.

Everything goes at QoS 0. A broker's acknowledgement proves nothing: it drops what overflows its queues,
and what it holds when it dies. The tunnel resends, and only the referee's receipt counts as delivery.
"""

import asyncio
import logging
import re
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from fewbits.runtime.broker import Broker
from fewbits.runtime.grpc_settings import KEEPALIVE_SECONDS, LinkError
from fewbits.runtime.tunnel import FRAME_BYTES
from fewbits.runtime.usage import Counts

PING_SECONDS = 30.0
_TIMEOUT_SECONDS = 30.0
_ENVELOPE_BYTES = 256  # Ample for a packet's header and topic, and a frame's salt, header and tag.
_WRONG_VERSION, _BAD_PASSWORD, _NOT_AUTHORISED = 132, 134, 135

Hear = Callable[[str, bytes], None]
"""Takes a packet's topic and payload."""

_quiet = logging.getLogger(f"{__name__}.client")
_quiet.disabled = True  # Every failure that it would log also reaches the caller as an error.


class Topics(NamedTuple):
    """Topic names hold only ids, never a user's text."""

    referee: str

    def up(self, stream: str) -> str:
        return f"fewbits/{self.referee}/u/{stream}"

    def down(self, stream: str) -> str:
        return f"fewbits/{self.referee}/d/{stream}"

    def packets(self, sender: str) -> str:
        return f"fewbits/{self.referee}/p/{sender}"

    def receipts(self, sender: str) -> str:
        return f"fewbits/{self.referee}/a/{sender}"

    @property
    def restart(self) -> str:
        return f"fewbits/{self.referee}/r"


class Client(aiomqtt.Client):
    """This reaches inside aiomqtt, which shows neither the broker's limits nor the socket.

    It also replaces `publish` and `messages`. They cost a task for each packet, and a `publish` that is
    waiting when the connection fails is never woken.
    """

    frame_bytes = FRAME_BYTES
    """The most of a message that the broker takes in one packet."""
    _aliases = 0
    _aliased: Properties | None = None
    _opened = _closed = False

    @cached_property
    def _listeners(self) -> dict[str, Hear]:
        return {}

    async def listen(self, hear: Hear, *topics: str) -> None:
        """Each kind of topic in `Topics` may have its own listener."""
        self._listeners.update({_kind(topic): hear for topic in topics})
        # Neither end retains anything, so a retained packet is a stranger's, and would come back on every connection.
        options = SubscribeOptions(retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        subscribing = asyncio.ensure_future(self.subscribe([(topic, options) for topic in topics]))
        try:
            await self._while_connected(subscribing)
        finally:
            subscribing.cancel()
            _mark_seen(subscribing)
        for granted in subscribing.result():
            if getattr(granted, "is_failure", False):
                raise ForbiddenError(f"does not let this user subscribe to {topics[0].rpartition('/')[0]}/+")

    async def watch(self) -> None:
        """Fail when the connection does."""
        await self._while_connected(self._disconnected)

    def post(self, topic: str, payload: bytes = b"") -> None:
        self._client.publish(topic, payload)

    def post_again(self, topic: str, payload: bytes) -> None:
        """Post to the one topic that a device ever uses, by a two-byte alias where the broker allows."""
        if self._aliased:
            topic = ""
        elif self._aliases:
            self._aliased = _properties(PacketTypes.PUBLISH, TopicAlias=1)
        self._client.publish(topic, payload, properties=self._aliased)

    @property
    def backlog(self) -> int:
        """The packets that the socket has yet to take."""
        return len(self._client._out_packet)

    def counts(self) -> Counts | None:
        own = self._client.socket()
        return Counts.of_socket(own, at_device=True) if isinstance(own, socket.socket) else None

    def close(self) -> None:
        """aiomqtt leaves the socket open unless the connection both began and ended well."""
        self._closed = True
        if self._opened:
            self._client._sock_close()
        _mark_seen(self._connected)
        _mark_seen(self._disconnected)

    async def _wait_for(self, fut: Awaitable[Any], timeout: float | None) -> Any:
        """Python 3.11's `wait_for` can swallow a cancellation, and the device would then never stop."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await fut
        except TimeoutError:
            raise aiomqtt.MqttError("it does not answer") from None

    async def _while_connected(self, work: "asyncio.Future[Any]") -> None:
        await asyncio.wait({work, self._disconnected}, return_when=asyncio.FIRST_COMPLETED)
        if self._disconnected.done():
            raise aiomqtt.MqttError(str(self._disconnected.exception()))

    def _on_connect(self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        self._aliases = getattr(properties, "TopicAliasMaximum", 0)
        # MQTT 5 binds a client to the broker's limits. paho ignores the packet size, and before 2.2 the keepalive.
        if largest := getattr(properties, "MaximumPacketSize", 0):
            self.frame_bytes = min(FRAME_BYTES, max(largest - _ENVELOPE_BYTES, 1))
        client._keepalive = getattr(properties, "ServerKeepAlive", KEEPALIVE_SECONDS)
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        if self._connected.cancelled():
            return
        if not self._connected.done():  # aiomqtt would wait out its timeout.
            self._connected.set_exception(aiomqtt.MqttError("it hung up unasked; is the port one for mqtts://?"))
        super()._on_disconnect(client, userdata, flags, reason_code, properties)

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        topic = message.topic
        if hear := self._listeners.get(_kind(topic)):
            hear(topic, message.payload)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """aiomqtt would watch the descriptor later, when it may be closed, or be another connection's."""
        self._loop.call_soon_threadsafe(self._write)

    def _write(self) -> None:
        self._opened = True  # The first write is the last thing that the connecting thread asks for.
        if self._closed:
            return self.close()
        self._client.loop_write()
        if self.backlog and (own := self._client.socket()):
            self._loop.add_writer(own.fileno(), self._write)
        return None


class ForbiddenError(aiomqtt.MqttError):
    pass


@asynccontextmanager
async def connected(broker: Broker) -> AsyncIterator[Client]:
    """Any failure of the connection, then or later, is a `LinkError`."""
    parts, reached = broker.parts, False
    try:
        client = Client(
            parts.hostname or "",
            broker.port,
            username=parts.username and unquote(parts.username),
            password=parts.password and unquote(parts.password),
            identifier=secrets.token_hex(11),
            protocol=aiomqtt.ProtocolVersion.V5,
            keepalive=KEEPALIVE_SECONDS,
            properties=_properties(PacketTypes.CONNECT, MaximumPacketSize=FRAME_BYTES + 1024),
            tls_context=_trust(broker.authority) if broker.secure else None,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],  # Without it a turn takes 80 ms.
            logger=_quiet,
        )
        with closing(client):
            async with client:
                reached = True
                yield client
    except (aiomqtt.MqttError, ssl.SSLError) as error:
        raise LinkError(f"the broker {broker} {_trouble(broker, error, reached)}") from None


def _kind(topic: str) -> str:
    return "".join(topic.split("/")[2:3])


def _mark_seen(future: "asyncio.Future[Any]") -> None:
    """Otherwise asyncio would log its failure as one that nobody saw."""
    if future.done() and not future.cancelled():
        future.exception()


def _trouble(broker: Broker, error: Exception, reached: bool) -> str:
    code = None if reached else getattr(error, "rc", None)
    if code in (_BAD_PASSWORD, _NOT_AUTHORISED):
        advice = "wants a login; give --broker one, or ask for an invite that holds one"
        return "refused the user name or password" if broker.parts.username else advice
    if code == _WRONG_VERSION:
        return "does not speak MQTT 5"
    if isinstance(error, ForbiddenError):
        return str(error)
    if untrusted := re.search("certificate verify failed: ([^(]*[^(. ])", str(error)):
        return f"has an untrusted certificate: {untrusted[1]}; check its name, and give its authority with --broker-ca"
    return f"{'was lost' if reached else 'is down or cannot be reached'} ({error})"


@lru_cache(maxsize=2)
def _trust(authority: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=authority or None)


def _properties(packet: int, **values: int) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
