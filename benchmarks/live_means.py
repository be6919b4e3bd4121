"""Means as a live study takes them, with room for missing values: the cost in users, bias, coverage and level.

Users go as the variance, which is read from the standard errors of one large study; such a ratio errs by under 1%.
The rows on coverage show that the intervals are true. A coverage or a level errs by about 0.007.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import fewbits
from benchmarks.report import Row
from benchmarks.samples import describe, run_seeded
from fewbits.protocols.base.arrays import Floats

RANGE, BALL = {"range": (-1, 1)}, {"family": "ball", "protocol": "ball"}
# The keys, and the value that every device holds.
CONSTANTS: dict[str, tuple[dict[str, Any], Any]] = {
    "a number in the middle": (RANGE, 0.0),
    "a number at the end": (RANGE, 1.0),
    "2 entries at the ends": (RANGE, [1.0, -1.0]),
    "8 entries in the middle": (RANGE, [0.0] * 8),
    "8 entries at the ends": (RANGE, [1.0] * 8),
    "a ball of 2 entries, on its surface": (BALL, [0.8, 0.6]),
    "a ball of 8 entries, at its centre": (BALL, [0.0] * 8),
}
BUDGETS: list[tuple[dict[str, Any], float | None]] = [
    ({"epsilon": 1}, 1.4),
    ({"epsilon": 4}, 1.1),
    ({"epsilon": 1, "bits": 1}, None),
]
MISSING, RUNS, LARGE = (0, 0.3, 0.9), 1000, 1_000_000


def measure() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for budget, most in BUDGETS:
        for name, (keys, value) in CONSTANTS.items():
            study = fewbits.Study(task="mean", **keys, **budget)
            values = np.full((LARGE, *np.shape(value)), value)
            live, plain = (_variance(run_seeded(study.replace(other=other), values, rng)) for other in (True, False))
            yield Row(f"{describe(budget)}: users over run's, {name}", live / plain, most=most)
    for missing in MISSING:
        yield from _estimates("a skewed number", RANGE | {"epsilon": 1}, np.array(-0.7), missing, rng)
        yield from _estimates("a vector", RANGE | {"epsilon": 4}, np.array([-0.7, 0, 0.6]), missing, rng)
        yield from _estimates("a ball", BALL | {"epsilon": 1}, np.array([0.6, -0.3]), missing, rng)
        yield from _tests("one number", np.array([-0.6]), missing, rng)
        yield from _tests("unequal entries", np.array([-0.6, 0.4]), missing, rng)


def _variance(result: Any) -> float:
    return float(np.sum(result.stderr**2))


def _results(study: fewbits.Study, mean: Floats, missing: float, runs: int, rng: np.random.Generator) -> list[Any]:
    def draw(users: int) -> Floats:
        shape = (users, *mean.shape)
        values = np.full(shape, mean) if study.family == "ball" else 2 * rng.beta(1 + mean, 1 - mean, shape) - 1
        values[rng.random(users) < missing] = np.nan
        return values

    return [run_seeded(study, draw(10_000 if missing > 0.5 else 2000), rng) for _ in range(runs)]


def _estimates(
    name: str, keys: dict[str, Any], mean: Floats, missing: float, rng: np.random.Generator
) -> Iterator[Row]:
    results = _results(fewbits.Study(task="mean", other=True, **keys), mean, missing, RUNS, rng)
    errors = np.array([result.unbiased - mean for result in results])
    scores = np.abs(errors.mean(axis=0)) / errors.std(axis=0) * RUNS**0.5
    covered = np.mean([(result.low <= mean) & (mean <= result.high) for result in results])
    yield Row(f"{missing:.0%} missing, {name}: bias in standard errors", float(scores.max()), most=3.5)
    yield Row(f"{missing:.0%} missing, {name}: coverage", float(covered), least=0.93, most=0.99 if missing else 0.97)


def _tests(name: str, null: Floats, missing: float, rng: np.random.Generator) -> Iterator[Row]:
    """The alternative is the middle of the range, which is the shift that missing values most resemble."""
    study = fewbits.Study(task="mean-test", range=(-1, 1), epsilon=2, other=True, reference=null.tolist())
    level, power = (
        float(np.mean([result.reject for result in _results(study, mean, missing, runs, rng)]))
        for mean, runs in ((null, RUNS), (0 * null, RUNS // 10))
    )
    yield Row(f"{missing:.0%} missing, test of {name}: level", level, most=0.07)
    yield Row(f"{missing:.0%} missing, test of {name}: power", power, least=0.2)
