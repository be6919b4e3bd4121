"""Plain clients for the referee's ports, and packet devices as their files give them."""

import asyncio
import json
import socket
import ssl
from contextlib import asynccontextmanager, contextmanager

import aiohttp

from fewbits.proto.packets import password
from fewbits.referee.links.ports import Address
from support.live import PATIENCE, census
from support.packet_devices import Sender

PORTS = {"udp": "127.0.0.1:0", "http": "127.0.0.1:0"}


def sender(text):
    """From a device's file, or the reply to its enrolment."""
    keys = json.loads(text)
    return Sender(keys["number"], bytes.fromhex(keys["key"]), keys.get("cards", []))


def login(device):
    return bearing(f"{device.number}.{password(device.key)}")


async def census_devices(hub, devices):
    """The id of a new census that lasts an hour, and so many devices that hold its card."""
    study = await hub.analyst.open(census(devices, duration="1h"))
    await hub.analyst.provision(devices, folder := hub.folder / study)
    files = [folder / f"device-{place + 1}.json" for place in range(devices)]
    return study, [sender(file.read_text()) for file in files]


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


@contextmanager
def datagrams(address):
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.connect(Address.parse(address, "udp"))
        own.setblocking(False)
        yield own


async def heard(own):
    async with asyncio.timeout(PATIENCE):
        return await asyncio.get_running_loop().sock_recv(own, 2048)


@asynccontextmanager
async def calling(carriers):
    """Gives a function for calls on one connection. It returns the response, with its body as `data`."""
    trust = {}
    if carriers.certificate:
        context = ssl.create_default_context(cadata=carriers.certificate)
        trust = {"ssl": context, "server_hostname": carriers.server_name}
    async with aiohttp.ClientSession(carriers.http) as session:

        async def call(method, path, **options):
            async with session.request(method, path, **trust, **options) as response:
                response.data = await response.read()
                return response

        yield call
