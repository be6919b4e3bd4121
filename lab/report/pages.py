"""What goes on each page, and in what order, and the file that holds it."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fewbits.lab.report.curves import draw_figure, rows_for, tables_of
from fewbits.lab.report.heading import heading_facts
from fewbits.lab.report.kinds import display_of, draw_answer, picture_of
from fewbits.lab.report.layout import Row, Table, fitted
from fewbits.lab.report.markup import Sections, html_page, html_parts, html_picture
from fewbits.lab.report.pictures import BLUE, ORANGE, PALE_BLUE, for_a_browser, legend_above, name_rows, tidy
from fewbits.lab.report.result import LINK_NAMES, answer_parts, error_facts, note_facts, traffic_facts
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
    draw = partial(draw_answer, result, letter=for_a_browser)
    answer = html_parts([*answer_parts(result), error_facts(result) + note_facts(result)])
    sections = {
        "": [html_parts([heading_facts(result)])],
        "Answer": [html_picture("The answer", draw, picture_of(result).rows(result)), answer],
    }
    entries, size = display_of(result).picture, np.size(np.asarray(result.estimate))
    if entries.draw_all and size > 1 and entries.rows(result) != size:
        sections["The whole answer, by rank"] = [html_picture("Entries by rank", partial(entries.draw_all, result))]
    sections["Payload and real bytes"] = _traffic_parts(result)
    return html_page(task_of(result).question, sections)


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


def _traffic_parts(result: ResultData) -> list[Markup]:
    """What the channels put out, beside what went each way over each link."""
    flows = {
        f"{LINK_NAMES.get(link, link)}, {way}": [counts[phase][f"{way}link_bytes"] for phase in ("setup", "rounds")]
        for link, counts in (result.traffic.links or {}).items()
        for way in ("up", "down")
    }
    if not flows:
        return [html_parts([[*traffic_facts(result), ("Network", _UNMETERED)]])]
    rows = [Row(name, [f"{size:,}" for size in (*sizes, sum(sizes))]) for name, sizes in flows.items()]
    bars = html_picture("Payload and real bytes", partial(_draw_flows, result.traffic.payload_bits, flows), len(flows))
    return [bars, html_parts([Table(Row("bytes", ["set-up", "rounds", "in all"]), rows), traffic_facts(result)])]


def _draw_flows(payload_bits: int, flows: Mapping[str, list[int]], axes: Axes) -> None:
    setup, rounds = zip(*flows.values(), strict=True)
    rows = range(1, len(flows) + 1)
    axes.barh(0, payload_bits / 8, 0.7, color=ORANGE)
    # Rounds come first, so that their bar starts level with the payload that they carry.
    axes.barh(rows, rounds, 0.7, color=BLUE, label="rounds")
    axes.barh(rows, setup, 0.7, left=rounds, color=PALE_BLUE, label="set-up")
    name_rows(axes, ["payload", *flows])
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    legend_above(axes)
    tidy(axes)


def _figure_parts(figure: "Figure") -> list[Markup]:
    picture = html_picture(figure.title, partial(draw_figure, figure, letter=for_a_browser), rows_for(figure))
    return [picture, html_parts([*tables_of(figure)])]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else fitted(str(value), _CELL)
