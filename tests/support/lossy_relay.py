"""A UDP relay on loopback that loses, repeats and reorders datagrams, in both directions."""

import asyncio
import random
import socket
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress


class LossyRelay(ExitStack):
    """Set `target` to the referee's port. Devices send to `address`."""

    def __init__(self, loss=0.2, repeats=0.2, delay=0.03, seed=0):
        super().__init__()
        self.target, self.counts = None, Counter()
        self.packets = defaultdict(set)
        """All that each device has sent, by its number."""
        self._loss, self._repeats, self._delay, self._chance = loss, repeats, delay, random.Random(seed)
        self._loop, self._far = asyncio.get_running_loop(), {}
        self._near = self._port(self._from_device)
        self.address = "{}:{}".format(*self._near.getsockname())

    def _port(self, hear):
        port = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        port.bind(("127.0.0.1", 0))
        port.setblocking(False)
        self._loop.add_reader(port, lambda: hear(*port.recvfrom(2048)))
        self.callback(self._loop.remove_reader, port)
        return port

    def _from_device(self, packet, device):
        if device not in self._far:
            self._far[device] = self._port(lambda receipt, _: self._pass("receipts", self._near, receipt, device))
        self.packets[int.from_bytes(packet[:4])].add(packet)
        self._pass("packets", self._far[device], packet, ("127.0.0.1", self.target))

    def _pass(self, kind, port, data, address):
        def send():
            with suppress(OSError):
                port.sendto(data, address)

        copies = 0 if self._chance.random() < self._loss else 1 + (self._chance.random() < self._repeats)
        self.counts[kind, ("lost", "passed", "repeated")[copies]] += 1
        for _ in range(copies):
            self._loop.call_later(self._chance.uniform(0, self._delay), send)
