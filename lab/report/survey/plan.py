"""`fewbits.plan`'s answer for a survey: its data, and how it reads. docs/surveys.md describes the fields."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from fewbits.lab.report.layout import Facts, Parts, Printable, Row, Table
from fewbits.lab.report.survey.series import plus_or_minus
from fewbits.lab.report.survey.statement import times_words
from fewbits.protocols.base.durations import duration_words
from fewbits.protocols.base.text import counted
from fewbits.protocols.naming import quantile_words
from fewbits.protocols.registry import find_task


@dataclass(frozen=True)
class QuestionPlan:
    task: str
    protocol: str
    epsilon: float
    bits: int
    users: float
    """The answers expected in a period."""
    alpha: float
    unit: Literal["share", "value"]
    q: tuple[float, ...] | None
    group: str | None
    margin: tuple[float, ...] | None
    """Half the width of an interval in one period: one for each of `q`, or else one. None if nothing would be found."""
    pooled_margin: tuple[float, ...] | None
    rank_margin: tuple[float, ...] | None
    pooled_rank_margin: tuple[float, ...] | None
    """A quantile's two margins as shares of the devices, which depend far less on the values. Only without a pilot."""
    worst_margin: float | None
    """In one period, on the worst data. Only a histogram and a mean have one, and only without a pilot."""


@dataclass(frozen=True, repr=False, kw_only=True)
class SurveyPlan(Printable):
    name: str
    every: str
    budget: float
    per: str
    users: int
    turns: int
    cycle: int
    spends: float
    pooled_periods: int
    pilot: bool
    questions: Mapping[str, QuestionPlan]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = json.loads(json.dumps(asdict(self)))
        return plain

    def _parts(self) -> Parts:
        every, per = (duration_words(time, bare=True) for time in (self.every, self.per))
        questions = list(self.questions.values())
        asked = (
            f"{self.name}: {counted(len(questions), 'question')} every {every}, from {counted(self.users, 'device')}"
        )
        rota = (
            f"a device answers {times_words(self.turns)} in {self.cycle:,} periods, one question each time, "
            f"so a question gets about {_rounded(questions[0].users, 3)} answers in a period"
        )
        cost = (
            f"at most epsilon {self.spends:g} from a device in any {per}, of a budget of {self.budget:g}; "
            f"an answer is at most {counted(max(each.bits for each in questions), 'bit')}"
        )
        worst = any(each.worst_margin for each in questions)
        header = ["epsilon", "one period", *["at worst"] * worst, counted(self.pooled_periods, "period")]
        rows = [row for name, question in self.questions.items() for row in _rows(name, question, worst)]
        if self.pooled_periods == 1:
            header, rows = header[:-1], [Row(row.label, row.figures[:-1]) for row in rows]
        return [[("Plan", asked), ("Rota", rota), ("Cost", cost)], Table(Row("question", header), rows), self._notes()]

    def _notes(self) -> Facts:
        questions = self.questions.values()
        levels = " or ".join(dict.fromkeys(f"{100 * (1 - each.alpha):.10g}%" for each in questions))
        data = "data like the pilot's"
        if not self.pilot:
            data = "values spread evenly over the categories or the range. --data gives them for values like yours"
        words = f"Each is half of a {levels} interval, for {data}."
        if any(each.unit == "share" for each in questions):
            words += " Those of shares are in percentage points."
        if any(find_task(each.task).answer == "curve" for each in questions):
            words += " A density's is for the share below any value."
        facts = [("Margins", words)]
        if any(each.rank_margin for each in questions):
            ranks = (
                "In its own units, a quantile's margin can be many times smaller or larger on your values. "
                "In rank it changes far less: 5 points put a median between the 45th and 55th percentiles."
            )
            facts.append(("Ranks", ranks))
        if any(each.group for each in questions):
            facts.append(("Groups", "A group with a quarter of the devices has about twice the margin."))
        return facts + [("Note", note) for note in self.notes]


def _rows(name: str, question: QuestionPlan, worst: bool) -> list[Row]:
    def words(margin: float | None, share: bool = question.unit == "share") -> str:
        if margin is None:
            return "finds none"
        return plus_or_minus() + (f"{_rounded(100 * margin, 2)} pts" if share else _rounded(margin, 2))

    labels = [f"{name}, {quantile_words(q)}" for q in question.q] if question.q else [name]
    at_worst = [words(question.worst_margin) if question.worst_margin else ""] * worst
    rows = []
    for at, label in enumerate(labels):
        period, pooled = (words(each[at] if each else None) for each in (question.margin, question.pooled_margin))
        rows.append(Row(label, [f"{question.epsilon:.3g}", period, *at_worst, pooled]))
        if question.rank_margin and question.pooled_rank_margin:
            period, pooled = (words(each[at], True) for each in (question.rank_margin, question.pooled_rank_margin))
            rows.append(Row("  in rank", ["", period, *at_worst, pooled]))
    return rows


def _rounded(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):,.12g}"
