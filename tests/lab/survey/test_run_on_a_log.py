"""A survey on a log, from the command line and from Python, and the forms of its history."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewbits
from fewbits.cli.main import main
from fewbits.lab.report.survey.series import cells
from fewbits.lab.report.survey.statement import Statement
from fewbits.lab.survey.play import Ledgers
from fewbits.protocols.survey.resolved import resolve_survey

FILE = """name = "app"
every = "1d"
budget = 8
per = "2d"
users = 900
[question.os]
domain = "systems.txt"
[question.load]
task = "mean"
range = [0, 10]
group = "arm"
"""
SYSTEMS = ["linux", "=1+1"]
QUESTIONS = {"os": {"domain": SYSTEMS}, "load": {"task": "mean", "range": [0, 10], "group": "arm"}}
SURVEY = fewbits.Survey(name="app", every="1d", budget=8, per="2d", users=900, question=QUESTIONS)
RUN = ("run", "in/app.toml", "--data", "log.csv", "--id-column", "device", "--time-column", "day", "--seed", 1)


def command(capfd, *arguments, status=0):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, arguments)))
    out, errors = capfd.readouterr()
    assert end.value.code == status, errors
    return errors if status else out


@pytest.fixture(scope="module")
def log():
    """Six days, of which the third has no rows. On the fifth, most devices leave linux."""
    rng, day = np.random.default_rng(0), np.repeat([0, 1, 3, 4, 5], 900)
    return pd.DataFrame(
        {
            "device": np.tile(np.arange(900), 5),
            "day": pd.Timestamp("2027-01-01") + pd.to_timedelta(day, "D"),
            "os": np.where(rng.random(len(day)) < np.where(day < 4, 0.8, 0.2), *SYSTEMS),
            "load": np.where(rng.random(len(day)) < 0.1, np.nan, rng.integers(4, 9, len(day))),
            "arm": np.tile(["a", "b"], len(day) // 2),
        }
    )


def run(log, survey=SURVEY, **options):
    return fewbits.run(survey, log, id_column="device", time_column="day", **{"seed": 1} | options)


@pytest.fixture(scope="module")
def history(log):
    return run(log)


@pytest.fixture
def files(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/app.toml").write_text(FILE)
    Path("in/systems.txt").write_text("\n".join(SYSTEMS))
    log.sample(frac=1, random_state=0).to_csv("log.csv", index=False)


def test_a_shuffled_file_gives_the_json_of_the_frame(files, history, capfd):
    printed = json.loads(command(capfd, *RUN, "--json"))
    assert fewbits.History.from_dict(printed) == history
    assert [period["start"] for period in printed["periods"]] == [
        f"2027-01-0{day}T00:00:00+00:00" for day in range(1, 7)
    ]
    assert printed["periods"][2]["questions"] == {"os": None, "load": None}
    assert [(alert["question"], alert["start"][:10]) for alert in printed["alerts"]] == [("os", "2027-01-05")]


def test_the_truth_is_that_of_every_active_device(log, history):
    first, result = log[:900], history.periods[0].questions["load"]
    assert result.users == result.response.answered < 600
    assert result.truth == pytest.approx(first["load"].mean())
    assert result.groups["b"].truth == pytest.approx(first["load"][first["arm"] == "b"].mean())


def test_missing_numbers_are_counted_in_a_note_that_a_page_leaves_out(log, history):
    words = f"load had 4,500 values: {log['load'].isna().sum()} empty or no number"
    assert words in history.notes[0]
    bare = replace(history, periods=())
    assert [words in bare.to_html(truth=truth) for truth in (False, True)] == [False, True]


def test_every_kind_of_question_is_planned_and_played_with_a_handful_of_devices(log):
    numbers = {"column": "load", "range": [0, 10], "group": "arm"}
    questions = {
        "cross": {"column": ["os", "arm"], "domain": [["linux"], ["a", "b"]], "other": False},
        "curve": {"task": "density", **numbers},
        "levels": {"task": "quantile", "q": [0.5, 0.9], **numbers},
        "top": {"task": "heavy-hitters", "column": "os", "length": 5},
    }
    survey, few = SURVEY.replace(users=20, question=questions), log[log["device"] < 20]
    history = run(few, survey)
    assert history == run(few, survey)
    assert all(history.pooled().periods[0].questions.values())
    assert set(history.to_frame()["question"]) == set(questions)
    assert all(words in str(history) for words in ("linux / a", "median", "90th percentile"))
    assert "..." not in str(history)
    assert "finds none" in str(fewbits.plan(survey.replace(question={"top": questions["top"]})))


def test_later_rows_change_nothing_that_came_before(log, history):
    newcomers = log[-900:].assign(device=-1 - np.arange(900))
    longer = run(pd.concat([log[:-900], newcomers]))
    assert (longer.periods[:5], longer.alerts[:1]) == (history.periods[:5], history.alerts)
    assert run(log, seed=None).periods[0] != history.periods[0]


def test_the_latest_periods_pool_into_a_narrower_interval(files, history, capfd):
    pooled = json.loads(command(capfd, *RUN, "--last", 2, "--pool", "--json"))
    (period,), own = pooled["periods"], [each.questions["os"] for each in history.periods[-2:]]
    assert (period["start"][:10], period["end"][:10], pooled["pooled_periods"]) == ("2027-01-05", "2027-01-07", 2)
    assert period["questions"]["os"]["users"] == own[0].users + own[1].users
    assert period["questions"]["os"]["stderr"][0] < 0.8 * own[0].stderr[0]
    assert not history.last(1).alerts


def test_a_redefined_question_is_pooled_only_since_then(log, history):
    other = run(log, SURVEY.replace(question={"os": {"domain": ["linux"]}}))
    changed = replace(history, periods=history.periods[:4] + other.periods[4:])
    assert changed.pooled().periods[0].questions["os"].labels == ["linux", "(other)"]
    assert "os was redefined, so it is pooled only from 2027-01-05" in changed.pooled().notes[-1]
    assert "redefined on 2027-01-05" in " ".join(str(changed).split())


def test_the_csv_is_the_frame_without_the_truth_and_safe_in_a_spreadsheet(files, history, capfd):
    rows, frame = list(csv.DictReader(io.StringIO(command(capfd, *RUN, "--csv")))), history.to_frame()
    assert set(frame) - set(rows[0]) == {"truth"}
    assert [row["label"] for row in rows[:3]] == ["linux", "'=1+1", "(other)"]
    assert [row["group"] for row in rows[3:6]] == ["", "a", "b"]
    np.testing.assert_array_equal([float(row["estimate"] or "nan") for row in rows], frame["estimate"])
    assert [row["alert"] for row in rows if row["alert"]] == [history.alerts[0].text]


def test_the_table_fits_a_terminal_and_has_every_period(history):
    lines = str(history).splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("2027-01-0") for line in lines) == 12
    assert "none has ended yet" in str(replace(history, periods=(), alerts=()))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (RUN[:4], "give --id-column NAME and --time-column NAME"),
        ((*RUN, "--epsilon", 1), "--epsilon is for one study"),
        ((*RUN, "--json", "--csv"), "give one"),
        ((*RUN, "--processes", 2), "a survey's devices share one"),
        ((*RUN, "--time-column", "days"), "has no column 'days'; did you mean 'day'?"),
        (("run", "--bits", 1, "--column", "os", *RUN[2:]), "--id-column is for a survey"),
        (("plan", "in/app.toml", "--accuracy", 0.1), "finds the margins"),
        (("audit", "in/app.toml"), "is a survey"),
    ],
)
def test_a_wrong_command_exits_2_and_says_why(files, capfd, arguments, words):
    assert words in command(capfd, *arguments, status=2)


def test_a_plan_says_what_a_device_spends_and_four_times_the_users_halve_the_margin(files, capfd):
    assert "at most epsilon 8 from a device in any 2 days" in command(capfd, "plan", "in/app.toml")
    plans = [
        json.loads(command(capfd, "plan", "in/app.toml", "--json", "--users", users)) for users in (10**6, 4 * 10**6)
    ]
    small, large = (plan["questions"]["os"] for plan in plans)
    assert large["margin"][0] == pytest.approx(small["margin"][0] / 2, rel=0.05)
    assert small["pooled_margin"][0] == pytest.approx(small["margin"][0] / 2**0.5, rel=0.05)


def test_the_ledgers_would_refuse_a_rota_that_left_no_room_for_a_late_answer():
    ledgers, device = Ledgers(budget=4, per=20, devices=1), np.array([0])
    assert [ledgers.charge(device, 4, start, start + 10)[0] for start in (0, 20, 30)] == [True, False, True]


def test_a_statement_owns_up_to_a_private_column_that_is_also_a_group():
    survey = SURVEY.replace(keep="9d", question=QUESTIONS | {"arm": {"domain": ["a", "b"]}})
    words = " ".join(str(Statement.of(resolve_survey(survey))).split())
    assert "'arm' is sent in the clear, with no noise, with each answer to 'load'" in words
    assert "does not keep it private" in words
    assert all(part in words for part in ("epsilon 8 from a device in any stretch of 2 days", "deleted after 9 days"))
    assert "No value is sent in the clear" in str(
        Statement.of(resolve_survey(SURVEY.replace(question={"os": {"domain": 2}})))
    )


def test_a_rare_share_beside_common_ones_is_not_shown_as_exact():
    result = fewbits.run(fewbits.Study(domain=2, epsilon=8.0), np.arange(10) % 2)
    table = np.array([[[0.5, 0.49, 0.51, 0], [0.5, 0.49, 0.51, 0], [0.0001, 0, 0.0003, 0]]])
    assert cells(result, table) == [["50.0% ±1.0", "50.0% ±1.0", "0.01% ±0.02"]]
