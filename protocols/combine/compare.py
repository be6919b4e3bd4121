"""The difference of two results, a minus b, and a p-value for no difference anywhere.

Shares and means are nearly normal. The error of a quantile, a ratio or a CDF can come in lumps. stats/readings.py says
how each kind adds.

Each entry has a p-value of its own, and Simes's rule joins them. A density's entries are those of its CDF, whose
band already holds everywhere at once. Its heights would not do, since a smaller study smooths them more.

The intervals of quantiles and densities are cautious, so their counts are tested too, in same_distribution.py. For
quantiles that test must also be borne out by the estimates and their standard errors. Those alone would not keep the
level on tied data, where estimates lean by different amounts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.combine.grids import cdf_of, on_one_grid
from fewbits.protocols.combine.labels import aligned
from fewbits.protocols.combine.parts import Kind, is_copy, is_group_of, kind_of, share_groups, shared_facts
from fewbits.protocols.combine.pool import pool
from fewbits.protocols.combine.same_distribution import pvalue_from_counts
from fewbits.protocols.result import CrossTable, Figures, ResultData
from fewbits.protocols.stats.readings import Lumps, Readings, any_of, normal_pvalues

_COUNTS_PART = 0.9  # Of alpha. The rest is for the intervals, which do better only on ties or a handful of devices.
_SAME = "These are one and the same result. The intervals are those of two separate studies that happened to agree."
_OVERLAP = "One result is a group of the other. The intervals treat them as separate, and so are wider than need be."
_SHARPER = "The p-value tests the counts directly, so it can show a difference that these cautious intervals do not."


class _Difference(NamedTuple):
    figures: Figures
    pvalues: Floats


def compare(a: ResultData, b: ResultData, *, by_group: bool = True) -> ResultData:
    """With `by_group`, each group that both have is compared too, and has its own p-value."""
    kind = kind_of([a, b], "compare")
    found = _compared(a, b, kind)
    if not (by_group and share_groups([a, b]) and a.groups and b.groups):
        return found
    groups = {name: _compared(group, b.groups[name], kind) for name, group in a.groups.items() if name in b.groups}
    alone = sorted(a.groups.keys() ^ b.groups.keys())
    note = f"Only one of the results has the group{'s' * (len(alone) > 1)} {', '.join(map(repr, alone)):.200}."
    return replace(found, groups=groups or None, notes=found.notes + (note,) * bool(alone))


def _compared(a: ResultData, b: ResultData, kind: Kind) -> ResultData:
    facts, scale, notes = replace(shared_facts([a, b]), difference=_names(a, b)), 1.0, tuple[str, ...]()
    if is_copy(a, b):
        facts, notes = replace(shared_facts([a]), difference=facts.difference), (_SAME,)
    elif is_group_of(a, b) or is_group_of(b, a):
        part, whole = (a, b) if is_group_of(a, b) else (b, a)
        facts = replace(shared_facts([whole]), difference=facts.difference)
        others = [group for name, group in (whole.groups or {}).items() if name != part.group]
        # The whole is the groups' average by devices, so the part's own noise cancels. Elsewhere it only does no harm.
        if others and not whole.table and (kind == "shares" or (kind == "numbers" and not _has_gaps(whole))):
            rest, scale = pool(others), 1 - part.users / whole.users
            a, b = (part, rest) if part is a else (rest, part)
        else:
            notes = (_OVERLAP,)
    (a, b), on_labels = (on_one_grid([a, b]), ()) if kind == "curve" else aligned([a, b], kind)
    facts = replace(facts, labels=a.labels, notes=facts.notes + notes + on_labels)
    if kind == "quantiles":
        figures, pvalues = _lumpy(a.figures(), b.figures(), a.alpha)
    else:
        figures, pvalues = _normal(a.figures(), b.figures(), a.alpha, 1 if kind in ("shares", "top") else np.inf, scale)
    pvalue = any_of(pvalues)
    if kind == "curve":
        band, pvalues = _lumpy(cdf_of(a), cdf_of(b), a.alpha)
        facts = replace(facts, cdf=band.estimate, cdf_low=band.low.clip(-1), cdf_high=band.high.clip(max=1))
        pvalue = float(pvalues.min())
    if kind in ("quantiles", "curve") and (by_counts := pvalue_from_counts(a, b)) is not None:
        if kind == "quantiles":  # Distributions may differ, and yet agree at these quantiles.
            assert figures.stderr is not None
            by_counts = max(by_counts, any_of(normal_pvalues(figures.estimate, figures.stderr)))
        sharper = by_counts / _COUNTS_PART <= a.alpha < pvalue
        facts = replace(facts, notes=facts.notes + (_SHARPER,) * sharper)
        pvalue = min(by_counts / _COUNTS_PART, pvalue / (1 - _COUNTS_PART), 1.0)
    if a.table and b.table:
        table, of_margins = _tables(a.table, b.table, a.alpha)
        facts, pvalue = replace(facts, table=table), any_of(np.append(pvalues, of_margins))
    return facts.with_figures(figures, pvalue=pvalue, reject=pvalue <= a.alpha)


def _has_gaps(result: ResultData) -> bool:
    """Whether a mean may be of fewer devices than answered, so that its groups' weights are not known."""
    return result.with_missing and result.epsilon is not None and result.skipped != 0


def _names(a: ResultData, b: ResultData) -> tuple[str, str]:
    """The first thing that tells them apart."""
    if a.group != b.group:
        return a.group or "all devices", b.group or "all devices"
    for first, second in (a.name, b.name), (a.opened, b.opened):
        if first and second and first != second:
            return first, second
    return "the first", "the second"


def _truth(a: Figures, b: Figures, scale: float = 1.0) -> Floats | None:
    return None if a.truth is None or b.truth is None else scale * (a.truth - b.truth)


def _normal(a: Figures, b: Figures, alpha: float, most: float, scale: float = 1.0) -> _Difference:
    gaps = (Readings.of(a, alpha) - Readings.of(b, alpha)).times(scale)
    figures = gaps.figures(scale * (a.estimate - b.estimate), -most, most)
    unbiased = None if a.unbiased is None and b.unbiased is None else figures.unbiased
    return _Difference(replace(figures, unbiased=unbiased, truth=_truth(a, b, scale)), gaps.pvalues())


def _lumpy(a: Figures, b: Figures, alpha: float) -> _Difference:
    gaps = Lumps.of([a, b], np.array([1.0, -1.0]))
    rounding = 16 * np.spacing(np.maximum(np.abs(a.estimate), np.abs(b.estimate)))
    return _Difference(replace(gaps.figures(), truth=_truth(a, b)), gaps.pvalues(alpha, rounding))


def _tables(a: CrossTable, b: CrossTable, alpha: float) -> tuple[CrossTable, Floats]:
    """The differences of the margins and of the shares within rows, and the margins' p-values."""
    rows, columns = _normal(a.row_totals, b.row_totals, alpha, 1), _normal(a.column_totals, b.column_totals, alpha, 1)
    within = _lumpy(a.within_rows, b.within_rows, alpha).figures
    table = CrossTable(a.rows, a.columns, rows.figures, columns.figures, within)
    return table, np.append(rows.pvalues, columns.pvalues)
