"""One question of a survey over time, as a table and a page show it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fewbits.lab.report.answers import figure_format
from fewbits.lab.report.entries import QUARTILES, quartiles
from fewbits.lab.report.layout import printable_encoding
from fewbits.lab.report.task import task_of
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.text import escape_controls
from fewbits.protocols.naming import are_shares, by_group, entry_label, entry_words, quantile_words
from fewbits.protocols.result import Response, ResultData
from fewbits.protocols.spaces.categories import OTHER
from fewbits.protocols.survey.history import Period, definition

_BY_CHANCE = 0.15


class Figure(NamedTuple):
    """One number of one result. What it lacks is NaN."""

    estimate: float
    low: float
    high: float
    truth: float


NO_FIGURE = Figure(np.nan, np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Series:
    """The periods in which a question had one definition. It was answered in at least one of them."""

    question: str
    periods: Sequence[Period]

    @property
    def results(self) -> list[ResultData]:
        return [result for period in self.periods if (result := period.questions[self.question])]

    @property
    def latest(self) -> ResultData:
        return self.results[-1]

    @property
    def groups(self) -> list[str]:
        """The largest first."""
        sizes: dict[str, int] = {}
        for result in self.results:
            for name, group in (result.groups or {}).items():
                sizes[name] = sizes.get(name, 0) + group.users
        return sorted(sizes, key=lambda name: (-sizes[name], name))

    def names(self, most: int, wanted: Sequence[str | None] = ()) -> tuple[list[str], int]:
        """The figures to show, and how many that leaves out. Of many, it takes the `wanted` labels and the largest."""
        kind, latest = task_of(self.latest).answer, self.latest
        if latest.q is not None or (kind == "curve" and latest.cdf is not None):
            quantiles = list(figures(latest))  # None matters more for being larger.
            return quantiles[:most], max(len(quantiles) - most, 0)
        sizes: dict[str, float] = {}
        if kind == "top":
            for result in self.results:
                for name, figure in figures(result).items():
                    sizes[name] = sizes.get(name, 0) + figure.estimate
        else:
            totals = np.abs(sum(np.ravel(np.asarray(result.estimate, float)) for result in self.results))
            sizes = dict(
                zip(map(figure_name, [latest] * len(totals), range(len(totals))), totals.tolist(), strict=True)
            )
        if len(sizes) <= most and kind != "top":
            return list(sizes), 0
        return sorted(sizes, key=lambda name: (name not in wanted, -sizes[name]))[:most], max(len(sizes) - most, 0)

    def telling(self, most: int, wanted: Sequence[str | None] = ()) -> list[str]:
        """The same for a summary, less an (other) that cannot be told from 0. Chance alone would lift a few."""
        names = self.names(most + 1, wanted)[0]
        if OTHER in names and OTHER not in wanted and np.mean(self.table([OTHER])[:, 0, 1] > 0) < _BY_CHANCE:
            return [name for name in names if name != OTHER]
        return self.names(most, wanted)[0]

    def table(self, names: Sequence[str], group: str | None = None) -> Floats:
        """By period, by name, and by the fields of `Figure`."""
        rows = []
        for period in self.periods:
            result = period.questions[self.question]
            found = figures(own, names) if result and (own := by_group(result).get(group)) else {}
            rows.append([found.get(name, NO_FIGURE) for name in names])
        return np.array(rows, float).reshape(len(rows), len(names), len(NO_FIGURE))

    def pooled(self, size: int | None = None) -> "Series":
        """With every `size` periods made one, counting back from the latest. By default, all are."""
        size = size or len(self.periods)
        blocks = [self.periods[max(stop - size, 0) : stop] for stop in range(len(self.periods), 0, -size)]
        return replace(self, periods=[_pooled(self.question, block) for block in reversed(blocks)])


def series_of(periods: Sequence[Period], question: str) -> list[Series]:
    """One for each definition that the question has had, oldest first. An empty period goes with the one before."""
    asked = [period for period in periods if question in period.questions]
    runs = groupby(zip(_versions(asked, question), asked, strict=True), lambda pair: pair[0])
    found = (Series(question, [period for _, period in run]) for _, run in runs)
    return [series for series in found if series.results]


def _versions(periods: Sequence[Period], question: str) -> Iterator[int]:
    version, known = 0, None
    for period in periods:
        if result := period.questions[question]:
            version += known not in (None, latest := definition(result))
            known = latest
        yield version


def _pooled(question: str, periods: Sequence[Period]) -> Period:
    from fewbits.protocols.combine.pool import pool  # SciPy is slow to import, and a table of periods needs none.

    results = [result for period in periods if (result := period.questions[question])]
    counts = [period.response[question] for period in periods if question in period.response]
    response = {question: Response(*(sum(each[key] for each in counts) for key in counts[0].keys()))} if counts else {}  # noqa: SIM118
    pooled = pool(results) if len(results) > 1 else results[0] if results else None
    return Period(periods[0].start, periods[-1].end, {question: pooled}, response)


def figure_name(result: ResultData, place: int) -> str:
    """A category or a column, or else words such as "median"."""
    label = entry_label(result, place)
    return label if label is not None and result.q is None else entry_words(result, place)


def figures(result: ResultData, names: Sequence[str] | None = None) -> dict[str, Figure]:
    """A result's numbers by name. A density is followed by its quartiles, which its band bounds."""
    if result.estimate is None:
        return {}
    curve = result.cdf is not None and task_of(result).answer == "curve"
    own = quartiles(result) if curve else result.figures()
    parts = own.estimate, own.low, own.high, np.full(len(own.estimate), np.nan) if own.truth is None else own.truth
    named = (
        (quantile_words(QUARTILES[at]) if curve else figure_name(result, at), at) for at in range(len(own.estimate))
    )
    return {name: Figure(*(float(part[at]) for part in parts)) for name, at in named if names is None or name in names}


def cells(result: ResultData, table: Floats, sign: str = "±") -> list[list[str]]:
    """A table of figures in words. A share is given its longer margin, and a figure that is absent is empty."""
    shares = are_shares(result)
    table = table * (100 if shares else 1)
    writers = [_writer(table if shares else table[:, at], shares) for at in range(table.shape[1])]

    def cell(write: Callable[[float], str], estimate: float, low: float, high: float, truth: float) -> str:
        if math.isnan(estimate) or math.isnan(low):
            return "" if math.isnan(estimate) else write(estimate)
        if shares:
            margin = max(high - estimate, estimate - low)
            if margin > 0 and not float(write(margin)):  # A rare share is known to more digits than the others.
                write = f"{{:z.{-math.floor(math.log10(margin))}f}}".format
            return f"{write(estimate)}% {sign}{write(margin)}"
        return f"{write(estimate)} ({write(low)} to {write(high)})"

    return [[cell(write, *figure) for write, figure in zip(writers, row, strict=True)] for row in table.tolist()]


def _writer(figures: Floats, shares: bool) -> Callable[[float], str]:
    """Two digits of a typical interval's width, and for a percentage at least one decimal."""
    widths = figures[..., 2] - figures[..., 1]
    typical = float(np.median(widths[widths > 0])) if (widths > 0).any() else 0
    return figure_format(np.append(np.nan_to_num(figures[..., 0]), 0), min(typical or 1, 1) if shares else typical)


def plus_or_minus() -> str:
    """As standard output can print it."""
    return "±" if escape_controls("±", printable_encoding()) == "±" else "+/-"


def date_words(date: str, every: int) -> str:
    """No more of a date than periods of this length need."""
    return date[: 10 if every % 86_400 == 0 else 16 if every % 60 == 0 else 19].replace("T", " ")
