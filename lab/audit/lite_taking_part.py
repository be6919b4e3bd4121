"""Check that, apart from its symbols, fewbits_lite sends the same and pays the same whatever it holds.

Two real devices, with one number and key and a ledger each, call a stand-in referee on loopback. One always holds a
readable value, and the other goes through the cases. They get the same cards: a new study for each case, then a period
of a survey, a card with no noise, and one that their budget can no longer pay for. Every byte of their calls is
compared, with each packet opened and its symbol left out. That symbol must be the one that `Question.answer` gave,
since that is what the other half of the audit measures.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from itertools import zip_longest
from pathlib import Path
from socketserver import TCPServer
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from fewbits.client.lite import fewbits_lite
from fewbits.lab.audit.holdings import Case, Value, cases
from fewbits.lab.audit.lite_channels import Carded, kind_of
from fewbits.lab.audit.taking_part import Comparison
from fewbits.proto.cards import Card
from fewbits.proto.packets import FIRST_NUMBER, HEADER_BYTES, KEY_BYTES, Sealer, Verdict, decode_body, framed, unframed
from fewbits.protocols.base.errors import MalformedError, StudyError
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.response import UNITS
from fewbits.protocols.survey.rota import Rota
from fewbits.runtime.carriers import Carriers

_KEY = bytes(range(KEY_BYTES))
_DAY, _NOW = 86_400, 1_800_000_000
_PATIENCE_SECONDS = 60.0  # The stand-in always replies, so a device never has to wait this long.


class _Visit(NamedTuple):
    case: Case
    card: Card
    pays: bool


class _StandIn(TCPServer):
    """It lists one card, acknowledges every packet, and writes down what it sees."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Call)
        self.card: Card
        self.seen: list[str] = []
        self.symbols: list[int] = []

    def receipt(self, packet: bytes) -> bytes:
        sealer, card = Sealer(_KEY), self.card
        context = card.occasion(card.rota.period_at(_NOW) if card.rota else 0).context
        said = "that cannot be opened"
        with suppress(MalformedError):
            if (body := sealer.open(context, packet)) and card.questions[0]:
                symbol, group = decode_body(body, card.questions[0].channel.bits)
                self.symbols.append(symbol)
                said = f"with the group {group!r}"
        self.seen.append(f"a packet of {len(packet)} bytes, from {packet[:HEADER_BYTES].hex()}, {said}")
        return sealer.receipt(context, packet, Verdict.STORED)


class _Call(BaseHTTPRequestHandler):
    server: _StandIn

    def _reply(self) -> None:
        self.server.seen.append(f"{self.requestline} {self.headers.items()}")
        packets = unframed(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        body = framed(map(self.server.receipt, packets)) if packets else self.server.card.text.encode() + b"\n"
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    do_GET = do_POST = _reply


@contextmanager
def _stand_in() -> Iterator[_StandIn]:
    with _StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def compare_lite(studies: list[Carded], rng: np.random.Generator) -> list[Comparison]:
    kinds = {kind_of(each.question): each for each in studies}  # Epsilon does not change how a device takes part.
    if not kinds:
        return []
    with _stand_in() as referee:
        return [_compare(referee, each, rng) for each in kinds.values()]


def _compare(referee: _StandIn, carded: Carded, rng: np.random.Generator) -> Comparison:
    readable, varied = cases(carded.study, rng)
    visits = _visits(carded, varied, int(rng.integers(1 << 63)))
    steady = [visit._replace(case=Case(visit.case.name, readable, readable)) for visit in visits]
    (usual, faults), (found, more_faults) = _play(referee, carded, steady), _play(referee, carded, visits)
    differences = faults | more_faults
    for name in usual:
        for place, (expected, instead) in enumerate(zip_longest(usual[name], found[name], fillvalue="not sent"), 1):
            if expected != instead:
                differences[name] = f"message {place} was {instead}, and with a readable value it was {expected}"
                break
    protocol = carded.protocol
    return Comparison(protocol.task, protocol.name, "fewbits_lite", sum(map(len, usual.values())), differences)


def _visits(carded: Carded, varied: list[Case], key: int) -> list[_Visit]:
    question, channel, absent = carded.question, carded.question.channel, varied[0]
    exact = replace(question, channel=Channel(channel.encoder, replace(channel.response, threshold=0)))
    survey = Card.of_survey("audit", Rota(key, _DAY, 1, 1), 0, [question])
    free = not channel.loss  # A channel of one symbol costs nothing.
    return [
        *(_Visit(case, Card.of_study(f"s{place}", key, question, None), True) for place, case in enumerate(varied)),
        _Visit(
            absent._replace(name="absent, and asked with no noise"), Card.of_study("exact", key, exact, None), False
        ),
        _Visit(absent._replace(name="absent, in a survey"), survey, True),
        _Visit(absent._replace(name="absent, and asked again"), survey, False),
        _Visit(absent._replace(name="absent, with no budget left"), Card.of_study("last", key, question, None), free),
    ]


def _play(referee: _StandIn, carded: Carded, visits: list[_Visit]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """What a new device sent and had left after each visit, and where it broke a rule that needs no comparison."""
    question, loss = carded.question, carded.question.channel.loss or 0
    seen, faults = {}, {}
    with TemporaryDirectory(prefix="fewbits-") as folder, _answers() as answers:
        url = "http://{}:{}".format(*referee.server_address)
        (file := Path(folder, "device.json")).write_text(Carriers("audit", url).device_file(FIRST_NUMBER, _KEY, []))
        budget = (sum(visit.pays for visit in visits) + 0.5) * loss / UNITS
        public = [question.group] if question.group else []
        device = fewbits_lite.Device(file, Path(folder, "state"), budget, public=public, clock=lambda: _NOW)
        device.record(dict.fromkeys(public, "one group"))
        for (name, *values), referee.card, pays in visits:
            referee.seen, referee.symbols, answers[:], before = [], [], [], device.left
            for value in values if values != [None, None] else ():  # The first case has never recorded anything.
                device.record(dict(zip(question.columns, _entries(value, len(question.columns)), strict=True)))
            _flush(device)
            seen[name] = [*referee.seen, f"a budget of {device.left} left"]
            paid = round((before - device.left) * UNITS)
            if referee.symbols != answers or len(answers) > 1:
                faults[name] = "its packets did not hold just the one answer that its channel gave"
            elif answers and not (pays and paid >= loss):
                faults[name] = f"it answered, and paid {paid / UNITS}" + ("" if pays else ", where it had to refuse")
            elif pays and not answers:
                faults[name] = f"it did not answer: {json.dumps(device.refusals)}"
    return seen, faults


def _entries(value: Value, columns: int) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,) * columns


def _flush(device: fewbits_lite.Device) -> None:
    """An exception is left to show as a difference, since a referee would see what it kept from being sent."""
    with suppress(Exception):
        device.flush(_PATIENCE_SECONDS)
    if device.error:
        raise StudyError(f"the audit could not run fewbits_lite against its stand-in referee: {device.error}")


@contextmanager
def _answers() -> Iterator[list[int]]:
    """Watch what `Question.answer` gives on this thread, when it is left to draw its own noise."""
    given: list[int] = []
    honest, thread = fewbits_lite.Question.answer, threading.get_ident()

    def answer(question: fewbits_lite.Question, values: Any, slot: int, *draw: Any, **named: Any) -> int:
        symbol = honest(question, values, slot, *draw, **named)
        if threading.get_ident() == thread and not (draw or named):
            given.append(symbol)
        return symbol

    with patch.object(fewbits_lite.Question, "answer", answer):
        yield given
