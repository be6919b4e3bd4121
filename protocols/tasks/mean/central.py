"""The baseline: each device sends its value in the clear, rounded at random to 32 bits of the range.

A message holds at most 32 bits, so a vector takes a round for each entry. Devices then speak more than once, which
only a blackboard allows.
"""

import math

import numpy as np

from fewbits.protocols.kit import Array, Cells, Channel, Chosen, Coins, Cost, Fresh, Resolved, Round, Rounds, baseline
from fewbits.protocols.tasks.mean import requires
from fewbits.protocols.tasks.mean.estimates import value_range
from fewbits.protocols.tasks.mean.intervals import Moments, answer_from

_STEPS = (1 << 32) - 2  # Even, so that the middle of the range is a level too.


def send_entries(study: Resolved, coins: Coins) -> Rounds:
    (floor, ceiling), columns = value_range(study), study.numbers.columns
    found = []
    for column in range(columns):
        entry = np.array([column], np.uint32)
        cells = Cells(
            columns=columns, cells=_STEPS + 1, origin=floor, width=(ceiling - floor) / _STEPS, features=entry, strata=1
        )
        messages = yield Round(Channel.of(cells, None), Chosen(np.arange(study.users)) if column else Fresh())
        found.append(_moments(messages.symbols))
    return answer_from(study, Moments(*np.array(found).T), step=1 / _STEPS)


def _moments(symbols: Array) -> tuple[float, ...]:
    """One entry's fields of `Moments`."""
    if not (users := len(symbols)):
        return 0.5, 0, 0, 0.25, 0, 0
    mean = symbols.mean()
    deviations = (symbols - mean) / _STEPS
    squares = deviations**2 / max(users - 1, 1)
    return mean / _STEPS, squares.sum() / users, squares @ deviations / users**2, 0.25 / users, users, users - 1


def _error(study: Resolved) -> float:
    low, high = value_range(study)
    deviation = study.sigma if study.family == "gaussian" and study.sigma else (high - low) / 2
    return deviation * math.sqrt((1 if study.family == "ball" else study.numbers.columns) / study.users)


def round_for_each_entry(study: Resolved) -> Cost:
    return Cost(_STEPS.bit_length() * study.numbers.columns, study.numbers.columns)


CENTRAL = baseline(
    model="blackboard",
    summary="The baseline: each device sends its number in the clear, or its vector at one entry a round.",
    error=_error,
    rounds=send_entries,
    requires=(requires.fixed_size,),
    cost=round_for_each_entry,
    model_for_one_column="private",
)
