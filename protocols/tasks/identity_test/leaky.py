"""Leaky queries: a family of channels on which interaction lowers the order of the users that a test needs.

That interaction can help a test is a result of Acharya, Canonne, Liu, Sun and Tyagi (2022). "Leaky query" is our name.
Our channel and three testers may differ from that paper's.

With d categories, a device leaks its category with probability 1 / sqrt(d), and otherwise says whether it is
in a set of the referee's choosing. Whether it leaks does not depend on its value, so leaks are exact samples.
Given how many devices replied about a set S, those who said yes are binomial with chance p(S).

A set chosen in advance differs from the reference q only by luck, and users grow as d. A set chosen from
earlier leaks leans to where p exceeds q, and users grow as d^(3/4).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, ndtri

from fewbits.protocols.kit import Array, Channel, Flags, Floats, LeakyQuery, Resolved, UnsuitedError
from fewbits.protocols.rounds import Answer, Coins, Fresh, Messages, Round, Rounds
from fewbits.protocols.stats import monte_carlo
from fewbits.protocols.stats.leaks import leak_notes, leaky_query, under_leaks
from fewbits.protocols.stats.monte_carlo import require_reachable
from fewbits.protocols.stats.power import POWER, needed_score
from fewbits.protocols.tasks.identity_test.direct import central_distance, central_pvalue

HALVES = 2
STAGES = 8

_REFUTED = Answer(pvalue=0.0, notes=("Some device holds a category to which the reference gives no mass.",))
_LEAST_SCORE = -2.0  # A few leaks that show nothing have a p-value of 1, which must not outweigh the replies.
_FIRST_SHARE = 0.05  # Of alpha, for the halves of `follow-leaks`. It costs the other stages about 1% more users.

# Fitted to simulations. See `make fit-leaky`.
_HALVES_SIGNAL = 1.37  # `leaky-halves` weighs its evidence for this multiple of a normal test's needed signal.
_HALVES_USERS = 0.93  # The users that it needs, over those of the leaks alone.
_FOLLOWING_FACTOR, _FOLLOWING_POWER = 1.08, 0.75  # `follow-leaks` needs factor + d^-power times a normal test's score.


class Heard(NamedTuple):
    """One round's leaks of each category, and for each slot its replies, its yeses and the null chance of a yes."""

    leaks: Array
    replies: Array
    yeses: Array
    chances: Floats

    @classmethod
    def of(cls, messages: Messages, null: Floats) -> "Heard":
        query = messages.channel.encoder
        assert isinstance(query, LeakyQuery)
        leaks, replies = np.hsplit(messages.counts(), [query.size])
        inside, outside = query.sets @ null, ~query.sets @ null  # Their ratio is exactly 0 or 1 where it should be.
        return cls(leaks.sum(axis=0), replies.sum(axis=1), replies[:, 1], inside / (inside + outside))

    def refutes(self, null: Floats) -> bool:
        """Whether some device said what none could under the null."""
        never, always = self.chances == 0, self.chances == 1
        return bool(self.leaks[null == 0].any() or self.yeses[never].any() or (self.yeses < self.replies)[always].any())


def judge_leaks(study: Resolved, coins: Coins) -> Rounds:
    messages = yield Round(Channel.of(leaky_query(study), None), accepts_stored_channel=True)
    leaks = messages.counts()[0, : study.size]
    return Answer(pvalue=central_pvalue(leaks, study.null, study.alpha, messages.rng), notes=leak_notes(leaks))


def ask_about_halves(study: Resolved, coins: Coins) -> Rounds:
    """Add the evidence of the leaks to that of replies about random halves, as a Gaussian likelihood ratio would.

    The leaks enter as the normal score of their own p-value. Under the null that is at most a standard normal,
    and independent of the replies, so the simulation need not draw leaks again.
    """
    query = replace(leaky_query(study), halves=HALVES, seed=coins.seed())
    messages = yield Round(Channel.of(query, None), accepts_stored_channel=True)
    heard, rng = Heard.of(messages, study.null), messages.rng
    if heard.refutes(study.null):
        return _REFUTED
    signal, halves = _needed_signal(study.alpha), len(heard.replies)
    variances = heard.replies * heard.chances * (1 - heard.chances)
    weights = np.divide(signal / (signal + halves) / 2, variances, out=np.zeros(halves), where=variances > 0)

    def statistic(scores: Floats, yeses: Array) -> Floats:
        squares = (yeses - heard.replies * heard.chances) ** 2
        return np.asarray(signal / math.sqrt(2) * np.maximum(scores, _LEAST_SCORE) + squares @ weights)

    def draw(count: int) -> Floats:
        return statistic(rng.standard_normal(count), rng.binomial(heard.replies, heard.chances, (count, halves)))

    score = -ndtri(central_pvalue(heard.leaks, study.null, study.alpha, rng))
    return Answer(pvalue=monte_carlo.pvalue(float(statistic(score, heard.yeses)), draw, study.alpha))


def follow_leaks(study: Resolved, coins: Coins) -> Rounds:
    """Each stage asks about the categories that have leaked too often so far. Too many yeses reject.

    The sets depend on leaks and never on replies, so given the leaks the yeses are independent binomials.
    The first stage has no leaks to follow, so it asks about random halves. Those see a change in a few common
    categories long before the leaks do.
    """
    plain, leaks, stages = leaky_query(study), np.zeros(study.size, np.int64), []
    query = replace(plain, halves=HALVES, seed=coins.seed())
    for speakers in _stage_sizes(study.users):
        messages = yield Round(Channel.of(query, None), Fresh(speakers))
        stages.append(heard := Heard.of(messages, study.null))
        if heard.refutes(study.null):
            return _REFUTED
        leaks += heard.leaks
        query = replace(plain, members=np.packbits(suspects(leaks, study.null, messages.rng), bitorder="little"))
    following = _too_many_yeses(stages[1:], study.alpha, messages.rng) if len(stages) > 1 else 1
    pvalue = min(following / (1 - _FIRST_SHARE), _uneven_halves(stages[0]) / _FIRST_SHARE, 1)
    return Answer(pvalue=pvalue, notes=leak_notes(leaks))


def _stage_sizes(users: int) -> list[int]:
    return [int(size) for size in np.diff(np.arange(STAGES + 1) * users // STAGES) if size]


def _uneven_halves(heard: Heard) -> float:
    """A p-value from both exact tails of each half's yeses, by Bonferroni's inequality."""
    tails = bdtr(heard.yeses, heard.replies, heard.chances), bdtrc(heard.yeses - 1, heard.replies, heard.chances)
    return float(np.min(tails) * np.size(tails))


def _too_many_yeses(stages: list[Heard], alpha: float, rng: np.random.Generator) -> float:
    """The p-value of the yeses of all stages together."""
    _, replies, yeses, chances = map(np.concatenate, zip(*stages, strict=True))

    def draw(count: int) -> Floats:
        return np.asarray(rng.binomial(replies, chances, (count, len(replies))).sum(axis=1), float)

    return monte_carlo.pvalue(float(yeses.sum()), draw, alpha)


def suspects(leaks: Array, null: Floats, rng: np.random.Generator) -> Flags:
    """The categories whose leaks lie in the upper tail of their null law. If that is uniform, those above the mean.

    A coin decides the borderline count, so that under the null all categories are equally likely suspects. Then
    each adds to the expected excess of yeses, whichever way it departs. "Above its own mean" would favour the
    likelier categories, and be blind to data that is flatter than the reference.
    """
    total, possible = int(leaks.sum()), np.count_nonzero(null)
    level = bdtrc(total // possible, total, 1 / possible)
    above, from_here = bdtrc(leaks, total, null), bdtrc(leaks - 1, total, null)
    return np.asarray(above + rng.random(len(null)) * (from_here - above) < level)


def _needed_signal(alpha: float) -> float:
    """About the 4 n distance^2 / d at which the public test has power 0.8."""
    return _HALVES_SIGNAL * needed_score(alpha)


def _leaks_distance(study: Resolved) -> float:
    return central_distance(study.size, study.users * leaky_query(study).leak, study.alpha)


def _halves_distance(study: Resolved) -> float:
    return _leaks_distance(study) * math.sqrt(_HALVES_USERS)


def _following_distance(study: Resolved) -> float:
    """The excess of yeses is 4 distance^2 sqrt(replies * seen) standard deviations, while leaks are sparse.

    `seen` is the leaks of one category before the average stage. Dense leaks are worth 2 / pi as much. The
    factor on the score is fitted to simulations, and pays for the luck of the sets.
    """
    leak = leaky_query(study).leak
    if leak == 1:
        raise UnsuitedError("with one category every device leaks, and none replies")
    users = max(study.users + math.log(1 - POWER) / leak, 1)  # Until the first leak there is nothing to follow.
    seen = users * leak / study.size * (STAGES - 1) / (2 * STAGES)
    worth = 2 / math.pi + (1 - 2 / math.pi) / (1 + 4 * seen)
    score = needed_score(study.alpha) * (_FOLLOWING_FACTOR + study.size**-_FOLLOWING_POWER)
    distance = math.sqrt(score / (4 * math.sqrt(users * (1 - leak) * seen * worth)))
    # Past 1/2 an alternative piles up on a few categories. Repeated leaks show that best, and this test ignores them.
    return distance if distance <= 0.5 else max(distance, _leaks_distance(study))


PRIVATE = under_leaks(
    name="leaks",
    model="private",
    summary="Run the central test on the categories that leak.",
    error=_leaks_distance,
    rounds=judge_leaks,
    requires=(require_reachable,),
)
PUBLIC = under_leaks(
    name="leaky-halves",
    model="public",
    summary="Weigh the leaks together with replies about random halves of the categories.",
    error=_halves_distance,
    rounds=ask_about_halves,
    requires=(require_reachable,),
)
SEQUENTIAL = under_leaks(
    name="follow-leaks",
    model="sequential",
    summary="Ask later devices about the categories that have leaked too often.",
    error=_following_distance,
    rounds=follow_leaks,
    requires=(require_reachable,),
    source="compare Acharya, Canonne, Liu, Sun and Tyagi (2022), Interactive inference under information constraints",
)
