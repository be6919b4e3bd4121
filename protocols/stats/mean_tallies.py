"""Pool means of the devices that have a value, where the share that has one is itself an estimate.

Such a mean is a ratio: the mean offset from the middle of the range, with a missing value as 0, over the share that has
a value. A small study's ratio leans to the middle, and an average of ratios would keep that lean. The two parts are
unbiased at any size, so a result carries their sums, and a pool adds those before it divides.

The interval is Fieller's: it holds each x for which offset - share x is within its own error of zero.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.channels.or_missing import OrMissing
from fewbits.protocols.result import Figures
from fewbits.protocols.rounds import Messages
from fewbits.protocols.stats.readings import normal_reach

_BY_STRATUM = "asked", "sums", "squares"
_STRATUM_ANSWERS = 20  # With fewer in any stratum, the strata are merged.
_UNMET = 3  # The variance allows for so many more answers at the far end of the range, which skewed data may hold.


def mean_tally(messages: Messages, asked: Array, counts: Array, ends: tuple[float, float]) -> dict[str, Any]:
    """`counts` are by entry, stratum and level. `asked` is by entry and stratum, and counts the last symbol too."""
    wrapper, noise = messages.channel.encoder, messages.channel.response
    assert isinstance(wrapper, OrMissing)
    scores = np.linspace(-0.5, 0.5, counts.shape[2]) / noise.keep
    last = (
        messages.symbols if wrapper.extra else messages.symbols[wrapper.asks(messages.slots)]
    ) == wrapper.symbols - 1
    # An answer's score for having a value is `present`, or `absent` if it is the last symbol. Both average to 0 or 1.
    present = 1 + (1 - noise.keep) / noise.symbols / noise.keep
    having, heard = np.array([present, present - 1 / noise.keep]), np.bincount(last, minlength=2)
    return {
        "ends": list(ends),
        "asked": asked.tolist(),
        "sums": (counts @ scores).tolist(),
        "squares": (counts @ scores**2).tolist(),
        # Only with a symbol of its own do the same devices give both parts.
        "shared": (asked.sum(axis=1) * wrapper.extra).tolist(),
        "products": ((counts @ scores).sum(axis=1) * present * wrapper.extra).tolist(),
        "having": [len(last), float(heard @ having), float(heard @ having**2)],
    }


def added(tallies: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """None unless they are all for one range."""
    if any(list(tally["ends"]) != list(tallies[0]["ends"]) for tally in tallies):
        return None
    alike = len({len(tally["asked"][0]) for tally in tallies}) == 1

    def total(key: str) -> Any:
        terms = (np.array(tally[key]) for tally in tallies)
        return sum(each if alike or key not in _BY_STRATUM else each.sum(axis=1, keepdims=True) for each in terms)

    return {key: list(value) if key == "ends" else total(key).tolist() for key, value in tallies[0].items()}


def mean_of(tally: Mapping[str, Any], alpha: float) -> Figures:
    """It is not yet moved into the range. Where the answers do not show that any device has a value, it has no ends."""
    count, total, squares = tally["having"]
    share, count = total / max(count, 1), max(count, 1)
    share_variance = ((squares + _UNMET) / count - share**2) / count
    offset, variance, asked = _offsets(tally)
    covariance = (np.array(tally["products"]) - np.array(tally["shared"]) * offset * share) / (asked * count)
    # Dividing by a noisy number overshoots on average. The added variance undoes that, and keeps the quotient finite.
    mean = (offset * max(share, 0) + covariance) / (max(share, 0) ** 2 + share_variance)
    z, inside = normal_reach(alpha), mean.clip(-0.5, 0.5)
    if share > z * np.sqrt(share_variance):
        clear, centre = share**2 - z**2 * share_variance, offset * share - z**2 * covariance
        reach = np.sqrt((centre**2 - clear * (offset**2 - z**2 * variance)).clip(0))
        low, high = np.minimum((centre - reach) / clear, mean), np.maximum((centre + reach) / clear, mean)
        stderr = np.sqrt((variance - 2 * inside * covariance + inside**2 * share_variance).clip(0)) / share
    else:
        low, high, stderr = mean - np.inf, mean + np.inf, np.full(len(mean), 0.5)
    floor, ceiling = tally["ends"]
    mean, low, high = ((floor + ceiling) / 2 + (ceiling - floor) * each for each in (mean, low, high))
    return Figures(mean, low, high, mean, (ceiling - floor) * stderr)


def _offsets(tally: Mapping[str, Any]) -> tuple[Floats, Floats, Floats]:
    """For each entry: its mean offset, the variance of that, and its answers. The range has a width of 1."""
    asked, sums, squares = (np.array(tally[key], float) for key in _BY_STRATUM)
    if asked.min() < _STRATUM_ANSWERS:
        asked, sums, squares = (each.sum(axis=1, keepdims=True) for each in (asked, sums, squares))
    asked = asked.clip(1)
    spread = (squares - sums**2 / asked).clip(0) / (asked - 1).clip(1)
    offset, answers = (sums / asked).mean(axis=1), asked.sum(axis=1)
    unmet = _UNMET * ((0.5 + np.abs(offset)) / answers) ** 2
    return offset, (spread / asked).mean(axis=1) / asked.shape[1] + unmet, answers
