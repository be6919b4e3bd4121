"""Heavy hitters that appear or vanish.

A result has no estimate for a string that it does not list. It has only a ceiling, `detectable`: a string with a larger
share would almost surely have been listed. So a string has moved if its share, where it is listed, is clearly above the
ceilings of the results that lack it. A search does lose a common string now and then, so that takes two such results.
"""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fewbits.protocols.result import ResultData

_ENOUGH_ABSENCES = 2


class Turnover(NamedTuple):
    label: str
    appeared: bool
    share: float
    stderr: float
    """These two are from the latest result that lists it."""
    ceiling: float
    absences: int

    @property
    def sure(self) -> bool:
        return self.absences >= _ENOUGH_ABSENCES


def turnover(results: Sequence[ResultData], level: float) -> list[Turnover]:
    """The strings that only the latest result lists, and those that the latest few lack. The largest come first."""
    found, later = [], set[str]()
    for age, result in enumerate(results[::-1]):
        for label, share, stderr in _listed(result):
            if label in later:
                continue
            later.add(label)
            lacking = results[-age:] if age else results[:-1]
            ceilings = sorted(each.detectable for each in lacking if each.detectable is not None)
            if not ceilings or any(label in (each.labels or ()) for each in lacking):
                continue
            ceiling = ceilings[:_ENOUGH_ABSENCES][-1]  # The lowest that enough results vouch for.
            if share + NormalDist().inv_cdf(level / len(result.labels or ())) * stderr > ceiling:
                found.append(Turnover(label, not age, share, stderr, ceiling, len(ceilings)))
    return sorted(found, key=lambda each: -each.share)


def _listed(result: ResultData) -> Iterator[tuple[str, float, float]]:
    shares, errors = (np.ravel(np.asarray(part, float)).tolist() for part in (result.estimate, result.stderr))
    return zip(map(str, result.labels or ()), shares, errors, strict=False)
