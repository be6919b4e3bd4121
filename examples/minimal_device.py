"""A device written from docs/wire.md, with only the generated stubs, gRPC and the standard library.

    python examples/minimal_device.py invite.toml state.json colour=red height=1.8

It answers the studies that are open, and leaves. If the connection breaks, run it again with the same state file,
and never twice at once. An empty value, as in `height=`, is missing, and takes part like any other.
It is a model for ports: `fewbits device` also bounds the work that a prompt can ask for.
"""

import json
import math
import os
import queue
import re
import secrets
import struct
import sys
import tomllib
import unicodedata
from hashlib import sha256
from pathlib import Path

import grpc

from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto import fewbits_pb2_grpc as stubs

BUDGET = 8 * 10**9
POLYNOMIALS = (3, 7, 11, 19, 37, 67, 131, 285, 529, 1033, 2053, 4179, 8219, 16427, 32771, 65581, 131081, 262183)
POLYNOMIALS += (524327, 1048585, 2097157)


def coin(seed, counter):
    state = (seed + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def position(ticket, users, key):
    block, place = divmod(ticket, users)
    low_bits = (users - 1).bit_length() // 2
    high_count = -(-users // 2**low_bits)

    def scramble(half, step):
        mixed = (half ^ coin(key, 4 * block + step)) * 0x9E3779B1 % 2**32
        return (mixed ^ mixed >> 15) * 0x85EBCA6B % 2**32

    while True:
        high, low = divmod(place, 2**low_bits)
        for step in 0, 2:
            low ^= scramble(high, step) >> (32 - low_bits)
            high = (high + ((scramble(low, step + 1) >> 16) * high_count >> 16)) % high_count
        if (place := high << low_bits | low) < users:
            return place


def slot_of(ticket, users, key, slots, round_number):
    return (position(ticket, users, key) + coin(key, 2**40 + round_number)) % slots


def pack(symbols, bits):
    flags = [symbol >> bit & 1 for bit in range(bits) for symbol in symbols]
    return sum(flag << place for place, flag in enumerate(flags)).to_bytes((len(flags) + 7) // 8, "little")


def entries(array):
    return [entry for (entry,) in struct.iter_unpack("<" + "BHIQdq"[array.type], array.data)]


def category(space, text, documents, stand_in=None):
    if space.labels:
        labels = list(wire.Labels.FromString(documents[space.labels]).labels)
        alike = [place for place, label in enumerate(labels) if label.casefold() == text.casefold()]
        if text in labels or len(alike) == 1:
            return labels.index(text) if text in labels else alike[0]
    elif (number := re.fullmatch(r"\+?0*([0-9]{1,7})(\.0*)?", text)) and int(number[1]) < space.listed:
        return int(number[1])
    return space.listed if space.other else secrets.randbelow(space.listed) if stand_in is None else stand_in


def referenced(space, text, documents):
    cuts, drawn = entries(wire.Array(type="UINT32", data=documents.get(space.cuts))), secrets.randbits(31)
    stand_in = sum(cut <= drawn for cut in cuts) if cuts else secrets.randbelow(space.categories.listed)
    return category(space.categories, text, documents, stand_in) if text else stand_in


def number(space, text):
    try:
        reading = float(text)
    except ValueError:
        reading = math.nan
    return None if math.isnan(reading) else min(max(reading, space.low), space.high)


def fit(space, texts, documents):
    texts = [unicodedata.normalize("NFC", text).strip() for text in texts]
    match space.WhichOneof("kind"):
        case "categories":
            return category(space.categories, texts[0], documents)
        case "referenced":
            return referenced(space.referenced, texts[0], documents)
        case "pairs":
            return [category(space.pairs.first, texts[0], documents), category(space.pairs.second, texts[1], documents)]
        case "crossed":
            first, second = space.crossed.first, space.crossed.second
            row, column = category(first, texts[0], documents), category(second, texts[1], documents)
            return row * (second.listed + second.other) + column
        case "numbers":
            vector, radius = [number(space.numbers, text) for text in texts], space.numbers.radius
            if None in vector:
                return [None] * len(vector)
            length = math.hypot(*vector)
            return [entry * radius / length for entry in vector] if length > radius * (1 + 1e-6) > 0 else vector
        case "strings":
            text, length = texts[0].encode(errors="replace"), space.strings.length
            return list(text.ljust(length, b"\xff") if 0 < len(text) <= length else b"\xfe" * length)


# An encoder's function takes its message, and returns its symbols, its slots, and a function of value, slot and draw.
# `draw(bits)` is a private uniform integer.


def identity(spec):
    return spec.size, 1, lambda value, slot, draw: value


def linear_hash(spec):
    degree = max(1, (spec.size - 1).bit_length())

    def power(exponent):
        """z^exponent modulo the polynomial. Squaring a polynomial over bits spreads them out."""
        vector = 1
        for digit in f"{exponent:b}":
            vector = int(f"{vector:b}", 4) << int(digit)
            while vector >> degree:
                vector ^= POLYNOMIALS[degree - 1] << (vector.bit_length() - 1 - degree)
        return vector

    def encode(value, slot, draw):
        return sum((power(slot * spec.stride + bit) & value).bit_count() % 2 << bit for bit in range(spec.bits))

    return 2**spec.bits, 2**degree - 1, encode


def tiered_hash(spec):
    symbols, slots, hashed = linear_hash(spec)
    leaders, apart = set(entries(spec.leaders)), 2**spec.leader_bits

    def encode(value, slot, draw):
        symbol = hashed(value, slot, draw)
        return symbols + symbol % apart if value in leaders else symbol

    return symbols + apart, slots, encode


def partition(spec):
    def encode(value, slot, draw):
        coins = [coin(spec.seed, slot * spec.size + other) for other in range(spec.size)]
        return sum(other < coins[value] for other in coins) % spec.symbols

    return spec.symbols, spec.slots, encode


def blocks(spec):
    leaders, turns = entries(spec.leaders), entries(spec.turns) or [1]
    turns += turns[-1:] * (-(-spec.size // spec.length) - len(turns))
    schedule = [block for block, count in enumerate(turns) for _ in range(count)]

    def encode(value, slot, draw):
        place = leaders.index(value) if value in leaders else value + sum(leader > value for leader in leaders)
        return place % spec.length if place // spec.length == schedule[slot] else spec.length

    return spec.length + 1, len(schedule), encode


def leaky_query(spec):
    half = partition(wire.Partition(size=spec.size, symbols=2, seed=spec.seed))[2]

    def encode(value, slot, draw):
        inside = half(value, slot, draw) if spec.halves else int.from_bytes(spec.members.data, "little") >> value & 1
        return value if draw(32) < spec.threshold else spec.size + inside

    return spec.size + 2, spec.halves or 1, encode


def pair_hash(spec):
    def side(size, symbols, seed):
        if symbols == size:
            return identity(wire.Identity(size=size))
        if spec.partitions:
            return partition(wire.Partition(size=size, symbols=symbols, slots=spec.partitions, seed=seed))
        slots = 2 ** max(1, (size - 1).bit_length()) - 1
        apart = math.ceil(slots * (3 - math.sqrt(5)) / 2)
        while math.gcd(apart, slots) > 1:
            apart += 1
        return linear_hash(wire.LinearHash(size=size, bits=symbols.bit_length() - 1, stride=pow(apart, -1, slots) or 1))

    _, first_slots, first = side(spec.first_size, spec.first_symbols, coin(spec.seed, 0))
    _, second_slots, second = side(spec.second_size, spec.second_symbols, coin(spec.seed, 1))
    views = spec.partitions or first_slots * second_slots

    def encode(value, slot, draw):
        view = slot // 4 if spec.one_bit else slot
        slots = (view, view) if spec.partitions else divmod(view, second_slots)
        one, two = first(value[0], slots[0], draw), second(value[1], slots[1], draw)
        return (one, two, one ^ two, one ^ two)[slot % 4] if spec.one_bit else one * spec.second_symbols + two

    return (2, 4 * views, encode) if spec.one_bit else (spec.first_symbols * spec.second_symbols, views, encode)


def binned(spec):
    symbols, slots, inner = encoder(spec.inner)

    def encode(value, slot, draw):
        share = (min(max(value[0], spec.low), spec.high) - spec.low) / (spec.high - spec.low)
        return inner(min(int(share * spec.bins), spec.bins - 1), slot, draw)

    return symbols, slots, encode


def shifted_bins(spec):
    knots, ranks = entries(spec.knots), entries(spec.ranks)

    def encode(value, slot, draw):
        place = min(max(value[0], knots[0]), knots[-1])
        piece = sum(knot < place for knot in knots[1:-1])
        share = (place - knots[piece]) / (knots[piece + 1] - knots[piece])
        gap = max(0, ranks[piece] + math.ceil(share * (ranks[piece + 1] - ranks[piece])) - 1)
        return (gap + spec.shifts - 1 - slot) // spec.shifts

    return spec.bins, spec.shifts, encode


def cells(spec):
    columns, base, digits = spec.columns or 1, spec.cells or 2, spec.pack or 1
    origins, widths, features = entries(spec.origins), entries(spec.widths), entries(spec.features)
    questions = max(len(origins), len(widths), len(features)) or spec.blocks or columns

    def feature(value, index):
        if not spec.blocks:
            return value[index]
        ranked = sorted(range(columns), key=lambda entry: coin(spec.seed, 2 * entry))
        return sum(
            value[entry] * (-1) ** (coin(spec.seed, 2 * entry + 1) % 2) for entry in ranked[index :: spec.blocks]
        )

    def answer(value, question, stratum, draw):
        place = feature(value, features[question] if features else question % (spec.blocks or columns))
        place = place - spec.origin - (origins[question] if origins else 0)
        if not (width := widths[question] if widths else spec.width):
            return int(place > 0)
        dither = (stratum + draw(32) / 2**32) / spec.strata if spec.strata else 0
        return int(min(max(place / width + dither, 0), spec.last or base - 1)) % base

    def encode(value, slot, draw):
        asked = [(slot * digits + digit) % questions for digit in range(digits)]
        return sum(answer(value, one, slot // questions, draw) * base**digit for digit, one in enumerate(asked))

    return base**digits, questions * (spec.strata or 1), encode


def argmax(spec):
    normal_seed, start_seed, sign_seed = (coin(spec.seed, index) for index in range(3))
    columns, words = spec.columns, -(-spec.columns // 64)

    def normal(counter):
        drawn = coin(normal_seed, counter)
        return math.sqrt(-2 * math.log(((drawn >> 40) + 1) / 2**24)) * math.cos(math.tau * (drawn % 2**24) / 2**24)

    def encode(value, slot, draw):
        side = 1 if draw(32) / 2**31 - 1 <= math.hypot(*value) / spec.radius else -1
        signed = [
            side * entry * (-1) ** (coin(sign_seed, slot * words + index // 64) >> index % 64 & 1)
            for index, entry in enumerate(value if any(value) else [1, *value[1:]])
        ]

        def nearness(symbol):
            counter = slot * spec.symbols + symbol
            start = counter * columns
            if spec.pool:
                start = symbol * (spec.pool + columns) + coin(start_seed, counter) % spec.pool
            return sum(entry * normal(start + index) for index, entry in enumerate(signed))

        return max(range(spec.symbols), key=nearness)

    return spec.symbols, spec.slots, encode


def prefix(spec):
    widths, listed = entries(spec.widths), entries(spec.listed)
    _, hash_slots, hashed = linear_hash(wire.LinearHash(size=2**spec.degree, bits=spec.bits, stride=1))

    def encode(value, slot, draw):
        width = widths[slot % len(widths)]
        words = [int.from_bytes(value[:width][start : start + 4], "little") for start in range(0, width, 4)]
        mark = coin(spec.seed, width + sum(word * coin(spec.seed, index) for index, word in enumerate(words)))
        base = mark >> (64 - spec.degree)
        if listed:
            base = (listed.index(mark) + 1 if mark in listed else 0) * (256 if width < spec.length else 1)
        if spec.miss and not base:
            return 2**spec.bits
        index = base ^ (value[width] if width < spec.length else 0)
        return hashed(index, (coin(spec.seed, slot) >> 32) % hash_slots, draw)

    return 2**spec.bits + spec.miss, 2**30 // len(widths) * len(widths), encode


def substring(spec):
    return 2**32, 1, lambda value, slot, draw: int.from_bytes([*value[spec.start :], 255, 255, 255][:4], "little")


def or_missing(spec):
    (symbols, slots, inner), cuts, period = encoder(spec.inner), entries(spec.cuts), spec.period
    last = symbols + spec.extra - 1

    def encode(value, slot, draw):
        if spec.inner.HasField("pair_hash"):
            sizes = spec.inner.pair_hash.first_size, spec.inner.pair_hash.second_size
            value = [index if index < size else None for index, size in zip(value, sizes, strict=True)]
        drawn, missing = draw(32), None in value
        own = inner([entry or 0 for entry in value], (slot - slot // period) % slots if period else slot, draw)
        stand_in = sum(cut <= drawn for cut in cuts) if cuts else drawn * (spec.among or symbols) >> 32
        if period and slot % period == period - 1:
            return last * missing
        return own if not missing else last if spec.extra else stand_in

    return last + 1, min(slots * (period or 1), 2**31), encode


KINDS = identity, linear_hash, partition, blocks, leaky_query, pair_hash, binned, cells, argmax, prefix, substring
KINDS += tiered_hash, or_missing, shifted_bins


def encoder(channel):
    kind = channel.WhichOneof("encoder")
    return {function.__name__: function for function in KINDS}[kind](getattr(channel, kind))


def loss_of(likelier, rarer):
    """Epsilon in billionths."""
    if likelier == rarer:
        return 0
    return math.ceil(math.log1p((likelier - rarer) / rarer) * 1e9 + 1e-4) if rarer else math.inf


class Channel:
    def __init__(self, message):
        self.inputs, self.slots, self.encode = encoder(message)
        bare = not message.HasField("or_missing")
        self.encode_missing = or_missing(wire.OrMissing(inner=message))[2] if bare else self.encode
        self.width, self.threshold, self.matrix = message.width or 16, message.threshold, []
        if message.HasField("matrix"):
            members, inputs, symbols = message.matrix.shape
            flat = iter(entries(message.matrix))
            self.matrix = [[[next(flat) for _ in range(symbols)] for _ in range(inputs)] for _ in range(members)]
            self.slots, self.loss = self.slots * members, 0
            for rows in self.matrix:
                weights = [[top - bottom for bottom, top in zip([0, *row], row, strict=False)] for row in rows]
                sound = inputs == self.inputs and min(map(min, weights)) >= 0 and set(map(sum, weights)) == {2**53}
                losses = [loss_of(max(column), min(column)) for column in zip(*weights, strict=True) if sound]
                self.loss = max(self.loss, *losses) if sound else math.inf
        else:
            symbols, likelier = self.inputs, 2**self.width - (self.inputs - 1) * self.threshold
            sound = self.width in (16, 32, 64) and likelier >= self.threshold > 0
            self.loss = (loss_of(likelier, self.threshold) if symbols > 1 else 0) if sound else math.inf
        self.bits = (symbols - 1).bit_length()

    def apply(self, value, slot, draw=secrets.randbits):
        variant, member = divmod(slot, len(self.matrix) or 1)
        try:
            encode = self.encode_missing if isinstance(value, list) and None in value else self.encode
            own = min(encode(value, variant, draw), self.inputs - 1)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            own = 0  # A prompt that failed on some values alone would reveal them.
        if self.matrix:
            drawn = draw(64) >> 11
            return sum(threshold <= drawn for threshold in self.matrix[member][own])
        drawn = draw(self.width) // self.threshold if self.threshold else self.inputs
        return drawn if drawn < self.inputs else own


def answer(state, offer, tickets, prompt, value):
    """The report, which the caller must store before sending. A question is answered and paid for once."""
    name = f"{offer.id} {prompt.round}"
    if name not in state["reports"]:
        channel = Channel(prompt.channel)
        if state["spent"] + channel.loss > BUDGET:
            return wire.Report(round=prompt.round, present=b"\0", budget=b"\1")
        slot = slot_of(tickets.first, tickets.users, tickets.shuffle_key, channel.slots, prompt.round)
        state["spent"] += channel.loss
        state["reports"][name] = pack([channel.apply(value, slot)], channel.bits).hex()
    return wire.Report(round=prompt.round, symbols=bytes.fromhex(state["reports"][name]))


def take_part(offer, values, state, save, send):
    """One study. Each `yield` waits for the referee's next message about it."""
    # The reply follows from which columns are offered, and never from what they hold.
    if not set(offer.columns) <= set(values):
        return send(enrol=wire.Enrol(no_column=1))
    if offer.public_column or not offer.claim.HasField("loss") or not offer.space.WhichOneof("kind"):
        return send(enrol=wire.Enrol(policy=1))
    space, documents = offer.space, {}
    pairs = space.crossed if space.HasField("crossed") else space.pairs
    parts = space.categories, pairs.first, pairs.second, space.referenced.categories
    for digest in {space.referenced.cuts, *(part.labels for part in parts)} - {b""}:
        documents[digest], more = b"", True
        while more:
            send(fetch=wire.Fetch(digest=digest, offset=len(documents[digest])))
            piece = (yield).piece
            documents[digest], more = documents[digest] + piece.data, piece.more
        if sha256(documents[digest]).digest() != digest:
            return send(enrol=wire.Enrol(policy=1))
    send(enrol=wire.Enrol(devices=1))
    tickets = (yield).tickets
    while tickets.count:
        down = yield
        if down.HasField("prompt"):  # A lone device is prompted only when it is a speaker.
            value = fit(space, [values[column] for column in offer.columns], documents)
            report = answer(state, offer, tickets, down.prompt, value)
            save()
            send(report=report)
        elif not offer.blackboard:
            return


def join(invite_file, state_file, values):
    invite, state_file = tomllib.loads(Path(invite_file).read_text("utf-8")), Path(state_file)
    state = {"credential": secrets.token_urlsafe(18), "spent": 0, "reports": {}}
    state = json.loads(state_file.read_text()) if state_file.exists() else state

    def save():
        draft = state_file.with_suffix(".new")
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            print(json.dumps(state), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(state_file)

    save()
    options, outbox = [("grpc.http2.bdp_probe", 0), ("grpc.enable_http_proxy", 0)], queue.SimpleQueue()
    if invite.get("plaintext"):
        link = grpc.insecure_channel(invite["address"], options)
    else:
        trust = grpc.ssl_channel_credentials(invite["certificate"].encode())
        options.append(("grpc.ssl_target_name_override", invite["server_name"]))
        link = grpc.secure_channel(invite["address"], trust, options)
    metadata = [("authorization", f"Bearer {invite['token']}"), ("fewbits-credential", state["credential"])]
    metadata.append(("fewbits-version", "2"))

    def sender(study):
        return lambda **kind: outbox.put(wire.Up(study=study, **kind))

    with link:
        downs = stubs.RefereeStub(link).Join(iter(outbox.get, None), metadata=metadata)
        try:
            parts = dict.fromkeys(next(downs).welcome.studies)
            while parts:
                if (down := next(downs)).study not in parts:
                    continue
                if down.HasField("offer"):
                    parts[down.study] = take_part(down.offer, values, state, save, sender(down.study))
                if down.HasField("ended") or not goes_on(parts[down.study], down):
                    del parts[down.study]
        finally:
            outbox.put(None)
        list(downs)  # The referee ends the stream once it has read all that was sent.
    return state


def goes_on(part, down):
    try:
        part.send(None if down.HasField("offer") else down)
    except StopIteration:
        return False
    return True


if __name__ == "__main__":
    if len(sys.argv) > 3 and sys.argv[1].endswith(".toml"):
        spent = join(*sys.argv[1:3], dict(pair.split("=", 1) for pair in sys.argv[3:]))["spent"]
        print(f"Spent so far: epsilon {spent / 1e9:g} of {BUDGET / 1e9:g}")
    else:
        print(__doc__)
