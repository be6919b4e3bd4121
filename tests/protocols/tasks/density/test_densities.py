"""Densities, and the encoder that bins for them."""

import numpy as np
import pytest
from scipy import special

import fewbits
from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.channels import decode_channel, encode_channel
from fewbits.protocols.base.errors import MalformedError
from fewbits.protocols.channels.binned import Binned
from fewbits.protocols.channels.cells import Cells
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.encoder import Identity
from fewbits.protocols.channels.shifted_bins import ShiftedBins

BUDGETS = [{"epsilon": 1.0}, {"bits": 1}, {"bits": 2, "epsilon": 4.0}]
STUDIES = [
    {"protocol": name} | budget for name in ("shifted-bins", "adaptive-bins", "smooth-bins") for budget in BUDGETS
]
each_study = pytest.mark.parametrize("keys", [{"protocol": "central"}, *STUDIES], ids=str)


def density(values, **keys):
    result = fewbits.run(fewbits.Study(task="density", range=(-10, 40), **keys), values, seed=0)
    return np.array(result.labels), result.estimate


@each_study
@pytest.mark.parametrize("values", [np.ones(1), np.arange(9.0), np.full(20_000, -10.0)], ids=["one", "few", "edge"])
def test_the_estimate_is_a_density_by_either_rule(keys, values):
    grid, heights = density(values, **keys)
    assert np.diff(grid) == pytest.approx(50 / len(grid))
    assert heights.min() >= 0
    assert heights.sum() * 50 / len(grid) == pytest.approx(1)
    assert np.trapezoid(heights, grid) == pytest.approx(1, abs=0.01)


@each_study
def test_a_smooth_density_is_recovered_from_sorted_values(keys):
    """The flat curve errs by 0.82, and these protocols by 0.02 or less on average."""
    grid, heights = density(np.sort(np.random.default_rng(1).beta(2, 5, 100_000)) * 50 - 10, **keys)
    unit = (grid + 10) / 50
    assert np.mean((50 * heights - 30 * unit * (1 - unit) ** 4) ** 2) < 0.08


def test_shifted_bins_resolve_a_peak_that_the_series_blurs():
    values = np.random.default_rng(2).normal(5, 0.5, 100_000)
    errors = []
    for protocol in "smooth-bins", "shifted-bins":
        grid, heights = density(values, epsilon=1.0, protocol=protocol)
        errors.append(np.mean((heights - np.exp(-2 * (grid - 5) ** 2) / np.sqrt(np.pi / 2)) ** 2))
    assert errors[1] < errors[0] / 3


@each_study
def test_the_band_holds_everywhere_at_once_and_is_narrow_enough_to_refute_another_law(keys):
    """A valid band fails this with a chance under 1e-6."""
    rng, misses = np.random.default_rng(3), []
    for users in 3, 30, 300, 300, 3000, 30_000:
        study = fewbits.Study(task="density", range=(0, 1), **keys)
        result = fewbits.run(study, np.maximum(rng.random(users) ** 4, 0.1), seed=users)
        places = np.array(result.labels)
        truth = np.where(places < 0.1, 0, places**0.25)
        assert ((result.cdf_low <= result.cdf) & (result.cdf <= result.cdf_high)).all()
        assert np.diff([result.cdf_low, result.cdf, result.cdf_high]).min() >= -1e-12
        misses.append(((truth < result.cdf_low) | (truth > result.cdf_high)).any())
    assert special.bdtrc(sum(misses) - 1, len(misses), 0.05) > 1e-6
    assert (places < result.cdf_low).any()


def test_a_shifted_bin_is_the_number_of_its_slots_cuts_below_the_value():
    built = ShiftedBins(4, 5, np.array([-1, 0, 0.25, 3]), np.array([0, 3, 10, 16], np.uint8))
    encoder, rng = decode_channel(encode_channel(Channel.of(built, 1.0))).encoder, np.random.default_rng(4)
    values, slots = np.r_[rng.normal(0, 1, 500), -1e100, -1, 0, 0.25, 3, 1e100], rng.integers(5, size=506)
    assert (encoder.encode(values, slots, None) == (built.cuts.reshape(3, 5)[:, slots] < values).sum(axis=0)).all()


@pytest.mark.parametrize(
    ("knots", "ranks"), [([0, 0.0], [0, 3]), ([0, np.nan], [0, 3]), ([0, 1.0], [0, 4]), ([0, 1.0, 2], [0, 3, 3])]
)
def test_senseless_knots_are_refused(knots, ranks):
    with pytest.raises(MalformedError):
        ShiftedBins(3, 1, np.array(knots), np.array(ranks, np.uint8))


def test_bins_are_equal_and_take_any_value_after_a_trip_over_the_wire():
    encoder = decode_channel(encode_channel(Channel.of(Binned(-1, 3, 4, Identity(4)), 1.0))).encoder
    values = np.array([-1e100, -1, -0.01, 0, 1.5, 2.99, 3, 1e100])
    assert encoder.encode(values, np.zeros(8, int), None).tolist() == [0, 0, 0, 1, 2, 3, 3, 3]


@pytest.mark.parametrize(
    "fields",
    [(1, 1, 4, Identity(4)), (0, np.nan, 4, Identity(4)), (0, 1, 5, Identity(4)), (0, 1, 2, Cells(columns=1, cells=2))],
)
def test_senseless_bins_are_refused(fields):
    with pytest.raises(MalformedError):
        Binned(*fields)


def test_encoders_nest_one_level_and_no_more():
    inner = encode_channel(Channel.of(Binned(0, 1, 4, Identity(4)), None))
    with pytest.raises(MalformedError, match="nest"):
        decode_channel(wire.Channel(binned=wire.Binned(low=0, high=1, bins=4, inner=inner)))


def test_noise_does_not_become_a_spike_at_zero():
    """None of 400 runs passed 3, so a false alarm is rare. With a loose prior on the tilt, one in 12 passed 5."""
    study, rng = fewbits.Study(task="density", range=(0, 1), epsilon=1.0), np.random.default_rng(4)
    assert max(fewbits.run(study, rng.random(3000), seed=seed).estimate[:4].max() for seed in range(30)) < 5


def test_the_stderr_of_adaptive_heights_allows_for_a_tie_that_falls_to_either_side():
    """The ratio is about 1, so a false alarm is rare. From the fit's curvature alone it is about 6."""
    study, rng = fewbits.Study(task="density", range=(0, 100), bits=3, model="sequential"), np.random.default_rng(5)
    results = [fewbits.run(study, rng.choice([39.673, 42.673], 3000), seed=seed) for seed in range(8)]
    spread = np.var([result.estimate for result in results], axis=0, ddof=1).mean()
    assert spread < 2.5**2 * np.mean([result.stderr**2 for result in results])
