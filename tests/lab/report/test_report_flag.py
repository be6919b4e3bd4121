"""`--report` on the commands, and its pages in a real browser."""

import asyncio
import csv
import json
import re
import socket
from pathlib import Path

import pytest
from support.browser import POLICY, in_chromium
from support.live import Hub, running

import fewbits
from fewbits.cli.main import app, main
from fewbits.lab.report import result_page, sweep_page
from fewbits.lab.sweep.figures import Curve, Figure

RUN = ("run", "--data", "pets.csv", "--column", "pet", "--bits", "2", "--via", "memory")


def command(*arguments):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, arguments)))
    return end.value.code


def write_pets(pets):
    with Path("pets.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["pet"], *([pet] for pet in pets * 20)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pets(["cat", "dog"])


def test_a_report_replaces_an_old_one_and_leaves_json_alone(capfd, tmp_path):
    Path("out.html").write_text("old")
    assert command(*RUN, "--json", "--report", "out.html") == 0
    assert json.loads(capfd.readouterr().out)["users"] == 40
    assert "histogram from 40 devices" in Path("out.html").read_text(encoding="utf-8")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.html", "pets.csv"]


def test_a_page_has_the_truth_only_when_asked(capfd):
    for flags, shown in ([], False), (["--truth"], True):
        assert command(*RUN, "--report", "out.html", *flags) == 0
        assert (">true<" in Path("out.html").read_text(encoding="utf-8")) == shown
    assert command(*RUN, "--truth") == 2
    assert "add --report" in capfd.readouterr().err


def test_a_report_never_replaces_the_data_whatever_its_name():
    data = Path("pets.csv").rename("pets.html").read_bytes()
    assert command(*RUN, "--data", "pets.html", "--report", "./pets.html") == 2
    assert Path("pets.html").read_bytes() == data


def test_a_failed_run_keeps_the_old_report(tmp_path):
    Path("out.html").write_text("old")
    assert command(*RUN, "--column", "absent", "--report", "out.html") == 2
    assert Path("out.html").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.html", "pets.csv"]


@pytest.mark.parametrize("arguments", [RUN, ["demo"], ["study", "result", "--referee", "absent.toml"]])
@pytest.mark.parametrize("path", ["absent/out.html", ".", "pets.csv", "pets.csv/out.html", "x" * 300])
def test_a_bad_path_is_refused_before_any_work(capfd, arguments, path):
    assert command(*arguments, "--report", path) == 2
    out, err = capfd.readouterr()
    assert out == ""
    assert re.fullmatch(rf"Error: (cannot write|a report would replace) {re.escape(path)}[:,] .*\n", err)


async def write_live_report(folder, labels):
    hub = await Hub(folder).start()
    try:
        await hub.analyst.open(fewbits.Study(column="x", domain=labels, bits=3, users=10 * len(labels)))
        async with running(hub.fleet(labels * 10).run()):
            line = ("study", "result", "--wait", "--referee", hub.state / "analyst.toml", "--report", "live.html")
            # `main` sets signal handlers, which only the main thread may.
            await asyncio.to_thread(app, list(map(str, line)), standalone_mode=False)
    finally:
        await hub.stop()


async def test_status_list_result_and_page_all_count_those_who_refused(hub, capfd):
    study = await hub.analyst.open(fewbits.Study(column="x", task="mean", range=(0, 1), epsilon=2, users=100))
    await hub.fleet([0.5] * 30, "poor", budget=1).run(once=True)
    await hub.fleet([0.5, None] * 20).run(once=True)
    await hub.analyst.close(study)
    await hub.analyst.wait(study)

    async def printed(*line):
        await asyncio.to_thread(app, ["study", *line, f"--referee={hub.state}/analyst.toml"], standalone_mode=False)
        return capfd.readouterr().out

    for name in "status", "list":
        row = dict(zip(*(re.split("  +", line) for line in (await printed(name)).splitlines()), strict=True))
        assert [row[count] for count in ("asked", "answered", "refused", "silent")] == ["70", "40", "30", "0"]
    for form in await printed("result", "--report", "live.html"), Path("live.html").read_text(encoding="utf-8"):
        assert "70 asked: 40 answered, 30 refused, 0 silent" in form
        assert re.search(r"about \d+ devices? had no readable value", form)


def test_each_kind_of_report_renders_offline_and_keeps_labels_as_text(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own:
        image = f"<img src=http://127.0.0.1:{own.getsockname()[1]}/>"
        labels = ["<script>ran=1</script>", "</svg><svg onload=ran=1>", "$a^$ &amp; {{7*7}}", "東京", image]

        write_pets(labels)
        assert command(*RUN, "--report", "run.html", "--truth") == 0
        asyncio.run(write_live_report(tmp_path, labels))
        curves = tuple(Curve(label, (3, 30), (10, 100), 1, (1, 10), 1) for label in labels)
        figure = Figure(f'">{labels[0]}', labels[1], labels[2], curves)
        pages = {name: Path(f"{name}.html").read_text(encoding="utf-8") for name in ("run", "live")}
        pages["sweep"] = sweep_page(f"</title>{labels[0]}", [figure], [{label: label for label in labels}])
        # The policy is a second guard, so each page must also be safe without it.
        pages |= {f"bare-{name}": POLICY.sub("", page) for name, page in pages.items()}
        spoiled = pages["run"].replace("</h1>", "</h1>" + "".join(labels))
        controls = {"guarded": spoiled, "unguarded": POLICY.sub("", spoiled)}
        mean = fewbits.run(fewbits.Study(task="mean", range=(0, 1), bits=1), [0.2, 0.7] * 50, seed=1)
        controls["long-name"] = result_page(mean).replace("<b>Mean</b>", "<b>Upper share of the devices</b>")
        seen = in_chromium(tmp_path, pages | controls)

    for name in pages:
        page = seen[name]
        assert (page["ran"], page["fetched"], page["active"], page["overflows"]) == (False, [], 0, False), name
        assert all(label in page["text"] for label in labels), name
        assert set(labels[:4]) <= set(page["drawn"]), name
    assert {"95% interval", "true"} <= set(seen["run"]["drawn"])
    assert "95% interval" in seen["live"]["drawn"]
    assert "true" not in seen["live"]["drawn"]
    assert "slope 1.00, theory 1" in seen["sweep"]["drawn"]
    assert "Upper share of the devices" in seen["long-name"]["text"]
    assert set(seen["long-name"]["wrapped"]) == {False}
    # The browser does notice a page that runs or fetches something, and the policy alone stops a script.
    assert seen["unguarded"]["ran"] and seen["unguarded"]["fetched"]
    assert not seen["guarded"]["ran"]
