import asyncio
import json
import logging
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from hashlib import sha256

import pytest
from prometheus_client import generate_latest
from support.carriers import PORTS, bearing, calling, census_devices, login, sender
from support.live import PATIENCE, census, counts, until

from fewbits.proto.packets import framed, unframed
from fewbits.referee.links import carriers, http_connections
from fewbits.referee.metrics import _RefereeCollector
from fewbits.runtime.carriers import MAX_BODY_BYTES


@pytest.fixture
async def hub(unstarted, caplog):
    yield await unstarted.start(**PORTS)
    await unstarted.stop()
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


@asynccontextmanager
async def raw(hub, opening=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", hub.carriers.http.rpartition(":")[2])
    writer.write(opening)
    try:
        yield reader
    finally:
        writer.close()


async def to_the_end(reader):
    with suppress(ConnectionError):
        return await asyncio.wait_for(reader.read(), PATIENCE / 2)


async def test_a_device_enrols_again_at_no_cost_and_its_invite_caps_and_revokes_it(hub, tmp_path):
    await hub.command("invite", "issue", "--devices", 1, "--out", tmp_path / "invite.json")
    file, study = json.loads((tmp_path / "invite.json").read_text()), await hub.analyst.open(census(5, duration="1h"))
    assert (file["http"], file["certificate"]) == (hub.carriers.http, hub.invite.certificate)
    async with calling(hub.carriers) as call:

        def enrol(credential):
            return call("POST", "/v1/enrol", json={"credential": credential}, headers=bearing(file["token"]))

        first, *again = await asyncio.gather(*(enrol("a" * 32) for _ in range(3)))
        assert first.status == 200 and [reply.data for reply in again] == [first.data] * 2
        invite = (await hub.analyst.invites())[-1]
        assert invite.admitted == 1
        assert (full := await enrol("b" * 32)).status == 403 and b"capped at 1" in full.data

        device = sender(first.data)
        device.cards.extend((await call("GET", "/v1/cards", headers=login(device))).data.decode().splitlines())
        await hub.analyst.revoke(invite.id)
        reply = await call("POST", "/v1/packets", data=framed([(sent := device.say(0)).packet]))
        assert sent.verdict(*unframed(reply.data)) == "REVOKED"
        assert (await call("GET", "/v1/cards", headers=login(device))).status == (await enrol("a" * 32)).status == 403
    assert (await hub.analyst.status(study)).reports == 0


async def test_cards_come_again_only_when_they_have_changed(hub):
    _, (device,) = await census_devices(hub, 1)
    async with calling(hub.carriers) as call:
        first = await call("GET", "/v1/cards", headers=login(device))
        assert first.data.decode().splitlines() == device.cards
        holding = login(device) | {"If-None-Match": f'"{sha256(first.data).hexdigest()[:16]}"'}
        assert first.headers["ETag"] == holding["If-None-Match"] and "private" in first.headers["Cache-Control"]
        same = await call("GET", "/v1/cards", headers=holding)
        assert (same.status, same.data) == (304, b"")
        await hub.analyst.open(census(5, duration="1h"))
        assert len((await call("GET", "/v1/cards", headers=holding)).data.splitlines()) == 2


@pytest.mark.parametrize("plaintext", [False, True])
async def test_a_bulk_has_its_receipts_in_order_and_the_result_has_the_bytes_of_the_socket(unstarted, plaintext):
    hub = await unstarted.start(**PORTS, plaintext=plaintext)
    study, devices = await census_devices(hub, 200)
    sent = [device.say(place % 4) for place, device in enumerate(devices)]
    packets = [each.packet for each in sent]
    async with calling(hub.carriers) as call:
        alone = await call("POST", "/v1/packets", data=framed(packets[:1]))
        bulk = await call("POST", "/v1/packets", data=framed(packets[1:]))
        receipts = unframed(alone.data + bulk.data)
        assert {each.verdict(receipt) for each, receipt in zip(sent, receipts, strict=True)} == {"STORED"}
        await hub.analyst.close(study)
        late = await call("POST", "/v1/packets", data=framed([b"", packets[0], bytes(15)]))
        assert [len(receipt) for receipt in unframed(late.data)] == [0, 15, 0]
    result = await hub.analyst.result(study)
    assert counts(result) == [50] * 4
    if sys.platform == "linux":
        carried = hub.referee.carried["http"]
        assert 3400 < result.traffic.uplink_bytes < carried.uplink_bytes < result.traffic.uplink_bytes + 400
        assert 3400 < result.traffic.downlink_bytes <= carried.downlink_bytes < result.traffic.downlink_bytes + 400
        metrics = generate_latest(_RefereeCollector(hub.referee)).decode()
        assert f'fewbits_carrier_bytes_total{{direction="up",link="http"}} {carried.uplink_bytes}.0' in metrics


async def test_mistakes_get_a_status_and_one_line_that_any_page_may_read(hub):
    async def endless():
        for _ in range(5):
            yield bytes(MAX_BODY_BYTES // 4)

    _, (device,) = await census_devices(hub, 1)
    invited = bearing(hub.invite.token)
    async with calling(hub.carriers) as call:
        for line, headers, data, status, words in [
            ("POST /v1/packets", {}, device.say(0).packet, 400, "follow its length"),
            ("POST /v1/packets", {}, bytes(MAX_BODY_BYTES + 1), 413, "262,144 bytes"),
            ("POST /v1/packets", {}, endless(), 413, "262,144 bytes"),
            ("GET /v1/packets", {}, None, 405, "POST /v1/packets"),
            ("GET /", {}, None, 404, "GET /v1/cards"),
            ("POST /v1/enrol", {}, b"{}", 401, "Bearer"),
            ("POST /v1/enrol", bearing("wrong"), json.dumps({"credential": "c" * 16}), 401, "wrong token"),
            ("POST /v1/enrol", invited, json.dumps({"credential": "short"}), 400, "16 to 128"),
            ("POST /v1/enrol", invited, json.dumps({"credential": "\ud800" * 16}), 400, "ASCII"),
            ("POST /v1/enrol", invited, b"[" * 1024, 400, "credential"),
            ("POST /v1/enrol", invited, b"\xff", 400, "credential"),
            ("POST /v1/enrol", invited, bytes(1025), 413, "1,024 bytes"),
            ("GET /v1/cards", invited, None, 401, "NUMBER.PASSWORD"),
            ("GET /v1/cards", bearing(f"{device.number}.wrong"), None, 401, ""),
            ("GET /v1/cards", bearing("9999999999.wrong"), None, 401, ""),
            ("GET /v1/cards", bearing(f"{device.number}.é"), None, 401, ""),
        ]:
            reply = await call(*line.split(), data=data, headers=headers | {"Origin": "https://app.example"})
            (text,) = reply.data.decode().splitlines()
            assert reply.status == status and words in text, (line, text)
            assert reply.headers["Access-Control-Allow-Origin"] == "*"
        full = await call("POST", "/v1/packets", data=framed([bytes(1022)] * (MAX_BODY_BYTES // 1024)))
        assert full.status == 200
        preflight = await call("OPTIONS", "/v1/cards", headers={"Origin": "https://app.example"})
        assert preflight.status == 204 and "Authorization" in preflight.headers["Access-Control-Allow-Headers"]


@pytest.mark.parametrize("plaintext", [False, True])
async def test_a_silent_slow_or_idle_connection_is_closed(hub, monkeypatch, plaintext):
    monkeypatch.setattr(http_connections, "REQUEST_SECONDS", 0.2)
    await hub.start(**PORTS, plaintext=plaintext)
    post = b"POST /v1/packets HTTP/1.1\r\nHost: hub\r\nContent-Length: 2\r\n\r\n"

    async def ends(opening):
        async with raw(hub, opening) as reader:
            return await to_the_end(reader)

    *_, whole = await asyncio.gather(
        *map(ends, [b"", b"\x16\x03", b"nonsense\r\n\r\n", post[:30], post, post + b"\0\0"])
    )
    assert (whole or b"").startswith(b"HTTP/1.1 200") == plaintext


async def test_when_all_places_are_taken_the_stalest_connection_makes_way(hub, monkeypatch):
    monkeypatch.setattr(carriers, "MAX_HTTP_CONNECTIONS", 2)
    monkeypatch.setattr(http_connections, "CROWDED_SECONDS", 0.1)
    await hub.start(**PORTS)
    async with raw(hub) as stalest, raw(hub) as other:
        async with calling(hub.carriers) as call:
            assert (await asyncio.wait_for(call("POST", "/v1/packets"), PATIENCE / 2)).status == 200
        await until(stalest.at_eof)
        assert not other.at_eof()


def test_a_referee_without_the_port_does_not_load_aiohttp():
    check = "import sys, fewbits.referee.server; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
