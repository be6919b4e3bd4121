"""Random draws that are the same under every version of NumPy, so that an export replays to the same p-value.

NumPy promises a fixed stream from its bit generators, and from the distributions of `RandomState`, which are frozen.
It promises none from those of `Generator`, and has changed its binomial. So this generator takes from `RandomState`
each distribution that a simulated p-value needs. Its `random` is the bit generator's own.
"""

from typing import Any

import numpy as np


class StableGenerator(np.random.Generator):
    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._frozen = np.random.RandomState(self.bit_generator)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._frozen.binomial(np.asarray(n, np.int64), p, size)

    def standard_normal(self, size: Any = None) -> Any:  # type: ignore[override]
        return self._frozen.standard_normal(size)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """`RandomState` refuses to draw nothing, so there it draws one bad ball."""
        nothing = np.equal(nsample, 0)
        return self._frozen.hypergeometric(ngood * ~nothing, nbad + nothing, nsample + nothing, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """`RandomState` takes only one law at a time, so this splits the outcomes in two, again and again."""
        levels = [np.asarray(pvals, np.float64)]
        while (last := levels[-1]).shape[-1] > 1:
            levels.append(np.add.reduceat(last, np.arange(0, last.shape[-1], 2), axis=-1))
        shape = np.broadcast_shapes(np.shape(n), levels[0].shape[:-1]) if size is None else size
        counts = np.broadcast_to(n, shape).astype(np.int64)[..., None]
        for wholes, parts in zip(levels[:0:-1], levels[-2::-1], strict=True):
            first = self.binomial(counts, parts[..., ::2] / np.where(wholes > 0, wholes, 1))
            counts = np.stack([first, counts - first], axis=-1).reshape(*counts.shape[:-1], 2 * counts.shape[-1])
            counts = counts[..., : parts.shape[-1]]
        return counts
