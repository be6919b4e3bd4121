"""How a sweep scores a run: which of its estimates, and by which loss.

By default that is `estimate`, by the task's own loss. But protocols differ in how they post-process, so a fair
comparison scores `unbiased`, or gives every protocol's `unbiased` the same post-processing.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fewbits.lab.sweep.schema import Scoring
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.population import Population
from fewbits.protocols.result import ResultData
from fewbits.protocols.stats.shrinkage import nearest_shares
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.task import Loss, Task


def loss_of(task: Task, scoring: Scoring) -> Loss | None:
    """None for a test. It raises `InputError` if the task cannot be scored so."""
    if task.loss is None:
        if scoring != Scoring():
            raise InputError(f"the task {task.name} is a test, which is scored by its power; remove loss and score")
        return None
    offered = task.other_losses
    if scoring.loss and scoring.loss not in offered:
        instead = f"choose {', '.join(offered)}, or leave loss out" if offered else "leave loss out"
        raise InputError(f"the task {task.name} has no loss {scoring.loss!r:.80}; {instead}")
    loss = offered[scoring.loss] if scoring.loss else task.loss
    if scoring.score == "estimate":
        return loss
    if not (task.has_unbiased if scoring.score == "unbiased" else task.answer == "shares"):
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
