"""A Monte Carlo p-value for a squared length, at the cost of a few simulations rather than a thousand.

It is a permutation test, designed for this project.

The users are cut into independent parts, with no look at their messages, and the statistic is the squared
length of a sum of one vector from each part. Beside each part's real vector, a few copies are simulated under
the null. If the null holds, the real one is just another copy. So, given the pool of all of them, the observed
statistic is distributed exactly as that of one copy picked at random from each part.

That is a permutation test, valid at every sample size. Eight parts of 8 copies give 8^8 picks, and each is
read off a table of inner products, whatever the number of users or categories. The price is that a pick
sometimes includes real vectors, and with them a little of the signal: about 1/C^2 + 1/(8 C) with C copies.
"""

from collections.abc import Iterator

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, chunks
from fewbits.protocols.stats import monte_carlo

PARTS = 8

_WIDE_SYMBOLS = 64


def copies_for(cells: int) -> int:
    """The copies of each part, the real one included, where all parts together have so many cells."""
    return 16 if cells <= 1 << 17 else 8 if cells <= 1 << 18 else 6


def split(counts: Array, parts: int, rng: np.random.Generator) -> Iterator[Array]:
    """Deal each counted user to a random part. Cutting by ticket would follow the order of a sorted file."""
    for left in range(parts, 1, -1):
        part = rng.binomial(counts, 1 / left)
        counts = counts - part
        yield part
    yield counts


def by_slots(counts: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Deal a table with many slots. For each part, the slots in which it has users, and their counts."""
    splits = splits_for(counts.shape[1])
    for slots in np.array_split(np.flatnonzero(counts.any(axis=1)), PARTS // splits):
        for part in split(counts[slots], splits, rng):
            spoke = part.any(axis=1)
            yield slots[spoke], part[spoke]


def splits_for(symbols: int) -> int:
    """The number of parts among which `by_slots` deals a slot's users. It divides PARTS.

    Whole slots make cheaper parts, but an alternative must show in most of the parts, and one that lies
    along a single parity shows in only K - 1 slots of a linear hash.
    """
    return min(max(_WIDE_SYMBOLS >> (symbols - 1).bit_length(), 1), PARTS)


def with_copies(counts: Array, laws: Floats, copies: int, rng: np.random.Generator) -> Array:
    """The real table first, then tables with the same row totals, each row drawn from its row of `laws`."""
    return np.concatenate([counts[None], rng.multinomial(counts.sum(axis=1), laws, (copies - 1, len(counts)))])


def pvalue(vectors: Array, alpha: float, rng: np.random.Generator, offsets: Floats | None = None) -> float:
    """`vectors` is by part, copy and coordinate, and copy 0 is real. Each may add its offset to the statistic."""
    parts, copies, length = vectors.shape
    products = np.diag(np.zeros(parts * copies) if offsets is None else offsets.ravel())
    for chunk in chunks(length, 1 << 12):
        rows = vectors[:, :, chunk].reshape(parts * copies, -1).astype(np.float64)
        products += rows @ rows.T
    real = copies * np.arange(parts)[:, None]

    def statistics(picks: Array) -> Floats:
        return np.asarray(products.take(picks[:, None] * len(products) + picks).sum(axis=(0, 1)))

    def draw(count: int) -> Floats:
        return statistics(real + (copies * rng.random((parts, count))).astype(np.intp))

    return monte_carlo.pvalue(float(statistics(real)[0]), draw, alpha)
