"""Play a survey's periods with no network: the rota, the ledger's rule, and the engine for each question."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fewbits.inputs.logs import Active
from fewbits.lab.memory import run_in_memory
from fewbits.protocols.base.arrays import Array, Flags
from fewbits.protocols.base.columns import Column
from fewbits.protocols.base.randomness import SeededRandomness
from fewbits.protocols.channels.response import budget_units
from fewbits.protocols.choice import choose
from fewbits.protocols.protocol import Protocol
from fewbits.protocols.result import Response, ResultData
from fewbits.protocols.spaces.categories import UNLISTED, Categories, Crossed, Pairs, labelled_groups, parts_of
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.survey.history import Period
from fewbits.protocols.survey.resolved import ResolvedSurvey
from fewbits.protocols.survey.rota import study_seed
from fewbits.referee.engine import Engine


class Ledgers:
    """What every device has spent. A charge counts until a whole `per` after the end of its period.

    That is the longest that a live ledger could count it, so a rota that meets no refusal here meets none there.
    """

    def __init__(self, budget: float, per: int, devices: int) -> None:
        self._budget, self._per = budget_units(budget), per
        self._spent = np.zeros(devices, np.int64)
        self._charges: deque[tuple[int, Array, int]] = deque()

    def charge(self, devices: Array, epsilon: float, start: int, end: int) -> Flags:
        """Which of these devices can pay, at some time from `start` to before `end`. Those are charged."""
        while self._charges and self._charges[0][0] + self._per <= start:
            _, payers, loss = self._charges.popleft()
            self._spent[payers] -= loss
        loss = budget_units(epsilon)
        able: Flags = self._spent[devices] + loss <= self._budget
        self._spent[devices[able]] += loss
        self._charges.append((end, devices[able], loss))
        return able


def play_in_memory(
    survey: ResolvedSurvey, noise_seed: int | None, periods: Iterable[Active], *, devices: int
) -> Iterator[Period]:
    """Devices are numbered as those behind one gateway are."""
    rota, ledgers = survey.rota, Ledgers(survey.request.budget, survey.per, devices)
    protocols = {name: choose(study) for name, study in survey.questions.items()}
    for period, active, columns in periods:
        places = rota.questions(period, active.astype(np.uint64) << 32 | 1, len(protocols))
        speakers = np.flatnonzero(places >= 0)
        results, response = {}, {}
        for place, (name, study) in enumerate(survey.questions.items()):
            asked = speakers[places[speakers] == place]
            able = ledgers.charge(
                active[asked], survey.epsilons[name], rota.start_of(period), rota.start_of(period + 1)
            )
            rows = asked[able]
            response[name] = Response(len(asked), len(rows), len(asked) - len(rows), 0)
            seeds = study_seed(rota.key, period, name), noise_seed and study_seed(noise_seed, period, name)
            held = {column: columns[column][rows] for column in study.all_columns}
            results[name] = (
                replace(answer(study, protocols[name], held, *seeds), response=response[name]) if len(rows) else None
            )
        yield Period.of(rota, period, results, response)


def answer(
    study: Resolved, protocol: Protocol, columns: Mapping[str, Column], seed: int, noise_seed: int | None
) -> ResultData:
    """One question in one period, put to a device for each row of the columns."""
    groups = labelled_groups(columns[study.public_column]) if study.public_column else None
    return run_in_memory(Engine(study, protocol, seed), fitted(study, columns, noise_seed), noise_seed, None, groups)


def fitted(study: Resolved, columns: Mapping[str, Column], seed: int | None) -> Array:
    """As devices fit their values. Without (other), an unlisted one is drawn at random, and a seed must repeat that."""
    space, held = study.space, [columns[name] for name in study.columns]
    if seed is None or study.other or not isinstance(space, Categories | Pairs):
        return space.fit(*held)
    randomness = SeededRandomness(seed, 0, np.arange(len(held[0])))
    located = [
        (part.locate(column), part.stand_in(randomness)) for part, column in zip(parts_of(space), held, strict=True)
    ]
    return from_places(space, [np.where(places == UNLISTED, drawn, places) for places, drawn in located])


def from_places(space: Categories | Pairs, places: Sequence[Array]) -> Array:
    """Fitted values, from each column's places among its categories."""
    if isinstance(space, Crossed):
        return space.cells(*places)
    return places[0] if len(places) == 1 else np.stack(places, axis=1)
