"""The independence test's level on awkward tables, and its users against a Wald test's.

Counts are drawn, not devices, and go to the product's own channel design and test.

The Wald test divides the estimated covariance by its delta-method error, and takes the normal tail. It gets the same
epsilon, and at each setting the best of three channels: randomised response on the pair, on each bit at epsilon / 2, or
on one of the two bits and their XOR. It is judged at its nominal level, which it exceeds where counts are small.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

import fewbits
from benchmarks.report import Row
from benchmarks.samples import describe
from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.base.randomness import SeededRandomness
from fewbits.protocols.choice import choose
from fewbits.protocols.kit import Channel, Coins, Messages, OrMissing, Resolved
from fewbits.protocols.study.resolve import Observed, resolve

ALPHA, RUNS, WALD_RUNS, NULLS = 0.05, 1000, 8000, 150
MARGINS = (0.5, 0.5), (0.3, 0.2), (0.5, 0.1), (0.1, 0.1)
EPSILONS = 0.5, 1, 2, 4, 8
CORRELATIONS = 0.1, 0.4
PLANS: list[tuple[tuple[int, int], dict[str, Any]]] = [
    ((2, 2), {"epsilon": 1}),
    ((2, 2), {"bits": 1}),
    ((2, 6), {"epsilon": 4}),
    ((4, 4), {"epsilon": 2}),
    ((8, 8), {"epsilon": 1}),
    ((16, 6), {"epsilon": 3, "bits": 3}),
]
Rng = np.random.Generator


class _Counted(Messages):
    """Messages of which only the table of counts exists."""

    def __len__(self) -> int:
        return int(self.symbols.sum())

    def counts(self) -> Array:
        return self.symbols


def resolved(shape: tuple[int, ...], users: int, **keys: Any) -> Resolved:
    """With `other`, the shape's last row and column are `(other)`."""
    domain = [size - bool(keys.get("other")) for size in shape]
    return resolve(fewbits.Study(task="independence-test", domain=domain, **keys), Observed(users))


def message_laws(channel: Channel, joint: Floats) -> Floats:
    """By slot and symbol."""
    encoder, keep = channel.encoder, channel.response.keep
    slots, *pair = np.indices((channel.slots, *joint.shape)).reshape(3, -1)
    pairs, weights = np.stack(pair, axis=1), np.tile(joint.ravel(), channel.slots)
    symbols = encoder.encode(pairs, slots.astype(np.uint32), SeededRandomness(0, 0, slots))
    if isinstance(encoder, OrMissing) and not encoder.extra:  # What missing pairs leave is spread evenly below.
        weights = weights * (encoder.asks(slots) | (pairs < np.subtract(joint.shape, 1)).all(axis=1))
    laws = keep * np.bincount(slots * channel.symbols + symbols, weights, channel.slots * channel.symbols)
    laws = laws.reshape(channel.slots, -1)
    laws += (1 - laws.sum(axis=1, keepdims=True)).clip(0) / channel.symbols
    return np.asarray(laws / laws.sum(axis=1, keepdims=True))


def trial(joint: Floats, users: int, rng: Rng, **keys: Any) -> Callable[[], bool]:
    """A function that runs the study afresh, and says whether it rejected."""
    study = resolved(joint.shape, users, **keys)
    protocol = choose(study)

    def rejects() -> bool:
        rounds = protocol.rounds(study, Coins(int(rng.integers(1 << 62))))
        channel = next(rounds).channel
        heard = users // channel.slots + (rng.permutation(channel.slots) < users % channel.slots)
        counts = rng.multinomial(heard, message_laws(channel, joint))
        try:
            rounds.send(_Counted(channel, heard, heard, counts, int(rng.integers(1 << 62))))
        except StopIteration as end:
            return bool(end.value.pvalue <= study.alpha)
        raise AssertionError("an independence test has one round")

    return rejects


def rejection_rate(joint: Floats, users: int, runs: int, rng: Rng, **keys: Any) -> float:
    rejects = trial(joint, users, rng, **keys)
    return sum(rejects() for _ in range(runs)) / runs


def two_by_two(first: float, second: float, correlation: float) -> Floats:
    """The correlation is a share of the most that these margins allow."""
    shift = correlation * (min(first, second) - first * second)
    return np.asarray(np.outer([1 - first, first], [1 - second, second]) + shift * np.array([[1, -1], [-1, 1]]))


def wald_channels(epsilon: float) -> Iterator[tuple[Floats, Floats]]:
    """Each channel's chances by question, cell and symbol, and the share of devices that get each question."""

    def response(symbols: int, loss: float) -> Floats:
        return np.asarray((1 + math.expm1(loss) * np.eye(symbols)) / (math.expm1(loss) + symbols))

    yield response(4, epsilon)[None], np.ones(1)
    yield np.kron(*2 * [response(2, epsilon / 2)])[None], np.ones(1)
    yield response(2, epsilon)[[[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]]], np.array([1, 1, 2]) / 4


def wald_power(joint: Floats, channel: Floats, split: Floats, users: float, rng: Rng) -> float:
    asked = np.maximum(np.round(users * split), 2).astype(int)
    seen = rng.multinomial(asked, joint.ravel() @ channel, (WALD_RUNS, len(asked))) / asked[:, None]
    undo = np.linalg.pinv(np.concatenate(list(channel), axis=1))
    shares = seen.reshape(WALD_RUNS, -1) @ undo
    first, second = shares[:, 2] + shares[:, 3], shares[:, 1] + shares[:, 3]
    slopes = (np.stack([0 * first, -first, -second, 1 - first - second], axis=1) @ undo.T).reshape(seen.shape)
    variance = (((seen * slopes**2).sum(axis=2) - (seen * slopes).sum(axis=2) ** 2) / asked).sum(axis=1)
    return float(np.mean((shares[:, 3] - first * second) ** 2 > ndtri(ALPHA / 2) ** 2 * variance))


def users_from(power: Callable[[float], float], guess: float, steps: int) -> float:
    """Power is about Phi(c sqrt(n) - 1.96), so each measurement corrects the guess."""
    for _ in range(steps):
        reached = ndtri(min(max(power(guess), 0.06), 0.999)) - ndtri(ALPHA / 2)
        guess *= ((ndtri(0.8) - ndtri(ALPHA / 2)) / reached) ** 2
    return guess


def wald_users(joint: Floats, epsilon: float, rng: Rng) -> float:
    return min(users_from(partial(wald_power, joint, *each, rng=rng), 3000, 7) for each in wald_channels(epsilon))


def our_users(joint: Floats, near: float, rng: Rng, **keys: Any) -> float:
    return users_from(lambda users: rejection_rate(joint, round(users), RUNS, rng, **keys), 1.1 * near, 1)


def users_rows(rng: Rng) -> Iterator[Row]:
    for epsilon in EPSILONS:
        tables = [two_by_two(*margins, correlation) for margins, correlation in product(MARGINS, CORRELATIONS)]
        wald = np.array([wald_users(joint, epsilon, rng) for joint in tables])
        ours = np.array([our_users(joint, n, rng, epsilon=epsilon) for joint, n in zip(tables, wald, strict=True)])
        yield Row(
            f"epsilon {epsilon:g}: most users / Wald", max(ours / wald), most=1.3, note=f"least {min(ours / wald):.2f}"
        )
        if epsilon == 1:
            pairs = zip(tables, ours, strict=True)
            live = [our_users(np.pad(joint, (0, 1)), n, rng, epsilon=epsilon, other=True) / n for joint, n in pairs]
            yield Row("epsilon 1: most users with room for (other) / without", max(live), most=1.35)


def random_null(rng: Rng) -> tuple[Floats, int, dict[str, Any]]:
    """Independent columns, their users and a study's keys. Half the tables are 2 by 2."""

    def margin(size: int) -> Floats:
        spike = np.r_[size - 1, np.full(size - 1, rng.choice([0, 0.001, 0.01, 0.1, 0.3, 1 / (size - 1)]))]
        weights = [spike, np.arange(1, size + 1) ** -rng.uniform(0, 3), rng.dirichlet(np.full(size, 0.5))]
        return np.asarray(rng.permutation(chosen := weights[rng.integers(3)]) / chosen.sum())

    joint = np.outer(*map(margin, rng.choice([2, 3, 4, 6, 12, 30], 2) if rng.random() < 0.5 else (2, 2)))
    keys: dict[str, Any] = {"protocol": str(rng.choice(["private-coin", "public-coin"]))}
    if rng.random() < 0.85:
        keys["epsilon"] = float(rng.choice([0.1, 0.5, 1, 2, 3, 4, 5, 6, 8, 12]))
    if "epsilon" not in keys or rng.random() < 0.3:
        keys["bits"] = int(rng.choice([1, 2, 3, 5]))
    if rng.random() < 0.4:  # Both columns go missing together.
        keys["other"], missing = True, rng.choice([0, 0.2, 0.6, 0.95, 1])
        joint = np.pad(joint * (1 - missing), (0, 1))
        joint[-1, -1] = missing
    return joint, int(10 ** rng.uniform(1, 4)), keys


def level_row(rng: Rng) -> Row:
    """The settings that rejected most are measured afresh, twice, so that luck in choosing them does not count."""
    nulls = [random_null(rng) for _ in range(NULLS)]
    for runs, kept in (40, NULLS // 5), (200, 5), (2000, 1):
        rates = np.array([rejection_rate(joint, users, runs, rng, **keys) for joint, users, keys in nulls])
        nulls = [nulls[place] for place in np.argsort(-rates)[:kept]]
    joint, users, keys = nulls[0]
    note = f"{joint.shape}, {users:,} users, {describe(keys)}"
    return Row(f"highest level of {NULLS} random settings", rates.max(), most=0.065, note=note)


def plan_rows(rng: Rng) -> Iterator[Row]:
    """The columns are cut into a rare half and a common half, and the dependence is between the halves."""
    for shape, keys in PLANS:
        powers = []
        for margin, distance in (0.5, 0.1), (0.2, 0.1), (0.1, 0.1), (0.1, 0.03):
            halves = two_by_two(margin, margin, distance / (2 * margin * (1 - margin)))
            joint = np.kron(halves, np.ones(np.floor_divide(shape, 2))) * 4 / math.prod(shape)
            plan = fewbits.plan(fewbits.Study(task="independence-test", domain=shape, **keys), distance=distance)
            powers.append(rejection_rate(joint, plan.users, RUNS // 5, rng, **keys))
        name = f"{shape[0]} by {shape[1]}, {describe(keys)}: least power at the planned size"
        yield Row(name, min(powers), least=0.75, note=" ".join(f"{power:.2f}" for power in powers))


def measure() -> Iterator[Row]:
    yield from users_rows(np.random.default_rng(0))
    yield from plan_rows(np.random.default_rng(1))
    yield level_row(np.random.default_rng(2))
