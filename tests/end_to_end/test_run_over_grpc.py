import asyncio
import subprocess
import sys

import numpy as np
import pytest

import fewbits
from fewbits.proto.prompts import PAGE


def findings(result):
    return result.to_dict() | dict.fromkeys(("opened", "ended", "seconds")) | {"traffic": result.traffic.payload_bits}


@pytest.mark.parametrize(
    ("keys", "devices", "processes", "connections"),
    [
        ({"epsilon": 2}, 2 * PAGE + 77, 1, 1),
        ({"epsilon": 1, "bits": 1}, 60, 2, 60),
        ({"bits": 2, "protocol": "adaptive-blocks"}, 20_001, 3, 7),
    ],
)
def test_one_seed_gives_one_result_however_devices_are_spread(keys, devices, processes, connections):
    study = fewbits.Study(domain=300, **keys)
    values = np.random.default_rng(devices).zipf(1.4, devices) % 300
    remote = fewbits.run(study, values, via="grpc", processes=processes, connections=connections, seed=11)
    assert findings(remote) == findings(fewbits.run(study, values, seed=11))
    assert findings(remote) != findings(fewbits.run(study, values, seed=12))
    assert remote.users == devices
    assert sys.platform != "linux" or remote.traffic.connections == connections


def test_labels_above_four_mebibytes_reach_the_devices_from_inside_a_running_loop():
    labels = [f"{index:04}" + "é" * 1000 for index in range(2200)]
    study = fewbits.Study(domain=labels, protocol="central")

    async def notebook_cell():
        return fewbits.run(study, [labels[-1], "unlisted", labels[3], labels[-1]], via="grpc", processes=1)

    result = asyncio.run(notebook_cell())
    assert result.estimate[[3, -2, -1]].tolist() == [0.25, 0.5, 0.25]


def test_a_script_with_no_main_guard_runs_once_and_quietly_behind_a_dead_proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    script = tmp_path / "script.py"
    script.write_text("import fewbits\nprint(fewbits.run(fewbits.Study(epsilon=1), ['a', 'b'], via='grpc').users)")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("2\n", "")
