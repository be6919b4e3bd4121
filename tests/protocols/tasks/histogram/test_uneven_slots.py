"""Slots that fill by chance, as packets, drop-outs and groups leave them, where one category is common."""

import numpy as np
import pytest

from fewbits import Study
from fewbits.protocols.base.randomness import SeededRandomness
from fewbits.protocols.choice import choose
from fewbits.protocols.rounds import Coins, Messages
from fewbits.protocols.stats import variance
from fewbits.protocols.study.resolve import resolve

USERS, RUNS, SHARES = 1500, 150, np.array([0.02, 0.85, 0.1, 0.03, *[0] * 11])


def errors(protocol):
    """By run and category, the errors of `unbiased`, and its standard errors."""
    study = resolve(Study(column="x", users=USERS, domain=15, other=False, epsilon=5, bits=2, protocol=protocol))
    rng, tickets, found = np.random.default_rng(0), np.arange(USERS, dtype=np.uint32), []
    for run in range(RUNS):
        channel = next(rounds := choose(study).rounds(study, Coins(None))).channel
        slots, values = rng.integers(channel.slots, size=USERS, dtype=np.uint16), rng.choice(15, USERS, p=SHARES)
        symbols = channel.apply(values, slots, SeededRandomness(run, 1, tickets))
        with pytest.raises(StopIteration) as end:
            rounds.send(Messages(channel, tickets, slots, symbols, 0))
        found.append((end.value.value.unbiased - SHARES, end.value.value.stderr))
    return np.swapaxes(found, 0, 1)


@pytest.mark.parametrize("protocol", ["linear-hash", "partitions"])
def test_evening_out_halves_the_squared_error_with_no_bias_and_honest_standard_errors(protocol, monkeypatch):
    """Each bound is over five standard errors from what is expected, so it fails by chance under once in 10^5."""
    wrong, stated = errors(protocol)
    assert (np.abs(wrong.mean(axis=0)) < 5.2 * wrong.std(axis=0) / np.sqrt(RUNS)).all()
    assert 0.6 < np.mean(wrong**2) / np.mean(stated**2) < 1.25
    monkeypatch.setattr(variance, "_NEGLIGIBLE_SAVING", np.inf)
    assert np.mean(wrong**2) < 0.6 * np.mean(errors(protocol)[0] ** 2)
