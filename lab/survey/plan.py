"""`fewbits.plan` for a survey: its rota, and how far each question's answer will be off.

A margin is the half-width of an interval. It is read from trials of the question itself, through the engine, so it
follows whatever the protocol does and is in the answer's own units.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewbits.inputs.logs import Layout, held_columns, to_log
from fewbits.inputs.surveys import read_survey_files
from fewbits.lab.memory import run_in_memory
from fewbits.lab.report.survey.plan import QuestionPlan, SurveyPlan
from fewbits.lab.report.survey.statement import Statement
from fewbits.lab.survey.play import fitted, from_places
from fewbits.protocols.base.arrays import Array
from fewbits.protocols.base.columns import Column
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.choice import choose
from fewbits.protocols.combine.pool import pool
from fewbits.protocols.naming import are_shares
from fewbits.protocols.registry import find_task
from fewbits.protocols.result import ResultData
from fewbits.protocols.spaces.categories import Categories, Pairs, parts_of
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.study.resolved import Resolved
from fewbits.protocols.survey.request import Survey
from fewbits.protocols.survey.resolved import ResolvedSurvey, resolve_survey
from fewbits.referee.engine import Engine

_POOLED, _QUANTILE_BLOCKS, _LEAST_TRIALS = 28, 4, 2
_MOST_ANSWERS = 100_000  # In one trial. Beyond that, the protocol's own prediction gives the ratio.
_WORK = 2_000_000  # The values and categories that a question's trials may handle in all.
_FEW = 30

Margin = tuple[float, ...] | None
Draw = Callable[[int, np.random.Generator], Array]
"""So many fitted values."""


def plan_survey(survey: Survey, data: Any, layout: Layout) -> SurveyPlan:
    """Any `data` is a pilot. If it is a log, its last periods are taken, and it can supply `users`."""
    survey, pilot = read_survey_files(survey), None
    if data is None and any(layout):
        raise InputError("the id and time columns are those of a pilot; give the log as data, or remove them")
    if any(layout):
        log = to_log(survey, data, *layout)
        survey, pilot = survey.replace(users=survey.users or log.usual_devices), log.latest(_POOLED)
    elif data is not None:
        pilot = held_columns(survey, data)
    resolved = resolve_survey(survey)
    questions = {name: _question(resolved, name, pilot) for name in resolved.questions}
    notes = []
    if resolved.expected < _FEW:
        notes.append(
            f"A question gets about {resolved.expected:.2g} answers in a period, which say little. "
            "Pool the periods, lengthen every, or ask fewer questions."
        )
    terms = Statement.of(resolved)
    return SurveyPlan(
        **{key: getattr(terms, key) for key in ("name", "every", "budget", "per", "turns", "spends")},
        users=survey.users or 0,
        cycle=resolved.rota.cycle,
        pooled_periods=resolved.stretch,
        pilot=pilot is not None,
        questions=questions,
        notes=tuple(notes),
    )


def _question(survey: ResolvedSurvey, name: str, pilot: Mapping[str, Column] | None) -> QuestionPlan:
    study = survey.questions[name]
    draw = partial(_even, study) if pilot is None else partial(_resampled, fitted(study, pilot, 0))
    # A quantile's interval varies so much that one pooled trial would say little.
    quantile = "q" in find_task(study.task).keys
    trials = _trials(study, draw, _POOLED * (_QUANTILE_BLOCKS if quantile else 1))
    answers, example = survey.stretch * survey.expected, trials[0]
    block = min(survey.stretch, _POOLED, len(trials), max(round(answers), 1))
    pools = [pool(trials[stop - block : stop]) for stop in range(block, len(trials) + 1, block)]
    margin, worst = _margin(study, trials, study.users), None
    if pilot is None and example.cdf is None and not quantile and isinstance(study.space, Categories | Numbers):
        worst = _margin(study, _trials(study, partial(_two_values, study), _POOLED), study.users, largest=True)
    pooled = _margin(study, pools[:_POOLED], answers)
    ranks = [_in_rank(study, each) if quantile and pilot is None else None for each in (margin, pooled)]
    return QuestionPlan(
        task=study.task,
        protocol=example.protocol,
        epsilon=survey.epsilons[name],
        bits=example.bits,
        users=survey.expected,
        alpha=study.alpha,
        unit="share" if are_shares(example) or example.cdf is not None else "value",
        q=study.quantiles if example.q is not None else None,
        group=study.public_column,
        margin=margin,
        pooled_margin=pooled,
        rank_margin=ranks[0],
        pooled_rank_margin=ranks[1],
        worst_margin=max(worst[0], *margin) if worst and margin else None,
    )


def _trials(study: Resolved, draw: Draw, wanted: int) -> list[ResultData]:
    """As many as are wanted and quick. A large study is tried on fewer devices."""
    protocol, columns = choose(study), len(study.columns)
    users = min(study.users, _MOST_ANSWERS, max(_WORK // _LEAST_TRIALS // columns, 1))
    tried = replace(study, users=users, group=None, public_column=None)
    size = study.size if isinstance(study.space, Categories) else columns
    count = min(max(_WORK // (users * columns + size), _LEAST_TRIALS), wanted)
    rng = np.random.default_rng(0)
    return [run_in_memory(Engine(tried, protocol, seed), draw(users, rng), seed) for seed in range(count)]


def _margin(study: Resolved, results: list[ResultData], answers: float, largest: bool = False) -> Margin:
    """For so many answers, from results that may have fewer. None where they found nothing."""
    if not (widths := [width for result in results if (width := _half_widths(result, largest)) is not None]):
        return None
    protocol, sizes = choose(study), (max(round(answers), 1), results[0].users)
    wanted, tried = (protocol.predict(study.with_users(users)) for users in sizes)
    scale = wanted / tried if 0 < tried < math.inf else math.sqrt(sizes[1] / sizes[0])
    return tuple((scale * np.mean(widths, axis=0)).tolist())


def _in_rank(study: Resolved, margin: Margin) -> Margin:
    """For values that were spread evenly over the range."""
    low, high = study.bounds
    return margin and tuple(each / (high - low) for each in margin)


def _half_widths(result: ResultData, largest: bool) -> Array | None:
    """One for each quantile, and otherwise one for the answer. Shares count in proportion to their size."""
    low, high = (result.low, result.high) if result.cdf is None else (result.cdf_low, result.cdf_high)
    if low is None or high is None or not np.size(low):
        return None
    widths: Array = (np.ravel(high) - np.ravel(low)) / 2
    if result.q is not None:
        return widths
    if largest or result.cdf is not None:
        return np.array([widths.max()])
    weights = np.ravel(np.asarray(result.estimate)).clip(0) + 1e-12 if are_shares(result) else None
    return np.array([np.average(widths, weights=weights)])


def _resampled(values: Array, count: int, rng: np.random.Generator) -> Array:
    return values[rng.integers(len(values), size=count)]


def _even(study: Resolved, count: int, rng: np.random.Generator) -> Array:
    """Values spread evenly over the categories or the range, as far as the family allows."""
    space = study.space
    if isinstance(space, Categories | Pairs):
        return from_places(space, [rng.integers(part.listed, size=count) for part in parts_of(space)])
    if not isinstance(space, Numbers):
        return space.synthetic(count, rng)
    if study.family == "bernoulli":
        return _two_values(study, count, rng)
    shape, (low, high) = count if space.columns == 1 else (count, space.columns), study.bounds
    return space.clip(
        rng.normal((low + high) / 2, study.sigma, shape) if study.sigma else rng.uniform(low, high, shape)
    )[0]


def _two_values(study: Resolved, count: int, rng: np.random.Generator) -> Array:
    """Half at each end, which gives a share or a mean its widest interval."""
    space = study.space
    if isinstance(space, Categories):
        return rng.choice([0, space.listed - 1], count)
    if study.sigma:
        return _even(study, count, rng)
    return study.numbers.clip(
        rng.choice(study.bounds, count if len(study.columns) == 1 else (count, len(study.columns)))
    )[0]
