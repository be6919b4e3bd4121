"""A slice of the sweep for wrong answers, and planted faults that it must catch."""

import math
from dataclasses import replace

import numpy as np
import pytest

import fewbits
from benchmarks.validity.evidence import Evidence, Observation
from benchmarks.validity.settings import Setting, enrolled
from benchmarks.validity.stages import Effort
from benchmarks.validity.sweep import Sweep, run_sweep
from fewbits.protocols.kit import Answer, Channel, Identity, Protocol, Round, UnsuitedError, nearest_shares
from fewbits.protocols.registry import task_names
from fewbits.protocols.stats import widening

# With no limit on time, a sweep repeats exactly.
SMALL = Sweep(screening=Effort(math.inf, 8), following=Effort(math.inf, 64), probes=["answers"], processes=1)
HISTOGRAM = Setting({"task": "histogram", "users": 2000, "domain": 5, "bits": 3}, {"shape": "zipf 1.1"})
TEST = Setting({"task": "identity-test", "users": 200, "domain": 5, "bits": 3}, {"shape": "uniform"})


def plant(task, spoil, error=1.0):
    """Register a protocol in which devices send their category. `spoil` gives the fields that it gets wrong."""

    def rounds(study, coins):
        messages = yield Round(Channel.of(Identity(study.size), None))
        shares = messages.counts()[0] / len(messages)
        stderr = np.sqrt(shares * (1 - shares) / len(messages))
        sound = Answer(study.labels, shares, shares, low=shares - 2 * stderr, high=shares + 2 * stderr, stderr=stderr)
        return replace(sound, **spoil(sound, messages.rng)) if task == "histogram" else Answer(**spoil(messages.rng))

    def predicted(study):
        if study.epsilon or (study.bits or 0) < math.log2(study.size):
            raise UnsuitedError("it sends the category")
        return error / math.sqrt(study.users)

    fewbits.register(Protocol("planted", task, "private", "bits", "Planted.", predicted, rounds))


def convicted(setting, probes=("answers",), **keys):
    findings = run_sweep(replace(SMALL, probes=probes, given=[Setting(setting.study | keys, setting.data)]))
    assert not findings.flawed()
    return {verdict.suspect.check for verdict in findings.with_outcome("convicted")}


def test_a_sound_protocol_is_not_convicted():
    """The false-alarm rate is at most 0.01."""
    plant("histogram", lambda sound, rng: {})
    assert not convicted(HISTOGRAM, ["answers", "plan"], protocol="planted")


def hidden_by_widening(sound, rng):
    """The intervals are wrong, but stretched to the estimate and past it they would pass."""
    off = sound.unbiased + 3 * sound.stderr
    low, high = widening.widen_to_hold(sound.estimate - 2 * sound.stderr, off, off + 2 * sound.stderr)
    return {"low": low, "high": high}


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda sound, rng: {"low": sound.estimate - sound.stderr / 2}, "coverage of the largest entry"),
        (hidden_by_widening, "coverage"),
        (lambda sound, rng: {"unbiased": sound.unbiased + sound.stderr}, "bias upward"),
        (lambda sound, rng: {"stderr": sound.stderr / 2}, "stderr is too small"),
        (lambda sound, rng: {"stderr": sound.stderr * 4}, "stderr is too large"),
    ],
)
def test_a_planted_fault_in_an_answer_is_caught(spoil, check):
    plant("histogram", spoil)
    assert check in convicted(HISTOGRAM, protocol="planted")


def test_a_protocol_that_promises_too_much_fails_against_a_projection_its_plan_and_a_named_protocol():
    def spoil(sound, rng):
        return {"estimate": nearest_shares(sound.estimate + rng.normal(0, 0.2, 5)), "low": None, "high": None}

    plant("histogram", spoil, error=0.1)
    expected = {"total variation against a projection", "error against the plan", "auto against linear-hash"}
    assert expected <= convicted(HISTOGRAM, ["answers", "plan", "auto against linear-hash"])


@pytest.mark.parametrize(("most", "check"), [(0.1, "level"), (1, "power against the plan")])
def test_a_test_that_rejects_too_often_or_has_no_power_is_caught(most, check):
    plant("identity-test", lambda rng: {"pvalue": rng.uniform(0, most)})
    assert check in convicted(TEST, ["answers", "plan"], protocol="planted")


def test_a_protocol_that_does_worse_with_more_users_is_caught():
    plant("histogram", lambda sound, rng: {"estimate": np.eye(5)[0]} if sound.stderr.max() < 0.009 else {}, error=0.1)
    assert convicted(HISTOGRAM, ["more users"]) == {"more users"}


def test_a_new_protocol_enrols_itself_and_its_failure_prints_as_a_setting_that_fails_again():
    plant("histogram", lambda sound, rng: {"low": sound.estimate, "high": sound.estimate})
    assert "planted" in [protocol.name for protocol in enrolled()]
    quick = replace(SMALL, screening=Effort(math.inf, 2), following=Effort(math.inf, 16))
    findings = run_sweep(replace(quick, settings=2, protocols=["planted"], most_users=100))
    failure = next(line for line in findings.lines() if line.startswith("FAILED histogram planted: coverage"))
    assert run_sweep(replace(quick, given=[Setting.parse(failure.split("'")[-2])])).failed


def test_rates_have_the_exact_binomial_tail_and_few_measurements_convict_nobody():
    assert Evidence.of([Observation(miss, 0.07) for miss in (1, 1, 0)]).pvalue == pytest.approx(0.07**2 * 2.86)
    assert not Evidence.of([Observation(9 + noise / 1000, 1) for noise in range(15)]).convicts(0.01)
    assert Evidence.of([Observation(9 + noise / 1000, 1) for noise in range(16)]).convicts(1e-9)


@pytest.mark.parametrize("task", task_names())
def test_a_slice_of_the_sweep_finds_no_wrong_answer(task):
    """One small setting for each protocol. The false-alarm rate is at most 0.01 for a task, and far less in practice,
    since sound answers stand well inside the limits."""
    few = Effort(math.inf, 3)
    findings = run_sweep(replace(SMALL, settings=len(enrolled([task])), tasks=[task], most_users=500, screening=few))
    assert not findings.failed, "\n".join(findings.lines())
    assert all(found.observed or task == "heavy-hitters" for found in findings.screened)  # It may find no string.
