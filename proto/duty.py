"""Which devices one question of a survey asks in one period, on the wire and on disk.

The rota knows a lone device by the number of its party, which fits four bytes. So a gateway's first device has that
number too, and its i-th has i * 2^32 more.
"""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fewbits.proto import fewbits_pb2 as wire
from fewbits.protocols.base.arrays import Array, Flags, chunks
from fewbits.protocols.base.errors import require
from fewbits.protocols.base.limits import MAX_NAME, MAX_QUESTIONS
from fewbits.protocols.survey.rota import Rota


@dataclass(frozen=True)
class Duty:
    survey: str
    question: str
    rota: Rota
    period: int
    place: int
    questions: int
    """The question is at `place` among the period's so many."""

    @classmethod
    def decode(cls, message: wire.Duty) -> Self:
        require(max(len(message.survey), len(message.question)) <= MAX_NAME, "its survey's name is too long")
        require(message.place < message.questions < 1 << 31 and message.period < 1 << 63, "its rota has no such turn")
        rota = Rota(message.key, message.every, message.turns, message.cycle)
        return cls(message.survey, message.question, rota, message.period, message.place, message.questions)

    def encode(self) -> wire.Duty:
        fields = asdict(self)
        return wire.Duty(**fields.pop("rota"), **fields)

    @property
    def share(self) -> float:
        """Of all devices, on average."""
        return self.rota.turns / self.rota.cycle / self.questions

    def falls_to(self, numbers: ArrayLike) -> Flags:
        on_duty: Flags = self.rota.questions(self.period, numbers, self.questions) == self.place
        return on_duty

    def falls_to_one(self, number: int) -> bool:
        return _question_of(self.rota, self.period, self.questions, number) == self.place

    def among(self, party: int, devices: int) -> Array:
        """The places, among a party's devices, of those that are on duty."""
        found = [np.empty(0, np.uint64)]
        for chunk in chunks(devices):
            places = np.arange(*chunk.indices(devices), dtype=np.uint64)
            found.append(places[self.falls_to((places << 32) + party)])
        return np.concatenate(found).astype(np.uint32)


@lru_cache(maxsize=MAX_QUESTIONS)
def _question_of(rota: Rota, period: int, questions: int, number: int) -> int:
    """Each of a period's questions asks this about a party that connects."""
    return int(rota.questions(period, number, questions)[0])
