"""How a sweep scores a run: which of its estimates, and by which loss.

By default that is `estimate`, by the task's own loss. But protocols differ in how they post-process, so a fair
comparison scores `unbiased`, or gives every protocol's `unbiased` the same post-processing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fewbits.lab.sweep.schema import Scoring
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.population import Population
from fewbits.protocols.result import ResultData
from fewbits.protocols.stats.shrinkage import nearest_shares
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.task import Loss, Task

Errors = Callable[[ResultData, Population, Resolved], Floats]
"""The estimate less the truth, entry by entry."""

_HALVINGS = 64
_POINTS = 4096  # At which distribution functions are compared, beside the curve's own.


def loss_of(task: Task, scoring: Scoring) -> Loss | None:
    """None for a test. It raises `InputError` if the task cannot be scored so."""
    if task.loss is None:
        if scoring != Scoring():
            raise InputError(f"the task {task.name} is a test, which is scored by its power; remove loss and score")
        return None
    offered = _losses(task)
    if scoring.loss and scoring.loss not in offered:
        instead = f"choose {', '.join(offered)}, or leave loss out" if offered else "leave loss out"
        raise InputError(f"the task {task.name} has no loss {scoring.loss!r:.80}; {instead}")
    loss = offered[scoring.loss] if scoring.loss else task.loss
    if scoring.score == "estimate":
        return loss
    if task.answer != "shares" and (scoring.score != "unbiased" or task.quantity != "mean"):
        suited = "histograms and means" if scoring.score == "unbiased" else "histograms"
        raise InputError(f"score = {scoring.score!r} is for {suited}, not the task {task.name}; leave score out")
    return replace(loss, measure=partial(_of_unbiased, scoring.score, loss))


def _of_unbiased(score: str, loss: Loss, result: ResultData, population: Population, study: Resolved) -> float:
    if result.unbiased is None:
        raise InputError(f"the protocol {result.protocol} gives no `unbiased`, which score = {score!r} needs")
    scored = np.asarray(result.unbiased, float)
    if not np.isfinite(scored).all():
        raise InputError(f"the protocol {result.protocol} left some of `unbiased` unknown; give it more users")
    if score == "projected":
        scored = nearest_shares(scored)
    elif score == "normalised":
        positive = scored.clip(0) if scored.max() > 0 else np.ones(len(scored))
        scored = positive / positive.sum()
    return loss.measure(replace(result, estimate=scored), population, study)


def _losses(task: Task) -> dict[str, Loss]:
    if task.answer == "shares":
        return _norms(lambda result, population, study: np.asarray(result.estimate) - population.shares)
    if task.quantity == "mean":
        return _norms(lambda result, population, study: np.asarray(result.estimate) - population.mean)
    if task.quantity == "quantile":
        return _norms(lambda result, population, study: np.asarray(result.estimate) - _quantiles(population, study))
    if task.quantity == "density":
        return {
            "wasserstein": Loss("mean Wasserstein distance / range", partial(_between_curves, np.trapezoid)),
            "kolmogorov": Loss("mean Kolmogorov distance", partial(_between_curves, lambda gaps, _: gaps.max())),
        }
    return {}


def _norms(errors: Errors) -> dict[str, Loss]:
    def norm(order: float, power: int = 1) -> Callable[[ResultData, Population, Resolved], float]:
        return lambda *run: float(np.linalg.norm(np.ravel(errors(*run)), order) ** power)

    return {
        "l1": Loss("mean l1 error", norm(1)),
        "l2": Loss("root mean squared l2 error", norm(2), order=2),
        "squared": Loss("mean squared l2 error", norm(2, power=2)),
        "max": Loss("mean largest error", norm(np.inf)),
    }


def _quantiles(population: Population, study: Resolved) -> Floats:
    """By bisection within the range, since a population gives only its distribution function."""
    ranks = np.array(study.quantiles)
    low, high = (np.full(len(ranks), float(end)) for end in study.bounds)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        reached = population.below(middle) >= ranks
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high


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
    points = np.union1d(edges, np.linspace(low, high, _POINTS))[:-1]  # Values past the top are clipped to it.
    gaps = np.abs(np.interp(points, edges, below) - population.below(points))
    return float(size(gaps, (points - low) / (high - low)))
