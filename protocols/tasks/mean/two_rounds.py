"""A Gaussian's mean by the two-round sign estimator: a few devices locate it, and the rest compare with that guess.

From Joseph, Kulkarni, Mao and Wu (2019), Locally private Gaussian estimation. Their first round takes half the
devices. Ours asks the periodic questions of dials.py, uses few devices, and also counts toward the estimate. With bits
to spare, our second round has several cells. At one bit the variance tends to pi / 2 squared sigmas for each device,
the limit in Kipnis and Duchi (2022), Mean estimation from one-bit measurements.

If the first round shows that many values are missing, it is repeated with more devices.
"""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri

from fewbits.protocols.kit import (
    Array,
    Asking,
    Coins,
    Flags,
    Fresh,
    Resolved,
    Round,
    Rounds,
    declare,
)
from fewbits.protocols.stats.missing import Budget
from fewbits.protocols.tasks.mean import dials, requires, signs
from fewbits.protocols.tasks.mean.dials import Dials, Reading
from fewbits.protocols.tasks.mean.estimates import Estimates, gaussian_answer
from fewbits.protocols.tasks.mean.share import ask_enough

_FALLBACK_SHARE = 0.1  # Round one's interval has this share of alpha, so falling back on it costs little coverage.
_LEAST_FINEST = 60  # The finest dial needs this many answers for each unit of its variance to give a clear reading.
_LEAST_SLOW, _MOST_FIRST = 0.01, 0.8  # Shares of the users: for the slow dials, and for the whole first round.
_AGREEMENT = 4  # In standard errors of the difference between the rounds.


def two_rounds(study: Resolved, coins: Coins) -> Rounds:
    found, located = yield from locate_then_refine(study, np.arange(len(study.columns)), study.users)
    return gaussian_answer(study, found, located=bool(located.all()))


def locate_then_refine(study: Resolved, entries: Array, users: int) -> Asking[tuple[Estimates, Flags]]:
    """The estimates, and which of them the second round bore out. The others keep what the first round found."""
    size, sigma = len(entries), study.sigma or 1
    design = Dials.of(study, size)
    split, first, _ = yield from ask_enough(
        design.channel(entries, _first_users(design, users)), design.packing, partial(_first_users, design, users)
    )
    rough = dials.read(study, split.messages, size, _FALLBACK_SHARE * study.alpha)
    guesses, packing = rough.found.estimate, signs.best_cells(Budget.of(study), size)
    messages = yield Round(signs.around(study, packing, entries, guesses, sigma), Fresh(users - first))
    fine = signs.read(messages, sigma, study.alpha)
    near = signs.near_guesses(fine, guesses, sigma)
    return Estimates(*np.where(near, _pooled(rough, fine, near, study.alpha), rough.found)), near


def _pooled(rough: Reading, fine: Estimates, near: Flags, alpha: float) -> Estimates:
    """Weigh the rounds by precision. The second holds whatever the first did, so it stands alone if they differ."""
    variance = (np.where(near, fine.high - fine.low, 0) / (2 * ndtri(alpha / 2))) ** 2
    total, gap = variance + rough.error**2, rough.found.estimate - fine.estimate
    weight = np.where(rough.located & (gap**2 < _AGREEMENT**2 * total), variance / total, 0)
    return Estimates(*(fine.estimate + weight * gap + np.sqrt(1 - weight) * (each - fine.estimate) for each in fine))


def _first_users(design: Dials, users: int, worth: float = 1.0) -> int:
    """A guess off by t sigmas wastes about t^2 of round two, so round one grows as the square root of the users."""
    each = worth * design.packing.answers
    answers = users * each / design.size
    slow = max(design.slow * design.clear_answers, _LEAST_SLOW * answers) if design.slow else 0
    finest = max(math.sqrt(design.variance * answers), _LEAST_FINEST * design.variance, slow / 2)
    wanted = max((slow + finest) * design.size / each, design.least_slots)
    return math.ceil(min(wanted, _MOST_FIRST * users))


def can_locate(design: Dials, users: int) -> bool:
    """Whether the first round would get all the users that it wants."""
    return _first_users(design, users) < _MOST_FIRST * users


def squared_error(design: Dials, users: int) -> float:
    """That of one entry."""
    size, sigma, first = design.size, design.study.sigma or 1, _first_users(design, users)
    rough, misread = design.squared_errors(first)
    if not can_locate(design, users):  # The second round is then too small to bear the first out.
        return rough + misread
    packing = signs.best_cells(Budget.of(design.study), size)
    fine = size * sigma**2 * signs.variance(packing, math.sqrt(rough) / sigma, size)
    return 1 / (1 / rough + (users - first) / fine) + misread


def _error(study: Resolved) -> float:
    size = len(study.columns)
    return math.sqrt(size * squared_error(Dials.of(study, size), study.users))


_PROTOCOL = declare(
    name="gaussian-two-rounds",
    model="sequential",
    constraints="bits, epsilon or both, with sigma",
    summary="A few devices locate a Gaussian's mean, and the rest say which side of that guess they are on.",
    error=_error,
    rounds=two_rounds,
    requires=(requires.fixed_size, requires.known_sigma),
    source="Joseph, Kulkarni, Mao and Wu (2019), Locally private Gaussian estimation",
)
GAUSSIAN_TWO_ROUNDS, VECTOR_TWO_ROUNDS = requires.with_vector_name(_PROTOCOL, "vector-two-rounds")
