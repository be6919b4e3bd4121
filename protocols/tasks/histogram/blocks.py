"""Blocks: bits without privacy. A device is asked about 2^bits - 1 categories, and says which it holds.

It is nearest to Han, Mukherjee, Özgür and Weissman (2018). Ours asks the questions of simulate-and-infer, but counts
every hit and simulates no samples. The estimate is then shrunk.

A category's hits are binomial in the users who were asked about it, so its variance is in proportion to
its share. A hash spreads the same squared error evenly, which on skewed data is more total variation.
"""

import math
from dataclasses import dataclass

import numpy as np

from fewbits.protocols.kit import Array, Blocks, Channel, Floats, Identity, Resolved, UnsuitedError, declare
from fewbits.protocols.rounds import Coins, Messages, Round, Rounds
from fewbits.protocols.stats.alphabets import even_blocks, sends_category
from fewbits.protocols.stats.histograms import histogram_answer, predicted_variation
from fewbits.protocols.stats.intervals import clopper_pearson
from fewbits.protocols.stats.shrinkage import shrink_counts
from fewbits.protocols.stats.variance import Variance
from fewbits.protocols.tasks.histogram import direct

# For the prediction, from simulations. `predicted_error` says what a user's worth is.
_SPARSE_WORTH, _AMPLE_WORTH = 0.5, 1.5  # See `make fit-blocks`.
# With many hits, the worth rises by 1 as the categories double so many times.
_DOUBLINGS_A_WORTH = 16  # See `make fit-blocks`.
_HALFWAY_HITS = 10  # With so many hits a category, the worth is midway between sparse and ample. See `make fit-blocks`.


@dataclass(frozen=True, eq=False)
class BlockCounts:
    """For each category: its hits, the users asked about it, and an unbiased count of holders, with its variance."""

    hits: Array
    asked: Array
    holders: Floats
    variance: Variance

    @classmethod
    def of(cls, messages: Messages) -> "BlockCounts":
        encoder = messages.channel.encoder
        assert isinstance(encoder, Blocks)
        turns = encoder.every_turn()
        counts = np.add.reduceat(messages.counts(), turns.cumsum() - turns)
        block, within = np.divmod(encoder.place_of, encoder.length)
        hits, asked = counts[block, within], counts.sum(axis=1)[block]
        # Where a block went unasked, only the chance of being asked gives an unbiased count.
        users, all_asked = len(messages), asked.all()
        reach = asked / users if all_asked else turns[block] / encoder.slots
        return cls(hits, asked, hits / reach, Variance(0, users / reach, users / reach if all_asked else users))

    def __add__(self, later: "BlockCounts") -> "BlockCounts":
        # Holders add up round by round.
        # Total hits over total asked is biased: early hits get a category asked more.
        hits, asked = self.hits + later.hits, self.asked + later.asked
        return BlockCounts(hits, asked, self.holders + later.holders, self.variance + later.variance)

    def shares(self, users: int) -> tuple[Floats, Floats]:
        """The unbiased shares among so many users, and their standard errors."""
        if not users:
            return self.holders, np.full(len(self.holders), 0.5)
        unbiased = self.holders / users
        return unbiased, self.variance.times(1 / users).stderr(unbiased)


def ask_evenly(study: Resolved, coins: Coins) -> Rounds:
    encoder = Identity(study.size) if sends_category(study) else even_blocks(study)
    messages = yield Round(Channel.of(encoder, study.epsilon), accepts_stored_channel=True)
    if isinstance(messages.channel.encoder, Identity):
        return direct.decode(study, messages)
    counts = BlockCounts.of(messages)
    unbiased, stderr = counts.shares(len(messages))
    low, high = clopper_pearson(counts.hits, counts.asked, study.alpha)
    return histogram_answer(study, shrink_counts(counts.hits, counts.asked), unbiased, low, high, stderr)


def mean_hits(study: Resolved) -> float:
    """The hits that the average category would get, if all users were asked about even blocks."""
    return study.users / (study.size * even_blocks(study).blocks)


def require_no_epsilon(study: Resolved) -> None:
    if study.epsilon is not None:
        raise UnsuitedError("it has no private form; remove epsilon, or use linear-hash")


def predicted_error(study: Resolved, sparse_worth: float = _SPARSE_WORTH, skew_power: float = 1.0) -> float:
    """What a user is worth, against one on uniform data, depends on data that nobody has seen yet.

    With many hits it is d / (sum of sqrt p)^2. That is 1 on uniform data; on real data it grows with the
    domain, and 1.5 is usual from a few hundred categories on. With few hits, even a common category may
    go unseen, and a user is worth only `sparse_worth`.
    """
    if sends_category(study):
        return direct.predicted_error(study)
    ample_worth = min(1 + math.log2(study.size) / _DOUBLINGS_A_WORTH, _AMPLE_WORTH) ** skew_power
    worth = ample_worth + (sparse_worth - ample_worth) / (1 + mean_hits(study) / _HALFWAY_HITS)
    return predicted_variation(study, even_blocks(study).blocks * (1 - 1 / study.size) / worth)


def worst_error(study: Resolved) -> float:
    """On uniform data, where no category stands out for shrinkage or later rounds to use."""
    if sends_category(study):
        return direct.predicted_error(study)
    return predicted_variation(study, even_blocks(study).blocks * (1 - 2 / study.size) + 1 / study.size)


BLOCKS = declare(
    name="blocks",
    model="private",
    constraints="bits",
    summary="Each device is asked about one block of categories, and names its own if it is there.",
    error=predicted_error,
    rounds=ask_evenly,
    requires=(require_no_epsilon,),
    worst_error=worst_error,
    source=(
        "nearest to Han, Mukherjee, Özgür and Weissman (2018), "
        "Distributed statistical estimation of high-dimensional and nonparametric distributions"
    ),
)
