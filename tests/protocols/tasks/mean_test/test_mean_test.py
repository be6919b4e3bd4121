"""Mean tests. An honest one fails a check of its level with chance under 1e-5."""

import numpy as np
import pytest
from support.studies import predicted_error

import fewbits

SIZE = 20
MEANS = np.linspace(0.05, 0.7, SIZE)
FAMILIES = {
    "gaussian": lambda rng, means, users: rng.normal(means, 0.5, (users, len(means))),
    "bernoulli": lambda rng, means, users: rng.random((users, len(means))) < means,
    # These entries rise and fall together.
    "bounded": lambda rng, means, users: rng.random((users, 1)) < means,
}
WAYS = {
    "central": {"protocol": "central"},
    "private": {"protocol": "private-coin", "epsilon": 4},
    "public": {"protocol": "public-coin", "epsilon": 4},
    "anytime": {"stop_early": True, "bits": 3},
}


def study_of(family, way, reference=MEANS, **keys):
    known = {"sigma": 0.5} if family == "gaussian" else {"range": (0, 1)}
    return fewbits.Study(task="mean-test", family=family, reference=reference, **known | WAYS[way] | keys)


def results(study, means, users, runs):
    rng = np.random.default_rng(0)
    return [fewbits.run(study, FAMILIES[study.family](rng, means, users), seed=seed) for seed in range(runs)]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_level_holds(family, way):
    means = MEANS[::7] if way == "central" else MEANS
    found = results(study_of(family, way, means, alpha=0.2), means, 200, 100)
    assert sum(result.reject for result in found) <= 39


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_shift_past_the_predicted_distance_is_found(family, way):
    study = study_of(family, way, users=4000, dimension=SIZE)
    shift = 1.8 * predicted_error(study) / np.sqrt(SIZE)
    assert sum(result.reject for result in results(study, MEANS + shift, 4000, 8)) >= 5


def test_a_large_shift_stops_the_test_early():
    found = results(study_of("gaussian", "anytime", 0), np.array([0.3]), 10_000, 5)
    assert all(result.reject and result.users < 1000 for result in found)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("family", FAMILIES)
def test_one_user_is_no_evidence(family, way):
    assert results(study_of(family, way, 0.5, alpha=0.001), np.full(SIZE, 0.5), 1, 1)[0].pvalue > 0.001


def test_the_central_test_needs_no_sigma():
    study, rng = fewbits.Study(task="mean-test", family="gaussian", protocol="central"), np.random.default_rng(0)
    assert fewbits.run(study, rng.normal(0, 30, (100, 3))).pvalue > 1e-5
    assert fewbits.run(study, rng.normal(0.03, 0.03, (100, 3))).pvalue < 1e-5


@pytest.mark.parametrize("alpha", [0.01, 0.4])
def test_a_test_that_stops_early_has_its_planned_power_at_any_level(alpha):
    """A power of 0.8 fails this about once in 5,000 runs, and so does one of 0.93."""
    study = fewbits.Study(task="mean-test", sigma=1, bits=1, stop_early=True, alpha=alpha)
    users, rng = fewbits.plan(study, distance=0.3).users, np.random.default_rng(0)
    assert 65 <= sum(fewbits.run(study, rng.normal(0.3, 1, users), seed=seed).reject for seed in range(100)) < 100
