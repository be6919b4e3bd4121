"""What the small device, fewbits_lite, needs: time to import, a wheel, and a heap under MicroPython.

Import time is processor time with cached bytecode, the least of five. For the heap, a provisioned device asks a real
referee for its cards under TLS, answers a survey of a 100-label histogram, a mean and a quantile, and sends by UDP.
The figure is the least heap in which that works for each of the three questions, on this machine's 64-bit MicroPython.
Its TLS buffers are outside the heap.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import fewbits
from benchmarks.report import Row
from benchmarks.servers import scratch
from fewbits.client.lite import fewbits_lite
from fewbits.proto.cards import Card

SOURCE = Path(fewbits_lite.__file__).resolve()
QUESTIONS = {
    "os": {"domain": [f"label {place}" for place in range(100)]},
    "ram": {"task": "mean", "range": [0, 64]},
    "startup": {"task": "quantile", "q": [0.5, 0.9], "range": [0, 5000]},
}
_IMPORT = "import time; started = time.process_time(); import {}; print(time.process_time() - started)"
_ANSWER = """
import sys, fewbits_lite
device = fewbits_lite.Device(sys.argv[1], sys.argv[2])
device.record(os="label 57", ram=8, startup=812)
assert device.flush(20) and device.left < 8 and not device.error
"""


def measure() -> Iterator[Row]:
    with scratch() as name:
        folder = Path(name)
        small, full = (_import_seconds(module, folder) for module in ("fewbits_lite", "fewbits.client.device"))
        note = f"{1000 * small:.1f} and {1000 * full:.0f} ms"
        yield Row("time to import, over the full device's", small / full, most=0.1, note=note)
        build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
        subprocess.run(build, cwd=SOURCE.parent, check=True, capture_output=True)
        yield Row("the wheel: KB", next(folder.glob("*.whl")).stat().st_size / 1000, most=30)
        if not shutil.which("micropython"):
            print("  The heap is not measured: there is no micropython on PATH")
            return
        subprocess.run(["mpy-cross", "-o", folder / "fewbits_lite.mpy", SOURCE.name], cwd=SOURCE.parent, check=True)
        yield from asyncio.run(_heaps(folder))


def _import_seconds(module: str, folder: Path) -> float:
    paths = os.pathsep.join([str(SOURCE.parent), *sys.path])
    variables = {"PYTHONPATH": paths, "PYTHONPYCACHEPREFIX": str(folder / "cache"), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", _IMPORT.format(module)]
    return min(float(subprocess.check_output(command, env=variables)) for _ in range(6))  # The first compiles.


async def _heaps(folder: Path) -> list[Row]:
    serving = fewbits.serve(folder / "hub", "127.0.0.1:0", udp="127.0.0.1:0", http="127.0.0.1:0")
    async with serving as hub, fewbits.Analyst(hub.analyst) as analyst:
        # The period is long, so that it does not end meanwhile.
        await analyst.open(fewbits.Survey(name="a", every="365d", budget=8, per="365d", users=2000, question=QUESTIONS))
        await analyst.provision(100, folder / "devices")
        asked = {_place(file): file for file in (folder / "devices").iterdir()}
        files = [asked[place] for place in range(len(QUESTIONS))]
        return [
            Row(f"MicroPython, {form}: KiB of heap", await asyncio.to_thread(_least_heap, library, files), most=most)
            for form, library, most in (("precompiled", folder, 64), ("from source", SOURCE.parent, 192))
        ]


def _place(file: Path) -> int:
    held = json.loads(file.read_text("utf-8"))
    card = Card.read(held["cards"][0])
    assert card.rota
    return int(card.places(card.rota.period_at(time.time()), [held["number"]])[0])


def _least_heap(library: Path, files: list[Path]) -> int:
    def answers(kib: int, file: Path) -> bool:
        with scratch() as state:
            command = ["micropython", "-X", f"heapsize={kib}k", "-c", _ANSWER, str(file), state]
            variables = os.environ | {"MICROPYPATH": f"{library}:.frozen"}
            return subprocess.run(command, env=variables, capture_output=True).returncode == 0

    short, enough = 0, 256
    while enough - short > 1:
        middle = (short + enough) // 2
        short, enough = (short, middle) if all(answers(middle, file) for file in files) else (middle, enough)
    return enough
