"""The task `two-sample-test`, and its floors."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fewbits.protocols.base.arrays import tally
from fewbits.protocols.base.columns import Column
from fewbits.protocols.kit import Categories, Floor, InputError, Model, Resolved, Sample, Task
from fewbits.protocols.stats.paired_floors import uniformity_floors, uniformity_rates
from fewbits.protocols.task import Forecast
from fewbits.protocols.tasks.two_sample_test import protocols


def _require_two_groups(study: Resolved, fields: Sequence[Column]) -> None:
    codes, labels = fields[-1].coded()
    held = np.flatnonzero(tally(codes, len(labels))).tolist()
    if len(held) != 2:
        listed = ", ".join(f"{labels[code]!r:.40}" for code in held[:5]) + ", ..." * (len(held) > 5)
        holder = f"the column {study.group!r}" if study.group else "the data"
        raise InputError(
            f"a two-sample test needs exactly two groups with values, but {holder} has {len(held):,}: {listed}; "
            "give the rows of two groups"
        )


def _on_pilot(pilot: Sample) -> Forecast:
    """Groups in the pilot's proportions are worth fewer devices than equal ones."""
    codes, labels = pilot.columns[pilot.study.public_column or ""].coded()
    sizes = np.sort(tally(codes[codes >= 0], len(labels)))[-2:]
    worth = protocols.worth_in_equal_groups(sizes) / len(codes)
    return lambda _, protocol: lambda study: protocol.predict_worst(study.with_users(math.ceil(worth * study.users)))


def floors(study: Resolved, model: Model, distance: float) -> Iterator[Floor]:
    """In the hard case, the two groups tilt away from uniform in opposite ways."""
    return uniformity_floors(study, model, study.size, distance / 2)


def rates(study: Resolved, model: Model, distance: float) -> Iterator[Floor]:
    return uniformity_rates(study, model, study.size, distance)


TASK = Task(
    name="two-sample-test",
    question="Do two groups have the same distribution?",
    space=Categories,
    keys=("domain", "group", "distance"),
    answer="verdict",
    protocols=(protocols.CENTRAL, protocols.PRIVATE_COIN, protocols.PUBLIC_COIN),
    null="the two groups have the same distribution",
    check_data=_require_two_groups,
    missing_note="Missing values are tested too: groups that differ only in how many they have count as different.",
    planned_for="the worst data in groups of equal size",
    pilot_forecast=_on_pilot,
    floors=floors,
    rates=rates,
)
