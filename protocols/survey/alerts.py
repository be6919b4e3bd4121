"""Alerts: which of a survey's numbers have changed by more than noise can explain.

At the end of each period, each number's average over the latest 1, 2, 4 and 8 results is compared with its average
over those before. Only the past is used, so an alert never changes later.

- The threshold is Bonferroni's, over a stretch of `per`, the questions, their groups, their numbers and the windows.
- Averages are weighted by devices. Weights from the standard errors would favour results that were low by luck.
- A rare category's count is skewed, and its variance grows with it. So the score is the root of a deviance, as for
  Poisson counts, whose tail is close to normal. No side's variance is taken to be less than the common one.
- A share that is too small to show a fall is tested only for a rise, which then has the level of both sides.
- Heavy hitters are compared where they were found. string_alerts.py watches for those that appear or vanish.
- A density is watched by its CDF and that one's band. Its heights are smoothed, by more where answers are few.
- A number that always swings, as between weekdays and weekends, must swing by more than is usual for it.
- After an alert, the question is compared only with results from that period on, so one change makes one alert.
  A question that was redefined starts afresh.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fewbits.protocols.base.arrays import Flags, Floats
from fewbits.protocols.naming import are_shares, by_group, entry_label
from fewbits.protocols.registry import find_task
from fewbits.protocols.result import ResultData
from fewbits.protocols.survey.alert_words import Moved, alert_of, turnover_alert
from fewbits.protocols.survey.history import Alert, Period, definition
from fewbits.protocols.survey.string_alerts import turnover

MEMORY = 40
"""The latest periods that bear on an alert."""
WINDOWS = (1, 2, 4, 8)
_WINDOW_SHARES = (0.15, 0.65, 0.1, 0.1)  # Of the level. The promise of power is for two periods.
_FALSE_ALERTS = 0.04  # Under the 5% that is promised, since so far out the tails are only roughly normal.
_MOST_TOLD = 3
_TINY = 1e-4
_NO_ALERT = 3.5  # Standard errors. Every threshold that matters is above this.
_SPIKE = 2  # One spike makes two large steps, and is not yet usual.


class _Reading(NamedTuple):
    """One result, for all devices or for a group."""

    result: ResultData
    values: Floats
    variances: Floats

    @property
    def tests(self) -> int:
        """How many numbers share its level. A CDF's band already holds at all of its points at once."""
        return len(self.values) if self.result.cdf is None else 1


class _Asked(NamedTuple):
    start: str
    readings: dict[str | None, _Reading]


class _Comparison(NamedTuple):
    """Of each window (row) with what came before it, for each of a reading's numbers (column)."""

    before: Floats
    after: Floats
    stderr: Floats
    scores: Floats


class Watcher:
    """Takes a survey's periods in order. To resume, give it the last MEMORY periods and their alerts."""

    def __init__(self, stretch: int, periods: Sequence[Period] = (), alerts: Iterable[Alert] = ()) -> None:
        """`stretch` is the number of periods in `per`."""
        self._stretch = stretch
        self._periods: deque[dict[str, _Asked]] = deque(maxlen=MEMORY)
        self._alerted = {alert.question: alert.start for alert in sorted(alerts, key=lambda alert: alert.start)}
        for period in periods[-MEMORY:]:
            self._remember(period)

    def add(self, period: Period) -> list[Alert]:
        """The alerts that the period's end raises: at most one for each question."""
        self._remember(period)
        # A question with many numbers takes more of the level, but not so much that it blinds the others.
        weights = {question: _weight(asked.readings) for question, asked in self._periods[-1].items()}
        total = sum(weights.values()) + len(period.questions) - len(weights)
        level = _FALSE_ALERTS / self._stretch / max(total, 1)
        alerts = [alert for question in weights if (alert := self._examine(question, level * weights[question]))]
        self._alerted |= {alert.question: alert.start for alert in alerts}
        return alerts

    def _remember(self, period: Period) -> None:
        latest = {}
        for question, result in period.questions.items():
            if result is None or not (readings := dict(_readings(result))) or None not in readings:
                continue
            past = self._past(question)
            if past and definition(past[-1].readings[None].result) != definition(result):
                for asked in self._periods:
                    asked.pop(question, None)
            latest[question] = _Asked(period.start, readings)
        self._periods.append(latest)

    def _past(self, question: str) -> list[_Asked]:
        return [asked[question] for asked in self._periods if question in asked]

    def _examine(self, question: str, level: float) -> Alert | None:
        past, since = self._past(question), self._alerted.get(question, "")
        if find_task(past[-1].readings[None].result.task).answer != "top":
            return self._shift(question, level)
        alert = self._shift(question, level / 2)
        strings = turnover([asked.readings[None].result for asked in past if asked.start >= since], level / 2)
        if strings and (alert or any(each.sure for each in strings)):
            return turnover_alert(question, past[-1].start, strings[:_MOST_TOLD], alert)
        return alert

    def _shift(self, question: str, level: float) -> Alert | None:
        past, since = self._past(question), self._alerted.get(question, "")
        latest = past[-1].readings
        found: dict[str | None, _Comparison] = {}
        for group in filter(lambda group: latest[group].tests, latest):
            own = [asked for asked in past if group in asked.readings]
            if (fresh := sum(asked.start >= since for asked in own)) > 1:
                found[group] = _compare([asked.readings[group] for asked in own], fresh)

        def thresholds(group: str | None, level: float) -> Floats:
            """For each window. All devices take half of the level, and any groups share the rest."""
            share = 1 if len(latest) == 1 else 2 if group is None else 2 * (len(latest) - 1)
            tail = level / share / latest[group].tests / 2
            return np.array([-NormalDist().inv_cdf(tail * part) for part in _WINDOW_SHARES[: len(found[group].scores)]])

        excess = {group: each.scores.max(axis=1) - thresholds(group, level) for group, each in found.items()}
        if not excess or excess[surest := max(excess, key=lambda group: excess[group].max())].max() <= 0:
            return None
        window = int(excess[surest].argmax())
        # Once something is known to have changed, what moved with it is named on the evidence of one period's test.
        moved = [
            (each.scores[window, place], group, place)
            for group, each in found.items()
            if window < len(each.scores)
            for place in np.flatnonzero(each.scores[window] > thresholds(group, _FALSE_ALERTS)[window]).tolist()
        ]
        told = _worth_telling([(group, place) for _, group, place in sorted(moved, key=lambda each: -each[0])], latest)
        changes = []
        for group, place in told[:_MOST_TOLD]:
            before, after, stderr = (float(part[window, place]) for part in found[group][:3])
            changes.append(Moved(group, latest[group].result, place, before, after, stderr))
        return alert_of(
            question, past[-1].start, latest[None].result, changes, WINDOWS[window], len(told) - len(changes)
        )


def _weight(readings: Mapping[str | None, _Reading]) -> float:
    return math.sqrt(max(readings[None].tests, 1) * (1 if len(readings) == 1 else 2))


def _readings(result: ResultData) -> Iterator[tuple[str | None, _Reading]]:
    for group, own in by_group(result).items():
        values = own.estimate if own.unbiased is None else own.unbiased
        if own.cdf is not None and own.cdf_low is not None and own.cdf_high is not None:
            reach = np.maximum(own.cdf_high - own.cdf, own.cdf - own.cdf_low)
            yield group, _Reading(own, own.cdf, (reach / NormalDist().inv_cdf(own.alpha / 2)) ** 2)
        elif values is not None and own.stderr is not None and own.users:
            yield group, _Reading(own, np.ravel(values).astype(float), np.ravel(own.stderr).astype(float) ** 2)


def _compare(readings: Sequence[_Reading], fresh: int) -> _Comparison:
    """Only the last `fresh` readings are compared. All but the latest show how much is usual."""
    values, variances = _lined_up(readings)
    known = np.isfinite(values) & np.isfinite(variances)
    values, variances = np.where(known, values, 0), np.where(known, variances, 0)
    users = known * np.array([[reading.result.users] for reading in readings], float)
    totals, cushion = users**2 * variances, int(are_shares(readings[-1].result))
    # A share's stderr allows for one more device than was seen. A sum of results needs that once, not once for each.
    totals = np.maximum(totals - cushion * (1 - 2 * values).clip(0, 1), 0)
    # Each of these is summed from the latest reading backwards.
    sums = np.stack([users, users * values, totals])[:, : -fresh - 1 : -1].cumsum(axis=1)
    recent = sums[:, [window - 1 for window in WINDOWS if window < fresh]]
    older = sums[:, -1:] - recent
    with np.errstate(divide="ignore", invalid="ignore"):
        common = (sums[2, -1] + cushion) / sums[0, -1]
        # Twice the log likelihood ratio is the squared difference over this variance.
        precision = sum(
            other[0] / _effective(common, (side[2] + cushion) / side[0])
            for side, other in ((recent, older), (older, recent))
        )
        variance = sums[0, -1] ** 2 / (recent[0] * older[0] * precision)
        stderr = np.sqrt(variance * _usual_swing(values[:-1], variances[:-1], known[:-1]))
        before, after = older[1] / older[0], recent[1] / recent[0]
        scores = np.where(stderr > 0, np.abs(after - before) / stderr, 0)
        if are_shares(readings[-1].result):
            # The fall if all of the count had come before. It depends on the total alone, so it biases no test.
            rare = sums[1, -1] / older[0] < _NO_ALERT * stderr
            scores = np.where(rare, (after > before) * np.sqrt(scores**2 + 2 * math.log(2)), scores)  # Half the tail.
    return _Comparison(before, after, stderr, np.nan_to_num(scores, nan=0))


def _effective(common: Floats, own: Floats) -> Floats:
    """The variance of one answer in the deviance, if it grows linearly from the common mean to a side's own."""
    excess = np.maximum(own / common - 1, _TINY)
    variance: Floats = common * excess**2 / (2 * ((1 + excess) * np.log1p(excess) - excess))
    return variance


def _lined_up(readings: Sequence[_Reading]) -> tuple[Floats, Floats]:
    """Values and variances, by reading and by the latest one's numbers. A string that was not found is NaN."""
    latest = readings[-1].result
    if find_task(latest.task).answer != "top":
        return np.array([each.values for each in readings]), np.array([each.variances for each in readings])
    places = {label: place for place, label in enumerate(latest.labels or ())}
    table = np.full((2, len(readings), len(places)), np.nan)
    for row, reading in enumerate(readings):
        for place, label in enumerate(reading.result.labels or ()):
            if label in places:
                table[:, row, places[label]] = reading.values[place], reading.variances[place]
    return table[0], table[1]


def _usual_swing(values: Floats, variances: Floats, known: Flags) -> Floats:
    """The variance of the steps from one reading to the next, over what noise alone would give, and at least 1."""
    noise, both = variances[1:] + variances[:-1], known[1:] * known[:-1]
    steps = np.where(both * noise > 0, np.diff(values, axis=0) ** 2 / noise, 0)
    usual = np.sort(steps, axis=0)[:-_SPIKE].sum(axis=0) / np.maximum(both.sum(axis=0) - _SPIKE, 1)
    swing: Floats = np.maximum(usual, 1)
    return swing


def _worth_telling(
    moved: list[tuple[str | None, int]], latest: dict[str | None, _Reading]
) -> list[tuple[str | None, int]]:
    """A group's number is left out where it only repeats a surer change in all devices. A curve needs one point."""
    if find_task(latest[None].result.task).answer == "curve":
        return moved[:1]
    told, overall = [], set()
    for group, place in moved:
        label = entry_label(latest[group].result, place)
        if group is None:
            overall.add(label)
        if group is None or label not in overall:
            told.append((group, place))
    return told
