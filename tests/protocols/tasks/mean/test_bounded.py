from contextlib import suppress

import numpy as np
import pytest
from scipy.special import bdtr, bdtrc
from support.studies import run_with_dropouts

import fewbits
from fewbits import InputError, Study, StudyError

FALSE_ALARM = 1e-6
POPULATIONS = {
    "skewed and sorted": (lambda users, rng: np.sort(100 * rng.beta(0.3, 9.7, users)), 3.0),
    "constant": (lambda users, rng: np.full(users, 37.3), 37.3),
}


def mean_study(**keys):
    return Study(**{"task": "mean", "range": (0, 100)} | keys)


@pytest.mark.parametrize("keys", [{"bits": 1}, {"epsilon": 1}, {"epsilon": 4}], ids=str)
@pytest.mark.parametrize("population", POPULATIONS)
def test_estimates_are_unbiased_and_intervals_are_as_wide_as_their_errors(population, keys):
    """Each assertion fails by chance about once in a million runs, or less."""
    (draw, mean), rng, runs = POPULATIONS[population], np.random.default_rng(0), 200
    results = [fewbits.run(mean_study(**keys), draw(2000, rng), seed=seed) for seed in range(runs)]
    errors = np.array([result.unbiased - mean for result in results])
    assert abs(errors.mean()) < 5 * errors.std() / runs**0.5
    assert bdtr(sum(result.low <= mean <= result.high for result in results), runs, 0.94) > FALSE_ALARM
    assert 0.75 < np.mean([result.high - result.low for result in results]) / (3.92 * errors.std()) < 1.4
    assert 0.75 < np.mean([result.stderr for result in results]) / errors.std() < 1.35


@pytest.mark.parametrize("shape", [(100,), (100, 3)])
def test_under_heavy_noise_the_estimate_stays_in_range_and_the_unbiased_one_is_beside_it(shape):
    result = fewbits.run(mean_study(epsilon=0.001), np.full(shape, 50.0), seed=0)
    assert np.any(np.abs(result.unbiased - 50) > 50)
    assert np.array_equal(result.estimate, np.clip(result.unbiased, 0, 100))


@pytest.mark.parametrize("columns", [1, 3])
def test_intervals_cover_where_every_stratum_is_often_unanimous(columns):
    """One stratum holds all the variance. Chance fails this less than once in a million runs."""
    rng, runs = np.random.default_rng(0), 150
    draws = (rng.normal(37.2, 0.2, (400 * columns, columns)) for _ in range(runs))
    results = [fewbits.run(mean_study(bits=1), values, seed=seed) for seed, values in enumerate(draws)]
    covered = np.array([(result.low <= 37.2) & (result.high >= 37.2) for result in results])
    assert bdtr(covered.sum(), covered.size, 0.94) > FALSE_ALARM
    assert np.median([result.high - result.low for result in results]) < 3  # Without strata it is 9.5.


@pytest.mark.parametrize(("users", "staying"), [(150, 1), (3000, 0.05)])
def test_intervals_cover_on_constant_entries_with_few_answers_in_each_stratum(users, staying):
    """These intervals are cautious. A coverage of 96% fails this once in a million runs, and 93% nearly always."""
    study, point = mean_study(bits=20, dimension=20, family="bounded"), np.random.default_rng(0).uniform(0, 100, 20)
    answers = [run_with_dropouts(study, np.tile(point, (users, 1)), seed, staying) for seed in range(150)]
    covered = np.array([(answer.low <= point) & (point <= answer.high) for answer in answers])
    assert bdtr(covered.sum(), covered.size, 0.96) > FALSE_ALARM


@pytest.mark.parametrize("keys", [{"bits": 1}, {"bits": 8}, {"epsilon": 1}], ids=str)
def test_a_handful_heard_of_a_large_study_is_unbiased_and_its_standard_errors_are_honest(keys):
    """About 5 devices are heard, and often all hold 0. Each assertion fails by chance under once in a million runs."""
    rng, runs = np.random.default_rng(0), 200
    samples = (100.0 * (rng.random(400) < 0.2) for _ in range(2 * runs))
    answers = []
    for seed, values in enumerate(samples):
        if len(answers) < runs:
            with suppress(StudyError):  # Nobody was heard.
                answers.append(run_with_dropouts(mean_study(**keys), values, seed, 5 / 400))
    errors, stderrs = np.array([(answer.unbiased - 20, answer.stderr) for answer in answers]).T
    assert abs(errors.mean()) < 5 * errors.std() / runs**0.5
    assert bdtr(np.count_nonzero(np.abs(errors) < 1.96 * stderrs), runs, 0.93) > FALSE_ALARM
    assert 0.7 < np.sqrt(np.mean(stderrs**2)) / errors.std() < 1.7


def test_entries_that_nobody_was_asked_about_are_said_to_be_unknown_and_add_no_bias():
    """The average of 100 answers has a standard error of 3."""
    result = fewbits.run(mean_study(bits=1), np.full((100, 10_000), 90, np.float32), seed=0)
    assert any("9,900 of the 10,000 entries" in note for note in result.notes)
    assert (result.low == 0).all() and (result.high == 100).all()
    assert result.unbiased.mean() == pytest.approx(90, abs=15)
    assert result.estimate.mean() < 51


def test_strata_cancel_the_rounding_of_values_that_lie_close_together():
    result = fewbits.run(mean_study(bits=1), np.full(10_000, 47.0), seed=0)
    assert result.high - result.low < 0.3 * 3.92 * 50 / 10_000**0.5


@pytest.mark.parametrize(("epsilon", "bits"), [(0.5, 1), (1, 1), (4, 2)])
def test_one_private_round_of_few_bits_gives_floats(epsilon, bits):
    result = fewbits.run(mean_study(epsilon=epsilon), np.linspace(0, 100, 500), seed=0)
    assert (result.protocol, result.model, result.rounds, result.bits) == ("bounded", "private", 1, bits)
    assert {type(result.estimate), type(result.low), type(result.high)} == {float}


@pytest.mark.parametrize("keys", [{"bits": 8}, {"protocol": "central"}], ids=str)
def test_a_sample_that_met_no_outlier_leaves_room_for_some(keys):
    result = fewbits.run(mean_study(**keys), np.zeros(100), seed=0)
    assert (result.low, result.estimate) == (0, 0)
    assert result.high == pytest.approx(100 * (1 - 0.05**0.01))


def test_noise_far_wider_than_the_range_never_leaves_a_narrow_interval():
    results = [fewbits.run(mean_study(epsilon=0.001), np.full(100, 50.0), seed=seed) for seed in range(100)]
    assert {(result.low, result.high) for result in results} == {(0, 100)}


def test_one_user_says_nothing_of_the_population():
    result = fewbits.run(mean_study(epsilon=1), np.array([20.0]), seed=0)
    assert (result.low, result.high) == (0, 100)


@pytest.mark.parametrize(
    ("keys", "staying"),
    [
        ({}, 0.01),
        ({}, 0.5),
        ({"family": "gaussian", "sigma": 0.5, "protocol": "gaussian"}, 0.4),
        ({"family": "gaussian", "sigma": 0.5, "protocol": "gaussian-two-rounds"}, 0.4),
        ({"family": "gaussian"}, 0.4),
        ({"stop_early": True, "accuracy": 5}, 0.4),
    ],
    ids=str,
)
def test_intervals_hold_after_dropouts_and_still_say_something(keys, staying):
    rng, runs, study = np.random.default_rng(0), 30, mean_study(epsilon=3, **keys)
    answers = [run_with_dropouts(study, rng.normal(71, 0.5, 4000), seed, staying) for seed in range(runs)]
    assert bdtrc(sum(not answer.low <= 71 <= answer.high for answer in answers) - 1, runs, 0.06) > FALSE_ALARM
    assert np.median([answer.high - answer.low for answer in answers]) < (30 if staying < 0.1 else 11)


@pytest.mark.parametrize(("family", "values"), [("bernoulli", [0.0, 0, 0, 1]), ("ball", [-0.5, 1])])
def test_one_column_of_a_vector_family_needs_no_range(family, values):
    result = fewbits.run(Study(task="mean", family=family, epsilon=2), np.tile(values, 10_000), seed=0)
    assert isinstance(result.estimate, float)
    assert result.estimate == pytest.approx(0.25, abs=0.05)  # Over five standard errors.


@pytest.mark.parametrize("shape", [(300,), (300, 3)])
@pytest.mark.parametrize("family", ["bounded", "gaussian", "bernoulli", "ball"])
def test_the_baseline_is_the_sample_mean(family, shape):
    values = np.random.default_rng(0).random(shape)
    values = values.round() if family == "bernoulli" else values / 2
    ranged = {"range": (-1, 1)} if family in ("bounded", "gaussian") else {}
    result = fewbits.run(Study(task="mean", family=family, protocol="central", **ranged), values, seed=0)
    assert result.estimate == pytest.approx(values.mean(axis=0), abs=1e-8)
    assert result.high - result.low == pytest.approx(3.92 * values.std(axis=0) / 300**0.5, rel=0.05)
    assert result.bits == 32 * values[0].size


def test_the_baseline_refuses_a_budget():
    with pytest.raises(InputError, match="in the clear"):
        fewbits.run(mean_study(protocol="central", epsilon=1), np.zeros(5))
