"""An alert in plain words: which numbers moved, from what to what, and how surely."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from fewbits.protocols.base.text import counted
from fewbits.protocols.naming import are_shares, entry_label, entry_words
from fewbits.protocols.registry import find_task
from fewbits.protocols.result import ResultData
from fewbits.protocols.survey.history import Alert, Change
from fewbits.protocols.survey.string_alerts import Turnover


class Moved(NamedTuple):
    """The number at `place` in a group's latest result."""

    group: str | None
    result: ResultData
    place: int
    before: float
    after: float
    stderr: float


def alert_of(question: str, start: str, latest: ResultData, moved: Sequence[Moved], window: int, untold: int) -> Alert:
    """`window` is how many periods showed the change, and `untold` how many more numbers moved."""
    changes, clauses, grouped = [], [], any(each.group is not None for each in moved)
    for group, result, place, before, after, stderr in moved:
        changes.append(Change(group, entry_label(result, place), *_possible(result, before, after), stderr))
        among = "overall, " if group is None else f"where {latest.measured and latest.measured.group} is {group}, "
        clauses.append(among * grouped + _clause(changes[-1], result, place))
    text = f"over the last {window} periods, " * (window > 1) + "; ".join(clauses)
    more = f" {counted(untold, 'other figure')} moved too." * bool(untold)
    return Alert(question, start, f"{text[0].upper()}{text[1:]}.{more}", tuple(changes))


def turnover_alert(question: str, start: str, strings: Sequence[Turnover], beside: Alert | None) -> Alert:
    """It leads with the strings, and then tells what any other alert on the question had to."""
    sentences, changes = [], []
    for label, appeared, share, stderr, ceiling, _ in strings:
        listed, unlisted = f"about {_percent(share)}", f"under {_percent(ceiling)}"
        before, after = (unlisted, listed) if appeared else (listed, unlisted)
        sentences.append(f"'{label}' {'appeared' if appeared else 'vanished'}: its share was {before}, and is {after}.")
        changes.append(Change(None, label, *((ceiling, share) if appeared else (share, ceiling)), stderr))
    if beside:
        sentences, changes = [*sentences, beside.text], [*changes, *beside.changes]
    return Alert(question, start, " ".join(sentences), tuple(changes))


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def _watched_as_shares(result: ResultData) -> bool:
    return are_shares(result) or result.cdf is not None


def _possible(result: ResultData, before: float, after: float) -> tuple[float, float]:
    """Unbiased estimates can stray past the values that are possible. If both have, they are told as they are."""
    low, high = (
        (0, 1) if _watched_as_shares(result) else (result.measured and result.measured.clip) or (-math.inf, math.inf)
    )
    if result.cdf is None and find_task(result.task).answer == "curve":
        low, high = 0, math.inf
    first, second = (min(max(value, low), high) for value in (before, after))
    return (before, after) if first == second else (first, second)


def _clause(change: Change, result: ResultData, place: int) -> str:
    scale, unit, step = (100, "%", " points") if _watched_as_shares(result) else (1, "", "")
    margin = -NormalDist().inv_cdf(result.alpha / 2) * change.stderr * scale
    digits = -math.floor(math.log10(margin / 2))  # One digit of the noise, or two where that would be a 1.

    def figure(value: float) -> str:
        return f"{round(value, digits):z,.{max(digits, 0)}f}" if -10 < digits < 10 else f"{value:.4g}"

    what = entry_words(result, place) if result.cdf is None else f"share at or below {float(change.label or 0):.4g}"
    before, after = (round(scale * value, digits) for value in (change.before, change.after))
    return (
        f"the {what} {'rose' if change.after > change.before else 'fell'} "
        f"from {figure(before)}{unit} to {figure(after)}{unit}, "
        f"by {figure(abs(after - before))}{step} (give or take {figure(margin)})"
    )
