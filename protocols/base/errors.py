"""The exceptions, one for each source of a mistake, and helpers that check arguments."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """The user's mistake. The message says what was wrong, where, and what to do."""


class UnsuitedError(InputError):
    """A protocol cannot serve a study. The message is the reason, as in "it has no private form"."""


class ProtocolError(Exception):
    """A protocol asked for something that its model or the study's budgets forbid."""


class MalformedError(ValueError):
    """A channel, prompt or report that makes no sense, whoever built it."""


class StudyError(RuntimeError):
    """A study could not be finished, for a reason other than its input."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise MalformedError(complaint)


def check_count(name: str, count: object, least: int = 1) -> None:
    """An optional argument that is a whole number."""
    if count is not None and (not isinstance(count, Integral) or int(count) < least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {count!r}")


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not of type {type(value).__name__}")


def check_among(what: str, given: object, valid: Sequence[str]) -> None:
    if given not in valid:
        raise InputError(f"{what} cannot be {given!r}; did you mean {nearest(str(given), valid)!r}?")


def as_path(name: str, value: Any) -> Path:
    check_type(name, value, str | PathLike, "a path")
    return Path(value)


def nearest(name: str, valid: Iterable[str]) -> str:
    """The valid name that a typo most likely meant."""
    names = list(valid)
    folded = {each.casefold(): each for each in reversed(names)}
    return folded[get_close_matches(name.casefold(), list(folded), n=1, cutoff=0)[0]]


def brief(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
