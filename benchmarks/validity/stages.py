"""The sweep's two stages.

Screening runs every setting a few times, as often as its cost allows. It decides nothing: it only names suspects,
which are checks that look broken in one setting, or in the pool of one protocol's settings in one regime.

A follow-up then runs a suspect afresh, in batches that double, until it is convicted, cleared or out of time. Its runs
are independent of those that raised the suspicion, so only the follow-ups count as tests, however many checks were
screened. They share `FALSE_ALARMS` equally, and each shares its part among its looks.
"""

import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, zip_longest
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.validity.answers import flaws
from benchmarks.validity.data import OutOfReachError
from benchmarks.validity.evidence import Evidence, Observation
from benchmarks.validity.probes import ANSWERS, Probe, probes_of
from benchmarks.validity.settings import Setting
from benchmarks.validity.trial import Trial
from fewbits import Result
from fewbits.protocols.base.errors import InputError

FALSE_ALARMS = 0.01
"""The chance that a whole sweep convicts anything, if every check holds."""
LOOKS = tuple(4 * 2**look for look in range(11))
_SUSPICION = 0.3  # A false suspect costs only time, and one that is missed is never seen again.
_UNSETTLED = 0.05
_POOL_MEMBERS, _POOLED_EACH = 6, 50


class Effort(NamedTuple):
    """How long to repeat a probe: until either runs out. With infinite seconds, a sweep repeats exactly."""

    seconds: float
    repeats: int


@dataclass
class Screened:
    setting: Setting
    protocol: str = ""
    observed: dict[tuple[str, str], list[Observation]] = field(default_factory=lambda: defaultdict(list))
    """By probe and check."""
    flaws: list[str] = field(default_factory=list)
    seconds: float = 0


class Suspect(NamedTuple):
    protocol: str
    probe: str
    check: str
    pvalue: float
    members: tuple[tuple[Setting, float], ...]
    """Each setting, with the scale that makes its observations like the others'."""
    regime: str | None = None


class Verdict(NamedTuple):
    suspect: Suspect
    outcome: Literal["convicted", "cleared", "unsettled"]
    setting: Setting
    """The member that did worst."""
    evidence: Evidence | None
    """From that member alone."""


def screen(setting: Setting, rng: np.random.Generator, effort: Effort, wanted: Sequence[str] = ()) -> Screened:
    """Half of the time goes to the study's own answers, and the rest to as many other probes as it allows.

    If any are `wanted`, only probes whose names begin so are run.
    """
    found, started = Screened(setting, setting.study["task"]), time.process_time()
    try:
        trial = Trial(setting)
        found.protocol += f" {trial.protocol().name}"
        found.flaws += flaws(trial, _first_result(trial, rng))
        probes = probes_of(trial, wanted)
        others = [str(name) for name in rng.permutation([name for name in probes if name != ANSWERS])]
        deadline = time.process_time() + effort.seconds
        for name in [ANSWERS] * (ANSWERS in probes) + others:
            share = 1 / 2 if name == ANSWERS else 1 / 2 / min(len(others), 4)
            for observations in _repeated(probes[name], rng, Effort(share * effort.seconds, effort.repeats)):
                for check, observation in observations:
                    found.observed[name, check].append(observation)
            if name != ANSWERS and time.process_time() > deadline:
                break
    except Exception as failure:
        found.flaws.append(crash(failure))
    found.seconds = time.process_time() - started
    return found


def crash(failure: Exception) -> str:
    place = traceback.extract_tb(failure.__traceback__)[-1]
    return f"{type(failure).__name__} in {place.name}, line {place.lineno}: {failure!s:.150}"


def _first_result(trial: Trial, rng: np.random.Generator) -> Result:
    """A run may be refused by chance, as where one group has no value. Refusing them all is a flaw."""
    for _ in range(10):
        with suppress(InputError):
            return trial.run(rng)
    return trial.run(rng)


def _repeated(probe: Probe, rng: np.random.Generator, effort: Effort) -> Iterator[list[tuple[str, Observation]]]:
    deadline = None
    for _ in range(effort.repeats):
        yield _observed(probe, rng)
        deadline = deadline or time.process_time() + effort.seconds  # The first repeat also pays for any plan.
        if time.process_time() > deadline:
            return


def _observed(probe: Probe, rng: np.random.Generator) -> list[tuple[str, Observation]]:
    with suppress(InputError, OutOfReachError):  # A refusal is no wrong answer.
        return list(probe(rng))
    return []


def suspects_of(screened: Sequence[Screened]) -> list[Suspect]:
    """The likeliest first, but in turns by protocol and check, so that one common fault cannot crowd out the rest."""
    kinds, pools = defaultdict(list), defaultdict(list)
    for found in screened:
        for (probe, check), observations in found.observed.items():
            evidence = Evidence.of(observations)
            if evidence.pvalue <= _SUSPICION:
                alone = Suspect(found.protocol, probe, check, evidence.pvalue, ((found.setting, 1.0),))
                kinds[found.protocol, check].append(alone)
            for regime in found.setting.regimes():
                pools[found.protocol, probe, check, regime].append((found.setting, observations, evidence))
    seen = set()
    for (protocol, probe, check, regime), pool in pools.items():
        if len(pool) > 1 and (pooled := _pooled(check, pool)):
            pvalue, members = pooled
            if (key := (check, *(str(setting) for setting, _ in members))) not in seen:
                seen.add(key)
                kinds[protocol, check].append(Suspect(protocol, probe, check, pvalue, members, regime))
    turns = zip_longest(*(sorted(kind, key=lambda suspect: suspect.pvalue) for kind in kinds.values()))
    return [suspect for turn in turns for suspect in sorted(filter(None, turn), key=lambda suspect: suspect.pvalue)]


def _pooled(
    check: str, pool: list[tuple[Setting, list[Observation], Evidence]]
) -> tuple[float, tuple[tuple[Setting, float], ...]] | None:
    """If the pool looks broken, its p-value and its worst members."""
    is_rate = check.startswith(("coverage", "level", "power"))
    scales = [1.0 if is_rate else float(np.abs(observations).mean()) or 1.0 for _, observations, _ in pool]
    scaled = [np.array(member[1][:_POOLED_EACH]) / scale for member, scale in zip(pool, scales, strict=True)]
    if (pvalue := Evidence.of(np.concatenate(scaled)).pvalue) > _SUSPICION:
        return None
    ranked = sorted(zip(pool, scales, strict=True), key=lambda member: member[0][2].pvalue)
    worst = [(setting, scale) for (setting, _, evidence), scale in ranked if evidence.measured > evidence.allowed]
    return (pvalue, tuple(worst[:_POOL_MEMBERS])) if worst else None


def follow_up(suspect: Suspect, rng: np.random.Generator, effort: Effort, tests: int) -> Verdict:
    """`tests` is the number of follow-ups in the sweep. Each run of a pool is of a member picked at random."""
    probes = [probes_of(Trial(setting), [suspect.probe])[suspect.probe] for setting, _ in suspect.members]
    observed: list[list[Observation]] = [[] for _ in probes]
    deadline, looks, outcome = time.process_time() + effort.seconds, iter(LOOKS), "unsettled"
    look = next(looks)
    for repeat in count(1):
        member = rng.integers(len(probes))
        observed[member] += [seen for check, seen in _observed(probes[member], rng) if check == suspect.check]
        last = repeat >= min(effort.repeats, LOOKS[-1]) or time.process_time() > deadline
        if repeat < look and not last:
            continue
        scaled = [np.divide(own, scale) for own, (_, scale) in zip(observed, suspect.members, strict=True) if own]
        evidence = Evidence.of(np.concatenate(scaled)) if scaled else None
        if evidence and evidence.convicts(FALSE_ALARMS / tests / len(LOOKS)):
            outcome = "convicted"
        elif _is_cleared(evidence, repeat, last):
            outcome = "cleared"
        if last or outcome != "unsettled":
            break
        look = next(looks)
    alone = [(Evidence.of(own), setting) for own, (setting, _) in zip(observed, suspect.members, strict=True) if own]
    evidence, setting = min(alone, key=lambda each: each[0].pvalue, default=(None, suspect.members[0][0]))
    return Verdict(suspect, outcome, setting, evidence)


def _is_cleared(evidence: Evidence | None, repeats: int, last: bool) -> bool:
    """Whether more runs are unlikely to convict. A rate needs some dozens before a lack of misses says anything."""
    if evidence is None:
        return last or repeats >= 16
    if last:
        return evidence.pvalue > _UNSETTLED
    if evidence.count < (128 if evidence.exact else 32):
        return evidence.pvalue > 0.95 and (not evidence.exact or evidence.count >= 32)
    return evidence.measured <= evidence.allowed or (evidence.count >= 1024 and evidence.pvalue > 0.2)
