import numpy as np
import pytest
from scipy.special import bdtr

import fewbits
from fewbits import InputError, Study

FALSE_ALARM = 1e-6
KEYS = {"gaussian": {"sigma": 2}, "gaussian-two-rounds": {"sigma": 2, "model": "sequential"}, "gaussian-search": {}}


def gaussian_study(**keys):
    return Study(**{"task": "mean", "family": "gaussian", "range": (-700, 1300)} | keys)


def trials(study, users, runs, sigma=2):
    rng = np.random.default_rng(0)
    means = rng.uniform(*study.range, runs)
    results = [fewbits.run(study, rng.normal(mean, sigma, users), seed=seed) for seed, mean in enumerate(means)]
    estimates, lows, highs = np.array([(result.estimate, result.low, result.high) for result in results]).T
    assert bdtr(np.count_nonzero((lows <= means) & (means <= highs)), runs, 0.94) > FALSE_ALARM
    return results[0], (estimates - means) / sigma, (highs - lows) / (3.92 * sigma)


@pytest.mark.parametrize(
    ("protocol", "budget", "variance"),
    [
        ("gaussian", {"bits": 1}, 2.95),
        ("gaussian", {"bits": 4}, 1.2),
        ("gaussian", {"epsilon": 1}, 19),
        ("gaussian-two-rounds", {"bits": 1}, 1.65),
        ("gaussian-two-rounds", {"bits": 2}, 1.2),
        ("gaussian-two-rounds", {"epsilon": 1}, 9.2),
        ("gaussian-search", {"bits": 1}, 1.85),
    ],
    ids=str,
)
def test_errors_and_intervals_match_the_theory_in_a_range_of_a_thousand_sigma(protocol, budget, variance):
    """A chi-square of 60 degrees leaves 0.35 to 2.2 times its mean about once in a million runs."""
    result, errors, widths = trials(gaussian_study(**KEYS[protocol], **budget), 10_000, 60)
    assert result.protocol == protocol
    assert 0.35 < 10_000 * np.mean(errors**2) / variance < 2.2
    assert 10_000 * np.median(widths) ** 2 == pytest.approx(variance, rel=0.15)


@pytest.mark.parametrize("users", [1, 2, 30, 400])
@pytest.mark.parametrize("protocol", KEYS)
def test_few_users_get_intervals_that_hold(protocol, users):
    _, _, widths = trials(gaussian_study(**KEYS[protocol], protocol=protocol, epsilon=1), users, 25)
    assert users > 2 or (3.92 * widths).min() == pytest.approx(1000)


@pytest.mark.parametrize("sigma", [1e-5, 500])
def test_the_search_finds_a_sigma_of_any_size(sigma):
    _, _, widths = trials(gaussian_study(bits=1), 10_000, 10, sigma)
    assert 10_000 * np.median(widths) ** 2 < 2.3


@pytest.mark.parametrize("sigma", [1500, 1e6])
def test_the_search_is_not_misled_where_devices_clip_their_values(sigma):
    trials(gaussian_study(bits=5), 10_000, 15, sigma)


def test_one_round_survives_a_sigma_that_is_somewhat_wrong():
    _, errors, _ = trials(gaussian_study(bits=1, sigma=2), 10_000, 40, sigma=3)
    assert np.abs(errors).max() < 0.2


def test_the_search_closes_in_on_constant_data():
    result = fewbits.run(gaussian_study(bits=1), np.full(10_000, 12.3), seed=0)
    assert result.low <= 12.3 <= result.high < result.low + 1e-6


def test_one_round_with_no_sigma_falls_to_dithering():
    result, _, widths = trials(gaussian_study(bits=8, model="private"), 2000, 20, sigma=50)
    assert result.protocol == "bounded"
    assert 2000 * np.median(widths) ** 2 < 1.2


def test_a_small_group_of_a_large_study_is_located():
    values, small = np.random.default_rng(0).normal(371, 2, 100_000), np.arange(100_000) < 1500
    study = gaussian_study(bits=1, sigma=2, column="value", group="size")
    found = fewbits.run(study, {"value": values, "size": np.where(small, "small", "large")}, seed=0).groups["small"]
    assert found.high - found.low < 1


@pytest.mark.parametrize(("bits", "protocol"), [(1, "gaussian-search"), (6, "bounded")])
def test_users_too_few_to_search_round_their_values_if_they_can_do_so_finely(bits, protocol):
    assert trials(gaussian_study(bits=bits), 60, 10, sigma=100)[0].protocol == protocol


def test_a_search_among_few_users_spends_the_rest_on_rounding():
    """The cuts alone prove next to nothing here. With coverage of 95%, 12 misses in 40 have a chance under 1e-6."""
    study, rng = fewbits.Study(task="mean", family="gaussian", range=(0, 100), bits=4), np.random.default_rng(0)
    results = [fewbits.run(study, rng.normal(40, 25, 100), seed=seed) for seed in range(40)]
    assert results[0].protocol == "gaussian-search"
    assert np.median([result.high - result.low for result in results]) < 20
    assert sum(not result.low <= 40 <= result.high for result in results) < 12


def test_dials_need_sigma():
    with pytest.raises(InputError, match="sigma"):
        fewbits.run(gaussian_study(bits=1, protocol="gaussian"), np.zeros(10))
