"""Quantiles from one message a device."""

import numpy as np
import pytest
from scipy import special

import fewbits

DATA = {
    "skewed": lambda rng, users: rng.lognormal(1, 1.2, users).clip(0, 100),
    "tied": lambda rng, users: rng.choice([0.0, 3.0, 7.0, 100.0], users, p=[0.3, 0.22, 0.4, 0.08]),
    "constant": lambda rng, users: np.full(users, 100 / 3),
}
TRUTH = {
    "skewed": lambda q: np.exp(1 + 1.2 * special.ndtri(q)),
    "tied": {0.5: 3, 0.9: 7}.get,
    "constant": lambda q: 100 / 3,
}
PROTOCOLS = [
    {"protocol": "central"},
    {"protocol": "shifted-bins", "epsilon": 3.0},
    {"protocol": "shifted-bins", "bits": 3},
    {"protocol": "search", "epsilon": 1.0},
    {"protocol": "bisection", "epsilon": 4.0, "bits": 5},
]
each_protocol = pytest.mark.parametrize("keys", PROTOCOLS, ids=str)


def study(**keys):
    return fewbits.Study(task="quantile", range=(0, 100), **keys)


@each_protocol
def test_intervals_cover_on_awkward_data_and_with_few_users(keys):
    """Valid intervals fail this with a chance under 1e-6."""
    rng, misses = np.random.default_rng(0), []
    for name, draw in DATA.items():
        for q in 0.5, 0.9:
            for users in (1, 5, 40, 400, 3000) * 3:
                result = fewbits.run(study(q=q, **keys), draw(rng, users), seed=len(misses))
                assert 0 <= result.low <= result.estimate <= result.high <= 100
                assert {type(result.low), type(result.estimate), type(result.high)} == {float}
                misses.append(not result.low <= TRUTH[name](q) <= result.high)
    assert special.bdtrc(sum(misses) - 1, len(misses), 0.05) > 1e-6


@each_protocol
def test_many_users_give_a_close_estimate_and_a_narrow_interval(keys):
    values = np.sort(np.random.default_rng(1).uniform(0, 100, 200_000))
    result = fewbits.run(study(q=0.3, **keys), values, seed=1)
    assert result.estimate == pytest.approx(30, abs=4)
    assert 15 < result.low < result.high <= 50


@pytest.mark.parametrize("keys", [{"protocol": "central"}, {"epsilon": 1.0, "model": "sequential"}], ids=str)
def test_a_tied_value_is_found_exactly_in_a_loose_range(keys):
    values = np.random.default_rng(2).choice([2, 17, 40], 100_000, p=[0.2, 0.6, 0.2])
    assert fewbits.run(fewbits.Study(task="quantile", range=(0, 1e6), **keys), values, seed=2).estimate == 17


def test_values_that_lie_on_a_cut_are_covered():
    """Here the cuts are a tenth apart."""
    asked = fewbits.Study(task="quantile", range=(0, 51.3), bits=1, alpha=1e-6)
    for value in np.arange(1, 513, 37) / 10:
        result = fewbits.run(asked, np.full(140_000, value), seed=0)
        assert result.low <= value <= result.high


def test_the_model_decides_the_rounds():
    values = np.random.default_rng(3).uniform(0, 100, 20_000)
    rounds = {
        model: fewbits.run(study(epsilon=1.0, model=model), values, seed=3).rounds
        for model in ("private", "public", "sequential", "blackboard")
    }
    assert rounds["private"] == rounds["public"] == 1
    assert 5 <= rounds["sequential"] == rounds["blackboard"] <= 16
