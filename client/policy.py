"""What a device's owner allows. A device works out each cost from the channel, and does not trust the referee's."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

from fewbits.client.defaults import DEFAULT_BUDGET
from fewbits.protocols.base.columns import column_key, name_key
from fewbits.protocols.base.durations import parse_duration
from fewbits.protocols.base.errors import InputError, check_count, check_type
from fewbits.protocols.base.limits import MAX_BUDGET, MAX_EPSILON
from fewbits.protocols.channels.response import UNITS, budget_units


class RefusalError(Exception):
    """The policy forbids an answer. The reason never depends on a value."""


class BudgetError(RefusalError):
    """The answer would take a device past its budget."""


def column_set(names: str | Iterable[str]) -> frozenset[str]:
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in listed:
        check_type("public", name, str, "a column's name, or a list of names")
    return frozenset(listed)


class Charge(NamedTuple):
    bits: int
    loss: int | None
    """Epsilon in billionths, or None for an exact answer."""


@dataclass(frozen=True)
class Policy:
    budget: float = DEFAULT_BUDGET
    """The most epsilon that a device spends in any stretch of `per`, over all studies and referees."""
    max_bits: int | None = None
    """The most bits that a device sends in one study."""
    allow_exact: bool = False
    """Whether it also answers with no privacy at all. Such answers are outside the budget."""
    public: frozenset[str] = frozenset()
    """The columns whose values it will send in the clear, as a two-sample test asks of its `group`."""
    per: str | None = None
    """A length of time, such as 28d. With none, the budget is for life."""

    def __post_init__(self) -> None:
        check_type("budget", self.budget, Real, "a number")
        check_type("allow_exact", self.allow_exact, bool, "True or False")  # The text "false" would give consent.
        if not 0 <= self.budget <= MAX_BUDGET:
            raise InputError(f"the budget must be a number from 0 to {MAX_BUDGET:,.0f}, not {self.budget!r}")
        check_count("max-bits", self.max_bits)
        _ = self.per_seconds

    @cached_property
    def per_seconds(self) -> float:
        return math.inf if self.per is None else parse_duration("per", self.per)

    @property
    def terms(self) -> str:
        return f"budget of {self.budget:g} in any {self.per}" if self.per else f"lifetime budget of {self.budget:g}"

    def allowance(self, cost: Charge) -> int | None:
        """The most loss that a device may have spent and still pay this. None for an exact answer, which is free."""
        if self.max_bits is not None and cost.bits > self.max_bits:
            raise RefusalError(f"it asks for {cost.bits} bits, and this device sends at most {self.max_bits}")
        if cost.loss is None:
            if not self.allow_exact:
                raise RefusalError("it asks for an exact answer, with no privacy; --allow-exact permits that")
            return None
        if cost.loss > MAX_EPSILON * UNITS:
            raise RefusalError(f"it asks for epsilon {cost.loss / UNITS:g}, above the limit of {MAX_EPSILON:g}")
        return budget_units(self.budget) - cost.loss

    def check_public(self, column: str, held: Mapping[str, object]) -> None:
        """Names ignore case, yet `x` and `X` may both be held. So a public name must lead to the very column asked."""
        permitted = {(name_key(name), column_key(held, name)) for name in self.public}
        if column and (name_key(column), column_key(held, column)) not in permitted:
            raise RefusalError(f"it asks for the column {column!r} in the clear; --public permits that")

    def exhausted(self, cost: Charge) -> RefusalError:
        bits = "" if self.max_bits is None else f", or the study past {self.max_bits} bits"
        what = "an exact answer" if cost.loss is None else f"epsilon {cost.loss / UNITS:.4g}"
        kind = RefusalError if cost.loss is None else BudgetError
        return kind(f"{what} would take this device past its {self.terms}{bits}")
