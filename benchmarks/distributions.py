"""A number's whole distribution: against published peers, on skewed data, and the coverage and width of its bounds.

The Wasserstein error is the area between the estimated CDF and the population's, in thousandths of the range. The
peers' own figures, and the widths' ratios, each err by about 10%, and their geometric means by about 3%.
"""

import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
from scipy import stats

import fewbits
from benchmarks import quantile_widths
from benchmarks.distribution_peers import BINS, pripl_tree, square_wave
from benchmarks.quantile_widths import column
from benchmarks.report import Row
from benchmarks.samples import describe, run_seeded
from fewbits.protocols.base.arrays import Floats

Rng = np.random.Generator
USERS, RUNS, EPSILONS = 100_000, 10, (1.0, 4.0)
MEDIAN_USERS, MEDIAN_RUNS, COVERAGE_RUNS = 200_000, 20, 60
AUTHORS = {
    square_wave: {"departure time": (7.6, 2.3), "distance": (12.2, 5.6), "arrival delay": (9.1, 1.4)},
    pripl_tree: {"departure time": (8.5, 2.9), "distance": (9.5, 4.0), "arrival delay": (7.7, 2.2)},
}
"""The errors of the peers' own code, at each of `EPSILONS`."""
SKEWED = {
    "lognormal, sigma 1": stats.lognorm(1, scale=1.37),  # A round median would be found too easily.
    "lognormal, sigma 2": stats.lognorm(2, scale=1.37),
    "lognormal, sigma 3": stats.lognorm(3, scale=1.37),
    "Pareto, shape 0.7": stats.pareto(0.7),
    "Pareto, shape 1.2": stats.pareto(1.2),
}
AWKWARD = {
    "uniform": stats.uniform(0, 100),
    "lognormal": stats.lognorm(1, scale=0.7),
    "ratings": stats.rv_discrete(values=([20, 40, 60, 80, 100], [0.1, 0.1, 0.2, 0.35, 0.25])),
    # The bounds are tightest where the CDF is flat, and a median is hardest beside an empty stretch.
    "two ends": stats.rv_discrete(values=([1, 99], [0.501, 0.499])),
    "a rare middle": stats.rv_discrete(values=([1, 50, 99], [0.499, 0.002, 0.499])),
}
BOUNDED_STUDIES: list[tuple[dict[str, Any], int]] = [
    ({"epsilon": 1.0}, 20_000),
    ({"epsilon": 4.0, "model": "sequential"}, 2000),
    ({"bits": 1}, 60),
    ({"bits": 8}, 600),
]


def real_columns() -> dict[str, dict[str, tuple[Floats, tuple[float, float]]]]:
    """Each column's values in order, and its range. Nothing was chosen by looking at those held out."""
    folder = Path(__file__).parent / "data"
    babies, flights = (np.loadtxt(folder / f"{name}.csv", skiprows=1) for name in ("babynames_2017", "flights_tailnum"))
    letters = np.array([len(name) for name in (folder / "babynames_2017_names.txt").read_text("utf-8").split()], float)
    return {
        "seen": {
            "departure time": (column("flights_sched_dep_time"), (0, 1440)),
            "distance": (column("flights_distance"), (0, 5000)),
            "arrival delay": (column("flights_arr_delay").clip(-90, 300), (-90, 300)),
            "departure delay": (column("flights_dep_delay"), (-60, 1440)),
            "temperature": (column("seattle_temperature"), (20, 100)),
        },
        "held out": {
            "letters of a name": (np.sort(letters), (0, 20)),
            "namesakes of a baby": (np.sort(babies.repeat(babies.astype(int))), (0, 20_000)),
            "flights of an aircraft": (np.sort(flights).clip(0, 600), (0, 600)),
        },
    }


def wasserstein_errors(values: Floats, bounds: tuple[float, float], epsilon: float, rng: Rng) -> dict[Any, float]:
    """By peer, and by our model."""
    low, high = bounds
    places = low + (high - low) * (np.arange(4096) + 0.5) / 4096
    truth = values.searchsorted(places, "right") / len(values)

    def error(method: Any) -> float:
        drawn = rng.choice(values, USERS)
        if isinstance(method, str):
            result = run_seeded(fewbits.Study(task="density", range=bounds, epsilon=epsilon, model=method), drawn, rng)
            grid, cdf = np.array(result.labels), np.asarray(result.cdf)
        else:
            shares = method((drawn - low) / (high - low), epsilon, rng)
            grid, cdf = np.linspace(low, high, BINS + 1), np.append(0, shares.cumsum())
        return 1000 * float(np.abs(np.interp(places, grid, cdf) - truth).mean())

    return {each: fmean(error(each) for _ in range(RUNS)) for each in (square_wave, pripl_tree, "public", "sequential")}


def against_peers(rng: Rng) -> Iterator[Row]:
    smooth = {"smooth": {"Beta(5, 2)": (np.sort(rng.beta(5, 2, 10 * USERS)), (0.0, 1.0))}}
    for group, columns in (real_columns() | smooth).items():
        errors = {(name, e): wasserstein_errors(*columns[name], e, rng) for name, e in product(columns, EPSILONS)}
        one = [each["public"] / each[square_wave] for each in errors.values()]
        several = [each["sequential"] / min(each[square_wave], each[pripl_tree]) for each in errors.values()]
        for name, ratios, most in ("one round / Square Wave", one, 0.9), ("sequential / the better peer", several, 1):
            note = " ".join(f"{ratio:.2f}" for ratio in ratios)
            yield Row(f"{group}: {name}", geometric_mean(ratios), most=None if group in smooth else most, note=note)
        for peer, known in AUTHORS.items() if group == "seen" else ():
            ratios = [errors[name, e][peer] / known[name][EPSILONS.index(e)] for name, e in product(known, EPSILONS)]
            yield Row(f"{peer.__name__}: our version / its authors'", geometric_mean(ratios), least=0.85, most=1.15)


def skewed_medians(rng: Rng) -> Iterator[Row]:
    for (name, law), (told, bounds) in product(SKEWED.items(), (("its own range", None), ("0 to 10^9", (0, 1e9)))):
        study = fewbits.Study(task="quantile", epsilon=1.0, range=bounds)
        estimates = [run_seeded(study, law.rvs(MEDIAN_USERS, rng), rng).estimate for _ in range(MEDIAN_RUNS)]
        errors = np.abs(law.cdf(estimates) - 0.5)
        error = float(np.sqrt(np.mean(errors**2)))
        yield Row(f"median of {name}, {told}: rank error", error, most=0.03, note=f"at most {errors.max():.3f}")


def coverage(rng: Rng) -> Iterator[Row]:
    """The worst of a shape's studies is only noted, as it rests on few runs."""
    checks: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
        "the band everywhere": ("density", lambda r, law: _between(r.cdf_low, law.cdf(r.labels), r.cdf_high)),
        "the median": ("quantile", lambda r, law: _between(r.low, law.ppf(0.5), r.high)),
    }
    for (what, (task, holds)), (name, law) in product(checks.items(), AWKWARD.items()):
        shares = []
        for keys, users in BOUNDED_STUDIES:
            study = fewbits.Study(task=task, range=(0, 100), **keys)
            results = (run_seeded(study, law.rvs(size=users, random_state=rng), rng) for _ in range(COVERAGE_RUNS))
            shares.append(fmean(holds(result, law) for result in results))
        yield Row(f"coverage of {what}, {name}", fmean(shares), least=0.95, note=f"at worst {min(shares):.2f}")
    for q, (epsilon, users) in product((0.5, 0.99), ((0.25, 50), (1.0, 400), (1.0, 5000))):
        # Above the quantile the CDF is nearly q, so the later rounds have only noise to follow.
        study = fewbits.Study(task="quantile", q=q, range=(0, 100), epsilon=epsilon, protocol="search")
        results = (run_seeded(study, np.where(rng.random(users) < q + 0.001, 1, 99), rng) for _ in range(150))
        share = fmean(_between(result.low, 1, result.high) for result in results)
        yield Row(f"coverage of a search on a flat CDF, q = {q}, {users:,} users", share, least=0.93)


def _between(low: Any, truth: Any, high: Any) -> bool:
    return bool(np.all((low <= truth + 1e-9) & (truth - 1e-9 <= high)))


def widths() -> Iterator[Row]:
    released = quantile_widths.RELEASED
    for budget, users in quantile_widths.SETTINGS:
        one, several = (
            np.fromiter(quantile_widths.widths(budget, users, m, 12), float) for m in ("public", "sequential")
        )
        for name, ratios, most in (
            ("one round / 0.1.0's", one / released[budget, users, "public"], 1),
            ("sequential / 0.1.0's one round", several / released[budget, users, "public"], 0.5),
            ("sequential / 0.1.0's sequential", several / released[budget, users, "sequential"], 0.5),
        ):
            # With so little signal, the first rounds of a search go to finding the quantile.
            short = (budget, users) == ("epsilon 1", 5000) and name == "sequential / 0.1.0's one round"
            title, note = f"width, {budget}, {users:,} users: {name}", f"at most {ratios.max():.2f}"
            yield Row(title, geometric_mean(ratios), most=most, note=note, known_short=short)


def measure() -> Iterator[Row]:
    for part in against_peers, skewed_medians, coverage:
        yield from part(np.random.default_rng(0))
    yield from widths()


def measure_time() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    numbers, categories = rng.beta(2, 5, 10_000_000), rng.integers(16, size=10_000_000)

    def seconds(study: fewbits.Study, values: Any, runs: int) -> float:
        spent = []
        for _ in range(runs):
            started = time.process_time()
            fewbits.run(study, values)
            spent.append(time.process_time() - started)
        return min(spent)

    budgets: list[dict[str, Any]] = [{"epsilon": 1.0}, {"epsilon": 4.0}, {"bits": 8}]
    for keys in budgets:
        base = seconds(fewbits.Study(domain=16, **keys), categories, 2)
        for model in "public", "sequential":
            study, name = fewbits.Study(task="density", range=(0, 1), model=model, **keys), f"{describe(keys)}, {model}"
            ours = seconds(study, numbers, 2)
            # A histogram of 16 categories in 8 bits has no work to do, and rounds must first sort out who speaks.
            title, short = f"10 million devices, {name}: / histogram", "bits" in keys or model == "sequential"
            yield Row(title, ours / base, most=4, note=f"{ours:.2f} s", known_short=short)
            yield Row(f"1,000 devices, {name}: milliseconds", 1000 * seconds(study, numbers[:1000], 5), most=100)
