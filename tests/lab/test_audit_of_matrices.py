"""The audit finds a matrix's own epsilon. Each honest audit fails once in a million."""

import math

import numpy as np
import pytest

import fewbits
from fewbits import InputError, Study
from fewbits.protocols.channels.matrix import Matrix

pytestmark = pytest.mark.usefixtures("full_device_only")


def needle():
    """Only two rows of 60 reach the ratio of 8."""
    ones = np.full(60, 0.4)
    ones[[17, 41]] = 0.8, 0.1
    return np.stack([1 - ones, ones], axis=1)


@pytest.mark.parametrize("task", ["histogram", "identity-test"])
def test_the_audit_finds_the_two_rows_that_matter(task):
    found = fewbits.audit(Study(task=task, channel=needle()), messages=500_000)
    assert found.declared == pytest.approx(math.log(8)) and not found.violation
    assert found.declared - 0.15 < found.low <= found.declared <= found.high


def test_a_device_that_strays_from_the_matrix_is_caught(monkeypatch):
    honest = Matrix.apply

    def apply(matrix, *given):
        chances = matrix.probabilities.copy()
        chances[np.isclose(chances[..., 1], 0.1)] = 0.92, 0.08
        return honest(Matrix.rounded(chances), *given)

    monkeypatch.setattr(Matrix, "apply", apply)
    assert fewbits.audit(Study(channel=needle()), messages=500_000).violation


def test_a_matrix_without_privacy_has_nothing_to_audit():
    with pytest.raises(InputError, match="no privacy"):
        fewbits.audit(Study(channel=np.eye(3)))
