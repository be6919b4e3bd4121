"""A result gains a field after its export was written."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import fewbits
from fewbits.protocols.result import ResultData

EXPORT = Path(__file__).parents[1] / "end_to_end/released/exports/finished-histogram.jsonl"


@dataclass(frozen=True, eq=False, kw_only=True)
class Later(ResultData):
    heard: int


@pytest.fixture(autouse=True)
def later_version(monkeypatch):
    monkeypatch.setattr("fewbits.referee.export.ResultData", Later)
    monkeypatch.setattr("fewbits.referee.engine.ResultData", lambda **fields: Later(heard=7, **fields))
    monkeypatch.setattr(fewbits.Result, "of", lambda result: result)


def stating(folder, numpy=None, **fields):
    """An export whose result is what its messages give today, less the new field, and with these changes."""
    *lines, last = map(json.loads, EXPORT.read_text("utf-8").splitlines())
    lines[0]["numpy"] = numpy
    (export := folder / "export.jsonl").write_text("\n".join(map(json.dumps, [*lines, last | {"result": None}])))
    today = {name: value for name, value in fewbits.replay(export).to_dict().items() if name != "heard"}
    export.write_text("\n".join(map(json.dumps, [*lines, last | {"result": today | fields}])))
    return export


@pytest.mark.filterwarnings("error:Not verified")
@pytest.mark.parametrize("fields", [{}, {"heard": None}, {"heard": 7}])
def test_an_export_that_lacks_the_field_or_agrees_is_verified(tmp_path, fields):
    assert fewbits.replay(stating(tmp_path, **fields)).heard == 7


def test_an_export_that_has_the_field_wrong_is_not_verified(tmp_path):
    with pytest.warns(UserWarning, match="Not verified.*'heard'"):
        fewbits.replay(stating(tmp_path, heard=8))


def test_a_result_that_differs_under_another_numpy_names_both_versions(tmp_path):
    with pytest.warns(UserWarning, match=f"written under NumPy 1.99.0, and this is {np.__version__}"):
        fewbits.replay(stating(tmp_path, numpy="1.99.0", heard=8))
