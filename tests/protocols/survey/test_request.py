"""A survey's keys, the rota that they lead to, and opening a survey again."""

import json

import pytest

from fewbits import InputError, Study, Survey
from fewbits.protocols.survey.resolved import ResolvedSurvey, resolve_survey

OS, LOAD = {"domain": ["linux", "mac", "windows"]}, {"task": "mean", "range": [0, 64]}
KEYS = {"name": "app", "every": "1d", "budget": 8, "per": "28d", "users": 50_000, "question": {"os": OS, "load": LOAD}}


def resolved(earlier=None, **changes):
    return resolve_survey(Survey(**KEYS | changes), 7, earlier)


def test_blanks_are_filled_and_json_gives_the_same_survey_back():
    survey = resolved()
    os = survey.questions["os"]
    assert (survey.request.keep, os.column, os.name, os.duration, os.other) == ("56d", "os", "os", "1d", True)
    assert os.users == round(50_000 * survey.rota.turns / 29 / 2)
    assert Survey(**json.loads(survey.request.to_json())) == survey.request
    again = ResolvedSurvey.from_json(survey.to_json())
    assert (again.rota, again.questions["os"].given()) == (survey.rota, os.given())


@pytest.mark.parametrize("budget", [0.001, 0.7, 8, 10, 100, 1e6])
@pytest.mark.parametrize(("every", "per"), [("1d", "28d"), ("1s", "28d"), ("7d", "1d"), ("5h", "1d")])
def test_all_of_a_devices_turns_fit_the_budget_and_waste_little_of_it(budget, every, per):
    survey = resolved(budget=budget, every=every, per=per)
    assert 0.999 * min(budget, 20 * survey.rota.cycle) <= survey.spends <= budget


def test_a_large_domain_takes_fewer_and_dearer_turns_than_a_yes_or_no():
    turns = [resolved(question={"x": {"domain": size}}).rota.turns for size in (2, 100_000)]
    assert turns[0] > turns[1] == 1


def test_a_stated_epsilon_or_channel_is_kept_and_limits_the_turns():
    survey = resolved(question={"os": Study(**OS, epsilon=1), "on": {"domain": 2, "channel": [[0.8, 0.2], [0.2, 0.8]]}})
    assert (survey.rota.turns, survey.epsilons) == (5, {"os": 1, "on": pytest.approx(1.3863, abs=1e-4)})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"evry": "1d"}, "unknown key 'evry'; the nearest valid key is 'every'"),
        ({"per": None}, "a survey needs per"),
        ({"users": None}, "a survey needs users"),
        ({"every": "daily"}, "every must be a whole number of seconds"),
        ({"budget": True}, "budget must be a number"),
        ({"epsilon": 1}, "epsilon is a key of a question"),
        ({"os": OS}, r"is written \[question.os\]"),
        ({"question": [OS]}, "single brackets"),
        ({"question": {"a": {"b": OS}}}, r'needs quotes: \[question."a.b"\]'),
        ({"question": {"os": OS, " os": OS}}, "two questions are named 'os'"),
        ({"question": {"os": {"domian": 3}}}, "question 'os', unknown key 'domian'.*'domain'"),
        ({"question": {"os": {}}}, "question 'os', .* needs domain"),
        ({"question": {"os": OS | {"keep": "9d"}}}, "question 'os', the key 'keep' is for the whole survey"),
        ({"question": {"os": OS | {"users": 9}}}, "question 'os', the key 'users' has no place"),
        ({"question": {"os": OS | {"task": "identity-test"}}}, "question 'os', task is identity-test"),
        ({"question": {"os": OS | {"model": "sequential"}}}, "question 'os', model is sequential"),
        ({"question": {"os": OS | {"protocol": "central"}}}, "question 'os', protocol is central"),
        ({"question": {"os": OS | {"protocol": "adaptive-blocks"}}}, "question 'os', protocol .* several rounds"),
        ({"question": {"on": {"domain": 2, "channel": [[1, 0], [0, 1]]}}}, "question 'on', channel gives no privacy"),
        ({"question": {"os": OS | {"epsilon": 9}}}, "no rota fits: in the question 'os'.* epsilon = 8 .* budget = 9"),
    ],
)
def test_a_mistake_names_its_question_and_its_key(changes, words):
    with pytest.raises(InputError, match=words):
        resolved(**changes)


def test_opening_again_changes_the_questions_but_never_the_rota():
    first = resolved()
    second = resolved(first, per="672h", users=900, question={"load": LOAD, "page": {"domain": 100_000}})
    assert (second.rota, list(second.questions), second.spends) == (first.rota, ["load", "page"], first.spends)
    for changes in {"budget": 16}, {"every": "1h"}, {"per": "7d"}:
        with pytest.raises(InputError, match=f"was opened with {next(iter(changes))} = "):
            resolved(first, **changes)
    with pytest.raises(InputError, match=f"question 'os'.*nearest that fits is epsilon = {first.epsilons['os']:g}"):
        resolved(first, question={"os": OS | {"epsilon": 7}})
