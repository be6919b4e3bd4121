"""The task `independence-test`, and its floors."""

from collections.abc import Iterator

from fewbits.protocols.kit import Floor, Model, Pairs, Resolved, Task
from fewbits.protocols.stats.paired_floors import uniformity_floors, uniformity_rates
from fewbits.protocols.tasks.independence_test import protocols


def floors(study: Resolved, model: Model, distance: float) -> Iterator[Floor]:
    """The table is cut into 2 by 2 blocks. In the hard case, each block tilts towards one of its two diagonals."""
    return uniformity_floors(study, model, _cells_in_blocks(study) // 2, distance)


def rates(study: Resolved, model: Model, distance: float) -> Iterator[Floor]:
    return uniformity_rates(study, model, _cells_in_blocks(study), distance)


def _cells_in_blocks(study: Resolved) -> int:
    assert isinstance(study.space, Pairs)
    return 4 * (study.space.first.listed // 2) * (study.space.second.listed // 2)


TASK = Task(
    name="independence-test",
    question="Are two columns independent?",
    space=Pairs,
    keys=("domain", "distance"),
    answer="verdict",
    protocols=(protocols.CENTRAL, protocols.PRIVATE_COIN, protocols.PUBLIC_COIN),
    null="the two columns are independent",
    pilot_forecast=protocols.on_pilot,
    floors=floors,
    rates=rates,
)
