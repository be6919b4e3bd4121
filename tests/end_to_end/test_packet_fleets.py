"""Fleets and gateways that send packets to a live referee."""

import asyncio
import json
import select
import socket
import sys

import pytest
from support import ROOT
from support.broker import Mosquitto, needs_mosquitto
from support.carriers import PORTS
from support.live import PATIENCE, ROLL_CALL, census, counts, roll_call, running, senders, until

import fewbits
from fewbits import InputError, Outcome
from fewbits.client.lite import fewbits_lite as lite
from fewbits.client.statement import statement
from fewbits.runtime.credentials import AuthenticationError


async def with_ports(hub, devices=1000, **options):
    await hub.start(**PORTS, **options)
    hub.issued, _ = await hub.analyst.invite(devices, hub.folder / "invite.json")
    return hub


def fleet(hub, columns, name="fleet", via="udp", **options):
    return fewbits.Fleet(hub.folder / "invite.json", hub.folder / name, columns, via=via, **options)


async def test_one_study_mixes_packet_grpc_and_mqtt_devices(unstarted):
    needs_mosquitto()
    await (broker := Mosquitto(unstarted.folder)).start()
    try:
        hub = await with_ports(unstarted, broker=f"mqtt://{broker.address}", plaintext=True)
        study = await hub.analyst.open(census(41, 41))
        small = lite.Device(hub.folder / "invite.json", hub.folder / "lite", allow_exact=True)
        small.record(x=40)
        async with asyncio.timeout(PATIENCE):
            await asyncio.gather(
                hub.fleet(range(10), "grpc").run(once=True),
                hub.fleet(range(10, 20), "mqtt", via="mqtt").run(once=True),
                fleet(hub, {"x": range(20, 30)}, "udp", allow_exact=True).run(once=True),
                fleet(hub, {"x": range(30, 40)}, "http", "http", allow_exact=True, connections=2).run(once=True),
                asyncio.to_thread(small.flush, PATIENCE),
            )
            result = await hub.analyst.result(study)
    finally:
        await unstarted.stop()
        broker.kill()
    assert counts(result) == [1] * 41


async def test_people_who_join_a_fleet_answer_and_those_who_have_paid_do_not_again(unstarted):
    hub = await with_ports(unstarted)
    study = await hub.analyst.open(roll_call(30))
    for people in range(20), range(29, 9, -1):
        joined = fleet(hub, {"id": people, "x": people}, id_column="id", budget=1.5 * ROLL_CALL)
        assert await joined.run(drain=True) is Outcome.TOOK_PART
    assert await senders(hub, study) == list(range(30))
    second = await hub.analyst.open(roll_call(30))
    assert await joined.run(drain=True) is Outcome.REFUSED and await senders(hub, second) == []


async def test_what_was_paid_for_is_delivered_after_a_restart_on_fewer_rows(unstarted):
    hub = await with_ports(unstarted)
    study, invite = await hub.analyst.open(roll_call(20)), (hub.folder / "invite.json").read_text()
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*deaf.getsockname())
        (hub.folder / "invite.json").write_text(json.dumps(json.loads(invite) | {"udp": address}))
        async with running(fleet(hub, {"id": range(20), "x": range(20)}, id_column="id", budget=ROLL_CALL).run()):
            await until(lambda: select.select([deaf], [], [], 0)[0])
    (hub.folder / "invite.json").write_text(invite)
    assert await fleet(hub, {"id": range(5), "x": [19] * 5}, id_column="id").run(drain=True) is Outcome.TOOK_PART
    assert await senders(hub, study) == list(range(20))


async def test_only_the_devices_that_were_drawn_answer_and_pay(unstarted):
    hub = await with_ports(unstarted)
    async with running(fleet(hub, {"x": range(50)}).run(once=True)) as (taking_part,):
        await until(lambda: hub.referee.packets.devices.count == 50)
        result = await hub.analyst.result(
            await hub.analyst.open(fewbits.Study(column="x", domain=50, epsilon=1, users=20))
        )
        assert await taking_part is Outcome.TOOK_PART
    (entry,) = statement(hub.folder / "fleet")["studies"]
    assert result.users == entry["rounds"][0]["messages"] == 20


@pytest.mark.parametrize(
    ("keys", "consent"), [({}, {"allow_exact": True}), ({"epsilon": 1, "group": "g"}, {"public": "g"})]
)
async def test_nothing_leaves_without_consent_and_a_missing_number_takes_part(unstarted, keys, consent):
    hub, columns = await with_ports(unstarted), {"x": [0.5, None, 0.5, "n/a"] * 10, "g": ["a", "b"] * 20}
    await hub.analyst.open(
        fewbits.Study(task="mean", column="x", range=(0, 1), bits=2, duration="1h", users=40, **keys)
    )
    assert await fleet(hub, columns).run(drain=True) is Outcome.REFUSED
    assert not hub.referee.packets.counts.total()
    assert await fleet(hub, columns, **consent).run(drain=True) is Outcome.TOOK_PART
    assert hub.referee.packets.counts["stored"] == hub.referee.packets.counts.total() == 40


async def test_a_survey_that_is_opened_again_within_a_period_is_not_paid_for_twice(dated):
    hub = await with_ports(dated)
    for domain in 2, 3:
        question = {"x": {"domain": domain, "epsilon": 1}}
        await hub.analyst.open(fewbits.Survey(name="app", every="1d", budget=8, per="1d", users=9, question=question))
        await fleet(hub, {"x": [0] * 9}).run(drain=True)
        await hub.analyst.delete_survey("app")
    (entry,) = statement(hub.folder / "fleet")["studies"]
    assert entry["rounds"][0]["messages"] == 9


async def test_a_wrong_full_or_revoked_invite_is_named(unstarted):
    hub = await with_ports(unstarted, devices=3)
    with pytest.raises(InputError, match=r"not an invite in JSON.*invite issue"):
        fewbits.Fleet(hub.state / "invite.toml", hub.folder / "fleet", {"x": [1]}, via="udp")
    with pytest.raises(AuthenticationError, match="turned a device away"):
        await fleet(hub, {"x": [0] * 4}).run(drain=True)
    await hub.analyst.revoke(hub.issued.id)
    with pytest.raises(AuthenticationError, match="revoked"):
        await fleet(hub, {"x": [0]}, "another").run(drain=True)


async def test_the_example_gateway_forwards_packets_with_no_key_or_token(unstarted):
    hub = await with_ports(unstarted)
    study, invite = await hub.analyst.open(roll_call(30)), json.loads((hub.folder / "invite.json").read_text())
    (public := hub.folder / "public.json").write_text(json.dumps(invite | {"token": None}))
    line = sys.executable, "-SB", ROOT / "examples/packets/forwarding_gateway.py", public, "127.0.0.1:0"
    gateway = await asyncio.create_subprocess_exec(*line, stdout=asyncio.subprocess.PIPE)
    try:
        async with asyncio.timeout(PATIENCE):
            address = (await gateway.stdout.readline()).decode().split()[-1]
            (hub.folder / "invite.json").write_text(json.dumps(invite | {"udp": address}))
            assert await fleet(hub, {"x": range(30)}, budget=ROLL_CALL).run(drain=True) is Outcome.TOOK_PART
    finally:
        gateway.kill()
        await gateway.wait()
    assert await senders(hub, study) == list(range(30))
