"""How surely some observations break a check's limit.

A check is a claim about the mean of independent observations. Where each is 0 or 1, its test is the exact binomial.
Otherwise it is Student's t-test, which is approximate, so a verdict needs `FEWEST` observations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, stdtr

FEWEST = 16


class Observation(NamedTuple):
    """The check holds if the mean of `measured` is at most that of `allowed`."""

    measured: float
    allowed: float


@dataclass(frozen=True)
class Evidence:
    count: int
    measured: float
    allowed: float
    pvalue: float
    """The chance of so large an excess if the check only just held."""
    exact: bool

    @classmethod
    def of(cls, observations: Sequence[Observation]) -> "Evidence":
        measured, allowed = np.array(observations, float).T
        count, excess = len(measured), measured - allowed
        exact = bool(((measured == 0) | (measured == 1)).all() and 0 < allowed[0] < 1 and not np.ptp(allowed))
        if exact:
            pvalue = bdtrc(int(measured.sum()) - 1, count, allowed[0])
        elif count > 1 and np.ptp(excess):
            pvalue = stdtr(count - 1, -excess.mean() / excess.std(ddof=1) * np.sqrt(count))
        else:
            pvalue = 0.5**count if excess[0] > 0 else 1  # With no spread, only the sign speaks.
        return cls(count, float(measured.mean()), float(allowed.mean()), float(pvalue), exact)

    def __str__(self) -> str:
        return f"{self.measured:.3g} where {self.allowed:.3g} is allowed, in {self.count} observations"

    def convicts(self, level: float) -> bool:
        return self.pvalue <= level and (self.exact or self.count >= FEWEST)
