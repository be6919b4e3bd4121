"""One result from several of the same question.

Shares and means are averaged before any shrinking or clipping, with weights in proportion to the devices. Weights from
the standard errors would be biased, since a low share tends to come with a low standard error. Only the average is
then shrunk. A quantile or a density is not linear in the answers, so it is fitted again to all the results' counts.
Nor is a mean with missing values, which stats/mean_tallies.py pools.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.breakdowns.cross_table import completed, margins_of
from fewbits.protocols.combine.distributions import pooled_distribution
from fewbits.protocols.combine.labels import aligned
from fewbits.protocols.combine.parts import Kind, is_copy, kind_of, share_groups, shared_facts, stamp
from fewbits.protocols.result import CrossTable, Figures, Measured, ResultData
from fewbits.protocols.stats.mean_tallies import added, mean_of
from fewbits.protocols.stats.readings import Readings
from fewbits.protocols.stats.shrinkage import shrink_gaussian
from fewbits.protocols.stats.widening import widen_to_hold


def pool(results: Sequence[ResultData], *, by_group: bool = True) -> ResultData:
    """With `by_group`, each group is pooled too, over the results that have it."""
    if not results:
        raise InputError("pool takes a list of results, and this one is empty")
    kind = kind_of(results, "pool")
    _refuse_overlap(results)
    pooled = _pooled(results, kind)
    if not (by_group and share_groups(results)):
        return pooled
    groups = defaultdict(list)
    for result in results:
        for name, group in (result.groups or {}).items():
            groups[name].append(group)
    times = {"opened": pooled.opened, "ended": pooled.ended, "seconds": pooled.seconds}
    return replace(pooled, groups={name: _pooled(groups[name], kind) for name in sorted(groups)}).with_groups(**times)


def _refuse_overlap(results: Sequence[ResultData]) -> None:
    """Devices that were counted twice would narrow the intervals, and add nothing."""
    by_stamp = defaultdict(list)
    for number, result in enumerate(results, 1):
        by_stamp[stamp(result)].append((number, result))
    for number, result in enumerate(results, 1):
        held_in_it: list[ResultData] = [result, *(result.groups or {}).values()]
        for held in held_in_it:
            for other_number, other in by_stamp.get(stamp(held), ()):
                if other_number != number and is_copy(held, other):
                    relation = "the same as" if held is result else "a group of"
                    raise InputError(
                        f"cannot pool these results: result {other_number:,} is {relation} result {number:,}, "
                        "so its devices would count twice; leave one out"
                    )


def _pooled(results: Sequence[ResultData], kind: Kind) -> ResultData:
    count = sum(result.pooled or 1 for result in results)
    if len(results) == 1:
        return replace(results[0], pooled=count, groups=None)
    if kind in ("quantiles", "curve"):
        return replace(pooled_distribution(results), pooled=count)
    results, notes = aligned(results, kind)
    facts = shared_facts(results)
    facts = replace(facts, pooled=count, labels=results[0].labels, notes=facts.notes + notes)
    weights = np.array([result.users for result in results]) / facts.users
    parts = [result.figures() for result in results]
    average = _average(parts, weights, facts.alpha)
    if kind == "numbers" and (tally := _mean_tally(results)):
        ratio, facts = mean_of(tally, facts.alpha), replace(facts, tallies=(tally,))
        held = np.array([result.users - (result.skipped or 0) for result in results]) + np.finfo(float).tiny
        figures = _within(ratio, *_bounds(facts))
        return facts.with_figures(replace(figures, truth=_truth(parts, held / held.sum())))
    if kind == "shares":
        # A variance that is worked out at the estimated share is low by one part in the users, on average.
        average = replace(average, variance=average.variance * (1 + len(results) / facts.users))
        figures = average.figures(_shares(average, exact=facts.epsilon is None), 0, 1)
    else:
        figures = _within(average.figures(average.value), *((0, 1) if kind == "top" else _bounds(facts)))
    if facts.measured and (radius := facts.measured.radius):
        inside = figures.estimate * (radius / max(float(np.linalg.norm(figures.estimate)), radius))
        figures = Figures(inside, *widen_to_hold(inside, figures.low, figures.high), figures.unbiased, figures.stderr)
    figures = replace(figures, truth=_truth(parts, weights))
    tables = [result.table for result in results if result.table]
    table = _table(tables, parts, weights, figures, facts.alpha) if tables else None
    return facts.with_figures(figures, table=table)


def _average(parts: Sequence[Figures], weights: Floats, alpha: float) -> Readings:
    return reduce(add, (Readings.of(part, alpha).times(weight) for part, weight in zip(parts, weights, strict=True)))


def _truth(parts: Sequence[Figures], weights: Floats) -> Floats | None:
    truths = [part.truth for part in parts if part.truth is not None]
    return weights @ np.array(truths) if len(truths) == len(parts) else None


def _shares(average: Readings, exact: bool) -> Floats:
    """A probability vector. Plain frequencies are one already."""
    if exact and average.value.min() >= 0 and abs(average.value.sum() - 1) < 1e-9:
        return average.value
    return shrink_gaussian(average.value, np.sqrt(average.variance)) if len(average.value) > 1 else np.ones(1)


def _mean_tally(results: Sequence[ResultData]) -> dict[str, Any] | None:
    tallies = [tally for result in results for tally in result.tallies or ()]
    return added(tallies) if all(result.tallies for result in results) else None


def _bounds(result: ResultData) -> tuple[float, float]:
    """Where a mean can lie."""
    measured = result.measured or Measured()
    if measured.radius:
        return -measured.radius, measured.radius
    return measured.range or measured.clip or (-np.inf, np.inf)


def _within(figures: Figures, least: float, most: float) -> Figures:
    """Each interval moves into the range with its estimate. Merely cut, it could shrink to a point."""
    inside = figures.estimate.clip(least, most)
    low, high = ((end + (inside - figures.estimate)).clip(least, most) for end in (figures.low, figures.high))
    return replace(figures, estimate=inside, low=low, high=high)


def _table(
    tables: Sequence[CrossTable], parts: Sequence[Figures], weights: Floats, cells: Figures, alpha: float
) -> CrossTable:
    rows = _average([table.row_totals for table in tables], weights, alpha)
    columns = _average([table.column_totals for table in tables], weights, alpha)
    own = np.array([part.stderr for part in parts])
    rest, correlations = np.array([(table.rest_stderr, table.rest_correlation) for table in tables]).swapaxes(0, 1)
    own_stderr, rest_stderr = np.sqrt(weights**2 @ own**2), np.sqrt(weights**2 @ rest**2)
    correlation = weights**2 @ (correlations * own * rest) / np.maximum(own_stderr * rest_stderr, np.finfo(float).tiny)
    row_totals, column_totals = margins_of(cells, rows, columns)
    table = CrossTable(tables[0].rows, tables[0].columns, row_totals, column_totals, cells, rest_stderr, correlation)
    return completed(table, cells, alpha)
