"""A cross-table's margins, and its shares within each row. The cells are an ordinary histogram of pairs.

A margin is a sum of cells, whose errors are correlated; correlation.py says how. A share within a row is a ratio
x / (x + y), for a cell x and the rest of its row y. Its interval holds each s for which (1 - s) x - s y is within its
own error of zero. That is Fieller's method, here with a separate reach for each side. Where the row is lost in the
noise, every s passes, and the interval runs from 0 to 1.
"""

from dataclasses import replace

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.errors import ProtocolError
from fewbits.protocols.breakdowns.correlation import Correlation
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.result import CrossTable, Figures
from fewbits.protocols.rounds import Answer
from fewbits.protocols.stats.readings import Readings
from fewbits.protocols.stats.widening import widen_to_hold
from fewbits.protocols.study.resolved import Resolved

_HALVINGS = 24
_CAUTIOUS = "The margins and the shares within rows have cautious intervals, as the cells' correlation is not known."


class Tabulator:
    """Makes the tables of one study, for all devices and for each group."""

    def __init__(self, study: Resolved, channel: Channel | None) -> None:
        """`channel` is that of the study's round, or None if it had several."""
        self._rows, self._columns = study.axes
        self._alpha = study.alpha
        self._correlation = Correlation((len(self._rows), len(self._columns)), channel)

    def with_table(self, answer: Answer, users: int) -> Answer:
        if answer.stderr is None:
            raise ProtocolError("a cross-table needs the standard errors of its cells, and the protocol gave none")
        cells = Figures.of(answer)
        readings = Readings.of(cells, self._alpha)
        sums = self._correlation.of_sums(readings.variance, cells.estimate, users)
        row_of, column_of = np.divmod(np.arange(len(cells.estimate)), len(self._columns))
        margins = margins_of(cells, readings.totals(row_of, sums.rows), readings.totals(column_of, sums.columns))
        table = CrossTable(self._rows, self._columns, *margins, cells, np.sqrt(sums.rest), sums.rest_correlation)
        notes = answer.notes + (_CAUTIOUS,) * (not self._correlation.known)
        return replace(answer, table=completed(table, cells, self._alpha), notes=notes)


def margins_of(cells: Figures, rows: Readings, columns: Readings) -> tuple[Figures, Figures]:
    """Their estimates are the sums of the cells' estimates, so that the table adds up."""
    shape = len(rows.value), len(columns.value)

    def margin(readings: Readings, axis: int) -> Figures:
        figures = readings.figures(cells.estimate.reshape(shape).sum(axis).clip(0, 1), 0, 1)
        return replace(figures, truth=None if cells.truth is None else cells.truth.reshape(shape).sum(axis))

    return margin(rows, 1), margin(columns, 0)


def completed(table: CrossTable, cells: Figures, alpha: float) -> CrossTable:
    """The table with its shares within rows, from its cells and the rest of each one's row."""
    assert table.rest_stderr is not None and table.rest_correlation is not None
    width, own = len(table.columns), Readings.of(cells, alpha)

    def rest_of(terms: Floats) -> Floats:
        return np.asarray(terms.reshape(-1, width).sum(axis=1).repeat(width) - terms)

    excess = (np.sqrt(rest_of(each**2).clip(0)) for each in (own.below, own.above))
    rest = Readings(rest_of(own.value), table.rest_stderr**2, *excess, own.z)  # type: ignore[call-arg]
    low, high = _least_share(own, rest, table.rest_correlation), 1 - _least_share(rest, own, table.rest_correlation)
    estimate = _within_rows(cells.estimate, width)
    truth = None if cells.truth is None else _within_rows(cells.truth, width)
    return replace(table, within_rows=Figures(estimate, *widen_to_hold(estimate, low, high), truth=truth))


def with_true_cells(table: CrossTable, truth: Floats) -> CrossTable:
    cells = truth.reshape(len(table.rows), len(table.columns))
    return replace(
        table,
        row_totals=replace(table.row_totals, truth=cells.sum(axis=1)),
        column_totals=replace(table.column_totals, truth=cells.sum(axis=0)),
        within_rows=replace(table.within_rows, truth=_within_rows(truth, len(table.columns))),
    )


def _within_rows(cells: Floats, width: int) -> Floats:
    """An empty row is shared evenly."""
    totals = cells.reshape(-1, width).sum(axis=1).repeat(width)
    return np.asarray(np.divide(cells, totals, out=np.full(len(cells), 1 / width), where=totals > 0))


def _least_share(part: Readings, rest: Readings, correlation: Floats) -> Floats:
    """The least that part / (part + rest) may be. The shares that are ruled out, if any, run from 0 up to it."""
    x, y, down, up = part.value.clip(0), rest.value.clip(0), part.reaches()[0], rest.reaches()[1]

    def ruled_out(share: Floats) -> Floats:
        ours, theirs = (1 - share) * down, share * up
        reach = np.sqrt((ours**2 + theirs**2 - 2 * correlation * ours * theirs).clip(0))
        return np.asarray((1 - share) * x - share * y > reach)

    least = np.zeros(len(x))
    for step in 0.5 ** np.arange(1, _HALVINGS + 1):
        least += step * ruled_out(least + step)
    return np.where(x > down, least, 0)
