import logging
from datetime import datetime
from types import SimpleNamespace

import pytest
from support.live import START, Commands, Hub

from fewbits.client import ledger, statement
from fewbits.lab.loopback_survey import SetClock
from fewbits.protocols import registry


@pytest.fixture
async def unstarted(tmp_path, caplog):
    hub = Hub(tmp_path)
    yield hub
    await hub.stop()
    # gRPC and asyncio only log an exception that escapes a handler or a task.
    escaped = [record for record in caplog.get_records("call") if not record.name.startswith("fewbits")]
    errors = [str(record.exc_info or record.getMessage()) for record in escaped if record.levelno >= logging.ERROR]
    # gRPC has one poller for the process, which may still deliver to the loop of an earlier test.
    assert not [error for error in errors if "Event loop is closed" not in error]


@pytest.fixture
async def hub(unstarted):
    return await unstarted.start()


@pytest.fixture
async def dated(unstarted, monkeypatch):
    """A hub whose clock stands still until the test sets `clock.now`. Ledgers in this process read it too."""
    unstarted.clock = SetClock(datetime.fromisoformat(START).timestamp())
    for module in ledger, statement:
        monkeypatch.setattr(module, "time", SimpleNamespace(time=unstarted.clock))
    return await unstarted.start()


@pytest.fixture
def commands(tmp_path):
    commands = Commands(tmp_path)
    yield commands
    commands.kill()


@pytest.fixture
def device(tmp_path):
    """Starts `fewbits device` for the test's referee."""
    commands = Commands(tmp_path)
    yield lambda *flags: commands(
        "device", "--referee", commands.state / "invite.toml", "--state", tmp_path / "device", "--allow-exact", *flags
    )
    commands.kill()


@pytest.fixture(autouse=True)
def forget_registrations():
    before = registry.registered()
    yield
    registry.adopt(before)
