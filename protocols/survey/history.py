"""What a survey has found so far, as data. `fewbits.History` adds the ways to show it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from fewbits.protocols.base.durations import iso_date
from fewbits.protocols.base.errors import check_count
from fewbits.protocols.registry import find_task
from fewbits.protocols.result import Response, ResultData
from fewbits.protocols.survey.rota import Rota


@dataclass(frozen=True)
class Period:
    """One period that has ended. Dates are ISO 8601 in UTC, so they sort as text."""

    start: str
    end: str
    questions: Mapping[str, ResultData | None]
    """Each question that was asked in it. One that nobody answered is None."""
    response: Mapping[str, Response] = field(default_factory=dict)
    """What became of the devices that each question asked, also where none answered."""

    @classmethod
    def of(
        cls, rota: Rota, period: int, questions: Mapping[str, ResultData | None], response: Mapping[str, Response]
    ) -> Self:
        """It gives each result the period's dates."""
        start, end = iso_date(rota.start_of(period)), iso_date(rota.start_of(period + 1))
        times = {"opened": start, "ended": end, "seconds": float(rota.every)}
        dated = {name: result and result.with_groups(**times) for name, result in questions.items()}
        return cls(start, end, dated, response)

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "end": self.end,
            "questions": {name: result and result.to_dict() for name, result in self.questions.items()},
            "response": {name: asdict(response) for name, response in self.response.items()},
        }

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        questions = {name: result and ResultData.from_dict(result) for name, result in plain["questions"].items()}
        response = {name: Response(**counts) for name, counts in plain.get("response", {}).items()}
        return cls(plain["start"], plain["end"], questions, response)


@dataclass(frozen=True)
class Change:
    """One number that moved."""

    group: str | None
    """None for all devices."""
    label: str | None
    """Which of the question's numbers: a category, a quantile's level, a column. None where it has only one."""
    before: float
    after: float
    stderr: float
    """That of the difference."""


@dataclass(frozen=True)
class Alert:
    question: str
    start: str
    """That of the period at whose end it was raised."""
    text: str
    changes: tuple[Change, ...] = ()
    """What the text tells of, the surest first."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"changes": list(map(asdict, self.changes))}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        changes = tuple(Change(**change) for change in plain.get("changes", ()))
        return cls(plain["question"], plain["start"], plain["text"], changes)


@dataclass(frozen=True, repr=False, kw_only=True)
class HistoryData:
    """The periods that have ended, oldest first, and the alerts raised in them."""

    name: str
    every: str
    budget: float
    per: str
    periods: tuple[Period, ...]
    alerts: tuple[Alert, ...]
    notes: tuple[str, ...] = ()

    @property
    def questions(self) -> list[str]:
        """All that any period asked: those of the latest first, and then retired ones."""
        return list(dict.fromkeys(name for period in reversed(self.periods) for name in period.questions))

    def last(self, count: int | None) -> Self:
        """Only so many of the latest periods, and their alerts. None keeps all."""
        check_count("last", count)
        periods = self.periods[-count:] if count else self.periods
        starts = {period.start for period in periods}
        return replace(self, periods=periods, alerts=tuple(alert for alert in self.alerts if alert.start in starts))

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, numbers and text, ready for JSON."""
        return {
            **{key: getattr(self, key) for key in ("name", "every", "budget", "per")},
            "periods": [period.to_dict() for period in self.periods],
            "alerts": [alert.to_dict() for alert in self.alerts],
            "notes": list(self.notes),
        }

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        return cls(
            **{key: plain[key] for key in ("name", "every", "budget", "per")},
            periods=tuple(map(Period.from_dict, plain["periods"])),
            alerts=tuple(map(Alert.from_dict, plain["alerts"])),
            notes=tuple(plain.get("notes", ())),
        )


def definition(result: ResultData) -> tuple[Any, ...]:
    """Results that differ in this answer different questions, whatever their name. Epsilon and protocol may differ."""
    found = find_task(result.task).answer == "top"
    return result.task, result.columns, result.measured, result.q, None if found else list(result.labels or ())
