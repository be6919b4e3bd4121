import json
import math

import numpy as np
import pytest

import fewbits
from fewbits.cli.main import main
from fewbits.protocols.base.limits import MAX_USERS
from fewbits.protocols.planning.search import least_users
from tests.support.catalogue import DEVICES, EVERY_PROTOCOL, example


def command(capsys, *arguments):
    try:
        main(["plan", *map(str, arguments)])
        status = 0
    except SystemExit as end:
        status = end.code
    return status, *capsys.readouterr()


def mean_distance(study, shares, users, repeats):
    rng = np.random.default_rng(0)
    runs = (fewbits.run(study, rng.choice(len(shares), users, p=shares), seed=seed) for seed in range(repeats))
    return np.mean([np.abs(result.estimate - shares).sum() / 2 for result in runs])


@pytest.mark.parametrize("seed", range(20))
def test_search_finds_the_least_users_of_any_falling_curve(seed):
    rng = np.random.default_rng(seed)
    least, power = round(10 ** rng.uniform(0, 9)), rng.uniform(0.2, 1)
    found = least_users(lambda users: math.inf if users < least / 2 else (least / users) ** power, 1, 0.001)
    assert least <= found <= least * 1.001 + 1
    assert least_users(lambda users: (2 * MAX_USERS / users) ** power, 1, 0.001) is None


@pytest.mark.parametrize("entry", EVERY_PROTOCOL)
def test_a_plan_names_the_bits_and_rounds_that_a_run_spends(entry):
    study, columns = example(entry)
    plan, result = fewbits.plan(study, users=DEVICES, data=columns), fewbits.run(study, columns, seed=0)
    assert (plan.protocol, plan.model) == (result.protocol, result.model)
    assert plan.bits in (result.bits, study.bits, None)
    assert plan.rounds in (result.rounds, None)
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False))["users"] == DEVICES
    assert max(map(len, str(plan).splitlines())) <= 80


@pytest.mark.parametrize(
    "keys",
    [
        {"domain": 500, "epsilon": 2},
        {"task": "simulate", "domain": 20, "bits": 2},
        {"task": "mean", "range": (0, 9), "dimension": 5, "bits": 2},
        {"task": "quantile", "epsilon": 1},
        {"task": "density", "bits": 2},
        {"task": "heavy-hitters", "epsilon": 3},
    ],
)
def test_planned_users_buy_the_accuracy_they_were_planned_for(keys):
    study = fewbits.Study(**keys)
    plan = fewbits.plan(study, accuracy=0.05)
    assert 0.049 < fewbits.plan(study, users=plan.users).accuracy <= 0.05
    assert all(option.floor <= option.users for option in plan.protocols if option.floor and option.users)


def test_a_histogram_of_the_planned_size_meets_its_goal_and_half_the_users_do_not():
    """The mean of 6 runs varies by 2% of the goal, and lies 5 of those inside each bound: false alarms are 1e-6."""
    study, shares = fewbits.Study(domain=250, epsilon=3), np.arange(0.5, 250) / 31_250
    users = fewbits.plan(study, accuracy=0.12).users
    assert (
        0.8 < mean_distance(study, shares, users, 6) / 0.12 < 1.05 < mean_distance(study, shares, users // 2, 6) / 0.12
    )


@pytest.mark.parametrize("size", [300, 20_000])
def test_a_skewed_pilot_plans_fewer_users_and_they_suffice(size):
    """The mean of 8 runs varies by under 3% of the goal, so false alarms are below 1e-4."""
    shares = np.arange(1, size + 1) ** -1.2
    shares /= shares.sum()
    study = fewbits.Study(domain=size, epsilon=4)
    plan = fewbits.plan(study, accuracy=0.25, data=np.random.default_rng(1).choice(size, 100_000, p=shares))
    assert plan.users < fewbits.plan(study, accuracy=0.25).users / 2
    assert plan.floor is None
    assert 0.8 < mean_distance(study, shares, plan.users, 8) / 0.25 < 1.15


def test_a_pilot_of_close_numbers_plans_for_their_own_spread():
    study = fewbits.Study(task="mean", range=(0, 100), bits=10)
    pilot = np.random.default_rng(0).normal(50, 5, 20_000)
    assert fewbits.plan(study, accuracy=0.1, data=pilot).users == pytest.approx(2500, rel=0.2)
    assert fewbits.plan(study, accuracy=0.1).users == pytest.approx(250_000, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "sigma", "goal"),
    [
        ({"bits": 1}, 0.2, 1.5),
        ({"epsilon": 7, "other": True}, 3, 0.5),
        ({"family": "gaussian", "epsilon": 2}, 0.2, 0.1),
    ],
    ids=str,
)
def test_a_small_plan_for_a_pilot_of_numbers_comes_true(keys, sigma, goal):
    """Few users get fewer strata, and smaller groups in a search. The error of 150 runs varies by 7% or less."""
    study, rng = fewbits.Study(task="mean", range=(0, 100), **keys), np.random.default_rng(0)
    users = fewbits.plan(study, accuracy=goal, data=rng.normal(37.2, sigma, 2000)).users
    errors = [fewbits.run(study, rng.normal(37.2, sigma, users), seed=seed).estimate - 37.2 for seed in range(150)]
    assert users < 5000
    assert np.sqrt(np.mean(np.square(errors))) < 1.25 * goal


def test_a_plan_says_what_it_assumes_of_numbers():
    study = fewbits.Study(task="mean", range=(0, 10), epsilon=1)
    assert "Gaussian" in str(fewbits.plan(study.replace(sigma=1), accuracy=0.1))
    clipped, small = fewbits.plan(study, accuracy=0.1, data=[1, 4, 50, 900]).notes[::-1]
    assert "clip 2 of" in clipped and "rough" in small


def test_the_list_shows_what_a_public_coin_would_save():
    plan = fewbits.plan(fewbits.Study(task="identity-test", domain=4000, bits=1, model="private", distance=0.3))
    options = {option.protocol: option for option in plan.protocols}
    assert plan.protocol == "private-coin"
    assert options["central"].users < options["public-coin"].users < plan.users / 5
    assert [options[name].allowed for name in ("private-coin", "public-coin", "central")] == [True, False, False]


def test_a_goal_among_the_flags_replaces_that_of_the_file(tmp_path, capsys):
    (path := tmp_path / "study.toml").write_text("domain = 50\nepsilon = 1\naccuracy = 0.1\nusers = 7\n")
    own, flagged = (json.loads(command(capsys, path, "--json", *flags)[1]) for flags in ([], ["--users", 900]))
    assert own["accuracy"] == 0.1
    assert own["floor"] < own["users"]
    assert flagged["users"] == 900
    assert flagged["accuracy"] > 0.1


def test_a_pilot_file_gives_the_domain(tmp_path, capsys):
    (path := tmp_path / "pilot.csv").write_text("fruit\n" + "fig\npear\nplum\n" * 50)
    status, out, _ = command(capsys, "--data", path, "--column", "fruit", "--bits", 1, "--accuracy", 0.1)
    assert not status
    assert "pilot" in out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--domain 100000 --epsilon 0.1 --accuracy 0.01", "cannot be met"),
        ("--domain 10 --bits 1 --accuracy 0", "accuracy must be"),
        ("--domain 10 --bits 1", "needs a goal"),
        ("--domain 10 --bits 1 --distance 0.1", "is accuracy, not distance"),
        ("--domain 10 --bits 1 --accuracy 0.1 --users 5", "one goal"),
        ("--domain 10 --bits 1 --accuracy 0.1 --protocol randomised-response", "need 4 bits"),
        ("--bits 1 --accuracy 0.1", "give domain"),
        ("--task mean --bits 1 --accuracy 0.1", "needs range"),
    ],
)
def test_a_plan_that_cannot_be_made_exits_2(capsys, flags, words):
    status, out, err = command(capsys, *flags.split())
    assert (status, out) == (2, "")
    assert words in err


def test_a_live_plan_for_two_categories_at_one_bit_comes_true():
    """The mean of 200 errors has a standard error of 4%, so this fails by chance less than once in 10,000."""
    study = fewbits.Study(domain=2, bits=1)
    plan = fewbits.plan(study, accuracy=0.02)
    assert mean_distance(study.replace(other=True), [0.5, 0.5, 0], plan.live_users, 200) < 1.2 * 0.02
    assert mean_distance(study.replace(other=True), [0.5, 0.5, 0], plan.users, 200) > 1.2 * 0.02
    assert plan.to_dict()["live_users"] == plan.live_users
    assert all(f"{plan.live_users:,} devices" in shown for shown in (str(plan), plan._repr_html_()))


@pytest.mark.parametrize("keys", [{"domain": 2, "bits": 1}, {"task": "quantile", "epsilon": 1}])
def test_live_users_are_those_of_a_run_that_sets_other(keys):
    study = fewbits.Study(**keys)
    live, opted_out = (fewbits.plan(study.replace(other=other), accuracy=0.02) for other in (True, False))
    assert fewbits.plan(study, accuracy=0.02).live_users == live.users == live.live_users != opted_out.users
    assert opted_out.live_users == opted_out.users and "Live" not in str(opted_out)
    assert fewbits.plan(study, users=opted_out.users).live_users == pytest.approx(live.users, rel=0.01)


def test_a_plan_says_why_a_study_cannot_run_live():
    plan = fewbits.plan(fewbits.Study(domain=4, bits=2, epsilon=1, protocol="randomised-response"), accuracy=0.1)
    assert plan.live_users is None and "A live study" in plan.notes[-1] and "bits" in plan.notes[-1]


def test_a_pilot_from_a_generator_gives_the_plan_that_its_list_does():
    study, values = fewbits.Study(task="mean", range=(0, 10), epsilon=1), [1, 4, 5, 9] * 50
    from_generator = fewbits.plan(study, accuracy=0.5, data=iter(values))
    assert from_generator.live_users > from_generator.users
    assert from_generator.to_dict() == fewbits.plan(study, accuracy=0.5, data=values).to_dict()


@pytest.mark.parametrize("keys", [{"bits": 1, "model": "sequential"}, {"channel": "leaky-query"}])
def test_a_constant_pilot_does_not_promise_a_perfect_histogram(keys):
    """With 45 users nothing leaks in one study of eight. The allowance is over five standard errors of the mean."""
    study = fewbits.Study(domain=466, other=False, **keys)
    errors = [1 - fewbits.run(study, [3] * 45, seed=seed).estimate[3] for seed in range(40)]
    assert np.mean(errors) / 4 < fewbits.plan(study, users=45, data=[3] * 5000).accuracy
