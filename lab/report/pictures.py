"""An answer as a picture, on matplotlib axes that the caller provides.

A picture shows the entries that the table shows, so its size does not grow with the domain. Intervals are drawn from
end to end and not as error bars, because a registered protocol's estimate may lie outside its interval.

Printing a result imports this module, so it imports matplotlib only as it draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewbits.lab.report.answers import interval_heading, pvalue_words, sample_tally, shown_entries
from fewbits.lab.report.layout import fitted
from fewbits.lab.report.task import task_of
from fewbits.lab.report.truth import picture_caution
from fewbits.protocols.base.text import counted
from fewbits.protocols.result import ResultData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, PALE_BLUE, DARK, ORANGE = "#4c78a8", "#b5cde6", "#1f3550", "#d95f02"

_LABEL_CELLS = 28
_MOST_RANKS = 250
_STEEP = 100  # A largest share of so many times the average gets a log scale.
_ROW_INCHES, _MARGIN_INCHES, _CURVE_INCHES = 0.24, 1.3, 3.2
_WIDTH_INCHES = 7.5

Lettering = Callable[[str, int], str]
"""Makes text safe to draw, and at most so many cells wide."""


class Picture(NamedTuple):
    draw: Callable[[ResultData, Axes, Lettering], None]
    rows: Callable[[ResultData], int | None] = lambda result: 1
    """How many rows it draws, or None for a curve."""
    draw_all: Callable[[ResultData, Axes], None] | None = None
    """Draws every entry, for an answer with more entries than rows."""


def for_a_browser(text: str, cells: int) -> str:
    """Matplotlib reads text between dollar signs as mathematics. A page leaves the letters to the browser."""
    return fitted(text, cells).replace("$", r"\$")


def for_matplotlib(text: str, cells: int) -> str:
    """A letter that no font of `font.family` has would be a box, with a warning. An escape keeps labels apart."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont, get_font

    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in rcParams["font.family"]]
    letters = (
        letter if any(font.get_char_index(ord(letter)) for font in fonts) else ascii(letter)[1:-1]
        for letter in fitted(text, cells)
    )
    return for_a_browser("".join(letters), cells)


def size_for(rows: int | None = None) -> tuple[float, float]:
    """The inches that suit so many rows of bars, or else a curve."""
    return _WIDTH_INCHES, _CURVE_INCHES if rows is None else _MARGIN_INCHES + _ROW_INCHES * max(rows, 2)


def new_axes(rows: int | None = None) -> Axes:
    """Axes on a pyplot figure, which a notebook or `pyplot.show` displays."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size_for(rows), layout="constrained").add_subplot()


def _draw_ranks(result: ResultData, axes: Axes, *, shares: bool) -> None:
    """The whole answer, from its greatest entry to its least. Shares fall quickly, so they get a log scale of ranks."""
    estimate = np.asarray(result.estimate)
    ranks = np.arange(1, len(estimate) + 1)
    xlabel = f"rank by estimate, of {len(estimate):,}"
    if len(estimate) > _MOST_RANKS:
        spaced = np.geomspace(1, len(estimate), _MOST_RANKS if shares else _MOST_RANKS // 2)
        # A vector's large entries lie at both ends.
        ends = [] if shares else [len(estimate) + 1 - spaced, np.linspace(1, len(estimate), _MOST_RANKS // 2)]
        ranks = np.unique(np.rint(np.concatenate([spaced, *ends]))).astype(int)
        xlabel += f" ({len(ranks)} are drawn)"
    entries = np.argsort(-estimate, kind="stable")[ranks - 1]
    axes.plot(ranks, estimate[entries], color=DARK, zorder=3, label="estimate")
    if result.low is not None and result.high is not None:
        low, high = np.asarray(result.low)[entries], np.asarray(result.high)[entries]
        axes.fill_between(ranks, low, high, color=PALE_BLUE, linewidth=0, label=interval_heading(result.alpha))
    if result.truth is not None:
        axes.plot(
            ranks, np.asarray(result.truth)[entries], ".", color=ORANGE, markersize=4, clip_on=False, label="true"
        )
    if shares:
        axes.set_xscale("log")
        if estimate.max() > _STEEP / len(estimate):
            # A linear scale would flatten the tail beside such a peak. This one is logarithmic down to about
            # the average share, or one device's share if that is larger, and linear from there to 0.
            decades = int(math.log10(max(10, min(len(estimate), result.users))))
            axes.set_yscale("symlog", linthresh=10.0**-decades, linscale=0.5)
            axes.set_ylim(top=min(1, 2 * axes.get_ylim()[1]))
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xticks([], minor=True)
    axes.set(xlabel=xlabel, ylabel="share" if shares else task_of(result).quantity)
    legend_above(axes)
    caution_above(result, axes)
    tidy(axes)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """The first is at the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0.2)


def caution_above(result: ResultData, axes: Axes) -> None:
    if caution := picture_caution(result):
        offset = (-4, 26 if axes.get_legend() else 6)
        axes.annotate(caution, (1, 1), offset, "axes fraction", "offset points", ha="right", color=ORANGE)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def _draw_nothing(result: ResultData, axes: Axes, letter: Lettering) -> None:
    nothing = f"Nothing found, from {counted(result.users, 'device')}"
    axes.text(0.5, 0.5, nothing, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()


def _draw_entries(result: ResultData, axes: Axes, letter: Lettering, *, shares: bool) -> None:
    """A row for each entry: shares as bars, and numbers, whose zero may be far away, as dots."""
    from matplotlib.ticker import PercentFormatter

    entries = np.ravel(np.asarray(result.estimate))
    shown, size = shown_entries(entries), len(entries)
    rows, estimate = np.arange(len(shown)), entries[shown]
    if shares:
        axes.barh(rows, estimate, 0.7, color=PALE_BLUE, label="estimate")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        quantity, which = "share", "largest"
    else:
        axes.plot(estimate, rows, "o", color=BLUE, markersize=8, zorder=3, label="estimate")
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.locator_params("x", nbins=6, steps=[1, 2, 5, 10])
        at = "" if result.q is None else f" at q = {result.q}"
        quantity, which = task_of(result).quantity + at, "furthest from 0"
    if result.low is not None and result.high is not None:
        low, high = np.ravel(result.low)[shown], np.ravel(result.high)[shown]
        axes.hlines(rows, low, high, color=DARK, label=interval_heading(result.alpha))
    if result.truth is not None:
        truth = np.ravel(result.truth)[shown]
        axes.plot(truth, rows, "D", color=ORANGE, markersize=4, zorder=4, clip_on=False, label="true")
    labels = result.labels or (range(size) if size > 1 else [""])
    name_rows(axes, [letter(str(labels[entry]), _LABEL_CELLS) for entry in shown.tolist()])
    axes.set_xlabel(quantity if len(shown) == size else f"{quantity}: the {len(shown)} {which} of {size:,}")
    legend_above(axes)


def _draw_samples(result: ResultData, axes: Axes, letter: Lettering) -> None:
    shown, rest = sample_tally(result)
    axes.barh(range(len(shown)), [times for _, times in shown], 0.7, color=BLUE)
    name_rows(axes, [letter(str(value), _LABEL_CELLS) for value, _ in shown])
    axes.locator_params("x", nbins=10, steps=None, integer=True)
    which = f": the {len(shown)} commonest of {len(shown) + len(rest):,} values" if rest else ""
    axes.set_xlabel(f"times drawn in {counted(np.size(np.asarray(result.estimate)), 'sample')}{which}")


def _draw_curve(result: ResultData, axes: Axes, letter: Lettering) -> None:
    grid, heights = np.asarray(result.labels, float), np.asarray(result.estimate)
    axes.plot(grid, heights, color=BLUE)
    axes.set(xlabel="value", ylabel=f"estimated {task_of(result).quantity}")
    axes.set_ylim(min(0, 1.05 * heights.min()), 1.05 * heights.max() or 1)
    axes.margins(x=0)


def _draw_pvalue(result: ResultData, axes: Axes, letter: Lettering) -> None:
    """Where the p-value falls beside the level. One that is far smaller is an arrow at the end of the scale."""
    assert result.pvalue is not None
    pvalue, alpha = result.pvalue, result.alpha
    least = 10.0 ** (math.floor(math.log10(alpha)) - 4)
    axes.set_xscale("log")
    axes.axvspan(least, alpha, color=ORANGE, alpha=0.2, linewidth=0, label=f"rejects at level {alpha:g}")
    marker = "<" if pvalue < least else "o"
    words = f"p-value {pvalue_words(result)}"
    axes.plot(max(pvalue, least), 0, marker, color=DARK, markersize=10, clip_on=False, label=words)
    axes.set(xlim=(least, 1), yticks=[], xlabel=f"p-value: the null is {'' if result.reject else 'not '}rejected")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines["left"].set_visible(False)
    legend_above(axes)


def _entry_rows(result: ResultData) -> int:
    return len(shown_entries(np.ravel(np.asarray(result.estimate))))


BARS = Picture(partial(_draw_entries, shares=True), _entry_rows, partial(_draw_ranks, shares=True))
DOTS = Picture(partial(_draw_entries, shares=False), _entry_rows, partial(_draw_ranks, shares=False))
TALLY = Picture(_draw_samples, lambda result: len(sample_tally(result)[0]))
CURVE = Picture(_draw_curve, lambda result: None)
PVALUE = Picture(_draw_pvalue)
NOTHING = Picture(_draw_nothing)
