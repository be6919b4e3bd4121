"""A result for each group, and cross-tables."""

import json

import numpy as np
import pandas as pd
import pytest

import fewbits
from fewbits import InputError, Result, Study
from fewbits.protocols.breakdowns.correlation import Correlation
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.linear_hash import LinearHash

NUMBERS = {"range": (0, 10)}
TASKS = [{"domain": 10}, *({"task": task, **NUMBERS} for task in ("mean", "quantile", "density"))]


@pytest.mark.parametrize("keys", TASKS)
def test_each_group_has_its_own_answer_and_the_top_level_is_unchanged(keys):
    arms = np.array(["low"] * 2000 + [None] * 1000 + ["one"], object)
    frame = pd.DataFrame({"arm": arms, "x": [2] * 2000 + [8] * 1000 + [5]})
    study = Study(column="x", epsilon=4, **keys)
    result, plain = fewbits.run(study.replace(group="arm"), frame, seed=0), fewbits.run(study, frame, seed=0)
    assert np.array_equal(result.estimate, plain.estimate)
    assert {name: group.users for name, group in result.groups.items()} == {"(none)": 1000, "low": 2000, "one": 1}
    for name, value in ("low", 2), ("(none)", 8):
        group = result.groups[name]
        assert isinstance(group, Result) and group.group == name
        found = group.estimate if group.labels is None else group.labels[group.estimate.argmax()]
        assert found == pytest.approx(value, abs=0.7)
    lone = result.groups["one"]
    low, high = (lone.cdf_low, lone.cdf_high) if lone.task == "density" else (lone.low, lone.high)
    assert np.min(high - low) > (9 if lone.labels is None else 0.8)
    assert Result.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False))) == result


def test_groups_follow_their_rows_through_gaps_and_a_draw():
    values = {"x": np.tile([1, np.nan, 3, 5], 50), "y": np.tile([2, 2, 4, 6], 50), "arm": np.tile([7, 7, 8, 9], 50)}
    for other in False, True:
        result = fewbits.run(Study(task="mean", group="arm", bits=8, users=90, other=other, **NUMBERS), values, seed=0)
        truths = {name: group.truth.tolist() for name, group in result.groups.items()}
        assert truths == {"7": [1, 2], "8": [3, 4], "9": [5, 6]}


@pytest.mark.parametrize("keys", TASKS[:2])
def test_a_run_takes_64_groups_and_names_the_column_that_has_more(keys):
    study = Study(group="id", bits=4, **keys)
    assert len(fewbits.run(study, ([1] * 64, range(64))).groups) == 64
    with pytest.raises(InputError, match=r"'id' has 65 distinct values.*limit of 64 groups"):
        fewbits.run(study, ([1] * 65, range(65)))


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        ({"group": "arm"}, {"x": [1], "arms": [1]}, "no column 'arm'; did you mean 'arms'"),
        ({"group": "arm", "task": "mean"}, {"x": [1, 2], "arm": [1]}, "have 2 and 1 values"),
        ({"group": "arm", "domain": 70_000}, ([1], [1]), "limit of 65,536 categories"),
        ({"column": ["x", "y"], "domain": [2000, 2000]}, ([1], [1]), "2,000 by 2,000 passes the limit"),
        ({"column": ["x", "y"], "group": "arm"}, ([1], [1]), "give a frame or a mapping"),
        ({"column": ["x", "y"], "channel": np.eye(4)}, ([1], [1]), "channel cannot be a matrix"),
    ],
)
def test_bad_input_is_named(keys, values, message):
    with pytest.raises(InputError, match=message):
        fewbits.run(Study(bits=2, **keys), values)


def test_a_cross_table_runs_row_by_row_with_its_margins():
    rows = [("mac", "no")] * 30 + [("mac", "yes")] * 10 + [("linux", "yes")] * 60
    result = fewbits.run(Study(column=["os", "paid"], protocol="central"), rows)
    assert result.labels == [("linux", "no"), ("linux", "yes"), ("mac", "no"), ("mac", "yes")]
    assert result.estimate.tolist() == [0, 0.6, 0.3, 0.1]
    table = result.table
    for figures, truth in (table.row_totals, [0.6, 0.4]), (table.column_totals, [0.3, 0.7]):
        assert figures.estimate == pytest.approx(truth) and figures.truth == pytest.approx(truth)
    assert table.within_rows.estimate == pytest.approx([0, 1, 0.75, 0.25])
    assert table.row_totals.stderr == pytest.approx(0.049, abs=0.002)  # Independent cells would give 0.055.
    assert 0.9 < table.within_rows.low[1] < 0.95


@pytest.mark.parametrize("keys", [{}, {"model": "sequential", "protocol": "tiered-hash"}])
def test_shares_within_a_row_that_nobody_holds_are_not_known(keys):
    study = Study(column=["x", "y"], domain=[2, 20], epsilon=3, alpha=1e-6, **keys)
    within = fewbits.run(study, ([0] * 20_000, [1] * 20_000), seed=0).table.within_rows
    assert (within.low[20:] == 0).all() and (within.high[20:] == 1).all()
    assert within.low[1] > 0.3


def test_a_rows_variance_is_that_of_simulated_hits_where_a_hash_lines_up_with_rows():
    """With 4,000 draws a variance is good to 2.2%, so 12% is a false alarm in under one run in 100,000."""
    rng, encoder, shares = np.random.default_rng(0), LinearHash.spread(256, 4), (np.arange(256) < 16) / 16
    channel = Channel.of(encoder, 3)
    cells = np.array([encoder.encode(np.arange(256), np.full(256, slot), None) for slot in range(encoder.slots)])
    hits = (cells[:, None, :] == np.arange(16)[:, None]).reshape(-1, 256).astype(float)
    chances = (channel.response.keep * hits @ shares + (1 - channel.response.keep) / 16) / encoder.slots
    counted = rng.multinomial(1000, chances, 4000) @ hits
    variances, of_rows = counted.var(axis=0), counted.reshape(-1, 16, 16).sum(axis=2).var(axis=0)
    assert Correlation((16, 16), channel).of_sums(variances, shares, 1000).rows == pytest.approx(of_rows, rel=0.12)
    assert of_rows[0] > 1.25 * variances[:16].sum()
