"""A protocol of a user's own needs nothing but the kit."""

import numpy as np
import pytest

import fewbits
from fewbits.proto.channels import ENCODERS
from fewbits.protocols import kit


def test_the_kit_offers_every_encoder_on_the_wire():
    assert set(ENCODERS.values()) <= {each for each in vars(kit).values() if isinstance(each, type)}


def parity_check(study, coins):
    """One-bit Hadamard response, decoded the slow way: a message is a hit for each category that would send it."""
    messages = yield kit.Round(kit.Channel.of(kit.LinearHash.spread(study.size, 1), study.epsilon))
    encoder, counts = messages.channel.encoder, messages.counts()
    categories, slots = np.indices((study.size, encoder.slots))
    sent = encoder.encode(categories.ravel(), slots.ravel(), None).reshape(slots.shape)
    rates = kit.HitRates.of(messages.channel.response, collision=np.mean(sent[0] == sent[1]))
    return kit.histogram_of_hits(study, counts[slots, sent].sum(axis=1), rates, len(messages), messages)


def test_a_protocol_from_the_kit_alone_matches_the_built_in_hash():
    fewbits.register(
        kit.Protocol("parity", "histogram", "private", "epsilon", "One parity.", lambda study: 1, parity_check)
    )
    values = np.random.default_rng(0).zipf(1.5, 5000) % 40
    own, built_in = (
        fewbits.run(fewbits.Study(domain=40, bits=1, epsilon=2, protocol=name), values, seed=1)
        for name in ("parity", "linear-hash")
    )
    assert not np.allclose(own.estimate, own.unbiased, atol=1e-3)
    for field in "estimate", "unbiased", "low", "high":
        assert getattr(own, field) == pytest.approx(getattr(built_in, field), abs=1e-12)
