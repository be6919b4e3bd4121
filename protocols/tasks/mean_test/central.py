"""The baseline for mean tests: each device sends its vector in the clear, at one entry a round, to 32 bits.

Gaussian entries give a chi-square test, through Student's t where sigma is unknown. Bernoulli entries give exact
binomial counts. For bounded ones, gamblers bet against the reference with fixed stakes: under the null their
average wealth has mean 1, however the entries depend on each other, so its inverse is a p-value.
Compare Waudby-Smith and Ramdas (2024), Estimating means of bounded random variables by betting.
"""

import math

import numpy as np
from scipy.special import chdtrc, logsumexp, ndtri, stdtr

from fewbits.protocols.kit import Answer, Cells, Channel, Chosen, Coins, Floats, Resolved, Round, Rounds, baseline
from fewbits.protocols.stats import monte_carlo
from fewbits.protocols.stats.power import POWER, needed_signal
from fewbits.protocols.tasks.mean import requires
from fewbits.protocols.tasks.mean.central import round_for_each_entry
from fewbits.protocols.tasks.mean.estimates import value_range
from fewbits.protocols.tasks.mean_test import signs

_HALF_STEPS = (1 << 31) - 1
_REACH = 1 << 12  # In sigma, for Gaussians of no known range.
_BOLDEST = 0.75  # The most of its wealth that a stake can lose on one draw.


def send_entries(study: Resolved, coins: Coins) -> Rounds:
    null, everyone, rows = np.array(study.reference), Chosen(np.arange(study.users)), []
    unbounded = study.family == "gaussian" and study.range is None
    reach = _REACH * (study.sigma or 1) if unbounded else float(np.ptp(value_range(study)))
    width = reach / _HALF_STEPS
    for entry, mean in enumerate(null.tolist()):
        read = np.array([entry], np.uint16)
        cells = Cells(
            columns=len(null), cells=2 * _HALF_STEPS + 1, origin=mean - reach, width=width, features=read, strata=1
        )
        messages = yield Round(Channel.of(cells, None), everyone)
        shifts = (messages.symbols.astype(np.float64) - _HALF_STEPS) * width
        rows.append((_summary(study, mean, shifts, reach), len(shifts)))
    summaries, asked = np.array(rows).T
    if study.family == "gaussian":
        return Answer(pvalue=float(chdtrc(len(null), summaries.sum())))
    if study.family == "bernoulli":
        shares = signs.null_shares(study)
        return Answer(pvalue=signs.binomial_pvalue(summaries, asked.astype(int), shares, study.alpha, messages.rng))
    return Answer(pvalue=math.exp(min(0, math.log(len(null)) - logsumexp(summaries))))


def _summary(study: Resolved, mean: float, shifts: Floats, reach: float) -> float:
    """One entry's count of highs, log of wealth or squared score, from its values less the reference."""
    users = len(shifts)
    if study.family == "bernoulli":
        return int(np.count_nonzero(mean + shifts > sum(value_range(study)) / 2))
    if study.family == "bounded":
        low, high = value_range(study)
        fractions = _BOLDEST / 2.0 ** np.arange(_stakes(study))
        # A loss is at most the way from the reference to the far end, and one step of rounding.
        losses = np.array([mean - low, mean - high]) + np.array([reach, -reach]) / _HALF_STEPS
        wealths = [np.log1p(stake * shifts).sum() for stake in np.outer(fractions, 1 / losses).flat]
        return float(logsumexp(wealths)) - math.log(len(wealths))
    if study.sigma:
        return float(shifts.sum() / study.sigma) ** 2 / max(users, 1)
    if users < 2:
        return 0.0
    deviation = math.hypot(shifts.std(ddof=1), reach / _HALF_STEPS)
    return float(ndtri(stdtr(users - 1, -abs(shifts.mean()) * math.sqrt(users) / deviation))) ** 2


def predicted_distance(study: Resolved) -> float:
    if study.family == "bernoulli":
        monte_carlo.require_reachable(study)
    size = len(study.columns)
    signal = _signal_for_bets(study) if study.family == "bounded" else needed_signal(size, study.alpha, random=False)
    return signs.spread(study) * math.sqrt(signal / study.users)


def _stakes(study: Resolved) -> int:
    """How many are bet on each side of each entry. Each is half the last."""
    return math.ceil(math.log(study.users + 1, 4))


def _signal_for_bets(study: Resolved) -> float:
    """An entry whose score is z earns its best stake about exp(z^2 / 2), and the stakes beside that a little more.

    That must outweigh all the other gamblers. A shift lies in one entry or, at the other extreme, evenly in all.
    """
    size = len(study.columns)
    score = math.sqrt(2 * math.log(2 * _stakes(study) * size / study.alpha))
    return float(max((score + ndtri(1 - (1 - POWER) ** (1 / shifted))) ** 2 * shifted for shifted in (1, size)))


CENTRAL = baseline(
    model="blackboard",
    summary="The baseline: each device sends its value in the clear, at one entry a round.",
    error=predicted_distance,
    rounds=send_entries,
    requires=(requires.fixed_size, signs.no_ball),
    cost=round_for_each_entry,
)
