"""Checks fewbits_lite against a file of packet vectors, on any Python that it supports. Usage: lite_vectors.py FILE"""

import json
import sys

import fewbits_lite as lite


def check_case(card, case):
    asked = card.asked(case["period"], case["number"])
    assert bool(asked) == ("packet" in case), case
    if not asked:
        return
    (question, slot), draws = asked, [int(draw) for draw in case["draws"]]
    assert slot == case["slot"], case
    assert question.answer(case["texts"], slot, lambda bits: draws.pop(0)) == case["symbol"] and not draws, case
    body, key = question.body(case["symbol"], case["group"]), bytes.fromhex(case["key"])
    context = card.digest + case["period"].to_bytes(8, "big")
    packet = lite.seal(key, context, case["number"], body)
    assert (body.hex(), packet.hex()) == (case["body"], case["packet"]), case
    for receipt in map(bytes.fromhex, case["receipts"]):
        assert lite.is_receipt(key, context, packet, receipt)
    assert not lite.is_receipt(key, context, packet, receipt[:6] + b"\0" + receipt[7:])


def check(vectors):
    for case in vectors["ccm"]:
        given = [bytes.fromhex(case[name]) for name in ("key", "nonce", "message", "associated")]
        assert lite.ccm(*given).hex() == case["sealed"]
    for vector in vectors["cards"]:
        card, questions = lite.Card(vector["text"]), json.loads(vector["text"])["questions"]
        assert card.digest.hex() == vector["digest"]
        assert [entry and lite.Question(entry).loss for entry in questions] == vector["losses"]
        for case in vector["cases"]:
            check_case(card, case)
    for vector in vectors["bad_cards"]:
        try:
            lite.Card(vector["text"])
        except ValueError:
            continue
        raise AssertionError(vector["why"])
    for text, expected in vectors.get("numbers", ()):
        assert lite.number(text, -1e9, 1e9) == expected, text


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:  # noqa: PTH123
        check(json.loads(file.read()))
