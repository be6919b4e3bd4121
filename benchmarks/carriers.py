"""Packets over UDP, HTTP and MQTT beside cold gRPC visits: the referee's CPU time for a report, and its bytes.

Every device is new, sends one report to the same kind of private study, and waits for its receipt, which is checked.
The referee is a process of its own, with TLS, and its state on disk. A cold visit is a connection, an enrolment, a
report and a farewell. Bytes are those of a real client through a counting relay, or the datagrams themselves.
"""

import asyncio
import json
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple

import aiomqtt
import numpy as np

import fewbits
from benchmarks import bandwidth
from benchmarks.load import streams
from benchmarks.relay import relaying
from benchmarks.report import Row
from benchmarks.servers import PATIENCE_SECONDS, REFEREE, Server, scratch, serving
from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.cards import Card
from fewbits.proto.fewbits_pb2_grpc import AnalystStub
from fewbits.proto.packets import Sealer, Verdict, encode_body, framed, password, unframed
from fewbits.referee.links.ports import Address
from fewbits.runtime.grpc_settings import bearer, open_channel
from fewbits.runtime.mqtt import Topics

DEVICES, VISITS, BULK = 100_000, 1000, 1000
IN_FLIGHT = 200
"""Devices that await their receipts at one time, over UDP and over gRPC alike."""
LONE_POSTS, PUBLISHES, FLOOD, CROWD = 300, 5000, 200_000, 1_000_000
STUDY = fewbits.Study(column="x", domain=1000, epsilon=1, bits=1, users=DEVICES, duration="1h")


class Hub(NamedTuple):
    server: Server
    analyst: fewbits.Analyst
    files: list[dict]
    provisioning_seconds: float

    def connection(self, address: str | None = None) -> HTTPConnection:
        scheme, _, own = self.files[0]["http"].partition("://")
        if scheme == "http":
            return HTTPConnection(address or own)
        return HTTPSConnection(address or own, context=ssl.create_default_context(cadata=self.files[0]["certificate"]))

    def login(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.files[0]['number']}.{password(bytes.fromhex(self.files[0]['key']))}"}


Carrier = Callable[[Hub, Sequence[bytes]], Awaitable[list[bytes]]]
"""Sends packets, and returns their receipts in order."""


@asynccontextmanager
async def provisioned(devices: int, *flags: str) -> AsyncIterator[Hub]:
    with serving(*REFEREE, "--udp", "127.0.0.1:0", "--http", "127.0.0.1:0", *flags) as server, scratch() as folder:
        async with asyncio.timeout(PATIENCE_SECONDS), fewbits.Analyst(server.analyst) as analyst:
            started = time.perf_counter()
            await analyst.provision(devices, folder)
            seconds = time.perf_counter() - started
            yield Hub(server, analyst, [json.loads(path.read_bytes()) for path in Path(folder).iterdir()], seconds)


def call(connection: HTTPConnection, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    assert response.status in (200, 304), response.read()
    return response.read()


async def by_udp(hub: Hub, packets: Sequence[bytes]) -> list[bytes]:
    receipts: dict[bytes, bytes] = {}
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.connect(Address.parse(hub.files[0]["udp"], "udp"))
        own.settimeout(10)  # On loopback, so few in flight are never lost.
        for packet in packets[:IN_FLIGHT]:
            own.send(packet)
        for following in range(IN_FLIGHT, IN_FLIGHT + len(packets)):
            receipt = own.recv(2048)
            receipts[receipt[:4]] = receipt
            if following < len(packets):
                own.send(packets[following])
    return [receipts[packet[:4]] for packet in packets]


async def by_http(hub: Hub, packets: Sequence[bytes], bulk: int, address: str | None = None) -> list[bytes]:
    """Each post is on a new connection."""
    receipts, connection = [], hub.connection(address)
    for start in range(0, len(packets), bulk):
        receipts += unframed(call(connection, "/v1/packets", framed(packets[start : start + bulk]), {}))
        connection.close()
    return receipts


async def by_mqtt(hub: Hub, packets: Sequence[bytes], address: str | None = None) -> list[bytes]:
    """One client of MQTT 3.1.1, which listens for its receipts."""
    file, receipts = hub.files[0], []
    host, port = Address.parse(address or file["broker"].partition("://")[2], "broker")
    topics, name = Topics(file["referee"]), str(file["number"])
    async with aiomqtt.Client(host, port, protocol=aiomqtt.ProtocolVersion.V311) as client:
        await client.subscribe(topics.receipts(name))
        for start in range(0, len(packets), IN_FLIGHT):
            for packet in (some := packets[start : start + IN_FLIGHT]):
                await client.publish(topics.packets(name), packet)
            receipts += [(await anext(client.messages)).payload for _ in some]
    return receipts


async def rate(hub: Hub, carrier: Carrier, devices: int) -> float:
    """Reports stored and acknowledged in a CPU second of the referee."""
    study = await hub.analyst.open(STUDY)
    occasion = Card.read(call(hub.connection(), "/v1/cards", None, hub.login()).decode().strip()).occasion()
    files = hub.files[:devices]  # In the folder's order, which is not that of their numbers.
    sealers = [Sealer(bytes.fromhex(file["key"])) for file in files]
    packets = [
        sealer.seal(occasion, file["number"], encode_body(place % 2, 1))
        for place, (sealer, file) in enumerate(zip(sealers, files, strict=True))
    ]
    before = hub.server.cpu_seconds()
    receipts = await carrier(hub, packets)
    seconds = hub.server.cpu_seconds() - before
    for sealer, packet, receipt in zip(sealers, packets, receipts, strict=True):
        assert sealer.verdict(occasion.context, packet, receipt) == Verdict.STORED and len(receipt) <= len(packet)
    assert (await hub.analyst.close(study)).reports == devices
    return devices / seconds


async def cold_visits(hub: Hub) -> float:
    study, invite = await hub.analyst.open(STUDY), hub.server.invite

    async def visit_in_turn() -> None:
        for _ in range(VISITS // IN_FLIGHT):
            async with streams(invite, 1) as (device,):
                (number,) = await device.enrol()
                await device.hear("prompt")
                await device.report(number)

    before = hub.server.cpu_seconds()
    await asyncio.gather(*(visit_in_turn() for _ in range(IN_FLIGHT)))
    seconds = hub.server.cpu_seconds() - before
    assert (await hub.analyst.close(study)).reports == VISITS
    return VISITS / seconds


async def flood(hub: Hub) -> float:
    """The most that the referee grows, in MiB, while long datagrams with a real header come as fast as they can."""
    await hub.analyst.open(STUDY)
    card = Card.read(call(hub.connection(), "/v1/cards", None, hub.login()).decode().strip())
    junk = hub.files[0]["number"].to_bytes(4) + card.occasion().hint + bytes(1000)
    before = most = hub.server.resident_kib()
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.connect(Address.parse(hub.files[0]["udp"], "udp"))
        for _ in range(FLOOD // 1000):
            for _ in range(1000):
                own.send(junk)
            most = max(most, hub.server.resident_kib())
    assert (await hub.analyst.close(card.name)).reports == 0
    return (most - before) / 1024


async def crowd() -> Row:
    """The most that the referee grows while devices are provisioned, with no files, and all answer an open study."""
    async with provisioned(1) as hub, open_channel(hub.server.analyst) as channel:
        study = await hub.analyst.open(STUDY)
        occasion = Card.read(call(hub.connection(), "/v1/cards", None, hub.login()).decode().strip()).occasion()
        stub: Any = AnalystStub(channel)  # type: ignore[no-untyped-call]
        before = most = hub.server.resident_kib()
        async for page in stub.Provision(wire.ProvisionRequest(devices=CROWD), metadata=[bearer(hub.server.analyst)]):
            packets = [
                Sealer(each.key).seal(occasion, each.number, encode_body(each.number % 2, 1)) for each in page.devices
            ]
            await by_http(hub, packets, 10 * BULK)
            most = max(most, hub.server.resident_kib())
        assert (await hub.analyst.status(study)).reports == CROWD
        return Row(f"MiB of growth for {CROWD:,} devices in an open study", (most - before) / 1024, most=100)


async def speeds() -> list[Row]:
    with bandwidth.brokering(None) as broker:
        async with provisioned(PUBLISHES, "--broker", broker.url, "--plaintext") as hub:
            mqtt = await rate(hub, by_mqtt, PUBLISHES)
    async with provisioned(DEVICES) as hub:
        cold = await cold_visits(hub)
        rates = [
            ("UDP", await rate(hub, by_udp, DEVICES), 30),
            (f"HTTPS, {BULK:,} a connection", await rate(hub, partial(by_http, bulk=BULK), DEVICES), 50),
            ("HTTPS, one a connection", await rate(hub, partial(by_http, bulk=1), LONE_POSTS), None),
            ("MQTT publishes", mqtt, None),
        ]
        return [
            *(
                Row(
                    f"{name}: reports a CPU second / cold gRPC's",
                    own / cold,
                    least,
                    note=f"{own:,.0f} against {cold:,.0f}",
                )
                for name, own, least in rates
            ),
            Row(f"MiB of growth under {FLOOD:,} junk datagrams", await flood(hub), most=40),
            Row(f"seconds to provision {DEVICES:,} devices", hub.provisioning_seconds),
        ]


async def relayed(target: str, act: Callable[[str], Awaitable[object]]) -> np.ndarray:
    """Bytes up, bytes down and segments of one connection."""
    with relaying() as relay:
        await act(relay.route(target))
    (log,) = relay.logs
    return np.array(log[-1], float)


async def sizes(*flags: str) -> list[Row]:
    rows = []
    async with provisioned(BULK, *flags) as hub:
        file = hub.files[0]
        scheme = file["http"].partition(":")[0].upper()
        for name, bulk in (f"{scheme}, one packet", 1), (f"{scheme}, {BULK:,} packets", BULK):
            counts = await relayed(file["http"], lambda at, n=bulk: rate(hub, partial(by_http, bulk=n, address=at), n))
            rows.append(bandwidth.row(name, bulk, counts))
        if file["broker"]:
            counts = await relayed(file["broker"], lambda at: rate(hub, partial(by_mqtt, address=at), 1))
            rows.append(bandwidth.row("MQTT 3.1.1, plaintext, one packet", 1, counts))
    return rows


async def datagram_sizes() -> np.ndarray:
    counts = np.array([0.0, 0.0, 2.0])

    async def counting(hub: Hub, packets: Sequence[bytes]) -> list[bytes]:
        receipts = await by_udp(hub, packets)
        counts[:2] = len(packets[0]), len(receipts[0])
        return receipts

    async with provisioned(1) as hub:
        await rate(hub, counting, 1)
    return counts


def measure() -> Iterator[Row]:
    yield from asyncio.run(speeds())
    yield asyncio.run(crowd())
    fewbits.register(bandwidth.ROLL_CALL)
    cold, udp = bandwidth.ours(partial(bandwidth.roll_call, 1), tls=True)[0], asyncio.run(datagram_sizes())
    yield bandwidth.row("gRPC, TLS, cold", 1, cold)
    yield bandwidth.row("UDP", 1, udp)
    yield Row("    cold gRPC's bytes / UDP's", cold[:2].sum() / udp[:2].sum(), least=150)
    yield from asyncio.run(sizes())
    with bandwidth.brokering(None) as broker:
        yield from asyncio.run(sizes("--broker", broker.url, "--plaintext"))
