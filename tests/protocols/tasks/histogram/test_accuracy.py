"""Errors and coverage on fresh draws from known populations.

A check against a mean allows five of its standard errors, so it raises a false alarm about once in a million.
"""

import math

import numpy as np
import pytest
from support.studies import predicted_error, resolved

import fewbits
from fewbits.protocols.choice import choose

SETTINGS = [
    {"protocol": "central"},
    {"protocol": "randomised-response", "epsilon": 3},
    {"protocol": "linear-hash", "epsilon": 2},
    {"protocol": "linear-hash", "bits": 2},
    {"protocol": "partitions", "epsilon": 2, "bits": 3},
    {"protocol": "blocks", "bits": 3},
    {"protocol": "adaptive-blocks", "bits": 3},
    {"protocol": "tiered-hash", "epsilon": 4},
]


def named(keys):
    return "-".join(map(str, keys.values()))


def zipf(size):
    shares = np.random.default_rng(size).permutation(np.arange(1, size + 1) ** -1.1)
    return shares / shares.sum()


def runs(shares, users, repeats, arrange=lambda values: values, **keys):
    study, rng = fewbits.Study(domain=len(shares), **keys), np.random.default_rng(users)
    draws = (arrange(rng.choice(len(shares), users, p=shares)) for _ in range(repeats))
    return [fewbits.run(study, values, seed=seed) for seed, values in enumerate(draws)]


def slack(samples):
    return 5 * np.std(samples, axis=0, ddof=1) / math.sqrt(len(samples))


def least_possible(size, epsilon):
    """Users times the squared error of subset selection, which no private protocol beats (Ye and Barg)."""
    subset, odds = np.arange(1, size), math.exp(epsilon)
    spread = (subset * odds + size - subset) ** 2 / (subset * (size - subset) * (odds - 1) ** 2)
    return (size - 1) ** 2 / size * spread.min()


def predicted(study):
    """Users times the squared error that the chosen protocol predicts."""
    return predicted_error(study) ** 2 * 2 * math.pi * study.users / study.domain


@pytest.mark.parametrize("size", [*range(2, 13), 17, 33, 65, 129, 150, 151, 257, 513, 1025, 4097, 65536])
def test_auto_predicts_nearly_the_least_possible_error(size):
    for epsilon in [*np.arange(0.25, 8.1, 0.25), 0.35, 0.55, np.clip(math.log(size) - 0.7, 0.25, 8)]:
        study = fewbits.Study(domain=size, epsilon=epsilon, users=100, model="private")
        ratio = predicted(study) / least_possible(size, epsilon)
        assert 0.9999 <= ratio <= (1.15 if size > 150 and epsilon > 4 else 1.10)


@pytest.mark.parametrize(
    ("size", "epsilon", "users", "protocol"),
    [(100, 6, 2000, "randomised-response"), (600, 1, 1500, "linear-hash"), (129, 3.9, 300, "partitions")],
)
def test_the_predicted_error_is_the_real_one(size, epsilon, users, protocol):
    results = runs(np.full(size, 1 / size), users, 60, epsilon=epsilon, protocol=protocol)
    errors = [users * np.sum((result.unbiased - 1 / size) ** 2) for result in results]
    expected = predicted(fewbits.Study(domain=size, epsilon=epsilon, users=users, protocol=protocol))
    assert abs(np.mean(errors) - expected) < slack(errors) < 0.12 * expected


@pytest.mark.parametrize("keys", [*SETTINGS, {"channel": 0.6 * np.eye(40) + 0.01}], ids=lambda keys: named(keys)[:30])
def test_standard_errors_are_the_spread_of_the_unbiased_shares(keys):
    """Each bound is over five standard deviations from the mean of its 1,200 squares, which is 0.8 to 1."""
    shares = zipf(40)
    results = runs(shares, 4000, 30, **keys)
    assert 0.6 < np.mean([((run.unbiased - shares) / run.stderr) ** 2 for run in results]) < 1.3


@pytest.mark.parametrize("keys", SETTINGS, ids=named)
def test_three_devices_that_agree_have_no_small_standard_error(keys):
    assert fewbits.run(fewbits.Study(domain=40, **keys), np.zeros(3, int), seed=0).stderr.min() > 0.15


@pytest.mark.parametrize("users", [200, 1500])
def test_a_run_of_slots_is_as_good_as_all_of_them(users):
    """One-valued data is the hard case for a hash whose neighbouring slots are alike."""
    shares = np.eye(1, 1024, 77)[0]
    errors = [users * np.sum((run.unbiased - shares) ** 2) for run in runs(shares, users, 20, epsilon=4)]
    assert np.mean(errors) - slack(errors) < 1.1 * least_possible(1024, 4)


@pytest.mark.parametrize("keys", SETTINGS, ids=named)
def test_intervals_cover_a_sorted_file_and_are_not_idly_wide(keys):
    shares = zipf(100)
    results = runs(shares, 8000, 25, np.sort, **keys)
    covered = [np.mean((result.low <= shares) & (shares <= result.high)) for result in results]
    assert np.mean(covered) + slack(covered) > 0.95
    wrong = 1.5 * shares.max()
    assert np.mean([result.high[shares.argmax()] < wrong for result in results]) > 0.7


@pytest.mark.parametrize("keys", SETTINGS, ids=named)
def test_a_periodic_file_has_the_error_of_a_shuffled_one(keys):
    study, periodic = fewbits.Study(domain=64, **keys), np.arange(63 * 100) % 63
    shares = np.bincount(periodic, minlength=64) / len(periodic)

    def error(values, seed):
        return np.sum((fewbits.run(study, values, seed=seed).unbiased - shares) ** 2)

    shuffled = np.random.default_rng(0).permutation(periodic)
    excess = [error(periodic, seed) - error(shuffled, seed) for seed in range(20)]
    assert np.mean(excess) <= slack(excess)


@pytest.mark.parametrize("keys", SETTINGS[2:-1], ids=named)
def test_unbiased_is_unbiased_with_fewer_users_than_slots(keys):
    shares = np.eye(1, 30, 29)[0]
    own = [result.unbiased[29] for result in runs(shares, 4, 150, **keys)]
    assert abs(np.mean(own) - 1) <= slack(own) + 1e-9 < 0.7


def test_common_categories_do_not_pay_for_a_vast_tail():
    """Here the lower bounds of empty categories add up, by chance alone, to more than 1."""
    shares = zipf(2**16)
    (result,), top = runs(shares, 10_000, 1, epsilon=4), np.argsort(-shares)[:3]
    widths = (result.high - result.low)[top]
    assert (np.abs(result.estimate - result.unbiased)[top] < widths / 4).all()
    assert np.count_nonzero(result.estimate) > 2**15


def distances(shares, users, repeats, **keys):
    return np.array([np.abs(run.estimate - shares).sum() / 2 for run in runs(shares, users, repeats, **keys)])


@pytest.mark.parametrize(("users", "one_round"), [(20_000, "blocks"), (400_000, "linear-hash")])
def test_adaptive_blocks_beat_one_round_on_skewed_data(users, one_round):
    shares = zipf(1024 if one_round == "blocks" else 256)
    adaptive = distances(shares, users, 12, bits=3, protocol="adaptive-blocks")
    saved = distances(shares, users, 12, bits=3, protocol=one_round) - adaptive
    assert saved.mean() > 0  # By over five standard errors.


@pytest.mark.parametrize(
    ("keys", "users", "protocol"),
    [
        ({"epsilon": 8}, 10**4, "randomised-response"),
        ({"epsilon": 1.1}, 10**4, "linear-hash"),
        ({"epsilon": 3.8, "model": "private"}, 10**4, "partitions"),
        ({"bits": 3, "model": "sequential"}, 500, "partitions"),
        ({"bits": 3}, 10**6, "blocks"),
        ({"bits": 3, "model": "sequential"}, 10**6, "adaptive-blocks"),
    ],
)
def test_what_auto_picks(keys, users, protocol):
    assert choose(resolved(domain=140, users=users, **keys)).name == protocol
