"""The ledger of fewbits_lite under rivals, power cuts and a failing disk."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOT
from support.lite import provisioned, receipt, run_on, study

from fewbits.client.lite import fewbits_lite as lite

CARDS = [study(f"s{place}") for place in range(12)]
COUNTER = """
import sys, fewbits_lite
for turn in range(25):
    for state, home in fewbits_lite.ledger(sys.argv[1], "test"):
        state[sys.argv[2] + str(turn)] = 1
"""


def test_threads_that_share_a_folder_send_the_same_packets_and_keep_to_one_budget(tmp_path):
    file = provisioned(tmp_path, *CARDS)
    with ThreadPoolExecutor(6) as pool:
        sent = list(pool.map(lambda _: lite.Device(file, tmp_path / "state").packets(), range(6)))
    assert len(sent[0]) == 8
    assert all(each == sent[0] for each in sent)


def test_processes_of_three_pythons_lose_none_of_each_others_changes(tmp_path):
    pythons = [sys.executable, "python3.9", "micropython", "micropython"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda python, name: run_on(python, "-c", COUNTER, tmp_path, name), pythons, "ABCD"))
    state, _ = next(lite.ledger(str(tmp_path), "test"))
    assert sum(key[0].isupper() for key in state) == 100
    assert len(list(tmp_path.iterdir())) == 1


def test_a_writer_that_slept_through_several_versions_starts_again(tmp_path):
    def change(key):
        for state, _ in lite.ledger(str(tmp_path), "test"):
            state[key] = 1

    seen = []
    for state, _ in lite.ledger(str(tmp_path), "test"):
        if not seen:
            change("first")
            change("second")  # This removes version 1, which the sleeper can then make again.
        state["sleeper"] = 1
        seen.append(state)
    assert len(seen) == 2
    assert {"first", "second", "sleeper"} <= set(next(lite.ledger(str(tmp_path), "test"))[0])


def test_a_power_cut_at_any_step_leaves_the_packet_and_its_charge_together(tmp_path, monkeypatch):
    """Before each call that changes the disk, the folder is copied. A file that is not yet synced is cut short."""
    file, folder, copies, synced = provisioned(tmp_path, study()), tmp_path / "state", [], set()
    device = lite.Device(file, folder)
    synced.update(path.stat().st_ino for path in folder.glob("*/*"))

    def copying(name, call):
        def step(*arguments):
            with monkeypatch.context() as plain:
                plain.setattr(os, "mkdir", calls["mkdir"])
                copies.append(shutil.copytree(folder, tmp_path / f"cut-{len(copies)}"))
            for path in folder.glob("*/*"):
                if path.stat().st_ino not in synced:
                    os.truncate(copies[-1] / path.relative_to(folder), 40)
            if name == "fsync":
                synced.add(os.fstat(arguments[0]).st_ino)
            return call(*arguments)

        return step

    calls = {name: getattr(os, name) for name in ("mkdir", "fsync", "rename", "remove", "rmdir")}
    for name, call in calls.items():
        monkeypatch.setattr(os, name, copying(name, call))
    packets = device.packets()
    monkeypatch.undo()
    outcomes = []
    for copy in copies:
        restarted = lite.Device(file, copy)
        outcomes.append((restarted.left, restarted._waiting()))
        assert (len(restarted.packets()), restarted.left) == (1, device.left)
        assert len(list(copy.glob("ledger-*"))) == 1
    assert outcomes == sorted(outcomes, reverse=True)
    assert {(left, tuple(waiting)) for left, waiting in outcomes} == {(8, ()), (device.left, tuple(packets))}


def test_a_power_cut_at_any_write_to_a_boards_flash_costs_one_charge(tmp_path):
    script = ROOT / "tests" / "support" / "lite_flash.py"
    outcomes = run_on("micropython", script, provisioned(tmp_path, study())).splitlines()
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {"False 2.0", "True 2.0"}


def test_it_keeps_to_what_windows_allows(tmp_path, monkeypatch):
    """There a folder cannot be opened, only a writable file synced, and nothing renamed onto what exists."""

    def open_file(path, mode):
        assert Path(path).is_file() and mode == os.O_RDWR
        return os.open(path, mode)

    def rename(old, new):
        assert not Path(new).exists()
        Path(old).rename(new)

    portable = "path urandom listdir mkdir makedirs remove rmdir replace fsync close"
    calls = {name: getattr(os, name) for name in portable.split()}
    monkeypatch.setattr(lite, "os", SimpleNamespace(name="nt", open=open_file, rename=rename, **calls))
    device = lite.Device(provisioned(tmp_path, study()), tmp_path / "state")
    device._hold(device._card_lines())
    assert device.acknowledge(receipt(study(), *device.packets())) == lite.STORED


def test_a_full_disk_sends_nothing_and_leaves_no_litter(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    device = lite.Device(provisioned(tmp_path, study(), udp="127.0.0.1:9"), tmp_path / "state")
    monkeypatch.setattr(lite, "_talk", lambda *_: pytest.fail("something was sent"))
    monkeypatch.setattr(os, "fsync", fail)
    assert not device.flush(0.1)
    assert "No space" in device.error
    with pytest.raises(OSError, match="No space"):
        device.packets()
    assert (device.left, len(list(tmp_path.glob("state/ledger-*")))) == (8, 1)


def test_a_damaged_ledger_is_an_error_and_no_fresh_budget(tmp_path):
    lite.Device(file := provisioned(tmp_path, study()), tmp_path / "state").packets()
    (stored,) = (tmp_path / "state").glob("*/*")
    stored.write_bytes(stored.read_bytes().replace(b"8000000000", b"9000000000"))
    with pytest.raises(OSError, match="damaged"):
        lite.Device(file, tmp_path / "state")


def test_the_folder_is_its_owners_alone_and_holds_no_value(tmp_path):
    device = lite.Device(provisioned(tmp_path, study()), folder := tmp_path / "new" / "state")
    device.record(os="a secret")
    device.packets()
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.glob("ledger-*"))} == {0}
    assert not any(b"secret" in path.read_bytes() for path in folder.glob("*/*"))
