"""The tiered hash: find the common categories, then keep them out of the rare ones' way.

It was designed for this project, on top of the linear hash of `hashing.py`.

Under epsilon, a category's reading is blurred by randomised response and by the holders of every category that
shares its cell. At the best number of cells the two are equal. So after a round of the plain hash, the commonest
categories move to a few cells of their own. With t = e^epsilon and K symbols in all, a rare category in a tier of
C cells and mass M has

    users * variance = (t + K - 1) (1 + (t - 1) M / C) / ((t - 1)^2 (1 - 1 / C))

The few leaders are measured worse, and the many others better. Where no split pays, as on even data or at a small
epsilon, the later rounds keep the plain hash, and lose next to nothing.
"""

import math
from dataclasses import dataclass

import numpy as np

from fewbits.protocols.base.arrays import Floats, index_type
from fewbits.protocols.kit import Channel, LinearHash, Resolved, TieredHash, UnsuitedError, declare
from fewbits.protocols.rounds import Coins, Fresh, Messages, Round, Rounds
from fewbits.protocols.stats import walsh
from fewbits.protocols.stats.alphabets import most_symbols
from fewbits.protocols.stats.frequency_oracle import best_hash, best_hash_bits, hash_collision
from fewbits.protocols.stats.histograms import histogram_answer, histogram_of_samples
from fewbits.protocols.stats.shrinkage import shrink_unbiased
from fewbits.protocols.stats.variance import Variance, with_even_slots
from fewbits.protocols.tasks.histogram import direct, hashing
from fewbits.protocols.tasks.histogram.adaptive import commonest_first, prompt_bytes

_ROUND_ENDS = (0.1, 0.35, 1)  # The share of the users that has spoken after each round. See `make fit-tiers`.
_DOUBT = 3  # A share that noise hides is known to within about so many times itself. See `make fit-tiers`.
_RANKS = 48  # How many numbers of leaders are tried.
_MOST_BITS_SAVED = 3  # The others' tier has at most so many bits fewer than the plain hash.
_WORTHWHILE = 0.998  # Tiers must bring the error under this much of the plain hash's.

# For the prediction: users saved are a small power of the gain in a tier of this mass.
_USUAL_MASS, _USUAL_POWER = 0.3, 0.1  # See `make fit-tiers`.
_FEWEST_CATEGORIES, _VISIBLE_ERROR = 128, 0.003  # See `make fit-tiers`.
_DOUBLINGS_TO_FULL_GAIN = 4  # Of the categories, from the fewest.
_PRICE = 1.005  # A handicap for the extra rounds, so that a mere tie goes to one round.


def ask_in_tiers(study: Resolved, coins: Coins) -> Rounds:
    if study.size == 1:
        return (yield from direct.send_category(study, coins))
    rounds: list[RoundShares] = []
    encoder: LinearHash | TieredHash = best_hash(study.size, study.bits, study.epsilon)
    estimate, left = np.full(study.size, 1 / study.size), study.users
    for speakers in round_sizes(study):
        messages = yield Round(Channel.of(encoder, study.epsilon), Fresh(speakers))
        left -= speakers
        if len(messages):
            rounds.append(RoundShares.of(messages))
            shares, variance = _mean_by_precision(rounds, estimate)
            estimate = shrink_unbiased(shares, variance)
            if left:
                encoder = hash_for(study, estimate, 1 / np.asarray(variance.background), left, messages.rng)
    if not rounds:
        return histogram_of_samples(study, np.zeros(study.size, np.int64))
    return histogram_answer(study, estimate, *_unbiased_with_intervals(rounds, study.alpha))


@dataclass(frozen=True, eq=False)
class RoundShares:
    """One round's unbiased shares, and their variance."""

    users: int
    shares: Floats
    variance: Variance

    @classmethod
    def of(cls, messages: Messages) -> "RoundShares":
        encoder = messages.channel.encoder
        if isinstance(encoder, LinearHash):
            return cls(len(messages), *_read_tier(encoder, 0, messages))
        assert isinstance(encoder, TieredHash)
        leaders = LinearHash(encoder.size, encoder.leader_bits, encoder.stride)
        leading, leaders_variance = _read_tier(leaders, 1 << encoder.bits, messages)
        others, others_variance = _read_tier(encoder.hash, 0, messages)
        leads = encoder.leads
        variance = leaders_variance.times(1.0 * leads) + others_variance.times(1.0 - leads)
        return cls(len(messages), np.where(leads, leading, others), variance)


def round_sizes(study: Resolved) -> list[int]:
    ends = sorted({math.ceil(end * study.users) for end in _ROUND_ENDS})
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


def hash_for(
    study: Resolved, shares: Floats, precisions: Floats, users: int, rng: np.random.Generator
) -> LinearHash | TieredHash:
    """The hash with which `users` more would leave the least error in these shares, known so far to `precisions`."""
    plain, kind = best_hash(study.size, study.bits, study.epsilon), index_type(study.size)
    order = commonest_first(shares, rng)
    # Categories are grouped by rank, from each of these to the next, and the leaders may end before any group.
    ranks = np.unique(np.geomspace(1, study.size, _RANKS, endpoint=False).astype(np.intp)) - 1
    counts, masses = np.diff(ranks, append=study.size), np.add.reduceat(shares[order], ranks)
    known = np.add.reduceat(precisions[order], ranks) / counts + (_DOUBT * masses / counts + 1e-30) ** -2
    cuts = np.flatnonzero(ranks * kind.itemsize <= prompt_bytes(study.users))
    leading, mass = np.arange(len(ranks)) < cuts[:, None], (masses.cumsum() - masses)[cuts, None]

    def errors(variances: Floats | float) -> Floats:
        return np.asarray((known + users / variances) ** -0.5 @ counts)

    best: LinearHash | TieredHash = plain
    least = _WORTHWHILE * errors(_variance(study, plain.symbols, plain.symbols, 1))
    for bits, leader_bits in _splits(study):
        symbols = 2**bits + 2**leader_bits
        inside, outside = _variance(study, symbols, 2**leader_bits, mass), _variance(study, symbols, 2**bits, 1 - mass)
        found = errors(np.where(leading, inside, outside))
        if found.min() < least:
            leaders = np.sort(order[: ranks[found.argmin()]]).astype(kind)
            best, least = TieredHash(study.size, bits, plain.stride, leader_bits, leaders), found.min()
    return best


def _splits(study: Resolved) -> list[tuple[int, int]]:
    """The bits of the others' tier and the leaders', wherever both fit in those of the plain hash."""
    most = best_hash_bits(study.size, study.bits, study.epsilon)
    pairs = [(bits, fewer) for bits in range(max(most - _MOST_BITS_SAVED, 1), most) for fewer in range(1, bits + 1)]
    return [(bits, fewer) for bits, fewer in pairs if 2**bits + 2**fewer <= most_symbols(study.size, study.bits)]


def _variance(study: Resolved, symbols: int, cells: int, mass: Floats | float) -> Floats | float:
    """The formula at the top of the module, for a tier of so many cells and this mass."""
    excess = math.expm1(study.epsilon or 0)
    return (excess + symbols) * (1 + excess * mass / cells) / (excess**2 * (1 - 1 / cells))


def _read_tier(tier: LinearHash, first: int, messages: Messages) -> tuple[Floats, Variance]:
    """The unbiased shares and their variance, were every category in the tier whose symbols start at `first`.

    A message in the tier scores 1 - c for the categories of its cell and -c for the rest, where c is the chance that
    two share a cell. The holders of other categories then add nothing on average, whatever their mass.
    """
    within = np.flatnonzero((messages.symbols >= first) & (messages.symbols < first + tier.symbols))
    symbols = messages.symbols[within]
    hits = walsh.hits(tier, messages.slots[within], symbols & (tier.symbols - 1))
    response, collision, users = messages.channel.response, hash_collision(tier.size, tier.bits), len(messages)
    gap = response.keep * (1 - collision)
    stray = (1 - response.keep) / response.symbols * (1 - collision * tier.symbols)  # The mean score of noise.
    shares = ((hits - collision * len(within)) / users - stray) / gap
    rate = (len(within) + 1) / (users + 1)
    background = (rate * collision * (1 - collision) + stray * (1 - 2 * collision - stray)) / gap**2
    variance = Variance(background / users, (1 - 2 * collision - 2 * stray) / gap / users, 1 / users)
    return shares, with_even_slots(variance, collision / (1 - collision) / users, shares, messages)


def _mean_by_precision(rounds: list[RoundShares], guess: Floats) -> tuple[Floats, Variance]:
    """The rounds' mean, with weights that would be best if the guess were right, and its variance."""
    total, shares = np.zeros((2, len(guess)))
    variance = Variance(0)
    for each in rounds:
        weights = 1 / (each.variance.background + each.variance.slope * guess)
        total += weights
        shares += weights * each.shares
        variance += each.variance.times(weights)
    return shares / total, variance.times(1 / total)


def _unbiased_with_intervals(rounds: list[RoundShares], alpha: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The unbiased shares, their score intervals, and their standard errors.

    Rounds count by their users. Weights by precision would be biased, since early luck decides who leads.
    """
    users = sum(each.users for each in rounds)
    shares, variance = np.zeros(len(rounds[0].shares)), Variance(0)
    for each in rounds:
        shares += each.shares * (each.users / users)
        variance += each.variance.times(each.users / users)
    return shares + (1 - shares.sum()) / len(shares), *variance.bounds(shares, alpha), variance.stderr(shares)


def _require_epsilon(study: Resolved) -> None:
    if study.epsilon is None:
        raise UnsuitedError("it needs epsilon; for bits alone, use adaptive-blocks")


def predicted_error(study: Resolved) -> float:
    """The plain hash's, less what tiers save on data of usual skew, by a fit to simulations.

    They need many categories, and users enough to see the common ones. Short of that the plain hash is to be preferred.
    """
    if study.size == 1:
        return 0
    error, cells = hashing.predicted_error(study), 1 << best_hash_bits(study.size, study.bits, study.epsilon)
    plain = _variance(study, cells, cells, 1)
    tiered = [_variance(study, 2**bits + 2**fewer, 2**bits, _USUAL_MASS) for bits, fewer in _splits(study)]
    enough_categories = min(
        max(math.log2(study.size / max(_FEWEST_CATEGORIES, 2 * cells)) / _DOUBLINGS_TO_FULL_GAIN, 0), 1
    )
    enough_users = 1 / (1 + 2 * math.pi * (error / study.size / _VISIBLE_ERROR) ** 2)
    power = _USUAL_POWER * enough_categories * enough_users / 2
    return float(_PRICE * error * (min([plain, *tiered]) / plain) ** power)


TIERED_HASH = declare(
    name="tiered-hash",
    model="sequential",
    constraints="epsilon, with or without bits",
    summary="A first look by hash, then two rounds in which the common categories keep to cells of their own.",
    error=predicted_error,
    rounds=ask_in_tiers,
    requires=(_require_epsilon,),
    worst_error=hashing.predicted_error,
)
