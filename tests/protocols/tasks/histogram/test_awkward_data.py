"""Shapes and sizes on which a histogram's estimate or intervals once went wrong."""

import numpy as np
import pytest
from scipy.stats import binomtest

import fewbits
from fewbits.protocols.stats import histograms
from fewbits.protocols.stats.shrinkage import nearest_shares


def power_law(size, power):
    weights = np.arange(1.0, size + 1) ** -power
    return weights / weights.sum()


def runs(shares, users, repeats, **keys):
    study, rng = fewbits.Study(domain=len(shares), **keys), np.random.default_rng(0)
    return [fewbits.run(study, rng.choice(len(shares), users, p=shares), seed=seed) for seed in range(repeats)]


@pytest.fixture
def unstretched(monkeypatch):
    monkeypatch.setattr(histograms, "widen_to_hold", lambda estimate, low, high: (low, high))


@pytest.mark.usefixtures("unstretched")
@pytest.mark.parametrize("keys", [{"epsilon": 10}, {"bits": 14}, {"epsilon": 10, "protocol": "tiered-hash"}], ids=str)
def test_stray_hits_take_nothing_from_a_common_category(keys):
    """A normal likelihood believes them, and gives 0.27 for this share of 0.61. The bounds are not chance ones."""
    for result in runs(power_law(30_000, 2), 1000, 3, **keys):
        assert result.stderr[0] < 0.05
        assert abs(result.estimate[0] - result.unbiased[0]) < 2 * result.stderr[0]
        assert result.low[0] < result.estimate[0] < result.high[0]


@pytest.mark.parametrize(
    ("shares", "users", "keys"),
    [
        (power_law(2**16, 1.1), 60_000, {"epsilon": 5}),
        (power_law(200, 3), 20_000, {"bits": 4, "protocol": "linear-hash"}),
        (power_law(200, 3), 40, {"epsilon": 15}),
        (power_law(70, 3), 2000, {"bits": 1, "protocol": "blocks"}),
        (np.eye(1, 30_000)[0], 21, {"epsilon": 12}),
    ],
    ids=["a vast tail", "evenly filled slots", "few users", "blocks", "one value"],
)
def test_the_estimate_is_hardly_worse_than_a_projection(shares, users, keys):
    """Each excess is paired and allowed four standard errors, for about one false alarm in a thousand in all."""
    results = runs(shares, users, 40 if len(shares) < 1000 else 8, **keys)
    gaps = np.abs([(result.estimate - shares, nearest_shares(result.unbiased) - shares) for result in results])
    for losses in gaps.sum(axis=2), (gaps**2).sum(axis=2):
        excess = losses @ [1, -1.15]
        assert excess.mean() <= 4 * excess.std() / np.sqrt(len(excess))


@pytest.mark.parametrize("keys", [{"epsilon": 16}, {"bits": 2, "protocol": "blocks"}], ids=str)
def test_devices_that_all_agree_through_no_noise_are_believed(keys):
    (result,) = runs(np.eye(1, 13)[0], 40, 1, **keys)
    assert result.estimate[0] == pytest.approx(1, abs=1e-9)


@pytest.mark.usefixtures("unstretched")
@pytest.mark.parametrize(("size", "users", "bits"), [(3, 165, 1), (10, 231, 3)])
def test_partitions_cover_a_share_of_one(size, users, bits):
    """One false alarm in a million. An interval for plain hits covers about half the time."""
    results = runs(np.eye(1, size)[0], users, 60, bits=bits, protocol="partitions")
    assert binomtest(sum(result.high[0] < 1 for result in results), 60, 0.05, alternative="greater").pvalue > 1e-6
    assert min(result.low[0] for result in results) > 0.8
