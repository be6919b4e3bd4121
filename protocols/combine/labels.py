"""Bring results whose labels differ to one list of labels.

A result with no `(other)` accounts for all of its devices, so a label that it lacks was held by none of them. A result
with `(other)` may hide a label there. Such a label can be told apart in no result, so it joins `(other)` in all.
Heavy hitters list only what they found, so only the strings that all of them list are kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats, tally
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.base.text import Label, counted, label_text
from fewbits.protocols.breakdowns.cross_table import completed
from fewbits.protocols.combine.parts import Kind
from fewbits.protocols.result import CrossTable, Figures, ResultData
from fewbits.protocols.spaces.categories import OTHER
from fewbits.protocols.stats.intervals import clopper_pearson
from fewbits.protocols.stats.readings import Readings


class _Axis(NamedTuple):
    labels: list[Label]
    places: list[Array]
    """For each result, where each of its own labels goes."""
    hidden: int
    """How many labels joined (other)."""


def aligned(results: Sequence[ResultData], kind: Kind) -> tuple[Sequence[ResultData], tuple[str, ...]]:
    """The results under the same labels, and notes on what that took."""
    first = results[0]
    if kind == "top":
        return _shared_strings(results)
    if kind != "shares" or all(result.labels == first.labels for result in results):
        return results, ()
    if tables := [result.table for result in results if result.table]:
        axes = [_axis([table.rows for table in tables]), _axis([table.columns for table in tables])]
        moved = [_moved_table(result, number, *axes) for number, result in enumerate(results)]
    else:
        axes = [axis := _axis([result.labels or () for result in results])]
        moved = [
            result.with_figures(_moved(result.figures(), result, places, len(axis.labels)), labels=axis.labels)
            for result, places in zip(results, axis.places, strict=True)
        ]
    for number, (result, changed) in enumerate(zip(results, moved, strict=True), 1):
        spreads = result.with_missing and result.measured and not result.measured.other
        if spreads and len(result.labels or ()) != len(changed.labels or ()):
            raise InputError(
                f"the results differ in domain, and result {number:,} has other = false, so it counted an unlisted "
                "value as a random label; give results with the same domain"
            )
    hidden = sum(axis.hidden for axis in axes)
    return moved, (f"{OTHER} also holds {counted(hidden, 'label')} that not every result lists.",) * bool(hidden)


def _axis(lists: Sequence[Sequence[Label]]) -> _Axis:
    texts = [list(map(label_text, labels)) for labels in lists]
    named: dict[str, Label] = {}
    for own, labels in zip(texts, lists, strict=True):
        named |= {text: label for text, label in zip(own, labels, strict=True) if text not in named}
    open_ended = [own for own in texts if OTHER in own]
    visible = set(named).intersection(*open_ended)
    kept = [text for text in named if text in visible and text != OTHER] + [OTHER] * bool(open_ended)
    place = {text: at for at, text in enumerate(kept)}
    places = [np.array([place.get(text, len(kept) - 1) for text in own]) for own in texts]
    return _Axis([named[text] for text in kept], places, len(named) - len(kept))


def _moved(figures: Figures, result: ResultData, places: Array, size: int) -> Figures:
    """Shares that land together are added. Their correlation is not known, so their standard errors add too."""

    def added(entries: Any) -> Floats:
        return np.bincount(places, entries, size).astype(float)

    sources = tally(places, size)
    # A label that no device held is known as well as a count of 0 shows.
    unseen = clopper_pearson(np.zeros(1, np.int64), result.users, result.alpha)[1]
    stderr = np.where(sources, added(figures.stderr), 1 / (result.users + 1))
    sums = Readings.of(figures, result.alpha).totals(places, stderr**2).figures(added(figures.estimate), 0, 1)
    return replace(
        sums,
        low=np.where(sources > 1, sums.low, added(figures.low)),
        high=np.where(sources > 1, sums.high, np.where(sources, added(figures.high), unseen)),
        truth=None if figures.truth is None else added(figures.truth),
    )


def _moved_table(result: ResultData, number: int, rows: _Axis, columns: _Axis) -> ResultData:
    assert result.table is not None
    table, height, width = result.table, len(rows.labels), len(columns.labels)
    places = np.add.outer(rows.places[number] * width, columns.places[number]).ravel()
    cells = _moved(result.figures(), result, places, height * width)
    row_totals = _moved(table.row_totals, result, rows.places[number], height)
    column_totals = _moved(table.column_totals, result, columns.places[number], width)
    assert cells.stderr is not None and row_totals.stderr is not None
    # Where cells were added or merged, suppose the worst of how they go with the rest of their row.
    intact = tally(places, height * width) == 1
    rest_stderr = np.where(
        intact, np.bincount(places, table.rest_stderr, len(intact)), row_totals.stderr.repeat(width) + cells.stderr
    )
    rest_correlation = np.where(intact, np.bincount(places, table.rest_correlation, len(intact)), -1.0)
    moved = CrossTable(rows.labels, columns.labels, row_totals, column_totals, cells, rest_stderr, rest_correlation)
    return result.with_figures(cells, labels=moved.pairs, table=completed(moved, cells, result.alpha))


def _shared_strings(results: Sequence[ResultData]) -> tuple[list[ResultData], tuple[str, ...]]:
    places = [{label: at for at, label in enumerate(result.labels or ())} for result in results]
    shared = [label for label in places[0] if all(label in own for own in places)]
    kept = []
    for result, own in zip(results, places, strict=True):
        rows = np.array([own[label] for label in shared], np.intp)
        figures = {name: None if each is None else each[rows] for name, each in vars(result.figures()).items()}
        kept.append(result.with_figures(Figures(**figures), labels=shared))  # type: ignore[arg-type]
    left_out = len(set().union(*places)) - len(shared)
    return kept, (f"This leaves out {counted(left_out, 'string')} that not every result found.",) * bool(left_out)
