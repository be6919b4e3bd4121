import numpy as np
import pytest
from scipy.special import bdtrc

import fewbits
from fewbits import InputError, Study
from fewbits.protocols.stats.anytime import confidence_sequence


def stopping_study(**keys):
    return Study(**{"task": "mean", "range": (0, 100), "epsilon": 4, "stop_early": True} | keys)


def test_the_sequence_holds_at_every_look_where_plain_intervals_do_not():
    """The first assertion fails by chance at most once in a million runs."""
    values, shares, runs = np.array([-1.0, 0.0, 3.0]), np.array([0.5, 0.45, 0.05]), 200
    batches = np.geomspace(20, 20_000, 40).astype(int)
    counts = np.random.default_rng(0).multinomial(batches, shares, (runs, len(batches))).cumsum(axis=1)
    mean, users = values @ shares, batches.cumsum()
    low, high = confidence_sequence(values, counts, 0.05, accuracy=0.01)
    assert bdtrc(((mean < low) | (high < mean)).any(axis=1).sum() - 1, runs, 0.05) > 1e-6
    plain = 1.96 * np.sqrt((values**2 @ shares - mean**2) / users)
    assert (np.abs(counts @ values / users - mean) > plain).any(axis=1).mean() > 0.15
    assert np.median((high - low)[:, 20] / 2) < 2 * plain[20]


def test_a_study_stops_once_it_is_accurate_and_a_finer_goal_takes_longer():
    values = np.sort(100 * np.random.default_rng(0).beta(1, 4, 100_000))
    coarse, fine = (fewbits.run(stopping_study(accuracy=accuracy), values, seed=0) for accuracy in (2, 0.5))
    for result, accuracy in (coarse, 2), (fine, 0.5):
        assert (result.protocol, result.model) == ("bounded-anytime", "sequential")
        assert 0.9 * accuracy < (result.high - result.low) / 2 <= accuracy
        assert abs(result.estimate - values.mean()) < 1.7 * accuracy  # Over five standard errors.
    assert 10 * coarse.users < fine.users < 30_000


@pytest.mark.parametrize("keys", [{}, {"other": True}, {"other": True, "bits": 1}, {"dimension": 3}], ids=str)
@pytest.mark.parametrize("alpha", [0.01, 0.5])
def test_the_planned_users_are_enough_and_most_are_needed(alpha, keys):
    """A half-width varies by about 1% between runs, so a plan that is right fails this less than once in 10,000."""
    study, rng = stopping_study(accuracy=5, alpha=alpha, epsilon=2, **keys), np.random.default_rng(0)
    users = fewbits.plan(study).users
    shape = users, keys.get("dimension", 1)
    results = [fewbits.run(study, 100.0 * (rng.random(shape) < share), seed=0) for share in (0.5, 0.7, 0.9)]
    assert max(np.max(result.high - result.low) for result in results) < 2 * 5 * 1.03
    assert max(result.users for result in results) > 0.7 * users


@pytest.mark.parametrize("users", [1, 300])
def test_running_out_of_users_is_reported(users):
    result = fewbits.run(stopping_study(accuracy=0.1), np.full(users, 40.0), seed=0)
    assert result.users == users
    assert result.low <= 40 <= result.high
    assert any("ran out" in note for note in result.notes)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({}, "stop_early needs accuracy"),
        ({"accuracy": 1, "model": "public"}, "sequential"),
        ({"accuracy": 1, "protocol": "bounded"}, "cannot stop early"),
        ({"accuracy": 1, "family": "gaussian", "sigma": 1}, "only a bounded mean"),
    ],
)
def test_a_study_that_cannot_stop_early_says_why(keys, complaint):
    with pytest.raises(InputError, match=complaint):
        fewbits.run(stopping_study(**keys), np.zeros(100))
