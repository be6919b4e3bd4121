"""Cards and packets under arbitrary input, and that no two different messages share a key and a nonce."""

import json
import random

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from support.parsers import BODIES, CARDS, Target, check_card

from fewbits.proto import packets
from fewbits.proto.cards import Card
from fewbits.proto.packets import FIRST_NUMBER, Occasion, Sealer, Verdict, decode_body, encode_body

KEY, DIGEST = bytes(range(16)), bytes(range(32))
ODD_VALUES = (
    *(None, True, -1, 0, 1, 2, 255, 2**31, 2**32 - 1, 2**64, 0.0, -1e308, 1e-320, 1e99, float("nan"), float("inf")),
    *("", "0", "1", "9" * 20, "\ud800", "\u0663", [], [0], [0.0], [[]], [None], {}, {"identity": {"size": 1}}),
)


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


def test_a_card_with_any_field_changed_is_refused_or_works_on_every_value():
    rng, sound = random.Random(1), []
    for _ in range(2500):
        card = json.loads(rng.choice(CARDS))
        node, key = rng.choice(list(places_in(card)))
        node[key] = rng.choice(ODD_VALUES)
        if rng.random() < 0.1:
            del node[key]
        sound.append(check_card(json.dumps(card)))
    assert 100 < sum(sound) < 1000


@pytest.mark.parametrize(
    "text", ["", "[" * 100_000, "9" * 5000, '"\ud800"', "\ud800", " " * 300_000 + CARDS[0]], ids=len
)
def test_what_is_no_card_is_refused(text):
    assert not check_card(text)


async def test_any_bytes_are_safe_as_packets_and_as_bodies():
    rng, target = random.Random(2), await Target().start()
    for _ in range(400):
        body = bytearray(
            rng.choice(BODIES) if rng.random() < 0.7 else rng.randbytes(rng.choice([0, 9, 17, 1030, 2000]))
        )
        if body and rng.random() < 0.5:
            body[rng.randrange(len(body))] = rng.choice([0, 0x80, 0xFF])
        await target.check(bytes(body))
    await target.referee.stop()
    assert min(target.referee.packets.counts[fate] for fate in ("stored", "malformed", "short", "forged")) > 10


def test_a_symbol_of_up_to_16_bits_makes_at_most_16_bytes_and_its_receipt_no_more():
    sealer, occasion = Sealer(KEY), Occasion(DIGEST, 7)
    for bits in range(33):
        packet = sealer.seal(occasion, FIRST_NUMBER, encode_body(2**bits - 1, bits))
        assert len(sealer.receipt(occasion.context, packet, Verdict.STORED)) <= len(packet)
        assert (len(packet) <= 16) == (bits <= 16)
        assert decode_body(sealer.open(occasion.context, packet), bits) == (2**bits - 1, None)


def test_a_receipt_is_good_only_for_its_packet_and_its_verdict():
    sealer, occasion = Sealer(KEY), Occasion(DIGEST, 7)
    packet, other = (sealer.seal(occasion, FIRST_NUMBER, body) for body in (b"\0", b"\1"))
    receipt = sealer.receipt(occasion.context, packet, Verdict.EARLY)
    altered = [receipt[:6] + bytes([verdict]) + receipt[7:] for verdict in range(256) if verdict != Verdict.EARLY]
    assert all(sealer.verdict(occasion.context, packet, each) is None for each in [*altered, packet, b""])
    assert sealer.verdict(occasion.context, other, receipt) is sealer.open(occasion.context, receipt) is None


def study(**changes):
    return Card.read(json.dumps(json.loads(CARDS[0]) | changes)).occasion()


ONE = [b"\0"]
LIVES = {
    "periods": ([Occasion(DIGEST, period) for period in range(600)], ONE),
    "a period that wraps at any width": ([Occasion(DIGEST, 5 + 2**bits) for bits in range(8, 64)], ONE),
    "cards with one hint": ([Occasion(DIGEST[:-1] + bytes([last]), 0) for last in range(256)], ONE),
    "a restored referee that opens the same study again": ([study(key=str(key)) for key in range(20)], ONE),
    "a restored or wiped device that answers again": ([study()], [encode_body(each, 9) for each in range(512)]),
    "the same, from another group": ([study()], [encode_body(0, 2, f"site {each:16}") for each in range(50)]),
}


def reused_nonces(monkeypatch, occasions, bodies):
    """Seal each body on each occasion, with every receipt, and watch all that goes to the cipher."""
    seen = {}

    class Watched:
        def __init__(self, key, tag_length):
            self.key, self.cipher = key, AESCCM(key, tag_length)

        def encrypt(self, nonce, message, associated):
            seen.setdefault((self.key, nonce), []).append((message, associated))
            return self.cipher.encrypt(nonce, message, associated)

    monkeypatch.setattr(packets, "AESCCM", Watched)
    sealer = Sealer(KEY)
    for occasion in occasions:
        for body in bodies:
            packet = sealer.seal(occasion, FIRST_NUMBER, body)
            for verdict in Verdict:
                sealer.receipt(occasion.context, packet, verdict)
    assert sum(map(len, seen.values())) == len(occasions) * len(bodies) * (2 + len(Verdict))
    return sum(len(uses) > 1 for uses in seen.values())


@pytest.mark.parametrize("life", LIVES)
def test_no_nonce_is_used_twice(monkeypatch, life):
    assert reused_nonces(monkeypatch, *LIVES[life]) == 0


@pytest.mark.parametrize("life", list(LIVES)[:3])
def test_that_would_fail_if_nonces_had_only_the_hint(monkeypatch, life):
    monkeypatch.setattr(Occasion, "context", Occasion.hint)
    assert reused_nonces(monkeypatch, *LIVES[life]) > 0
