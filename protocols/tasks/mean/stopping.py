"""A bounded mean that asks devices in batches, and stops once every entry's interval is narrow enough.

It is a confidence sequence by betting, from Waudby-Smith, Wu and Ramdas (2023). Ours asks in batches, and has one
sequence for each entry, which holds at whatever time the others make it stop. Slots start at a random entry, and the
dither has no strata, so every answer about an entry has the same expectation.

Where values may be missing, the mean is a ratio: that of the values with 0 for a missing one, over the share that has
one. Each message gives an unbiased draw of both, and the bets are on that ratio, so they hold at every look too.
"""

import math

import numpy as np

from fewbits.protocols.kit import (
    Array,
    Cells,
    Channel,
    Coins,
    Fresh,
    InputError,
    Messages,
    OrMissing,
    Resolved,
    Round,
    Rounds,
    UnsuitedError,
    declare,
    split_missing,
)
from fewbits.protocols.stats.anytime import confidence_sequence, ratio_sequence
from fewbits.protocols.stats.missing import carries_missing
from fewbits.protocols.tasks.mean import bounded, requires
from fewbits.protocols.tasks.mean.estimates import Estimates, in_range
from fewbits.protocols.tasks.mean.packing import Packing, count_answers
from fewbits.protocols.tasks.mean.share import together

_MOST_LEVELS, _MOST_COUNTS = 256, 1 << 12  # Every look costs time in proportion to the counts.
_FIRST_BATCH = 32
_LEAST_GROWTH, _MOST_GROWTH = 0.03, 3.0
_CAUTION = 0.8  # A batch is this share of the users that seem to be lacking, since one too large cannot be undone.
_WORST_PLACES = np.linspace(0.5, 1, 6)  # Of the mean, where all values lie at the ends of a range from 0 to 1.
_UNLUCKY = 2  # A plan allows for a run that is so many standard errors short of answers, and of values among them.


def ask_until_accurate(study: Resolved, coins: Coins) -> Rounds:
    assert study.accuracy is not None
    packing, size = _levels(study), len(study.columns)
    channel = packing.channel(study, bounded.rounding(study, packing))
    count, read = (_count_with_missing, _read_ratio) if carries_missing(study) else (_count, _read_mean)
    counts: Array = np.zeros(1, np.int64)
    heard: list[Messages] = []
    asked, batch, half_width = 0, max(_FIRST_BATCH, size // packing.pack), math.inf
    while (batch := min(batch, study.users - asked)) and half_width > study.accuracy:
        heard.append((yield Round(channel, Fresh(batch))))
        counts = counts + count(heard[-1])
        estimate, low, high = read(study, channel, counts, study.accuracy)
        asked, half_width = asked + batch, float((high - low).max()) / 2
        batch = _next_batch(asked, min(half_width / study.accuracy, study.users))
    ran_out = f"The users ran out at a half-width of {half_width:.3g}, short of the accuracy of {study.accuracy:g}."
    once, found = bounded.read(study, together(heard)), in_range(study, Estimates(estimate.clip(low, high), low, high))
    stderr, unbiased = np.array(once.stderr, ndmin=1), np.array(once.unbiased, ndmin=1)
    return found.answer(study, stderr, unbiased, once.notes + (ran_out,) * (half_width > study.accuracy))


def _count(messages: Messages) -> Array:
    return count_answers(messages)[:, 0]


def _read_mean(study: Resolved, channel: Channel, counts: Array, accuracy: float) -> Estimates:
    (floor, ceiling), answers = study.bounds, counts.sum(axis=1)
    values = floor + (ceiling - floor) * bounded.decoded(channel)
    low, high = np.clip(confidence_sequence(values, counts, study.alpha, accuracy), floor, ceiling)
    return Estimates(np.where(answers, counts @ values / answers.clip(1), (floor + ceiling) / 2), low, high)


def _count_with_missing(messages: Messages) -> Array:
    """For each entry: its levels, then the messages that said "missing", and those that said only "not missing"."""
    wrapper, cells = _parts(messages.channel)
    counts = np.pad(_count(split_missing(messages).messages), ((0, 0), (0, 2)))
    missing = messages.symbols == wrapper.symbols - 1
    if wrapper.extra:
        counts[:, -2] = np.bincount(cells.asked(messages.slots[missing]).ravel(), minlength=len(counts))
    else:
        counts[:, -2:] = np.bincount(~missing[wrapper.asks(messages.slots)], minlength=2)
    return counts


def _read_ratio(study: Resolved, channel: Channel, counts: Array, accuracy: float) -> Estimates:
    (floor, ceiling), (wrapper, cells), keep = study.bounds, _parts(channel), channel.response.keep
    # On average, `having` is keep times the share that has a value, and `offsets` is that times the mean less a half.
    offsets = np.append(np.linspace(-0.5, 0.5, cells.cells), [0, 0])
    outcomes = np.arange(len(offsets))
    lacking = (outcomes == cells.cells) - (1 - keep) / channel.symbols
    having, drift = keep - lacking, np.zeros(len(counts))
    if not wrapper.extra:  # A slot that asks stands for several that do not. Drop-outs upset that balance a little.
        weight = (wrapper.period - 1) * (cells.pack or 1) / cells.questions
        having = np.where(outcomes < cells.cells, keep, -weight * lacking)
        drift = np.abs(counts[:, :-2].sum(axis=1) - weight * counts[:, -2:].sum(axis=1)) * keep / 2
    ends = ratio_sequence(offsets + having / 2, having, counts, drift, study.alpha, keep * accuracy / (ceiling - floor))
    shares = 0.5 + counts @ offsets / np.where(counts @ having > 0, counts @ having, np.inf)
    return Estimates(*((floor + (ceiling - floor) * share).clip(floor, ceiling) for share in (shares, *ends)))


def _parts(channel: Channel) -> tuple[OrMissing, Cells]:
    assert isinstance(channel.encoder, OrMissing) and isinstance(channel.encoder.inner, Cells)
    return channel.encoder, channel.encoder.inner


def _next_batch(asked: int, too_wide: float) -> int:
    """An interval narrows as the root of the users, so one that is twice too wide needs four times as many."""
    return math.ceil(asked * min(max(_CAUTION * (too_wide**2 - 1), _LEAST_GROWTH), _MOST_GROWTH))


def _levels(study: Resolved) -> Packing:
    return bounded.best_levels(study, _MOST_LEVELS, _MOST_COUNTS)


def _worst_half_width(study: Resolved) -> float:
    """That of the intervals themselves, read from the counts that values at the ends of the range would give."""
    assert study.accuracy is not None
    packing, size = _levels(study), len(study.columns)
    channel = packing.channel(study, bounded.rounding(study, packing))
    informative = study.users * packing.worth / size
    users = study.users / (1 + _UNLUCKY / math.sqrt(informative))
    chances = np.full((len(_WORST_PLACES), packing.cells), (1 - packing.keep) / packing.cells)
    chances[:, [0, -1]] += packing.keep * np.transpose([1 - _WORST_PLACES, _WORST_PLACES])
    counts, read = chances * users * packing.answers / size, _read_mean
    if carries_missing(study):
        stray, wrapper = (1 - channel.response.keep) / channel.symbols, _parts(channel)[0]
        asked = users * packing.pack / size if wrapper.extra else users / wrapper.period
        said = [asked * stray, 0 if wrapper.extra else asked * (1 - stray)]
        counts, read = np.hstack([counts, np.tile(said, (len(counts), 1))]), _read_ratio
    _, low, high = read(study, channel, counts, study.accuracy)
    return float((high - low).max()) / 2


def _bounded_with_accuracy(study: Resolved) -> None:
    if study.family == "gaussian":
        raise UnsuitedError("only a bounded mean can stop early; give the values' range, with family = 'bounded'")
    if study.accuracy is None:
        raise InputError(
            "stop_early needs accuracy: the half-width that every interval must reach, in the data's units"
        )


_PROTOCOL = declare(
    name="bounded-anytime",
    model="sequential",
    constraints="bits, epsilon or both, with stop_early",
    summary="Devices round their values in batches, until every anytime-valid interval is within accuracy.",
    error=lambda study: bounded.rounding_error(study, _levels(study)),
    worst_error=_worst_half_width,
    rounds=ask_until_accurate,
    requires=(requires.stop_early, _bounded_with_accuracy),
    source=bounded.SOURCE,
)
BOUNDED_ANYTIME, VECTOR_ANYTIME = requires.with_vector_name(_PROTOCOL, "vector-anytime")
