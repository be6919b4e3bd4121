"""Packet devices that keep no state, for tests and benchmarks of a referee."""

from typing import NamedTuple

import numpy as np

from fewbits.proto.cards import Card, slots_of
from fewbits.proto.packets import Occasion, Sealer, encode_body, password
from fewbits.protocols.base.randomness import SystemRandomness


class Sent(NamedTuple):
    key: bytes
    occasion: Occasion
    packet: bytes

    def verdict(self, receipt):
        verdict = Sealer(self.key).verdict(self.occasion.context, self.packet, receipt)
        return None if verdict is None else verdict.name


class Sender(NamedTuple):
    """A device that sends whatever symbol the test gives it."""

    number: int
    key: bytes
    cards: list[str]

    def say(self, symbol, period=0, card=0, group=None, bits=8):
        occasion = Card.read(card if isinstance(card, str) else self.cards[card]).occasion(period)
        return Sent(self.key, occasion, Sealer(self.key).seal(occasion, self.number, encode_body(symbol, bits, group)))

    def answer(self, values, period=0, card=0, group=None):
        """The honest answer, from a fitted value by column; or None if it has no turn."""
        read = Card.read(self.cards[card])
        if not (question := read.question(int(read.places(period, [self.number])[0]), period)):
            return None
        channel = question.channel
        slots = slots_of(read.key, period, [self.number], channel.slots)
        symbol = int(channel.apply(np.array([values[question.columns[0]]]), slots, SystemRandomness(1))[0])
        return self.say(symbol, period, card, group if question.group else None, channel.bits)

    async def fetch(self, referee):
        return self._replace(cards=await referee.packets.cards(self.number, password(self.key)))


async def provisioned(referee, devices, invite=None):
    batch = await referee.packets.provision(devices, invite)
    return [Sender(number, batch.key(number), batch.cards(number)) for number in batch.numbers]


async def verdicts(referee, *sent, link="udp"):
    receipts = await referee.packets.take([each.packet for each in sent], link)
    return [each.verdict(receipt) for each, receipt in zip(sent, receipts, strict=True)]
