"""A survey as its user states it: the questions, how often they are asked, and what a device may spend on them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Never, Self

from fewbits.protocols.base.durations import parse_duration
from fewbits.protocols.base.errors import InputError, brief, nearest
from fewbits.protocols.base.limits import MAX_BUDGET, MAX_NAME, MAX_QUESTIONS, MIN_EPSILON
from fewbits.protocols.base.models import interactive
from fewbits.protocols.base.text import label_text
from fewbits.protocols.registry import find_task, protocols_of
from fewbits.protocols.study import checks
from fewbits.protocols.study.keys import KEYS
from fewbits.protocols.study.request import Study
from fewbits.protocols.survey.rota import MAX_CYCLE, cycle_for

SURVEY_KEYS = ("name", "every", "budget", "per", "users", "keep", "question")

_NEEDED = {
    "name": 'what to call it, as in name = "app"',
    "every": 'how often it asks, as in every = "1d"',
    "budget": "the most epsilon that it takes from one device in any stretch of `per`, as in budget = 8",
    "per": 'the stretch of time that `budget` is for, as in per = "28d"',
    "question": "at least one, each under a heading such as [question.os]",
}
_NOT_IN_A_QUESTION = {
    "users": "the rota decides how many devices answer it; give users once, above the questions",
    "duration": "it is open for a whole period, which `every` sets",
    "deadline": "it is open for a whole period, which `every` sets",
    "stop_early": "it is open for a whole period, and has one round",
}
_LONGEST = 36_500 * 86_400


@dataclass(frozen=True, init=False)
class Survey:
    """The same keys as a survey file. Anything wrong raises `InputError`.

    `question` (or `questions`) maps each question's name to its study keys, or to a `Study`.
    """

    name: str
    every: str
    budget: float
    per: str
    users: int | None
    """About how many devices are active in a period. `run` counts them if it is not given."""
    keep: str
    questions: Mapping[str, Mapping[str, Any]]
    """The study keys of each, checked. Those with no `epsilon` leave it to the rota."""

    def __init__(self, /, *unnamed: Never, **given: Any) -> None:
        if unnamed:
            raise InputError(f"Survey takes keywords, as in Survey(name='app', every='1d'), not {brief(unnamed[0])}")
        given = _known({key: value for key, value in given.items() if value is not None})
        every, per = _duration("every", given["every"]), _duration("per", given["per"])
        if cycle_for(parse_duration("per", per), parse_duration("every", every)) > MAX_CYCLE:
            raise InputError(f"per passes the limit of {MAX_CYCLE - 1:,} periods; shorten it, or lengthen every")
        vars(self).update(
            name=_name("name", given["name"]),
            every=every,
            budget=_budget(given["budget"]),
            per=per,
            users=checks.check_key("users", given["users"], object) if "users" in given else None,
            keep=_duration("keep", given["keep"]) if "keep" in given else f"{2 * int(per[:-1])}{per[-1]}",
            questions=_questions(given["question"]),
        )

    def given(self) -> dict[str, Any]:
        """The keys from which `Survey(**keys)` builds the same survey."""
        keys = {key: getattr(self, key) for key in SURVEY_KEYS[:-1] if getattr(self, key) is not None}
        return keys | {"question": {name: dict(question) for name, question in self.questions.items()}}

    def replace(self, **changes: Any) -> Self:
        """The survey with some keys changed, and checked again. None removes a key."""
        kept = self.given()
        if "questions" in changes:
            del kept["question"]
        return type(self)(**kept | changes)

    def study(self, question: str, epsilon: float = 1.0) -> Study:
        """One question as a study, at this epsilon unless it has its own."""
        return _as_study(self.questions[question], epsilon)

    def to_json(self) -> str:
        """The survey's files must have been read. `Survey(**json.loads(text))` is the inverse."""
        return json.dumps(self.given())

    def __hash__(self) -> int:
        return hash((self.name, self.every, self.budget, self.per))

    def __repr__(self) -> str:
        return f"Survey({', '.join(f'{key}={brief(value)}' for key, value in self.given().items())})"


def is_survey(keys: Mapping[str, Any]) -> bool:
    """Whether the keys of a file are meant for a survey, and not a study."""
    return not keys.keys().isdisjoint(("question", "questions", "every", "per", "budget"))


@contextmanager
def in_question(name: str) -> Iterator[None]:
    """Name the question in any complaint about it."""
    try:
        yield
    except InputError as failure:
        raise InputError(f"in the question {brief(name)}, {failure}") from None


def _known(given: dict[str, Any]) -> dict[str, Any]:
    if "questions" in given and "question" not in given:
        given["question"] = given.pop("questions")
    for key, value in given.items():
        if key in SURVEY_KEYS:
            continue
        if key in KEYS:
            raise InputError(f"{key} is a key of a question; move it under a heading such as [question.os]")
        if isinstance(value, Mapping) and nearest(key, [*SURVEY_KEYS, *KEYS]) != "question":
            raise InputError(f"unknown heading {brief(key)}; a question's heading is written [question.{key:.80}]")
        raise InputError(f"unknown key {brief(key)}; the nearest valid key is {nearest(key, SURVEY_KEYS)!r}")
    for key, meaning in _NEEDED.items():
        if key not in given:
            misplaced = isinstance(given.get("question"), Mapping) and [
                name for name, keys in given["question"].items() if isinstance(keys, Mapping) and key in keys
            ]
            hint = "; it goes above the first question" if misplaced else ""
            raise InputError(f"a survey needs {key}: {meaning}{hint}")
    return given


def _name(what: str, value: Any) -> str:
    try:
        return label_text(checks.title(value))
    except ValueError:
        wanted = f"one line of text, of at most {MAX_NAME} characters"
        raise InputError(f"{what} must be {wanted}, not {brief(value)}") from None


def _duration(key: str, value: Any) -> str:
    if parse_duration(key, value) > _LONGEST * (2 if key == "keep" else 1):
        raise InputError(f"{key} is {value.strip()}, which passes the limit of 100 years; shorten it")
    return "".join(value.split())


def _budget(value: Any) -> float:
    try:
        if MIN_EPSILON <= (budget := checks.real(value)) <= MAX_BUDGET:
            return budget
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(f"budget must be a number from {MIN_EPSILON:f} to {MAX_BUDGET:,.0f}, not {brief(value)}")


def _questions(given: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f"question must give each question's name and its keys, not {brief(given)}; "
            "in a file, put each under a heading with single brackets, such as [question.os]"
        )
    if len(given) > MAX_QUESTIONS:
        raise InputError(f"the survey has {len(given):,} questions, and the limit is {MAX_QUESTIONS}; remove some")
    questions = {}
    for written, keys in given.items():
        if (name := _name("a question's name", written)) in questions:
            raise InputError(f"two questions are named {brief(name)}; rename one")
        with in_question(name):
            questions[name] = _question(name, keys.given() if isinstance(keys, Study) else keys)
    return questions


def _question(name: str, written: Any) -> dict[str, Any]:
    if not isinstance(written, Mapping) or not all(isinstance(key, str) for key in written):
        raise InputError(f"expected study keys, not {brief(written)}; each question has a heading, as [question.os]")
    keys = {key: value for key, value in written.items() if value is not None}
    for key, value in keys.items():
        if key in _NOT_IN_A_QUESTION:
            raise InputError(f"the key {key!r} has no place: {_NOT_IN_A_QUESTION[key]}")
        if key in SURVEY_KEYS and key not in KEYS:
            raise InputError(f"the key {key!r} is for the whole survey; move it above the first question")
        if key not in KEYS and isinstance(value, Mapping):
            whole = json.dumps(f"{name}.{key}", ensure_ascii=False)
            raise InputError(f"unknown heading {brief(key)}; a name with a dot needs quotes: [question.{whole:.200}]")
    study = _as_study(keys if "dimension" in keys else {"column": name} | keys, 1.0)
    task = find_task(study.task)
    if task.null or task.answer == "samples":
        raise InputError(f"task is {study.task}, but a survey follows estimates; use a histogram, mean or quantile")
    if study.model and interactive(study.model):
        raise InputError(f"model is {study.model}, but a device answers a survey in one round; remove model")
    if study.protocol != "auto":
        named = [protocol for protocol in protocols_of(study.task) if protocol.name == study.protocol]
        if named and named[0].baseline:
            raise InputError(f"protocol is {study.protocol}, which sends values in the clear; remove protocol")
    return {key: value for key, value in study.given().items() if key != "epsilon" or key in keys}


def _as_study(keys: Mapping[str, Any], epsilon: float) -> Study:
    """A given channel has an epsilon of its own."""
    return Study(**({} if "channel" in keys else {"epsilon": epsilon}) | dict(keys))
