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

from fewbits.lab.report.answers import band_heading, interval_heading, pvalue_words, sample_tally
from fewbits.lab.report.entries import Entries, answer_entries, group_entries
from fewbits.lab.report.layout import fitted
from fewbits.lab.report.task import task_of
from fewbits.lab.report.truth import picture_caution
from fewbits.protocols.base.text import counted
from fewbits.protocols.result import ResultData

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

BLUE, PALE_BLUE, DARK, ORANGE = "#4c78a8", "#b5cde6", "#1f3550", "#d95f02"

_GROUP_COLORS = "#1b9e77", "#e7298a", "#e6ab02", "#7570b3", "#a6761d", "#666666"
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


def legend_above(axes: Axes, handles: Sequence[Artist] | None = None) -> None:
    axes.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0.2)


def caution_above(result: ResultData, axes: Axes) -> None:
    if caution := picture_caution(result):
        legend_rows = -(-len(legend.get_texts()) // 3) if (legend := axes.get_legend()) else 0
        offset = (-4, 6 + 4 * bool(legend_rows) + 16 * legend_rows)
        axes.annotate(caution, (1, 1), offset, "axes fraction", "offset points", ha="right", color=ORANGE)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def _draw_nothing(result: ResultData, axes: Axes, letter: Lettering) -> None:
    nothing = f"Nothing found, from {counted(result.users, 'device')}"
    axes.text(0.5, 0.5, nothing, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()


def draw_entries(entries: Entries, axes: Axes, letter: Lettering) -> None:
    """A row for each entry: shares as bars, and numbers, whose zero may be far away, as dots."""
    from matplotlib.ticker import PercentFormatter

    figures, rows = entries.figures, np.arange(len(entries.names))
    if entries.shares:
        axes.barh(rows, figures.estimate, 0.7, color=PALE_BLUE, label="estimate")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.plot(figures.estimate, rows, "o", color=BLUE, markersize=8, zorder=3, label="estimate")
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.locator_params("x", nbins=6, steps=[1, 2, 5, 10])
    if entries.alpha is not None:
        axes.hlines(rows, figures.low, figures.high, color=DARK, label=interval_heading(entries.alpha))
    if figures.truth is not None:
        axes.plot(figures.truth, rows, "D", color=ORANGE, markersize=4, zorder=4, clip_on=False, label="true")
    name_rows(axes, [letter(name, _LABEL_CELLS) for name in entries.names])
    which = f": the {len(rows)} {'largest' if entries.shares else 'furthest from 0'} of {entries.total:,}"
    axes.set_xlabel(entries.quantity + which * (len(rows) < entries.total))
    legend_above(axes)


def _draw_answer_entries(result: ResultData, axes: Axes, letter: Lettering) -> None:
    draw_entries(_pictured_entries(result), axes, letter)
    if result.difference:
        axes.axvline(0, color=DARK, linewidth=0.8)


def _pictured_entries(result: ResultData) -> Entries:
    return group_entries(result) or answer_entries(result)


def _draw_samples(result: ResultData, axes: Axes, letter: Lettering) -> None:
    shown, rest = sample_tally(result)
    axes.barh(range(len(shown)), [times for _, times in shown], 0.7, color=BLUE)
    name_rows(axes, [letter(str(value), _LABEL_CELLS) for value, _ in shown])
    axes.locator_params("x", nbins=10, steps=None, integer=True)
    which = f": the {len(shown)} commonest of {len(shown) + len(rest):,} values" if rest else ""
    axes.set_xlabel(f"times drawn in {counted(np.size(np.asarray(result.estimate)), 'sample')}{which}")


def _draw_curve(result: ResultData, axes: Axes, letter: Lettering) -> None:
    """The heights against the left axis, and any CDF against the right. Each of a few groups adds its own CDF."""
    grid, heights = np.asarray(result.labels, float), np.asarray(result.estimate)
    quantity = task_of(result).quantity
    axes.plot(grid, heights, color=BLUE, label=quantity)
    axes.set(xlabel="value", ylabel=f"{'difference in' if result.difference else 'estimated'} {quantity}")
    reach = 1.05 * np.abs(heights).max() or 1
    axes.set_ylim(-reach if result.difference else min(0, 1.05 * heights.min()), reach)
    axes.margins(x=0)
    if result.cdf is not None:
        _draw_cdfs(result, right := axes.twinx(), letter)
        legend_above(axes, axes.get_legend_handles_labels()[0] + right.get_legend_handles_labels()[0])


def _draw_cdfs(result: ResultData, axes: Axes, letter: Lettering) -> None:
    from matplotlib.ticker import PercentFormatter

    def draw(each: ResultData, color: str, name: str, band: str | None = None) -> None:
        grid, low, high = (np.asarray(part, float) for part in (each.labels, each.cdf_low, each.cdf_high))
        axes.plot(grid, np.asarray(each.cdf), color=color, linewidth=1.2, label=name)
        axes.fill_between(grid, low, high, color=color, alpha=0.18, linewidth=0, label=band)

    draw(result, DARK, "CDF", band_heading(result.alpha))
    largest = sorted((result.groups or {}).items(), key=lambda pair: -pair[1].users)
    for (name, group), color in zip(largest, _GROUP_COLORS, strict=False):
        draw(group, color, f"CDF, {letter(name, _LABEL_CELLS // 2)}")
    reach = max(map(abs, axes.get_ylim()))  # A difference has its 0 level with that of the heights.
    axes.set_ylim((-reach, reach) if result.difference else (0, 1.02))
    axes.set_ylabel("difference in " * bool(result.difference) + "share at or below")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(x=0)
    axes.spines["top"].set_visible(False)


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
    return len(_pictured_entries(result).names)


BARS = Picture(_draw_answer_entries, _entry_rows, partial(_draw_ranks, shares=True))
DOTS = Picture(_draw_answer_entries, _entry_rows, partial(_draw_ranks, shares=False))
TALLY = Picture(_draw_samples, lambda result: len(sample_tally(result)[0]))
CURVE = Picture(_draw_curve, lambda result: None)
PVALUE = Picture(_draw_pvalue)
NOTHING = Picture(_draw_nothing)
