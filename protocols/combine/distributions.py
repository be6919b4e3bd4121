"""Pool quantiles or densities.

Neither is linear in the answers: a small study's estimate leans toward the middle of its range, and an average of many
keeps that bias. So the results carry their counts, and those are fitted again as one study's.

Results that have no counts, or whose counts do not add, are averaged instead. An average of quantiles is that of all
devices only if the studies agree. Where they do not, all that is known is that it lies between theirs.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.combine.grids import cdf_of, on_one_grid
from fewbits.protocols.result import ResultData
from fewbits.protocols.stats.distribution.answers import answer_from_tallies
from fewbits.protocols.stats.readings import Lumps

_AVERAGED = (
    "This is an average of the results, since their counts cannot be added: they are of a protocol that keeps none, "
    "or differ in bits or epsilon. It is less accurate than one study of all the devices."
)


def pooled_distribution(results: Sequence[ResultData], weights: Floats, facts: ResultData) -> ResultData:
    """`facts` is the pooled result, but for its answer."""
    if all(result.tallies for result in results) and facts.measured and facts.measured.range:
        tallies = [tally for result in results for tally in result.tallies or ()]
        with suppress(InputError):
            answer = answer_from_tallies(tallies, bounds=facts.measured.range, q=facts.q, alpha=facts.alpha)
            skipped = facts.skipped if answer.skipped is None else answer.skipped
            return replace(facts, **vars(answer) | {"skipped": skipped, "notes": facts.notes + answer.notes})
    facts = replace(facts, notes=(*facts.notes, _AVERAGED))
    return (_average_density if facts.q is None else _average_quantiles)(results, weights, facts)


def _average_quantiles(results: Sequence[ResultData], weights: Floats, facts: ResultData) -> ResultData:
    parts = [result.figures() for result in results]
    average = Lumps.of(parts, weights).figures()
    lows, highs = np.array([part.low for part in parts]), np.array([part.high for part in parts])
    agree = weights @ ((lows <= average.estimate) & (average.estimate <= highs)) >= 1 - 2 * facts.alpha
    low, high = np.where(agree, average.low, lows.min(axis=0)), np.where(agree, average.high, highs.max(axis=0))
    return facts.with_figures(replace(average, low=low, high=high))


def _average_density(results: Sequence[ResultData], weights: Floats, facts: ResultData) -> ResultData:
    results = on_one_grid(results)
    heights = Lumps.of([result.figures() for result in results], weights)
    band = Lumps.of(list(map(cdf_of, results)), weights).figures()
    curves = {"estimate": heights.value, "stderr": heights.stderr, "cdf": band.estimate}
    curves |= {"cdf_low": np.maximum.accumulate(band.low), "cdf_high": np.minimum.accumulate(band.high[::-1])[::-1]}
    return replace(facts, labels=results[0].labels, **curves)  # type: ignore[arg-type]
