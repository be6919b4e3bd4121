"""Bring densities to one grid. Their grids differ where their ranges came from the data, or in fineness."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewbits.protocols.base.arrays import Floats
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.result import Figures, ResultData


def cdf_of(result: ResultData) -> Figures:
    if result.cdf is None or result.cdf_low is None or result.cdf_high is None:
        raise InputError(f"a result of the protocol {result.protocol} has no cdf, so it cannot be compared or pooled")
    return Figures(result.cdf, result.cdf_low, result.cdf_high)


def on_one_grid(results: Sequence[ResultData]) -> Sequence[ResultData]:
    """As fine as the finest, from the least point of any to the greatest."""
    if all(result.labels == results[0].labels for result in results):
        return results
    grids = [np.array(result.labels, float) for result in results]
    grid = np.linspace(min(own[0] for own in grids), max(own[-1] for own in grids), max(map(len, grids)))
    return [_moved(result, grid) for result in results]


def _moved(result: ResultData, grid: Floats) -> ResultData:
    """Between two points, the band is the wider of theirs. Outside the result's range there are no values."""
    own, cdf = np.array(result.labels, float), cdf_of(result)
    start, stop = (result.measured and result.measured.range) or (own[0], own[-1])
    inside = (start <= grid) & (grid <= stop)
    heights = {
        name: None if each is None else np.interp(grid, own, each) * inside
        for name, each in vars(result.figures()).items()
    }
    # The band just past an end of the range still allows for values that the study never met.
    return replace(
        result,
        labels=grid.tolist(),
        cdf=np.where(inside, np.interp(grid, own, cdf.estimate), grid > stop),
        cdf_low=np.append(0, cdf.low)[own.searchsorted(grid, side="right")],
        cdf_high=np.append(cdf.high, 1)[own.searchsorted(grid)],
        **heights,  # type: ignore[arg-type]
    )
