"""Studies run at their planned size: errors against the goal, and power against 0.8.

An error in a listed setting is the largest over several populations. The plan's margin was chosen on these.
So every task also has settings drawn at random, as `make bench-validity` draws them, to which nothing was tuned.
Those get a pilot wherever the plan depends on the data. A few runs of each find the worst, and fresh runs measure it.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle, islice
from statistics import fmean, median
from typing import Any

import numpy as np
from scipy.special import gammaincinv

import fewbits
from benchmarks.report import Row
from benchmarks.samples import describe, draw, population, run_seeded, total_variation, zipf
from benchmarks.validity.data import OutOfReachError
from benchmarks.validity.probes import OVER_PLAN, probes_of
from benchmarks.validity.settings import draw_setting, enrolled
from benchmarks.validity.trial import Trial
from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.protocol import Protocol

Keys = dict[str, Any]
Sampler = Callable[[int, np.random.Generator], Any]

HISTOGRAMS: list[tuple[Keys, float]] = [
    ({"domain": 3, "epsilon": 0.7}, 0.05),
    ({"domain": 5, "bits": 1}, 0.06),
    ({"domain": 12, "epsilon": 1.5}, 0.15),
    ({"domain": 40, "epsilon": 5}, 0.2),
    ({"domain": 70, "bits": 3}, 0.1),
    ({"domain": 150, "epsilon": 3, "bits": 2}, 0.25),
    ({"domain": 200, "bits": 4, "model": "sequential"}, 0.12),
    ({"domain": 300, "protocol": "central"}, 0.2),
    ({"domain": 700, "epsilon": 4}, 0.1),
    ({"domain": 3000, "bits": 7}, 0.3),
]
PILOTS: list[tuple[Keys, float]] = [
    ({"epsilon": 2}, 0.15),
    ({"bits": 3}, 0.08),
    ({"bits": 3, "model": "sequential"}, 0.08),
]
MEANS: list[tuple[Keys, float]] = [
    ({"range": (0, 10), "epsilon": 1.3}, 0.2),
    ({"range": (0, 10), "bits": 2}, 0.15),
    ({"range": (0, 10), "epsilon": 4}, 0.15),
    ({"range": (0, 10), "dimension": 12, "bits": 3}, 0.8),
    ({"family": "bernoulli", "dimension": 20, "epsilon": 2}, 0.3),
    ({"family": "ball", "dimension": 24, "epsilon": 3}, 0.15),
    ({"sigma": 2, "range": (-50, 50), "bits": 1}, 0.15),
    ({"sigma": 2, "range": (-50, 50), "epsilon": 1.5, "model": "sequential"}, 0.1),
    ({"sigma": 1, "range": (-1, 1), "dimension": 10, "bits": 2}, 0.2),
    ({"sigma": 1, "range": (-20, 20), "dimension": 6, "bits": 3}, 0.2),
]
TESTS: list[tuple[Keys, float]] = [
    ({"task": "identity-test", "domain": 90, "bits": 2}, 0.3),
    ({"task": "identity-test", "domain": 50, "epsilon": 1.5, "model": "private"}, 0.35),
    ({"task": "identity-test", "domain": 400, "protocol": "central"}, 0.2),
    ({"task": "two-sample-test", "domain": 30, "epsilon": 2}, 0.3),
    ({"task": "independence-test", "domain": (6, 10), "bits": 3}, 0.25),
    ({"task": "independence-test", "domain": (8, 6), "epsilon": 1.2}, 0.45),
    ({"task": "mean-test", "sigma": 1, "dimension": 14, "bits": 2}, 0.4),
]
# The plan is for the worst margins, and these are even, so it asks for too many users.
KNOWN_SHORT: list[tuple[Keys, float]] = [({"task": "independence-test", "domain": (4, 4), "bits": 1}, 0.3)]
_TRIALS = 300
_DRAWN, _MOST_DRAWN_USERS, _SUSPECTS = 20, 10_000, 2
_SCREENING_RUNS, _FRESH_RUNS = 8, 100


def shapes(size: int) -> list[Floats]:
    """Uniform and Zipf shares, and the harder ones whose spread is near their noise."""
    ranks = (np.arange(size) + 0.5) / size
    weights = [np.ones(size), zipf(size), ranks, ranks + 0.5, gammaincinv(1, ranks), gammaincinv(4, ranks), ranks > 0.5]
    return [np.random.default_rng(0).permutation(weight / weight.sum()) for weight in weights]


def histogram_error(study: fewbits.Study, shares: Floats, users: int, rng: np.random.Generator) -> float:
    results = (run_seeded(study, draw(shares, users, rng), rng) for _ in range(max(1500 // len(shares), 2)))
    return fmean(total_variation(result.estimate, shares) for result in results)


def numbers(study: fewbits.Study, place: float) -> tuple[Floats, Sampler]:
    """A mean at this place in the range, and the most spread population that has it."""
    size = study.dimension or 1
    if study.family == "ball":

        def on_sphere(users: int, rng: np.random.Generator) -> Any:
            normal = rng.standard_normal((users, size))
            return normal / np.linalg.norm(normal, axis=1, keepdims=True)

        return np.zeros(size), on_sphere
    low, high = study.range or (0, 1)
    mean = np.full(size, low + place * (high - low))
    if study.sigma:
        return mean, lambda users, rng: rng.normal(mean, study.sigma or 1, (users, size))
    return mean, lambda users, rng: np.where(rng.random((users, size)) < place, float(high), float(low))


def mean_error(study: fewbits.Study, place: float, users: int, rng: np.random.Generator) -> float:
    mean, sample = numbers(study, place)
    results = (run_seeded(study, sample(users, rng), rng) for _ in range(max(800 // len(mean), 100)))
    return math.sqrt(fmean(np.square(result.estimate - mean).sum() for result in results))


def alternative(study: fewbits.Study, distance: float, users: int, rng: np.random.Generator) -> Any:
    """Data at this distance from the null, spread evenly over all categories or entries, which is hardest."""
    if study.task == "mean-test":
        size = study.dimension or 1
        return rng.normal(rng.choice([-1, 1], size) * distance / math.sqrt(size), 1, (users, size))

    def signs(size: int) -> Floats:
        return rng.permutation(np.resize([1.0, -1.0], size))

    if study.task == "independence-test":
        tilt = np.outer(*map(signs, study.domain)).ravel()
        first, second = np.divmod(draw((1 + 2 * distance * tilt) / len(tilt), users, rng), study.domain[1])
        return {"first": first, "second": second}
    values = draw((1 + 2 * distance * signs(study.domain)) / study.domain, users, rng)
    if study.task == "identity-test":
        return values
    group = np.arange(users) % 2
    return {"value": np.where(group, values, rng.integers(study.domain, size=users)), "group": group}


def histograms(rng: np.random.Generator) -> Iterator[Row]:
    for keys, goal in HISTOGRAMS:
        plan = fewbits.plan(study := fewbits.Study(**keys), accuracy=goal)
        errors = [histogram_error(study, shares, plan.users, rng) / goal for shares in shapes(keys["domain"])]
        note = f"{plan.protocol}, {plan.users:,} users; uniform {errors[0]:.2f}, Zipf {errors[1]:.2f}"
        yield Row(f"TV / goal: {describe(keys)}", max(errors), 0.8, 1.05, note)


def pilots(rng: np.random.Generator) -> Iterator[Row]:
    for name in "flights_dest", "zipf":
        shares = population(name)
        for keys, goal in PILOTS:
            study = fewbits.Study(domain=len(shares), **keys)
            plan = fewbits.plan(study, accuracy=goal, data=draw(shares, 20_000, rng))
            error = histogram_error(study, shares, plan.users, rng) / goal
            yield Row(f"TV / goal, from a pilot: {name}, {describe(keys)}", error, note=f"{plan.users:,} users")


def means(rng: np.random.Generator) -> Iterator[Row]:
    for keys, goal in MEANS:
        plan = fewbits.plan(study := fewbits.Study(task="mean", **keys), accuracy=goal)
        error = max(mean_error(study, place, plan.users, rng) for place in (0.5, 0.9)) / goal
        yield Row(f"error / goal: {describe(keys)}", error, 0.8, 1.05, f"{plan.protocol}, {plan.users:,} users")


def tests(rng: np.random.Generator) -> Iterator[Row]:
    for keys, goal in TESTS + KNOWN_SHORT:
        plan = fewbits.plan(study := fewbits.Study(**keys), distance=goal)
        results = (run_seeded(study, alternative(study, goal, plan.users, rng), rng) for _ in range(_TRIALS))
        power = fmean(bool(result.reject) for result in results)
        note = f"{plan.protocol}, {plan.users:,} users"
        yield Row(f"power: {describe(keys)}", power, 0.75, 0.92, note, known_short=(keys, goal) in KNOWN_SHORT)


def drawn_trials(protocols: list[Protocol], rng: np.random.Generator) -> Iterator[tuple[Trial, float]]:
    """Endless settings, of each protocol in turn, that meet what a plan supposes. Each has a rough shortfall."""
    for protocol in cycle(protocols):
        trial = Trial(draw_setting(protocol, rng, _MOST_DRAWN_USERS))
        with suppress(fewbits.InputError, OutOfReachError):  # So few users promise nothing, or more than data can show.
            if "plan" in probes_of(trial) and trial.promised:
                yield trial, shortfall(trial, _SCREENING_RUNS, rng)


def shortfall(trial: Trial, runs: int, rng: np.random.Generator) -> float:
    """The error over the promised one or, for a test, the share of runs that miss 1.1 times the promised distance."""
    if loss := trial.task.loss:
        return fmean(trial.loss(rng) for _ in range(runs)) ** (1 / loss.order) / trial.promised
    return fmean(not trial.run(rng, OVER_PLAN * trial.promised).reject for _ in range(runs))


def drawn_rows(task: str, rng: np.random.Generator) -> Iterator[Row]:
    protocols = enrolled([task])
    screened, suspects = dict(islice(drawn_trials(protocols, rng), max(_DRAWN, 3 * len(protocols)))), {}
    for trial in sorted(screened, key=screened.get, reverse=True):
        with suppress(OutOfReachError):
            if len(suspects) < _SUSPECTS:
                suspects[trial] = shortfall(trial, _FRESH_RUNS, rng)
    worst, usual = max(suspects, key=suspects.get), median(screened.values())
    if worst.task.loss:
        yield Row(f"drawn {task}: worst error over goal", suspects[worst], most=OVER_PLAN, note=str(worst.setting))
        yield Row(f"drawn {task}: median error over goal", usual)
    else:  # The bound allows for chance, since 100 runs err by 0.04.
        yield Row(f"drawn {task}: least power at 1.1x the goal", 1 - suspects[worst], 0.75, note=str(worst.setting))


def drawn(rng: np.random.Generator) -> Iterator[Row]:
    """Each task has its own stream, so that a change to one leaves the others' settings alone."""
    tasks = list(dict.fromkeys(protocol.task for protocol in enrolled()))
    for task, own in zip(tasks, rng.spawn(len(tasks)), strict=True):
        yield from drawn_rows(task, own)


def measure() -> Iterator[Row]:
    for part in histograms, pilots, means, tests, drawn:
        yield from part(np.random.default_rng(0))


def measure_time() -> Iterator[Row]:
    started = time.process_time()
    fewbits.plan(fewbits.Study(domain=2**20, bits=16), accuracy=0.3)
    yield Row("CPU seconds to plan for 2^20 categories", time.process_time() - started, most=2)
