"""One cell of a sweep, and the work that gives one of its rows.

A row's randomness comes from the sweep's seed, the cell's number and the repeat's, and from nothing else. So a row is
the same wherever and whenever it is made.
"""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from fewbits.inputs.dataset import gather
from fewbits.lab.run import run
from fewbits.lab.sweep.populations import Sampler, distribution_sampler, file_sampler
from fewbits.lab.sweep.schema import Data, Scoring, Search
from fewbits.lab.sweep.scoring import loss_of
from fewbits.lab.sweep.search import users_for_error, users_for_power
from fewbits.protocols.base.columns import Column
from fewbits.protocols.base.errors import InputError, StudyError
from fewbits.protocols.registry import adopt, find_task
from fewbits.protocols.study.request import Study
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.task import Loss

Files = Mapping[str, Mapping[str, Column]]
"""The columns of the data files, by `Cell.file_key`."""

_PILOT_USERS = 16


class Measurement(NamedTuple):
    """A row's measured columns. One that failed has `failure` alone."""

    protocol_used: str | None = None
    model_used: str | None = None
    users: int | None = None
    payload_bits: int | None = None
    error: float | None = None
    pvalue: float | None = None
    power: float | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Cell:
    number: int
    """From 1, in the file's order."""
    case: str | None
    point: Mapping[str, Any]
    """Its value of each key in its grid, as written."""
    study: Study
    """Its files have been read."""
    data: Data
    file_key: str | None
    """Where `Files` has its data, or None for a distribution."""
    search: Search | None
    scoring: Scoring
    theory: float | None
    seed: int
    via: str
    registered: bytes
    """The user's own tasks and protocols, pickled with their code."""

    @property
    def loss(self) -> Loss | None:
        return loss_of(find_task(self.study.task), self.scoring)

    def sampler(self, files: Files) -> Sampler:
        if self.file_key is None:
            return distribution_sampler(self.study, self.data)
        return file_sampler(self.study, files[self.file_key])

    def resolved(self, files: Files) -> Resolved:
        """The study as a run would resolve it. This raises InputError if the data does not suit it."""
        sampler = self.sampler(files)
        drawn = sampler.whole or sampler.draw(_PILOT_USERS, np.random.default_rng(0))
        return gather(sampler.study, drawn.values, 0).study


def measure(cell: Cell, repeat: int, files: Files) -> Measurement:
    try:
        adopt(pickle.loads(cell.registered))
        rng = np.random.default_rng([cell.seed, cell.number, repeat])
        once = partial(_run, cell.sampler(files), cell.loss, cell.via, rng)
        return _search(once, cell.search, cell.loss) if cell.search else once(cell.study.users)
    except (InputError, StudyError) as failure:
        return Measurement(failure=str(failure))
    except Exception as failure:  # One cell's bug, or lack of memory, must not cost the others.
        return Measurement(failure=f"{type(failure).__name__}: {failure}")


def _run(sampler: Sampler, loss: Loss | None, via: str, rng: np.random.Generator, users: int | None) -> Measurement:
    drawn = sampler.whole if users is None else sampler.draw(users, rng)
    assert drawn
    processes = None if via == "memory" else 1  # The sweep's own workers already fill the cores.
    result = run(sampler.study, drawn.values, via=via, processes=processes, seed=int(rng.integers(2**63)))
    error = loss.measure(result, drawn.population, gather(sampler.study, drawn.values, 0).study) if loss else None
    power = None if result.reject is None else float(result.reject)
    ran = result.protocol, result.model, result.users, result.traffic.payload_bits
    return Measurement(*ran, error, result.pvalue, power)


def _search(once: Callable[[int], Measurement], goal: Search, loss: Loss | None) -> Measurement:
    """Error and power are those of the search's later half, whose runs were all near the users that it found."""
    history: list[float] = []

    def score(users: int) -> float:
        measured = once(users)
        history.append((measured.power if goal.power else measured.error) or 0)
        return history[-1]

    if goal.power:
        users = users_for_power(lambda users: bool(score(users)), goal.power, goal.runs, goal.limit)
        return once(round(users))._replace(pvalue=None, power=fmean(history[-goal.runs // 2 :]))
    assert loss and goal.accuracy
    accuracy, order = goal.accuracy, loss.order
    users = users_for_error(lambda users: ((score(users) / accuracy) ** order - 1) / order, goal.runs, goal.limit)
    return once(round(users))._replace(pvalue=None, error=loss.average(history[-goal.runs // 2 :]))
