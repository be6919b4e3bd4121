"""Independence tests. Each check of a level or a law fails by chance less than once in a million."""

import math
import re

import numpy as np
import pytest
from scipy.special import bdtrc, chdtrc

import fewbits
from fewbits.proto.channels import decode_channel, encode_channel
from fewbits.protocols.base.coins import coin
from fewbits.protocols.base.errors import MalformedError
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.linear_hash import LinearHash
from fewbits.protocols.channels.pair_hash import PairHash
from fewbits.protocols.channels.partition import Partition
from fewbits.protocols.stats.contingency import draw_tables
from fewbits.protocols.tasks.independence_test.tables import untie

TESTERS = [
    {"protocol": "central"},
    {"protocol": "public-coin", "bits": 1},
    {"protocol": "public-coin", "bits": 2},
    {"protocol": "public-coin", "epsilon": 1},
    {"protocol": "private-coin", "bits": 1, "epsilon": 2},
    {"protocol": "private-coin", "epsilon": 1},
    {"protocol": "private-coin", "epsilon": 6},
]
SKEWED = np.outer([0.8, 0.15, 0, 0.05, 0], [0.1, 0, 0.9])


def rejections(joint, users, runs, **keys):
    study = fewbits.Study(task="independence-test", domain=list(joint.shape), **keys)
    rng = np.random.default_rng(0)
    samples = (np.c_[np.divmod(rng.choice(joint.size, users, p=joint.ravel()), joint.shape[1])] for _ in range(runs))
    return sum(fewbits.run(study, pairs, seed=seed).reject for seed, pairs in enumerate(samples))


def fits(counts, shares):
    expected = counts.sum() * shares
    return chdtrc(counts.size - 1, ((counts - expected) ** 2 / expected).sum()) > 1e-6


@pytest.mark.parametrize("keys", TESTERS, ids=str)
@pytest.mark.parametrize("users", [30, 5000])
def test_skewed_independent_columns_hold_the_level(keys, users):
    assert bdtrc(rejections(SKEWED, users, 60, alpha=0.1, **keys) - 1, 60, 0.1) > 1e-6


@pytest.mark.parametrize("keys", TESTERS, ids=str)
def test_dependence_among_four_cells_is_found(keys):
    joint = np.zeros((5, 3))
    joint[1, 0] = joint[3, 2] = 0.5
    assert rejections(joint, 10_000, 8, **keys) >= 7


@pytest.mark.parametrize("keys", TESTERS, ids=str)
def test_one_device_or_one_category_is_no_evidence(keys):
    assert rejections(SKEWED, 1, 2, **keys) == rejections(np.full((1, 4), 0.25), 100, 2, **keys) == 0


def test_tables_are_drawn_from_the_law_given_their_margins():
    rows, columns = np.array([[3, 1, 2]]), np.array([[2, 0, 1, 2, 1]])
    tables = draw_tables(rows, columns, 20_000, np.random.default_rng(0))[:, 0]
    assert (tables.sum(axis=2) == rows).all()
    assert (tables.sum(axis=1) == columns).all()
    distinct, counts = np.unique(tables, axis=0, return_counts=True)
    factorial = np.array([1, 1, 2, 6])
    shares = factorial[rows].prod() * factorial[columns].prod() / math.factorial(6) / factorial[distinct].prod((1, 2))
    assert shares.sum() == pytest.approx(1)
    assert fits(counts, shares)


def test_the_referee_unties_what_randomised_response_tied():
    keep, part, rng = 0.75, 0.5, np.random.default_rng(0)
    heard = rng.multinomial(10**7, (keep * SKEWED + (1 - keep) / 15).ravel()).reshape(1, 5, 3)
    shares = np.outer(part * SKEWED.sum(axis=1) + (1 - part) / 5, part * SKEWED.sum(axis=0) + (1 - part) / 3)
    assert fits(untie(heard, keep, rng)[0], shares)
    assert not fits(heard[0], shares)


@pytest.mark.parametrize(("margin", "wald"), [(0.2, 5800), (0.1, 7700)])
def test_uneven_margins_need_about_the_users_of_a_wald_test(margin, wald):
    joint = np.outer(*2 * [[1 - margin, margin]]) + margin * (1 - margin) * 0.4 * np.array([[1, -1], [-1, 1]])
    assert rejections(joint, int(1.3 * wald), 40, epsilon=1) >= 22  # Power 0.85 falls short once in a million.


@pytest.mark.parametrize("keys", [*TESTERS, {"epsilon": 3}], ids=str)
def test_columns_that_go_missing_together_are_independent_where_they_are_listed(keys):
    study = fewbits.Study(task="independence-test", domain=[3, 2], other=True, alpha=0.001, **keys)
    rng = np.random.default_rng(0)
    pairs = np.c_[rng.choice(3, 40_000, p=[0.7, 0.2, 0.1]), rng.random(40_000) < 0.2]
    gone = rng.random((40_000, 1)) < 0.4
    results = [fewbits.run(study, np.where(gone, 9, each), seed=0) for each in (pairs, pairs[:, [1, 1]])]
    assert results[0].pvalue > 1e-6 and results[1].reject
    assert re.search(r"listed value in both columns: about [56]\d%", " ".join(results[0].notes))


def test_room_for_missing_values_costs_few_users_and_a_pilot_with_even_margins_saves_some():
    study = fewbits.Study(task="independence-test", domain=[2, 2], epsilon=1, distance=0.05)
    plan = fewbits.plan(study)
    assert plan.users < plan.live_users < 1.3 * plan.users
    assert fewbits.plan(study, data=np.indices((2, 2)).reshape(2, -1).T.repeat(50, axis=0)).users < plan.users / 1.8


@pytest.mark.parametrize("one_bit", [False, True])
@pytest.mark.parametrize("partitions", [0, 90])
def test_the_pair_hash_follows_its_definition_after_crossing_the_wire(partitions, one_bit):
    sent = Channel.of(PairHash(20, 6, 2, 2, partitions, 9, one_bit), 1)
    encoder = decode_channel(encode_channel(sent)).encoder
    slots, first, second = np.indices((encoder.slots, 20, 6)).reshape(3, -1)
    views = slots // 4 if one_bit else slots
    if partitions:
        row = Partition(20, 2, 90, coin(9, 0)).encode(first, views, None)
        column = Partition(6, 2, 90, coin(9, 1)).encode(second, views, None)
    else:
        row = LinearHash.spread(20, 1).encode(first, views // 7, None)
        column = LinearHash.spread(6, 1).encode(second, views % 7, None)
    expected = np.choose(slots % 4, [row, column, row ^ column, row ^ column]) if one_bit else 2 * row + column
    narrow = slots.astype(np.min_scalar_type(encoder.slots - 1))
    assert (encoder.encode(np.c_[first, second].astype(np.uint8), narrow, None) == expected).all()


@pytest.mark.parametrize(
    "fields",
    [
        (0, 4, 0, 2),
        (2**31, 4, 2, 2),
        (8, 8, 3, 2),
        (8, 8, 0, 2),
        (8, 8, 16, 2),
        (8, 8, 4, 2, 0, 0, True),
        (8, 8, 8, 8, 2**31),
        (2**20, 2**20, 2, 2),
        (2**20, 2**20, 2, 2, 100),
    ],
)
def test_a_hostile_pair_hash_is_refused(fields):
    with pytest.raises(MalformedError):
        PairHash(*fields)
