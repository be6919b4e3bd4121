"""A careless user's mistakes. Each gets one message, and leaves nothing behind."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fewbits
from fewbits.inputs.dataset import gather
from fewbits.protocols.registry import find_task, task_names
from fewbits.protocols.study.keys import COMMON_KEYS
from fewbits.runtime.files import replacing

RUN = "run --data pets.csv --via memory --bits 2"
PETS = f"{RUN} --column pet"
LEGS = f"{RUN} --column legs --task mean"
LOCAL = "--listen 127.0.0.1:0"

MISTAKES = {
    "rnu": "'run'",
    "study lst": "'list'",
    "invite isue": "'issue'",
    "demo --jsn": "--json",
    "protocols mean": "fewbits protocols --help",
    "run": "--data",
    f"{RUN} --colum pet": "--column",
    f"{RUN} --column pte": "did you mean 'pet'",
    f"{PETS} --count-column lgs": "did you mean 'legs'",
    f"{PETS} --task two-sample-test --group hom": "did you mean 'home'",
    f"{PETS} --task meen": "did you mean 'mean'",
    f"{PETS} --model Pubilc": "did you mean 'public'",
    f"{PETS} --protocol blokcs": "did you mean 'blocks'",
    f"{LEGS} --family gausian": "did you mean 'gaussian'",
    PETS.replace("memory", "grcp"): "'grpc'",
    f"{PETS} --epsilon": "requires an argument",
    f"{PETS} --epsilon 0,5": "as in 0.05",
    f"{PETS} --alpha 5%": "as in 0.05",
    f"{PETS} --users 1,000": "or 10000",
    f"{PETS} --users 1e3": "users is 1,000, but only 100 rows",
    f"{PETS} --seed x": "--seed",
    f"{PETS} --domain cat": "labels with commas",
    f"{PETS} --domain ''": "labels with commas",
    f"{PETS} --channel leaky": "leaky-query",
    f"{PETS} --task identity-test --reference uniform": "leave it out for uniform",
    f"{PETS} --other true": "taken for a study file",
    f"{PETS} pets.csv": "not valid TOML",
    f"{PETS} sections.toml": "no sections",
    f"{PETS} --encoding utf9": "no encoding 'utf9'",
    f"{PETS} --report absent/page.html": "cannot write",
    f"{PETS} --report pets.csv": "would replace",
    f"{PETS} --task mean --report page.html": "'cat' on row 1",
    f"{LEGS} --range 0,10": "--range",
    f"{LEGS} --range 5 1": "low end first",
    "audit --bits 2": "give epsilon",
    "plan --bits 1 --domain 4": "accuracy",
    "plan --bits 1 --domain 4 --accuracy 10%": "as in 0.05",
    "sweep absent.toml --out results.csv": "absent.toml",
    "sweep sections.toml --out pets.csv": "data",
    "channel absent.csv": "absent.csv",
    "ledger --state absent": "no ledger in absent",
    f"ledger --state {'a' * 300}": "name another",
    "study list --referee pets.csv": "not a credential file",
    "study export --out study.jsonl --referee absent.toml": "analyst.toml",
    "invite issue --devices 1 --out new.toml --referee absent.toml": "analyst.toml",
    "invite issue --devices 1 --out pets.csv --referee absent.toml": "name a new file",
    "device --referee absent.toml --state mine --value cat": "COLUMN=VALUE",
    "fleet --referee absent.toml --state mine --data pets.csv --shard 1": "I/N",
    f"referee --state pets.csv {LOCAL}": "state folder",
    "referee --state hub --listen 127.0.0.1": "HOST:PORT",
}


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(("line", "advice"), MISTAKES.items(), ids=lambda text: text[-40:])
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(command, line, advice):
    Path("sections.toml").write_text("[study]\nbits = 2\n")
    before = files()
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("Error: ") and advice in err
    assert files() == before


def test_a_file_is_replaced_only_by_a_complete_one(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [found.read_text() for found in tmp_path.iterdir()] == ["old"]


def oddities():
    yield from (None, object(), len, list, "", "x", "\0", "\ud800", b"x", -1, 2.5, 10**400, 1j, True, np.nan, pd.NA)
    yield from ([], [[]], [None], ["\ud800"], [[1], [1, 2]], [{"a": 1}], [([1], 2)] * 3, {}, {1: 2}, {1, 2})
    yield from (range(0), range(10**30), Path("absent"), {"a": [1, 2], "b": 3}, iter([object()]))
    yield from (np.array(3), np.array([1j]), np.array([1], "m8[s]"), np.zeros((3, 0)), np.zeros((2, 2, 2)))
    yield from (pd.DataFrame(), pd.DataFrame([[1, 2]], columns=["a", "a"]), pd.Series([1, 2]).groupby([0, 1]))
    yield from (pl.DataFrame(), pl.DataFrame({"a": [1]}).lazy())


@pytest.mark.parametrize("task", task_names())
def test_odd_keys_and_values_are_taken_or_raise_input_error_and_nothing_else(task):
    for key in find_task(task).keys + COMMON_KEYS * (task == "histogram"):
        for odd in oddities():
            with suppress(fewbits.InputError):
                fewbits.Study(**{"task": task, "bits": 8, key: odd})
    refused = 0
    for odd in oddities():
        try:
            gather(fewbits.Study(task=task, bits=8), odd, 0)
        except fewbits.InputError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: fewbits.Study("mean"), "takes keywords"),
        (lambda: fewbits.Study(task="mean", bits=1, column={"x", "y"}), "no order"),
        (lambda: fewbits.plan({"bits": 1}), "Study or Survey first"),
        (lambda: fewbits.plan(fewbits.Study(bits=1, domain=4), accuracy=[0.1]), "accuracy must be"),
        (lambda: fewbits.plan(fewbits.Study(bits=1, domain=4), users=2.5), "users must be"),
        (lambda: fewbits.run([1, 2], fewbits.Study(bits=1)), "Study or Survey first"),
        (lambda: fewbits.run(fewbits.Study(bits=1), "pets.csv"), "read it first"),
        (lambda: fewbits.run(fewbits.Study(bits=1, column="pte"), pd.DataFrame({"pet": [1]})), "did you mean 'pet'"),
        (lambda: fewbits.run(fewbits.Study(bits=1), [1], via="grcp"), "did you mean 'grpc'"),
        (lambda: fewbits.run(fewbits.Study(bits=1), [1], seed="7"), "seed must be"),
    ],
)
def test_a_mistake_in_python_says_what_to_do(mistake, advice):
    with pytest.raises(fewbits.InputError, match=advice):
        mistake()
