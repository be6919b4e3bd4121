"""From a sweep's rows to averages and curves. There is a curve for each case and each value of the other keys."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, stdev
from typing import Any, NamedTuple

import numpy as np

from fewbits.lab.sweep.cells import Cell, Files
from fewbits.lab.sweep.experiment import Experiment, describe
from fewbits.protocols.planning.floors import floor

_PREFERRED = ("users", "domain", "dimension")


@dataclass(frozen=True)
class Curve:
    name: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    slope: float | None
    """The least-squares slope of log y in log x, over the points where both are positive, if there are two."""
    floor: tuple[float, ...] | None = None
    """At each x, the users below which no protocol of the curve's model can succeed."""
    theory: float | None = None
    """The slope that theory predicts."""
    stderr: tuple[float | None, ...] | None = None
    """That of each y, or None where it comes from one row."""
    slope_stderr: float | None = None


@dataclass(frozen=True)
class Figure:
    title: str
    x_label: str
    y_label: str
    curves: tuple[Curve, ...]
    scale: str = "log"
    """Which axes are logarithmic: `log` for both, `log-x`, `log-y` or `linear`."""


def exponent(x: Sequence[float], y: Sequence[float]) -> float:
    """The slope of log y in log x."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


class Average(NamedTuple):
    """What one cell measured, over its repeats."""

    cell: Cell
    height: float
    stderr: float | None
    rows: list[Mapping[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "cell": self.cell.number,
            "keys": describe(self.cell.case, self.cell.point) or None,
            "protocol": ", ".join(dict.fromkeys(row["protocol_used"] for row in self.rows)),
            "measure": _meaning(self.cell) + _scored(self.cell),
            "average": self.height,
            "stderr": self.stderr,
            "repeats": len(self.rows),
        }


def averages_of(cells: Sequence[Cell], rows: Sequence[Mapping[str, Any]]) -> list[Average]:
    """One for each cell that did not wholly fail."""
    measured = defaultdict(list)
    for row in rows:
        if not row["failure"]:
            measured[row["cell"]].append(row)
    return [Average(cell, *_height(cell, own), own) for cell in cells if (own := measured[cell.number])]


def figures_of(experiment: Experiment, averages: Sequence[Average]) -> tuple[Figure, ...]:
    """One figure for each task, measure and key along which curves run."""
    lines: dict[tuple[str, str, str], dict[str, dict[float, Average]]] = defaultdict(dict)
    axes = _axes(experiment)
    for average in averages:
        cell = average.cell
        if axis := axes.get(cell.case):
            name = describe(cell.case, {key: value for key, value in cell.point.items() if key not in (axis, "loss")})
            figure = lines[cell.study.task, axis, _meaning(cell)]
            figure.setdefault((name or cell.study.task) + _scored(cell), {})[cell.point[axis]] = average
    figures = []
    for (task, axis, meaning), named in lines.items():
        curves = tuple(_curve(name, points, experiment.files) for name, points in named.items() if len(points) > 1)
        title = experiment.title if len(lines) == 1 else f"{experiment.title}: {task}"
        if curves:
            figures.append(Figure(title, axis, meaning, curves, experiment.scale))
    return tuple(figures)


def _axes(experiment: Experiment) -> dict[str | None, str]:
    """For each case, the chosen key if it has that, or else a key that takes several numbers that can be drawn."""
    taken: dict[str | None, dict[str, set[float]]] = defaultdict(lambda: defaultdict(set))
    for cell in experiment.cells:
        for key, value in cell.point.items():
            taken[cell.case][key].add(value if type(value) in (int, float) else -math.inf)
    axes, bound = {}, 0 if experiment.scale in ("log", "log-x") else -math.inf
    for case, values in taken.items():
        if experiment.axis and experiment.axis in values:
            axes[case] = experiment.axis
        elif keys := [key for key in (*_PREFERRED, *values) if len(values[key]) > 1 and min(values[key]) > bound]:
            axes[case] = keys[0]
    return axes


def _height(cell: Cell, rows: Sequence[Mapping[str, Any]]) -> tuple[float, float | None]:
    """The average and its standard error. For a geometric mean or a root, that is by the delta method."""
    if cell.search:
        height = geometric_mean(users := [row["users"] for row in rows])
        values, rate = list(map(math.log, users)), height
    elif loss := cell.loss:
        height = loss.average(errors := [row["error"] for row in rows])
        values = [error**loss.order for error in errors]
        rate = height ** (1 - loss.order) / loss.order if height else 0
    else:
        values = [row["power"] for row in rows]
        # Where every run agreed the plain formula gives 0, so one rejection and one acceptance are added.
        smoothed = (sum(values) + 1) / (len(values) + 2)
        return fmean(values), math.sqrt(smoothed * (1 - smoothed) / len(rows)) if len(rows) > 1 else None
    return height, rate * stdev(values) / math.sqrt(len(rows)) if len(rows) > 1 else None


def _meaning(cell: Cell) -> str:
    if (goal := cell.search) is None:
        return loss.meaning if (loss := cell.loss) else "power"
    if goal.power:
        return f"users for power {goal.power:g}"
    return f"users for {f'{cell.scoring.loss} loss' if cell.scoring.loss else 'accuracy'} {goal.accuracy:g}"


def _scored(cell: Cell) -> str:
    """What was scored, unless that is the default or the cell's keys say it."""
    return "" if cell.scoring.score == "estimate" or "score" in cell.point else f" ({cell.scoring.score})"


def _curve(name: str, points: Mapping[float, Average], files: Files) -> Curve:
    x = tuple(sorted(points))
    y, stderr = tuple(points[place].height for place in x), tuple(points[place].stderr for place in x)
    floors = tuple(users for place in x if (users := _floor(points[place], files)))
    slope, slope_stderr = _slope({place: points[place] for place in x if place > 0 and points[place].height > 0})
    floor, theory = floors if len(floors) == len(x) else None, points[x[0]].cell.theory
    return Curve(name, x, y, slope, floor, theory, stderr, slope_stderr)


def _slope(points: Mapping[float, Average]) -> tuple[float | None, float | None]:
    """The slope is linear in the logarithms of the heights, which are independent, so their errors add in squares."""
    if len(points) < 2:
        return None, None
    slope = exponent(list(points), [point.height for point in points.values()])
    relative = [point.stderr / point.height for point in points.values() if point.stderr is not None]
    centred = np.log(list(points)) - np.log(list(points)).mean()
    return slope, float(np.linalg.norm(centred * relative) / (centred @ centred)) if len(relative) == len(
        points
    ) else None


def _floor(average: Average, files: Files) -> float | None:
    """Floors hold for the worst data, the task's own loss and a power of 0.8 or more, so other searches have none."""
    cell, goal = average.cell, average.cell.search
    if goal is None or cell.data.distribution in (None, "uniform", "zipf") or (goal.power and goal.power < 0.8):
        return None
    size = None if cell.scoring.loss else goal.accuracy or cell.data.distance
    found = floor(cell.resolved(files), cell.study.model or average.rows[0]["model_used"], size) if size else None
    return None if found is None else found.users
