"""Packet devices in a survey: the rota, the calendar, changed questions and `keep`."""

import sqlite3
from contextlib import closing

from support.packet_devices import provisioned, verdicts

from fewbits import Fleet, Survey
from fewbits.proto.cards import Card

DAY = 86_400
OS = {"domain": ["linux", "mac"], "epsilon": 4}
VALUES = {"os": 0, "ram": 8.0}


def survey(**questions):
    """A device has one turn in any two days."""
    return Survey(name="app", every="1d", budget=4, per="1d", keep="1d", users=40, question={"os": OS} | questions)


def today(hub):
    return int(hub.clock() // DAY)


def answers(devices, period, card=0):
    return [sent for device in devices if (sent := device.answer(VALUES, period, card))]


async def test_one_card_serves_every_period_and_a_period_mixes_packets_with_a_gateway(dated):
    await dated.analyst.open(survey(ram={"task": "mean", "range": [0, 16], "epsilon": 4}))
    devices = await provisioned(dated.referee, 40)
    for _ in range(2):
        sent = answers(devices[:30], today(dated))
        assert set(await verdicts(dated.referee, *sent)) == {"STORED"}
        columns = {"os": ["linux"] * 10, "ram": [8] * 10}
        await Fleet(dated.invite, dated.folder / "fleet", columns, drain=True, budget=100).run()
        await dated.start()
        assert (await devices[0].fetch(dated.referee)).cards == devices[0].cards
        dated.clock.now += DAY
    responses = [each for period in (await dated.analyst.history("app")).periods for each in period.response.values()]
    assert (sum(each.answered for each in responses), sum(each.silent for each in responses)) == (40, 10)


async def test_a_packet_counts_only_in_its_own_period_and_on_its_turn(dated):
    await dated.analyst.open(survey())
    devices, day = await provisioned(dated.referee, 40), today(dated)
    resting = next(device for device in devices if not device.answer(VALUES, day))
    stored, slow, *_ = answers(devices, day)
    early = resting.answer(VALUES, day + 1)
    assert await verdicts(dated.referee, stored, resting.say(0, day), early) == ["STORED", "NOT_ASKED", "EARLY"]
    dated.clock.now += DAY
    assert await verdicts(dated.referee, stored, slow, early) == ["STORED", "LATE", "STORED"]
    dated.clock.now += 255 * DAY  # The hint has come round again.
    assert await verdicts(dated.referee, slow) == [None]
    assert [period.response["os"].answered for period in (await dated.analyst.history("app")).periods] == [1, 1]


async def test_an_old_card_still_counts_for_the_questions_that_have_not_changed(dated):
    await dated.analyst.open(survey(ram={"task": "mean", "range": [0, 16], "epsilon": 4}))
    old = await provisioned(dated.referee, 60)
    await dated.analyst.open(survey(ram={"task": "mean", "range": [0, 64], "epsilon": 4}))
    new = await provisioned(dated.referee, 60)
    assert [Card.read(text).first for text in new[0].cards] == [0, today(dated) + 1]
    dated.clock.now += DAY
    await dated.start()
    assert set(await verdicts(dated.referee, *answers(new, today(dated), card=1))) == {"STORED"}
    places = Card.read(old[0].cards[0]).places(today(dated), [device.number for device in old])
    expected = [["STORED", "LATE"][place] for place in places if place >= 0]
    assert await verdicts(dated.referee, *answers(old, today(dated))) == expected


async def test_a_card_gives_the_seed_of_each_period_and_keeps_the_place_of_what_it_cannot_carry(dated):
    vector = {"task": "mean", "column": ["a", "b"], "range": [0, 1], "epsilon": 4}
    await dated.analyst.open(survey(vector=vector, top={"task": "heavy-hitters", "epsilon": 4}))
    card, seeds = Card.read((await provisioned(dated.referee, 1))[0].cards[0]), set()
    assert card.questions[1] is None and "vector" in (await dated.analyst.survey_status("app")).asking["vector"].no_card
    for _ in range(2):
        await dated.referee.surveys.catch_up()
        seeds.add(seed := dated.referee.surveys.asking(1)[2].engine.prompt.channel.encoder.seed)
        assert card.question(2, today(dated)).channel.encoder.seed == seed
        dated.clock.now += DAY
    assert len(seeds) == 2


async def test_keep_and_delete_erase_packets_and_a_device_still_learns_that_it_is_late(dated):
    await dated.analyst.open(survey(os=OS | {"group": "site"}))
    devices, day = await provisioned(dated.referee, 40), today(dated)
    sent = next(filter(None, (device.answer(VALUES, day, group="secret-site") for device in devices)))
    assert await verdicts(dated.referee, sent) == ["STORED"]
    dated.clock.now += 2 * DAY
    assert (await dated.analyst.history("app")).periods[0].questions["os"].users == 1
    with closing(sqlite3.connect(dated.state / "referee.db")) as db:
        assert not db.execute("SELECT study FROM packets UNION SELECT study FROM packet_senders").fetchall()
    await dated.analyst.delete_survey("app")
    assert not any(b"secret-site" in file.read_bytes() for file in dated.state.glob("referee.db*"))
    assert await verdicts(dated.referee, sent) == ["LATE"]
    assert (await devices[0].fetch(dated.referee)).cards == []
