import re
import runpy
import textwrap

import pytest

import fewbits
from fewbits.cli.main import main
from fewbits.cli.sweep import sweep as command
from fewbits.lab.sweep.experiment import load_experiment

STUDY = "study = {domain = 8, bits = 1, users = 100}\n"
ZIPF = "data.distribution = 'zipf'\n"
TEST = "study = {task = 'identity-test', domain = 8, bits = 1}\n"
MANY = list(range(1, 1001))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + ZIPF + "repeat = 3", "nearest valid key is 'repeats'"),
        (STUDY + ZIPF + "repeats = 0", "repeats at the top should be greater"),
        (STUDY + ZIPF + "grid.epsilom = [1]", "nearest valid key is 'epsilon'"),
        (STUDY + ZIPF + "grid.epsilon = 1", "must be a list"),
        (STUDY + ZIPF + "grid.epsilon = [1, -1]", "(at epsilon -1)"),
        (STUDY + ZIPF + "grid.bits = [1]", "also in [grid]"),
        (STUDY + ZIPF + "data.exponnent = 1", "nearest valid key is 'exponent'"),
        (STUDY + ZIPF + "data.sigma = 1", "does not use the key 'sigma'"),
        (STUDY + ZIPF + "case = [{modle = 'public'}]", "nearest valid key is 'model'"),
        (STUDY + ZIPF + "search.accuracy = 0.1", "cannot be given too"),
        (STUDY + ZIPF + "grid.protocol = ['nope']", "no protocol 'nope'"),
        (STUDY + ZIPF + f"grid = {{epsilon = {MANY}, alpha = {MANY}, deadline = {MANY}}}", "limit of 10,000 cells"),
        (STUDY + ZIPF + "loss = 'wasserstein'", "choose l1, l2, squared, max"),
        (STUDY + ZIPF + "grid.score = ['raw']", "'estimate', 'unbiased', 'projected' or 'normalised'"),
        (STUDY + ZIPF + "loss = 'l1'\ngrid.loss = ['l2']", "also in [grid]"),
        (STUDY + ZIPF + "axis = 'bits'\ngrid.epsilon = [1, 2]", "not 'bits'; choose epsilon"),
        (TEST + ZIPF + "grid.users = [9]\nloss = 'l1'", "scored by its power"),
        (STUDY, "either a file or a distribution"),
        (STUDY + "data.distribution = 'gaussian'", "reads categories"),
        (STUDY + "data = {distribution = 'paninski', distance = 0.6}", "0.5 at most"),
        (TEST + ZIPF, "give users"),
        (TEST + ZIPF + "search.power = 1.0", "0.99"),
        (TEST + ZIPF + "search.accuracy = 0.1", "a test takes power"),
        (TEST + "data.distribution = 'uniform'\nsearch.power = 0.8", "which is the null"),
        ("study = {domain = 1000, bits = 1}\n" + ZIPF + "search.accuracy = 1e-6", "out of reach"),
    ],
)
def test_a_mistake_exits_2_before_any_work(written, tmp_path, capsys, text, message):
    with pytest.raises(SystemExit) as end:
        main(["sweep", str(written(text)), "--out", str(tmp_path / "out.csv")])
    assert end.value.code == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_the_examples_in_the_help_and_the_repository_load(written, pytestconfig):
    runpy.run_path(str(pytestconfig.rootpath / "examples/own_hadamard.py"))
    assert len(load_experiment(written(textwrap.dedent(command.__doc__.split("sweep.toml:")[1]))).cells) == 6
    for page in re.findall(r"```toml\n(.*?)```", (pytestconfig.rootpath / "docs/sweeps.md").read_text(), re.S):
        assert load_experiment(written(page)).cells
    for name in "estimation", "testing":
        assert len(load_experiment(pytestconfig.rootpath / f"examples/sweeps/{name}.toml").cells) == 30


def test_a_file_that_is_not_a_sweeps_is_left_alone(written, tmp_path):
    (out := tmp_path / "out.csv").write_text("my,data\n1,2")
    with pytest.raises(fewbits.InputError, match="something other"):
        fewbits.sweep(written(STUDY + ZIPF), out)
    assert out.read_text() == "my,data\n1,2"
