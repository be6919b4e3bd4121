"""A fewbits device in one file, for CPython 3.9 and later on any system, and for MicroPython. See `Device`."""

# It answers each *card*, a one-round study or a survey, with one locally private *packet*. The project's
# docs/packet-format.md specifies both, and docs/wire.md the spaces, encoders and noise.
#
# Privacy rests on three things. `Question.answer` is the only way from a value to a symbol, and it ends in randomised
# response. `loss_of` works out what that reveals. `Device.packets` decides what to answer without looking at any
# value, and commits each packet with its charge before anyone can send it.
#
# The parts come in this order: coins, encoders, values, cards, sealing, the ledger, the network, and `Device`.
#
# A board holds all of this in memory, and there every function, comprehension and docstring has a price. So the file
# has comments in place of most docstrings, and keeps to what MicroPython has: no pathlib, contextlib or dataclasses.

import json
import math
import os
import re
import sys
import time
from hashlib import sha256

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Json = dict[str, Any]
    Edits = Iterator[Json]
    Draw = Callable[[int], int]  # Gives a private uniform integer of so many bits.
    Encoder = tuple[int, int, Callable[..., int]]  # Its symbols, its slots, and the symbol for a value, slot and Draw.

_BOARD = sys.implementation.name == "micropython"
if _BOARD:
    _fold, _ticks = str.lower, time.time_ns
else:
    from unicodedata import normalize

    _fold, _ticks = str.casefold, time.monotonic_ns

UNITS = 10**9  # Losses are whole billionths, so that sums are exact.
STORED, LATE, MALFORMED, NOT_ASKED, REVOKED, EARLY = range(6)
_EARLIEST = 1735689600  # The start of 2025. A clock that is earlier has not been set.


def _check(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(name + " is missing, unknown or out of range")


def _bit_length(number: int) -> int:
    return len(bin(number).lstrip("0b"))


def _hash(data: "Any") -> bytes:
    return sha256(data.encode() if isinstance(data, str) else data).digest()


def _short_hash(text: str) -> int:
    return int.from_bytes(_hash(text)[:8], "big")


def _count_below(numbers: "Any", bound: float) -> int:
    return sum(number < bound for number in numbers)


# Coins


def private_draw(bits: int) -> int:
    return int.from_bytes(os.urandom(8), "big") >> 64 - bits


def coin(seed: int, counter: int) -> int:
    # A public coin: output `counter` of SplitMix64.
    state = (seed + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def _scramble(half: int, key: int, counter: int) -> int:
    mixed = (half ^ coin(key, counter)) * 0x9E3779B1 % 2**32
    return (mixed ^ mixed >> 15) * 0x85EBCA6B % 2**32


def position(ticket: int, users: int, key: int) -> int:
    # Where a public shuffle of `users` tickets puts this one.
    block, place = divmod(ticket, users)
    low_bits = _bit_length(users - 1) // 2
    high_count = -(-users >> low_bits)
    while True:
        high, low = divmod(place, 1 << low_bits)
        for step in 4 * block, 4 * block + 2:
            low ^= _scramble(high, key, step) >> 32 - low_bits
            high = (high + ((_scramble(low, key, step + 1) >> 16) * high_count >> 16)) % high_count
        place = high << low_bits | low
        if place < users:
            return place


def slot_of(ticket: int, users: int, key: int, slots: int, round_number: int) -> int:
    return (position(ticket, users, key) + coin(key, 2**40 + round_number)) % slots


# Encoders and noise

_POLYNOMIALS = "3 7 11 19 37 67 131 285 529 1033 2053 4179 8219 16427 32771 65581 131081 262183 524327 1048585 2097157"


def identity(size: int) -> "Encoder":
    return size, 1, lambda value, slot, draw: value


def linear_hash(size: int, bits: int, stride: int) -> "Encoder":
    degree = _bit_length(size - 1 | 1)
    slots, polynomial = (1 << degree) - 1, int(_POLYNOMIALS.split()[degree - 1])
    _check(bits <= degree and stride <= slots, "linear_hash")

    def encode(value: int, slot: int, draw: "Draw") -> int:
        vector, symbol = 1, 0
        for digit in bin(slot * stride)[2:]:  # A power of z. Squaring a polynomial over bits spreads them out.
            vector = int(bin(vector)[2:], 4) << int(digit)
            while vector >> degree:
                vector ^= polynomial << _bit_length(vector >> degree + 1)
        for bit in range(bits):
            symbol |= bin(vector & value).count("1") % 2 << bit
            vector = min(2 * vector, 2 * vector ^ polynomial)
        return symbol

    return 1 << bits, slots, encode


def partition(size: int, symbols: int, slots: int, seed: int) -> "Encoder":
    _check(symbols <= size and size * slots <= 2**23 + 8, "partition")

    def encode(value: int, slot: int, draw: "Draw") -> int:
        coins = (coin(seed, slot * size + other) for other in range(size))
        return _count_below(coins, coin(seed, slot * size + value)) % symbols

    return symbols, slots, encode


def blocks(size: int, length: int) -> "Encoder":
    _check(length <= size, "blocks")
    return length + 1, -(-size // length), lambda value, slot, draw: (length, value % length)[value // length == slot]


def cells(count: int, strata: int, origin: float, last: int, widths: "Any") -> "Encoder":
    _check(widths == [0] or (widths and min(widths) > 0), "widths")

    def encode(value: float, slot: int, draw: "Draw") -> int:
        stratum, question = divmod(slot, len(widths))
        if not widths[question]:
            return int(value > origin)
        dither = strata and (stratum + draw(32) / 2**32) / strata
        return int(min(max((value - origin) / widths[question] + dither, 0), last)) % count

    return count, len(widths) * (strata or 1), encode


def shifted_bins(bins: int, shifts: int, knots: "Any", ranks: "Any") -> "Encoder":
    _check(knots == sorted(set(knots)) and 2 <= len(knots) == len(ranks) <= 256, "knots")
    _check(ranks == sorted(set(ranks)) and ranks[0] == 0 and ranks[-1] == (bins - 1) * shifts + 1, "ranks")

    def encode(value: float, slot: int, draw: "Draw") -> int:
        value = min(max(value, knots[0]), knots[-1])
        above = max(1, _count_below(knots, value))
        knot, rank = knots[above - 1], ranks[above - 1]
        gap: int = rank + math.ceil((value - knot) / (knots[above] - knot) * (ranks[above] - rank)) - 1
        return (max(0, gap) + shifts - 1 - slot) // shifts

    return bins, shifts, encode


def fingerprint(start: bytes, seed: int) -> int:
    total = len(start)
    for place, byte in enumerate(start):
        total += (byte << place % 4 * 8) * coin(seed, place // 4)
    return coin(seed, total)


def prefix(length: int, widths: "Any", degree: int, bits: int, seed: int, base_of: "Any" = None) -> "Encoder":
    # No card has a list of prefixes. Where the wire does, `base_of` gives a prefix's base.
    _check(widths and max(widths) <= length, "widths")
    symbols, slots, hashed = linear_hash(1 << degree, bits, 1)

    def encode(value: bytes, slot: int, draw: "Draw") -> int:
        width = widths[slot % len(widths)]
        base = base_of(value[:width]) if base_of else fingerprint(value[:width], seed) >> 64 - degree
        return hashed(base ^ (width < length and value[width]), (coin(seed, slot) >> 32) % slots, draw)

    return symbols, 2**30 - 2**30 % len(widths), encode


def or_missing(inner: "Encoder", extra: bool, cuts: "Any", among: int, period: int, zero: "Any" = 0) -> "Encoder":
    # A missing value is None. The inner encoder then reads `zero`, so that it takes the same steps.
    symbols, slots, encode_inner = inner
    last = symbols + extra - 1
    _check(period != 1 and among <= symbols > len(cuts) and cuts == sorted(cuts), "or_missing")

    def encode(value: "Any", slot: int, draw: "Draw") -> int:
        drawn, missing = draw(32), value is None
        own = encode_inner((value, zero)[missing], (slot - slot // period) % slots if period else slot, draw)
        stand_in = _count_below(cuts, drawn + 1) if cuts else drawn * (among or symbols) >> 32
        if period and slot % period == period - 1:
            return last * missing
        return (own, last if extra else stand_in)[missing]

    return last + 1, min(slots * (period or 1), 2**31), encode


def respond(own: int, symbols: int, width: int, threshold: int, draw: "Draw") -> int:
    # Randomised response. Each symbol is sent with chance threshold / 2^width, and `own` takes all that is left.
    drawn = draw(width) // threshold if threshold else symbols
    return (min(max(own, 0), symbols - 1), drawn)[drawn < symbols]


def loss_of(likelier: int, rarer: int) -> int:
    # ln(likelier / rarer) in billionths, rounded up. It uses integers with 96 binary places, since a board's floats may
    # have only 24 bits. Squaring a ratio doubles its logarithm to base 2, and so gives that one bit at a time.
    log = _bit_length(likelier // rarer) - 1
    ratio = (likelier << 96) // (rarer << log)
    for _ in range(64):
        ratio = ratio * ratio >> 96
        log = 2 * log + (ratio >> 97)
        ratio >>= ratio >> 97
    # The factor is 10^21 ln 2. All that was rounded down comes to far less than the 0.0001 billionths that are added.
    return int(likelier > rarer) and ((log * 693147180559945309417 >> 64) + 10**8) // 10**12 + 1


# Values. Fitting one to a space never fails, since a failure would reveal it.


def _plain(value: "Any") -> "Any":
    # Text, a number or a boolean. NumPy's numbers and Decimal are converted, and anything else is missing.
    try:
        if hasattr(value, "dtype"):
            value = float(str(value)) if value.dtype.kind == "f" else value.item()
        if not isinstance(value, (str, int, float, bool)):
            value = value.__float__()
        return value if value == value and str(value) else None  # CPython cannot write a huge integer.
    except Exception:
        return None


def text_of(value: "Any") -> str:
    # The text by which labels are compared, which is empty for a missing value.
    if isinstance(value, float) and value % 1 == 0:
        value = int(value)
    text = "" if value is None else str(value).strip()
    # Composing takes quadratic time on a run of accents, and no label is that long.
    return text if _BOARD or len(text) > 10000 else normalize("NFC", text)


def _name_key(name: object) -> str:
    return " ".join(_fold(text_of(name)).split())


def _find(wanted: str, texts: "Any", key: "Any") -> int:
    # The place of the equal text, else of the only one with an equal key, else -1. It reads them all in any case.
    exact, alike, wanted_key = -1, [], key(wanted)
    for place, text in enumerate(texts):
        if text == wanted:
            exact = place
        if key(text) == wanted_key:
            alike.append(place)
    return alike[0] if len(alike) == 1 else exact


def category(value: "Any", listed: int, other: bool, labels: "Any", cuts: "Any" = None) -> int:
    # With `cuts`, even an empty list, the space is referenced: a missing value is then a draw from the reference.
    drawn, text = private_draw(64), text_of(value)
    stand_in = _count_below(cuts, (drawn >> 33) + 1) if cuts else drawn * listed >> 64
    digits = str(int(value)) if isinstance(value, bool) else text
    if labels:
        place, second = _find(text, labels, _fold), _find(digits, labels, _fold)
        place = second if place < 0 else place
    else:
        whole = len(digits) < 99 and re.match(r"\+?([0-9]+)(\.0*)?$", digits)
        place = int(whole.group(1)) if whole else -1
    if text and 0 <= place < listed:
        return place
    return listed if other and (text or cuts is None) else stand_in


# A number with its decimal mark as a point: 1234.5, 1,234.5, 1 234.5, 1'234.5 or, in lakhs, 12,34,567.5.
# N is the first digit, T three digits, and F any fraction. An underscore stands for a space.
_SPELLINGS = r"\d+F \.\d+ N\d?\d?(,T)+F N\d?\d?(_T)+F N\d?\d?('T)+F N\d?(,\d\d)+,TF"
_SPELLINGS = _SPELLINGS.replace("N", "[1-9]").replace("T", r"\d\d\d").replace("F", r"(\.\d*)?")


def number(value: "Any", low: float, high: float) -> "Any":
    # None if it is missing, or no number, or like 1,234 could be either of two.
    try:
        if isinstance(value, str):
            text = "_".join(value.replace("_", "?").replace("\u2212", "-").replace("\u2019", "'").lower().split())
            value = {"true": 1, "false": 0, "inf": high, "+inf": high, "-inf": low}.get(text.replace("infinity", "inf"))
            for spelling in text.replace(",", " ").replace(".", ",").replace(" ", "."), text:
                for whole in _SPELLINGS.split():
                    if re.match("[-+]?" + whole + r"(e[-+]?\d+)?$", spelling):
                        value = float(re.sub("[,_']", "", spelling))
            if re.match(r"[-+]?[1-9]\d?\d?,\d\d\d$", text):
                return None
        return float(min(max(value, low), high))
    except (TypeError, RuntimeError):
        return None


def string(value: "Any", length: int) -> bytes:
    text = text_of(value).encode("utf-8", "replace")
    return text + b"\xff" * (length - len(text)) if 0 < len(text) <= length else b"\xfe" * length


# Cards

# A layout lists an object's fields as name:kind, or name:kind:least:most. The kinds are i (an integer, by default of
# 32 bits), l (an integer of 64 bits, as text), f (float), s (text), b (boolean) and o (object). A capital stands for a
# list, and a ? allows null. Each encoder's fields are the arguments of the function of that name.
_LAYOUTS = {
    "study": "format:i:1:1 study:s key:l questions:O closes:i?:0:1099511627775",
    "survey": "format:i:1:1 survey:s key:l questions:O? every:i:1:1099511627775 turns:i:1:16777216 "
    "cycle:i:1:16777216 first:i:0:1099511627775",
    "question": "name:s columns:S group:s? space:o channel:o",
    "categories": "listed:i:1:1048576 other:b labels:S?",
    "referenced": "categories:o cuts:I",
    "crossed": "first:o second:o",
    "numbers": "low:f high:f",
    "strings": "length:i:1:256",
    "identity": "size:i",
    "linear_hash": "size:i bits:i:1:21 stride:i:1:2097151",
    "partition": "size:i symbols:i:1:1048577 slots:i:1:8388616 seed:l",
    "blocks": "size:i length:i:1:1048577",
    "cells": "cells:i:2:4294967295 strata:i:0:256 origin:f last:i:1:4294967295 widths:F",
    "shifted_bins": "bins:i:2:16777216 shifts:i:1:16777216 knots:F ranks:I:0:16777216",
    "prefix": "length:i widths:I degree:i:1:20 bits:i:1:20 seed:l",
    "or_missing": "inner:o extra:b cuts:I among:i period:i:0:1024",
}
_TYPES = {"i": int, "l": str, "f": float, "s": str, "b": bool, "o": dict}


def _field(given: "Json", layout: str) -> "Any":
    name, kind, least, most = (layout + ":0:4294967295").split(":")[:4]
    value, letter = given.get(name, ()), kind[0].lower()
    if value is None and "?" in kind:
        return None
    _check(kind.islower() or type(value) is list, name)
    for entry in [value] if kind.islower() else value:
        _check(type(entry) is _TYPES[letter] or (entry is None and kind == "O?"), name)
        _check(letter != "i" or int(least) <= entry <= int(most), name)
        _check(letter != "f" or abs(entry) < 1e150, name)
        _check(letter != "l" or (len(entry) <= 20 and entry.isdigit() and int(entry) < 2**64), name)
    return int(value) if letter == "l" else value


def _fields(given: "Any", kind: str) -> "Any":
    layouts = _LAYOUTS.get(kind, "").split()
    _check(layouts and type(given) is dict and len(given) == len(layouts), "a field of " + kind)
    return [_field(given, layout) for layout in layouts]


def _only(given: "Json", name: str) -> "Any":
    # The kind of a space or an encoder, and its fields.
    _check(len(given) == 1, name)
    kind = min(given)
    return kind, _fields(given[kind], kind)


def _size(listed: int, other: bool, labels: "Any", cuts: "Any" = None) -> int:
    _check(labels is None or len(labels) == listed, "labels")
    _check(not cuts or (len(cuts) == listed + other - 1 and cuts == sorted(cuts)), "cuts")
    return listed + other


def _encoder(given: "Json", reads: str, size: int, seed: "Any") -> "Encoder":
    # `reads` names the encoders that fit the space. Those of categories and strings start with its size.
    kind, fields = _only(given, "encoder")
    _check(kind in reads.split() and size in (0, fields[0]), "encoder")
    if kind == "or_missing":
        fields[0] = _encoder(fields[0], "cells shifted_bins", 0, None)
    if kind == "prefix" and seed is not None:
        fields[-1] = seed
    encoder: Encoder = globals()[kind](*fields)
    return encoder


class Question:
    # `loss` is its epsilon in billionths, or None if it has no privacy. `seed` replaces that of a prefix.

    def __init__(self, given: "Json", seed: "Any" = None) -> None:
        self.name, self.columns, self.group, space, channel = _fields(given, "question")
        kind, space = _only(space, "space")
        self._fit: Any = category
        reads, spaces = "identity linear_hash partition blocks", [space]
        if kind == "numbers":
            low, high = space
            _check(low < low + (high - low) / 128 < high, "the range")  # A board's floats may be too coarse for it.
            self._fit, reads, size = number, "cells shifted_bins or_missing", 0
        elif kind == "strings":
            self._fit, reads, size = string, "prefix", space[0]
        else:
            if kind == "crossed":
                spaces = [_fields(space[0], "categories"), _fields(space[1], "categories")]
            elif kind == "referenced":
                space[:1] = _fields(space[0], "categories")
            else:
                _check(kind == "categories", "space")
            size = _size(*spaces[0]) * (_size(*spaces[1]) if kind == "crossed" else 1)
        _check(len(self.columns) == len(spaces) and size <= 2**20 + 1, "columns")
        width, threshold, channel = _field(channel, "width:i"), _field(channel, "threshold:l"), dict(channel)
        del channel["width"], channel["threshold"]
        symbols, slots, encode = encoder = _encoder(channel, reads, size, seed)
        _check(slots <= 2**30 and width in (16, 32, 64) and threshold * max(symbols, 2) <= 1 << width, "channel")
        missing = encode if "or_missing" in channel else or_missing(encoder, False, [], 0, 0)[2]
        self._spaces, self._encoders, self._noise = spaces, (encode, missing), (symbols, width, threshold)
        self.slots, self.bits = slots, _bit_length(symbols - 1)
        self.loss = symbols - 1 and loss_of((1 << width) - (symbols - 1) * threshold, threshold) if threshold else None

    def answer(self, values: "Any", slot: int, draw: "Draw" = private_draw) -> int:
        # The noisy symbol for these raw values, one for each column.
        symbols, width, threshold = self._noise
        try:
            value = None
            for place, space in enumerate(self._spaces):
                fitted = self._fit(_plain(values[place]), *space)
                value = value * _size(*space) + fitted if place else fitted  # type: ignore[operator]
            if value is None and not threshold:
                return symbols
            own = self._encoders[value is None](value, slot, draw)
        except Exception:
            own = 0  # A card that failed on some values alone would reveal them.
        return respond(own, symbols, width, threshold, draw)

    def body(self, symbol: int, group: "Any") -> bytes:
        name = (text_of(_plain(group))[:256] or "(none)").encode("utf-8", "replace") if self.group else b""
        size = (max(self.bits, _bit_length(symbol | 1)) + 7) // 8
        return symbol.to_bytes(size, "big") + name + b"\xff" * (-len(name) % 16)


class Card:
    # It raises ValueError for anything but a sound card. A study has `every` 0, and only period 0.

    def __init__(self, text: str) -> None:
        _check(len(text) <= 2**18, "its length")
        given, self.digest = json.loads(text), _hash(text)
        kind = "survey" if type(given) is dict and "survey" in given else "study"
        _, name, self._key, questions, *terms = _fields(given, kind)
        self.closes, self.every, self._turns, self._cycle, self.first = (
            terms + [0, 1, 1, 0] if kind == "study" else [None] + terms
        )
        _check(questions and len(questions) <= (256 if self.every else 1) and self._turns <= self._cycle, kind)
        for entry in questions:
            if entry is not None:
                Question(entry)
        self._questions, self.mark = questions, _hash(kind + name)[:8].hex()

    def periods_to_turn(self, period: int, number: int) -> int:
        turns, cycle = self._turns, self._cycle
        progress: int = (period + coin(coin(self._key, 0), number)) * turns % cycle
        return 0 if progress < turns else -((progress - cycle) // turns)

    def asked(self, period: int, number: int) -> "Any":
        # The device's question in this period and its slot, or None.
        key, questions = self._key, self._questions
        entry = questions[coin(coin(key, 1 + period), number) % len(questions)]
        if entry is None or self.periods_to_turn(period, number):
            return None
        seed = _short_hash("%d %d %s" % (key, period, entry["name"]))
        question = Question(entry, coin(_short_hash("coins %d" % seed), 1) if self.every else None)
        return question, slot_of(number, question.slots, coin(key, 2**41 + period), question.slots, 1)


# Sealing. A *context* is a card's digest and the period. No state enters a nonce, so no restore can repeat one.


def _xor(one: "Any", two: "Any") -> bytes:
    return bytes(one[place] ^ two[place] for place in range(len(one)))


def _double(byte: int) -> int:
    return min(2 * byte, 2 * byte ^ 0x11B)


def own_aes(key: bytes) -> "Any":
    # The forward block function of AES-128 (FIPS 197), which CPython lacks. It does not take constant time.
    box, power, inverse = bytearray(b"\x63" * 256), 1, 1
    for _ in range(255):  # The powers of 3 are the whole field, and those of 0xF6 are their inverses.
        spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4
        box[power] ^= (spread ^ spread >> 8) & 255
        power ^= _double(power)
        for shift in 1, 2, 4:
            inverse ^= inverse << shift & 255
        inverse ^= 9 * (inverse >> 7)
    keys, constant = bytearray(key), 1
    for place in range(16, 176):
        byte = box[keys[place - 3 - 4 * (place % 4 == 3)]] if place % 16 < 4 else keys[-4]
        if place % 16 == 0:
            byte, constant = byte ^ constant, _double(constant)
        keys.append(byte ^ keys[-16])

    def encrypt(block: "Any") -> bytes:
        for start in range(0, 160, 16):
            state, block = _xor(block, keys[start:]), []
            for place in range(16):
                a, b, c, d = (box[state[(place // 4 * 4 + (place + row) % 4) * 5 % 16]] for row in range(4))
                block.append(_double(a ^ b) ^ b ^ c ^ d if start < 144 else a)
        return _xor(block, keys[160:])

    return encrypt


def ccm(key: bytes, nonce: bytes, message: bytes, associated: bytes) -> bytes:
    # RFC 3610, with a nonce of 13 bytes, a tag of 8, and under 256 associated bytes. It gives ciphertext and tag.
    try:
        encrypt = __import__("cryptolib").aes(key, 1).encrypt
    except ImportError:
        encrypt = own_aes(key)
    data, mac, stream = (b"\x59" if associated else b"\x19") + nonce + len(message).to_bytes(2, "big"), bytes(16), b""
    for part in associated and bytes((0, len(associated))) + associated, message:
        data += part + bytes(-len(part) % 16)
    for start in range(0, len(data), 16):
        mac = encrypt(_xor(mac, data[start:]))
        stream += encrypt(b"\1" + nonce + bytes((0, start // 16)))
    return _xor(message, stream[16:]) + _xor(mac[:8], stream)


def seal(key: bytes, context: bytes, number: int, body: bytes) -> bytes:
    header = number.to_bytes(4, "big") + bytes((context[0], (context[1] + context[-1]) % 256))
    tag = ccm(key, _hash(context + b"\1" + header + body)[:13], body, header)[-8:]
    return header + ccm(key, _hash(context + b"\2" + tag)[:13], body, b"")[:-8] + tag


def is_receipt(key: bytes, context: bytes, packet: bytes, receipt: bytes) -> bool:
    clear = receipt[:7]
    if len(receipt) != 15 or clear[:6] != packet[:6] or clear[6] > EARLY:
        return False
    return not sum(_xor(ccm(key, _hash(context + b"\3" + clear + packet)[:13], b"", clear), receipt[7:]))


# The ledger is one JSON object, which processes and threads change atomically. It has no lock, so that a crash can
# leave none held. Version N is the file `ledger-N/state`. A writer fills a draft folder, and renames it to the next
# version. No system renames a folder onto one that holds a file, so of two writers just one wins, and the other starts
# again. A power cut leaves the old version or the new one, whole. Older versions and their drafts are then removed.


def _sync(path: str, mode: int = 0) -> None:
    # On a board, flushing a file does this work. Windows cannot open a folder, and syncs names along with a file.
    if not _BOARD and (mode or os.name != "nt"):
        descriptor = os.open(path, mode)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        if not _BOARD:
            os.fsync(file.fileno())


def _discard(folder: str) -> None:
    try:
        for name in os.listdir(folder):
            os.remove(folder + "/" + name)
        os.rmdir(folder)
    except OSError:
        pass  # Another process is at it too, or has the file open. The next change tries again.


def _newest(folder: str, prune: int = 0) -> int:
    # With `prune`, it removes the versions before that one, and all drafts up to it.
    newest = 0
    for name in os.listdir(folder):
        found = re.match(r"ledger-(\d+)(\.|$)", name)
        if found:
            version, draft = int(found.group(1)), "." in name
            newest = max(newest, 0 if draft else version)
            if version < prune + draft:
                _discard(folder + "/" + name)
    return newest


def ledger(folder: str) -> "Edits":
    # Change the state in the body of `for state in ledger(folder)`. When the loop ends, the change is on disk.
    # The body runs again after a clash with another writer, and must not then do its work twice.
    while True:
        version = _newest(folder)
        path = "%s/ledger-%d" % (folder, version + 1)
        draft = "%s.%d" % (path, private_draw(64))
        state = {"format": 1, "budget": 8 * UNITS, "per": 0, "latest": _EARLIEST, "charges": []}
        try:
            if version:
                with open("%s/ledger-%d/state" % (folder, version), "rb") as file:
                    check, text = file.read(32), file.read()
                state = json.loads(text) if check == _hash(text) else {}
                if state.get("format") != 1:  # To start afresh would renew the budget.
                    raise OSError("the ledger in " + folder + " is damaged, or from a later version")
            check = _hash(json.dumps(state))
            yield state
            text = json.dumps(state).encode()
            if _hash(text) != check:
                os.mkdir(draft)
                _write(draft + "/state", _hash(text) + text)
                _sync(draft)
                os.rename(draft, path)
                version += 1
                _sync(path + "/state", 2)
            _sync(folder)  # Also with no change, since the last writer may not have got so far.
        except OSError:
            _discard(draft)
            if _newest(folder) == version:
                raise
            continue
        if _newest(folder, version) == version:  # Otherwise a slow writer may have won a version long gone.
            return


def _counts(state: "Json", date: "Any", now: int) -> bool:
    # A charge under a clock that was unset, or had gone back, has no date until the clock catches up.
    return not state["per"] or date is None or date >= now - state["per"]


def _left(state: "Json", now: int) -> int:
    left: int = state["budget"]
    for date, loss in state["charges"]:
        left -= loss * _counts(state, date, now)
    return left


def _charge(state: "Json", loss: int, now: int) -> None:
    charges = state["charges"]
    if loss:
        charges.append([None, loss])
    for charge in charges:
        if charge[0] is None and now >= state["latest"]:
            charge[0] = state["latest"] = now
    # Old charges merge under the later date, so the ledger stays small, and nothing can lapse too soon.
    while len(charges) > 64 or (len(charges) > 8 and not (state["per"] and _counts(state, charges[1][0], now))):
        charges[1][1] += charges[0][1]
        del charges[0]


# The network. A deadline is a time in nanoseconds, by `_ticks`.


def _wait(deadline: int) -> float:
    seconds = (deadline - _ticks()) / 1e9
    if seconds < 0.001:
        raise OSError("timed out")
    return seconds


def _share(deadline: int, parts: int) -> int:
    return deadline - (deadline - _ticks()) * (parts - 1) // parts


def _talk(config: "Json", carrier: str, request: bytes, deadline: int) -> "Any":
    # Send to each address of the referee's until one replies: with a datagram, or with a stream to its end.
    import socket

    stream, url = carrier == "http", config[carrier]
    secure = stream and not url.startswith("http:")
    host = url.split("//")[-1].split("/")[0]
    host, _, port = (host if re.search(r":\d+$", host) else host + (":443" if secure else ":80")).rpartition(":")
    host, kind, found = host.strip("[]"), socket.SOCK_STREAM if stream else socket.SOCK_DGRAM, []
    failure = OSError("cannot find " + host)

    def look_up() -> None:
        try:
            found.extend(socket.getaddrinfo(host, int(port), 0, kind))
        except (OSError, ValueError):
            return

    if _BOARD:
        look_up()
    else:  # A look-up has no timeout of its own.
        thread = __import__("threading").Thread(target=look_up, daemon=True)
        thread.start()
        thread.join(_wait(deadline))
    for place, entry in enumerate(found):
        link: Any = None
        try:
            own = _share(deadline, len(found) - place)
            link = socket.socket(entry[0], kind)
            link.settimeout(_wait(own))
            link.connect(entry[-1])
            link.settimeout(0 if _BOARD else _wait(deadline))
            if secure:
                link = _secured(link, config.get("certificate"), config.get("server_name") or host)
            return _exchange(link, request, stream, deadline if stream else own)
        except OSError as error:
            failure = error
        finally:
            if link:
                link.close()
    raise failure


def _secured(link: "Any", certificate: "Any", name: str) -> "Any":
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode = ssl.CERT_REQUIRED
    if certificate:
        context.load_verify_locations(cadata=certificate)
    elif not _BOARD:
        context.load_default_certs()
    return context.wrap_socket(link, server_hostname=name, do_handshake_on_connect=False)


def _exchange(link: "Any", request: bytes, stream: bool, deadline: int) -> "Any":
    reply = b""
    while True:
        seconds = _wait(deadline)
        if _BOARD:  # Its socket does not block, and gives None where it would.
            done = link.write(request) if request else link.read(512 if stream else 15)
        else:
            link.settimeout(seconds)
            done = link.send(request) if request else link.recv(2**16)
        if done is None:
            time.sleep(0.005)
        elif request:
            request = request[done:]
        else:
            reply += done
            _check(len(reply) < 2**22, "the reply")
            if not (done and stream):
                return reply


def _http(config: "Json", call: str, headers: str, body: bytes, deadline: int) -> "Any":
    # The status and the body. HTTP/1.0 spares us chunks.
    host, _, base = (config["http"].split("//")[-1].rstrip("/") + "/v1/" + call).partition("/")
    head = "%s /%s HTTP/1.0\r\nHost: %s\r\nContent-Length: %d\r\n%s\r\n"
    head %= "POST" if body else "GET", base, host, len(body), headers
    reply, _, body = _talk(config, "http", head.encode() + body, deadline).partition(b"\r\n\r\n")
    length = re.search(rb"\ncontent-length: *(\d+)", reply.lower())
    _check(reply[:5] == b"HTTP/" and (not length or int(length.group(1)) == len(body)), "the reply")
    return int(reply[9:12]), body


def _expect_success(status: int, body: bytes) -> None:
    if status not in (200, 304):
        raise OSError("the referee says %d: %s" % (status, repr(body[:200].strip())[1:]))


# The device


def _names(given: "Any") -> "Json":
    return {_name_key(name): name for name in ([given] if isinstance(given, str) else given)}


def _system_clock() -> float:
    return time.time() + 946684800 * (time.gmtime(0)[0] == 2000)  # Some boards count from 2000.


def _identity(given: "Any") -> "Json":
    _check(type(given) is dict and len(bytes.fromhex(_field(given, "key:s"))) == 16, "key")
    return {"number": _field(given, "number:i"), "key": given["key"]}


class Device:
    """One person's device. `file` is a provisioned file or an invite.json, and `state` a folder for its ledger."""

    # It spends at most `budget` of epsilon in its life or, with `per`, in any stretch that long, such as "28d". The
    # ledger keeps both, and a new one has 8 for life. It answers about the `columns` that it offers, or else about any.
    # A column with no recorded value is answered as missing, since silence would reveal that there is none.
    #
    # It sends a group in the clear only if the column is in `public`, and answers with no privacy only if
    # `allow_exact`. It refuses an answer of more than `max_bits`. With `via` as "udp" or "http" it sends by that alone,
    # and a provisioned device with "udp" never asks for new cards. `clock` gives the seconds since 1970.
    #
    # `refusals` says why the latest look at the cards declined any, and `error` why the latest flush fell short.

    def __init__(
        self,
        file: object,
        state: object,
        budget: "Any" = None,
        per: "Any" = None,
        *,
        columns: "Any" = None,
        public: "Any" = (),
        allow_exact: bool = False,
        max_bits: int = 64,
        via: "Any" = None,
        clock: "Any" = _system_clock,
    ) -> None:
        _check(budget is None or (type(budget) in (int, float) and 0 <= budget <= UNITS), "budget")
        span = re.match(r" *([1-9]\d*) ?([smhd]) *$", str(per))
        _check(span or per is None, "per, as in 90s, 15m, 6h or 28d,")
        _check(type(allow_exact) is bool and type(max_bits) is int, "allow_exact or max_bits")  # "false" would consent.
        self._policy = None if columns is None else _names(columns), _names(public), allow_exact, max_bits
        folder = str(state)
        if not _BOARD:
            file, folder = os.path.expanduser(str(file)), os.path.abspath(os.path.expanduser(folder))
        with open(str(file), "rb") as opened:
            try:
                config = json.loads(opened.read())
                _check(type(config) is dict and config.get("format") == 1, "format")
                token = config.get("token")
                name = _field(config, "referee:s") + ("" if token else _identity(config)["key"])
                _check(not token or config.get("http"), "http, by which an invite enrols,")
                _check(via is None or (via in ("udp", "http") and config.get(via)), "via")
            except ValueError as error:
                raise ValueError("cannot use %s as a device's JSON file or invite: %s" % (file, error)) from None
        if via == "http" or (via and not token):
            config["udp" if via == "http" else "http"] = None
        self._config, self._token, self._folder, self._via, self._clock = config, token, folder, via, clock
        self._name, self._invite = _hash(name)[:8].hex(), _hash(token or name)[:8].hex()
        self._values: Json = {}
        self.refusals: Any = []
        self.error = ""
        try:
            os.mkdir(folder) if _BOARD else os.makedirs(folder, 0o700)
        except OSError:
            if not _BOARD and not os.path.isdir(folder):
                raise
        for terms in ledger(folder):
            if budget is not None:
                terms["budget"], terms["per"] = int(budget) * UNITS + int(budget % 1 * UNITS + 0.001), 0
            if span:
                terms["per"] = int(span.group(1)) * (1, 60, 3600, 86400)["smhd".find(span.group(2))]
            if not token:
                self._home(terms)["number"] = config["number"]

    def record(_self, *tables: "Json", **values: object) -> None:  # A column may be called "self".
        """Keep the newest values, in memory. None withdraws one."""
        for table in tables + (values,):
            if isinstance(table, dict):
                _self._values.update(table)

    def flush(self, timeout: float = 2) -> bool:
        """Fetch the cards, answer what is due, and send. True once all is acknowledged."""
        config, deadline, pause, self.error = self._config, _ticks() + int(min(timeout, 1e6) * 1e9), 250000000, ""
        try:
            if self._stopped(self._state()):
                return True
            # UDP may work where HTTP does not, so it is left half the time.
            fresh = config.get("http") and self._refresh(_share(deadline, 2 if config.get("udp") else 1))
            waiting = self.packets()
            if waiting and not (config.get("udp") or config.get("http")):
                raise OSError("the device's file has neither http nor udp, so carry packets() yourself")
            while waiting and _ticks() < deadline:
                resend = min(deadline, _ticks() + pause * (384 + private_draw(8)) // 512)
                self._send(resend, pause, deadline)
                waiting, pause = self._waiting(), min(2 * pause, 30 * UNITS)
                if waiting:
                    time.sleep(max(0, resend - _ticks()) / 1e9)
            if waiting and fresh:  # Those whose card has gone have had one more try.
                held = [card.mark for card in self._cards()]
                for state in ledger(self._folder):
                    self._keep_waiting(state, lambda entry: entry[2] in held)
        except (OSError, ValueError) as error:
            self.error = str(error)
            return False
        if waiting:
            self.error = self.error or "no receipt came in time"
        return not waiting and bool(fresh or not self._token)

    def packets(self) -> "Any":
        """Answer what is due, with no network. It gives the list of unacknowledged packets."""
        now = self._clock()
        for state in ledger(self._folder):
            home, self.refusals = self._home(state), []
            _charge(state, 0, int(now))
            self._keep_waiting(state, lambda entry: not entry[3] or now < entry[3])
            if "number" in home and not self._stopped(state):
                self._answer_due(state, home, now)
        return self._waiting()

    def acknowledge(self, receipt: bytes) -> "Any":
        """Take a receipt. It gives the verdict, or None if it is for no waiting packet."""
        receipt, verdict = bytes(receipt), None
        for state in ledger(self._folder):
            home = self._home(state)
            for entry in home["waiting"][:]:
                if is_receipt(self._key(home), bytes.fromhex(entry[1]), bytes.fromhex(entry[0]), receipt):
                    verdict = receipt[6]
                    if verdict != EARLY:
                        home["waiting"].remove(entry)
            if verdict == REVOKED:
                home["revoked"], home["waiting"] = self._invite, []
        return verdict

    @property
    def left(self) -> float:
        """The epsilon that the device may still spend now."""
        return max(0, _left(self._state(), int(self._clock()))) / UNITS

    @property
    def next_turn(self) -> "Any":
        """The seconds until a later period gives the device a turn in a survey, or None."""
        now, number, waits = self._clock(), self._home(self._state()).get("number"), []
        for card in self._cards():
            if card.every and number and now >= _EARLIEST:
                period = max(int(now) // card.every + 1, card.first)
                waits.append((period + card.periods_to_turn(period, number)) * card.every - now)
        return min(waits) if waits else None

    def opt_out(self, out: bool = True) -> None:
        """Send nothing more from this folder, until `opt_out(False)`. Waiting packets are dropped."""
        for state in ledger(self._folder):
            state["out"] = bool(out)
            for home in state.get("homes", {}).values():
                home["waiting"] *= not out

    def _state(self) -> "Json":
        return next(ledger(self._folder))

    def _home(self, state: "Json") -> "Any":
        # What the ledger holds for this referee and device. `answered` has [mark, end of period] for each study and
        # survey, and `waiting` has [packet, context, mark, when to give it up].
        return state.setdefault("homes", {}).setdefault(self._name, {"answered": [], "waiting": []})

    def _key(self, home: "Json") -> bytes:
        return bytes.fromhex((home if self._token else self._config)["key"])

    def _stopped(self, state: "Json") -> bool:
        return bool(state.get("out") or self._home(state).get("revoked") == self._invite)

    def _waiting(self) -> "Any":
        return [bytes.fromhex(entry[0]) for entry in self._home(self._state())["waiting"]]

    def _keep_waiting(self, state: "Json", wanted: "Any") -> None:
        waiting = self._home(state)["waiting"]
        waiting[:] = list(filter(wanted, waiting))

    def _lines(self) -> "Any":
        # The text of each card: as last fetched, or else as provisioned.
        try:
            with open(self._folder + "/cards-" + self._name, "rb") as file:
                return file.read().decode().split("\n")[:-1]
        except (OSError, ValueError):
            return self._config.get("cards") or []

    def _cards(self) -> "Any":
        for text in self._lines():
            try:
                yield Card(text)
            except Exception as error:
                self.refusals.append("a card is refused: " + (str(error) or repr(error)))

    def _answer_due(self, state: "Json", home: "Json", now: float) -> None:
        (columns, public, _, _), number, answered = self._policy, home["number"], home["answered"]
        due: Json = {}
        for card in self._cards():
            every = card.every
            period = every and max(0, int(now)) // every
            due.setdefault(card.mark, None)
            if period >= card.first:  # Of several cards of one survey, the last counts.
                end = (period + 1) * every or card.closes
                in_time = end is None or (now >= _EARLIEST and end - now > min(10, every / 10 or 10))
                asked = in_time and card.asked(period, number)
                due[card.mark] = asked and asked + (card.digest + period.to_bytes(8, "big"), every, end)
        for mark, asked in due.items():
            if not asked:
                continue
            question, slot, context, every, end = asked
            last = dict(answered).get(mark, 0)
            # No period before the last one answered is ever answered, whatever the clock says.
            if last is None or (last and end - every < last) or self._refuses(question, _left(state, int(now))):
                continue
            values = [self._value(name, columns) for name in question.columns]
            body = question.body(question.answer(values, slot), question.group and self._value(question.group, public))
            packet = seal(self._key(home), context, number, body)
            home["waiting"].append([packet.hex(), context.hex(), mark, end and end + every])
            _charge(state, question.loss, int(now))
            for place, entry in enumerate(answered[::-1]):
                if entry[0] == mark or (place >= 32 and entry[0] not in due):
                    answered.remove(entry)
            answered.append([mark, end if every else None])

    def _refuses(self, question: Question, left: int) -> bool:
        (columns, public, allow_exact, max_bits), loss = self._policy, question.loss
        if columns is not None and set(_names(question.columns)) - set(columns):
            reason = "a column that is not in `columns`"
        elif question.group and _name_key(question.group) not in public:
            reason = "a column in the clear that is not in `public`"
        elif question.bits > max_bits:
            reason = "more than `max_bits`"
        elif loss is None and not allow_exact:
            reason = "an answer with no privacy, which needs `allow_exact`"
        elif loss and loss > min(left, 20 * UNITS):
            reason = "more epsilon than is left of the budget, or than 20"
        else:
            return False
        self.refusals.append("%r asks for %s" % (question.name, reason))
        return True

    def _value(self, name: str, owners: "Any") -> object:
        # The owner's spelling of a name goes first, so that consent for `x` never gives away `X`.
        values = dict(self._values)
        names = list(values)
        place = _find(owners[_name_key(name)] if owners else name, names, _name_key)
        return values[names[place]] if place >= 0 else None

    def _refresh(self, deadline: int, again: bool = True) -> bool:
        # Whether the cards at hand are now the referee's.
        config, token, path = self._config, self._token, self._folder + "/cards-" + self._name
        try:
            for state in ledger(self._folder):
                home = self._home(state)
                if token and "credential" not in home:
                    home["credential"] = os.urandom(16).hex()
            if "number" not in home:
                body = json.dumps({"credential": home["credential"]}).encode()
                status, body = _http(config, "enrol", "Authorization: Bearer %s\r\n" % token, body, deadline)
                _expect_success(status, body)
                for state in ledger(self._folder):
                    home = self._home(state)
                    home.update(_identity(json.loads(body)), invite=self._invite)
            headers = 'Authorization: Bearer %d.%s\r\nIf-None-Match: "%s"\r\n'
            held = _hash("\n".join(self._lines() + [""]))[:8].hex()
            headers %= home["number"], _hash(b"cards" + self._key(home))[:16].hex(), held
            status, body = _http(config, "cards", headers, b"", deadline)
            # The referee was restored from before we enrolled, or the owner has replaced a revoked invite.
            if token and again and (status == 401 or (status == 403 and home["invite"] != self._invite)):
                for state in ledger(self._folder):
                    if self._home(state).get("key") == home["key"]:
                        state["homes"][self._name] = {"answered": self._home(state)["answered"], "waiting": []}
                return self._refresh(deadline, False)
            if status in (200, 401, 403):
                _write(path + ".new", body * (status == 200))
                getattr(os, "replace", os.rename)(path + ".new", path)
            _expect_success(status, body)
        except (OSError, ValueError, MemoryError) as error:
            self.error = "cannot fetch the cards: %s" % error
            return False
        return True

    def _send(self, resend: int, pause: int, deadline: int) -> None:
        # One try for each waiting packet by UDP, and then for the rest by HTTP.
        config = self._config
        for packet in self._waiting() if config.get("udp") else ():
            try:
                self.acknowledge(_talk(config, "udp", packet, min(deadline, max(resend, _ticks() + pause // 2))))
            except (OSError, ValueError) as error:
                self.error = "cannot send by UDP: %s" % error
        body = b"".join([len(packet).to_bytes(2, "big") + packet for packet in self._waiting()])
        try:
            if body and config.get("http") and self._via != "udp":
                status, body = _http(config, "packets", "", body, _share(deadline, 2 if config.get("udp") else 1))
                _expect_success(status, body)
                while body:
                    end = 2 + int.from_bytes(body[:2], "big")
                    self.acknowledge(body[2:end])
                    body = body[end:]
        except (OSError, ValueError) as error:
            self.error = "cannot send by HTTP: %s" % error
