"""Adaptive blocks: look at everything, then ask more often about what is common.

This is localise and refine, nearest to Chen, Kairouz and Özgür (2021). Theirs has two rounds, and is stated first for
squared error. Ours has three, starts with the linear hash, and shares out the devices to minimise total variation.

If n users are asked about a block, it adds S / sqrt(n) to the total variation, where S is the sum of the square
roots of its shares. The least total comes from blocks of like shares, each asked in proportion to S^(2/3). Rounds
two and three choose such blocks, each from the best estimate so far.

The first round uses the linear hash. Even blocks would be simpler, but there a category is seen only
by the users asked about it, and they take several times as many users to find the common ones.
"""

import math
from functools import partial

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, index_type
from fewbits.protocols.channels.blocks import MAX_TURNS, Blocks
from fewbits.protocols.kit import Channel, Cost, Resolved, clopper_pearson, declare, histogram_answer
from fewbits.protocols.rounds import Coins, Fresh, Messages, Round, Rounds
from fewbits.protocols.stats import shrinkage
from fewbits.protocols.stats.alphabets import sends_category
from fewbits.protocols.stats.frequency_oracle import best_hash, count_hits
from fewbits.protocols.stats.variance import Variance, with_even_slots
from fewbits.protocols.tasks.histogram import blocks, direct
from fewbits.protocols.tasks.histogram.blocks import BlockCounts

# The hash takes a share of the users that is scale / sqrt(hits a category), within bounds.
_HASH_SCALE, _LEAST_HASHED, _MOST_HASHED = 0.3, 0.03, 0.8  # See `make fit-blocks`.
_PROMPT_BYTES, _USERS_A_BYTE = 1200, 1000  # So that a million devices hear under 0.1 bit each.
# Credited to every category, since one that shrinks to nothing may only be too rare to have shown.
_UNSEEN_HITS = 0.05  # See `make fit-blocks`.
_WORTHWHILE_HITS = 0.5  # A block that expects far fewer hits a category is hardly worth asking about.
_PRIOR_HITS = 0.1  # Added to each count, so that unseen categories still differ by their readings from the hash.
_SLOTS_A_BLOCK, _FEWEST_SLOTS = 16, 1024  # Enough that whole turns can follow the weights.
_SPARSE_WORTH, _SKEW_POWER = 0.9, 1.4  # For the prediction, from simulations. See `make fit-blocks`.


def ask_adaptively(study: Resolved, coins: Coins) -> Rounds:
    if sends_category(study):
        return (yield from direct.send_category(study, coins))
    first, *later = round_sizes(study)
    hashed = best_hash(study.size, study.bits, None)
    messages = yield Round(Channel.of(hashed, None), Fresh(first))
    evidence = _Evidence(messages)
    for speakers in filter(None, later):
        asking = blocks_for(evidence.guess(), hashed.symbols - 1, speakers, study.users, messages.rng)
        messages = yield Round(Channel.of(asking, None), Fresh(speakers))
        evidence.add(messages)
    unbiased, stderr = evidence.unbiased()
    return histogram_answer(study, evidence.estimate, unbiased, *evidence.intervals(study.alpha), stderr)


class _Evidence:
    """What the round of the hash, and the rounds of blocks so far, say about the shares."""

    def __init__(self, hashed: Messages) -> None:
        self._hits, self._rates = count_hits(hashed.channel.encoder, hashed)
        self._users = self._hashed = len(hashed)
        self._readings = self._rates.unbiased(self._hits, self._hashed)
        saving = self._rates.collision_odds(hashed) / max(self._hashed, 1)
        self._variance = with_even_slots(self._rates.variance(self._hashed), saving, self._readings, hashed)
        none = np.zeros_like(self._hits)
        self._counts = BlockCounts(none, none, self._hashed * self._readings, self._variance.times(self._hashed))
        self.estimate = shrinkage.shrink_unbiased(self._readings, self._variance)

    def add(self, messages: Messages) -> None:
        self._counts += BlockCounts.of(messages)
        self._users += len(messages)
        self.estimate = _shrink_both(self._readings, self._variance, self.estimate, self._counts)

    def guess(self) -> Floats:
        """The shares to plan the next round for. All are above 0."""
        return self.estimate + _UNSEEN_HITS / np.maximum(self._counts.asked, len(self.estimate))

    def unbiased(self) -> tuple[Floats, Floats]:
        """The unbiased shares, and their standard errors."""
        return self._counts.shares(self._users)

    def intervals(self, alpha: float) -> tuple[Floats, Floats]:
        """The overlap of the hash's interval and the blocks'. They share alpha as they share the users."""
        part = (self._hashed + 1) / (self._users + 2)
        hash_low, hash_high = self._rates.bounds(self._hits, self._hashed, alpha * part)
        block_low, block_high = clopper_pearson(self._counts.hits, self._counts.asked, alpha * (1 - part))
        low, high = np.sort([np.maximum(hash_low, block_low), np.minimum(hash_high, block_high)], axis=0)
        return low, high


def round_sizes(study: Resolved) -> list[int]:
    """The fewer hits blocks would bring, the more users go to the hash. The last round has twice the second's."""
    share = min(max(_HASH_SCALE / math.sqrt(blocks.mean_hits(study)), _LEAST_HASHED), _MOST_HASHED)
    first = math.ceil(share * study.users)
    second = (study.users - first) // 3
    return [first, second, study.users - first - second]


def blocks_for(shares: Floats, length: int, speakers: int, users: int, rng: np.random.Generator) -> Blocks:
    """The blocks that would measure these shares best. Every block keeps a turn, in case they are wrong.

    The prompt lists as many of the commonest categories as it has room for. The rest are treated alike.
    """
    size, kind = len(shares), index_type(len(shares))
    room = prompt_bytes(users) / (kind.itemsize + 2 / length)  # Each block also takes two bytes for its turns.
    listed = min(int(room // length) * length or int(room), size)
    order = commonest_first(shares, rng)
    roots = np.sqrt(shares[order])
    if listed < size:
        roots[listed:] = roots[listed:].mean()

    starts = np.arange(0, size, length)
    weights = np.add.reduceat(roots, starts) ** (2 / 3)
    hits = roots[starts] ** 2 * speakers * weights / weights.sum()
    weights *= np.sqrt(hits / (hits + _WORTHWHILE_HITS))

    turns = _apportion(weights, -(-listed // length), speakers)
    return Blocks(size, length, order[:listed].astype(kind), turns.astype(index_type(int(turns.max()) + 1)))


def prompt_bytes(users: int) -> int:
    """The room that a prompt has for its list of the commonest categories."""
    return max(_PROMPT_BYTES, users // _USERS_A_BYTE)


def commonest_first(shares: Floats, rng: np.random.Generator) -> Array:
    shuffled = rng.permutation(len(shares))  # So that ties never follow the order of the labels.
    return shuffled[np.argsort(-shares[shuffled], kind="stable")]


def _apportion(weights: Floats, leading: int, speakers: int) -> Array:
    """How many slots (turns) each of the `leading` blocks gets. One last entry is that for every unlisted block."""
    # The speakers are close to a multiple of the slots, so that all slots are filled alike.
    laps = -(-speakers // min(max(_SLOTS_A_BLOCK * len(weights), _FEWEST_SLOTS), MAX_TURNS))
    slots = max(speakers // laps, len(weights))
    due, others = weights * slots / weights.sum(), len(weights) - leading
    each_other = [max(int(due[leading:].mean()), 1)] if others else []
    spare = max(slots - leading - others * sum(each_other), 0)
    extra = np.maximum(due[:leading] - 1, 1e-9).cumsum()
    return np.append(1 + np.diff(np.rint(extra * spare / extra[-1]), prepend=0), each_other)


def _shrink_both(readings: Floats, variance: Variance, guess: Floats, counts: BlockCounts) -> Floats:
    """Shrink by the joint likelihood of the hash's readings and the blocks' hits."""
    hits, asked = shrinkage.as_poisson(counts.hits, counts.asked)

    def log_likelihood(means: shrinkage.BinMeans, shares: Floats) -> Floats:
        hashed = shrinkage.log_likelihood_of(readings, variance, means, shares)
        return hashed + means(hits) * np.log(shares) - means(asked) * shares

    variances = variance.stderr(guess) ** 2

    def peaks(normal: Floats | float) -> Floats:
        """Were the hash's reading normal, the likelihood's peak would be this root of a quadratic."""
        half = (normal - asked * variances) / 2
        return np.asarray(half + np.sqrt(half**2 + (hits + _PRIOR_HITS) * variances))

    likeliest = peaks(readings)
    precisions = 1 / variances + asked / (likeliest + 0.25 / np.maximum(asked, 1))
    return shrinkage.shrink(likeliest - np.where(hits, 0, peaks(0)), precisions**-0.5, log_likelihood)


def _cost(study: Resolved) -> Cost:
    rounds = 1 if sends_category(study) else sum(map(bool, round_sizes(study)))
    return Cost(next(ask_adaptively(study, Coins(0))).channel.bits, rounds)


ADAPTIVE_BLOCKS = declare(
    name="adaptive-blocks",
    model="sequential",
    constraints="bits",
    summary="A first look by hash, then two rounds of blocks that ask more often about common categories.",
    error=partial(blocks.predicted_error, sparse_worth=_SPARSE_WORTH, skew_power=_SKEW_POWER),
    rounds=ask_adaptively,
    requires=(blocks.require_no_epsilon,),
    worst_error=blocks.worst_error,
    cost=_cost,
    source=(
        "nearest to Chen, Kairouz and Özgür (2021), "
        "Pointwise bounds for distribution estimation under communication constraints"
    ),
)
