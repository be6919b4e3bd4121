"""Bisection on a blackboard: the devices' exact quantile, in about two bits a device.

This is plain binary search, also called distributed selection. Letting devices stay silent was designed for this
project.

The referee keeps a run of grid points that holds the answer, and halves it each round by asking "are you above this
cut?". A device whose earlier bits put it outside the run stays silent, since the board already shows its answer. On
spread data each round therefore hears half as many as the last.

The quantile is that of the devices that answer the first round. The estimate supposes that any that drop out later
would have split as the others did, and the interval holds whatever they would have said.

With privacy no answer follows from earlier ones, so everyone speaks in every round, for an equal share of epsilon.
A missing value then says "below" with chance q, which leaves the quantile where it is.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from scipy import special

from fewbits.protocols.channels.response import UNITS, RandomisedResponse, budget_units
from fewbits.protocols.kit import Cells, Channel, Flags, Resolved, UnsuitedError, declare
from fewbits.protocols.rounds import Answer, Chosen, Coins, Fresh, Round, Rounds
from fewbits.protocols.stats import missing
from fewbits.protocols.tasks.quantile.ranks import STEEPNESS, rank_of

MAX_DEPTH = 52  # A float tells no more points apart.
MAX_PRIVATE_DEPTH = 16  # Every further round would take epsilon from the others.

_EXACT = "The interval holds these devices' quantile, whatever alpha is. It says nothing of a wider population."


@dataclass(frozen=True)
class Grid:
    """The whole numbers of a range with whole ends, if the bits can name them. Or else the tops of equal cells."""

    first: float
    step: float
    points: int

    @classmethod
    def of(cls, study: Resolved) -> "Grid":
        start, stop = study.bounds
        most = 1 << min(study.bits or MAX_DEPTH, MAX_DEPTH if study.epsilon is None else MAX_PRIVATE_DEPTH)
        wholes = math.floor(stop) - math.ceil(start) + 1
        if wholes == stop - start + 1 and wholes <= most:
            return cls(math.ceil(start), 1, wholes)
        return cls(start + (stop - start) / most, (stop - start) / most, most)

    @property
    def depth(self) -> int:
        return (self.points - 1).bit_length()

    def middle(self, run: range) -> float:
        """Of a run of points, given by their numbers."""
        return float(self.first + (run[0] + run[-1]) // 2 * self.step)


def bisect(study: Resolved, coins: Coins) -> Rounds:
    return (_exactly if study.epsilon is None else _privately)(study, Grid.of(study))


def _exactly(study: Resolved, grid: Grid) -> Rounds:
    run, ranks = range(grid.points), _Ranks(study)
    speakers: Fresh | Chosen = Fresh()
    while len(run) > 1:
        messages = yield Round(_above(study, grid.middle(run)), speakers)
        ranks.count(speakers, len(messages))
        if not len(messages):
            break
        above = messages.symbols.astype(bool)
        upper = ranks.split(grid.middle(run), above)
        run = _half(run, upper=upper)
        speakers = Chosen(messages.tickets.compress(above if upper else ~above))
    return replace(_answer(study, grid.middle(run), ranks.low, ranks.high), notes=ranks.notes)


def _privately(study: Resolved, grid: Grid) -> Rounds:
    """Each round tests its own cut, at an equal share of alpha."""
    run, everyone = range(grid.points), Chosen(np.arange(study.users, dtype=np.uint32))
    (low, high), tail = study.bounds, study.alpha / (2 * grid.depth)
    answered, splits = np.zeros(study.users, bool), []
    while len(run) > 1:
        cut = grid.middle(run)
        messages = yield Round(_above(study, cut), everyone)
        answered[messages.tickets] = True
        splits.append(split := missing.split_missing(messages))
        if not len(messages):
            break
        asked, above = len(split.messages), int(np.count_nonzero(split.messages.symbols))
        chance = _chance_below(study.q, messages.channel.response.keep)
        if special.bdtr(asked - above, asked, chance) <= tail:
            low = max(low, cut)
        if special.bdtr(above, asked, 1 - chance) <= tail:
            high = min(high, cut)
        run = _half(run, upper=asked - above < asked * chance)
    answer = _answer(study, grid.middle(run), min(low, high), max(low, high))
    # So far `skipped` counts messages, and each device sent several.
    skipped, heard = missing.skipped_in(splits), sum(split.heard for split in splits)
    skipped = skipped and round(skipped * int(answered.sum()) / heard)
    return replace(answer, skipped=skipped, notes=missing.doubts_about(splits))


def _answer(study: Resolved, estimate: float, low: float, high: float) -> Answer:
    """The standard error is that of a point anywhere in the interval."""
    low, high = float(low), float(high)
    return Answer(estimate=min(max(estimate, low), high), low=low, high=high, stderr=(high - low) / math.sqrt(12))


def _chance_below(q: float, keep: float) -> float:
    """That of hearing "below", were the cut at the quantile."""
    return keep * q + (1 - keep) / 2


def _half(run: range, *, upper: bool) -> range:
    """The lower half ends at the middle point."""
    lower = (len(run) + 1) // 2
    return run[lower:] if upper else run[:lower]


class _Ranks:
    """How many devices lie under the run and within it, and bounds that hold whatever the lost ones would have said."""

    def __init__(self, study: Resolved) -> None:
        self._q, (self.low, self.high) = study.q, study.bounds
        self._users = self._lost = self._surely_under = 0
        self._under = self._within = Fraction()  # These two share out the lost devices as the others split.

    def count(self, speakers: Fresh | Chosen, answered: int) -> None:
        if isinstance(speakers, Fresh):
            self._users, self._within = answered, Fraction(answered)
        else:
            self._lost += len(speakers.tickets) - answered

    def split(self, cut: float, above: Flags) -> bool:
        """Take in the answers about a cut, and say whether the quantile is above it."""
        below, needed = len(above) - int(np.count_nonzero(above)), rank_of(self._q, self._users)
        if self._surely_under + below >= needed:
            self.high = min(self.high, cut)
        elif self._surely_under + below + self._lost < needed:
            self.low = max(self.low, cut)
        lower_half = self._within * below / len(above)
        if self._under + lower_half >= needed:
            self._within = lower_half
            return False
        self._within -= lower_half
        self._under += lower_half
        self._surely_under += below
        return True

    @property
    def notes(self) -> tuple[str, ...]:
        lost = f"{self._lost:,} of {self._users:,} devices dropped out in mid-study, so the estimate may not be exact."
        return (_EXACT, lost) if self._lost else (_EXACT,)


def _above(study: Resolved, cut: float) -> Channel:
    encoder, chances = Cells(columns=1, cells=2, origin=cut), np.array([study.q, 1 - study.q])
    channel = missing.channel_with_missing(study, encoder, chances=chances, period=missing.SPARSE_PERIOD)
    return Channel.of(channel.encoder, _epsilon_a_round(study))


def _epsilon_a_round(study: Resolved) -> float | None:
    """Whole billionths, so that the rounds add up exactly."""
    return None if study.epsilon is None else budget_units(study.epsilon) // Grid.of(study).depth / UNITS


def _require_name_under_epsilon(study: Resolved) -> None:
    if study.epsilon is not None and study.protocol == "auto":
        raise UnsuitedError("with epsilon it is only for comparison, and runs only by name")


def predicted_error(study: Resolved) -> float:
    keep = RandomisedResponse.within(2, _epsilon_a_round(study)).keep
    chance, asked = _chance_below(study.q, keep), study.users * missing.outlook(study, 2, missing.SPARSE_PERIOD).kept
    noise = chance * (1 - chance) / keep**2 / asked
    return math.hypot(math.sqrt(noise), STEEPNESS / Grid.of(study).points / math.sqrt(3))


BISECTION = declare(
    name="bisection",
    model="blackboard",
    summary="Devices say which half they are in, again and again. Without privacy it is exact for those devices.",
    error=predicted_error,
    rounds=bisect,
    requires=(_require_name_under_epsilon,),
)
