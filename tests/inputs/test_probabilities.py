"""References and matrices, from files and from Python."""

import json

import numpy as np
import pandas as pd
import pytest
from support.studies import load_study

from fewbits import run
from fewbits.inputs.dataset import gather
from fewbits.inputs.studies import read_files
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.study.request import Study
from fewbits.protocols.study.resolve import resolve

MATRIX = [[0.75, 0.25], [0.5, 0.5], [0, 1]]


@pytest.fixture
def file(tmp_path):
    def write(content, name="given.csv"):
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return write


def resolved(decimal=None, **keys):
    study = Study(task="identity-test", bits=1, column="pet", users=9, **keys)
    return resolve(read_files(study, decimal))


@pytest.mark.parametrize(
    "content",
    [
        "value,count\na,500\nb,1500\n",
        "b,3\na,1",
        'Pets, by kind\n\nvalue,count\na,500\n\nB,"1,500"\nTotal,"2,000"\nSource: a survey\n',
        "sep=;\npet;2019\na;500\nb;1.500\n",
        "count\tvalue\n1\ta\n3\tb\n",
        ",value,count\n0,a,1\n1,b,3\n",
        '"value","count"\n"1","a",1\n"2","b",3\n',
        "name,value,count\nAnt,a,1\nBee,b,3\n",
        ",0\na,0.25\nb,0.75\n",
        "| value | count |\n|---|---|\n| a | 25% |\n| b | 75% |\n",
        " value | count\n-------+------\n a     |     1\n b     |     3\n(2 rows)\n",
        "b,a\n0.75,0.25\n",
        *("0.25\n0.75\n", "p\n0,25\n0,75\n", "25,0%\n75,0%\n", "0.25,0.75", "0,25;0,75", "1/4 3/4"),
    ],
)
def test_a_reference_as_people_save_it(file, content):
    assert resolved(reference=file(content), domain=["a", "b"]).null.tolist() == [0.25, 0.75, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("value,count\na,1\nb,-2\n", r"row 2 of .*given.csv \(line 3\) has '-2'"),
        *((f"a,{count}\nb,1\n", "row 1 of .*given.csv") for count in ("NaN", "", "inf", "few", "#DIV/0!")),
        ("value,count\na,few\nb,1\n", "row 1 of .*given.csv.* not a number"),
        ("value,count\na,1,500\nb,1\n", "row 1 of .*given.csv.* 3 cells"),
        ("a,0.5\nb,0.4\n", "given.csv sums to 0.9"),
        ("p\nhalf\n0.5\n", "row 1 of .*given.csv.* not a number"),
        ("0.5\n0.4\n", "given.csv sums to 0.9"),
        ("0.5\n0.25\n0.25\n", "given.csv.* 3 rows.* 2 categories"),
        ("a,1\nc,1\n", "given.csv, row 2 .* 'c'"),
        ("a,1\nA,1\n", "given.csv, row 2 .* earlier row"),
        ("a,0\nb,0\n", "given.csv do not add up"),
        ("a,1.500\nb,20\n", "thousands or decimals"),
        ("value,count\n", "no numbers in .*given.csv"),
    ],
)
def test_a_bad_reference_names_its_row_and_file(file, content, message):
    with pytest.raises(InputError, match=message):
        resolved(reference=file(content), domain=["a", "b"])


def test_the_decimal_mark_decides_a_reference(file):
    assert resolved(",", reference=file("a,1.500\nb,500\n")).null.tolist() == [0.75, 0.25, 0]


@pytest.mark.parametrize("content", ["value,count\n6,1\n2,3\n", "value,count\n6.0,1\n2.0,3\n"])
@pytest.mark.parametrize("values", [[2, 6], ["2", "6"], [2.0, 6.0]])
def test_whole_numbers_in_a_reference_match_the_data(file, content, values):
    dataset = gather(Study(task="identity-test", bits=1, reference=file(content)), values, 0)
    assert (dataset.study.null[dataset.values].tolist(), dataset.notes) == ([0.75, 0.25], ())


def test_values_that_the_reference_omits_are_counted_and_named():
    study, values = Study(task="identity-test", bits=1, reference={"a": 1}), ["a", "z", "z"]
    assert gather(study, values, 0).values.tolist() == [0, 1, 1]
    assert "2 of the values, such as 'z'" in run(study, values).notes[0]


def test_a_pandas_reference_keeps_its_labels():
    counts = pd.Series([1, 1, 1, 0]).value_counts()
    assert resolved(reference=counts, domain=2).null.tolist() == [0.25, 0.75, 0]


@pytest.mark.parametrize(
    "content",
    [
        "0.75,0.25\n0.5,0.5\n0,1\n",
        "```csv\n0.75,0.25\n0.5,0.5\n0,1\n```\n",
        "no,yes\n0.75,0.25\n0.5,0.5\n0,1\n",
        "0,1\n0.75,0.25\n0.5,0.5\n0.0,1.0\n",
        ",0,1\n0,0.75,0.25\n1,0.5,0.5\n2,0.0,1.0\n",
        "c,0,1\na,0.75,0.25\nb,0.5,0.5\n",
        "input,0,1\nc,0,1\na,0.75,0.25\nb,0.5,0.5\n",
        '"V1","V2"\n"1",0.75,0.25\n"2",0.5,0.5\n"3",0,1\n',
        "Our channel;;\n;;\npet;no;yes\nB;0,5;0,5\na;75%;25%\nc;0;1\n;;\n",
        "# saved by NumPy\n7.5e-01 2.5e-01\n5.0e-01 5.0e-01\n0.0e+00 1.0e+00\n",
    ],
)
def test_a_matrix_as_people_save_it(file, content):
    assert resolved(channel=file(content), domain=["a", "b", "c"], other=False).matrices.tolist() == [MATRIX]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("1,0\n0,1\n", [0, 1]),
        ("0,1\n1,0\n0,1\n", [0, 1, 2]),
        ("0,1,2\n1,0,0\n0,1,0\n", [0, 1]),
        ("0,1,0\n1,0,0\n", [0, 1]),
        ("0,0.7,0.3\n1,0.3,0.7\n", [0, 1]),
        ("7,1,0\n9,0,1\n", [7, 9]),
        ("b,1,0\n(other),0,1\n", ["b"]),
    ],
)
def test_a_matrix_implies_its_domain(file, content, labels):
    assert resolved(channel=file(content)).labels == [*labels, "(other)"]


def test_a_row_for_other_does_not_make_a_run_count_missing_values(file):
    study = read_files(Study(channel=file("b,1,0\n(other),0,1\n"))).replace(alpha=0.1)
    gathered = gather(study, ["b", "c", None], 0)
    assert (gathered.skipped, gathered.shares.tolist()) == (1, [0.5, 0.5])


@pytest.mark.parametrize(
    ("content", "domain", "message"),
    [
        *((f"0.5,0.5\n{row}\n", None, "row 2 of .*given.csv") for row in ("0.5,0.4", "1.5,-0.5", "nan,1", "1", "x,1")),
        ("0.5,half\n0.5,0.5\n", None, "row 1 of .*given.csv"),
        ("1,0\n0,1\n", 3, "given.csv.* 2 rows.* 3 categories"),
        ("1,0\n0,1\n1,0\n", 2, "given.csv.* 3 rows.*other = true"),
        ("a,1,0\nz,0,1\n", ["a", "b"], "given.csv, row 2 .* 'z'"),
        ("0,1\n0.7,0.3\n0.3,0.7\n", None, "header or a row"),
    ],
)
def test_a_bad_matrix_names_its_row_and_file(file, content, domain, message):
    with pytest.raises(InputError, match=message):
        resolved(channel=file(content), domain=domain)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reference": {"a": 5, "b": "few"}}, "row 2 of reference"),
        ({"reference": [0.5, np.nan]}, "row 2 of reference"),
        ({"reference": {0.25, 0.75}}, "reference must be"),
        ({"reference": [0.5, 0.25, 0.25], "domain": 2}, "3 rows"),
        ({"channel": [MATRIX, [[1, 0], [0.5, 0.4], [0, 1]]]}, "row 2 of matrix 2"),
        ({"channel": [MATRIX, [[1]]]}, "number of rows"),
        ({"channel": [0.5, 0.5]}, "not a matrix"),
        ({"channel": [{"a": 1}]}, "not a matrix"),
        ({"channel": np.array(1)}, "channel must be"),
        ({"channel": ["leaky-query", MATRIX]}, "cannot mix"),
    ],
)
def test_a_bad_reference_or_matrix_in_python(keys, message):
    with pytest.raises(InputError, match=message):
        resolved(**keys)


@pytest.mark.parametrize("keys", [{"channel": MATRIX}, {"reference": [0.5, 0.25, 0.25], "other": True}])
def test_rows_without_labels_stand_for_numbers_and_text_needs_a_domain(keys):
    study = Study(task="identity-test", bits=1, **keys)
    assert gather(study, ["2", 0], 0).values.tolist() == [2, 0]
    with pytest.raises(InputError, match=r"'cat'.*give domain"):
        gather(study, ["cat"], 0)


def test_paths_are_relative_to_the_study_file(file):
    file("b,1,0\na,0,1\n", "w.csv"), file("a,3\nb,1\n", "p.csv"), file("x\ny\n", "first.txt"), file("z", "second.txt")
    keys = 'task = "identity-test"\nchannel = ["w.csv", [[1, 0], [1, 0]]]\nreference = "p.csv"'
    study = gather(load_study(file(keys, "one.toml"), {}), ["a"], 0).study
    assert (study.labels, study.null.tolist(), study.matrices[0].tolist()) == (
        ["b", "a"],
        [0.25, 0.75],
        [[1, 0], [0, 1]],
    )
    keys = 'task = "independence-test"\nbits = 1\ndomain = ["first.txt", "second.txt"]'
    assert read_files(load_study(file(keys, "two.toml"), {})).domain == (("x", "y"), ("z",))


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ({"task": "identity-test", "reference": {"a": 1, "(other)": 2, 7: 4}}, ["a"]),
        ({"channel": [pd.DataFrame(MATRIX), np.full((3, 3), 0.333)]}, [0]),
        ({"task": "independence-test"}, [(0, 0), (0, 1), (0, 2)]),
    ],
)
def test_a_resolved_study_is_stored_exactly(keys, values):
    study = gather(Study(bits=1, **keys), values, 0).study
    assert resolve(Study(**json.loads(study.to_json()), column=study.columns)).given().items() >= study.given().items()
