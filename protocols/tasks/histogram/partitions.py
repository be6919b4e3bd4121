"""Balanced partitions: each device sends its category's cell, through randomised response.

This is subset selection, nearest to Ye and Barg (2018). Our subset is a cell of a published partition, so a device
sends the cell's number and not the subset.

The number of cells is free and the domain is not padded, so this wins back what the linear hash loses to
powers of two. The price is a table of slots by categories, which only a small domain can afford.

A finite list of partitions puts some pairs of categories together more often than others. Least squares
undoes that exactly, so one published seed serves every study, and no public coin is needed. With G slots
of K cells, the error grows by about 1 / (1 - (d - 1) / (G (K - 1))).
"""

import math

import numpy as np
from scipy.special import ndtri

from fewbits.protocols.channels.partition import MAX_ENTRIES, Partition
from fewbits.protocols.kit import Array, Channel, Floats, Identity, Resolved, UnsuitedError, declare
from fewbits.protocols.rounds import Coins, Round, Rounds
from fewbits.protocols.stats.alphabets import most_symbols, sends_category
from fewbits.protocols.stats.frequency_oracle import HitRates, partition_collision
from fewbits.protocols.stats.histograms import histogram_answer, predicted_variation
from fewbits.protocols.stats.shrinkage import shrink_unbiased
from fewbits.protocols.stats.variance import Variance, to_even_out, with_even_slots
from fewbits.protocols.tasks.histogram import direct

SEED = 0
MAX_SIZE = 4096

_FEWEST_EQUATIONS, _AMPLE_EQUATIONS = 8, 64  # For each unknown.
_FREE_ENTRIES, _CHEAP_ENTRIES = 1 << 13, 1 << 18  # Tables that take under a millisecond, and about twenty.


def send_cell(study: Resolved, coins: Coins) -> Rounds:
    best = best_partition(study)
    asked = Identity(study.size) if best.symbols == study.size else best
    messages = yield Round(Channel.of(asked, study.epsilon), accepts_stored_channel=True)
    encoder, response = messages.channel.encoder, messages.channel.response
    if not isinstance(encoder, Partition):
        return direct.decode(study, messages)
    unbiased = least_squares(encoder, response.keep, counts := messages.counts())

    rates = HitRates.of(response, partition_collision(study.size, encoder.symbols))
    users = max(len(messages), 1)
    variance = _variance(encoder, response.keep).times(users**-0.5)
    low, high = _bounds(unbiased, variance, rates, len(messages), study.alpha)
    saving = rates.collision_odds(messages) / users * min(variance.background / rates.standard_error(users) ** 2, 1)
    if (evened := to_even_out(variance, float(saving), unbiased, messages)) is not None:
        unbiased = least_squares(encoder, response.keep, _evened(encoder, response.keep, counts, evened, unbiased))
    variance = with_even_slots(variance, float(saving), unbiased, messages, evened)
    return histogram_answer(study, shrink_unbiased(unbiased, variance), unbiased, low, high, variance.stderr(unbiased))


def _evened(encoder: Partition, keep: float, counts: Array, common: Array, shares: Floats) -> Floats:
    """The counts, had the holders of the common categories filled every slot alike."""
    evened, slots = counts.astype(float), np.arange(encoder.slots)
    surplus = evened.sum(axis=1) - evened.sum() / encoder.slots
    for category in common:
        evened[slots, encoder.cells[:, category]] -= keep * min(shares[category], 1) * surplus
    return evened


def _bounds(unbiased: Floats, variance: Variance, rates: HitRates, users: int, alpha: float) -> tuple[Floats, Floats]:
    """Clopper-Pearson's for the hits that the shares imply, widened by whatever variance such hits would lack.

    That matters for a share near 1. Its hits would be certain, but its weight differs from slot to slot.
    """
    shares = unbiased.clip(0, 1)
    low, high = rates.bounds(
        np.rint(users * (rates.miss + rates.gap * unbiased).clip(0, 1)).astype(np.int64), users, alpha
    )
    lacking = ndtri(alpha / 2) ** 2 * np.maximum(variance.at(shares) - rates.variance(users).at(shares), 0)
    centre = unbiased.clip(low, high)
    return centre - np.sqrt((centre - low) ** 2 + lacking), centre + np.sqrt((high - centre) ** 2 + lacking)


def _variance(encoder: Partition, keep: float) -> Variance:
    """That of least squares, for one user.

    With every balanced partition on the list, a message for a cell of m members and rate r would add to a share
    in proportion to (1 - m / d) / r if the category is in that cell, and to -(m / d) / r if not. A finite list then
    passes a part of the other entries' noise on to each.
    """
    size, cells = encoder.size, encoder.symbols
    information = float(_information(size, cells, keep))
    smaller, larger_cells = divmod(size, cells)
    members, count = np.array([smaller, smaller + 1]), np.array([cells - larger_cells, larger_cells])
    part, weights = members / size, keep * (size - 1) / (information * _rates(members, size, cells, keep))
    inside, outside = ((1 - part) * weights) ** 2, (part * weights) ** 2
    # The mean square of the score: of noise, of a holder's true cell, and of another user's.
    noise = count / cells @ (outside + part * (inside - outside))
    own = count * part @ inside
    other = count * part @ (outside + (members - 1) / (size - 1) * (inside - outside))
    passed_on = (1 / _efficiency(encoder) - 1) * (size - 1) ** 2 / (size * information)
    return Variance(keep * other + (1 - keep) * noise - size**-2 + passed_on, keep * (own - other) + 2 / size, 1)


def least_squares(encoder: Partition, keep: float, counts: Array) -> Floats:
    """The shares that sum to 1 and best explain a table of counts by slot and symbol.

    Each cell is weighted by its precision on uniform data. The weights ignore how full each slot is, which
    keeps the estimate linear in the counts, and so unbiased even where most slots are empty.
    """
    uniform_rates = _rates(np.bincount(encoder.cells[0]), encoder.size, encoder.symbols, keep)
    entries = (encoder.cells + encoder.symbols * np.arange(encoder.slots)[:, None]).ravel()

    def gather(shares: Floats) -> Array:
        return np.bincount(entries, np.tile(shares, encoder.slots)).reshape(counts.shape)

    def spread(cells: Floats) -> Floats:
        sums: Floats = (cells / uniform_rates).take(entries).reshape(encoder.slots, -1).sum(axis=0)
        sums -= sums.mean()
        return sums

    # Conjugate gradients, which gain about a digit a step. Those of scipy.sparse are slow to import.
    residual = spread((counts * (encoder.slots / max(counts.sum(), 1)) - uniform_rates) / keep)
    shares, direction = np.full(encoder.size, 1 / encoder.size), residual
    first = left = residual @ residual
    for _ in range(encoder.size - 1):
        if left <= 1e-20 * first:
            break
        image = spread(gather(direction))
        step = left / (direction @ image)
        shares, residual = shares + step * direction, residual - step * image
        before, left = left, residual @ residual
        direction = residual + left / before * direction
    return shares


def best_partition(study: Resolved) -> Partition:
    size = study.size
    if size > MAX_SIZE:
        raise UnsuitedError(f"it takes at most {MAX_SIZE:,} categories; linear-hash takes more")
    if sends_category(study):
        return Partition(size, size, 1, SEED)
    choices = np.arange(2, most_symbols(study.size, study.bits) + 1)
    keep = 1.0 if study.epsilon is None else 1 / (1 + choices / math.expm1(study.epsilon))
    cells = int(choices[np.argmax(_information(size, choices, keep))])
    if cells == size:
        return Partition(size, size, 1, SEED)
    needed = (size - 1) / (cells - 1)
    slots = min(max(_AMPLE_EQUATIONS * needed, _FREE_ENTRIES / size), _CHEAP_ENTRIES / size)
    slots = math.ceil(max(slots, _FEWEST_EQUATIONS * needed))
    if slots * size > MAX_ENTRIES:
        raise UnsuitedError(f"{size:,} categories in {cells} cells need too large a table; use linear-hash")
    return Partition(size, cells, slots, SEED)


def predicted_error(study: Resolved) -> float:
    encoder = best_partition(study)
    if encoder.symbols == study.size:
        return direct.predicted_error(study)
    keep = Channel.of(encoder, study.epsilon).response.keep
    information = _information(study.size, encoder.symbols, keep) * _efficiency(encoder)
    return predicted_variation(study, float((study.size - 1) ** 2 / information))


def _information(size: int, cells: Array | int, keep: Floats | float) -> Floats:
    """The trace of one message's Fisher information about the shares, at uniform data."""
    smaller, larger_cells = np.divmod(size, cells)
    total: Floats = np.zeros(np.shape(cells))
    for members, count in (smaller, cells - larger_cells), (smaller + 1, larger_cells):
        total += count * keep**2 * members * (1 - members / size) / _rates(members, size, cells, keep)
    return total


def _rates(members: Array, size: int, cells: Array | int, keep: Floats | float) -> Floats:
    """How often a cell of so many members is sent, on uniform data."""
    return np.asarray(keep * members / size + (1 - keep) / cells)


def _efficiency(encoder: Partition) -> float:
    return 1 - (encoder.size - 1) / (encoder.slots * (encoder.symbols - 1))


PARTITIONS = declare(
    name="partitions",
    model="private",
    summary="Each device sends its category's cell in one of many balanced partitions. For small domains.",
    error=predicted_error,
    rounds=send_cell,
    source=(
        "nearest to Ye and Barg (2018), "
        "Optimal schemes for discrete distribution estimation under locally differential privacy"
    ),
)
