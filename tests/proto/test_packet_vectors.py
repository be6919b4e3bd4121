import json

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from support import packet_vectors

from fewbits.proto.cards import Card
from fewbits.proto.packets import Sealer, Verdict, decode_body
from fewbits.protocols.base.errors import MalformedError

VECTORS = json.loads(packet_vectors.FILE.read_text())


def test_the_package_still_gives_the_published_vectors():
    assert packet_vectors.vectors() == VECTORS


def test_the_cipher_gives_the_vectors_of_rfc_3610():
    for vector in VECTORS["ccm"]:
        key, nonce, message, associated, sealed = map(bytes.fromhex, vector.values())
        assert AESCCM(key, 8).encrypt(nonce, message, associated) == sealed


def test_published_packets_open_and_their_receipts_check():
    for vector in VECTORS["cards"]:
        card = Card.read(vector["text"])
        for case in filter(lambda case: "packet" in case, vector["cases"]):
            sealer, packet = Sealer(bytes.fromhex(case["key"])), bytes.fromhex(case["packet"])
            context, bits = card.occasion(case["period"]).context, card.questions[case["place"]].channel.bits
            assert decode_body(sealer.open(context, packet), bits) == (case["symbol"], case["group"])
            receipts = list(map(bytes.fromhex, case["receipts"]))
            assert [sealer.verdict(context, packet, receipt) for receipt in receipts] == list(Verdict)
            assert len(receipts[0]) <= len(packet) and (case["group"] or len(packet) <= 16)


@pytest.mark.parametrize("vector", VECTORS["bad_cards"], ids=lambda vector: vector["why"])
def test_a_bad_card_is_refused(vector):
    with pytest.raises(MalformedError):
        Card.read(vector["text"])
