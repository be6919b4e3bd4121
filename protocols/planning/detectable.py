"""The distance that a finished test could have detected, with the power that plans promise.

A test that does not reject says little unless its reader knows this. It is the plan, run backwards: the protocol's own
prediction, for the devices that were heard.
"""

import math
from dataclasses import replace

import numpy as np

from fewbits.protocols.base.errors import UnsuitedError
from fewbits.protocols.planning.planner import MARGIN
from fewbits.protocols.protocol import Prediction, Protocol
from fewbits.protocols.registry import find_task
from fewbits.protocols.rounds import Answer
from fewbits.protocols.spaces.categories import Categories, Pairs
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.study.resolved import Resolved


def with_detectable(answer: Answer, study: Resolved, protocol: Protocol, heard: int) -> Answer:
    """The answer with `detectable` filled in if it is a test's, and None if no distance could have been detected."""
    if not find_task(study.task).null:
        return answer
    distance = answer.detectable
    if distance is None:  # A device with no value sends noise, which both shrinks the signal and hides it.
        distance = predicted_for(protocol.predict_worst, study, (heard - (answer.skipped or 0)) ** 2 / heard)
    return replace(answer, detectable=distance if 0 < distance <= _farthest(study) else None)


def predicted_for(predict: Prediction, study: Resolved, users: float) -> float:
    """For a protocol that knows what its devices were worth, as when groups differ in size. It may be infinite."""
    try:
        return MARGIN * float(predict(study.with_users(int(users)))) if users >= 1 else math.inf
    except UnsuitedError:
        return math.inf


def _farthest(study: Resolved) -> float:
    """How far from the null any distribution can be."""
    space = study.space
    if isinstance(space, Pairs):
        return 1 - 1 / min(space.first.listed, space.second.listed)
    if isinstance(space, Numbers) and study.reference:
        (low, high), null = study.bounds, np.array(study.reference)
        return math.hypot(*np.maximum(null - low, high - null))
    return 1.0 if isinstance(space, Categories) else math.inf
