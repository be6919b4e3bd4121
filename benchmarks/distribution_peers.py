"""Two published estimators of a number's distribution, which the benchmarks compare with ours.

Each takes values in [0, 1], and returns the shares of 256 equal bins. Neither simulates devices one by one: each draws
the counts that they would give.

- Square Wave with EMS: Li, Wang, Lopuhaä-Zwakenberg, Li and Skoric (2020), Estimating numerical distributions under
  local differential privacy.
- PriPL-Tree: Wang, Ye, Hu and Meng (2024), PriPL-Tree: accurate range query for arbitrary distribution under local
  differential privacy. Where the paper leaves a choice open, this follows what its authors' code does.
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.kit import nearest_shares

BINS = 256
FIRST_SHARE, MOST_SEGMENTS = 0.2, 32


def square_wave(values: Floats, epsilon: float, rng: np.random.Generator) -> Floats:
    return _unmix(_reports(_binned(values), epsilon, rng), epsilon, smooth=True)


def pripl_tree(values: Floats, epsilon: float, rng: np.random.Generator) -> Floats:
    """Square Wave finds linear segments. The other users then measure a tree over them, by unary encoding."""
    first, rest = np.split(rng.permutation(_binned(values)), [int(FIRST_SHARE * len(values))])
    reports = _reports(first, epsilon, rng)
    rough, smooth = (_unmix(reports, epsilon, smooth=each) for each in (False, True))
    variance = 4 * math.exp(epsilon) / math.expm1(epsilon) ** 2
    breaks, slopes = _segments(rough, smooth, math.sqrt(variance / len(values)))
    starts = [0, *(each + 1 for each in breaks[1:-1])]
    leaves = [_Node(start, stop) for start, stop in zip(starts, [*starts[1:], BINS], strict=True)]
    root = _tree(leaves)
    for child in root.children:
        _measure(child, rest, smooth, epsilon, rng)
    _reconcile(root, 1.0)
    shares = np.zeros(BINS)
    for leaf, slope in zip(leaves, slopes, strict=True):
        size = leaf.stop - leaf.start
        steepest = 2 * leaf.share / max(size * (size - 1), 1)
        offsets = np.arange(size) - (size - 1) / 2
        shares[leaf.start : leaf.stop] = leaf.share / size + np.clip(slope, -steepest, steepest) * offsets
    return shares


def _binned(values: Floats) -> Array:
    return np.minimum((values * BINS).astype(int), BINS - 1)


@cache
def _wave(epsilon: float) -> Floats:
    """The chance of each bin of reports (row), for a value in the middle of each bin (column)."""
    odds = math.exp(epsilon)
    reach = (epsilon * odds - odds + 1) / (2 * odds * (odds - 1 - epsilon))
    edges, middles = np.linspace(-reach, 1 + reach, BINS + 1)[:, None], (np.arange(BINS) + 0.5) / BINS
    near = np.diff(edges.clip(middles - reach, middles + reach), axis=0)
    return (np.diff(edges, axis=0) + (odds - 1) * near) / (2 * reach * odds + 1)


def _reports(bins: Array, epsilon: float, rng: np.random.Generator) -> Array:
    return rng.multinomial(np.bincount(bins, minlength=BINS), _wave(epsilon).T).sum(axis=0)


def _unmix(reports: Array, epsilon: float, *, smooth: bool) -> Floats:
    """EM, with the paper's rule for stopping. EMS also averages neighbours after each step."""
    wave, shares, last = _wave(epsilon), np.full(BINS, 1 / BINS), -math.inf
    kernel = np.array([1, 2, 1])
    reach = np.convolve(np.ones(BINS), kernel, "same")
    for _ in range(10_000):
        chances = wave @ shares
        if abs((fit := reports @ np.log(chances)) - last) < 1e-3 * (1 if smooth else math.exp(epsilon)):
            break
        shares, last = shares * ((reports / chances) @ wave), fit
        if smooth:
            shares = np.convolve(shares, kernel, "same") / reach
        shares /= shares.sum()
    return shares


def _segments(rough: Floats, smooth: Floats, least_share: float) -> tuple[list[int], Floats]:
    """Break the worst segment of a continuous linear fit at its best point, on each histogram in turn."""
    places, breaks = np.arange(BINS), [0, BINS - 1]
    hinges = (places[:, None] - places).clip(0).astype(float)

    def fitted(shares: Floats) -> tuple[Floats, Floats]:
        basis = np.linalg.qr(np.column_stack([np.ones(BINS), hinges[:, breaks[:-1]]]))[0]
        return basis, shares - basis @ (shares @ basis)

    for shares, most in (rough, MOST_SEGMENTS // 2), (smooth, MOST_SEGMENTS):
        basis, misses = fitted(shares)
        while len(breaks) <= most:
            starts = [0, *(each + 1 for each in breaks[1:-1])]
            allowed = (np.diff(breaks) >= 2) & (np.add.reduceat(smooth, starts) >= least_share)
            if not allowed.any():
                break
            worst, before = int((np.add.reduceat(misses**2, starts) * allowed).argmax()), misses @ misses
            trials = hinges[:, breaks[worst] + 1 : breaks[worst + 1]]
            trials = trials - basis @ (basis.T @ trials)
            breaks.insert(worst + 1, breaks[worst] + 1 + int(((misses @ trials) ** 2 / (trials**2).sum(0)).argmax()))
            basis, misses = fitted(shares)
            if before < 1.005 * (misses @ misses):
                break
    return breaks, np.diff((smooth - misses)[breaks]) / np.diff(breaks)


@dataclass
class _Node:
    start: int
    stop: int
    children: list["_Node"] = field(default_factory=list)
    share: float = 0.0
    variance: float = 0.0

    @property
    def height(self) -> int:
        return 1 + max((child.height for child in self.children), default=0)

    def cost(self, users: float = 1.0) -> float:
        """The variance of a random range query, from the nodes below this one, when they have so many users."""
        total = 0.0
        for child in self.children:
            used = (child.start + 1) * (BINS + 1 - child.stop) - (self.start + 1) * (BINS + 1 - self.stop)
            total += used * child.height / users + child.cost(users * (1 - 1 / child.height))
        return total


def _tree(leaves: list[_Node]) -> _Node:
    """A binary tree, less each inner node whose removal lowers the cost."""

    def joined(nodes: list[_Node]) -> _Node:
        if len(nodes) == 1:
            return nodes[0]
        return _Node(
            nodes[0].start, nodes[-1].stop, [joined(nodes[: len(nodes) // 2]), joined(nodes[len(nodes) // 2 :])]
        )

    def prune(parent: _Node) -> None:
        for child in [each for each in parent.children if each.children]:
            prune(child)
            kept, before = parent.children, root.cost()
            parent.children = [node for each in kept for node in (child.children if each is child else [each])]
            if root.cost() >= before:
                parent.children = kept

    prune(root := joined(leaves))
    return root


def _measure(node: _Node, bins: Array, first: Floats, epsilon: float, rng: np.random.Generator) -> None:
    """Spend an even share of the users left on this path. Then average with the children, or with the first phase."""
    own, rest = np.split(bins, [round(len(bins) / node.height)])
    inside, stray = int(((own >= node.start) & (own < node.stop)).sum()), 1 / (math.exp(epsilon) + 1)
    ones = rng.binomial(inside, 0.5) + rng.binomial(len(own) - inside, stray)
    share, variance = (ones / len(own) - stray) / (0.5 - stray), stray * (1 - stray) / (0.5 - stray) ** 2 / len(own)
    for child in node.children:
        _measure(child, rest, first, epsilon, rng)
    if node.children:
        other, its_variance = sum(each.share for each in node.children), sum(each.variance for each in node.children)
    else:
        other = float(first[node.start : node.stop].sum())
        apart = (other - share) ** 2
        its_variance = min(apart - variance if apart > variance else apart, other**2)
    node.share = (its_variance * share + variance * other) / (variance + its_variance)
    node.variance = variance * its_variance / (variance + its_variance)


def _reconcile(node: _Node, share: float) -> None:
    """Make the children's shares positive, and add up to their parent's."""
    node.share = share
    if node.children:
        shares = np.array([child.share for child in node.children])
        for child, own in zip(node.children, share * nearest_shares(shares / max(share, 1e-12)), strict=True):
            _reconcile(child, float(own))
