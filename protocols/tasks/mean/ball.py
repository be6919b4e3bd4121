"""The mean of vectors in a ball: each device names the nearest of K seeded Gaussian directions.

This is coding by a random codebook, nearest to Isik, Chen, Özgür, Weissman and No (2023). Their codebook is a randomly
rotated simplex, and they favour several of the closest codewords. Ours names the closest through randomised response,
and makes no claim to their optimality.

With M the expected maximum of K standard normal numbers, a device that sends y is decoded as

    Z = radius * (g_y - the mean of its g_i) / (rho M)

which is unbiased, with a variance of about (1 - 1/K) / (rho M)^2 in each entry. So the total squared error grows as
d, where answering for single entries gives d^2. Along the vector g_y is a maximum, whose mean square S is above 1.
That adds rho (S - 1) / (rho M)^2, less the squared length of the vector, and matters in few dimensions. The estimate is
the mean of the Z, moved to the nearest point of the ball.

The directions are windows on K sequences of P numbers. That keeps Z unbiased over the seed, but all devices then
share one error of scale, whose variance falls as 1 / P. P is chosen to make it negligible, and intervals include it.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, stdtrit

from fewbits.protocols.channels.argmax import MAX_ENTRIES, MAX_POOL, Argmax
from fewbits.protocols.kit import Floats, Resolved, UnsuitedError, declare, split_missing
from fewbits.protocols.rounds import Coins, Messages, Round, Rounds
from fewbits.protocols.stats.missing import Budget, carries_missing, outlook
from fewbits.protocols.tasks.mean import requires
from fewbits.protocols.tasks.mean.estimates import Estimates, in_range
from fewbits.protocols.tasks.mean.intervals import cautious_stderr
from fewbits.protocols.tasks.mean.packing import Packing, period_for
from fewbits.protocols.tasks.mean.share import divide, stderr_after_dividing

_CHOICES = 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256  # A device's work grows as K; its gain as ln K.
_POOL_LOSS = 0.01
_LEAST_POOL = 4096


@dataclass(frozen=True)
class Design:
    packing: Packing
    """One answer, whose cells are the directions."""
    pool: int = 0

    @property
    def symbols(self) -> int:
        return self.packing.cells

    @property
    def gain(self) -> float:
        """rho M."""
        return self.packing.keep * maximum(self.symbols)[0]

    @property
    def scale_variance(self) -> float:
        return maximum(self.symbols)[1] / self.pool if self.pool else 0.0

    @property
    def variance(self) -> float:
        return (1 - 1 / self.symbols) / (self.gain**2 * self.packing.kept)

    @property
    def along(self) -> float:
        """What an answer's mean square gains along the device's own vector."""
        expected, _, square = maximum(self.symbols)
        return (square - 1) / (self.gain * expected * self.packing.kept)


@cache
def maximum(symbols: int) -> tuple[float, float, float]:
    """M, P times the variance of the error of scale where it is worst (for vectors along an axis), and S."""
    points, step = np.linspace(-8, 8, 3201, retstep=True)
    masses, rivals_below = np.exp(-(points**2) / 2) * step / math.sqrt(math.tau), ndtr(points) ** (symbols - 1)
    expected = float(symbols * (points * rivals_below) @ masses)
    influence = np.cumsum(rivals_below) * step - points / symbols
    square = float(symbols * (points**2 * rivals_below) @ masses)
    return expected, float(symbols * (influence - influence @ masses) ** 2 @ masses / expected**2), square


def best_design(study: Resolved) -> Design:
    size, room = len(study.columns), 1 << (study.bits or 32)

    def fresh(symbols: int) -> Design:
        period = period_for(Budget.of(study), symbols, size)
        return Design(Packing(symbols, 1, *outlook(study, symbols, period), period))

    choices = (*_CHOICES, room - 1) if carries_missing(study) and room in _CHOICES[1:] else _CHOICES
    fitting = (symbols for symbols in choices if symbols <= min(room, MAX_ENTRIES // size))
    best = min(map(fresh, fitting), key=lambda design: design.variance)
    shared = maximum(best.symbols)[1]
    pool = max(math.ceil(shared * study.users / (_POOL_LOSS * size * best.variance)), _LEAST_POOL)
    most = MAX_POOL // best.symbols
    if pool >= study.users * size or pool > 1.9 * most:  # Sharing would save nothing, or lose 2%.
        return best
    return Design(best.packing, min(pool, most))


def send_direction(study: Resolved, coins: Coins) -> Rounds:
    design, size, radius = best_design(study), len(study.columns), study.radius
    encoder = Argmax(
        columns=size, symbols=design.symbols, slots=study.users, radius=radius, pool=design.pool, seed=coins.seed()
    )
    messages = yield Round(design.packing.channel(study, encoder), accepts_stored_channel=True)
    split = split_missing(messages)
    found, stderr = _decode(study, split.messages)
    found = divide(split, Estimates(*(radius * each for each in found)), 0, study.alpha)
    stderr = stderr_after_dividing(split, radius * stderr, found.estimate, radius, study.alpha)
    return in_range(study, found).answer(study, stderr, found.estimate)


def _decode(study: Resolved, messages: Messages) -> tuple[Estimates, Floats]:
    """The estimates and their standard errors, in units of the radius."""
    encoder = messages.channel.encoder
    assert isinstance(encoder, Argmax)
    design, size = Design(Packing(encoder.symbols, 1, messages.channel.response.keep), encoder.pool), encoder.columns
    weights = np.eye(design.symbols, dtype=np.float32) - 1 / design.symbols
    sums, squares, users = np.zeros(size), np.zeros(size), len(messages)
    for rows, normals, signs in encoder.directions(messages.slots):
        named = (weights[messages.symbols[rows], None] @ normals)[:, 0] * signs
        sums += named.sum(axis=0)
        squares += np.einsum("ij,ij->j", named, named)
    mean = sums / (max(users, 1) * design.gain)
    seen = (squares / (max(users, 1) * design.gain**2) - mean**2) / max(users - 1, 1)
    # A few answers may show any variance, but it lies between these, whatever the vectors are.
    least, most = (max(design.variance + more, 0) / max(users, 1) for more in (min(design.along - 1, 0), design.along))
    variance, shared = np.maximum(seen, least), design.scale_variance * mean**2
    reach = -stdtrit(users - 1, study.alpha / 2) * np.sqrt(variance + shared) if users > 1 else np.inf
    stderr = np.sqrt(np.minimum(cautious_stderr(variance, users - 1) ** 2, most) + shared)
    return Estimates(mean, mean - reach, mean + reach), stderr


def predicted_error(study: Resolved, length: float | None = None) -> float:
    """For a mean of this length, or by default of the worst."""
    design, squared = best_design(study), 1 if length is None else (length / study.radius) ** 2
    by_length = design.packing.scale_variance - 1 / design.packing.kept
    variance = len(study.columns) * design.variance + design.along
    variance += max(by_length, 0) if length is None else by_length * squared
    return study.radius * math.sqrt(max(variance, 0) / study.users + design.scale_variance * squared)


def _ball_family(study: Resolved) -> None:
    if study.family != "ball":
        raise UnsuitedError("it is for family = 'ball'")


BALL = declare(
    name="ball",
    model="public",
    summary="Each device names the nearest of a few seeded directions. Unbiased for any vectors within radius.",
    error=predicted_error,
    rounds=send_direction,
    requires=(requires.several_columns, requires.fixed_size, _ball_family),
    source="nearest to Isik, Chen, Özgür, Weissman and No (2023), "
    "Exact optimality of communication-privacy-utility tradeoffs in distributed mean estimation",
)
