"""Who is drawn, who pays, and who is replaced."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import numpy as np
import pytest
from scipy.stats import binomtest
from support.live import census, counts, running, three_rounds, until

import fewbits
from fewbits import Outcome
from fewbits.client.drawn import Drawn
from fewbits.client.statement import statement
from fewbits.proto import fewbits_pb2 as wire
from fewbits.referee import dealer, roll

FIRST_COME = "took the first to arrive"


@asynccontextmanager
async def connected(hub, *parties, sessions=None):
    async with running(*(party.run() for party in parties)):
        await until(lambda: len(hub.referee.sessions) == (sessions or len(parties)))
        yield


async def listening(hub, devices=1):
    hand = hub.hand(devices)
    await hand.hear("welcome")
    return hand


async def result_of(hub, plan):
    return await hub.analyst.result(await hub.analyst.open(plan))


def same_chance(times, trials, chance, false_alarm=1e-6):
    return min(binomtest(int(each), trials, chance).pvalue for each in times) > false_alarm / len(times)


async def test_lone_devices_and_gateways_of_unequal_size_have_the_same_chance(hub):
    """Fails by chance under once in a million runs. A device that was drawn always, or never, would fail it."""
    studies, times = 60, np.zeros(16, int)
    lone = [hub.device(value, f"lone {value}") for value in range(3)]
    async with connected(hub, *lone, hub.fleet([3, 4, 5], "small"), hub.fleet(range(6, 16), "large")):
        for _ in range(studies):
            result = await result_of(hub, census(8, 16))
            assert max(counts(result)) == 1 and not result.notes
            times += counts(result)
    assert times.sum() == 8 * studies and same_chance(times, studies, 1 / 2)


def test_that_check_catches_a_draw_that_takes_the_first():
    assert not same_chance([60] * 8 + [0] * 8, 60, 1 / 2)
    assert not same_chance([54] + [28] * 15, 60, 1 / 2)


@pytest.mark.parametrize("devices", [2, 3, 5, 11])
def test_a_gateway_picks_each_of_its_devices_with_the_same_chance_and_none_twice(devices):
    """Each case fails by chance under once in a million seeds."""
    times = Counter()
    for key in range(2000):
        drawn = Drawn(np.arange(devices), key)
        drawn.add(wire.Tickets(count=1, at_random=True))
        drawn.add(wire.Tickets(first=1, count=devices - 1, at_random=True, page=1))
        assert sorted([*drawn.holdings[0].rows, *drawn.holdings[1].rows]) == list(range(devices))
        times[drawn.holdings[0].rows[0]] += 1
    assert same_chance([times[device] for device in range(devices)], 2000, 1 / devices)


@pytest.mark.parametrize("plan", [census, three_rounds])
async def test_north_and_south_share_a_study_of_a_quarter_of_them(hub, plan):
    """The bounds are 7 standard deviations away."""
    async with connected(hub, hub.fleet([0] * 2000, "north"), hub.fleet([1] * 2000, "south")):
        result = await result_of(hub, plan(1000))
    sent = [
        sum(turn["messages"] for turn in statement(hub.folder / name)["studies"][0]["rounds"])
        for name in ("north", "south")
    ]
    assert result.users == sum(sent) == 1000 and 400 < sent[0] < 600


@pytest.mark.parametrize("connections", [1, 20])
async def test_eight_pilots_of_ten_are_paid_for_eighty_times(hub, connections):
    async with connected(hub, hub.fleet([1] * 100, connections=connections), sessions=connections):
        for _ in range(8):
            result = await result_of(hub, fewbits.Study(column="x", domain=2, epsilon=1, users=10))
            assert dict(result.response) == {"asked": 10, "answered": 10, "refused": 0, "silent": 0}
    assert (
        sum(turn["messages"] for study in statement(hub.folder / "fleet")["studies"] for turn in study["rounds"]) == 80
    )


async def test_a_gateway_that_comes_late_gives_other_rows_to_each_study_and_the_results_say_so(hub):
    """Two draws of 20 from 1,000 share ten rows less than once in 10^12."""
    drawn = []
    for _ in range(2):
        study = await hub.analyst.open(census(20, 1000))
        await hub.fleet(range(1000)).run(once=True)
        result = await hub.analyst.result(study)
        assert FIRST_COME in result.notes[0] and result == fewbits.replay(await hub.export(study))
        drawn.append(set(np.flatnonzero(counts(result))))
    assert len(drawn[0] | drawn[1]) > 30


async def test_a_slow_gateway_keeps_its_share(hub):
    slow = await listening(hub, 1000)
    async with connected(hub, hub.fleet([1] * 1000), sessions=2):
        study = await hub.analyst.open(census(500))
        await until(lambda: hub.referee.studies[1].dealer.roll.waiting)
        assert (await hub.analyst.status(study)).enrolled == 0
        assert 150 < len(await slow.enrol()) < 350  # Ten standard deviations.


async def test_a_stuck_party_is_left_out_and_the_result_says_so(hub, monkeypatch):
    monkeypatch.setattr(roll, "QUIET_SECONDS", 0.3)
    await listening(hub, 600)
    async with connected(hub, hub.fleet([1] * 400), sessions=2):
        result = await result_of(hub, census(100))
    assert dict(result.response) == {"asked": 700, "answered": 100, "refused": 0, "silent": 600}
    assert result.notes == ("The draw left out 600 connected devices that did not reply in time.",)


async def test_a_draw_that_a_restart_cut_short_waits_for_the_same_parties(hub):
    hands = [await listening(hub, 1000) for _ in range(2)]
    study = await hub.analyst.open(census(500))
    await hub.start()
    first, second = (hub.hand(1000, hand.credential) for hand in hands)
    async with running(first.enrol()) as (early,):
        await until(lambda: hub.referee.studies[1].dealer.roll.waiting)
        assert (await hub.analyst.status(study)).enrolled == 0
        assert len(await second.enrol()) + len(await early) == 500


@pytest.mark.parametrize("plan", [census, three_rounds])
async def test_absent_devices_are_replaced_and_none_speaks_twice(hub, plan):
    study = await hub.analyst.open(plan(300, 2000))
    assert await hub.fleet(range(2000), dropout=0.5, connections=2).run(once=True) is Outcome.TOOK_PART
    result = await hub.analyst.result(study)
    assert result.users == result.response.answered == 300 and result.response.silent > 100
    assert result.response.asked == (await hub.analyst.status(study)).enrolled
    assert plan is three_rounds or max(counts(result)) == 1
    assert fewbits.replay(await hub.export(study)) == result


@pytest.mark.parametrize("plan", [census, three_rounds])
async def test_a_silent_gateway_is_replaced_at_the_deadline(hub, plan):
    study = await hub.analyst.open(plan(1000, deadline=0.3))
    await hub.enrolled(1000)
    assert await hub.fleet([1] * 1500).run(once=True) is Outcome.TOOK_PART
    response = (await hub.analyst.result(study)).response
    assert response.silent == 1000 and 0 < response.answered <= 1000


async def test_a_device_that_left_is_replaced_before_the_deadline(hub, monkeypatch):
    monkeypatch.setattr(dealer, "QUIET_SECONDS", 0.1)
    study = await hub.analyst.open(census(1, deadline=3600))
    await (await hub.enrolled()).channel.close()
    assert await hub.device(2).run(once=True) is Outcome.TOOK_PART
    assert counts(await hub.analyst.result(study)) == [0, 0, 1, 0]


async def test_a_late_answer_is_counted_and_so_is_its_replacements(hub):
    study = await hub.analyst.open(census(1, deadline=1))
    late, replacement = await hub.enrolled(), await hub.enrolled()
    assert [await late.report([1]), await replacement.report([2])] == ["STORED"] * 2
    assert counts(await hub.analyst.result(study)) == [0, 1, 1, 0]


async def test_replacements_in_a_round_outlive_a_restart(hub):
    study = await hub.analyst.open(three_rounds(1000))
    hand = await hub.enrolled(3000)
    asked = (await hand.hear("prompt")).positions
    speakers = asked.stop - asked.start
    await hand.report(b"", present=bytes(-(-speakers // 8)))
    further = await hand.hear("tickets")
    assert (further.first, further.count, further.page) == (1000, speakers, 1)
    before = await hub.analyst.status(study)
    await hub.start()
    assert await hub.analyst.status(study) == before
    hand = await hub.enrolled(3000, hand.credential)
    assert await hand.hear("tickets") == further
    assert await hand.report(bytes(-(-2 * speakers // 8)), page=1) == "STORED"
    await hub.analyst.close(study)
    result = await hub.analyst.result(study)
    assert result.users == speakers and fewbits.replay(await hub.export(study)) == result


async def test_a_blackboard_tells_spare_devices_at_once_that_they_are_not_needed(hub):
    await hub.analyst.open(
        fewbits.Study(task="quantile", column="x", range=(1, 8), protocol="bisection", bits=4, users=2)
    )
    await hub.enrolled(2)
    assert await asyncio.wait_for(hub.device(1).run(once=True), 30) is Outcome.NOT_NEEDED


async def test_closing_starts_a_study_with_the_devices_that_wait_for_a_stuck_party(hub):
    await listening(hub, 600)
    async with connected(hub, hub.fleet([1] * 2000), sessions=2):
        study = await hub.analyst.open(three_rounds(1000))
        await until(lambda: hub.referee.studies[1].dealer.roll.waiting)
        await hub.analyst.close(study)
        result = await hub.analyst.result(study)
    assert result.users == 1000 and fewbits.replay(await hub.export(study)) == result
    assert "The draw left out 600 connected devices that did not reply in time." in result.notes


async def test_refusals_that_outnumber_the_answers_are_set_beside_those_not_drawn(hub):
    async with connected(hub, hub.fleet([1] * 900, "willing"), hub.fleet([1] * 100, "poor", budget=0.5)):
        study = await hub.analyst.open(fewbits.Study(column="x", domain=2, epsilon=1, users=10))
        result = await hub.analyst.result(study)
    assert dict(result.response) == {"asked": 110, "answered": 10, "refused": 100, "silent": 0}
    assert "Another 890 devices would have answered if drawn." in result.notes
    assert fewbits.replay(await hub.export(study)) == result
