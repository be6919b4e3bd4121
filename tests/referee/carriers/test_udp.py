import asyncio
import random
import socket
import sqlite3
import sys

import pytest
from support.carriers import PORTS, census_devices, datagrams, heard
from support.live import counts, until

import fewbits
from fewbits.referee.links import inbox


async def test_packets_are_stored_once_acknowledged_and_counted_in_bytes(unstarted):
    hub = await unstarted.start(**PORTS)
    study, devices = await census_devices(hub, 3)
    with datagrams(hub.carriers.udp) as own:
        for device, symbol in zip([*devices, devices[0]], [1, 1, 3, 1], strict=True):
            own.send((sent := device.say(symbol)).packet)
            receipt = await heard(own)
            assert sent.verdict(receipt) == "STORED" and len(receipt) <= len(sent.packet)
    await hub.analyst.close(study)
    result, carried = await hub.analyst.result(study), hub.referee.carried["udp"]
    assert counts(result) == [0, 2, 0, 1]
    assert (carried.uplink_bytes, carried.downlink_bytes) == (60, 60)
    assert (result.traffic.uplink_bytes, result.traffic.downlink_bytes) == (60, 60)


async def test_what_is_empty_short_long_or_altered_gets_no_reply(unstarted):
    hub, rng = await unstarted.start(**PORTS), random.Random(0)
    study, (device,) = await census_devices(hub, 1)
    good = (sent := device.say(2)).packet
    altered = [good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in range(len(good))]
    bad = [b"", good[:-1], good + b"\0", good + bytes(9000), *altered, *(rng.randbytes(size) for size in range(40))]
    with datagrams(hub.carriers.udp) as own:
        for packet in [*bad, good]:
            own.send(packet)
        assert sent.verdict(await heard(own)) == "STORED"  # Replies keep their order, and this is the first.
    assert hub.referee.carried["udp"].downlink_bytes == len(good)
    assert (await hub.analyst.status(study)).reports == 1


async def test_a_burst_shares_commits_and_what_overflows_is_dropped_until_sent_again(unstarted, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING", 100)
    hub = await unstarted.start(**PORTS)
    study, devices = await census_devices(hub, 150)
    statements = []
    hub.referee.database._connection.set_trace_callback(statements.append)
    with datagrams(hub.carriers.udp) as own:
        for burst, receipts in (devices, 100), (devices[100:], 50):
            for device in burst:  # The referee shares this loop, so it reads nothing meanwhile.
                own.send(device.say(0).packet)
            for device in burst[:receipts]:
                assert device.say(0).verdict(await heard(own)) == "STORED"
    assert statements.count("COMMIT") < 10 and hub.referee.carried["udp"].dropped == 50
    assert (await hub.analyst.status(study)).reports == 150


async def test_nothing_is_acknowledged_while_the_disk_fails_and_the_port_recovers(unstarted):
    hub = await unstarted.start(**PORTS)
    study, (device,) = await census_devices(hub, 1)
    connection = hub.referee.database._connection
    with datagrams(hub.carriers.udp) as own:
        connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_INSERT))
        own.send((sent := device.say(0)).packet)
        await until(lambda: hub.referee.events["unstored"])
        assert not hub.referee.carried["udp"].downlink_bytes
        connection.set_authorizer(None)
        own.send(sent.packet)
        assert sent.verdict(await heard(own)) == "STORED"
    assert (await hub.analyst.status(study)).reports == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has 127.0.0.2")
async def test_on_every_address_the_reply_comes_from_the_one_that_was_called(unstarted):
    hub = await unstarted.start(udp="0.0.0.0:0")
    _, (device,) = await census_devices(hub, 1)
    host, _, port = hub.carriers.udp.rpartition(":")
    assert host == socket.gethostname()
    with datagrams(f"127.0.0.2:{port}") as own:
        own.send((sent := device.say(0)).packet)
        assert sent.verdict(await asyncio.wait_for(heard(own), 10)) == "STORED"


@pytest.mark.parametrize("flag", PORTS)
async def test_a_port_in_use_is_named_and_a_chance_port_is_kept(unstarted, tmp_path, flag):
    first = (await unstarted.start(**PORTS)).carriers
    assert (await unstarted.start(**PORTS)).carriers == first
    with pytest.raises(fewbits.InputError, match=f"already in use; choose another with --{flag}"):
        async with fewbits.serve(tmp_path / "other", "127.0.0.1:0", **{flag: getattr(first, flag).split("/")[-1]}):
            pass
    off = (await unstarted.start()).carriers
    assert not off.udp and not off.http
