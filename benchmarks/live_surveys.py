"""Surveys on a live referee: a year of real ledgers, and the referee's memory and file over 1,000 periods.

In the year, values change, devices come and go, and the referee restarts and is down for days. Visits fall at any time
of day, and often in its first or last second. One gateway's budget is the survey's, so a rota that asked too much would
meet refusals. The other's is far larger, so only the rota holds its devices back. Spending is read from the ledgers.
"""

import asyncio
import logging
import os
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import fewbits
from benchmarks.report import Row
from benchmarks.servers import Server, scratch, serving
from fewbits.client import ledger
from fewbits.client.spending import Rows
from fewbits.lab.loopback_survey import SetClock
from fewbits.protocols.channels.response import UNITS

DAY, BUDGET, PEOPLE = 86_400, 8, 600
PERIODS, SETTLED = 1000, 200
SYSTEMS = ["linux", "mac", "windows"]
QUESTIONS = {"os": {"domain": SYSTEMS}, "load": {"task": "mean", "range": [0, 1]}}


class Audit(NamedTuple):
    most: float
    """The most that a device spent in any stretch of `per`."""
    answered: int
    refused: int
    uncounted: int
    """Answers that were paid for, and are in no result."""


def survey(per_days: int, **keys: Any) -> fewbits.Survey:
    terms = {"every": "1d", "budget": BUDGET, "per": f"{per_days}d", "users": PEOPLE, "question": QUESTIONS}
    return fewbits.Survey(name="app", **terms | keys)


def people(rng: np.random.Generator, count: int) -> dict[str, Any]:
    return {"os": rng.choice(SYSTEMS, count), "load": rng.random(count)}


async def live_through(folder: Path, days: int, per_days: int, lone_devices: int, seed: int = 0) -> Audit:
    rng, clock = np.random.default_rng(seed), SetClock(midnight := 21_000 * DAY)
    activity = rng.random(2 * PEOPLE)
    budgets = [{"budget": BUDGET, "per": f"{per_days}d"}, {"budget": 1e6}]
    visitors = [0, *range(len(budgets) + lone_devices)]  # The first gateway comes twice a day, with other people.

    async def visit(party: int) -> None:
        state, terms = folder / f"party-{party}", budgets[party % 2]
        if party < len(budgets):  # A gateway. Its people are active on some days, and the last of them join late.
            known = activity[: round(len(activity) * (1 + day / days) / 2)]
            ids = rng.permutation(np.flatnonzero(rng.random(len(known)) < known))
            columns = people(rng, len(ids)) | {"id": ids}
            await fewbits.Fleet(hub.invite, state, columns, id_column="id", **terms).run(drain=True)
        elif rng.random() < 0.5:
            values = {name: column[0] for name, column in people(rng, 1).items()}
            await fewbits.Device(hub.invite, state, values, **terms).run(drain=True)

    with patch.object(ledger, "time", SimpleNamespace(time=clock)):
        async with AsyncExitStack() as stack:

            async def restart() -> Any:
                await stack.aclose()
                return await stack.enter_async_context(fewbits.serve(folder / "hub", "127.0.0.1:0", clock=clock))

            hub = await restart()
            await hub.referee.surveys.open(survey(per_days))
            for day in range(days):
                if day % 100 in (20, 21, 22):
                    await stack.aclose()
                    continue
                times = np.clip(rng.uniform(-0.5 * DAY, 1.5 * DAY, len(visitors)), 0, DAY - 0.01)
                for turn, place in enumerate(np.argsort(times).tolist()):
                    clock.now = midnight + day * DAY + times[place]
                    if (turn, day % 100) == (0, 23) or (turn, day % 15) == (1, 7):
                        hub = await restart()
                    await visit(visitors[place])
            async with fewbits.Analyst(hub.analyst) as analyst:
                await analyst.close_survey("app")
                history = await analyst.history("app")
    counted = sum(result.users for period in history.periods for result in period.questions.values() if result)
    refused = sum(response.refused for period in history.periods for response in period.response.values())
    charges = [each for path in folder.glob(f"party-*/{ledger.FILE}") for each in charges_by_device(path)]
    most = max(most_in_a_stretch(each, per_days * DAY) for each in charges)
    return Audit(most, counted, refused, sum(map(len, charges)) - counted)


def charges_by_device(path: Path) -> list[list[tuple[float, int]]]:
    charges = defaultdict(list)
    with closing(sqlite3.connect(path)) as db:
        for sent, loss, *payers in db.execute("SELECT sent, loss, first, stop, members FROM answers"):
            for device in Rows.stored(*payers).numbers().tolist():
                charges[device].append((sent, loss))
    return list(charges.values())


def most_in_a_stretch(charges: list[tuple[float, int]], seconds: float) -> float:
    return max(sum(loss for sent, loss in charges if first <= sent <= first + seconds) for first, _ in charges) / UNITS


def stored(state: Path) -> tuple[int, ...]:
    """The bytes of the state file, of its results and alerts, and of every table but theirs; and its studies."""
    with closing(sqlite3.connect(state / "referee.db")) as db:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        results = "SELECT sum(length(results) + length(alerts)) FROM periods"
        others = "SELECT sum(payload) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name != 'periods'"
        queries = size, results, others, "SELECT count(*) FROM studies"
        return tuple(db.execute(query).fetchone()[0] for query in queries)


async def run_periods(referee: Server) -> list[Row]:
    """Nine devices and a gateway of two stay connected, and another gateway visits once in each period."""
    rng, marks = np.random.default_rng(0), []
    lasting = fewbits.Fleet(referee.invite, referee.state / "lasting", people(rng, 11), connections=10, budget=1e6)
    visiting = fewbits.Fleet(referee.invite, referee.state / "visiting", people(rng, 20_000), budget=1e6)
    async with fewbits.Analyst(referee.analyst) as analyst, asyncio.TaskGroup() as group:
        await analyst.open(survey(7, users=20_000))
        connected, first = group.create_task(lasting.run()), time.time() // DAY * DAY
        for period in range(1, PERIODS + 1):
            os.utime(referee.state / "clock", (first + period * DAY,) * 2)
            await visiting.run(drain=True)
            if period in (SETTLED, PERIODS):
                await analyst.history("app", last=1)
                marks.append((referee.resident_kib(), referee.cpu_seconds(), *stored(referee.state)))
        connected.cancel()
    (memory, cpu, file, results, others, studies), before = np.subtract(marks[1], marks[0]), marks[0][0]
    periods, span, held = PERIODS - SETTLED, f"from period {SETTLED} to {PERIODS:,}", f"{before / 1024:.0f} MiB"
    return [
        # SQLite's cache fills as the file grows, until about period 800. A page of the file holds two periods.
        Row(f"the referee's memory, {span}, as a ratio", 1 + memory / before, most=1.05, note=held),
        Row(
            "its file's growth over that of the results",
            file / results,
            most=1.5,
            note=f"{file / periods:.0f} B a period",
        ),
        # Rows that are still kept differ a little in size from one moment to the next.
        Row("    growth of all other tables, on the same scale", others / results, most=0.01),
        Row("    further studies that it holds", studies, most=0),
        Row("its processor time for a period of two questions, in ms", 1000 * cpu / periods),
    ]


def measure() -> Iterator[Row]:
    logging.disable(logging.WARNING)
    with scratch() as folder:
        audit = asyncio.run(live_through(Path(folder), 365, 28, lone_devices=4))
    note = f"{audit.answered:,} answers"
    yield Row("the most epsilon in any 28 of 365 days, with a budget of 8", audit.most, most=BUDGET, note=note)
    yield Row("    refusals", audit.refused, most=0)
    yield Row("    answers that were paid for and not counted", audit.uncounted, least=0, most=0)
    with serving(sys.executable, "-m", "benchmarks.dated_referee") as referee:
        yield from asyncio.run(run_periods(referee))
