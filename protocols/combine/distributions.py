"""Pool quantiles or densities.

Neither is linear in the answers: a small study's estimate leans toward the middle of its range, and an average of many
keeps that bias. So the results carry their counts, and those are fitted again as one study's.

Counts with different bins or noise are fitted apart. Those fits, and results that have no counts, are then averaged.
An average of quantiles is that of all devices only if the studies agree. Where they do not, all that is known is that
it lies between theirs.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewbits.protocols.base.arrays import Flags, Floats
from fewbits.protocols.combine.grids import cdf_of, on_one_grid
from fewbits.protocols.combine.parts import shared_facts
from fewbits.protocols.result import Figures, ResultData
from fewbits.protocols.stats.distribution.answers import answer_from_tallies
from fewbits.protocols.stats.readings import Lumps

_NEARLY_ALL = 0.9
_AVERAGED = (
    "Not all of the results' counts could be added, since their channels differ or their protocol keeps none. "
    "So this is an average, and less accurate than one study of all the devices."
)


def pooled_distribution(results: Sequence[ResultData]) -> ResultData:
    alike = defaultdict[str | int, list[ResultData]](list)
    for number, result in enumerate(results):
        alike[_noise_of(result.tallies[0]) if result.tallies else number].append(result)
    fitted = [result for each in alike.values() for result in _fitted_together(each)]
    if len(fitted) == 1:
        return fitted[0]
    facts = shared_facts(results)
    facts, weights = replace(facts, notes=(*facts.notes, _AVERAGED)), [each.users / facts.users for each in fitted]
    return (_average_density if facts.q is None else _average_quantiles)(fitted, np.array(weights), facts)


def _noise_of(tally: Mapping[str, Any]) -> str:
    """What must agree for counts to be fitted together."""
    return json.dumps([tally.get(key) for key in ("bins", "missing", "noise")], sort_keys=True)


def _fitted_together(results: Sequence[ResultData]) -> Sequence[ResultData]:
    """One result, or else those given.

    Where ranges differ or cuts moved, some studies say more about a place than others do. One fit is then right only
    if they saw the same distribution.
    """
    if len(results) == 1:
        return results
    facts, tallies = shared_facts(results), [tally for result in results for tally in result.tallies or ()]
    assert facts.measured and facts.measured.range
    answer = answer_from_tallies(tallies, bounds=facts.measured.range, q=facts.q, alpha=facts.alpha)
    skipped = facts.skipped if answer.skipped is None else answer.skipped
    fitted = replace(replace(facts, **vars(answer)), skipped=skipped, notes=facts.notes + answer.notes)
    asked_alike = facts.rounds == 1 and len({result.measured and result.measured.range for result in results}) == 1
    return [fitted] if asked_alike or _agree(results, fitted).all() else results


def _agree(results: Sequence[ResultData], pooled: ResultData) -> Flags:
    """For each entry, whether nearly all the results' intervals hold the pooled estimate."""
    read = cdf_of if pooled.q is None else Figures.of
    *parts, centre = map(read, on_one_grid([*results, pooled]))
    held = [(part.low <= centre.estimate) & (centre.estimate <= part.high) for part in parts]
    return np.asarray(np.average(held, axis=0, weights=[result.users for result in results]) >= _NEARLY_ALL)


def _average_quantiles(results: Sequence[ResultData], weights: Floats, facts: ResultData) -> ResultData:
    parts = [result.figures() for result in results]
    average = Lumps.of(parts, weights).figures()
    lows, highs = np.array([part.low for part in parts]), np.array([part.high for part in parts])
    agree = _agree(results, facts.with_figures(average))
    low, high = np.where(agree, average.low, lows.min(axis=0)), np.where(agree, average.high, highs.max(axis=0))
    return facts.with_figures(replace(average, low=low, high=high))


def _average_density(results: Sequence[ResultData], weights: Floats, facts: ResultData) -> ResultData:
    results = on_one_grid(results)
    heights = Lumps.of([result.figures() for result in results], weights)
    band = Lumps.of(list(map(cdf_of, results)), weights).figures()
    curves = {"estimate": heights.value, "stderr": heights.stderr, "cdf": band.estimate}
    curves |= {"cdf_low": np.maximum.accumulate(band.low), "cdf_high": np.minimum.accumulate(band.high[::-1])[::-1]}
    return replace(facts, labels=results[0].labels, **curves)  # type: ignore[arg-type]
