"""Checks of a study's own answers: coverage, level, bias, standard errors, and shrinkage against a projection."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from benchmarks.validity.data import TIED
from benchmarks.validity.evidence import Observation
from benchmarks.validity.trial import Trial, without_widening
from fewbits import Result
from fewbits.protocols.base.arrays import Flags, Floats
from fewbits.protocols.base.text import label_text

MISSES = 0.07  # Of a 95% interval.
LEVEL = 0.06  # Of a test at 5%.
BIAS = 0.25  # In standard errors. So much takes a 95% interval to 94.3%.
STDERR_UNDER, STDERR_OVER = 1.15, 1.5  # The factors by which `stderr` may miss the real spread.
OVER_PROJECTION = 1.15
CLEAR = 5  # In standard errors: a share that stands so high is clearly seen.

_LARGEST = "largest", "second largest", "third largest"
_ROUNDING = 1e-9
# A standard error must allow for values too rare to have been seen, so it may be cautious by so many of them.
_UNSEEN = 5

Observations = Iterator[tuple[str, Observation]]


class Entries(NamedTuple):
    """A result's numbers as arrays, with NaN for what it lacks."""

    truth: Floats
    estimate: Floats
    unbiased: Floats
    stderr: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, trial: Trial, result: Result) -> "Entries":
        def filled(values: object) -> Floats:
            return np.full(np.size(result.estimate), np.nan) if values is None else np.array(values, float).ravel()

        unbiased = result.estimate if result.unbiased is None else result.unbiased
        fields = _truth(trial, result), result.estimate, unbiased, result.stderr, result.low, result.high
        return cls(*map(filled, fields))


def observe_answers(trial: Trial, rng: np.random.Generator) -> Observations:
    """Two runs, since their difference measures the spread whatever the bias."""
    with without_widening():
        results = trial.run(rng), trial.run(rng)
    for result in results:
        if trial.task.null:
            yield "level", Observation(result.reject, LEVEL)
        if trial.task.answer == "samples":
            yield from _exactness(trial, result)
        if result.cdf_low is not None:
            below = trial.law.below(np.array(result.labels, float))
            held = (result.cdf_low <= below + _ROUNDING) & (below - _ROUNDING <= result.cdf_high)
            yield "coverage of the band", Observation(not held.all(), MISSES)
    if trial.task.answer == "samples" or results[0].estimate is None:
        return
    pair = [Entries.of(trial, result) for result in results]
    for result, entries in zip(results, pair, strict=True):
        yield from _coverage(trial, result, entries)
        if result.unbiased is not None and trial.task.answer != "top" and not trial.keys.get("stop_early"):
            yield from _bias(trial, entries)
        if trial.task.answer == "shares":
            yield from _against_projection(entries)
    if not trial.keys.get("stop_early"):  # There the number of devices depends on the answers.
        yield from _spread(trial, results, pair, rng)


def flaws(trial: Trial, result: Result) -> Iterator[str]:
    """What is wrong with one result on its face, and so needs no statistics."""
    if trial.task.null and not 0 <= result.pvalue <= 1:
        yield "the p-value is not a probability"
    if trial.task.answer == "samples" and not _samples(result).keys() <= set(map(label_text, trial.law.labels)):
        yield "a sample is not one of the labels"
    if trial.task.answer == "samples" or result.estimate is None:
        return
    entries, slack = Entries.of(trial, result), _ROUNDING * trial.source.span
    if not np.isfinite(entries.estimate).all():
        yield "the estimate is not finite"
    if ((entries.estimate < entries.low - slack) | (entries.estimate > entries.high + slack)).any():
        yield "the estimate is outside its interval"
    if trial.task.answer == "shares" and (entries.estimate.min() < 0 or abs(entries.estimate.sum() - 1) > 1e-6):
        yield "the shares are not a distribution"
    if trial.task.loss and result.stderr is None:
        yield "stderr is not filled"


def _truth(trial: Trial, result: Result) -> object:
    """None for quantiles and curves, which are checked through the population's ranks."""
    if trial.task.answer == "top":
        shares = dict(zip(trial.law.labels, trial.law.shares.tolist(), strict=True))
        return [shares.get(label, 0) for label in result.labels]
    if trial.task.answer == "shares":
        return trial.law.shares
    return trial.law.mean if trial.task.quantity == "mean" else None


def _is_of_the_devices(result: Result) -> bool:
    """Whether its interval and standard error concern only the devices that took part, and not their population."""
    return result.protocol == "bisection" and result.epsilon is None


def _largest(trial: Trial, entries: Entries) -> list[int]:
    """The places of the entries that are truly largest. A mean's are those farthest from the middle of its range."""
    if "q" in trial.task.keys:
        return np.argsort(trial.resolved().quantiles)[::-1][: len(_LARGEST)].tolist()
    middle = sum(trial.keys.get("range", [0])) / 2
    sizes = np.abs(entries.truth - middle)
    count = min(len(sizes), len(_LARGEST))
    return sorted(np.argpartition(-sizes, count - 1)[:count].tolist(), key=lambda place: -sizes[place]) if count else []


def _covered(trial: Trial, result: Result, entries: Entries) -> Flags:
    slack = _ROUNDING * trial.source.span
    low, high, truth = entries.low - slack, entries.high + slack, entries.truth
    if _is_of_the_devices(result):
        truth = np.ravel(result.truth)
    elif "q" in trial.task.keys:
        ranks = np.array(trial.resolved().quantiles)
        return (trial.law.below(low) <= ranks) & (ranks <= trial.law.below(high))
    return (low <= truth) & (truth <= high)


def _coverage(trial: Trial, result: Result, entries: Entries) -> Observations:
    if result.low is None or trial.task.answer == "curve" or not len(entries.estimate):
        return
    missed = ~_covered(trial, result, entries)
    yield "coverage", Observation(missed.mean(), MISSES)
    if len(missed) > 1:
        for name, place in zip(_LARGEST, _largest(trial, entries), strict=False):
            yield f"coverage of the {name} entry", Observation(missed[place], MISSES)


def _bias(trial: Trial, entries: Entries) -> Observations:
    """An entry that is said to be unknown, by a NaN, has no bias."""
    place = _largest(trial, entries)[0]
    error, stderr = entries.unbiased[place] - entries.truth[place], _stderr(entries, place)
    if np.isfinite(error + stderr):
        allowed = BIAS * stderr + _ROUNDING * trial.source.span
        yield "bias upward", Observation(error, allowed)
        yield "bias downward", Observation(-error, allowed)


def _stderr(entries: Entries, place: int) -> float:
    stated = entries.stderr[place]
    return (entries.high[place] - entries.low[place]) / 4 if np.isnan(stated) else stated


def _spread(
    trial: Trial, results: tuple[Result, Result], pair: list[Entries], rng: np.random.Generator
) -> Observations:
    """In variances. A curve is taken as a whole, and heavy hitters only where the commonest stands clear."""
    first, second = pair
    if trial.task.answer == "top":
        commonest = trial.law.labels[trial.law.shares.argmax()]
        if any(commonest not in result.labels for result in results) or np.ptp(np.sort(trial.law.shares)[-2:]) < 0.05:
            return
        places = [[list(result.labels).index(commonest)] for result in results]
        first, second = (Entries(*(field[place] for field in each)) for each, place in zip(pair, places, strict=True))
        if not first.truth[0] > CLEAR * first.stderr[0]:
            return
    elif trial.task.answer == "curve" and list(results[0].labels) != list(results[1].labels):
        return
    moved = np.ravel(results[0].truth) - np.ravel(results[1].truth) if _is_of_the_devices(results[0]) else 0
    real, stated = (first.unbiased - second.unbiased - moved) ** 2 / 2, (first.stderr**2 + second.stderr**2) / 2
    known = np.isfinite(real + stated)
    chosen = {"stderr": known}
    if len(real) > 1 and trial.task.answer != "curve":
        chosen["stderr of the largest entry"] = known & (np.arange(len(real)) == _largest(trial, first)[0])
    unit = 1 / trial.source.span if trial.task.answer == "curve" else trial.source.span
    values = trial.keys["users"] * (1 - trial.source.missing) / trial.keys.get("dimension", 1)
    # A quantile or curve of tied data can stand still, whatever its standard error must allow for.
    may_stand_still = np.isnan(first.truth).all() and trial.setting.data["shape"] in TIED
    well_seen = known.copy()
    for end in _sticking_points(trial, results[0]):
        # Chosen by their own errors, entries would be those that read low in both runs, and so differ little.
        errors = np.sqrt(stated) if trial.task.answer == "top" else trial.usual_stderr(rng)
        well_seen &= np.abs(first.truth - end) > 2 * errors
    # A result that says it is cautious gives a bound, and not an estimate of the spread.
    excused = values < 1000 or may_stand_still or any("cautious" in note for each in results for note in each.notes)
    for name, flags in chosen.items():
        if flags.any():
            allowed = STDERR_UNDER**2 * stated[flags].mean() + (_ROUNDING * unit) ** 2
            yield f"{name} is too small", Observation(real[flags].mean(), allowed)
        if (flags := flags & well_seen).any() and not excused:
            allowed = STDERR_OVER**2 * real[flags].mean() + (_UNSEEN * unit / values) ** 2
            yield f"{name} is too large", Observation(stated[flags].mean(), allowed)


def _sticking_points(trial: Trial, result: Result) -> list[float]:
    """Values at which an estimate piles up, so that near them it varies less than any standard error can know."""
    if trial.task.answer in ("shares", "top"):
        return [0, 1]
    clipped = trial.task.quantity == "mean" and result.unbiased is None
    return [0] * ("sparsity" in trial.keys) + list(trial.source.ends if clipped else ())


def _against_projection(entries: Entries) -> Observations:
    top = int(entries.truth.argmax())
    if entries.truth[top] > CLEAR * _stderr(entries, top) and np.isfinite(entries.unbiased).all():
        ours, plain = entries.estimate - entries.truth, _projection(entries.unbiased) - entries.truth
        for name, size in (("total variation", lambda x: np.abs(x).sum() / 2), ("squared error", lambda x: x @ x)):
            allowed = OVER_PROJECTION * size(plain) + _ROUNDING**2
            yield f"{name} against a projection", Observation(size(ours), allowed)


def _projection(point: Floats) -> Floats:
    """The nearest probability vector. It is written here so that it shares no mistake with the product."""
    ordered = np.sort(point)[::-1]
    return (point - ((ordered.cumsum() - 1) / np.arange(1, len(point) + 1)).max()).clip(0)


def _samples(result: Result) -> Counter[str]:
    """By text, which is how samples come where the labels mix numbers and words."""
    counts = Counter(np.asarray(result.estimate).tolist())
    return Counter({label_text(label): count for label, count in counts.items()})


def _exactness(trial: Trial, result: Result) -> Observations:
    """Exact samples pass a binomial test of the commonest category's count, but for its level."""
    samples, top = _samples(result), int(trial.law.shares.argmax())
    hits, share = samples[label_text(trial.law.labels[top])], min(trial.law.shares[top], 1)
    tail = min(bdtr(hits, samples.total(), share), bdtrc(hits - 1, samples.total(), share))
    yield "level of a test that samples are exact", Observation(2 * tail <= result.alpha, LEVEL)
