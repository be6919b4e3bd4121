"""`fewbits.History`: a survey's periods and alerts, and how they read as text, a frame and CSV."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fewbits.lab.report.answers import interval_heading
from fewbits.lab.report.frames import frame_of
from fewbits.lab.report.layout import WIDTH, Facts, Parts, Printable, Row, Table, fitted, printable_encoding
from fewbits.lab.report.result import Result
from fewbits.lab.report.survey.series import Series, cells, date_words, plus_or_minus, series_of
from fewbits.lab.report.task import task_of
from fewbits.protocols.base.durations import duration_words, parse_duration
from fewbits.protocols.base.text import counted, for_a_spreadsheet
from fewbits.protocols.naming import by_group, entry_label
from fewbits.protocols.result import Response, ResultData
from fewbits.protocols.survey.history import HistoryData, Period

if TYPE_CHECKING:
    import pandas

COLUMNS = ("start", "end", "question", "group", "label", "estimate", "low", "high", "stderr", "users", "asked", "alert")

_ROWS, _ALERTS, _GROUPS = 14, 10, 8
_MOST_FIGURES, _HEADING_CELLS, _GROUP_CELLS = 5, 16, 24


@dataclass(frozen=True, repr=False, kw_only=True)
class History(Printable, HistoryData):
    """What a survey found. docs/surveys.md describes the fields."""

    pooled_periods: int | None = None
    """After `pooled`, how many periods its one period stands for."""
    _rows: int = field(default=_ROWS, compare=False)

    @classmethod
    def of(cls, data: HistoryData) -> Self:
        return replace(cls(**vars(data)), periods=tuple(map(_printable, data.periods)))

    def last(self, count: int | None) -> Self:
        """Only so many of the latest periods, and their alerts. All of those are then printed."""
        return replace(super().last(count), _rows=count or self._rows)

    def pooled(self) -> Self:
        """The periods made one, whose intervals are narrower. A question that was redefined is pooled since then."""
        if not self.periods:
            return self
        results: dict[str, ResultData | None] = dict.fromkeys(self.questions)
        response: dict[str, Response] = {}
        notes = list(self.notes)
        for question in self.questions:
            if versions := series_of(self.periods, question):
                (whole,) = versions[-1].pooled().periods
                results |= whole.questions
                response |= whole.response
                if len(versions) > 1:
                    notes.append(f"{question} was redefined, so it is pooled only from {self.date(whole.start)}.")
        period = Period(self.periods[0].start, self.periods[-1].end, results, response)
        return replace(
            self,
            periods=(_printable(period),),
            notes=tuple(notes),
            pooled_periods=self.pooled_periods or len(self.periods),
        )

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"pooled_periods": self.pooled_periods} if self.pooled_periods else {})

    def to_html(self, *, truth: bool = False) -> str:
        """One page that needs nothing else. True values come only if asked for."""
        from fewbits.lab.report.survey.page import survey_page  # matplotlib is slow to import.

        return survey_page(self, truth=truth)

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each period, question, group and number. It needs pandas."""
        rows = list(self._records())
        frame = frame_of({name: [row[name] for row in rows] for name in (*COLUMNS, "truth")})
        for name in ("start", "end"):
            frame[name] = frame[name].astype("datetime64[s, UTC]")
        return frame if frame["truth"].notna().any() else frame.drop(columns="truth")

    def to_csv(self, *, truth: bool = False) -> str:
        """The same rows, in which no text can be taken for a formula. True values come only if asked for."""
        names = (*COLUMNS, "truth") if truth else COLUMNS
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(names)
        for row in self._records():
            writer.writerow(for_a_spreadsheet(cell) if isinstance(cell := row[name], str) else cell for name in names)
        return text.getvalue()

    def date(self, date: str) -> str:
        return date_words(date, parse_duration("every", self.every))

    def _records(self) -> Iterator[dict[str, Any]]:
        """A question that nobody answered has one row, with no estimate."""
        alerts = {(alert.start, alert.question): alert.text for alert in self.alerts if not self.pooled_periods}
        for period in self.periods:
            for question, result in period.questions.items():
                response = period.response.get(question)
                row: dict[str, Any] = dict.fromkeys((*COLUMNS, "truth"))
                row |= {"start": period.start, "end": period.end, "question": question, "users": 0}
                first = {"alert": alerts.get((period.start, question))}
                for group, own in by_group(result).items() if result else [(None, None)]:
                    shared = row | {"group": group, "asked": response.asked if response and group is None else None}
                    for entry in _entries(own) if own else [{}]:
                        yield shared | entry | first
                        first = {}

    def _parts(self) -> Parts:
        parts: Parts = [overview_facts(self)]
        for question in self.questions:
            versions = series_of(self.periods, question)
            parts += (
                self._question_parts(versions) if versions else [[("Question", f"{question}: nobody has answered")]]
            )
        alerts = [("Alert", f"{self.date(each.start)}, {each.question}: {each.text}") for each in self.alerts]
        most = max(_ALERTS, self._rows * (self._rows > _ROWS) * len(self.questions))
        if len(alerts) > most:
            alerts = [("Alerts", f"the latest {most} of {len(alerts):,} follow"), *alerts[-most:]]
        notes = [("Note", note) for note in self.notes]
        if len(self.periods) > self._rows:
            notes.insert(
                0, ("Note", f"Only the last {self._rows} periods are shown; --last N, --csv and --json give more.")
            )
        return [*parts, (alerts or [("Alerts", "none")]) + notes]

    def _question_parts(self, versions: list[Series]) -> Parts:
        """With as many figures as fit in the width."""
        series = versions[-1]
        for most in range(_MOST_FIGURES, 0, -1):
            names, more = series.names(most)
            table = self._table(series, names)
            columns = zip(*([row.label, *row.figures] for row in (table.header, *table.rows)), strict=True)
            if sum(max(map(len, column)) + 2 for column in columns) <= WIDTH:
                break
        words = f"{series.question}: {subject(series.latest)}, with {interval_heading(series.latest.alpha)}s"
        if more:
            words += f"; {counted(more, 'more figure')} in --csv and --json"
        if len(versions) > 1:
            words += f". It was redefined on {self.date(series.periods[0].start)}, and earlier periods are left out"
        return [[("Question", words)], table]

    def _table(self, series: Series, names: list[str]) -> Table:
        """A row for each period, and then one for each group of the last."""
        example, series = series.latest, replace(series, periods=series.periods[-self._rows :])
        results = [period.questions[series.question] for period in series.periods]
        last = replace(series, periods=series.periods[-1:])
        groups, column = last.groups[:_GROUPS], example.measured and example.measured.group
        results += map((by_group(results[-1]) if results[-1] else {}).get, groups)
        labels = [self.date(period.start) for period in series.periods]
        labels += [fitted(f"  {column} = {group}", _GROUP_CELLS) for group in groups]
        table = np.concatenate([series.table(names), *(last.table(names, group) for group in groups)])
        rows = [
            Row(label, [f"{own.users if own else 0:,}", *figures])
            for label, own, figures in zip(labels, results, cells(example, table, plus_or_minus()), strict=True)
        ]
        return Table(
            Row("from", ["answers", *(fitted(name, _HEADING_CELLS, printable_encoding()) for name in names)]), rows
        )


def overview_facts(history: History) -> Facts:
    facts = [("Survey", f"{history.name}, every {duration_words(history.every, bare=True)}")]
    if not history.periods:
        return [*facts, ("Periods", "none has ended yet")]
    start, end = history.periods[0].start, history.periods[-1].end
    answers = sum(result.users for period in history.periods for result in period.questions.values() if result)
    span = f"from {history.date(start)} until {history.date(end)}, in UTC, with {counted(answers, 'answer')}"
    count = f"{history.pooled_periods:,} pooled" if history.pooled_periods else f"{len(history.periods):,}"
    cost = f"at most epsilon {history.budget:g} from a device in any {duration_words(history.per, bare=True)}"
    return [*facts, ("Periods", f"{count}, {span}"), ("Privacy", cost)]


def subject(result: ResultData) -> str:
    """What a question estimates, as in "shares of os"."""
    kind = task_of(result).answer
    what = {"shares": "shares", "top": "commonest values", "curve": "distribution"}.get(kind, task_of(result).quantity)
    columns = result.columns or ()
    named = " and ".join(columns) if len(columns) < 3 else f"{len(columns):,} columns"
    by = f", by {result.measured.group}" if result.measured and result.measured.group else ""
    return f"{what}{'s' * (np.size(result.q or 0) > 1)} of {named}{by}"


def _printable(period: Period) -> Period:
    return replace(period, questions={name: result and Result.of(result) for name, result in period.questions.items()})


def _entries(result: ResultData) -> list[dict[str, Any]]:
    if result.estimate is None or not np.size(result.estimate):
        return [{"users": result.users}]
    keys = [key for key in ("estimate", "low", "high", "stderr", "truth") if getattr(result, key) is not None]
    entries = zip(*(np.ravel(getattr(result, key)).tolist() for key in keys), strict=True)
    return [
        dict(zip(keys, entry, strict=True), label=entry_label(result, place), users=result.users)
        for place, entry in enumerate(entries)
    ]
