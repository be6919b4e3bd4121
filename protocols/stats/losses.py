"""The usual norms of an error, for a task to offer beside its own loss."""

from collections.abc import Callable

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.population import Population
from fewbits.protocols.result import ResultData
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.task import Loss


def norms_from(truth: Callable[[Population, Resolved], Floats | float]) -> dict[str, Loss]:
    """By name, the losses that measure the estimate less the truth."""

    def norm(order: float, power: int = 1) -> Callable[[ResultData, Population, Resolved], float]:
        def measure(result: ResultData, population: Population, study: Resolved) -> float:
            errors = np.ravel(np.asarray(result.estimate) - truth(population, study))
            return float(np.linalg.norm(errors, order) ** power)

        return measure

    return {
        "l1": Loss("mean l1 error", norm(1)),
        "l2": Loss("root mean squared l2 error", norm(2), order=2),
        "squared": Loss("mean squared l2 error", norm(2, power=2)),
        "max": Loss("mean largest error", norm(np.inf)),
    }
