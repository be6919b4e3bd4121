"""Quick slices of benchmarks/surveys.py. Each bound is loose enough to fail by chance under once in a thousand runs."""

import numpy as np

from benchmarks import surveys
from fewbits.protocols.survey.resolved import resolve_survey


def test_the_rota_needs_far_fewer_devices_than_an_even_split():
    """The ratio is about 200, and 12 runs give a squared error to within a factor of 4."""
    assert surveys.saving("crashed", repeats=12, seed=0) > 30


def test_a_device_that_is_seldom_active_is_as_likely_to_be_counted():
    """The ratio has a standard error of 0.04. Under "speak when next awake" it would be about 10."""
    assert 0.85 < surveys.seldom_active(devices=300, count=60, seed=0) < 1.15


def test_intervals_hold_the_truth_and_are_as_wide_as_planned():
    rows = list(surveys.against_the_plan(devices=3000, stretches=1, runs=2, names=("os", "load")))
    assert min(row.figure for row in rows if "covered" in row.name and "pooled" not in row.name) > 0.7
    assert rows[0].figure > 0.85
    assert all(row.met for row in rows if "plan / run" in row.name)


def test_alerts_are_rare_when_nothing_changes_and_quick_when_something_does():
    """At the promised 5% and 90%, these fail once in 2,000 and once in 2,400."""
    rng, resolved = np.random.default_rng(0), resolve_survey(surveys.survey(3000, ("crashed", "startup")))
    quiet = surveys.quiet_periods(resolved, 4 * surveys.STRETCH, rng)
    assert surveys.false_alerts(resolved, quiet) <= 2 / 4
    assert all(surveys.caught(resolved, quiet, name, 20, rng) >= 13 / 20 for name in resolved.questions)
