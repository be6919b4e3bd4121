"""Bisection: exact without privacy, and within its budget with it."""

import numpy as np
import pytest
from support.studies import resolved

import fewbits
from fewbits.proto.prompts import encode_prompt
from fewbits.protocols.choice import choose
from fewbits.referee.engine import Engine


def study(**keys):
    return fewbits.Study(**{"task": "quantile", "protocol": "bisection", "range": (0, 2**14 - 1), "bits": 14} | keys)


def with_dropouts(asked, values, gone):
    """`gone` gives, for a round, the devices that are silent in it."""
    settled = resolved(asked, users=len(values))
    engine, cohort = Engine(settled, choose(settled), 0), range(len(values))
    while engine.answer is None:
        prompt, tickets = engine.prompt, engine.speakers(cohort)
        present = ~gone(prompt.round)[tickets]
        symbols = prompt.answer(values[tickets], tickets, prompt.slots(tickets), 0)
        engine.accept(engine.check(prompt.round, cohort, symbols[present], present))
        assert encode_prompt(prompt).ByteSize() <= 32
        engine.advance()
    return engine.answer


def test_it_finds_the_least_value_with_q_of_the_cohort_at_or_below_it():
    rng = np.random.default_rng(0)
    for _ in range(150):
        low, percent = int(rng.integers(-50, 50)), int(rng.integers(1, 100))
        high = low + int(rng.integers(1, 64))
        values = rng.integers(low, high + 1, rng.choice([1, 2, 7, 100]))
        result = fewbits.run(study(range=(low, high), bits=6, q=percent / 100), values)
        assert result.estimate == min(v for v in values if 100 * (values <= v).sum() >= percent * len(values))


def test_spread_data_cost_few_bits_and_constant_data_cost_all():
    spread = fewbits.run(study(), np.random.default_rng(1).integers(2**14, size=5000))
    assert spread.traffic.payload_bits <= 3 * 5000
    assert fewbits.run(study(), np.full(50, 77)).traffic.payload_bits == 14 * 50


def test_too_few_bits_give_the_cell_that_holds_the_quantile():
    result = fewbits.run(study(range=(0, 1600), bits=4), np.array([10.0, 333.3, 900.0]))
    assert (result.low, result.estimate, result.high, result.bits) == (300, 400, 400, 4)


@pytest.mark.parametrize("leaving", ["at random", "the large", "all"])
def test_the_interval_holds_the_cohorts_quantile_whoever_drops_out(leaving):
    rng = np.random.default_rng(2)
    values = rng.integers(2**14, size=4001)
    leaves = {"at random": rng.random(4001) < 0.3, "the large": values > 4000, "all": values >= 0}[leaving]
    answer = with_dropouts(study(q=0.3), values, lambda number: leaves & (number > 2))
    truth = np.quantile(values, 0.3, method="inverted_cdf")
    assert 4095 <= answer.low <= truth <= answer.high <= 8191
    assert answer.low <= answer.estimate <= answer.high
    assert "dropped out" in answer.notes[-1]
    if leaving == "at random":
        assert answer.estimate == pytest.approx(truth, abs=200)


def test_with_epsilon_everyone_speaks_and_the_costs_add_up_within_the_budget():
    result = fewbits.run(study(epsilon=1.0), np.arange(300), seed=3)
    assert (result.rounds, result.bits, result.traffic.payload_bits) == (14, 14, 14 * 300)
    assert 0.99 < result.epsilon <= 1


def test_auto_picks_it_only_without_privacy():
    blackboard = study(protocol="auto", model="blackboard", bits=10).replace(users=10_000)
    assert choose(resolved(blackboard, users=100_000_000, bits=20, range=(0, 2**20 - 1))).name == "bisection"
    assert choose(resolved(blackboard, epsilon=20.0)).name != "bisection"


@pytest.mark.parametrize("keys", [{"range": (0, 1.5)}, {"range": (0, 1)}, {"range": (0, 1), "epsilon": 16.0}], ids=str)
def test_a_range_with_few_whole_numbers_still_gives_fractions(keys):
    assert fewbits.run(study(**keys), np.linspace(0, 0.6, 20_001), seed=4).estimate == pytest.approx(0.3, abs=0.03)
