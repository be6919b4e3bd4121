"""A survey gives the same results over each link, and takes devices of the first release."""

import asyncio
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.broker import needs_mosquitto
from support.live import until

import fewbits

MINIMAL = Path(__file__).parent / "released" / "programs" / "minimal_device.py"
QUESTIONS = {"os": {"domain": ["linux", "mac"], "group": "arm"}, "load": {"task": "mean", "range": [0, 1]}}
TERMS = {"name": "app", "every": "1d", "budget": 4, "per": "2d"}


@pytest.mark.parametrize("via", ["grpc", "mqtt"])
def test_a_seeded_log_gives_the_results_that_it_gives_in_memory(via):
    if via == "mqtt":
        needs_mosquitto()
    rng, rows = np.random.default_rng(0), 1500
    log = pd.DataFrame(
        {
            "id": rng.integers(500, size=rows),
            "day": rng.choice(["2013-05-01", "2013-05-02", "2013-05-05"], rows),
            "os": rng.choice(["linux", "mac", "bsd"], rows),
            "arm": rng.choice(["a", "b"], rows),
            "load": np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows)),
        }
    )
    survey = fewbits.Survey(**TERMS, question=QUESTIONS)
    linked, direct = (
        fewbits.run(survey, log, id_column="id", time_column="day", seed=1, via=way) for way in (via, "memory")
    )
    assert linked.periods == direct.periods and len(direct.periods) == 5 and direct.periods[-1].questions["os"].groups


async def test_a_lone_device_of_the_first_release_follows_the_rota_unawares(dated):
    await dated.analyst.open(
        fewbits.Survey(**TERMS | {"per": "1d"}, users=9, question={"x": {"domain": 2, "epsilon": 4}})
    )
    for _ in range(2):
        arguments = MINIMAL, dated.state / "invite.toml", dated.folder / "state.json", "x=1"
        await (await asyncio.create_subprocess_exec(sys.executable, *arguments)).wait()
        dated.clock.now += 86_400
    assert sorted(period.response["x"].answered for period in (await dated.analyst.history("app")).periods) == [0, 1]


async def test_a_gateway_of_the_first_release_is_told_to_upgrade(dated, monkeypatch):
    monkeypatch.setattr("support.live.WIRE_VERSION", 1)
    await dated.analyst.open(fewbits.Survey(**TERMS, users=300, question={"x": {"domain": 2, "epsilon": 4}}))
    assert "upgrade" in (await dated.hand(300).hear("offer")).id
    await until(lambda: dated.referee.studies[1].dealer.roll.replies)
    assert (await dated.analyst.survey_status("app")).asking["x"].reasons == {"upgrade": 100}
