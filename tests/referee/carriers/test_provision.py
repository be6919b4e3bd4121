import asyncio
import json
import logging
import stat

import pytest
from support.carriers import PORTS
from support.lite import run_on
from support.live import census

import fewbits
from fewbits.referee.links import analyst_service
from fewbits.runtime.carriers import Carriers


def files_in(folder):
    return {path.name: json.loads(path.read_text()) for path in folder.iterdir()}


async def test_each_device_gets_a_private_file_with_its_own_key_and_cards(unstarted, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(analyst_service, "_DEVICES_AT_ONCE", 7)
    hub, folder = await unstarted.start(**PORTS), tmp_path / "new" / "sensors"
    for study in census(30, duration="1h"), census(10):
        await hub.analyst.open(study)
    await hub.command("invite", "provision", "--devices", 30, "--out", folder, "--json")
    batch, files = json.loads(capsys.readouterr().out), files_in(folder)
    assert set(files) == {f"device-{place}.json" for place in range(1, 31)}
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert len({file["key"] for file in files.values()}) == len({file["number"] for file in files.values()}) == 30
    assert sorted(len(file["cards"]) for file in files.values()) == [1] * 20 + [2] * 10
    invite = (await hub.analyst.invites())[-1]
    assert (invite.id, invite.devices, invite.admitted, batch["cards"]) == (batch["invite"], 30, 30, 2)

    with pytest.raises(fewbits.InputError, match="may hold the only copy of a key"):
        await hub.analyst.provision(1, folder)
    with pytest.raises(fewbits.InputError, match="cannot write in the folder"):
        await hub.analyst.provision(1, folder / "device-1.json")
    with pytest.raises(fewbits.InputError, match="as for fewbits_lite"):
        fewbits.Device(folder / "device-1.json", tmp_path / "state", {"x": 1})
    assert files_in(folder) == files and (await hub.analyst.invites())[-1] == invite


async def test_an_invite_caps_provisioning(hub, tmp_path, caplog):
    invite, _ = await hub.analyst.invite(3)
    with caplog.at_level(logging.WARNING):
        assert (await hub.analyst.provision(2, tmp_path / "first", invite.id)).invite == invite.id
    assert "name no address" in caplog.text and "hold no card" in caplog.text
    for devices, named, words in (2, invite.id, "capped at 3"), (1, "i0", "no invite"), (10**6 + 1, None, "1,000,000"):
        with pytest.raises(fewbits.InputError, match=words):
            await hub.analyst.provision(devices, tmp_path / "second", named)
    assert not files_in(tmp_path / "second")
    with pytest.raises(fewbits.InputError, match="start the referee with --http"):
        await hub.analyst.invite(1, tmp_path / "invite.json")
    assert (await hub.analyst.invites())[-1].id == invite.id


async def test_micropython_reads_from_its_file_the_very_card_that_has_an_emoji(unstarted, tmp_path):
    hub = await unstarted.start(**PORTS)
    opened = await hub.analyst.open(fewbits.Study(column="mood", domain=["😀", "é"], epsilon=1, users=9, duration="1h"))
    await hub.analyst.provision(1, tmp_path / "sensors")
    script = "import sys, fewbits_lite; assert fewbits_lite.Device(*sys.argv[1:], via='udp').flush(10)"
    await asyncio.to_thread(run_on, "micropython", "-c", script, tmp_path / "sensors/device-1.json", tmp_path / "own")
    assert (await hub.analyst.status(opened)).reports == 1


async def test_a_disk_that_fills_midway_leaves_no_file_and_no_device(hub, tmp_path, monkeypatch):
    room = iter(range(3))

    def device_file(*_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")
        return "{}"

    monkeypatch.setattr(Carriers, "device_file", device_file)
    with pytest.raises(fewbits.InputError, match="No space left"):
        await hub.analyst.provision(5, tmp_path / "sensors")
    assert not files_in(tmp_path / "sensors") and (await hub.analyst.invites())[-1].revoked


async def test_files_name_the_advertised_addresses(unstarted):
    hub = await unstarted.start(**PORTS)
    udp, http = (address.rpartition(":")[2] for address in (hub.carriers.udp, hub.carriers.http))
    await hub.stop()
    for options, expected in [
        ({"advertise": "hub.example:1"}, (f"hub.example:{udp}", f"https://hub.example:{http}", "fewbits")),
        (
            {"advertise_udp": "[2001:db8::1]:53", "advertise_http": "https://proxy.example/bits/", "plaintext": True},
            ("[2001:db8::1]:53", "https://proxy.example/bits", ""),
        ),
    ]:
        async with fewbits.serve(hub.state, "127.0.0.1:0", **PORTS, **options) as serving:
            assert (serving.carriers.udp, serving.carriers.http, serving.carriers.server_name) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"udp": "7464"}, "--udp must be HOST:PORT"),
        ({"http": "http://127.0.0.1:80"}, "--http must be HOST:PORT"),
        ({"advertise_udp": "hub:1"}, "--advertise-udp needs --udp"),
        (PORTS | {"advertise_http": "hub:443"}, "must be a URL"),
        (PORTS | {"advertise_http": "http://hub"}, "serves TLS"),
    ],
)
async def test_a_bad_address_is_refused_before_anything_is_made(unstarted, options, words):
    with pytest.raises(fewbits.InputError, match=words):
        await unstarted.start(**options)
    assert not unstarted.state.exists()
