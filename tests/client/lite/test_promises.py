"""What fewbits_lite promises its owner: the budget, consent, and taking part that says nothing of a value."""

import json
from decimal import Decimal

import numpy as np
import pytest
from support.lite import DAY, START, Clock, opened, provisioned, receipt, study, survey

from fewbits.client.lite import fewbits_lite as lite


def device_for(folder, *cards, **options):
    return lite.Device(provisioned(folder, *cards), folder / "state", **{"clock": Clock()} | options)


def answers(device, clock, *times):
    """At each of the times, whether the device makes a new packet."""
    made = []
    for clock.now in times:
        before = device._waiting()
        made.append(bool(set(device.packets()) - set(before)))
    return made


def test_a_study_is_answered_and_paid_for_once_whatever_its_card_or_value(tmp_path):
    device = device_for(tmp_path, study(epsilon=3))
    device.record(os="mac")
    (packet,) = device.packets()
    assert len(packet) == 15
    again = device_for(tmp_path, study(epsilon=3), study(epsilon=2))
    again.record(os="linux")
    assert again.packets() == [packet]
    assert again.left == (8 * 10**9 - study(epsilon=3).questions[0].channel.loss) / 10**9
    assert again.acknowledge(receipt(study(epsilon=3), packet)) == lite.STORED
    assert device.packets() == []


class Unreadable:
    def __float__(self):
        raise RuntimeError

    __str__ = __eq__ = __float__


@pytest.mark.parametrize(
    ("values", "symbol"),
    [
        *[({"os": value}, 2) for value in (None, "", float("nan"), "bsd", b"mac", [1], Unreadable(), "\ud800")],
        pytest.param({"os": 10**5000}, 2, id="huge"),
        ({}, 2),
        ({" OS ": " Mac"}, 1),
        ({"os": np.str_("mac"), "OS": "linux", "self": 1, 3: Decimal(1)}, 1),
    ],
)
def test_any_value_or_none_gives_one_packet_of_one_size_at_one_cost(tmp_path, values, symbol):
    card = study(epsilon=20)  # Noise changes the symbol with chance 4e-9.
    device = device_for(tmp_path, card, budget=30)
    device.record(values, None, self=2)
    (packet,) = device.packets()
    assert (len(packet), opened(card, packet)) == (15, (symbol, None))
    assert device.left == pytest.approx(10, abs=0.01)


def test_only_the_columns_that_an_owner_offers_are_answered(tmp_path):
    device = device_for(tmp_path, study("a", column="age"), card := study("b"), columns=["OS"])
    device.record(age="mac")
    assert [packet[4:6] for packet in device.packets()] == [card.occasion().hint]
    assert device.refusals == ["'age' asks for a column not in `columns`"]


@pytest.mark.parametrize(
    ("card", "policy", "reason"),
    [
        (study(epsilon=None), {}, "allow_exact"),
        (study(group="site"), {"public": "os"}, "public"),
        (study(), {"max_bits": 1}, "max_bits"),
        (study(epsilon=9), {}, "budget"),
        (study(epsilon=21), {"budget": 100}, "20"),
        (study().text.replace('"size":3', '"size":4'), {}, "a card is refused: encoder"),
        pytest.param("[" * 100_000, {}, "a card is refused", id="deep"),
    ],
)
def test_a_refusal_reads_no_value_and_sends_and_costs_nothing(tmp_path, monkeypatch, card, policy, reason):
    monkeypatch.setattr(lite.Device, "_value", lambda *_: pytest.fail("a value was read"))
    device = device_for(tmp_path, card, **policy)
    assert device.packets() == []
    assert device.left == policy.get("budget", 8)
    assert reason in device.refusals[0]


def test_consent_gives_an_exact_answer_and_the_very_column_that_it_names(tmp_path):
    card = study(epsilon=None, group="SITE")
    device = device_for(tmp_path, card, allow_exact=True, public="site")
    device.record(os="mac", site="Zürich", SITE="secret")
    assert opened(card, *device.packets()) == (1, "Zürich")
    assert device.left == 8


def test_the_ledger_keeps_the_terms_and_a_change_forgives_nothing(tmp_path):
    clock = Clock()
    device_for(tmp_path, study(epsilon=3), budget=4.1, per="2d").packets()
    assert device_for(tmp_path).left == pytest.approx(1.1, abs=0.01)
    clock.now += 3 * DAY
    assert device_for(tmp_path, clock=clock).left == 4.1
    assert device_for(tmp_path, clock=clock, per="4d").left == pytest.approx(1.1, abs=0.01)
    assert device_for(tmp_path, clock=Clock(START + 9 * DAY), budget=5).left == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("wrong", [0, START - 400 * DAY])
def test_a_charge_under_an_unset_or_backward_clock_counts_from_when_the_clock_catches_up(tmp_path, wrong):
    terms = {"budget": 4, "per": "2d"}
    device_for(tmp_path, study("a", epsilon=1), **terms).packets()
    device = device_for(tmp_path, study("c"), study("b", epsilon=3), clock=(clock := Clock(wrong)), **terms)
    assert answers(device, clock, wrong, wrong + 9 * DAY) == [True, False]
    clock.now = START + 9 * DAY
    assert device.left == pytest.approx(1, abs=0.01)
    device.packets()
    clock.now += 2 * DAY
    assert device.left < 0.01
    clock.now += 1
    assert device.left == 4
    clock.now = START
    assert device.left == 0


def test_a_survey_is_not_answered_by_an_unset_clock_nor_twice_nor_backwards_nor_at_the_last_moment(tmp_path):
    device = device_for(tmp_path, survey(), clock=(clock := Clock()))
    times = 5 * DAY, START, START + 1, START - DAY, START + 2 * DAY - 10, START + 2 * DAY
    assert answers(device, clock, *times) == [False, True, False, False, False, True]


def test_an_honest_rota_is_never_refused_and_the_ledger_stays_small(tmp_path):
    card = survey(turns=3, cycle=8, epsilon=2)
    device = device_for(tmp_path, card, budget=6, per="7d", clock=(clock := Clock()))
    for turn in range(60):
        wait = device.next_turn
        period = (clock.now + wait) // DAY
        between = range(clock.now // DAY + 1, period + 1)
        assert [day for day in between if card.places(day, [1 << 24])[0] == 0] == [period]
        assert answers(device, clock, period * DAY + (0, DAY - 11)[turn % 2]) == [True]
    (file,) = (tmp_path / "state").glob("*/*")
    assert file.stat().st_size < 800
    assert device_for(tmp_path, budget=200).left == pytest.approx(200 - 60 * 2, abs=0.1)


def test_no_stretch_passes_the_budget_under_a_greedy_rota(tmp_path):
    """With 80 charges to a stretch, some that still count are merged."""
    device = device_for(tmp_path, survey(every=60, epsilon=0.1), per="100m", clock=(clock := Clock()))
    made = answers(device, clock, *range(START, START + 60 * 130, 60))
    assert np.convolve(made, np.ones(101, int)).max() == 80 < sum(made)


@pytest.mark.parametrize("turns", [100, 672])
def test_hundreds_of_charges_in_a_stretch_lapse_nearly_on_time_and_never_early(turns):
    """The device has a turn each hour, and a budget that just pays for them all."""
    state, taken = lite._load("", 0) | {"budget": turns, "per": turns * 3600 - 1}, []
    for now in range(START, START + 8 * turns * 3600, 3600):
        taken.append(lite._left(state, now) > 0)
        lite._charge(state, taken[-1], now)
        assert lite._left(state, now) <= turns - sum(taken[-turns:])
    assert np.mean(taken) > 0.93
    assert len(state["dates"]) == 64


def test_a_card_with_a_name_that_is_no_unicode_is_refused_and_blocks_no_other(tmp_path):
    device = device_for(tmp_path, study(), survey().text.replace('"name":"os"', r'"name":"\ud800"'))
    assert (len(device.packets()), len(device.refusals)) == (1, 1)


@pytest.mark.parametrize("number", [2**24 - 1, 2**32])
def test_a_number_that_no_packet_can_carry_is_named(tmp_path, number):
    with pytest.raises(ValueError, match="number is"):
        lite.Device(provisioned(tmp_path, study(), number=number), tmp_path / "state")


def test_a_refusal_of_a_question_with_no_name_gives_its_column(tmp_path):
    device = device_for(tmp_path, study().text.replace('"name":"os"', '"name":""'), budget=0)
    assert device.packets() == []
    assert device.refusals[0].startswith("'os' asks")


def test_a_packet_that_was_not_stored_leaves_the_verdict_as_the_error(tmp_path):
    device = device_for(tmp_path, study())
    device.acknowledge(receipt(study(), *device.packets(), lite.LATE))
    assert "verdict 1" in device.error


def test_of_a_surveys_cards_the_last_that_has_begun_is_answered(tmp_path):
    today = START // DAY
    cards = survey(), survey(first=today, epsilon=2), survey(first=today + 1, epsilon=3)
    assert [packet[4:6] for packet in device_for(tmp_path, *cards).packets()] == [cards[1].occasion(today).hint]


def test_a_packet_waits_until_a_final_receipt_or_its_time_is_up(tmp_path):
    card = study(closes=START + 60)
    device = device_for(tmp_path, card, clock=(clock := Clock()))
    (packet,) = device.packets()
    for junk in b"", packet, receipt(card, packet)[:-1], receipt(card, packet, period=256):
        assert device.acknowledge(junk) is None
    assert device.acknowledge(receipt(card, packet, lite.EARLY)) == lite.EARLY
    assert device.packets() == [packet]
    clock.now += 60
    assert device.packets() == []


def test_a_revoked_device_sends_nothing_more(tmp_path):
    device = device_for(tmp_path, study("other"), study())
    device.acknowledge(receipt(study(), device.packets()[0], lite.REVOKED))
    assert device_for(tmp_path, study("new")).packets() == []


def test_opting_out_lasts_and_forgives_nothing(tmp_path):
    device = device_for(tmp_path, study())
    device.packets()
    device.opt_out()
    later = device_for(tmp_path, study(), study("new"))
    assert later.packets() == []
    assert later.flush(0)
    later.opt_out(False)
    assert len(later.packets()) == 1
    assert later.left == pytest.approx(6, abs=0.01)


def test_a_study_that_stays_open_is_remembered_among_any_number_of_others(tmp_path):
    card = study("lasting", epsilon=0.01)
    for batch in range(8):
        device = device_for(tmp_path, card, *(study(f"{batch} {each}", START + 60, epsilon=0.01) for each in range(9)))
        device.packets()
    assert device.left == pytest.approx(8 - 73 * 0.01, abs=0.004)
    assert len(device.packets()) == 10  # Those whose card has gone are given up.
    assert len(next(device._edit())[1]["answered"]) < 40


@pytest.mark.parametrize(
    "options",
    [{"budget": -1}, {"budget": float("nan")}, {"budget": "8"}, {"per": 28}, {"per": "0d"}, {"allow_exact": "false"}],
)
def test_a_bad_argument_is_named(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        device_for(tmp_path, **options)


@pytest.mark.parametrize("text", ['token = "t"', "[]", json.dumps({"format": 1, "referee": "r", "token": "t"})])
def test_a_file_that_is_no_use_is_named(tmp_path, text):
    (tmp_path / "invite").write_text(text)
    with pytest.raises(ValueError, match=r"cannot use .*invite"):
        lite.Device(tmp_path / "invite", tmp_path / "state")
