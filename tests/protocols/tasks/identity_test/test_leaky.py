"""Leaky queries: the channel, and each protocol's level and power. Each chance check errs under 1e-6."""

import numpy as np
import pytest
from scipy.stats import binomtest
from support.studies import resolved

import fewbits
from fewbits.proto.channels import decode_channel, encode_channel
from fewbits.protocols.base.errors import MalformedError
from fewbits.protocols.base.randomness import Randomness
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.leaky_query import LeakyQuery
from fewbits.protocols.choice import choose
from fewbits.protocols.tasks.identity_test.leaky import suspects
from fewbits.referee.engine import Engine

TESTERS = ["leaks", "leaky-halves", "follow-leaks"]
ZIPF = 1 / np.arange(1, 38) / (1 / np.arange(1, 38)).sum()
SPARSE = np.array([0, 0.7, 0, 0, 0.2, 0.1, 0])


class Fixed(Randomness):
    def __init__(self, words):
        self._words = np.array(words, np.uint32)

    def words(self, width):
        return self._words


def study_of(**keys):
    return fewbits.Study(**{"task": "identity-test", "channel": "leaky-query"} | keys)


def rejections(study, shares, users, runs, dropout=0.0):
    study, count = resolved(study, domain=len(shares), other=False, users=users), 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        values, engine = rng.choice(len(shares), users, p=shares), Engine(study, choose(study), seed)
        while engine.answer is None:
            prompt, tickets = engine.prompt, engine.speakers(range(users))
            present = (rng.random(len(tickets)) >= dropout) | (tickets == 0)
            heard = tickets[present]
            symbols = prompt.answer(values[heard], heard, prompt.slots(heard), seed)
            engine.accept(engine.check(prompt.round, range(users), symbols, present))
            engine.advance()
        count += engine.answer.pvalue <= study.alpha
    return count


def test_a_device_leaks_below_the_threshold_and_otherwise_replies():
    sent = Channel.of(LeakyQuery(10, 100, np.array([0b100], np.uint8)), None)
    query = decode_channel(encode_channel(sent)).encoder
    symbols = query.encode(np.array([2, 2, 9, 9], np.int8), np.zeros(4, np.uint8), Fixed([99, 100, 0, 2**32 - 1]))
    assert symbols.tolist() == [2, 11, 9, 10]


def test_a_seed_names_halves():
    assert LeakyQuery(11, 0, halves=3, seed=5).sets.sum(axis=1).tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    "fields",
    [
        {"size": 0},
        {"threshold": 2**32 + 1},
        {"halves": 9},
        {"seed": -1},
        {"members": np.zeros(3, np.uint8)},
        {"members": np.zeros(1)},
        {"members": np.zeros((1, 1), np.uint8)},
        {"members": np.zeros(1, np.uint8), "halves": 1},
    ],
)
def test_hostile_fields_are_refused(fields):
    with pytest.raises(MalformedError):
        LeakyQuery(**{"size": 16, "threshold": 1} | fields)


@pytest.mark.parametrize("protocol", TESTERS)
@pytest.mark.parametrize(("null", "users"), [(np.full(21, 1 / 21), 300), (ZIPF, 600), (SPARSE, 5)])
def test_the_level_holds_after_drop_outs(protocol, null, users):
    count = rejections(study_of(reference=null, protocol=protocol, alpha=0.2), null, users, 80, dropout=0.3)
    assert binomtest(count, 80, 0.2, alternative="greater").pvalue > 1e-6


@pytest.mark.parametrize(("protocol", "users"), [("leaks", 4000), ("leaky-halves", 3600), ("follow-leaks", 1200)])
def test_each_tester_has_power(protocol, users):
    count = rejections(study_of(protocol=protocol), np.tile([1.5, 0.5], 128) / 256, users, 50)
    assert binomtest(count, 50, 0.75, alternative="less").pvalue > 1e-6


def test_every_category_is_as_likely_a_suspect_under_the_null():
    rng = np.random.default_rng(0)
    counts = sum(suspects(rng.multinomial(20, ZIPF), ZIPF, rng).astype(int) for _ in range(2000))
    assert all(binomtest(count, 2000, 1 - (36 / 37) ** 20).pvalue > 1e-8 for count in counts)


@pytest.mark.parametrize("protocol", TESTERS)
def test_a_category_that_the_reference_rules_out_rejects(protocol):
    assert fewbits.run(study_of(reference=SPARSE, protocol=protocol), [0] * 100, seed=1).pvalue == 0


@pytest.mark.parametrize("model", ["private", "public", "sequential"])
@pytest.mark.parametrize("size", [1, 2, 1000])
def test_one_user_never_rejects_a_uniform_reference(model, size):
    assert not fewbits.run(study_of(domain=size, model=model), [0], seed=1).reject


def test_auto_uses_as_much_interaction_as_is_allowed():
    values = np.arange(3000) % 256
    models = "private", None, "sequential"
    assert [fewbits.run(study_of(domain=256, model=model), values).protocol for model in models] == TESTERS


@pytest.mark.parametrize(("keys", "words"), [({"epsilon": 5}, "no privacy"), ({"bits": 8}, "needs 9 bits")])
@pytest.mark.parametrize("task", ["histogram", "identity-test"])
def test_budgets_that_the_channel_would_break_are_refused(task, keys, words):
    with pytest.raises(fewbits.InputError, match=words):
        fewbits.run(study_of(task=task, domain=256, **keys), [0])


def test_leaks_give_a_histogram():
    values = np.random.default_rng(0).choice(7, 50_000, p=SPARSE)
    result = fewbits.run(study_of(task="histogram", domain=7, alpha=1e-7), values, seed=1)
    assert ((result.low <= SPARSE) & (result.high >= SPARSE) & (result.high - result.low < 0.05)).all()


def test_following_leaks_is_the_same_over_grpc():
    study, values = study_of(domain=100, model="sequential"), np.arange(2000) % 100
    assert fewbits.run(study, values, seed=3, via="grpc", processes=1) == fewbits.run(study, values, seed=3)


def test_following_leaks_sees_a_common_category_shrink():
    """Only about 60 devices leak, and they hardly show it. The first stage's halves are six standard errors out."""
    reference, shares = (np.r_[common, np.full(4095, (1 - common) / 4095)] for common in (0.9, 0.75))
    study = fewbits.Study(
        task="identity-test", domain=4096, reference=reference, channel="leaky-query", protocol="follow-leaks"
    )
    rng = np.random.default_rng(0)
    assert sum(fewbits.run(study, rng.choice(4096, 4000, p=shares), seed=seed).reject for seed in range(10)) >= 7
