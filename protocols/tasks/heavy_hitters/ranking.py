"""Allow for a string's place in the list, which the same messages decided that measure it.

Of r strings with equal shares, the one that comes first is the luckiest of r, and a plain interval would lie above its
share far too often. So, by Bonferroni's inequality, the chance that the low end may miss is divided by the number of
close rivals that the string beat, and that of the high end by the number that beat it. A string with no close rival
keeps its plain interval.
"""

import numpy as np
from scipy import special

from fewbits.protocols.kit import Array, Floats

_CLOSE = 3  # Standard errors of a difference, within which two strings might have changed places.


def tails(hits: Array, field: Array, users: int, alpha: float) -> tuple[Floats, Floats]:
    """The chances with which the low and high ends may miss. `field` has the hits of all contenders, these too."""
    field, reach = np.sort(field), _CLOSE * np.sqrt(2 * hits * (1 - hits / max(users, 1)))
    below = field.searchsorted(hits, "right") - field.searchsorted(hits - reach, "left")
    above = field.searchsorted(hits + reach, "right") - field.searchsorted(hits, "left")
    return alpha / 2 / below, alpha / 2 / above


def bounds(hits: Array, users: int, low_tails: Floats, high_tails: Floats) -> tuple[Floats, Floats]:
    """Clopper-Pearson bounds on the chances of a hit, each with its own tail."""
    misses = users - hits
    low = np.where(hits, special.betaincinv(np.maximum(hits, 1), misses + 1, low_tails), 0)
    return low, np.where(misses, special.betainccinv(hits + 1, np.maximum(misses, 1), high_tails), 1)
