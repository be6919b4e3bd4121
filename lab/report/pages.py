"""What goes on each page, and in what order, and the file that holds it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fewbits.lab.report.answers import entry_table, group_facts
from fewbits.lab.report.curves import draw_figure, rows_for, tables_of
from fewbits.lab.report.entries import Entries, breakdowns, group_entries
from fewbits.lab.report.heading import heading_facts, lead_facts
from fewbits.lab.report.kinds import draw_answer, picture_of
from fewbits.lab.report.layout import Facts, fitted
from fewbits.lab.report.markup import Sections, html_page, html_parts, html_picture
from fewbits.lab.report.pictures import (
    caution_above,
    draw_entries,
    for_a_browser,
    tidy,
)
from fewbits.lab.report.result import answer_parts, error_facts, note_facts, traffic_facts
from fewbits.lab.report.task import task_of
from fewbits.lab.report.truth import without_truth
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.base.text import counted
from fewbits.protocols.result import ResultData
from fewbits.runtime.files import check_replaceable, replacing

if TYPE_CHECKING:
    from fewbits.lab.sweep.figures import Figure

_MOST_SWEEP_ROWS = 500
_CELL = 120
_SWEEP_NOTE = "A sweep is seeded and scored against the truth, so on real data it is not private."
_UNMETERED = "No real bytes were counted: the study ran in memory, off Linux, or across a restart of its referee."


def result_page(result: ResultData, *, truth: bool = False) -> str:
    """A page gets passed around, so it holds what came from the raw values only with `truth`."""
    result = result if truth else without_truth(result)
    whole = replace(result, groups=None) if group_entries(result) else result  # Its groups get a picture below.
    picture, draw = picture_of(whole), partial(draw_answer, whole, letter=for_a_browser)
    answer = html_parts([*answer_parts(result), error_facts(result)])
    sections = {"": [html_parts([lead_facts(result)]), html_picture("The answer", draw, picture.rows(whole)), answer]}
    for title, entries in breakdowns(result).items():
        drawn = html_picture(title, partial(_draw_breakdown, result, entries), len(entries.names))
        sections[fitted(title, _CELL)] = [drawn, html_parts([entry_table(entries)])]
    size = np.size(np.asarray(result.estimate))
    if picture.draw_all and size > 1 and picture.rows(whole) != size and not result.difference:
        sections["The whole answer, by rank"] = [html_picture("Entries by rank", partial(picture.draw_all, result))]
    sections["About this answer"] = [html_parts([heading_facts(result) + group_facts(result) + note_facts(result)])]
    sections["Bytes"] = [html_parts([traffic_facts(result) + _link_facts(result)])]
    return html_page(result.name or task_of(result).question, sections)


def sweep_page(title: str, figures: Sequence["Figure"], rows: Sequence[Mapping[str, object]]) -> str:
    sections: Sections = {"": [html_parts([[("Note", _SWEEP_NOTE)]])]}
    if figures:
        sections["Curves"] = [part for figure in figures for part in _figure_parts(figure)]
    else:
        sections[""] += [
            html_parts([[("Curves", "none; a curve needs results at two or more values of a numeric key")]])
        ]
    shown = rows[:_MOST_SWEEP_ROWS]
    heading = counted(len(rows), "row")
    if len(shown) < len(rows):
        heading = f"The first {len(shown):,} of {heading}; the CSV file has them all"
    names = list(dict.fromkeys(name for row in shown for name, value in row.items() if _cell(value)))
    return html_page(
        title, sections, heading, [list(map(_cell, names)), *([_cell(row.get(n)) for n in names] for row in shown)]
    )


def check_writable(path: Path) -> None:
    """Refuse a path that cannot take a page, or that holds another kind of file, such as data or credentials."""
    try:
        if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"a report would replace {path}, which is not a page; give a name that ends in .html")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    check_replaceable(path)


def write_page(path: Path, page: str) -> None:
    check_writable(path)
    with replacing(path) as file:
        file.write(page.encode())


def _draw_breakdown(result: ResultData, entries: Entries, axes: Axes) -> None:
    draw_entries(entries, axes, for_a_browser)
    caution_above(result, axes)
    tidy(axes)


def _link_facts(result: ResultData) -> Facts:
    return [] if result.traffic.links else [("Network", _UNMETERED)]


def _figure_parts(figure: "Figure") -> list[Markup]:
    picture = html_picture(figure.title, partial(draw_figure, figure, letter=for_a_browser), rows_for(figure))
    return [picture, html_parts([*tables_of(figure)])]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else fitted(str(value), _CELL)
