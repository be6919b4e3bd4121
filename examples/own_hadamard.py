"""Hadamard response as a protocol of your own, for a sweep to compare with `linear-hash`. See docs/sweeps.md.

From Acharya, Sun and Zhang (2019), Hadamard Response, in its form for small epsilon. Each category owns a row of a
Hadamard matrix, and a device sends a column. Those where its row has a 1 are e^epsilon times as likely as the rest.
"""

import math

import numpy as np
from scipy.linalg import hadamard

import fewbits
from fewbits.protocols.kit import (
    Answer,
    Channel,
    Coins,
    Identity,
    Matrix,
    Protocol,
    Resolved,
    Round,
    Rounds,
    UnsuitedError,
    nearest_shares,
)


def hadamard_response(study: Resolved, coins: Coins) -> Rounds:
    signs = hadamard(2 ** study.size.bit_length())[1 : study.size + 1]  # The first row is all ones, and says nothing.
    lean = math.tanh(study.epsilon / 2)
    messages = yield Round(Channel(Identity(study.size), Matrix((1 + lean * signs) / signs.shape[1])))

    unbiased = signs @ messages.counts()[0] / (lean * len(messages))
    return Answer(labels=study.labels, estimate=nearest_shares(unbiased), unbiased=unbiased)


def total_variation(study: Resolved) -> float:
    if study.epsilon is None or study.bits is not None or study.size >= 1024:
        raise UnsuitedError("it needs epsilon, no limit on bits, and under 1,024 categories")
    return study.size / math.tanh(study.epsilon / 2) / math.sqrt(2 * math.pi * study.users)


fewbits.register(
    Protocol(
        name="hadamard",
        task="histogram",
        model="private",
        constraints="epsilon",
        summary="Each device sends a column of a Hadamard matrix.",
        error=total_variation,
        rounds=hadamard_response,
        automatic=False,
    )
)


def main() -> None:
    rolls = np.random.default_rng(1).choice(6, 20_000, p=[0.1, 0.1, 0.1, 0.1, 0.1, 0.5])
    print(fewbits.run(fewbits.Study(domain=6, epsilon=1.0, protocol="hadamard"), rolls, seed=7))


if __name__ == "__main__":
    main()
