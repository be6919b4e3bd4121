"""The referee's draws. Each check of a law fails by chance less than once in a million."""

import numpy as np
from scipy.stats import chisquare

from fewbits.protocols.base.stable_draws import StableGenerator


def test_the_draws_are_those_that_every_numpy_gives():
    rng = StableGenerator(7)
    drawn = [
        rng.binomial(10**6, 0.3, 20_000).sum(),
        rng.multinomial([90, 5000], [0.2, 0.3, 0.5], (5000, 2))[..., 1].sum(),
        rng.hypergeometric(np.array([4, 700]), np.array([9, 900]), np.array([5, 300]), (5000, 2)).sum(),
        int(1e6 * rng.standard_normal(100).sum()),
        int(1e6 * rng.random(100).sum()),
    ]
    assert drawn == [5999923567, 7638578, 663770, 11473077, 48880156]


def test_each_row_of_a_multinomial_follows_its_own_law():
    laws = np.array([[0.1, 0.2, 0, 0.3, 0.4], [0, 0, 0, 0, 1], [0.5, 0.25, 0.25, 0, 0]])
    counts = StableGenerator(0).multinomial([3, 7, 40], laws, (10_000, 3))
    assert (counts.sum(axis=2) == [3, 7, 40]).all() and not counts[:, laws == 0].any()
    for row in 0, 2:
        seen, law = counts[:, row, laws[row] > 0].sum(axis=0), laws[row, laws[row] > 0]
        assert chisquare(seen, seen.sum() * law).pvalue > 1e-7
