"""A sweep's curves, as a picture and as tables. The axes are log-log by default, where a power law is straight."""

import math
from itertools import compress, cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from fewbits.lab.report.averages import average_text, slope_text
from fewbits.lab.report.layout import Row, Table
from fewbits.lab.report.pictures import Lettering, for_matplotlib, new_axes, tidy

if TYPE_CHECKING:
    from fewbits.lab.sweep.figures import Curve, Figure

MOST_NAMED = 16

_NAME_CELLS, _TITLE_CELLS = 44, 70
_MOST_TICKS = 8
_LEAST_ROWS = 11


def rows_for(figure: "Figure") -> int:
    """The height, in rows of text, that leaves room for a legend of two lines a curve."""
    return max(_LEAST_ROWS, math.ceil(1.5 * min(len(figure.curves), MOST_NAMED)))


def draw_figure(figure: "Figure", axes: Axes | None = None, letter: Lettering = for_matplotlib) -> Axes:
    """Measured points with bars of one standard error each way, and any floor as dashes of the same colour.

    On log-log axes the line is that of the fitted slope. On others it joins the points.
    """
    axes = new_axes(rows_for(figure)) if axes is None else axes
    logs = figure.scale in ("log", "log-x"), figure.scale in ("log", "log-y")
    axes.set(xscale="log" if logs[0] else "linear", yscale="log" if logs[1] else "linear")
    handles = []
    for index, (curve, marker) in enumerate(zip(figure.curves, cycle("osD^vP*"))):
        colour = f"C{index}"
        x, y, stderr = _drawable(logs, curve.x, curve.y, curve.stderr or (None,) * len(curve.x))
        axes.plot(x, y, marker + "-" * (not all(logs)), color=colour, markersize=4)
        if np.isfinite(stderr).any():
            axes.errorbar(x, y, stderr, fmt="none", ecolor=colour, elinewidth=1, capsize=4)
        if all(logs) and len(x) and curve.slope is not None and math.isfinite(curve.slope):
            # A least-squares line passes through the means, here those of the logarithms.
            ends = np.array([x.min(), x.max()])
            axes.plot(ends, np.exp(np.log(y).mean() + curve.slope * (np.log(ends) - np.log(x).mean())), color=colour)
        if curve.floor is not None:
            axes.plot(*_drawable(logs, curve.x, curve.floor), "--", color=colour, linewidth=1, marker="_")
        label = f"{letter(curve.name, _NAME_CELLS)}\n{_slopes(curve) if all(logs) else ''}".strip()
        handles.append(Line2D([], [], color=colour, marker=marker, markersize=5, label=label))
    if unnamed := len(handles[MOST_NAMED:]):
        handles[MOST_NAMED:] = [Line2D([], [], linestyle="", label=f"and {unnamed:,} more")]
    if any(curve.floor is not None for curve in figure.curves):
        handles.append(Line2D([], [], color="grey", linestyle="--", linewidth=1, label="floor: fewer cannot succeed"))
    if any(any(curve.stderr or ()) for curve in figure.curves):
        bars = "bars: one standard error"
        handles.append(Line2D([], [], color="grey", linestyle="", marker="|", markersize=10, label=bars))
    if handles:
        axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    axes.set_title(letter(figure.title, _TITLE_CELLS), loc="left")
    axes.set(xlabel=letter(figure.x_label, _NAME_CELLS), ylabel=letter(figure.y_label, _NAME_CELLS))
    if not any(len(np.asarray(line.get_xdata())) for line in axes.lines):
        axes.set(xlim=(1, 10), ylim=(1, 10))  # A log scale cannot find limits for nothing.
    for axis in compress((axes.xaxis, axes.yaxis), logs):
        _plain_ticks(axis)
    if logs[0] and 1 < len(places := {x for curve in figure.curves for x in curve.x if x > 0}) <= _MOST_TICKS:
        axes.set_xticks(sorted(places))
        axes.set_xticks([], minor=True)
    axes.grid(color="0.92")
    tidy(axes)
    return axes


def tables_of(figure: "Figure") -> list[Table]:
    """The slopes, and then every point."""
    slopes, points = [], []
    for curve in figure.curves:
        slopes.append(Row(curve.name, [slope_text(each) for each in (curve.slope, curve.slope_stderr, curve.theory)]))
        for x, y, stderr in zip(curve.x, curve.y, curve.stderr or (None,) * len(curve.x), strict=True):
            points.append(Row(curve.name, [f"{x:,}", average_text(y) or "", average_text(stderr, 2) or ""]))
    return [
        Table(Row("curve", ["log-log slope", "standard error", "theory"]), slopes),
        Table(Row("curve", [figure.x_label, "average", "standard error"]), points),
    ]


def _slopes(curve: "Curve") -> str:
    fitted = f"slope {slope}" if (slope := slope_text(curve.slope)) else "no slope"
    fitted += f" ± {stderr}" if (stderr := slope_text(curve.slope_stderr)) else ""
    return fitted if curve.theory is None else f"{fitted}, theory {curve.theory:.3g}"


def _drawable(logs: tuple[bool, bool], *rows: tuple[float | None, ...]) -> np.ndarray:
    """The points that have a place on the axes, as a row of x, a row of y, and any rows that go with them."""
    points = np.array(rows, float)
    return points[:, (np.isfinite(points[:2]) & ((points[:2] > 0) | ~np.array(logs)[:, None])).all(axis=0)]


def _plain_ticks(axis: Axis) -> None:
    """Ordinary numbers, and enough of them even where the axis spans less than a power of ten."""
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    even, powers = MaxNLocator(6, steps=[1, 2, 5, 10]), LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
    axis.set_major_locator(even if decades < 1 else powers)
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if 1000 <= value < 1e10 else f"{value:.4g}")
    axis.set_minor_formatter(NullFormatter())
