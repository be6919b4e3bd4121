"""The task `density`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fewbits.protocols.kit import Floats, Loss, Numbers, Population, Resolved, ResultData, Task
from fewbits.protocols.stats.distribution.forecast import on_pilot, rehearsal_of
from fewbits.protocols.tasks.density import protocols, series


def integrated_error(result: ResultData, population: Population, study: Resolved) -> float:
    """From the mass that the curve and the population put between each two points of the grid."""
    grid, heights = np.array(result.labels, float), np.asarray(result.estimate)
    masses = np.diff(grid) * (heights[1:] + heights[:-1]) / 2
    misses = masses - np.diff(population.below(grid[1:-1]), prepend=0, append=1)
    return float(np.sqrt((misses**2 / np.diff(grid)).sum() * (grid[-1] - grid[0])))


def _between_curves(
    size: Callable[[Floats, Floats], Floats | float], result: ResultData, population: Population, study: Resolved
) -> float:
    """The size of the gap between two distribution functions, with the range scaled to 1.

    The estimate's comes from its heights, each of which holds up to midway between its point and the next.
    """
    low, high = study.bounds
    grid = np.array(result.labels, float)
    edges = np.r_[low, (grid[1:] + grid[:-1]) / 2, high]
    below = np.r_[0, np.cumsum(np.asarray(result.estimate) * np.diff(edges))]
    points = np.union1d(edges, np.linspace(low, high, _COMPARED_POINTS))[:-1]  # Values past the top are clipped to it.
    gaps = np.abs(np.interp(points, edges, below) - population.below(points))
    return float(size(gaps, (points - low) / (high - low)))


_COMPARED_POINTS = 4096
_LOSS = Loss("root integrated squared error, with the range scaled to 1", integrated_error, order=2, scale_free=True)
_REHEARSALS = {
    protocols.SHIFTED_BINS.name: rehearsal_of(protocols.one_round),
    protocols.ADAPTIVE_BINS.name: rehearsal_of(protocols.adaptive),
    series.SMOOTH_BINS.name: series.rehearse,
    series.CENTRAL.name: series.rehearse,
}

TASK = Task(
    name="density",
    question="What shape does a number's distribution have?",
    space=Numbers,
    keys=("range", "accuracy"),
    answer="curve",
    protocols=(series.CENTRAL, protocols.SHIFTED_BINS, protocols.ADAPTIVE_BINS, series.SMOOTH_BINS),
    loss=_LOSS,
    other_losses={
        "wasserstein": Loss("mean Wasserstein distance / range", partial(_between_curves, np.trapezoid)),
        "kolmogorov": Loss("mean Kolmogorov distance", partial(_between_curves, lambda gaps, _: gaps.max())),
    },
    quantity="density",
    planned_for="a smooth density with no peak narrower than a tenth of the range",
    pilot_forecast=lambda pilot: on_pilot(pilot, _LOSS, _REHEARSALS),
)
