"""Quantiles and densities on the real engine, while values are missing and a fifth of the devices stay silent.

With `other = false` a missing value sends pure noise. That is the partner which shows that each check can fail.
"""

import numpy as np
import pytest
from scipy import special, stats

import fewbits
from fewbits.protocols.choice import choose
from fewbits.referee.engine import Engine
from tests.support.studies import predicted_error, resolved

FALSE_ALARM = 1e-6
QUANTILES = [
    {"task": "quantile", "protocol": "shifted-bins"},
    {"task": "quantile", "protocol": "shifted-bins", "bits": 1},
    {"task": "quantile", "protocol": "search", "bits": 1},
    {"task": "quantile", "protocol": "bisection", "bits": 4},
]
DENSITIES = [
    {"task": "density", "protocol": protocol} | bits
    for protocol in ("smooth-bins", "adaptive-bins")
    for bits in ({}, {"bits": 1})
]
each_quantile = pytest.mark.parametrize("keys", QUANTILES, ids=str)
each_protocol = pytest.mark.parametrize("keys", QUANTILES + DENSITIES, ids=str)


def study_of(keys, users, **more):
    return resolved(**{"range": (0, 15), "epsilon": 4.0, "other": True, "users": users} | keys | more)


def live(study, values, missing, rng):
    values = np.where(rng.random(study.users) < missing, np.nan, values)
    engine, everyone = Engine(study, choose(study), int(rng.integers(2**63))), range(study.users)
    while engine.answer is None:
        prompt, prompted = engine.prompt, engine.speakers(everyone)
        present = rng.random(len(prompted)) >= 0.2
        tickets = prompted[present]
        if len(prompted):
            symbols = prompt.answer(values[tickets], tickets, prompt.slots(tickets), int(rng.integers(2**63)))
            engine.accept(engine.check(prompt.round, everyone, symbols, present))
        engine.advance()
    return engine.result(0)


def misses_too_often(misses):
    return special.bdtrc(sum(misses) - 1, len(misses), 0.05) < FALSE_ALARM


@each_quantile
def test_intervals_cover_with_few_users_skew_ties_and_a_loose_range(keys):
    rng, misses = np.random.default_rng(0), []
    for q, tie in (0.1, 0), (0.5, 3), (0.95, 15):
        for missing, users, epsilon in (0, 20, 4), (0.3, 300, 1), (0.3, 5000, 4), (0.9, 5000, 1), (0.9, 5000, 4):
            study = study_of(keys, users, q=q, epsilon=epsilon)
            skewed, tied = rng.lognormal(-2, 1, users).clip(0, 15), rng.choice([0.0, 3, 3, 15], users)
            for values, truth in (skewed, np.exp(special.ndtri(q) - 2)), (tied, tie):
                result = live(study, values, missing, rng)
                assert result.low <= result.estimate <= result.high
                misses.append(not result.low <= truth <= result.high)
    assert not misses_too_often(misses)


@each_quantile
@pytest.mark.parametrize("other", [True, False])
def test_outer_quantiles_are_covered_only_with_the_correction(keys, other):
    rng, misses = np.random.default_rng(1), []
    for q in (0.1, 0.95) * 4:
        result = live(study_of(keys, 20_000, q=q, other=other), rng.uniform(5, 10, 20_000), 0.3, rng)
        misses.append(not result.low <= 5 + 5 * q <= result.high)
    assert misses_too_often(misses) != other


def seems_biased(errors):
    """For errors that are normal, with a mean of 0, this has a chance of `FALSE_ALARM`."""
    return stats.ttest_1samp(errors, 0).pvalue < FALSE_ALARM


@pytest.mark.parametrize("keys", QUANTILES[:3], ids=str)
@pytest.mark.parametrize("other", [True, False])
def test_a_quantile_is_unbiased_only_with_the_correction(keys, other):
    """Bisection is left out, since it rounds up to its grid."""
    rng, study = np.random.default_rng(2), study_of(keys, 20_000, q=0.8, other=other)
    starts = rng.uniform(0, 5, 40)
    errors = [live(study, start + rng.uniform(0, 10, 20_000), 0.3, rng).estimate - start - 8 for start in starts]
    assert seems_biased(errors) != other


@pytest.mark.parametrize("keys", DENSITIES, ids=str)
@pytest.mark.parametrize(("missing", "other"), [(0, True), (0.3, True), (0.7, True), (0.3, False)])
def test_a_density_is_unbiased_only_with_the_correction(keys, missing, other):
    """The density is 1 + cos(pi x) / 2. Smoothing leaves so strong a term alone, so the mean of cos(pi x) is 1/4."""
    rng, study = np.random.default_rng(3), study_of(keys, 60_000, range=(0, 1), other=other)
    errors = []
    for _ in range(12):
        drawn = rng.random(60_000)
        values = np.where(2 * rng.random(60_000) < 1 + np.cos(np.pi * drawn) / 2, drawn, 1 - drawn)
        result = live(study, values, missing, rng)
        errors.append(np.mean(result.estimate * np.cos(np.pi * np.array(result.labels))) - 0.25)
    assert seems_biased(errors) != other


@each_protocol
@pytest.mark.parametrize("missing", [0, 0.3, 0.9])
def test_skipped_is_estimated(keys, missing):
    """The margin is over five standard errors, so a false alarm has a chance under 1e-6."""
    rng = np.random.default_rng(4)
    result = live(study_of(keys, 100_000), rng.uniform(0, 15, 100_000), missing, rng)
    assert result.skipped / result.users == pytest.approx(missing, abs=0.035)
    assert "had a value" not in "".join(result.notes)


@each_protocol
def test_where_no_device_has_a_value_the_result_says_so(keys):
    """A run lacks the note with a chance of about 0.002, so three of five do with a chance under 1e-6."""
    rng = np.random.default_rng(5)
    results = [live(study_of(keys, 3000, epsilon=1.0), np.zeros(3000), 1, rng) for _ in range(5)]
    doubted = [result for result in results if "any device had a value" in "".join(result.notes)]
    assert len(doubted) >= 3
    assert all(np.isfinite(result.estimate).all() for result in results)


@each_protocol
@pytest.mark.parametrize("epsilon", [1.0, 4.0])
def test_predictions_count_what_missing_values_cost(keys, epsilon):
    def error(other, users):
        return predicted_error(fewbits.Study(range=(0, 15), epsilon=epsilon, other=other, users=users, **keys))

    assert error(True, 130_000) < error(False, 100_000) < error(True, 100_000)
