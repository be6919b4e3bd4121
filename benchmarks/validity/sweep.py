"""A whole sweep: its settings are drawn and screened, and its suspects followed up, on all cores."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from time import process_time

import numpy as np

from benchmarks.validity.settings import MOST_USERS, Setting, draw_setting, enrolled
from benchmarks.validity.stages import Effort, Screened, Suspect, Verdict, crash, follow_up, screen, suspects_of

_SCREENING, _FOLLOWING = 0, 1  # Each stage has its own stream of random numbers.
_USUAL_SCREENING, _USUAL_FOLLOWING = Effort(0.35, 200), Effort(8, 4096)


@dataclass(frozen=True)
class Sweep:
    seed: int = 0
    settings: int = 2000
    tasks: Sequence[str] = ()
    protocols: Sequence[str] = ()
    given: Sequence[Setting] = ()
    """Settings to run in place of random ones."""
    most_users: int = MOST_USERS
    screening: Effort = _USUAL_SCREENING
    following: Effort = _USUAL_FOLLOWING
    following_seconds: float = 0.2
    """For all follow-ups together, by setting. They always have time for ten."""
    probes: Sequence[str] = ()
    """The beginnings of the names of the probes to run; by default, all."""
    processes: int = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Findings:
    screened: list[Screened]
    verdicts: list[Verdict]
    passed_over: int
    """The weakest suspects, for which no time was left."""

    def with_outcome(self, outcome: str) -> list[Verdict]:
        """One for each setting and check, however many pools led to it."""
        found = (verdict for verdict in reversed(self.verdicts) if verdict.outcome == outcome)
        return list({(str(verdict.setting), verdict.suspect.check): verdict for verdict in found}.values())

    def flawed(self) -> dict[tuple[str, str], list[Setting]]:
        """By protocol and flaw."""
        settings = defaultdict(list)
        for found in self.screened:
            for flaw in found.flaws:
                settings[found.protocol, flaw].append(found.setting)
        return settings

    @property
    def failed(self) -> bool:
        return bool(self.flawed() or self.with_outcome("convicted"))

    def lines(self) -> Iterator[str]:
        for (protocol, flaw), settings in sorted(self.flawed().items()):
            yield f"FAILED {protocol}: {flaw} (in {len(settings)} settings)\n{_rerun(settings[0])}"
        for outcome, heading in (("convicted", "FAILED"), ("unsettled", "unsettled")):
            for suspect, _, setting, seen in sorted(self.with_outcome(outcome), key=lambda each: each.suspect[:3]):
                pool = f" (pooled over {suspect.regime})" if suspect.regime else ""
                yield f"{heading} {suspect.protocol}: {suspect.check}{pool}: {seen or 'it crashed'}\n{_rerun(setting)}"
        slowest = max(self.screened, key=lambda found: found.seconds)
        yield f"The slowest to screen was {slowest.protocol}, in {slowest.seconds:.1f} s\n{_rerun(slowest.setting)}"
        checks = sum(len(found.observed) for found in self.screened)
        counts = (f"{len(self.with_outcome(outcome))} {outcome}" for outcome in ("convicted", "unsettled", "cleared"))
        yield (
            f"{len(self.screened):,} settings of {len({found.protocol for found in self.screened})} protocols, "
            f"{checks:,} checks. Suspects: {', '.join(counts)}, {self.passed_over} not followed up."
        )


def run_sweep(sweep: Sweep) -> Findings:
    with _mapping(sweep.processes) as mapped:
        screened = list(mapped(partial(_screen, sweep), range(len(sweep.given) or sweep.settings)))
        suspects, verdicts = suspects_of(screened), []
        seconds = max(sweep.following_seconds * len(screened), 10 * sweep.following.seconds)
        for verdict, spent in mapped(partial(_follow_up, sweep, len(suspects)), enumerate(suspects)):
            verdicts.append(verdict)
            if (seconds := seconds - spent) < 0:
                break
    return Findings(screened, verdicts, len(suspects) - len(verdicts))


@contextmanager
def _mapping(processes: int) -> Iterator[Callable]:
    """One process means this one, where protocols that the caller registered are known."""
    if processes == 1:
        yield map
        return
    workers = ProcessPoolExecutor(processes, mp_context=get_context("spawn"))
    try:
        yield workers.map
    finally:
        workers.shutdown(cancel_futures=True)


def _screen(sweep: Sweep, number: int) -> Screened:
    rng = np.random.default_rng([sweep.seed, _SCREENING, number])
    if sweep.given:
        setting = sweep.given[number]
    else:
        protocols = enrolled(sweep.tasks, sweep.protocols)
        setting = draw_setting(protocols[number % len(protocols)], rng, sweep.most_users)
    return screen(setting, rng, sweep.screening, sweep.probes)


def _follow_up(sweep: Sweep, tests: int, numbered: tuple[int, Suspect]) -> tuple[Verdict, float]:
    started, (number, suspect) = process_time(), numbered
    try:
        verdict = follow_up(suspect, np.random.default_rng([sweep.seed, _FOLLOWING, number]), sweep.following, tests)
    except Exception as failure:
        verdict = Verdict(suspect._replace(check=crash(failure)), "convicted", suspect.members[0][0], None)
    return verdict, process_time() - started


def _rerun(setting: Setting) -> str:
    return f"    --setting {shlex.quote(str(setting))}"
