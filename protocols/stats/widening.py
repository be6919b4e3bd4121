"""The one place where an interval is widened to hold its estimate.

An interval must keep its level without this. `make bench-validity` turns it off to check that, since a stretched
interval can hide a bad estimate.
"""

import numpy as np

from fewbits.protocols.base.arrays import Floats


def widen_to_hold(estimate: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    return np.minimum(low, estimate), np.maximum(high, estimate)
