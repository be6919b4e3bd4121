"""The root mean squared error of a mean's final estimate, which is moved into the range that holds the mean.

That matters once an entry's noise nears the width of the range. The worst mean is then wherever it helps least.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from fewbits.protocols.kit import Array, Resolved, Sample, UnsuitedError
from fewbits.protocols.protocol import Prediction, Protocol
from fewbits.protocols.task import Forecast, Trial

_PLACES = np.linspace(0, 0.5, 11)  # Of the mean, in a range from 0 to 1.
# What a confidence sequence's mixture over bets adds to ln(2 / alpha), with a tight accuracy and a large alpha.
_ANYTIME_COST = 0.7  # See `make fit-anytime`.
_TRIAL_USERS, _TRIAL_ENTRIES = 100_000, 4_000_000
_USERS_AN_ENTRY = 500  # With fewer, a trial's intervals are cautious, and say little of the variance.


def on_worst_data(study: Resolved, protocol: Protocol, ease: float = 1) -> Prediction:
    """`ease` is the protocol's error on the data in mind, as a share of its error on the worst."""
    if study.stop_early:  # It stops by the half-width of each entry's interval.
        reach = math.sqrt((math.log(2 / study.alpha) + _ANYTIME_COST) / study.numbers.columns)
        return lambda study: reach * protocol.predict_worst(study)
    return lambda study: after_clipping(study, ease * protocol.predict_worst(study))


def on_pilot(pilot: Sample, trial: Trial) -> Forecast | None:
    if pilot.study.stop_early or pilot.study.sparsity or pilot.study.sigma:
        return None
    return lambda study, protocol: on_worst_data(study, protocol, _ease(pilot.values, trial, study, protocol))


def _ease(values: Array, trial: Trial, study: Resolved, protocol: Protocol) -> float:
    """From one trial on draws from the pilot. Its intervals show its error, which would itself take hundreds."""
    columns = study.numbers.columns
    study = study.with_users(min(_TRIAL_USERS, _TRIAL_ENTRIES // columns))
    try:
        predicted = protocol.predict_worst(study)
    except UnsuitedError:
        return 1
    if protocol.baseline:
        error = math.sqrt(values.var(axis=0).sum() / study.users)
    elif study.users < _USERS_AN_ENTRY * columns:
        return 1
    else:
        result = trial(study, protocol, values[np.random.default_rng(0).integers(len(values), size=study.users)])
        reach = np.abs(np.array([result.low, result.high]) - np.array(result.estimate)).max(axis=0)
        error = float(np.linalg.norm(reach) / -ndtri(study.alpha / 2))
    return min(error / predicted, 1)


def after_clipping(study: Resolved, error: float) -> float:
    """From the error of the unbiased estimate, which is taken to be normal and alike in every entry."""
    if (study.sparsity and study.family == "gaussian") or not 0 < error < math.inf:
        return error
    if study.family == "ball" and study.numbers.columns > 1:
        # The noise is nearly at right angles to the mean, and their sum is scaled back into the ball.
        lengths = 2 * _PLACES * study.radius
        scales = np.minimum(study.radius / np.hypot(lengths, error), 1)
        return float(np.hypot((1 - scales) * lengths, scales * error).max())
    low, high = study.bounds
    width = (high - low) * math.sqrt(study.numbers.columns)
    reach = np.array([_PLACES, 1 - _PLACES]) * min(width / error, 100)
    # Each side gives E[min(Z, r)^2; Z > 0] for a standard normal Z.
    sides = 0.5 + (reach**2 - 1) * ndtr(-reach) - reach * np.exp(-(reach**2) / 2) / math.sqrt(2 * math.pi)
    return min(error * math.sqrt(max(sides.sum(axis=0).max(), 0)) or width, width)
