"""The distance that a test's result says it could have detected."""

import numpy as np
import pytest

import fewbits


def test_it_is_what_a_plan_gives_for_the_devices_that_were_heard():
    rng = np.random.default_rng(0)
    for keys, data in [
        ({"task": "identity-test", "domain": 10}, rng.integers(10, size=4000)),
        ({"task": "independence-test", "domain": [2, 3]}, rng.integers(2, size=(4000, 2))),
        ({"task": "mean-test", "range": (-1, 1)}, rng.uniform(-1, 1, 4000)),
    ]:
        for limit in {"epsilon": 1}, {"protocol": "central"}:
            study = fewbits.Study(**keys, **limit)
            assert fewbits.run(study, data).detectable == pytest.approx(fewbits.plan(study, users=4000).distance)


def test_too_few_devices_could_detect_nothing_and_an_estimate_has_no_such_distance():
    assert fewbits.run(fewbits.Study(task="identity-test", domain=100, epsilon=1), np.arange(30)).detectable is None
    assert fewbits.run(fewbits.Study(domain=2, epsilon=1), np.arange(3000) % 2).detectable is None


def test_with_uneven_groups_that_distance_is_found_in_most_runs_and_a_third_of_it_is_not():
    study, rng = fewbits.Study(task="two-sample-test", domain=2, epsilon=1), np.random.default_rng(0)
    groups = np.arange(5000) < 250

    def run(distance, seed):
        return fewbits.run(study, np.c_[rng.random(5000) < 0.4 + distance * groups, groups].astype(int), seed=seed)

    distance = run(0, 0).detectable
    # At powers of 0.8 and 0.17, each fails by chance less than once in a million.
    assert sum(run(distance, seed).reject for seed in range(60)) > 30
    assert sum(run(distance / 3, seed).reject for seed in range(60)) < 30
