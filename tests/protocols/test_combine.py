"""`compare` and `pool`. benchmarks/breakdowns.py measures their intervals at length."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

import fewbits
from benchmarks.breakdowns import CASES, score
from fewbits import InputError, Result, Study, compare, pool

FALSE_ALARM = 1e-6
MEAN = {"task": "mean", "range": (0, 10)}


def run(values, seed=0, **keys):
    return fewbits.run(Study(**{"epsilon": None if "protocol" in keys else 4} | keys), values, seed=seed)


def through_json(result):
    return Result.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)))


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("histogram, rare, epsilon 8", 15),
        ("cross-table, rare, epsilon 8", 6),
        ("mean, tiny with missing values, epsilon 2", 15),
        ("quantile, tied, epsilon 4", 2),
    ],
)
def test_intervals_cover_and_the_level_holds(name, trials):
    """Each check fails by chance in under one run in a million."""
    found = score(next(case for case in CASES if case.name == name), trials, np.random.default_rng(0))
    for outcomes in found.covered.values():
        misses = sum(not largest for _, largest in outcomes)
        assert binomtest(misses, len(outcomes), 0.05, alternative="greater").pvalue > FALSE_ALARM
    rejected = found.rejected["same"]
    assert binomtest(sum(rejected), len(rejected), 0.05, alternative="greater").pvalue > FALSE_ALARM
    assert found.widening < 1.5


@pytest.mark.parametrize(
    "keys",
    [
        {"column": "x", "domain": 10},
        {"column": ["x", "y"], "domain": 10},
        {"column": "x", **MEAN},
        {"column": ["x", "y"], **MEAN},
        {"column": "x", "task": "quantile", "q": [0.25, 0.75], "range": (0, 10)},
        {"column": "x", "task": "density", "range": (0, 10)},
    ],
)
def test_a_shift_is_found_and_a_pool_narrows_also_from_json(keys):
    rows = np.arange(4000)
    a, b = (run({"x": rows % 5 + shift, "y": rows % 3, "g": rows % 2}, shift, group="g", **keys) for shift in (3, 0))
    difference, pooled = compare(through_json(a), through_json(b)), pool(map(through_json, [a, b]))
    assert difference == compare(a, b) == through_json(difference)
    assert pooled == through_json(pooled)
    assert np.allclose(difference.estimate, np.subtract(a.estimate, b.estimate))
    assert max(difference.pvalue, difference.groups["1"].pvalue) < 1e-4 and difference.reject
    assert (pooled.pooled, pooled.users, pooled.groups["0"].users) == (2, 8000, 4000)
    if a.truth is not None and a.task != "quantile":
        assert np.allclose(pooled.truth, (a.truth + b.truth) / 2)
        assert np.linalg.norm(pooled.stderr) < 0.8 * np.linalg.norm(a.stderr)
        assert (np.abs(pooled.unbiased - pooled.truth) < 6 * pooled.stderr).all()


def test_a_pool_weighs_by_devices_and_never_by_noise():
    parts = [run([0] * 30, protocol="central", domain=2), run([0, 1] * 5, protocol="central", domain=2)]
    assert pool(parts).estimate == pytest.approx([35 / 40, 5 / 40])
    assert pool([pool(parts), run([1] * 10, protocol="central", domain=2)]).estimate == pytest.approx([0.7, 0.3])


def test_many_tiny_means_with_missing_values_do_not_lean_to_the_middle():
    """An average of their ratios would be near 2. Five standard errors are a false alarm once in a million runs."""
    values = {"x": np.tile([1, 1, np.nan], 64), "g": np.arange(192) // 3}
    pooled = pool(
        group
        for seed in range(12)
        for group in run(values, seed, epsilon=2, other=True, group="g", **MEAN).groups.values()
    )
    assert abs(pooled.estimate - 1) < 5 * pooled.stderr < 0.9


def test_labels_are_matched_and_one_that_a_result_never_met_is_not_sure_to_be_absent():
    a, b = run(list("aabc") * 25, protocol="central"), run(list("ccdb") * 25, protocol="central")
    difference = compare(a, b)
    assert dict(zip(difference.labels, difference.estimate, strict=True)) == {"a": 0.5, "b": 0, "c": -0.25, "d": -0.25}
    assert pool([a, b]).estimate.tolist() == [0.25, 0.25, 0.375, 0.125]
    assert compare(a, run(["b"], protocol="central")).low[0] < 0


def test_a_label_that_may_hide_in_other_joins_it():
    a, b = (run(list("abcd") * 25, protocol="central", domain=domain) for domain in (["a", "b", "c"], ["b", "a"]))
    assert compare(a, b).labels == ["a", "b", "(other)"]
    assert compare(a, b).pvalue == 1 and pool([a, b]).estimate.tolist() == [0.25, 0.25, 0.5]


def test_cross_tables_with_different_labels_pool_to_the_table_of_all_their_rows():
    first, second = [("a", 0), ("b", 1)] * 40, [("c", 1), ("b", 2)] * 20
    a, b, both = (run(rows, column=["x", "y"], protocol="central") for rows in (first, second, first + second))
    pooled = pool([a, b])
    assert pooled.labels == both.labels
    for part in "row_totals", "column_totals", "within_rows":
        ours, whole = getattr(pooled.table, part), getattr(both.table, part)
        assert ours.estimate == pytest.approx(whole.estimate)
        assert ours.low == pytest.approx(whole.low, abs=0.12)
    assert compare(a, b).table.row_totals.estimate.tolist() == [0.5, 0, -0.5]


def test_a_result_is_recognised_beside_itself_or_its_own_group():
    whole = run({"x": [1] * 900 + [9] * 100, "g": [0] * 900 + [1] * 100}, group="g", **MEAN)
    same = compare(whole, through_json(whole))
    assert (same.estimate, same.pvalue, same.users) == (0, 1, 1000)
    most = compare(whole.groups["0"], through_json(whole))
    assert most.difference == ("0", "all devices") and most.truth == pytest.approx(-0.8)
    assert most.stderr < 0.5 * np.hypot(whole.stderr, whole.groups["0"].stderr)
    with pytest.raises(InputError, match="result 2 is the same as result 1"):
        pool([whole, through_json(whole)])
    with pytest.raises(InputError, match="result 1 is a group of result 2"):
        pool([whole.groups["1"], whole])


def test_small_studies_that_agree_by_chance_are_not_taken_for_copies():
    alike = [
        replace(run([1], seed, domain=2, protocol="central"), opened="today", ended="", seconds=0) for seed in (0, 1)
    ]
    assert alike[0] == alike[1] and pool(alike).users == 2


@pytest.mark.parametrize("combine", [compare, lambda a, b: pool([a, b])])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": "histogram", "range": None}, "task is 'mean' in result 1, and 'histogram' in result 2"),
        ({"column": "y"}, "column is 'value' in result 1, and 'y' in result 2"),
        ({"range": (0, 5)}, r"range is \(0.0, 10.0\) in result 1, and \(0.0, 5.0\)"),
        ({"alpha": 0.01}, "alpha is 0.05 in result 1, and 0.01"),
    ],
)
def test_unlike_questions_are_refused_by_their_difference(combine, keys, message):
    with pytest.raises(InputError, match=message):
        combine(run([1, 2], **MEAN), run([1, 2], **MEAN | keys))


def test_what_has_no_intervals_is_refused():
    result, test = run([1, 2], **MEAN), run([0, 1], task="identity-test", domain=2)
    for given, message in [
        ([], "empty"),
        (result, "a list of results"),
        ([result.to_dict()], "from_dict reads one"),
        ([test], "the task identity-test"),
        ([compare(result, result)], "is a difference"),
        ([replace(result, stderr=None)], "no stderr"),
    ]:
        with pytest.raises(InputError, match=message):
            pool(given)


@pytest.mark.parametrize("task", ["quantile", "density"])
def test_counts_show_a_shift_that_the_intervals_cannot(task):
    """The shift is about eight standard errors. The studies differ in size, and so in their cuts."""
    rng, keys = np.random.default_rng(0), {"task": task, "range": (0, 100), "epsilon": 2}
    a, b, same = (run(rng.gamma(3, 8, size) + shift, size, **keys) for size, shift in [(9000, 5), (12000, 0), (900, 0)])
    assert compare(a, b).pvalue < 0.001 and compare(b, a).pvalue == pytest.approx(compare(a, b).pvalue)
    assert compare(b, same).pvalue > FALSE_ALARM


@pytest.mark.parametrize("task", ["quantile", "density"])
def test_distributions_from_unlike_channels_and_ranges_still_pool(task):
    values = np.linspace(0, 10, 3001)
    parts = [
        run(values[seed:], seed, task=task, epsilon=epsilon, alpha=FALSE_ALARM)
        for seed, epsilon in enumerate([4, 4, 6])
    ]
    exact, averaged = pool(parts[:2]), pool(parts)
    assert ["an average" in " ".join(each.notes) for each in (exact, averaged)] == [False, True]
    for each in exact, averaged:
        low, high = (each.cdf_low[512], each.cdf_high[512]) if task == "density" else (each.low / 10, each.high / 10)
        assert 0.3 < low < 0.5 < high < 0.7


@pytest.mark.parametrize("keys", [{"protocol": "central"}, {}, {"range": (0, 30), "model": "sequential"}])
def test_studies_that_were_asked_differently_and_disagree_allow_all_between_them(keys):
    parts = [
        run(np.linspace(0, 10, 2000) + shift, task="quantile", q=0.25, alpha=FALSE_ALARM, **keys) for shift in (0, 20)
    ]
    assert pool(parts).low <= 5 <= pool(parts).high


def test_a_pooled_mean_stays_in_its_ball():
    pooled = pool(run(np.full((5, 16), 0.25), seed, task="mean", family="ball", epsilon=1) for seed in range(3))
    assert np.linalg.norm(pooled.estimate) == pytest.approx(1) and np.linalg.norm(pooled.unbiased) > 1
