from pathlib import Path

import pytest
from support.studies import load_study

from fewbits.inputs.dataset import gather
from fewbits.inputs.studies import read_files
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.study.request import Study


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_and_its_domain_as_windows_saves_them(tmp_path, encoding):
    study = 'column = "città"\r\nepsilon = 2\r\ndomain = "labels.txt"'
    (tmp_path / "study.toml").write_bytes(study.encode(encoding))
    (tmp_path / "labels.txt").write_bytes('NA \r\n\r\n01\r\n"Paris, TX"\r\nZürich'.encode(encoding))
    resolved = gather(load_study(tmp_path / "study.toml", {}), ["01"], 0).study
    assert (resolved.column, resolved.labels) == ("città", ["NA", "01", "Paris, TX", "Zürich", "(other)"])


def test_a_flag_overrides_the_file(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('epsilon = 2\nbits = 3\ndomain = "a.txt"')
    study = load_study(path, {"bits": 1, "domain": "b.txt"})
    assert (study.bits, study.epsilon, study.domain) == (1, 2, Path("b.txt"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bits = 1\nepsilon = 0,5\n", "line 2.*0,5"),
        ("epsilom = 1", "'epsilon'"),
        ("bits = " + "[" * 5000, "TOML"),
    ],
    ids=["syntax", "typo", "nesting"],
)
def test_a_bad_study_file_names_the_cause(tmp_path, content, message):
    (tmp_path / "study.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "study.toml", {})


@pytest.mark.parametrize(
    ("content", "message"),
    [("\n", "no labels"), ("a\nb\na \n", "'a' more than once"), ("a\n" * (2**20 + 1), "limits")],
    ids=["empty", "repeated", "long"],
)
def test_a_bad_domain_file_is_named(tmp_path, content, message):
    (tmp_path / "labels.txt").write_text(content)
    with pytest.raises(InputError, match=f"labels.txt.*{message}"):
        read_files(Study(bits=1, domain=tmp_path / "labels.txt"))
