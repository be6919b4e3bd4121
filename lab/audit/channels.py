"""Measure the privacy of the device's code from the symbols that it sends.

A channel of privacy epsilon has P(E | x) <= e^epsilon P(E | x') for any two values, any set E of symbols
and any slot. The audit looks for the x, x', E and slot that come nearest to breaking that, and then counts
both chances on a fresh sample. Binomial bounds on the two give an interval for the log of their ratio.
That last sample is independent of the search, so the false-alarm rate holds.

All copies of a device use the same slot, so a channel with many slots is measured as precisely as one with few.
One candidate for E is the encoder's symbol for x, where an honest channel reaches its epsilon. Others come from a
first sample, which finds leaks elsewhere. For a matrix, the first candidate is the column with the largest ratio.
An audit can prove a leak. It cannot prove that no other value or slot has one.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from fewbits.lab.audit.holdings import Value
from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.prompts import PAGE, decode_prompt, decode_report, encode_prompt, encode_report
from fewbits.protocols.base.arrays import Array, chunks
from fewbits.protocols.base.columns import Column
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.base.limits import MAX_USERS
from fewbits.protocols.base.randomness import SystemRandomness
from fewbits.protocols.base.roles import Roles
from fewbits.protocols.channels.matrix import Matrix
from fewbits.protocols.channels.or_missing import OrMissing
from fewbits.protocols.channels.prompt import Prompt
from fewbits.protocols.channels.response import UNITS
from fewbits.protocols.protocol import Protocol
from fewbits.protocols.spaces.categories import Categories, Pairs
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.spaces.space import Space
from fewbits.protocols.stats.intervals import clopper_pearson

_SLOTS, _SLOTS_SURVEYED = 4, 1024
_FINALISTS = 4
_HANDICAP = 4.0  # Standard deviations by which a set from the data must beat the encoder's own.


@dataclass(frozen=True)
class Check:
    """One round's channel. `high` is None where the rarer event was never seen, so that there is no upper end."""

    task: str
    protocol: str
    round: int
    symbols: int
    inputs: tuple[Value, Value]
    """The two values that were told apart best. None is a missing value."""
    declared: float
    measured: float
    low: float
    high: float | None
    sizes_differ: bool
    """Whether the length of a report depended on the value, which is a violation by itself."""
    violation: bool


def check_channels(
    rounds: list[tuple[Protocol, Space, Prompt]], messages: int, false_alarm: float, rng: np.random.Generator
) -> list[Check]:
    """The rounds share the messages, and the chance of a false alarm."""
    shares = messages // len(rounds), false_alarm / len(rounds)
    return [check_copies(protocol, Copies(prompt, space, rng), *shares) for protocol, space, prompt in rounds]


class Copies:
    """As many copies of one device as are wanted, which have all heard one serialised prompt."""

    def __init__(self, issued: Prompt, space: Space, rng: np.random.Generator) -> None:
        heard = wire.Prompt.FromString(encode_prompt(issued).SerializeToString())
        self.prompt = decode_prompt(heard, Roles(MAX_USERS, int(rng.integers(1 << 63))), range(1))
        self.values: list[Value] = list(space.worst_cases(rng))
        self.sizes_differ = False
        self._space = space
        self._sizes: dict[int, int] = {}

    @property
    def charge(self) -> int | None:
        """The loss that the device works out for itself."""
        return self.prompt.channel.loss

    def counts(self, value: Value, slot: Array, copies: int) -> Array:
        """How often each symbol was sent, as read back from the serialised reports."""
        channel = self.prompt.channel
        counts = np.zeros(1 << channel.bits, np.uint32)
        for page in chunks(copies, PAGE):
            size = page.stop - page.start
            answers = self.prompt.answer(self._fitted(value, size), np.zeros(size, np.uint32), slot.repeat(size))
            sent = encode_report(self.prompt, 0, answers, None).SerializeToString()
            self.sizes_differ |= self._sizes.setdefault(size, len(sent)) != len(sent)
            symbols, _ = decode_report(wire.Report.FromString(sent), size, channel.bits)
            counts = counts + np.bincount(symbols, minlength=1 << channel.bits).astype(np.uint32)
        return counts

    def revealing_slots(self) -> Iterator[tuple[Array, list[int | None]]]:
        """The slots in which the values differ most, and each value's symbol before the noise, if it has just one."""
        slots = np.unique(self.prompt.slots(np.arange(_SLOTS_SURVEYED, dtype=np.uint32)))
        if isinstance(self.prompt.channel.noise, Matrix):  # It sends no symbol of the encoder's.
            for slot in slots[:_SLOTS, None]:
                yield slot, [None for _ in self.values]
            return
        repeated, encoder = slots.repeat(32), self.prompt.channel.encoder
        if isinstance(self._space, Numbers) and not isinstance(encoder, OrMissing):
            encoder = OrMissing(encoder)  # As the channel does, since no other encoder reads a missing number.
        encoded = np.array(
            [
                encoder.encode(self._fitted(value, len(repeated)), repeated, SystemRandomness(len(repeated)))
                for value in self.values
            ]
        ).reshape(len(self.values), len(slots), -1)
        steady = (encoded == encoded[..., :1]).all(axis=2) & (encoded[..., 0] < self.prompt.channel.symbols)
        own = np.where(steady, encoded[..., 0], None).T.tolist()  # type: ignore[call-overload]
        chosen = heapq.nlargest(_SLOTS, range(len(slots)), key=lambda index: len(set(own[index])))
        if isinstance(encoder, OrMissing):  # A slot that asks only "is it missing?" has few symbols, yet may leak.
            chosen += np.flatnonzero(encoder.asks(slots))[:1].tolist()
        for index in dict.fromkeys(chosen):
            yield slots[index : index + 1], own[index]

    def tightest(self, matrix: Matrix) -> "_Attack":
        """The two values that reach the ends of a matrix's tightest column, in a slot that applies its member."""
        space, (member, output) = self._space, matrix.tightest
        assert isinstance(space, Categories)
        categories = np.arange(space.size)
        rows = self.prompt.channel.encoder.encode(categories, np.zeros_like(categories), SystemRandomness(space.size))
        chances = matrix.probabilities[member, rows, output]
        values = [*(space.labels or range(space.listed)), None]
        return _Attack(np.array([member]), (values[chances.argmax()], values[chances.argmin()]), np.array([output]), 0)

    def _fitted(self, value: Value, copies: int) -> Array:
        alike = not isinstance(self._space, Categories | Pairs)  # Only an unlisted category is fitted at random.
        columns = [
            Column(np.full(1 if alike else copies, -1 if part is None else 0, np.int8), () if part is None else (part,))
            for part in (value if isinstance(value, tuple) else (value,))
        ]
        fitted = self._space.fit(*columns)
        return fitted.repeat(copies, axis=0) if alike else fitted


class _Attack(NamedTuple):
    """A guess that, in one slot, the first value sends these symbols more often than the second."""

    slot: Array
    inputs: tuple[Value, Value]
    symbols: Array
    handicap: float

    def trial(self, copies: Copies, sizes: Array) -> Array:
        """How many of so many messages from each value were among the symbols."""
        pairs = zip(self.inputs, sizes.tolist(), strict=True)
        return np.array([copies.counts(value, self.slot, size)[self.symbols].sum() for value, size in pairs], np.int64)


def check_copies(protocol: Protocol, copies: Copies, messages: int, false_alarm: float) -> Check:
    channel = copies.prompt.channel
    if copies.charge is None:  # The engine holds any other channel to the study's epsilon.
        raise InputError("channel has no privacy to audit: one of its columns holds a zero beside a non-zero")
    declared = copies.charge / UNITS
    ratio = math.exp(declared)

    def split(total: int) -> Array:
        """The rarer event needs more of the messages. This share makes the interval narrowest."""
        likelier = int(total * max(1 / (1 + math.sqrt(ratio)), 0.1))
        return np.array([likelier + 1, total - likelier + 1])

    def retrial(attack: _Attack) -> float:
        sizes = split(messages // (5 * _FINALISTS))
        likelier, rarer = attack.trial(copies, sizes).tolist()
        return _excess(likelier, rarer, ratio * sizes[0] / sizes[1]) - attack.handicap

    best = heapq.nlargest(_FINALISTS, _attacks(copies, ratio, messages // 4), key=lambda scored: scored[0])
    finalists = [attack for _, attack in best]
    if isinstance(channel.noise, Matrix):
        finalists[-1:] = [copies.tightest(channel.noise)]
    attack, sizes = max(finalists, key=retrial), split(messages * 11 // 20)
    hits = attack.trial(copies, sizes)
    least, most = clopper_pearson(hits, sizes, false_alarm / 2)
    low = math.log(max(least[0] / most[1], 1))
    high = math.log(max(most[0] / least[1], 1)) if least[1] else None
    likelier, rarer = (hits + 0.5) / (sizes + 0.5)
    measured = min(max(math.log(likelier / rarer), low), math.inf if high is None else high)
    return Check(
        protocol.task,
        protocol.name,
        copies.prompt.round,
        channel.symbols,
        (_finite(attack.inputs[0]), _finite(attack.inputs[1])),
        declared,
        measured,
        low,
        high,
        copies.sizes_differ,
        low > declared or copies.sizes_differ,
    )


def _finite(value: Value) -> Value:
    """JSON has no infinity, so that is given as the text which a device reads as it."""
    return tuple("inf" if entry == math.inf else entry for entry in value) if isinstance(value, tuple) else value


def _attacks(copies: Copies, ratio: float, messages: int) -> Iterator[tuple[float, _Attack]]:
    """Candidates are chosen on one sample and scored on another, since some symbols stand out by chance."""
    slots, values = list(copies.revealing_slots()), copies.values
    each = messages // (2 * len(slots) * len(values)) + 1
    for slot, own in slots:
        drafting, scoring = ([copies.counts(value, slot, each) for value in values] for _ in range(2))
        seen = [np.flatnonzero(counts) for counts in drafting]
        for one, other in permutations(range(len(values)), 2):
            mine, theirs = drafting[one][seen[one]], drafting[other][seen[one]]
            sets = [(seen[one][often], _HANDICAP) for often in (mine >= theirs, mine > ratio * theirs) if often.any()]
            if own[one] is not None and own[other] not in (own[one], None):
                sets.append((np.array([own[one]]), 0.0))
            for symbols, handicap in sets:
                excess = _excess(int(scoring[one][symbols].sum()), int(scoring[other][symbols].sum()), ratio)
                yield excess - handicap, _Attack(slot, (values[one], values[other]), symbols, handicap)


def _excess(likelier: int, rarer: int, ratio: float) -> float:
    """By how many standard deviations two counts pass the ratio that is allowed."""
    return (likelier - ratio * rarer) / math.sqrt(ratio * (likelier + rarer) + 1)
