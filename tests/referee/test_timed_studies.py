"""A study with a `duration` closes by the clock, and counts all who answered."""

import asyncio
import json

import pytest
from support.live import START, census, counts, running, until

import fewbits
from fewbits import Device, Fleet, Outcome
from fewbits.client.participation import Participation
from fewbits.client.statement import statement
from fewbits.referee import timed_dealer


def private(duration, **keys):
    return fewbits.Study(column="x", domain=4, epsilon=1, duration=duration, **keys)


@pytest.mark.parametrize("users", [10, None])
async def test_all_who_answer_are_counted_however_many_were_expected(dated, users):
    study = await dated.analyst.open(census(users, duration="1h", name="Doors"))
    assert await dated.fleet([1] * 500).run(once=True) is Outcome.TOOK_PART
    assert await dated.device(2).run(once=True) is Outcome.TOOK_PART
    assert (await dated.analyst.status(study)).state == "running"
    dated.clock.now += 3600
    assert await dated.device(3, "late").run(drain=True) is Outcome.NOT_NEEDED
    result = await dated.analyst.result(study)
    assert counts(result) == [0, 500, 1, 0] and dict(result.response)["asked"] == 501 and not result.notes
    assert (result.name, result.opened, result.ended) == ("Doors", START, START.replace("T00", "T01"))
    assert fewbits.replay(await dated.export(study)) == result


async def test_a_gateway_adds_the_rows_that_it_gains_each_with_its_own_value(dated):
    study = await dated.analyst.open(census(2, domain=8, duration="1h"))
    for ids in [5], [3, 4], [1, 3, 5], [1, 2, 4, 6]:
        columns = {"id": ids, "x": ids}
        await Fleet(dated.invite, dated.folder / "ids", columns, id_column="id", allow_exact=True).run(drain=True)
    await dated.analyst.close(study)
    assert counts(await dated.analyst.result(study)) == [0] + [1] * 6 + [0]


async def test_a_device_that_was_marked_absent_does_not_pay_later_for_an_answer_that_would_not_count(dated):
    await dated.analyst.open(private("1h"))
    hand = await dated.enrolled()
    await hand.hear("prompt")
    await hand.report(b"", present=b"\0", budget=b"\1")
    again = await dated.enrolled(credential=hand.credential)
    assert (down := await again.call.read()).HasField("milliseconds_left") and down.milliseconds_left == 0


async def test_it_outlives_a_restart_and_ends_at_once_if_its_time_passed_meanwhile(dated):
    study = await dated.analyst.open(census(1, duration="1h"))
    await dated.device(0).run(once=True)
    await dated.start()
    await dated.device(1, "second").run(once=True)
    await dated.enrolled()  # It never answers, and is not waited for.
    await dated.stop()
    dated.clock.now += 86_400
    await dated.start()
    async with asyncio.timeout(timed_dealer.GRACE_SECONDS / 2):
        result = await dated.analyst.result(study)
    assert (
        counts(result) == [1, 1, 0, 0] and result.response.silent == 1 and result.ended == START.replace("T00", "T01")
    )


@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_report_that_is_on_its_way_at_the_close_is_counted(dated, by_hand):
    study = await dated.analyst.open(census(5, duration="1h"))
    hand = await dated.enrolled()
    await hand.hear("prompt")
    dated.clock.now += 0 if by_hand else 3600
    async with running(dated.analyst.close(study) if by_hand else asyncio.sleep(0)):
        await until(lambda: dated.referee.studies[1].dealer.closes)
        assert not (await dated.hand().hear("welcome")).studies
        assert await hand.report([3]) == "STORED"
        assert counts(await dated.analyst.result(study)) == [0, 0, 0, 1]


async def test_a_silent_device_holds_the_close_up_only_briefly(dated, monkeypatch):
    monkeypatch.setattr(timed_dealer, "GRACE_SECONDS", 0.1)
    study = await dated.analyst.open(census(5, duration="1h"))
    await dated.device(0).run(once=True)
    await dated.enrolled()
    await dated.analyst.close(study)
    assert dict((await dated.analyst.result(study)).response) == {"asked": 2, "answered": 1, "refused": 0, "silent": 1}


async def test_a_device_whose_reading_outlasts_the_study_pays_nothing(dated):
    def slow_reading():
        dated.clock.now += 3600
        return 1

    study = await dated.analyst.open(private("1h"))
    await dated.device(0).run(once=True)
    assert await Device(dated.invite, dated.folder / "slow", {"x": slow_reading}).run(once=True) is Outcome.NOT_NEEDED
    result = await dated.analyst.result(study)
    assert (result.users, result.response.silent, statement(dated.folder / "slow")["spent"]) == (1, 1, 0)


async def test_a_device_that_is_still_reading_when_the_study_is_closed_by_hand_pays_nothing(dated, monkeypatch):
    async def slow_reading():
        await dated.analyst.close(study)
        await until(lambda: told)
        return 1

    async def deliver(participation, down):
        await plain(participation, down)
        told.extend([down] * down.HasField("ended"))

    told, plain = [], Participation.deliver
    monkeypatch.setattr(Participation, "deliver", deliver)
    monkeypatch.setattr(timed_dealer, "GRACE_SECONDS", 0)
    study = await dated.analyst.open(private("1h"))
    assert await Device(dated.invite, dated.folder / "slow", {"x": slow_reading}).run(once=True) is Outcome.NOT_NEEDED
    assert statement(dated.folder / "slow")["spent"] == 0


async def test_lists_show_the_name_the_columns_and_the_dates(dated, capsys):
    async def command(*words):
        await dated.command("study", *words)
        return capsys.readouterr().out

    await dated.analyst.open(private("1d", name="Front doors"))
    for shown in await command("list"), await command("status"):
        assert "Front doors" in shown and "  x" in shown and "2027-03-01 00:00:00Z" in shown and "2027-03-02" in shown
    (listed,) = json.loads(await command("list", "--json"))
    assert listed == json.loads(await command("status", "--json"))
    assert [listed[key] for key in ("name", "columns", "opened", "ended")] == ["Front doors", ["x"], START, None]


def test_a_run_does_not_wait_for_the_duration():
    assert fewbits.run(private("1d"), [0, 1, 2], via="grpc", processes=1).users == 3
