"""The task `simulate` and inference on its samples, as a user meets them. Each chance check errs under 1e-5."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

import fewbits
from fewbits.protocols.channels.blocks import Blocks
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.registry import find_task
from fewbits.protocols.rounds import Messages
from fewbits.protocols.tasks.simulate.samplers import AT_RANDOM, MISS, Queues

SAMPLERS = ["simulate-and-infer", "random-blocks"]
SHARES = np.array([0.5, 0.2, 0.1, 0.1, 0.05, 0.03, 0.02])


def draw(users, seed=0, shares=SHARES):
    return np.random.default_rng(seed).choice(len(shares), users, p=shares)


def simulate(values, **keys):
    return fewbits.run(fewbits.Study(task="simulate", **keys), values, seed=1)


@pytest.mark.parametrize("keys", [*({"bits": 2, "protocol": name} for name in SAMPLERS), {"protocol": "central"}])
def test_a_prefix_of_the_samples_is_a_fair_sample_of_a_sorted_file(keys):
    samples = simulate(np.sort(draw(200_000)), domain=7, **keys).estimate
    assert samples.dtype == np.int64
    assert chisquare(np.bincount(samples[:3000], minlength=7), 3000 * SHARES).pvalue > 1e-6


@pytest.mark.parametrize(("size", "bits"), [(3, 1), (50, 1), (100, 3)])
@pytest.mark.parametrize("point_mass", [False, True])
def test_a_sample_takes_few_users_and_as_many_as_predicted(size, bits, point_mass):
    blocks = -(-size // (2**bits - 1))
    users = 4000 * blocks
    values = np.full(users, size - 1) if point_mass else np.random.default_rng(0).integers(size, size=users)
    samples = simulate(values, domain=size, bits=bits).estimate
    assert users / len(samples) < 2.5 * blocks
    assert len(samples) > 0.9 * AT_RANDOM.expected(users, blocks)
    assert set(samples) <= set(values)


@pytest.mark.parametrize(
    ("keys", "value", "sample"),
    [
        ({"domain": ["a", "b", "c"]}, "b", "b"),
        ({"domain": [10, 20, 30], "other": False}, 20, 20),
        ({"domain": [0.5, 1.5, 2.5], "other": False}, 1.5, 1.5),
        ({"domain": [2**70, 1, 2], "other": False}, 1, "1"),
        ({"domain": 3, "other": True}, 9, "(other)"),
    ],
)
def test_samples_are_labels_and_survive_json(keys, value, sample):
    result = simulate([value] * 200, bits=1, **keys)
    assert set(result.estimate.tolist()) == {sample}
    assert fewbits.Result.from_dict(json.loads(json.dumps(result.to_dict()))) == result


@pytest.mark.parametrize("protocol", ["auto", *SAMPLERS])
def test_epsilon_is_refused_in_plain_words(protocol):
    with pytest.raises(fewbits.InputError, match="no private form"):
        simulate(draw(100), domain=7, epsilon=1, protocol=protocol)


@pytest.mark.parametrize("protocol", ["auto", *SAMPLERS])
def test_too_few_users_give_no_samples_and_a_note(protocol):
    result = simulate([1], domain=1000, bits=1, protocol=protocol)
    assert len(result.estimate) == 0
    assert "Too few devices" in result.notes[-1]


def test_a_place_past_the_last_category_is_a_miss():
    encoder = Blocks(4, 3)
    messages = Messages(Channel.of(encoder, None), np.arange(2), np.array([0, 1]), np.array([2, 2]), 0)
    assert Queues.of(encoder, messages).answers.tolist() == [2, MISS]


def test_a_histogram_of_samples_covers_the_truth_or_says_nothing():
    study = fewbits.Study(domain=7, bits=1, protocol="simulate-and-infer", alpha=1e-6)
    ample, scant = (fewbits.run(study, draw(users), seed=1) for users in (300_000, 3))
    assert ((ample.low <= SHARES) & (ample.high >= SHARES) & (ample.high - ample.low < 0.08)).all()
    assert (scant.high - scant.low == 1).all()
    assert fewbits.run(study.replace(protocol="auto"), draw(1000)).protocol != study.protocol


def test_a_test_on_samples_holds_its_level_and_has_power():
    study = fewbits.Study(task="identity-test", reference=SHARES, bits=1, protocol="simulate-and-infer")
    rejections = sum(fewbits.run(study, draw(3000, seed), seed=seed).reject for seed in range(150))
    assert binomtest(rejections, 150, 0.05, alternative="greater").pvalue > 1e-6
    assert fewbits.run(study, draw(10_000, shares=SHARES[::-1]), seed=1).reject
    assert not fewbits.run(study, [6], seed=1).reject


def test_text_samples_are_the_same_over_grpc():
    study, values = fewbits.Study(task="simulate", bits=1), np.array(list("abcdefg"))[draw(2000)]
    assert fewbits.run(study, values, seed=3, via="grpc", processes=1) == fewbits.run(study, values, seed=3)


def test_a_sweep_scores_samples_of_numbers_that_come_as_text():
    study = fewbits.Study(task="simulate", domain=2, bits=2, other=True)
    result = fewbits.run(study, [0, 1, 1, None], seed=0)
    population = SimpleNamespace(labels=result.labels, shares=np.array([0.25, 0.25, 0.5]))
    assert find_task("simulate").loss.measure(result, population, None) == pytest.approx(0.25)
