"""The CSV file of a sweep, which is also its only state.

Each row is appended as one line when it is done, so a kill can tear only the last line, which the next start drops.
Each row carries the experiment's fingerprint, so rows of another sweep are never mixed in. At the end the file is
replaced by one in the experiment's order.
"""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

from fewbits.lab.sweep.cells import Cell, Measurement
from fewbits.lab.sweep.experiment import Experiment
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.base.text import for_a_spreadsheet
from fewbits.runtime.files import lock, replacing

_KINDS = {"users": int, "payload_bits": int, "error": float, "pvalue": float, "power": float}
_LONGEST_TEXT = 1000


class Results:
    def __init__(self, experiment: Experiment, path: Path, file: BinaryIO) -> None:
        self._experiment, self._path, self._file = experiment, path, file
        axes = dict.fromkeys(key for cell in experiment.cells for key in cell.point if key != "users")
        case = ["case"] if experiment.cells[0].case else []
        self._columns = ["cell", *case, *axes, "repeat", *Measurement._fields, "sweep"]
        self._places = list(product(experiment.cells, range(1, experiment.repeats + 1)))
        self.measured: dict[tuple[int, int], Measurement] = {}
        self._resume()

    def pending(self) -> list[tuple[Cell, int]]:
        """What failed is tried again, since the cause may have passed."""
        done = {place for place, measurement in self.measured.items() if not measurement.failure}
        return [(cell, repeat) for cell, repeat in self._places if (cell.number, repeat) not in done]

    def add(self, cell: Cell, repeat: int, measurement: Measurement) -> None:
        # As it will be read back, so that a fresh row and a resumed one agree.
        self.measured[cell.number, repeat] = _parsed(map(_text, measurement))
        self._file.write(_line(self._row(cell, repeat).values()))
        self._file.flush()

    def finish(self) -> list[dict[str, Any]]:
        rows = [self._row(cell, repeat) for cell, repeat in self._places]
        target = self._path.resolve()
        with replacing(target) as file:
            os.fchmod(file.fileno(), target.stat().st_mode)
            file.writelines(map(_line, [self._columns, *(row.values() for row in rows)]))
        return rows

    def _row(self, cell: Cell, repeat: int) -> dict[str, Any]:
        own = self.measured[cell.number, repeat]
        known = {**cell.point, **own._asdict(), "users": own.users or cell.study.users}
        known |= {"cell": cell.number, "case": cell.case, "repeat": repeat, "sweep": self._experiment.fingerprint}
        return {name: known.get(name) for name in self._columns}

    def _resume(self) -> None:
        header = _line(self._columns)
        self._file.seek(0)
        start = self._file.read(len(header))
        if len(start) < len(header) and header.startswith(start):
            self._file.write(header[len(start) :])
            self._file.flush()
            return
        content = start + self._file.read()
        whole = content[: content.rfind(b"\n") + 1]
        try:
            names, *lines = csv.reader(io.StringIO(whole.decode("utf-8-sig"), newline=""))
            rows = [dict(zip(names, line, strict=True)) for line in lines if line]
            ours = names == self._columns and all(row["sweep"] == self._experiment.fingerprint for row in rows)
            for row in rows if ours else ():
                self.measured[int(row["cell"]), int(row["repeat"])] = _parsed(row[name] for name in Measurement._fields)
        except (ValueError, csv.Error):
            ours = False
        if not ours:
            raise InputError(
                f"{self._path} holds something other than this sweep's rows, as it does after a change to the sweep "
                "or its data; delete it, or write to another file"
            )
        self._file.truncate(len(whole))


@contextmanager
def open_results(experiment: Experiment, path: Path) -> Iterator[Results]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file, which a sweep needs in order to resume; name one")
    try:
        file = path.open("a+b")
    except OSError as failure:
        raise InputError(f"cannot write {path}: {failure.strerror}; name another file") from None
    with file:
        lock(file.fileno(), f"another sweep is writing {path}; wait for it, or write to another file")
        yield Results(experiment, path, file)


def _line(values: Iterable[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(_text, values))
    return line.getvalue().encode()


def _text(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False, default=str)[:_LONGEST_TEXT]
    return for_a_spreadsheet(value)[:_LONGEST_TEXT]


def _parsed(texts: Iterable[str]) -> Measurement:
    """Six digits are more than any run can tell, and hide how a machine's linear algebra rounds."""
    values: list[Any] = []
    for name, text in zip(Measurement._fields, texts, strict=True):
        value = _KINDS.get(name, str)(text.removeprefix("'")) if text else None
        values.append(float(f"{value:.6g}") if isinstance(value, float) else value)
    return Measurement(*values)
