"""`fewbits.run` for a survey: play it on a log of past values, period by period."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import tee
from typing import TYPE_CHECKING, Any

import numpy as np

from fewbits.inputs.logs import Active, Layout, Log, to_log
from fewbits.inputs.surveys import read_survey_files
from fewbits.lab.report.survey.history import History
from fewbits.lab.report.truth import SEEDED_NOTE, truth_notes
from fewbits.lab.survey.play import fitted, play_in_memory
from fewbits.lab.truth import with_truth
from fewbits.protocols.base.text import counted
from fewbits.protocols.population import Sample
from fewbits.protocols.result import RAW_MARK, ResultData
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.survey.alerts import Watcher
from fewbits.protocols.survey.history import HistoryData
from fewbits.protocols.survey.request import Survey
from fewbits.protocols.survey.resolved import resolve_survey
from fewbits.runtime.progress import Progress

if TYPE_CHECKING:
    from fewbits.lab.loopback import Network

_FAR_OFF = 2  # The factor between `users` and the log that is worth a note.


def run_survey(
    survey: Survey,
    values: Any,
    layout: Layout,
    seeds: tuple[int, int | None],
    network: "Network | None",
    progress: Progress | None,
) -> History:
    """`seeds` are the rota's key and the devices' seed. With no network it is played in memory."""
    survey, (key, noise_seed) = read_survey_files(survey), seeds
    log = to_log(survey, values, *layout)
    resolved = resolve_survey(survey.replace(users=survey.users or log.usual_devices), key)
    watcher, periods, alerts = Watcher(resolved.stretch), [], []
    seeded = (SEEDED_NOTE,) * (noise_seed is not None)
    flaws = {name: Counter[str]() for name in resolved.questions}
    if network:
        from fewbits.lab.loopback_survey import play_on_loopback

        played = zip(play_on_loopback(resolved, noise_seed, log, network, devices=log.devices), log, strict=True)
    else:
        ahead, behind = tee(log)
        played = zip(play_in_memory(resolved, noise_seed, ahead, devices=log.devices), behind, strict=True)
    for period, active in played:
        alerts += watcher.add(period)
        results = {
            name: result
            and _noted(_with_truth(result, resolved.questions[name], active, noise_seed, flaws[name]), seeded)
            for name, result in period.questions.items()
        }
        periods.append(replace(period, questions=results))
        if progress:
            progress(1, len(periods), len(log))
    terms = {name: getattr(survey, name) for name in ("name", "every", "budget", "per")}
    notes = (*log.notes, *_size_notes(survey, log), *_flaw_notes(flaws), *seeded)
    return History.of(HistoryData(**terms, periods=tuple(periods), alerts=tuple(alerts), notes=notes))


def _noted(result: ResultData, seeded: tuple[str, ...]) -> ResultData:
    """A result may be passed on without its history, so each says for itself what is not private."""
    groups: Any = result.groups and {name: _noted(group, seeded) for name, group in result.groups.items()}
    return replace(result, groups=groups, notes=truth_notes(result) + seeded + result.notes)


def _with_truth(
    result: ResultData, study: Resolved, active: Active, seed: int | None, flaws: Counter[str]
) -> ResultData:
    """That of all the period's active devices, and not only of those whose turn it was. Numbers are clipped.

    It adds to `flaws` how many numbers it saw, and how many of those were missing or clipped.
    """
    columns = {name: active.columns[name] for name in study.all_columns}
    if not isinstance(study.space, Numbers):
        values = fitted(study, columns, seed)
        return with_truth(result, Sample(study, columns, values, values))
    numbers = [columns[name].numbers() for name in study.columns]
    values = numbers[0] if len(numbers) == 1 else np.stack(numbers, axis=1)
    gaps: Any = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
    if gaps.any():
        values, columns = values[~gaps], {name: column[~gaps] for name, column in columns.items()}
    values, clipped = study.space.clip(values)
    flaws.update(seen=len(gaps), missing=len(gaps) - len(values), clipped=clipped)
    return with_truth(result, Sample(study, columns, values, values)) if len(values) else result


def _flaw_notes(flaws: Mapping[str, Counter[str]]) -> Iterator[str]:
    for question, counts in flaws.items():
        kinds = {"empty or no number": counts["missing"], "clipped to the range": counts["clipped"]}
        if found := " and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count):
            yield f"{question} had {counted(counts['seen'], 'value')}: {found}.{RAW_MARK}"


def _size_notes(survey: Survey, log: Log) -> list[str]:
    if survey.users is None or survey.users / _FAR_OFF <= log.usual_devices <= survey.users * _FAR_OFF:
        return []
    found = counted(log.usual_devices, "device")
    return [f"users is {survey.users:,}, but a period of the log has about {found}, so a plan will not match this run."]
