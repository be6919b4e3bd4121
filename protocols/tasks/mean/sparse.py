"""A Gaussian mean with at most s of its d entries non-zero, by firm thresholding or by sequential halving.

Acharya, Canonne, Sun and Tyagi (2022), The role of interactivity in structured estimation, prove that one round costs
a factor of ln(d / s) more than several, for entries of +1 or -1. Ours takes the signs of Gaussian entries.

In one round every entry gets the same share of the devices, and small estimates are shrunk to zero. The rule is from
Gao and Bruce (1997), WaveShrink with firm shrinkage; we find its thresholds by minimising the worst risk numerically.

Halving is nearest to Karnin, Koren and Somekh (2013). Each round drops the half of the entries whose signs are nearest
to even, so the later devices are spent where something may be. Fresh devices then measure the s survivors, so their
intervals are not spoilt by the selection.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from fewbits.protocols.kit import Array, Channel, Cost, Floats, Resolved, UnsuitedError, declare, split_missing
from fewbits.protocols.rounds import Asking, Coins, Fresh, Round, Rounds
from fewbits.protocols.stats.missing import Budget
from fewbits.protocols.tasks.mean import dials, requires, signs, two_rounds
from fewbits.protocols.tasks.mean.dials import Dials
from fewbits.protocols.tasks.mean.estimates import Estimates, gaussian_answer
from fewbits.protocols.tasks.mean.packing import Packing, count_answers, yes_or_no

_MEASURING = 0.1  # The share of the users that measures the survivors. See `make fit-means`.
_DECAY = 0.75  # Each round of halving has this share of the users of the one before. See `make fit-means`.
# Its squared error at the worst amplitude, over that of s entries in one round, whatever d is.
_HALVING_LOSS = 2.0  # See `make fit-means`.
_FAR = 1.5  # In sigma. Signs about a guess that is this far off begin to say little.
_NARROW = 7  # In sigma. A range taken from data with a faint mean reaches about so far.
_INSIDE = 0.99  # A cut at this share of the range's upper end still has values above it.
_SATURATED = "Some entries are far from zero, where one round of signs says little. model = 'sequential' measures them."


def shrink(study: Resolved, coins: Coins) -> Rounds:
    size, sigma = len(study.columns), study.sigma or 1
    found, noise = yield from (_by_signs if _is_narrow(study) else _by_dials)(study, np.arange(size))
    _, start, end = _best_thresholds(size / _kept(study) - 1)
    estimate = noise * _firm(found.estimate.clip(*study.bounds) / noise, start, end)
    saturated = _is_narrow(study) and (np.abs(estimate) > _FAR * sigma).any()
    plain, held = gaussian_answer(study, found), found.within(*study.bounds).holding(estimate)
    notes = (_SATURATED,) if saturated else plain.notes
    return replace(plain, estimate=estimate, low=held.low, high=held.high, notes=notes)


def halve(study: Resolved, coins: Coins) -> Rounds:
    size, sigma, batches = len(study.columns), study.sigma or 1, _batches(study)
    entries, counts = np.arange(size), np.zeros((size, 2), np.int64)
    for number, batch in enumerate(batches):
        messages = yield Round(_signs_about_zero(study, entries), Fresh(batch))
        split = split_missing(messages)
        counts += count_answers(split.messages)[:, 0]
        if number == 0:  # No selection has touched these answers, so they give the intervals of dropped entries.
            found = signs.read(messages, sigma, study.alpha)
        survivors = _least_even_half(counts, _kept(study))
        entries, counts = entries[survivors], counts[survivors]
    guesses = signs.read_counts(split, counts, sigma, study.alpha).estimate.clip(*study.bounds)
    measured = yield from _measure(study, entries, guesses, study.users - sum(batches))
    for whole, part in zip(found, measured, strict=True):
        whole[entries] = part
    estimate = np.zeros(size)
    estimate[entries] = measured.estimate.clip(*study.bounds)
    # Entries were dropped for looking small, so there is no unbiased estimate of them to give.
    held = found.within(*study.bounds).holding(estimate)
    return held.answer(study, held.implied_stderr(study), None)


def _by_signs(study: Resolved, entries: Array) -> Asking[tuple[Estimates, float]]:
    """The estimates, and the standard error of a faint entry."""
    split = split_missing((yield Round(_signs_about_zero(study, entries), accepts_stored_channel=True)))
    counts, sigma = count_answers(split.messages)[:, 0], study.sigma or 1
    one_answer = signs.variance(Packing(2, 1, split.messages.channel.response.keep))
    found = signs.read_counts(split, counts, sigma, study.alpha)
    return found, sigma * math.sqrt(one_answer * len(entries) / max(counts.sum(), 1))


def _by_dials(study: Resolved, entries: Array) -> Asking[tuple[Estimates, float]]:
    messages = yield Round(Dials.of(study, len(entries)).channel(entries, study.users), accepts_stored_channel=True)
    reading = dials.read(study, split_missing(messages).messages, len(entries), study.alpha)
    return reading.found, float(np.median(reading.error))


def _measure(study: Resolved, entries: Array, guesses: Floats, users: int) -> Asking[Estimates]:
    size, sigma, space = len(entries), study.sigma or 1, study.numbers
    packing = signs.best_cells(Budget.of(study), size)
    if space.high - space.low < _NARROW * sigma:  # Clipping spoils all but signs about points inside the bounds.
        packing, guesses = yes_or_no(Budget.of(study), size), np.minimum(guesses, _INSIDE * space.high)
    elif (np.abs(guesses) > _FAR * sigma).any() and two_rounds.can_locate(Dials.of(study, size), users):
        return (yield from two_rounds.locate_then_refine(study, entries, users))[0]
    messages = yield Round(signs.around(study, packing, entries, guesses, sigma), Fresh(users))
    return signs.read(messages, sigma, study.alpha)


def _signs_about_zero(study: Resolved, entries: Array) -> Channel:
    packing = yes_or_no(Budget.of(study), len(entries))
    return signs.around(study, packing, entries, np.zeros(len(entries)), study.sigma or 1)


def _batches(study: Resolved) -> list[int]:
    shares = _DECAY ** np.arange(math.ceil(math.log2(len(study.columns) / _kept(study))))
    return [int(users) for users in shares / shares.sum() * (1 - _MEASURING) * study.users]


def _least_even_half(counts: Array, fewest: int) -> Array:
    leads = np.abs(counts[:, 1] - counts[:, 0])
    return np.sort(np.argsort(-leads, kind="stable")[: max(fewest, math.ceil(len(counts) / 2))])


def _firm(scores: Floats, start: float, end: float) -> Floats:
    """Zero up to `start`, unchanged from `end` on, and linear between."""
    sizes = np.abs(scores)
    shrunk: Floats = np.sign(scores) * np.minimum(sizes, (sizes - start).clip(0) * end / (end - start))
    return shrunk


@cache
def _best_thresholds(zeros: float) -> tuple[float, float, float]:
    """The least worst-case risk for an entry with so many zeros beside it, in unit noise, and its two thresholds."""
    scores, amplitudes = np.linspace(-8, 20, 561), np.linspace(0, 12, 61)[:, None]
    masses = np.exp(-((scores - amplitudes) ** 2) / 2)
    masses /= masses.sum(axis=1, keepdims=True)
    choices = [(start, start + gap) for start in np.arange(0, 4.5, 0.1).tolist() for gap in (1, 2, 3, 4, 6, 9)]
    rules = np.array([_firm(scores, *choice) for choice in choices]).T
    risks = masses @ rules**2 - 2 * amplitudes * (masses @ rules) + amplitudes**2
    worst = risks.max(axis=0) + zeros * risks[0]
    start, end = choices[worst.argmin()]
    return float(worst.min()), start, end


def _kept(study: Resolved) -> int:
    assert study.sparsity is not None
    return study.sparsity


def _is_narrow(study: Resolved) -> bool:
    return max(map(abs, study.bounds)) <= _NARROW * (study.sigma or 1)


def _signs_variance(study: Resolved) -> float:
    """That of a faint entry, if all the users sent one round of signs."""
    size = len(study.columns)
    return (study.sigma or 1) ** 2 * signs.variance(yes_or_no(Budget.of(study), size)) * size / study.users


def _shrinkage_error(study: Resolved) -> float:
    size, kept = len(study.columns), _kept(study)
    narrow = _is_narrow(study)
    variance, misread = (_signs_variance(study), 0) if narrow else Dials.of(study, size).squared_errors(study.users)
    return math.sqrt(kept * _best_thresholds(size / kept - 1)[0] * variance + size * misread)


def _halving_error(study: Resolved) -> float:
    kept = _kept(study)
    Dials.of(study, kept)  # A range too wide to search is refused before anybody speaks.
    one_device = (study.sigma or 1) ** 2 * signs.variance(signs.best_cells(Budget.of(study), kept))
    return math.sqrt(kept * (_HALVING_LOSS * _signs_variance(study) + kept * one_device / (_MEASURING * study.users)))


def _sparse_gaussian(study: Resolved) -> None:
    if study.sparsity is None or study.family != "gaussian":
        raise UnsuitedError("it is for Gaussian values, with sparsity")
    if not study.bounds[0] <= 0 <= study.bounds[1] or study.numbers.high == 0:
        raise UnsuitedError("most entries of a sparse mean are 0, so it needs a range that holds 0")
    if study.sparsity >= len(study.columns):
        raise UnsuitedError(f"sparsity is not below the {len(study.columns):,} columns")


SHRINKAGE = declare(
    name="sparse-shrinkage",
    model="private",
    summary="Every entry of a sparse Gaussian mean is asked about alike, and small estimates are shrunk to zero.",
    error=_shrinkage_error,
    rounds=shrink,
    requires=(requires.several_columns, requires.fixed_size, _sparse_gaussian),
    source="Gao and Bruce (1997), WaveShrink with firm shrinkage",
)
HALVING = declare(
    name="sparse-halving",
    model="sequential",
    summary="Each round drops the half of the entries that look most like zero. Fresh devices measure the last few.",
    error=_halving_error,
    rounds=halve,
    requires=SHRINKAGE.requires,
    cost=lambda study: Cost(study.bits, None),  # Survivors that are far from zero take one more round.
    source="nearest to Karnin, Koren and Somekh (2013), Almost optimal exploration in multi-armed bandits",
)
