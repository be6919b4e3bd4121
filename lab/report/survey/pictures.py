"""A survey's pictures: a small panel for each figure over time, the same by group, and who answered."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fewbits.lab.report.answers import interval_heading
from fewbits.lab.report.pictures import BLUE, DARK, ORANGE, for_a_browser, tidy
from fewbits.lab.report.survey.series import Series
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.naming import are_shares
from fewbits.protocols.survey.history import Alert, Period

_GROUP_COLOURS = BLUE, "#e08b00", "#2f8f5b", "#a2529c", "#6b6b6b"
_BAND, _RED, _GREY = "#cfdff0", "#c62828", "#8794a6"
_MOST_PERIODS = 800  # More would be finer than the screen.
_LABEL_CELLS = 32
_LONE_ROWS, _PANEL_ROWS = 6, 7


def rows_for(panels: int) -> int:
    """The height of so many panels, as `html_picture` counts it."""
    return _LONE_ROWS + _PANEL_ROWS * ((panels - 1) // 2)


def draw_over_time(series: Series, size: int, names: Sequence[str], alerts: Sequence[Alert], axes: Axes) -> None:
    """Each point of the trend pools `size` periods."""
    blocks = series.pooled(size)
    each, pooled = series.table(names), blocks.table(names)
    starts = {alert.start for alert in alerts}
    alerted = _middles([period for period in series.periods if period.start in starts])
    figure, panels = _panels(axes, names, series.periods, are_shares(series.latest))
    for at, panel in enumerate(panels):
        if size > 1 and len(each) <= _MOST_PERIODS:
            panel.plot(_middles(series.periods), each[:, at, 0], ".", color=_GREY, markersize=3, label="one period")
        trend = "estimate" if size == 1 else f"{size:,} periods pooled"
        _draw_trend(panel, blocks.periods, pooled[:, at], DARK, _BAND, (trend, interval_heading(series.latest.alpha)))
        if not np.isnan(each[:, at, 3]).all():
            true = series if len(each) <= _MOST_PERIODS else blocks
            panel.plot(
                _middles(true.periods),
                true.table(names)[:, at, 3],
                color=ORANGE,
                marker=".",
                markersize=2,
                linewidth=1,
                label="true (not private)",
            )
        if len(alerted):
            across = panel.get_xaxis_transform()
            panel.vlines(alerted, 0, 1, transform=across, color=_RED, linewidth=0.8, linestyles=":")
            panel.plot(
                alerted,
                np.ones(len(alerted)),
                "v",
                transform=across,
                color=_RED,
                markersize=5,
                clip_on=False,
                label="alert",
            )
    _finish(figure, panels, are_shares(series.latest))


def draw_groups(blocks: Series, names: Sequence[str], groups: Sequence[str], axes: Axes) -> None:
    figure, panels = _panels(axes, names, blocks.periods, are_shares(blocks.latest))
    for group, colour in zip(groups, _GROUP_COLOURS, strict=False):
        table = blocks.table(names, group)
        for at, panel in enumerate(panels):
            # A legend passes over a label that begins with an underscore.
            _draw_trend(
                panel, blocks.periods, table[:, at], colour, colour + "22", (" " + for_a_browser(group, 24), None)
            )
    _finish(figure, panels, are_shares(blocks.latest))


def draw_response(periods: Sequence[Period], axes: Axes) -> None:
    """For all questions together."""
    size = -(-len(periods) // _MOST_PERIODS)
    counts = np.array(
        [[sum(each[key] for each in period.response.values()) for key in ("asked", "answered")] for period in periods]
    )
    starts = np.arange(0, len(periods), size)
    asked, answered = np.add.reduceat(counts, starts).T / np.diff(starts, append=len(periods))
    _, (left, right) = _panels(axes, ["answers in a period", "response rate"], periods, False)
    times = _middles(periods)[starts]
    style: dict[str, Any] = {"color": BLUE, "marker": ".", "markersize": 4 if len(starts) < 60 else 1}
    left.plot(times, answered, **style)
    left.set_ylim(0, 1.1 * max(answered.max(), 1))
    right.plot(times, np.divide(answered, asked, out=np.full(len(asked), np.nan), where=asked > 0), **style)
    right.set_ylim(0, 1.1)
    right.yaxis.set_major_formatter(_percent)


def _draw_trend(
    panel: Axes, periods: Sequence[Period], table: Floats, line: str, band: str, labels: tuple[str, str | None]
) -> None:
    """A band reaches the ends of its period, so a lone period shows. It breaks where a period has no figure."""
    starts, ends = _times([period.start for period in periods]), _times([period.end for period in periods])
    known = np.flatnonzero(~np.isnan(table[:, 0]))
    for run in np.split(known, 1 + np.flatnonzero(starts[known[1:]] > ends[known[:-1]])) if len(known) else ():
        middles, padded = (starts[run] + ends[run]) / 2, table[[run[0], *run, run[-1]]]
        times = [starts[run[0]], *middles, ends[run[-1]]]
        panel.plot(middles, table[run, 0], "o-", color=line, linewidth=1.4, markersize=2.5, zorder=3, label=labels[0])
        panel.fill_between(times, padded[:, 1], padded[:, 2], color=band, linewidth=0, zorder=1, label=labels[1])


def _panels(
    axes: Axes, names: Sequence[str], periods: Sequence[Period], shares: bool
) -> tuple[Figure | SubFigure, list[Axes]]:
    """They take the place of the axes, two abreast."""
    figure = axes.figure
    axes.remove()
    abreast = min(len(names), 2)
    panels = [figure.add_subplot(-(-len(names) // abreast), abreast, place + 1) for place in range(len(names))]
    for panel, name in zip(panels, names, strict=True):
        panel.set_title(for_a_browser(name, _LABEL_CELLS), loc="left", fontsize=10, fontweight="bold")
        panel.set_xlim(*_times([periods[0].start, periods[-1].end]))
        locator = dates.AutoDateLocator(UTC, minticks=2, maxticks=12 // abreast + 1)  # type: ignore[no-untyped-call]
        panel.xaxis.set_major_locator(locator)
        concise = dates.ConciseDateFormatter(locator, UTC, show_offset=False)  # type: ignore[no-untyped-call]
        panel.xaxis.set_major_formatter(concise)
        panel.yaxis.set_major_formatter(_percent if shares else "{x:z,.10g}")
        panel.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
        panel.tick_params(labelsize=8.5)
        panel.grid(axis="y", color="#e6eaef", linewidth=0.6)
        panel.set_axisbelow(True)
        tidy(panel)
    return figure, panels


def _finish(figure: Figure | SubFigure, panels: Sequence[Axes], shares: bool) -> None:
    for panel in panels if shares else ():
        panel.set_ylim(max(panel.get_ylim()[0], 0), min(panel.get_ylim()[1], 1))
    drawn = {
        label: handle for panel in panels for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    abreast = 5 if sum(map(len, drawn)) < 70 else 3
    figure.legend(drawn.values(), drawn.keys(), loc="outside upper right", ncols=abreast, frameon=False, fontsize=8.5)


def _percent(share: float, place: float) -> str:
    return f"{100 * share:z.6g}%"


def _middles(periods: Sequence[Period]) -> Floats:
    return (_times([period.start for period in periods]) + _times([period.end for period in periods])) / 2


def _times(texts: Sequence[str]) -> Floats:
    """In days since 1970, as matplotlib counts."""
    return np.array([datetime.fromisoformat(text).timestamp() / 86_400 for text in texts])
