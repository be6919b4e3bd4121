"""Each kind of answer in words: shares, the commonest strings, samples, numbers, a curve, and a p-value."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from fewbits.lab.report.layout import Parts, Row, Table, fitted
from fewbits.lab.report.task import task_of
from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.result import ResultData

_MOST_ROWS, _TOP_ROWS, _CURVE_ROWS = 24, 15, 16
_SAMPLE_LABEL = 20
_FIRST_SAMPLES = 10
_LEAST_PVALUE = 1e-300
_LONGEST = 13  # Characters of a figure, past which it is written with an exponent.

Tally = list[tuple[object, int]]


def shown_entries(entries: Array) -> Array:
    """The places of a few entries in their own order, or of the largest of many, whatever their signs."""
    if len(entries) <= _MOST_ROWS:
        return np.arange(len(entries))
    return np.argsort(-np.abs(entries), kind="stable")[:_TOP_ROWS]


def interval_heading(alpha: float) -> str:
    return f"{100 * (1 - alpha):.10g}% interval"


def share_parts(result: ResultData) -> Parts:
    """A few categories in their own order, or the commonest of many and then the rest as one row."""
    if result.estimate is None:
        return []
    estimate = np.asarray(result.estimate)
    shown = shown_entries(estimate)
    # Two digits of a typical interval's width: any more would be noise.
    percent = f"{{:z.{min(5, max(1, -1 - math.floor(math.log10(_typical_width(result, shown) or 1))))}%}}".format
    columns = _columns(result, shown, percent)
    rows = _rows(result, shown, columns, estimate.clip(0) / (estimate.max() or 1))
    if len(rest := np.delete(np.arange(len(estimate)), shown)):
        parts = {"estimate": estimate, "true": np.asarray(result.truth)}
        totals = [percent(parts[heading][rest].sum()) if heading in parts else "" for heading in columns]
        rows.append(Row(f"({len(rest):,} more)", totals))
    return [Table(Row("value", list(columns)), rows)]


def top_parts(result: ResultData) -> Parts:
    nothing = "no string that stands out from the noise; more devices, or a larger budget, may find some"
    return share_parts(result) if result.labels else [[("Found", nothing)]]


def number_parts(result: ResultData) -> Parts:
    if result.estimate is None:
        return []
    estimate = np.ravel(result.estimate)
    shown = shown_entries(estimate)
    columns = _columns(result, shown, figure_format(estimate[shown], _typical_width(result, shown)))
    if len(estimate) == 1:
        details = "".join(f"; {heading} {figures[0]}" for heading, figures in list(columns.items())[1:])
        name, which = task_of(result).quantity, "" if result.q is None else f"at q = {result.q} is "
        return [[(name[:1].upper() + name[1:], which + columns["estimate"][0] + details)]]
    rows = _rows(result, shown, columns, bars=np.zeros(len(estimate)))
    if rest := len(estimate) - len(shown):
        rows.append(Row(f"({rest:,} nearer 0)", [""] * len(columns)))
    return [Table(Row("column", list(columns)), rows)]


def curve_parts(result: ResultData) -> Parts:
    """The curve on its side, as the mean height of each stretch of the grid."""
    grid, curve = np.asarray(result.labels, float), np.asarray(result.estimate)
    stretches = np.array_split(np.arange(len(grid)), min(len(grid), _CURVE_ROWS))
    middles, heights = (np.array([part[stretch].mean() for stretch in stretches]) for part in (grid, curve))
    place, height = figure_format(middles, np.ptp(middles) / len(middles)), figure_format(heights, heights.max() / 10)
    width = max(len(place(middle)) for middle in middles)
    rows = [
        Row(place(middle).rjust(width), [height(level)], level / (heights.max() or 1))
        for middle, level in zip(middles, heights, strict=True)
    ]
    return [Table(Row("near", [task_of(result).quantity]), rows)]


def sample_parts(result: ResultData) -> Parts:
    """How many samples there are, the first few, and how often the commonest values were drawn."""
    samples = _samples(result)
    if not samples:
        return [[("Samples", "none; more devices, or more bits, would give some")]]
    first = ", ".join(fitted(str(sample), _SAMPLE_LABEL) for sample in samples[:_FIRST_SAMPLES])
    facts = [
        ("Samples", f"{len(samples):,}, or one for every {result.users / len(samples):,.1f} devices"),
        ("First", first + ", ..." * (len(samples) > _FIRST_SAMPLES)),
    ]
    shown, rest = sample_tally(result)

    def row(label: str, times: int, bar: float) -> Row:
        return Row(label, [f"{times:,}", f"{times / len(samples):.1%}"], bar)

    rows = [row(str(value), times, times / shown[0][1]) for value, times in shown]
    if rest:
        rows.append(row(f"({len(rest):,} more)", sum(times for _, times in rest), 0))
    return [facts, Table(Row("value", ["samples", "share"]), rows)]


def sample_tally(result: ResultData) -> tuple[Tally, Tally]:
    """How often each value was drawn, the commonest first: those to show, and the rest."""
    tally = Counter(_samples(result)).most_common()
    shown = len(shown_entries(np.array([times for _, times in tally])))
    return tally[:shown], tally[shown:]


def _samples(result: ResultData) -> list[object]:
    return list(np.asarray([] if result.estimate is None else result.estimate).tolist())


def pvalue_words(result: ResultData) -> str:
    assert result.pvalue is not None
    # Rounding must not carry the figure across the level.
    figures = (f"{result.pvalue:.{digits}g}" for digits in range(3, 18))
    shown = next((text for text in figures if (float(text) <= result.alpha) == result.reject), str(result.pvalue))
    return shown if result.pvalue > _LEAST_PVALUE else f"below {_LEAST_PVALUE:g}"


def _typical_width(result: ResultData, shown: Array) -> float:
    """Of the intervals of the entries shown, or 0 if there are none."""
    if result.low is None or result.high is None:
        return 0.0
    return float(np.median(np.ravel(result.high)[shown] - np.ravel(result.low)[shown]))


def _columns(result: ResultData, shown: Array, figure: Callable[[float], str]) -> dict[str, list[str]]:
    """The estimate of each entry shown, and its interval and truth if it has them, by heading."""

    def written(part: Floats | float | None) -> list[str]:
        return [] if part is None else list(map(figure, np.ravel(part)[shown]))

    columns = {"estimate": written(result.estimate)}
    if (lows := written(result.low)) and (highs := written(result.high)):
        width = max(map(len, highs))  # So that the words "to" line up.
        intervals = [f"{low} to {high:>{width}}" for low, high in zip(lows, highs, strict=True)]
        columns[interval_heading(result.alpha)] = intervals
    if result.truth is not None:
        columns["true"] = written(result.truth)
    return columns


def _rows(result: ResultData, shown: Array, columns: dict[str, list[str]], bars: Floats) -> list[Row]:
    labels = result.labels or range(len(bars))
    entries = zip(shown.tolist(), *columns.values(), strict=True)
    return [Row(str(labels[at]), figures, bars[at]) for at, *figures in entries]


def figure_format(numbers: Floats, spread: float) -> Callable[[float], str]:
    """A format that shows two digits of `spread`, since any more would be noise. Without one, it shows them all."""
    if not 0 < spread < math.inf:
        return "{:z,.12g}".format
    last = math.floor(math.log10(spread)) - 1
    largest = max(float(np.abs(numbers).max()), spread)
    fixed = f"{{:z,.{max(0, -last)}f}}".format
    digits = min(math.floor(math.log10(largest)) - last, 15)
    return fixed if len(fixed(largest)) <= _LONGEST else f"{{:z.{digits}e}}".format
