"""Lose a fifth of packets and receipts, repeat and reorder others, and kill -9 the referee and devices in mid-write.

Each device must still count once and pay once. Person i holds i, so the messages show who was counted. Each process
kills itself at a chosen step of a write, so the moments are the same on a machine of any speed.
"""

import asyncio
import signal
import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.lite import SOURCE
from support.live import PATIENCE, ROLL_CALL, Commands, lines_of, roll_call, until
from support.lossy_relay import LossyRelay

import fewbits
from fewbits.client.lite import fewbits_lite as lite
from fewbits.client.statement import statement
from fewbits.referee import store

LITE, FLEET = 12, 200
BUDGET = 5 * ROLL_CALL  # Enough to pay again, so that only the ledger's memory prevents it.

# It dies just before so many of the calls by which a ledger is written. Before an fsync it also tears the file.
DEVICE = """
import os, stat, sys
import fewbits_lite

file, state, value, steps = sys.argv[1:3] + list(map(int, sys.argv[3:]))
device = fewbits_lite.Device(file, state, via="udp")

def mortal(call):
    def step(*arguments):
        global steps
        if (steps := steps - 1) == 0:
            if call.__name__ == "fsync" and any("." in name for name in os.listdir(state)):
                if stat.S_ISREG(os.fstat(*arguments).st_mode):
                    os.ftruncate(*arguments, 40)
            os.kill(os.getpid(), 9)
        return call(*arguments)
    return step

for name in "mkdir", "fsync", "rename", "remove", "rmdir":
    setattr(os, name, mortal(getattr(os, name)))
device.record(x=value)
sys.exit(not any(device.flush(0.5) for _ in range(120)))
"""

# In its first life it dies with packets written and not committed, and in its second with them not acknowledged.
REFEREE = """
import os, pathlib
from fewbits.referee.packets.batch import Batch

lives = pathlib.Path(__file__).with_name("lives")
lives.write_text(lives.read_text() + "." if lives.exists() else ".")
if name := {".": "store", "..": "accept"}.get(lives.read_text()):
    honest, batches = getattr(Batch, name), iter(range(3))

    def mortal(*arguments):
        outcome = honest(*arguments)
        return os.kill(os.getpid(), 9) if next(batches) == 2 else outcome

    setattr(Batch, name, mortal)
"""


async def live_and_die(folder, person):
    """Each life is cut at a later step, until one gets through. Between them, the people try every step."""
    file, state = folder / "files" / f"device-{person + 1}.json", folder / f"lite{person}"
    lite.Device(file, state, BUDGET)
    for deaths, steps in enumerate((person + 1, LITE - person, 0)):
        line = [sys.executable, "-SB", "-c", DEVICE, file, state, person, steps]
        process = await asyncio.create_subprocess_exec(*map(str, line), env={"PYTHONPATH": str(SOURCE.parent)})
        try:
            status = await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
        if not status:
            return deaths, lite.Device(file, state)
        assert status == -signal.SIGKILL
    raise AssertionError


async def revive(referee):
    for _ in range(2):
        assert await referee.status() == -signal.SIGKILL
        referee.start()


async def storm(commands):
    folder, people = commands.folder, LITE + FLEET
    (folder / "rows.csv").write_text("x\n" + "".join(f"{row}\n" for row in range(LITE, people)))
    (folder / "sitecustomize.py").write_text(REFEREE)
    with LossyRelay() as relay:
        ports = "--udp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--advertise-udp", relay.address
        referee = await commands.referee(*ports, shell=f'export PYTHONPATH="{folder}:$PYTHONPATH"')
        with closing(sqlite3.connect(commands.state / "referee.db")) as db:
            relay.target = int(store.setting(db, "udp_port"))
        async with asyncio.timeout(PATIENCE), commands.analyst() as analyst:
            study = await analyst.open(roll_call(people))
            await analyst.provision(LITE, folder / "files")
            await analyst.invite(FLEET, folder / "invite.json")
        flags = ["--referee", folder / "invite.json", "--data", folder / "rows.csv", "--state", folder / "fleet"]
        fleet = commands("fleet", *flags, "--via", "udp", "--budget", BUDGET, "--once")
        reviving = asyncio.ensure_future(revive(referee))
        await until(lambda: relay.packets, pause=0.001)
        fleet.kill()  # It has paid, and has few of its receipts or none.
        fleet.start()
        async with asyncio.timeout(PATIENCE):
            devices = await asyncio.gather(*(live_and_die(folder, person) for person in range(LITE)))
            await reviving
            assert await fleet.status() == 0, fleet.output
            async with commands.analyst() as analyst:
                await analyst.close(study)
                result = await analyst.result(study)
                await analyst.export(study, folder / "export")
    logs = [each.output for each in commands.started]
    return SimpleNamespace(folder=folder, relay=relay, devices=devices, result=result, logs=logs)


@pytest.fixture(scope="module")
def aftermath(tmp_path_factory):
    commands = Commands(tmp_path_factory.mktemp("packet-faults"))
    try:
        return asyncio.run(storm(commands))
    finally:
        commands.kill()


def test_each_device_counts_once(aftermath):
    """A message names its sender but for one time in two million, so this fails once in 10,000 runs."""
    symbols = [symbol for line in lines_of(aftermath.folder / "export") for symbol in line.get("symbols", [])]
    assert sorted(symbols) == list(range(LITE + FLEET))
    assert aftermath.result.users == LITE + FLEET and fewbits.replay(aftermath.folder / "export") == aftermath.result


def test_each_device_pays_once_and_only_ever_sends_one_packet(aftermath):
    epsilon = aftermath.result.epsilon
    assert [device.left for _, device in aftermath.devices] == pytest.approx([BUDGET - epsilon] * LITE)
    assert not any(device.packets() for _, device in aftermath.devices)
    (entry,) = statement(aftermath.folder / "fleet")["studies"]
    assert (entry["spent"], [sent["messages"] for sent in entry["rounds"]]) == (epsilon, [FLEET])
    assert list(map(len, aftermath.relay.packets.values())) == [1] * (LITE + FLEET)


def test_the_faults_all_happened_and_left_no_traceback(aftermath):
    assert len(aftermath.relay.counts) == 6 and all(deaths for deaths, _ in aftermath.devices)
    assert not any("Traceback" in log for log in aftermath.logs), aftermath.logs
