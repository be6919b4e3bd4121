"""What a result's numbers are called, in alerts, gauges and tables."""

import numpy as np

from fewbits.protocols.base.text import label_text
from fewbits.protocols.registry import find_task
from fewbits.protocols.result import ResultData


def by_group(result: ResultData) -> dict[str | None, ResultData]:
    """The result for all devices, under None, and then each group's."""
    return {None: result, **dict((result.groups or {}).items())}


def are_shares(result: ResultData) -> bool:
    return find_task(result.task).answer in ("shares", "top")


def entry_label(result: ResultData, place: int) -> str | None:
    """A category, a quantile's level, a column or a point of a curve. None for a lone mean."""
    if result.q is not None:
        return f"{np.ravel(result.q)[place]:g}"
    if not result.labels:
        return None
    label = result.labels[place]
    if isinstance(label, tuple | list):
        return " / ".join(map(label_text, label))
    return f"{label:.6g}" if find_task(result.task).answer == "curve" else label_text(label)


def entry_words(result: ResultData, place: int) -> str:
    """What one of a result's numbers is, as in "share of 'linux'", "median" or "mean of x"."""
    label, task = entry_label(result, place), find_task(result.task)
    if are_shares(result):
        return f"share of '{label}'"
    if result.q is not None:
        return quantile_words(float(np.ravel(result.q)[place]))
    if label is None:
        return task.quantity
    return f"{task.quantity} near {float(label):.4g}" if task.answer == "curve" else f"{task.quantity} of {label}"


def quantile_words(level: float) -> str:
    if level == 0.5:
        return "median"
    percent = f"{100 * level:.10g}"
    ending = (
        "th" if "." in percent or percent[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(percent[-1], "th")
    )
    return f"{percent}{ending} percentile"
