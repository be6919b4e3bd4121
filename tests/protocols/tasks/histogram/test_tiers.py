"""The tiered hash. A check against a mean allows five standard errors: a false alarm in about a million."""

import numpy as np
import pytest
from support.studies import resolved

import fewbits
from fewbits.protocols.base.errors import MalformedError
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.linear_hash import LinearHash
from fewbits.protocols.channels.tiered_hash import TieredHash
from fewbits.protocols.choice import choose
from fewbits.protocols.rounds import Messages
from fewbits.protocols.tasks.histogram.tiers import RoundShares, hash_for

LEADERS = np.array([0, 5, 11], np.uint8)


def lopsided(size):
    """Five categories hold nine tenths."""
    return np.append(np.full(5, 0.18), np.full(size - 5, 0.1 / (size - 5)))


def planned(shares, users=900_000, **keys):
    study = resolved(domain=len(shares), users=10**6, other=False, **keys)
    return hash_for(study, shares, np.full(len(shares), 1e6), users, np.random.default_rng(0))


@pytest.mark.parametrize(
    "fields",
    [
        (12, 3, 2, 0, LEADERS),
        (12, 3, 2, 4, LEADERS),
        (12, 2**31, 2, 1, LEADERS),
        (12, 3, 5, 1, LEADERS),
        (11, 3, 2, 1, LEADERS),
        (12, 3, 2, 1, np.array([-1])),
        (12, 3, 2, 1, np.zeros((1, 1), np.uint8)),
        (12, 3, 2, 1, np.zeros(13, np.uint8)),
    ],
)
def test_hostile_fields_are_refused(fields):
    with pytest.raises(MalformedError):
        TieredHash(*fields)


def test_leaders_get_their_cells_where_the_symbols_outgrow_a_byte():
    encoder, values = TieredHash(300, 8, 2, 3, LEADERS), np.arange(300)
    plain, tiered = (one.encode(values, values, None).astype(int) for one in (encoder.hash, encoder))
    plain[LEADERS] = 256 + plain[LEADERS] % 8
    assert (tiered == plain).all()


def test_messages_in_their_exact_proportions_give_the_shares_and_their_variance():
    encoder, holders = TieredHash(12, 3, 2, 2, LEADERS), np.array([9, 1, 0, 2, 1, 5, 0, 0, 3, 1, 1, 2])
    channel, shares = Channel.of(encoder, 2), holders / holders.sum()
    keep, found, squares = channel.response.keep, np.zeros(12), np.zeros(12)
    for slot in range(encoder.slots):
        own = np.bincount(encoder.encode(np.arange(12), np.full(12, slot), None), shares, 12)
        for symbol, chance in enumerate((keep * own + (1 - keep) / 12) / encoder.slots):
            message = Messages(channel, *np.array([[0], [slot], [symbol]], np.uint8), 0)
            reading = RoundShares.of(message).shares
            found, squares = found + chance * reading, squares + chance * reading**2
    np.testing.assert_allclose(found, shares, atol=1e-12)

    rng = np.random.default_rng(0)
    values, slots = rng.choice(12, 200_000, p=shares), rng.integers(encoder.slots, size=200_000)
    sent = np.where(rng.random(200_000) < keep, encoder.encode(values, slots, None), rng.integers(12, size=200_000))
    stated = RoundShares.of(Messages(channel, slots, slots.astype(np.uint8), sent.astype(np.uint8), 0))
    np.testing.assert_allclose(200_000 * stated.variance.at(shares), squares - shares**2, rtol=0.025)  # Eight errors.


def test_only_common_categories_lead_and_even_data_keeps_the_plain_hash():
    assert planned(lopsided(1000), epsilon=4).leaders.tolist() == [0, 1, 2, 3, 4]
    assert isinstance(planned(np.full(1000, 0.001), epsilon=4), LinearHash)


def test_prompts_and_messages_stay_short():
    assert planned(lopsided(1000), epsilon=4, bits=3).symbols <= 8
    encoder = planned(np.append(np.full(700, 0.9 / 700), np.full(20_000, 0.1 / 20_000)), 10**10, epsilon=4)
    assert encoder.symbols <= 64 and 0 < encoder.leaders.nbytes <= 1200


def test_tiers_measure_rare_categories_better_and_their_intervals_cover():
    shares, rng = lopsided(1000), np.random.default_rng(0)
    values, squares = rng.choice(1000, 100_000, p=shares), {}
    for protocol in "linear-hash", "tiered-hash":
        result = fewbits.run(fewbits.Study(domain=1000, epsilon=4, protocol=protocol), values, seed=1)
        squares[protocol] = np.mean((result.unbiased - shares)[5:] ** 2)
        assert np.mean((result.low <= shares) & (shares <= result.high)) > 0.915
    assert squares["tiered-hash"] < 0.8 * squares["linear-hash"]  # 0.55, give or take 0.04.


@pytest.mark.parametrize(
    ("keys", "tiered"),
    [
        ({}, True),
        ({"model": None}, False),
        ({"epsilon": 1}, False),
        ({"domain": 100}, False),
        ({"users": 300}, False),
        ({"epsilon": 12}, False),
        ({"bits": 1}, False),
    ],
)
def test_auto_picks_tiers_only_where_they_can_pay(keys, tiered):
    study = resolved(**{"domain": 8000, "epsilon": 4, "users": 10**6, "model": "sequential"} | keys)
    assert (choose(study).name == "tiered-hash") == tiered
