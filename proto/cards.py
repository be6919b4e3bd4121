"""Cards: a one-round study or a survey, as a packet device needs it. docs/packet-format.md specifies them.

A card is one line of JSON, the same for every device and every period. It is known by the SHA-256 of that very text,
which enters every nonce, so an answer to one card can never be counted as the answer to another. It carries only the
spaces and encoders that a microcontroller can apply.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewbits.proto.card_parts import (
    MAX_CARD_BYTES,
    MAX_SECONDS,
    TOO_LARGE,
    Fields,
    read_channel,
    read_space,
    write_channel,
    write_space,
)
from fewbits.proto.packets import Occasion
from fewbits.protocols.base.arrays import Array
from fewbits.protocols.base.coins import coin
from fewbits.protocols.base.errors import MalformedError, UnsuitedError, require
from fewbits.protocols.base.limits import MAX_QUESTIONS, MAX_USERS
from fewbits.protocols.base.roles import Roles
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.prefix import Prefix
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.spaces.space import Space
from fewbits.protocols.survey.rota import Rota, study_seed

FORMAT = 1
_SLOT_COINS = 1 << 41  # The rota's counters are below this.


@dataclass(frozen=True, eq=False)
class Question:
    name: str
    columns: tuple[str, ...]
    space: Space
    channel: Channel
    group: str | None = None

    @property
    def no_number(self) -> int | None:
        """What a device whose number is missing sends in place of a symbol. Only a channel with no privacy has it."""
        return self.channel.symbols if self.channel.loss is None and isinstance(self.space, Numbers) else None

    def with_seed(self, seed: int) -> Self:
        """Of a card's encoders, only `prefix` has a seed that is new in each period."""
        if not isinstance(self.channel.encoder, Prefix):
            return self
        return replace(self, channel=Channel(replace(self.channel.encoder, seed=seed), self.channel.noise))

    def write(self) -> dict[str, Any]:
        """It raises `UnsuitedError`, with the reason, if no card can carry the question."""
        entry = {"name": self.name, "columns": self.columns, "group": self.group, "space": write_space(self.space)}
        if self.channel.slots > MAX_USERS:
            raise UnsuitedError(f"its channel has more than {MAX_USERS:,} slots")
        return entry | {"channel": write_channel(self.channel)}

    @classmethod
    def read(cls, entry: Fields) -> Self:
        space, channel = read_space(entry.part("space")), read_channel(entry.part("channel"))
        question = cls(entry.text("name"), entry.texts("columns"), space, channel, entry.optional("group", entry.text))
        entry.finish()
        require(channel.encoder.accepts(space) and channel.slots <= MAX_USERS, "its encoder does not fit its space")
        require(len(question.columns) == space.columns, "its columns do not fit its space")
        return question


@dataclass(frozen=True, eq=False)
class Card:
    text: str
    name: str
    """A study's id, or a survey's name."""
    key: int
    questions: tuple[Question | None, ...]
    """In the order that the rota counts them. None keeps the place of one that no card can carry."""
    rota: Rota | None = None
    first: int = 0
    """The first period of a survey that it is for."""
    closes: int | None = None
    """When a timed study's time is up."""

    @classmethod
    def of_study(cls, study_id: str, key: int, question: Question, closes: float | None) -> Self:
        terms = {"study": study_id, "key": str(key), "closes": None if closes is None else int(closes)}
        return cls._written(terms, [question])

    @classmethod
    def of_survey(cls, name: str, rota: Rota, first: int, questions: Sequence[Question | None]) -> Self:
        terms = {"survey": name, "key": str(rota.key), "every": rota.every, "turns": rota.turns, "cycle": rota.cycle}
        return cls._written(terms | {"first": first}, [each and each.with_seed(0) for each in questions])

    @classmethod
    def read(cls, text: str) -> Self:
        """It raises `MalformedError` for anything but a sound card."""
        try:
            require(len(text.encode()) <= MAX_CARD_BYTES, f"it passes {MAX_CARD_BYTES:,} bytes")
            card = Fields(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise MalformedError(f"it is no card: {error}") from None
        require(card.whole("format") == FORMAT, "it is of a format that this version does not know")
        entries = card.entries("questions")
        require(1 <= len(entries) <= MAX_QUESTIONS, f"a card has 1 to {MAX_QUESTIONS} questions")
        questions = tuple(None if entry is None else Question.read(Fields(entry)) for entry in entries)
        key = card.long("key")
        if card.has("survey"):
            rota = Rota(key, card.whole("every", MAX_SECONDS), card.whole("turns"), card.whole("cycle"))
            read = cls(text, card.text("survey"), key, questions, rota, card.whole("first", MAX_SECONDS))
        else:
            require(len(questions) == 1 and questions[0], "a study has one question")
            closes = card.optional("closes", lambda name: card.whole(name, MAX_SECONDS))
            read = cls(text, card.text("study"), key, questions, closes=closes)
        card.finish()
        return read

    @cached_property
    def digest(self) -> bytes:
        return sha256(self.text.encode()).digest()

    @cached_property
    def size(self) -> int:
        """In bytes."""
        return len(self.text.encode())

    def occasion(self, period: int = 0) -> Occasion:
        return Occasion(self.digest, period)

    def places(self, period: int, numbers: ArrayLike) -> Array:
        """For each device, the place of the question that it answers in this period, or -1."""
        if self.rota is None:
            return np.zeros(np.size(numbers), np.int32)
        return self.rota.questions(period, numbers, len(self.questions))

    def question(self, place: int, period: int = 0) -> Question | None:
        """The question as it is asked in this period."""
        question = self.questions[place] if place >= 0 else None
        if question is None or self.rota is None:
            return question
        coins = sha256(f"coins {study_seed(self.key, period, question.name)}".encode()).digest()
        return question.with_seed(coin(int.from_bytes(coins[:8]), 1))

    @classmethod
    def _written(cls, terms: dict[str, Any], questions: Sequence[Question | None]) -> Self:
        card = {"format": FORMAT, **terms, "questions": [each and each.write() for each in questions]}
        # MicroPython does not join the surrogate pairs that escapes would need.
        text = json.dumps(card, ensure_ascii=False, separators=(",", ":"))
        if len(text.encode(errors="replace")) > MAX_CARD_BYTES:
            raise UnsuitedError(TOO_LARGE)
        try:
            return cls.read(text)
        except MalformedError as reason:
            raise UnsuitedError(str(reason)) from None


def slots_of(key: int, period: int, numbers: ArrayLike, count: int) -> Array:
    """Each run of `count` numbers takes the slots in a shuffled order, so they fill evenly where all devices report."""
    return Roles(count, coin(key, _SLOT_COINS + period)).slots(np.array(numbers, np.uint32, ndmin=1), count, 1)
