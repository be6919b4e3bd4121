"""Densities, and the encoder that bins for them."""

import numpy as np
import pytest

import fewbits
from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.channels import decode_channel, encode_channel
from fewbits.protocols.base.errors import MalformedError
from fewbits.protocols.channels.binned import Binned
from fewbits.protocols.channels.cells import Cells
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.encoder import Identity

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
    """The flat curve errs by 0.82, and these protocols by 0.04 or less on average."""
    grid, heights = density(np.sort(np.random.default_rng(1).beta(2, 5, 100_000)) * 50 - 10, **keys)
    unit = (grid + 10) / 50
    assert np.mean((50 * heights - 30 * unit * (1 - unit) ** 4) ** 2) < 0.2


def test_shifted_bins_resolve_a_peak_that_the_series_blurs():
    values = np.random.default_rng(2).normal(5, 0.5, 100_000)
    errors = []
    for protocol in "smooth-bins", "shifted-bins":
        grid, heights = density(values, epsilon=1.0, protocol=protocol)
        errors.append(np.mean((heights - np.exp(-2 * (grid - 5) ** 2) / np.sqrt(np.pi / 2)) ** 2))
    assert errors[1] < errors[0] / 3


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
