"""Whether intervals hold by group, pooled and for a difference, and whether `compare` keeps its level.

A trial is one study of 28 groups, large and small, drawn from two populations. Groups of one population are compared
for the level, groups of two for a difference, and all are pooled. The pool's width is set against that of the same
study's top level, which decoded the same messages at once. A figure is the worse of all entries and the largest one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import fewbits
from benchmarks.report import Row
from benchmarks.samples import draw, run_seeded, zipf
from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.result import Figures, ResultData

GROUPS = 28
_SMALLER = 4  # Every other group has so many times fewer devices.
_POPULATION_OF = np.arange(GROUPS) // 2 % 2


@dataclass(frozen=True)
class Case:
    name: str
    keys: dict[str, Any]
    values: Array
    """Those that a device may hold, with a column for each of the study's. Numbers are in increasing order."""
    shares: Floats
    users: int
    """In a large group."""
    trials: int = 400
    missing: float = 0.0

    @property
    def populations(self) -> Floats:
        """The second holds the rare values more often."""
        tilted = self.shares**0.7
        return np.array([self.shares / self.shares.sum(), tilted / tilted.sum()])

    def run(self, rng: np.random.Generator) -> tuple[fewbits.Result, Array]:
        """The result, and the size of each group."""
        sizes = np.resize([self.users, max(1, self.users // _SMALLER)], GROUPS)
        drawn = [draw(self.populations[which], size, rng) for which, size in zip(_POPULATION_OF, sizes, strict=True)]
        rows = self.values[np.concatenate(drawn)]
        if self.missing:
            rows = np.where(rng.random((len(rows), 1)) < self.missing, np.nan, rows)
        columns = {f"x{at}": column for at, column in enumerate(rows.T)}
        study = fewbits.Study(column=list(columns), group="g", **self.keys)
        return run_seeded(study, columns | {"g": np.arange(GROUPS).repeat(sizes) + 10}, rng), sizes

    def truths(self, shares: Floats, result: ResultData) -> dict[str, Floats]:
        if result.task == "mean":
            return {"": shares @ self.values}
        if result.task == "quantile":
            return {"": self.values[shares.cumsum().searchsorted(np.atleast_1d(result.q)), 0]}
        if result.task == "density":
            return {"": np.append(0, shares.cumsum())[self.values[:, 0].searchsorted(result.labels, side="right")]}
        if not result.table:
            return {"": shares}
        cells = shares.reshape(len(result.table.rows), -1)
        within = cells / cells.sum(axis=1, keepdims=True)
        return {"": shares, "row_totals": cells.sum(1), "column_totals": cells.sum(0), "within_rows": within.ravel()}


@dataclass
class Score:
    covered: dict[tuple[str, str], list[Array]] = field(default_factory=lambda: defaultdict(list))
    rejected: dict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))
    widths: list[tuple[float, float]] = field(default_factory=list)

    def judge(self, what: str, result: ResultData, truths: dict[str, Floats]) -> None:
        for part, truth in truths.items():
            figures = _figures(result, part)
            inside = (figures.low - 1e-9 <= truth) & (truth <= figures.high + 1e-9)
            whole_band = result.task == "density"
            entries = [inside.all()] * 2 if whole_band else [inside.mean(), inside[np.abs(truth).argmax()]]
            self.covered[what, part].append(np.array(entries))

    def coverage(self, what: str) -> float:
        """At worst, over a cross-table's parts."""
        return min(np.mean(each, axis=0).min() for (kind, _), each in self.covered.items() if kind == what)

    def rate(self, what: str) -> float:
        return float(np.mean(self.rejected[what]))

    @property
    def widening(self) -> float:
        pooled, whole = np.mean(self.widths, axis=0)
        return float(pooled / whole) if whole else 1.0


def _figures(result: ResultData, part: str = "") -> Figures:
    if result.task == "density":
        return Figures(result.cdf, result.cdf_low, result.cdf_high)
    return getattr(result.table, part) if part else result.figures()


def score(case: Case, trials: int, rng: np.random.Generator) -> Score:
    found = Score()
    for _ in range(trials):
        result, sizes = case.run(rng)
        groups, pooled = list(result.groups.values()), fewbits.pool(result.groups)
        truths = [case.truths(shares, result) for shares in case.populations]
        for group, which in zip(groups, _POPULATION_OF, strict=True):
            found.judge("group", group, truths[which])
        found.judge("pool", pooled, case.truths(sizes @ case.populations[_POPULATION_OF] / sizes.sum(), pooled))
        widths = (np.mean(_figures(each).high - _figures(each).low) for each in (pooled, result))
        found.widths.append(tuple(widths))
        for start in range(0, GROUPS, 4):
            large, small, other_large, other_small = groups[start : start + 4]
            found.rejected["same"] += [
                fewbits.compare(large, small).reject,
                fewbits.compare(other_small, other_large).reject,
            ]
            for a, b in (large, other_large), (small, other_large):
                difference = fewbits.compare(a, b)
                found.judge("difference", difference, {part: truths[0][part] - truths[1][part] for part in truths[0]})
                found.rejected["different"].append(difference.reject)
    return found


def _histogram(name: str, shares: Floats, users: int, **keys: Any) -> Case:
    return Case(f"histogram, {name}", {"domain": len(shares), **keys}, np.arange(len(shares))[:, None], shares, users)


def _table(name: str, cells: Floats, users: int, **keys: Any) -> Case:
    pairs = np.argwhere(np.ones_like(cells))
    return Case(f"cross-table, {name}", {"domain": list(cells.shape), **keys}, pairs, cells.ravel(), users, 200)


def _numbers(task: str, name: str, law: tuple[Floats, Floats], users: int, missing: float = 0, **keys: Any) -> Case:
    keys = {"task": task, "range": (0, 100), "other": bool(missing), **keys}
    trials = 400 if task == "mean" else 40
    return Case(f"{task}, {name}", keys, law[0].reshape(len(law[1]), -1), law[1], users, trials, missing)


_GRID = np.arange(1, 10_000) / 100
_SKEWED = _GRID, np.exp(-(np.log(_GRID / 3) ** 2) / 2) / _GRID
_TIED = np.array([0.0, 10, 20, 50, 100]), np.array([0.3, 0.22, 0.3, 0.17, 0.01])
_RARE = np.array([1.0, 100]), np.array([0.997, 0.003])
_VECTORS = np.array([[0.0, 0, 5], [3, 3, 50], [100, 100, 20]]), np.array([0.6, 0.38, 0.02])
_UNEVEN = np.outer([0.7, 0.2, 0.07, 0.02, 0.005, 0.003, 0.001, 0.001], zipf(8))

CASES = (
    _histogram("skewed, epsilon 1", zipf(30), 600, epsilon=1),
    _histogram("rare, epsilon 8", np.array([0.98, 0.015, 0.004, 0.001]), 300, epsilon=8),
    _histogram("rare, in the clear", np.array([0.98, 0.015, 0.004, 0.001]), 300, protocol="central"),
    _histogram("skewed, 2 bits", zipf(30), 300, bits=2),
    _histogram("tiny, epsilon 2", np.array([0.7, 0.3]), 5, epsilon=2),
    _table("linear hash", _UNEVEN, 4000, epsilon=2, protocol="linear-hash"),
    _table("linear hash of 3 bits", _UNEVEN, 1000, bits=3, protocol="linear-hash"),
    _table("partitions", _UNEVEN[:3, :5], 2000, epsilon=1, protocol="partitions"),
    _table("rare, epsilon 8", _UNEVEN[::2, :2], 200, epsilon=8),
    _table("2 bits", _UNEVEN[:4, :3], 400, bits=2),
    _table("tiny, epsilon 3", _UNEVEN[:2, :2], 6, epsilon=3),
    _numbers("mean", "skewed, epsilon 1", _SKEWED, 600, epsilon=1),
    _numbers("mean", "skewed, 8 bits", _SKEWED, 40, bits=8),
    _numbers("mean", "rare, epsilon 8", _RARE, 200, epsilon=8),
    _numbers("mean", "tiny, epsilon 2", _TIED, 4, epsilon=2),
    _numbers("mean", "missing values, epsilon 1", _SKEWED, 600, 0.3, epsilon=1),
    _numbers("mean", "tiny with missing values, epsilon 2", _SKEWED, 12, 0.3, epsilon=2),
    _numbers("mean", "vector, epsilon 4", _VECTORS, 200, epsilon=4),
    _numbers("quantile", "skewed, epsilon 1", _SKEWED, 600, epsilon=1, q=[0.5, 0.9]),
    _numbers("quantile", "tied, epsilon 4", _TIED, 600, epsilon=4),
    _numbers("quantile", "tiny with missing values, epsilon 4", _SKEWED, 12, 0.3, epsilon=4),
    _numbers("quantile", "skewed, in the clear", _SKEWED, 40, protocol="central", q=0.9),
    _numbers("density", "skewed, epsilon 2", _SKEWED, 600, epsilon=2),
    _numbers("density", "tied, epsilon 4", _TIED, 100, epsilon=4),
)


def rows_of(scores: Iterable[Score]) -> Iterator[Row]:
    """A trial has only one pool, so the target for pools is set on all the cases of a kind together."""
    pools = defaultdict(list)
    for case, found in zip(CASES, scores, strict=True):
        pools[case.name.partition(",")[0]].append(found)
        yield Row(f"{case.name}: covered by group", found.coverage("group"), least=0.93)
        yield Row("    covered for a difference", found.coverage("difference"), least=0.93)
        yield Row("    covered in a pool", found.coverage("pool"), note=f"of {case.trials} trials")
        yield Row("    pool's width / one study's", found.widening)
        yield Row("    level", found.rate("same"), most=0.06, note=f"power {found.rate('different'):.2f}")
    for kind, each in pools.items():
        together = Score()
        for found in each:
            for key, outcomes in found.covered.items():
                together.covered[key] += outcomes
        yield Row(f"{kind}, all cases: pools covered", together.coverage("pool"), least=0.93)


def measure() -> Iterator[Row]:
    return rows_of(score(case, case.trials, np.random.default_rng(number)) for number, case in enumerate(CASES))
