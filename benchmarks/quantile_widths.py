"""The mean width of a quantile's interval. It uses only what version 0.1.0 had, so that version can run it too.

Running this file prints `RELEASED`, for whichever fewbits is installed.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

import fewbits

RUNS = 40
Draw = Callable[[np.random.Generator, int], np.ndarray]


@cache
def column(name: str) -> np.ndarray:
    """The values of a file of data/numbers/, in order."""
    values, counts = np.loadtxt(Path(__file__).parent / "data/numbers" / f"{name}.csv", delimiter=",", skiprows=1).T
    return values.repeat(counts.astype(int))


def _drawn_from(name: str) -> Draw:
    return lambda rng, users: rng.choice(column(name), users)


DATA: dict[str, tuple[Draw, tuple[float, float], float]] = {
    "uniform": (lambda rng, users: rng.uniform(0, 100, users), (0, 100), 0.5),
    "normal": (lambda rng, users: rng.normal(43, 5, users), (0, 100), 0.5),
    "lognormal": (lambda rng, users: rng.lognormal(2, 1, users), (0, 200), 0.9),
    "arrival delay": (_drawn_from("flights_arr_delay"), (-90, 300), 0.5),
    "distance": (_drawn_from("flights_distance"), (0, 5000), 0.75),
    "temperature": (_drawn_from("seattle_temperature"), (20, 100), 0.1),
}
"""How to draw values, their range, and the quantile."""
BUDGETS = {"epsilon 1": {"epsilon": 1.0}, "epsilon 4": {"epsilon": 4.0}, "3 bits": {"bits": 3}}
SETTINGS = list(product(BUDGETS, (5000, 100_000)))
RELEASED = {
    ("epsilon 1", 5000, "public"): [0.325, 0.0854, 0.425, 0.0903, 0.301, 0.246],
    ("epsilon 1", 100000, "public"): [0.122, 0.0285, 0.115, 0.0333, 0.109, 0.0423],
    ("epsilon 4", 5000, "public"): [0.0883, 0.0234, 0.0774, 0.024, 0.085, 0.0289],
    ("epsilon 4", 100000, "public"): [0.0339, 0.00834, 0.0286, 0.00781, 0.0145, 0.0104],
    ("3 bits", 5000, "public"): [0.107, 0.0274, 0.0639, 0.0287, 0.0936, 0.0286],
    ("3 bits", 100000, "public"): [0.0406, 0.00967, 0.0242, 0.0106, 0.017, 0.0102],
    ("epsilon 1", 5000, "sequential"): [0.822, 0.206, 0.898, 0.326, 0.796, 0.388],
    ("epsilon 1", 100000, "sequential"): [0.235, 0.0317, 0.221, 0.0331, 0.152, 0.0502],
    ("epsilon 4", 5000, "sequential"): [0.484, 0.0684, 0.433, 0.0774, 0.351, 0.121],
    ("epsilon 4", 100000, "sequential"): [0.108, 0.0168, 0.0541, 0.0126, 0.0597, 0.0152],
    ("3 bits", 5000, "sequential"): [0.48, 0.07, 0.32, 0.0783, 0.307, 0.0807],
    ("3 bits", 100000, "sequential"): [0.106, 0.0155, 0.0506, 0.0124, 0.0537, 0.0152],
}
"""The widths of version 0.1.0, by budget, users and model. Each errs by 3% to 5%."""


def widths(budget: str, users: int, model: str, runs: int = RUNS) -> Iterator[float]:
    """For each of `DATA`, as a share of its range."""
    rng = np.random.default_rng(0)
    for draw, (low, high), q in DATA.values():
        study = fewbits.Study(task="quantile", q=q, range=(low, high), model=model, **BUDGETS[budget])
        results = [fewbits.run(study, draw(rng, users), seed=seed) for seed in range(runs)]
        yield float(np.mean([result.high - result.low for result in results])) / (high - low)


if __name__ == "__main__":
    for model, setting in product(("public", "sequential"), SETTINGS):
        print(f"{(*setting, model)}: {[float(f'{width:.3g}') for width in widths(*setting, model)]},")
