"""The life of a study, and its export."""

import asyncio
import json

import numpy as np
import pytest
from support.live import census, counts, lines_of, running, three_rounds, until

import fewbits
from fewbits import InputError, Outcome, StudyError


async def test_several_studies_run_at_once_and_their_results_outlive_a_restart(hub):
    plans = [census(400), three_rounds(300), fewbits.Study(column="x", epsilon=2, users=200, domain=4)]
    studies = await asyncio.gather(*map(hub.analyst.open, plans))
    await hub.fleet(np.arange(400) % 4, connections=7).run(once=True)
    results = [await hub.analyst.result(study) for study in studies]
    assert [result.users for result in results] == [400, 300, 200]
    assert counts(results[0]) == [100] * 4
    await hub.start()
    assert [status.state for status in await hub.analyst.studies()] == ["done"] * 3
    for study, result in zip(studies, results, strict=True):
        assert await hub.analyst.result(study) == result == fewbits.replay(await hub.export(study))


async def test_one_malformed_report_among_ten_thousand_does_not_move_the_estimate(hub):
    study = await hub.analyst.open(census(10_000, 5))
    liar = await hub.enrolled()
    assert await liar.report([7]) == "MALFORMED"
    await hub.fleet(np.arange(10_000) % 5, connections=4).run(once=True)
    assert counts(await hub.analyst.result(study)) == [2000] * 5


async def test_a_device_with_a_stale_label_list_fetches_the_right_one(hub):
    for labels in ["a", "b", "c"], ["c", "a", "b"], ["a", "b", "c"]:
        study = await hub.analyst.open(census(1, labels))
        await hub.device("c").run(once=True)
        assert counts(await hub.analyst.result(study)) == [label == "c" for label in labels]


async def test_an_unfinished_study_has_no_result_until_it_is_closed(hub):
    study = await hub.analyst.open(census(10))
    prompt, tardy = await hub.enrolled(), await hub.enrolled()
    await prompt.report([2])
    with pytest.raises(StudyError, match="still running, with 2 devices enrolled and 1 reports"):
        await hub.analyst.result(study, wait=False)
    closed = await asyncio.gather(hub.analyst.close(study), hub.analyst.close(study))
    assert [status.state for status in closed] == ["done", "done"]
    assert await tardy.report([1]) == "LATE"
    assert (await hub.analyst.close(study)).state == "done"
    assert counts(await hub.analyst.result(study)) == [0, 0, 1, 0]


@pytest.mark.parametrize("plan", [census(10), three_rounds(1000)], ids=["one round", "enrolling"])
async def test_a_study_closed_before_anyone_came_fails_plainly(hub, plan):
    study = await hub.analyst.open(plan)
    for _ in range(2):
        status = await hub.analyst.close(study)
        assert (status.state, status.error) == ("failed", "no device answered")
    with pytest.raises(StudyError, match="no device answered"):
        fewbits.replay(await hub.export(study))


async def test_closing_starts_an_enrolling_study_and_closing_again_ends_it(hub):
    study = await hub.analyst.open(three_rounds(1000))
    hand = await hub.enrolled(600)
    assert (await hub.analyst.status(study)).state == "enrolling"
    assert (await hub.analyst.close(study)).state == "running"
    await hub.start()
    assert not (await hub.enrolled()).tickets
    hand = await hub.enrolled(600, hand.credential)
    await hand.answer()
    await hand.hear("prompt")
    status = await hub.analyst.close(study)
    result = await hub.analyst.result(study)
    assert status.state == "done" and 0 < result.users == status.reports < 600
    assert fewbits.replay(await hub.export(study)) == result


async def test_a_one_round_study_takes_exactly_its_users_from_a_larger_crowd(hub):
    study = await hub.analyst.open(census(105, 300))
    async with running(hub.fleet(np.arange(300), connections=30).run()):
        result = await hub.analyst.result(study)
    assert sorted(counts(result)) == [0] * 195 + [1] * 105
    assert fewbits.replay(await hub.export(study)) == result


async def test_an_interactive_study_enrols_no_more_than_its_users(hub):
    study = await hub.analyst.open(three_rounds(1000))
    assert [len((await hub.enrolled(600)).tickets) for _ in range(2)] == [600, 400]
    async with running(hub.device(1).run(once=True)) as (spare,):
        await until(lambda: len(hub.referee.studies[1].dealer.sessions) == 3)
        assert (await hub.analyst.close(study)).enrolled == 1000
        assert await spare is Outcome.NOT_NEEDED


async def test_an_export_with_drop_outs_replays(hub):
    study = await hub.analyst.open(three_rounds(2000))
    await hub.fleet(np.arange(2000) % 40, connections=3, dropout=0.3).run(once=True)
    result = await hub.analyst.result(study)
    assert 1000 < result.users < 1800  # Each bound is over 19 standard deviations away.
    assert fewbits.replay(await hub.export(study)) == result


@pytest.fixture
async def halfway(hub):
    """A study of three rounds, in its second."""
    study = await hub.analyst.open(three_rounds(1000))
    hand = await hub.enrolled(1000)
    await hand.answer()
    await hand.hear("prompt")
    return study


async def test_an_unfinished_export_replays_to_what_closing_would_give(hub, halfway):
    export = await hub.export(halfway)
    assert lines_of(export)[-1] == {"result": None, "error": None}
    await hub.analyst.close(halfway)
    assert fewbits.replay(export) == await hub.analyst.result(halfway)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda lines: lines.pop(), "cut short"),
        (lambda lines: lines.clear(), "not written by"),
        (lambda lines: lines[0].update(version=3), "version 3, newer"),
        (lambda lines: lines[0]["study"].pop("users"), "damaged"),
        (lambda lines: lines.insert(2, lines[2]), "repeated"),
        (lambda lines: lines[2]["symbols"].pop(), "damaged"),
        (lambda lines: lines[2]["symbols"].__setitem__(0, 99), "outside the channel's alphabet"),
        (lambda lines: lines[2]["slots"].reverse(), "a slot is not the one"),
        (lambda lines: lines.pop(1), "out of place"),
        (lambda lines: lines.append(lines[-1]), "out of place"),
        (lambda lines: lines.insert(1, lines[3]), "rounds are out of order"),
        (lambda lines: lines.insert(2, 7), "damaged"),
    ],
)
async def test_a_damaged_export_is_refused_with_its_cause(hub, halfway, damage, complaint):
    export = await hub.export(halfway)
    damage(lines := lines_of(export))
    export.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with pytest.raises(InputError, match=complaint):
        fewbits.replay(export)


async def test_the_analysts_mistakes_are_named(hub, tmp_path):
    analyst = hub.analyst
    study = await analyst.open(census(1))
    for call, complaint in [
        (lambda: analyst.status("security"), "there is no study 'security'"),
        (lambda: analyst.revoke("i0"), "there is no invite 'i0'"),
        (lambda: analyst.invite(-1), "an invite is for 1 to"),
        (lambda: analyst.invite(10**30), "an invite is for 1 to"),
        (lambda: analyst.open(census(1, column="x" * 2000)), "column name of more than 1,024"),
        (lambda: analyst.open(census(1, bits=2, protocol="語" * 5000)), "has no protocol"),
        (lambda: analyst.export(study, tmp_path), "it is a folder"),
    ]:
        with pytest.raises(InputError, match=complaint):
            await call()


async def test_an_analyst_may_make_more_calls_at_once_than_a_connection_has_streams(hub):
    opened = await asyncio.gather(*(hub.analyst.open(census(1)) for _ in range(40)))
    assert len(set(opened)) == 40
