"""Groups and cross-tables from files and flags, through every link, and from devices that report stray groups."""

import json

import numpy as np
import pytest
from support.broker import needs_mosquitto
from support.live import census, counts, running
from typer.testing import CliRunner

import fewbits
from fewbits import Result, Study
from fewbits.cli.main import app

ROWS = np.arange(600)
DATA = {"x": ROWS % 3, "y": ROWS % 2, "arm": np.array(["a", "b", "b", None], object)[ROWS % 4]}


@pytest.mark.parametrize(
    ("via", "keys"),
    [
        ("grpc", {"column": ["x", "y"]}),
        ("mqtt", {"task": "mean", "column": "x", "range": (0, 2)}),
    ],
)
def test_groups_come_out_the_same_through_a_link(via, keys):
    if via == "mqtt":
        needs_mosquitto()
    study = Study(group="arm", epsilon=2, **keys)
    result = fewbits.run(study, DATA, seed=1, via=via, processes=1, connections=3)
    assert result == fewbits.run(study, DATA, seed=1)
    assert {name: group.users for name, group in result.groups.items()} == {"(none)": 150, "a": 150, "b": 300}


@pytest.mark.parametrize("other", [[], ["--other"]])
def test_a_files_group_stays_text_beside_its_numbers(tmp_path, other):
    (path := tmp_path / "data.csv").write_text("ms,version\n" + "10,1.10\n30,1.1\n50,\n,beta\n70,beta\n" * 5)
    flags = ["--task", "mean", "--column", "ms", "--group", "version", "--range", "0", "100", "--bits", "8", *other]
    printed = CliRunner().invoke(app, ["run", "--data", str(path), "--json", *flags], catch_exceptions=False).stdout
    truths = {name: group.truth for name, group in Result.from_dict(json.loads(printed)).groups.items()}
    assert truths == {"(none)": 50, "1.1": 30, "1.10": 10, "beta": 70}


async def test_a_live_cross_table_with_groups_survives_a_restart_and_replays(hub):
    keys = {"column": ["x", "y"], "domain": [3, 2], "group": "arm", "name": "Both"}
    study = await hub.analyst.open(Study(protocol="central", users=1200, **keys))
    for name in "before", "after":
        await fewbits.Fleet(hub.invite, hub.folder / name, DATA, allow_exact=True, public="arm").run(once=True)
        await hub.start()
    result = await hub.analyst.result(study)
    assert result.groups["a"].labels[:4] == [(0, 0), (0, 1), (0, "(other)"), (1, 0)]
    assert counts(result.groups["a"]) == [100, 0, 0] * 3 + [0, 0, 0]
    assert result.groups["a"].table.within_rows.estimate[0] == 1

    replayed = fewbits.replay(export := await hub.export(study))
    assert replayed == result
    assert (replayed.name, replayed.groups["b"].opened, replayed.ended) == ("Both", result.opened, result.ended)
    assert result.opened <= result.ended

    *transcript, last = export.read_text().splitlines()
    (altered := json.loads(last))["result"]["groups"]["a"]["table"]["row_totals"]["low"][0] += 0.01
    export.write_text("\n".join([*transcript, json.dumps(altered)]))
    with pytest.warns(UserWarning, match="Not verified"):
        fewbits.replay(export)


async def test_stray_groups_lose_no_report_and_crowd_out_no_real_group(hub):
    study = await hub.analyst.open(census(1 + 64 + 300, group="arm"))
    lone, gateway = await hub.enrolled(), await hub.enrolled(64)
    assert await lone.report([0], groups=["\x1b[2J", "held by nobody"], grouping=b"\0") == "STORED"
    names = [f"0 stray {number}" for number in range(64)]
    grouping = np.packbits(np.arange(64) >> np.arange(6)[:, None] & 1, bitorder="little").tobytes()
    assert await gateway.report(bytes(16), groups=names, grouping=grouping) == "STORED"

    arms = ["real"] * 100 + ["x" * 1000, "\ud800"] + [f"id {number}" for number in range(198)]
    fleet = fewbits.Fleet(
        hub.invite, hub.folder / "fleet", {"x": [1] * 300, "arm": arms}, allow_exact=True, public="arm"
    )
    async with running(fleet.run(once=True)):
        result = await hub.analyst.result(study)
    assert len(result.groups) == 64 and "held by nobody" not in result.groups
    assert sum(group.users for group in result.groups.values()) == result.users == 365
    assert counts(result.groups["real"]) == [0, 100, 0, 0]
    assert "the smallest are counted together" in " ".join(result.notes)
    assert fewbits.replay(await hub.export(study)) == result
