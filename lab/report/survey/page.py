"""A survey's history as one page, for a reader who knows no statistics: what stands now, what changed, and the rest."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

import numpy as np
from markupsafe import Markup

from fewbits.lab.report.answers import interval_heading
from fewbits.lab.report.layout import Facts, Row, Table, fitted
from fewbits.lab.report.markup import Sections, html_page, html_parts, html_picture
from fewbits.lab.report.survey import pictures
from fewbits.lab.report.survey.history import History, overview_facts, subject
from fewbits.lab.report.survey.series import Series, cells, series_of
from fewbits.lab.report.truth import TRUTH_NOTE, without_truth
from fewbits.protocols.base.durations import duration_words, parse_duration
from fewbits.protocols.base.text import counted
from fewbits.protocols.naming import by_group
from fewbits.protocols.result import RAW_MARK
from fewbits.protocols.survey.history import Alert, Period

_PANELS, _GROUP_PANELS, _GROUP_LINES = 6, 4, 5
_LEADING, _TABLE_ROWS, _GROUP_COLUMNS = 3, 15, 3
_ALERTS, _EARLIER_DEFINITIONS = 12, 2
_NAME_CELLS = 28
_MOST_POINTS, _GROUP_POINTS = 31, 14
_BLOCKS = 1, 2, 4, 7, 14, 28


def survey_page(history: History, *, truth: bool = False) -> str:
    """A page gets passed around, so it holds what came from the raw values only with `truth`."""
    if not truth:
        notes = tuple(note for note in history.notes if not note.endswith(RAW_MARK))
        history = replace(history, periods=tuple(map(_without_truth, history.periods)), notes=notes)
    sections: Sections = {"": [html_parts([overview_facts(history)])]}
    questions = {question: series_of(history.periods, question) for question in history.questions}
    recent = {question: _stretches(history, versions[-1]) for question, versions in questions.items() if versions}
    if history.periods:
        sections["At a glance"] = [_glance(history, questions, recent)]
        sections["Alerts"] = [html_parts([_alert_facts(history)])]
        for number, (question, versions) in enumerate(questions.items(), 1):
            title = versions[-1].latest.name if versions else None
            heading = question if title in (None, question) else f"{title} ({question})"
            sections[f"{number}. {heading}"] = _question_parts(history, question, versions, recent.get(question))
        sections["Who answered"] = _response_parts(history)
    sections["How to read this page"] = [html_parts([_guide(history, truth)])]
    return html_page(history.name, sections)


def _without_truth(period: Period) -> Period:
    questions = {name: result and without_truth(result) for name, result in period.questions.items()}
    return replace(period, questions=questions)


def _stretches(history: History, series: Series) -> Series:
    """Its last stretch of `per`, and the one before if it was asked then, each pooled."""
    end, per = datetime.fromisoformat(series.periods[-1].end), timedelta(seconds=parse_duration("per", history.per))
    ages = groupby(series.periods, lambda period: (end - datetime.fromisoformat(period.end)) // per)
    stretches = [replace(series, periods=list(periods)).pooled() for age, periods in ages if age < 2]
    return replace(series, periods=[stretch.periods[0] for stretch in stretches])


def _standing(series: Series, recent: Series, names: Sequence[str]) -> list[list[str]]:
    """For each name, the figure of the latest period, of the last stretch, and of the one before."""
    table = np.concatenate([replace(series, periods=series.periods[-1:]).table(names), recent.table(names)[::-1]])
    return [[cell or "no data" for cell in row] for row in zip(*cells(series.latest, table), strict=True)]


def _standing_table(history: History, periods: Sequence[Period], rows: list[Row]) -> Table:
    per = duration_words(history.per, bare=True)
    headings = [f"period from {history.date(periods[-1].start)}", f"last {per}", f"the {per} before"]
    width = max((len(row.figures) for row in rows), default=0)
    padded = [Row(row.label, row.figures + [""] * (width - len(row.figures))) for row in rows]
    return Table(Row("", headings[:width]), padded)


def _glance(history: History, questions: dict[str, list[Series]], recent: dict[str, Series]) -> Markup:
    rows = []
    for question in history.periods[-1].questions:
        versions = questions[question]
        if not (names := versions[-1].telling(_LEADING) if versions else []):
            rows.append(Row(question, ["nothing found" if versions else "no answers"]))
            continue
        for name, figures in zip(names, _standing(versions[-1], recent[question], names), strict=True):
            rows.append(Row(f"{fitted(question, _NAME_CELLS)}: {fitted(name, _NAME_CELLS)}", figures))
    return html_parts([_standing_table(history, history.periods, rows)])


def _alert_facts(history: History) -> Facts:
    if not history.alerts:
        return [("None", "No figure changed by more than noise can explain.")]
    facts = [(history.date(each.start), f"{each.question}: {each.text}") for each in reversed(history.alerts)]
    if len(facts) > _ALERTS:
        facts[_ALERTS:] = [("Earlier", f"{counted(len(facts) - _ALERTS, 'more alert')}, marked on the charts")]
    return facts


def _question_parts(history: History, question: str, versions: list[Series], recent: Series | None) -> list[Markup]:
    if recent is None:
        return [html_parts([[("No answers", "Nobody has answered this question.")]])]
    series, alerts = versions[-1], [alert for alert in history.alerts if alert.question == question]
    facts = [("Shows", subject(series.latest))]
    if clip := series.latest.measured and series.latest.measured.range and series.latest.measured.clip:
        facts = [("Shows", f"{facts[0][1]}; a value outside {clip[0]:z,g} to {clip[1]:z,g} counts as the nearer end")]
    if question not in history.periods[-1].questions:
        facts.append(("Retired", f"It has not been asked since {history.date(series.periods[-1].end)}."))
    names, more = series.names(_TABLE_ROWS)
    rows = [Row(name, figures) for name, figures in zip(names, _standing(series, recent, names), strict=True)]
    rows += [Row(f"({more:,} more)", [])] * bool(more)
    parts = [html_parts([facts]), _chart(series, alerts)]
    if names:
        parts.append(html_parts([_standing_table(history, series.periods, rows)]))
    if names and series.groups:
        parts += _group_parts(history, series, recent)
    for earlier in reversed(versions[-1 - _EARLIER_DEFINITIONS : -1]):
        words = f"Until {history.date(earlier.periods[-1].end)} it was defined otherwise: {subject(earlier.latest)}."
        parts += [html_parts([[("Before", words)]]), _chart(earlier, alerts)]
    return parts


def _block_size(series: Series, points: int) -> int:
    """How many periods to pool for each point of a trend. Weeks are preferred, since most surveys are daily."""
    periods = len(series.periods)
    return next((size for size in _BLOCKS if periods <= size * points), -(-periods // points))


def _chart(series: Series, alerts: Sequence[Alert]) -> Markup:
    moved = [change.label for alert in alerts[::-1] for change in alert.changes[:1]]
    if not (names := series.telling(_PANELS, moved[: _PANELS // 2])):
        return html_parts([[("Found", "No value stands out from the noise.")]])
    draw = partial(pictures.draw_over_time, series, _block_size(series, _MOST_POINTS), names, alerts)
    return html_picture(f"{series.question} over time", draw, pictures.rows_for(len(names)))


def _group_parts(history: History, series: Series, recent: Series) -> list[Markup]:
    """Groups are smaller, so their chart pools more periods."""
    latest, groups, size = series.latest, series.groups, _block_size(series, _GROUP_POINTS)
    column = (latest.measured and latest.measured.group) or "group"
    lines = f"the {_GROUP_LINES} largest of {len(groups)} groups" if len(groups) > _GROUP_LINES else "each group"
    pooled = f", {size} periods at a time" * (size > 1)
    words = f"The chart has {lines}{pooled}. The table is for the last {duration_words(history.per, bare=True)}."
    names = series.telling(_GROUP_PANELS)
    draw = partial(pictures.draw_groups, series.pooled(size), names, sorted(groups[:_GROUP_LINES]))
    picture = html_picture(f"{series.question} by {column}", draw, pictures.rows_for(len(names)))
    names = series.telling(_GROUP_COLUMNS)
    own = by_group(whole) if (whole := recent.periods[-1].questions[series.question]) else {}
    table = np.concatenate([recent.table(names, group)[-1:] for group in groups])
    rows = [
        Row(group, [f"{own[group].users:,}", *figures])
        for group, figures in zip(groups, cells(latest, table), strict=True)
        if group in own
    ]
    header = Row(column, ["answers", *(fitted(name, _NAME_CELLS) for name in names)])
    return [html_parts([[(f"By {fitted(column, _NAME_CELLS)}", words)]]), picture, html_parts([Table(header, rows)])]


def _response_parts(history: History) -> list[Markup]:
    rows = []
    for question in history.questions:
        counts = [period.response[question] for period in history.periods if question in period.response]
        asked, answered, refused, silent = (
            sum(each[key] for each in counts) for key in ("asked", "answered", "refused", "silent")
        )
        rate = f"{answered / asked:.1%}" if asked else ""
        rows.append(Row(question, [*(f"{count:,}" for count in (asked, answered, refused, silent)), rate]))
    table = Table(Row("question", ["asked", "answered", "refused", "silent", "response rate"]), rows)
    picture = html_picture(
        "Answers and response rate", partial(pictures.draw_response, history.periods), pictures.rows_for(2)
    )
    return [picture, html_parts([table])]


def _guide(history: History, truth: bool) -> Facts:
    results = [result for period in history.periods for result in period.questions.values() if result]
    levels = " or ".join(dict.fromkeys(interval_heading(result.alpha) for result in results)) or "interval"
    facts = [
        (
            "Noise",
            "Each device adds random noise to its answer, and only some are asked in each period, "
            "so every figure is an estimate.",
        ),
        (
            "Intervals",
            f"A shaded band, a range in brackets and a margin after ± are each a {levels}: the true figure "
            "is usually inside it. Pooling periods narrows it. A wiggle within the band is most likely noise.",
        ),
        (
            "Alerts",
            "An alert marks a change that noise, and the figure's usual swing, cannot explain. If nothing changes, "
            f"at most one in 20 stretches of {duration_words(history.per)} has one.",
        ),
        (
            "Covers",
            "The devices that were active in each period. If those that refuse or stay silent differ from the rest, "
            "the figures are biased, and the intervals do not allow for that.",
        ),
    ]
    has_truth = truth and any(result.truth is not None for result in results)
    return facts + [("Note", note) for note in (*history.notes, *[TRUTH_NOTE] * has_truth)]
