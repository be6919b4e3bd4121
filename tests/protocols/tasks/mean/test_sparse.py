"""Sparse means. Each statistical bound is over four standard errors from what honest code gives."""

import numpy as np
import pytest

import fewbits

NAMES = "sparse-shrinkage", "sparse-halving"


def run(truth, users, seed, **keys):
    values = np.random.default_rng(seed).standard_normal((users, len(truth)), np.float32) + np.float32(truth)
    return fewbits.run(fewbits.Study(task="mean", family="gaussian", sparsity=2, **keys), values, seed=seed)


def test_halving_beats_one_round_which_beats_ignoring_sparsity():
    truth, keys = np.r_[0.8, -0.8, np.zeros(62)], {"bits": 1, "sigma": 1, "range": (-1, 1)}
    dense, shrunk, halved = (
        np.mean([np.sum((run(truth, 4000, seed, protocol=name, **keys).estimate - truth) ** 2) for seed in range(20)])
        for name in ("vector-signs", *NAMES)
    )
    assert halved < shrunk / 2 < dense / 6


def test_selection_does_not_spoil_the_intervals_of_faint_entries():
    truth = np.r_[0.05, -0.05, np.zeros(14)]
    results = [run(truth, 2000, seed, bits=1, range=(-1, 1), protocol="sparse-halving") for seed in range(100)]
    assert np.mean([((each.low <= truth) & (truth <= each.high))[each.estimate != 0] for each in results]) > 0.88


@pytest.mark.parametrize("name", NAMES)
def test_entries_far_from_zero_are_measured(name):
    truth = np.r_[np.zeros(6), 40, -7]
    result = run(truth, 40_000, 0, epsilon=3, range=(-50, 50), protocol=name)
    assert np.abs(result.estimate - truth).max() < 0.3


@pytest.mark.parametrize(("name", "reach"), [("sparse-shrinkage", 3), ("sparse-halving", 30)])
def test_a_plan_holds_for_entries_at_the_ends_of_the_range(name, reach):
    """The error of 15 runs varies by 13% of itself, and lies near 0.6 of the goal."""
    truth, keys = np.r_[np.zeros(6), reach, -reach], {"epsilon": 2, "range": (-reach, reach), "protocol": name}
    study = fewbits.Study(task="mean", family="gaussian", sparsity=2, dimension=8, **keys)
    users = fewbits.plan(study, accuracy=0.7).users
    assert np.mean([np.sum((run(truth, users, seed, **keys).estimate - truth) ** 2) for seed in range(15)]) < 0.77**2


@pytest.mark.parametrize("users", [1, 2, 30])
@pytest.mark.parametrize("name", NAMES)
def test_a_handful_of_users_gets_wide_intervals(name, users):
    result = run(np.zeros(32), users, 0, bits=1, range=(-2, 2), protocol=name)
    assert (result.high - result.low > 1).all()
