"""The error on data like a pilot's, from rehearsals of the protocol.

No formula fits every shape, so a plan runs the protocol itself. It draws each slot's counts and not its devices, so a
rehearsal takes the same time at any size.
"""

import math
from collections.abc import Callable

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.rounds import Messages
from fewbits.protocols.stats import missing
from fewbits.protocols.stats.distribution.rounds import Design, period_for
from fewbits.protocols.stats.distribution.tally import Heard, Tally

Below = Callable[[Floats], Floats]
"""The share of values at or below each point."""


def rehearse(design: Design, below: Below, rng: np.random.Generator) -> Tally:
    """What the rounds might bring, if no value is missing."""
    study, tally, nobody = design.study, Tally(design.study.bounds), np.zeros(0, np.uint8)
    keep, kept, keep_variance = missing.outlook(study, design.bins, period_for(study, design.bins))
    for users in design.sizes:
        encoder = design.encoder(tally, users)
        shares = np.diff(below(encoder.cuts).reshape(-1, encoder.shifts).T, prepend=0, append=1).clip(0)
        asked = rng.permutation(np.diff(np.linspace(0, round(kept * users), encoder.shifts + 1).astype(int)))
        counts = rng.multinomial(asked, keep * shares + (1 - keep) / design.bins)
        measured, variance = rng.normal(keep, math.sqrt(keep_variance / users)), keep_variance / users
        messages = Messages(design.channel(encoder), nobody, nobody, nobody, 0)
        split = missing.Split(messages, measured, variance, weight=users if variance else 0)
        tally = tally.adding(Heard(encoder.cuts, counts, split, keep))
    return tally
