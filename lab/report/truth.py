"""What a result of `run` holds beyond what a referee would see: how it is marked, and how a page leaves it out."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fewbits.lab.report.task import task_of
from fewbits.protocols.result import RAW_MARK, CrossTable, Figures, ResultData

SEEDED_NOTE = "This run is not private: it is seeded, and whoever knows the seed can remove the noise."
TRUTH_NOTE = (
    "The truth is not private, nor is an exact count of skipped or clipped values. They come from the raw data."
)
_RANGE_NOTE = (
    "The answer is not private: its range was inferred from the data, so an interval or an axis can show roughly where "
    "the least and greatest values lie. Give `range` for privacy."
)
_OLDER_NOTE = "Notes are left out, since they may quote raw values. A domain or range from the data is not private."


def truth_notes(result: ResultData) -> tuple[str, ...]:
    """The note that marks exact figures, if the result has some and lacks the note."""
    exact = result.truth is not None or result.clipped or (result.skipped and not result.with_missing)
    return (TRUTH_NOTE,) if exact and TRUTH_NOTE not in result.notes else ()


def picture_caution(result: ResultData) -> str:
    """A picture travels without its notes, so it carries its own."""
    causes = ["true values"] * (result.truth is not None)
    causes += [f"a {key} from the data" for key in (result.measured.inferred if result.measured else ())]
    causes += ["a seeded run"] * (SEEDED_NOTE in result.notes)
    return f"This is not private: {', '.join(causes)}" if causes else ""


def without_truth(result: ResultData) -> ResultData:
    """The result less all that was computed from raw values, but for an inferred domain, whose labels it needs."""
    notes = tuple(note for note in result.notes if note != TRUTH_NOTE and not note.endswith(RAW_MARK))
    measured, blurred = result.measured, {}
    if measured is None and result.skipped is not None and notes:  # Version 0.1.0 did not mark its notes.
        notes = (_OLDER_NOTE,)
    if measured and measured.range and "range" in measured.inferred:
        notes = (_RANGE_NOTE, *notes)
        if task_of(result).answer == "numbers":
            blurred = {name: _blurred(getattr(result, name), *measured.range) for name in ("estimate", "low", "high")}
    skipped = result.skipped if result.with_missing else None
    table = result.table and _table_without_truth(result.table)
    groups: Any = result.groups and {name: without_truth(group) for name, group in result.groups.items()}
    return replace(
        result, truth=None, clipped=None, skipped=skipped, notes=notes, table=table, groups=groups, **blurred
    )


def _table_without_truth(table: CrossTable) -> CrossTable:
    bare: dict[str, Any] = {
        name: replace(part, truth=None) for name, part in vars(table).items() if isinstance(part, Figures)
    }
    return replace(table, **bare)


def _blurred(figures: Any, least: float, greatest: float) -> Any:
    """A figure that stopped at an end of the range is someone's raw value, so it is rounded outward."""
    if figures is None:
        return None
    step = 10.0 ** (math.floor(math.log10(greatest - least)) - 1)
    at_ends = [np.abs(np.subtract(figures, end)) < step / 1000 for end in (least, greatest)]
    return np.select(at_ends, [math.floor(least / step) * step, math.ceil(greatest / step) * step], figures)
