"""Missing and unlisted categories and strings, as a live study meets them.

Each check of a level fails by chance less than once in a million, and each estimate is allowed five standard errors.
"""

import numpy as np
import pytest
from scipy.stats import binomtest
from support.catalogue import EVERY_PROTOCOL, example

import fewbits
from fewbits import Study
from fewbits.lab.memory import run_in_memory
from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.spaces import decode_space, digests, encode_space
from fewbits.protocols.base.columns import Column
from fewbits.protocols.base.errors import MalformedError
from fewbits.protocols.choice import choose
from fewbits.protocols.spaces.categories import Categories
from fewbits.protocols.study.resolve import resolve
from fewbits.referee.engine import Engine

REFERENCE = [0.6, 0.25, 0.15, 0]
MATRIX = (np.eye(4) * 2 + 0.5) / 4
IDENTITY = [{"epsilon": 2}, {"epsilon": 2, "bits": 1}, {"channel": MATRIX}, {"channel": "leaky-query"}]


def blanked(values, share, rng):
    return np.where(rng.random(len(values)) < share, np.nan, values)


def live(values, seed, **keys):
    """The values are fitted as a device fits them. An index of -1 is a missing one."""
    study = resolve(Study(column="x", users=len(values), **keys))
    fitted = study.space.fit(Column(values, tuple(range(10))))
    return run_in_memory(Engine(study, choose(study), seed), fitted, seed)


def holds_its_level(rejections):
    return binomtest(sum(rejections), len(rejections), 0.05, alternative="greater").pvalue > 1e-6


@pytest.mark.parametrize("missing", [0, 0.3, 0.9])
@pytest.mark.parametrize("keys", [*IDENTITY, {"epsilon": 2, "other": False}], ids=range(5))
def test_an_identity_test_keeps_its_level(keys, missing):
    rng = np.random.default_rng(1)
    samples = np.where(rng.random((30, 3000)) < missing, -1, rng.choice(4, (30, 3000), p=REFERENCE))
    results = [live(row, seed, task="identity-test", reference=REFERENCE, **keys) for seed, row in enumerate(samples)]
    assert holds_its_level([result.reject for result in results])


@pytest.mark.parametrize("keys", IDENTITY, ids=range(4))
def test_unlisted_values_count_against_the_reference(keys):
    rng = np.random.default_rng(2)
    values = np.where(rng.random(20_000) < 0.3, 9, rng.choice(4, 20_000, p=REFERENCE))
    assert live(values, 0, task="identity-test", reference=REFERENCE, **keys).reject


@pytest.mark.parametrize("missing", [0.3, 0.9])
@pytest.mark.parametrize(
    "keys",
    [
        {"task": "two-sample-test", "column": "x", "group": "y", "domain": 2},
        {"task": "independence-test", "column": ["x", "y"], "domain": [2, 2]},
    ],
    ids=["two-sample", "independence"],
)
def test_a_test_of_two_columns_keeps_its_level_and_finds_a_relation(keys, missing):
    rng, study = np.random.default_rng(3), Study(epsilon=6, other=True, **keys)

    def rejects(seed, related):
        x = rng.random(20_000 if related else 2000) < 0.3
        y = x if related else rng.random(len(x)) < 0.4
        columns = {"x": blanked(x, missing, rng), "y": blanked(y, missing, rng)}
        return fewbits.run(study, columns, seed=seed).reject

    assert holds_its_level([rejects(seed, False) for seed in range(30)])
    assert rejects(0, True)


def test_devices_with_no_group_are_not_taken_for_one():
    values = {"x": [0] * 5000 + [1] * 1000, "y": [None] * 5000 + ["a"] * 600 + ["b"] * 400}
    result = fewbits.run(Study(task="two-sample-test", column="x", group="y", domain=2, bits=2, other=True), values)
    assert (result.users, result.reject) == (6000, False)
    assert "leaves out 5,000 devices with no group" in " ".join(result.notes)


def test_a_test_of_two_columns_says_how_it_took_missing_values():
    x, y = np.random.default_rng(4).integers(0, 2, (2, 4000)).astype(float)
    keys = {"epsilon": 4, "other": True}
    study = Study(task="two-sample-test", column="x", group="y", domain=2, **keys)
    groups = fewbits.run(study, {"x": np.where(y * (np.arange(4000) % 2), np.nan, x), "y": y}, seed=0)
    assert groups.reject and "differ only in how many" in groups.notes[-1]
    x[::2] = y[::2] = np.nan
    pairs = fewbits.run(Study(task="independence-test", domain=[2, 2], **keys), {"first": x, "second": y}, seed=0)
    assert pairs.pvalue > 1e-3 and "a listed value in both columns" in " ".join(pairs.notes)


@pytest.mark.parametrize("relabel", [True, False])
def test_unlisted_values_under_a_matrix_invent_nothing(relabel):
    values = np.repeat([0, 1, 9, -1], [60_000, 40_000, 60_000, 40_000])
    result = live(values, 0, channel=MATRIX, relabel=relabel)
    assert result.labels == [0, 1, 2, 3, "(other)"]
    assert np.all(np.abs(result.unbiased - [0.3, 0.2, 0, 0, 0.5]) < 1.3 * (result.high - result.low).max())
    assert (result.high - result.low).max() < 0.03
    assert (result.bits, result.epsilon) == (2, pytest.approx(np.log(5)))


def test_without_other_a_missing_value_is_pure_noise():
    result = live(np.full(40_000, -1), 0, domain=2, bits=1, other=False)
    assert result.estimate == pytest.approx([0.5, 0.5], abs=0.0125)


def test_a_run_skips_missing_values_unless_it_sets_other():
    values = ["a"] * 6 + [None] * 3 + ["b"]
    study = Study(domain=["a", "b"], bits=2)
    skipping, counting = fewbits.run(study, values), fewbits.run(study.replace(other=True), values)
    assert (skipping.users, skipping.skipped, skipping.truth.tolist()) == (7, 3, [6 / 7, 1 / 7, 0])
    assert (counting.users, counting.skipped, counting.truth.tolist()) == (10, None, [0.6, 0.1, 0.3])
    assert counting.estimate == pytest.approx(counting.truth)
    assert fewbits.run(Study(bits=2, other=True), values).labels == ["a", "b", "(other)"]


def test_a_missing_string_counts_toward_no_string_and_is_not_clipped():
    study = Study(task="heavy-hitters", protocol="central", length=4, other=True)
    result = fewbits.run(study, ["ab"] * 60 + [None] * 30 + ["too long"] * 10)
    assert (result.labels, result.users, result.clipped) == (["ab"], 100, 10)
    assert result.estimate.tolist() == result.truth.tolist() == [0.6]


@pytest.mark.parametrize("entry", EVERY_PROTOCOL)
def test_every_protocol_lets_missing_values_take_part(entry):
    study, columns = example(entry)
    gaps = {name: [None if row % 4 == 0 else value for row, value in enumerate(held)] for name, held in columns.items()}
    result = fewbits.run(study.replace(other=True), gaps, seed=0)
    if not study.stop_early and study.space_type.__name__ != "Numbers":
        assert (result.users, result.skipped) == (3000, None)
    assert not any("does not allow for missing" in note for note in result.notes)
    assert result.truth is None or np.isfinite(result.truth).all()


def test_a_reference_reaches_a_device_in_a_kind_of_space_of_its_own():
    study = Study(task="identity-test", column="x", users=9, epsilon=1, reference={"a": 3, "b": 0, "c": 1})
    message, documents = encode_space(resolve(study).space)
    assert message.WhichOneof("kind") == "referenced" and set(digests(message)) == set(documents)
    drawn = decode_space(message, documents).fit(Column(np.full(40_000, -1), ()))
    assert np.bincount(drawn, minlength=4) / 40_000 == pytest.approx([0.75, 0, 0.25, 0], abs=0.011)
    assert set(drawn.tolist()) == {0, 2}


@pytest.mark.parametrize("cuts", [b"\1", bytes(4), bytes(16), b"\1" + bytes(7)])
def test_a_device_refuses_cuts_that_are_no_distribution(cuts):
    message = wire.Space(referenced={"categories": {"listed": 3}, "cuts": b"digest"})
    with pytest.raises(MalformedError, match="its reference"):
        decode_space(message, {b"digest": cuts})


@pytest.mark.parametrize("other", [True, False])
def test_a_lone_device_fits_a_narrow_integer_to_a_wide_domain(other):
    assert Categories(70_000, other=other).fit(Column(np.array([200], np.uint8))).tolist() == [200]
