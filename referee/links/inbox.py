"""Gathers packets that arrive one by one, over UDP or MQTT, so that one commit serves many.

What arrives while a batch is being stored makes up the next. Once the inbox is full, newcomers are dropped: their
devices hear no receipt, and send again.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

from fewbits.proto.packets import LONGEST
from fewbits.referee.referee import Referee
from fewbits.runtime.database import StorageError
from fewbits.runtime.usage import Counts

MAX_WAITING = 16_384
_BATCH = 2048
_GATHER_SECONDS = 0.005
"""The pause after a batch that was not full. On a fast disk, a steady trickle would otherwise get a commit each."""

Sender = TypeVar("Sender")

log = logging.getLogger(__name__)


class Inbox(Generic[Sender]):
    def __init__(
        self,
        referee: Referee,
        link: str,
        reply: Callable[[Sender, bytes], object],
        envelopes: Callable[[Sequence[Sender]], Counts],
    ) -> None:
        """`envelopes` is what the link spends on these senders, besides their packets and receipts."""
        self._referee, self._link, self._reply, self._envelopes = referee, link, reply, envelopes
        self._packets: list[bytes] = []
        self._senders: list[Sender] = []
        self._filled = asyncio.Event()

    def put(self, sender: Sender, packet: bytes) -> None:
        if len(self._packets) >= MAX_WAITING:
            self._referee.carried[self._link].dropped += 1
            return
        self._packets.append(packet[: LONGEST + 1])  # Enough to tell that it is too long.
        self._senders.append(sender)
        self._filled.set()

    @asynccontextmanager
    async def emptying(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._empty())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _empty(self) -> None:
        while await self._filled.wait():
            packets, senders = self._packets[:_BATCH], self._senders[:_BATCH]
            del self._packets[:_BATCH], self._senders[:_BATCH]
            if not self._packets:
                self._filled.clear()
            try:
                receipts = await self._referee.packets.take(packets, self._link, self._envelopes(senders))
                for sender, receipt in zip(senders, receipts, strict=True):
                    if receipt:
                        self._reply(sender, receipt)
            except StorageError as error:
                self._referee.record_failure(f"packets over {self._link}", error)
            except Exception:  # One batch must not end the link for good.
                log.exception("a batch of packets over %s failed", self._link)
            await asyncio.sleep(_GATHER_SECONDS if len(self._packets) < _BATCH else 0)
