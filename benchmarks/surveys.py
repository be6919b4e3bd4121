"""Surveys: what the rota saves, whether intervals and plans hold, how often alerts are wrong, and the time of a log.

The survey is six questions a day within a budget of 8 in any 28 days. Devices come and go. Each keeps a level of its
own, about which its values move from day to day, so the answers of one device are not independent.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.special import ndtr, ndtri

import fewbits
from benchmarks.report import Row
from benchmarks.servers import scratch
from fewbits.inputs.logs import read_table
from fewbits.lab.survey.play import answer
from fewbits.protocols.base.arrays import Array
from fewbits.protocols.base.columns import Column
from fewbits.protocols.choice import choose
from fewbits.protocols.naming import by_group
from fewbits.protocols.result import ResultData
from fewbits.protocols.survey.alerts import MEMORY, Watcher
from fewbits.protocols.survey.history import Period
from fewbits.protocols.survey.resolved import ResolvedSurvey, resolve_survey

DAY, FIRST_DAY, STRETCH, DEVICES = 86_400, 20_454, 28, 50_000
QUESTIONS: dict[str, dict[str, Any]] = {
    "os": {"domain": 3, "group": "arm"},
    "crashed": {"domain": 2},
    "country": {"domain": 200},
    "load": {"task": "mean", "range": [0, 100], "group": "arm"},
    "startup": {"task": "quantile", "q": [0.5, 0.95], "range": [0, 8000]},
    "rating": {"task": "quantile", "range": [0, 10]},
}
_ZIPF = 1 / np.arange(1, 201)
SHARES = {"os": [0.15, 0.25, 0.6], "crashed": [0.98, 0.02], "country": _ZIPF / _ZIPF.sum()}
MOVED = {"os": 0, "crashed": 1, "country": 30, "load": 0, "startup": 0}
"""The entry that a shift moves. A median of whole ratings cannot move by a given amount."""


def survey(users: int | None = DEVICES, names: tuple[str, ...] = tuple(QUESTIONS)) -> fewbits.Survey:
    questions = {name: QUESTIONS[name] for name in names}
    return fewbits.Survey(name="app", every="1d", budget=8, per="28d", users=users, question=questions)


def values(name: str, ranks: Array, shift: float = 0) -> Array:
    """A question's values, for ranks from 0 to 1. `shift` moves one share, the mean or the median."""
    if name in SHARES:
        shares = np.array(SHARES[name])
        shares *= 1 - shift / (1 - shares[MOVED[name]])
        shares[MOVED[name]] = SHARES[name][MOVED[name]] + shift
        return np.minimum(shares.cumsum().searchsorted(ranks), len(shares) - 1)
    if name == "load":
        return 30 * ranks**2 + shift
    return np.round(800 * np.exp(0.6 * ndtri(ranks))) + shift if name == "startup" else np.round(10 * np.sqrt(ranks))


def day_of(levels: Array, activity: Array, rng: np.random.Generator) -> dict[str, Array]:
    """The rows of the devices that are active in one day."""
    ids = np.flatnonzero(rng.random(len(activity)) < activity)
    ranks = ndtr(0.8 * levels[:, ids] + 0.6 * rng.standard_normal((len(levels), len(ids))))
    return {"id": ids, "arm": ids % 3} | {name: values(name, own) for name, own in zip(QUESTIONS, ranks, strict=True)}


def days(count: int, devices: int, seed: int) -> Iterator[dict[str, Array]]:
    """So many devices a day, on average, of a quarter more in all."""
    rng, everyone = np.random.default_rng(seed), devices * 5 // 4
    levels, activity = rng.standard_normal((len(QUESTIONS), everyone)), rng.uniform(0.6, 1, everyone)
    for day in range(count):
        rows = day_of(levels, activity, rng)
        yield rows | {"time": (FIRST_DAY + day) * DAY + rng.integers(DAY, size=len(rows["id"]))}


def log_of(count: int, devices: int, seed: int) -> dict[str, Array]:
    parts = list(days(count, devices, seed))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def played(asked: fewbits.Survey, log: Any, seed: int) -> fewbits.History:
    return fewbits.run(asked, log, id_column="id", time_column="time", seed=seed)


def one_period(resolved: ResolvedSurvey, name: str, rng: np.random.Generator, shift: float = 0) -> ResultData | None:
    """Only the devices whose turn it is are drawn. Their number swings by a third, as over a week."""
    study = resolved.questions[name]
    if not (users := rng.poisson(resolved.expected * rng.uniform(2 / 3, 4 / 3))):
        return None
    columns = {
        name: Column(values(name, rng.random(users), shift)),
        "arm": Column(rng.choice(3, users, p=[0.6, 0.3, 0.1])),
    }
    return answer(study, choose(study), columns, *rng.integers(1, 2**63, size=2).tolist())


def saving(name: str, repeats: int, seed: int, alike: bool = False) -> float:
    """The devices that an even split of the budget needs, over those that the rota needs, for one squared error.

    The split is run on more devices, so that its estimate is seldom helped by being clipped. With `alike`, all six
    questions are like this one.
    """
    copies = {name + "'" * count: QUESTIONS[name] for count in range(len(QUESTIONS))}
    rng, more = np.random.default_rng(seed), 4
    resolved = resolve_survey(survey().replace(question=copies) if alike else survey())
    study = replace(resolved.questions[name], group=None, public_column=None)
    split = replace(study, epsilon=8 / len(QUESTIONS) / STRETCH, users=more * DEVICES, protocol="auto")
    truth = np.append(SHARES[name], 0) if name in SHARES else values(name, np.linspace(0, 1, 10**5)).mean()

    def squared_error(asked: Any, repeats: int) -> float:
        errors = []
        for seeds in rng.integers(1, 2**63, size=(repeats, 2)).tolist():
            result = answer(asked, choose(asked), {name: Column(values(name, rng.random(asked.users)))}, *seeds)
            errors.append(np.sum(((result.estimate if result.unbiased is None else result.unbiased) - truth) ** 2))
        return float(np.mean(errors))

    return more * squared_error(split, repeats) / squared_error(study, 4 * repeats)


def held(results: list[ResultData | None], groups: bool = False) -> float:
    """The share of intervals that hold the truth, for all devices or else for each group."""
    parts = [
        own for result in results if result for name, own in by_group(result).items() if (name is not None) == groups
    ]
    return float(
        np.mean([np.mean((own.low <= np.array(own.truth)) & (own.truth <= np.array(own.high))) for own in parts])
    )


def half_width(results: list[ResultData], place: int | None) -> float:
    """As a plan gives it: that of one quantile, or the average over the shares in proportion to their size."""
    widths = np.array([np.ravel(result.high) - np.ravel(result.low) for result in results]) / 2
    if place is not None:
        return float(widths[:, place].mean())
    return float(np.average(widths, weights=np.array([np.ravel(result.estimate) for result in results])))


def rank_half_widths(results: list[ResultData], ordered: Array) -> Array:
    """For each quantile, half the share of the values that its interval spans."""
    spans = [ordered.searchsorted(result.high) - ordered.searchsorted(result.low) for result in results]
    return np.mean(spans, axis=0) / len(ordered) / 2


def against_the_plan(
    devices: int, stretches: int, runs: int, names: tuple[str, ...] = tuple(QUESTIONS)
) -> Iterator[Row]:
    """The plan's pilot is one day of other devices. Each run plays the same log with another rota and other noise."""
    asked, log = survey(devices, names), log_of(stretches * STRETCH, devices, 1)
    plan = fewbits.plan(asked, data=next(days(1, devices, 2)))
    blind = fewbits.plan(asked)
    histories = [played(asked, log, seed) for seed in range(runs)]
    periods = [period for history in histories for period in history.periods]
    blocks = [periods[start : start + STRETCH] for start in range(0, len(periods), STRETCH)]
    pooled = [replace(histories[0], periods=tuple(block)).pooled().periods[0] for block in blocks]
    pooled_results = []
    for name in names:
        each, together = ([period.questions[name] for period in own] for own in (periods, pooled))
        yield Row(f"{name}: covered in a period", held(each), least=0.93, note=f"{len(each):,} periods")
        if "group" in QUESTIONS[name]:
            yield Row("    covered in a group", held(each, groups=True), least=0.93)
        planned = plan.questions[name]
        for what, margins, results in ("a period", planned.margin, each), ("pooled", planned.pooled_margin, together):
            ratios = [margin / half_width(results, None if name in SHARES else at) for at, margin in enumerate(margins)]
            yield Row(f"    margin, plan / run, {what}", max(ratios, key=lambda ratio: abs(ratio - 1)), 0.85, 1.15)
        if name == "startup":  # Whole ratings are ties, and their ranks move in leaps.
            ratios = blind.questions[name].rank_margin / rank_half_widths(each, np.sort(log[name]))
            worst = ratios[np.abs(ratios - 1).argmax()]
            yield Row("    margin in rank with no pilot, over the run's", worst, 0.85, 1.15, known_short=True)
        if QUESTIONS[name].get("task") == "quantile":  # Pooling cannot tell the true quantile from each period's.
            stretch = (log["time"] // DAY - FIRST_DAY) // STRETCH
            q = QUESTIONS[name].get("q", 0.5)
            truths = [np.quantile(log[name][stretch == at], q, method="inverted_cdf") for at in range(stretches)]
            together = [replace(result, truth=truth) for result, truth in zip(together, truths * runs, strict=True)]
        pooled_results += together
    # One question has too few stretches to judge by.
    yield Row("all questions: covered, pooled", held(pooled_results), least=0.93, note=f"{len(pooled)} stretches")
    yield Row("    covered in a group", held(pooled_results, groups=True), least=0.93)


def quiet_periods(resolved: ResolvedSurvey, count: int, rng: np.random.Generator) -> list[Period]:
    names = resolved.questions
    return [
        Period.of(resolved.rota, day, {name: one_period(resolved, name, rng) for name in names}, {})
        for day in range(count)
    ]


def false_alerts(resolved: ResolvedSurvey, periods: list[Period]) -> float:
    """The share of stretches that hold any alert."""
    watcher = Watcher(resolved.stretch)
    raised = np.array([bool(watcher.add(period)) for period in periods])
    return float(raised.reshape(-1, resolved.stretch).any(axis=1).mean())


def caught(
    resolved: ResolvedSurvey, quiet: list[Period], name: str, runs: int, rng: np.random.Generator
) -> float | None:
    """How often a shift of six standard errors is flagged within two periods, after one to five quiet weeks.

    None where the values have no room for such a shift.
    """
    results = [result for period in quiet if (result := period.questions[name])]
    shift = 6 * float(np.mean([np.ravel(result.stderr)[MOVED[name]] for result in results]))
    if shift > (1 - SHARES[name][MOVED[name]] if name in SHARES else 70 if name == "load" else 7000):
        return None
    flagged, others = 0, dict.fromkeys(resolved.questions)
    for _ in range(runs):
        stop = int(rng.integers(MEMORY, len(quiet)))
        watcher = Watcher(resolved.stretch, quiet[stop - int(rng.integers(7, 36)) : stop])
        after = (others | {name: one_period(resolved, name, rng, shift)} for _ in range(2))
        flagged += any(watcher.add(Period.of(resolved.rota, stop + day, asked, {})) for day, asked in enumerate(after))
    return flagged / runs


def alerts(devices: int, stretches: int, runs: int) -> Iterator[Row]:
    rng, resolved = np.random.default_rng(devices), resolve_survey(survey(devices))
    quiet = quiet_periods(resolved, stretches * STRETCH, rng)
    heading = f"{resolved.expected:.0f} answers a period: stretches with a false alert"
    yield Row(heading, false_alerts(resolved, quiet), most=0.05, note=f"of {stretches}")
    for name in MOVED:
        if (power := caught(resolved, quiet, name, runs, rng)) is not None:
            # A country is seen about once in a period, and is one of 200 that share the level.
            yield Row(f"    {name}: six standard errors flagged", power, least=0.9, known_short=name == "country")


def seldom_active(devices: int, count: int, seed: int) -> float:
    """The chance of being counted on an active day, for devices active one day in 30, over that for daily ones.

    Which kind a device is goes in the clear, as its group, so the run itself counts them.
    """
    rng, seldom = np.random.default_rng(seed), np.arange(31 * devices) >= devices
    days, ids = np.nonzero(rng.random((count, len(seldom)), np.float32) < np.where(seldom, 1 / 30, 1))
    log = {"id": ids, "time": (FIRST_DAY + days) * DAY, "os": ids % 3, "arm": seldom[ids]}
    results = [period.questions["os"] for period in played(survey(None, ("os",)), log, seed).periods]
    daily, rare = (sum(result.groups[kind].users for result in results) for kind in ("False", "True"))
    return rare / seldom[ids].sum() / (daily / (~seldom[ids]).sum())


def measure() -> Iterator[Row]:
    for name in ("os", "crashed", "country", "load"):
        # The countries and quantiles gain so much from one dear turn that os gets fewer answers than suits it.
        figure = saving(name, 100, 0)
        yield Row(f"{name}: devices of an even split / those of the rota", figure, least=50, known_short=name == "os")
    yield Row("six questions like os: the same", saving("os", 100, 0, alike=True), least=50)
    yield Row("a device active one day in 30 / a daily one: counted", seldom_active(5000, 365, 0), 0.98, 1.02)
    yield from against_the_plan(DEVICES, stretches=2, runs=20)
    for devices in DEVICES, 5000, 1000:
        yield from alerts(devices, stretches=40, runs=200)


def write_log(path: Path, parts: Iterator[Mapping[str, Array]], whole_days: bool) -> None:
    """With text for ids, times and categories, as a real log has."""
    writer, plain = None, pyarrow.csv.WriteOptions(quoting_style="none")
    for rows in parts:
        times = pa.array(rows["time"].astype("M8[s]").astype("M8[D]" if whole_days else "M8[s]"))
        ids = np.strings.add("device-", rows["id"].astype("U8"))
        table = pa.table({**rows, "id": ids, "time": times, "load": rows["load"].round(2)})
        writer = writer or pyarrow.csv.CSVWriter(path, table.schema, write_options=plain)
        writer.write_table(table)
    assert writer
    writer.close()


def measure_time(count: int = 365) -> Iterator[Row]:
    """In CPU seconds, since a file is read by several threads. The run's time includes its reading."""
    for whole_days in True, False:
        with scratch() as folder:
            write_log(path := Path(folder, "log.csv"), days(count, DEVICES, 0), whole_days)
            started = time.process_time()
            table = read_table(survey(), path, "id", "time")
            reading = time.process_time() - started
            fewbits.run(survey(), table, id_column="id", time_column="time")
            whole = time.process_time() - started
        name = f"a year's log of 50,000 devices, with {'dates' if whole_days else 'times'}: run / reading"
        yield Row(name, whole / reading, most=3, note=f"{whole:.1f} s against {reading:.1f} s")
