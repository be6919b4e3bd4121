"""What raises an alert, and what it says. The results are made by hand, with a standard error of 1 or of 1%."""

from dataclasses import replace

import numpy as np

from fewbits.protocols.result import Measured, ResultData, Traffic
from fewbits.protocols.survey.alerts import MEMORY, Watcher
from fewbits.protocols.survey.history import Period
from fewbits.protocols.survey.rota import Rota

ROTA = Rota(0, 86_400, 2, 29)
COMMON = {"protocol": "any", "model": "private", "rounds": 1, "bits": 2, "epsilon": 4, "alpha": 0.05, "seconds": 0}


def mean(value, users=400, clip=(0, 100), **groups):
    return ResultData(
        **COMMON,
        task="mean",
        traffic=Traffic(0),
        measured=Measured(clip=clip, group="arm" if groups else None),
        users=users,
        estimate=value,
        stderr=20 / users**0.5,
        groups={name: mean(own, users) for name, own in groups.items()} or None,
    )


def shares(task="histogram", **given):
    values = np.array(list(given.values()))
    own = {"labels": list(given), "estimate": values, "stderr": np.full(len(values), 0.01)}
    return replace(mean(0), task=task, measured=Measured(), **own)


def periods_of(results):
    return [Period.of(ROTA, day, {"q": result}, {}) for day, result in enumerate(results)]


def alerts(results):
    watcher = Watcher(28)
    return {day: alert for day, period in enumerate(periods_of(results)) for alert in watcher.add(period)}


def test_one_change_makes_one_alert_that_says_what_and_how_much():
    found = alerts([shares(linux=0.2, mac=0.3, windows=0.5)] * 10 + [shares(linux=0.33, mac=0.3, windows=0.37)] * 60)
    assert list(found) == [10]
    assert found[10].start == "1970-01-11T00:00:00+00:00"
    assert "he share of 'linux' rose from 20% to 33%, by 13 points (give or take 2)" in found[10].text
    assert "he share of 'windows' fell from 50% to 37%" in found[10].text
    assert "mac" not in found[10].text


def test_a_change_that_is_undone_makes_a_second_alert():
    assert list(alerts(map(mean, [50] * 9 + [60] * 9 + [50] * 9))) == [9, 18]


def test_a_change_too_small_for_one_period_is_found_in_several():
    ((day, alert),) = alerts(map(mean, [50] * 30 + [52.5] * 20)).items()
    assert 30 < day < 38
    assert alert.text.startswith(f"Over the last {day - 29} periods, the mean rose from 50.0 to 52.5")


def test_a_change_in_one_group_names_that_group_though_it_is_sometimes_absent():
    results = [mean(50, a=50, b=50), mean(50, a=50)] * 5 + [mean(52, a=50, b=70)]
    assert alerts(results)[10].text.startswith("Where arm is b, the mean rose from 50 to 70")


def test_empty_and_tiny_periods_neither_raise_an_alert_nor_hide_one():
    assert list(alerts([mean(50)] * 5 + [None, mean(80, users=1), None, mean(50), mean(59)])) == [9]


def test_a_redefined_question_starts_afresh():
    assert list(alerts([mean(50)] * 9 + [mean(900, clip=(0, 8000))] * 9 + [mean(910, clip=(0, 8000))])) == [18]
    assert not alerts([shares(a=0.5, b=0.5)] * 9 + [shares(a=0.1, b=0.1, c=0.8)] * 9)


def test_a_weekly_swing_stops_raising_alerts_in_four_weeks_and_a_larger_change_still_does():
    found = alerts(map(mean, ([50] * 5 + [60] * 2) * 10 + [90]))
    assert [day for day in found if day > 28] == [70]


def test_a_density_is_watched_by_its_cdf_and_not_by_its_smoothed_heights():
    def density(height, below):
        cdf = np.array([0, below, 1])
        curve = {"labels": [0, 5, 10], "estimate": np.full(3, height), "stderr": np.full(3, 1e-3)}
        return replace(mean(0), task="density", **curve, cdf=cdf, cdf_low=cdf - 0.04, cdf_high=cdf + 0.04)

    found = alerts([density(0.1, 0.5)] * 5 + [density(0.2, 0.5), density(0.2, 0.7)])
    assert list(found) == [6]
    assert found[6].text.startswith("The share at or below 5 rose from 50% to 70%")


def test_common_strings_are_matched_by_their_text():
    before, swapped = shares("heavy-hitters", a=0.4, b=0.2), shares("heavy-hitters", b=0.2, c=0.1, a=0.4)
    found = alerts([before] * 5 + [swapped, shares("heavy-hitters", b=0.5)])
    assert [(day, alert.changes[0].label) for day, alert in found.items()] == [(6, "b")]


def test_a_watcher_that_restarts_in_every_period_raises_the_same_alerts():
    rng = np.random.default_rng(0)
    levels = 50 + np.repeat(rng.normal(0, 5, 10), 12) + rng.normal(0, 1, 120)
    results = [mean(level) if rng.random() > 0.1 else None for level in levels]
    periods, raised = periods_of(results), []
    for day, period in enumerate(periods):
        past = periods[max(day - MEMORY, 0) : day]
        raised += Watcher(28, past, [alert for alert in raised if alert.start >= past[0].start]).add(period)
    assert len(raised) > 3
    assert raised == list(alerts(results).values())


def strings(**given):
    return replace(shares("heavy-hitters", **given), detectable=0.05)


def test_a_common_string_that_appears_or_vanishes_raises_one_alert():
    found = alerts([strings()] * 4 + [strings(new=0.3)] * 6 + [strings()] * 6)
    assert {day: alert.text for day, alert in found.items()} == {
        4: "'new' appeared: its share was under 5%, and is about 30%.",
        11: "'new' vanished: its share was about 30%, and is under 5%.",
    }


def test_a_string_that_takes_the_place_of_another_names_both():
    (alert,) = alerts([strings(old=0.3, a=0.2)] * 5 + [strings(new=0.3, a=0.2)] * 5).values()
    assert [change.label for change in alert.changes] == ["new", "old"]


def test_strings_near_the_ceiling_come_and_go_and_a_common_one_is_lost_once_with_no_alert():
    usual = [strings(a=0.4)] * 3 + [strings(a=0.4, b=0.07)] + [strings(a=0.4)] * 3
    assert not alerts([*usual, strings(), *usual])
