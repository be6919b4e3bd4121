"""Standard errors, axes, losses and scores."""

import math
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import ROOT

import fewbits
from fewbits.lab.report import draw_figure, sweep_page
from fewbits.lab.sweep.cells import measure
from fewbits.lab.sweep.experiment import load_experiment
from fewbits.lab.sweep.figures import averages_of, figures_of
from fewbits.lab.sweep.populations import Law
from fewbits.lab.sweep.schema import Scoring
from fewbits.lab.sweep.scoring import loss_of
from fewbits.protocols.registry import find_task
from fewbits.protocols.study.resolve import Observed, resolve

GAUSSIAN_MEAN = """
study = {task = 'mean', protocol = 'central', sigma = 1, range = [-5, 5]}
data.distribution = 'gaussian'
"""


@pytest.fixture
def swept(written):
    """A sweep's averages and figures, made in this process."""

    def make(text):
        design = load_experiment(written(text))
        rows = [
            {"cell": cell.number} | measure(cell, repeat, design.files)._asdict()
            for cell in design.cells
            for repeat in range(design.repeats)
        ]
        assert not any(row["failure"] for row in rows)
        averages = averages_of(design.cells, rows)
        return averages, figures_of(design, averages)

    return make


def test_hadamard_response_and_linear_hash_are_compared_like_with_like(swept):
    """Their unbiased errors are as sqrt(4.68 / 3.69). Five standard errors make the false alarms under 1e-4."""
    runpy.run_path(str(ROOT / "examples" / "own_hadamard.py"))
    averages, _ = swept(
        "repeats = 12\nstudy = {domain = 127, epsilon = 1, users = 8000}\ndata.distribution = 'zipf'\n"
        "[grid]\nscore = ['estimate', 'projected', 'unbiased']\nprotocol = ['hadamard', 'linear-hash']"
    )
    (as_given, *_), (projected, _), (unbiased, error) = (
        (math.log(own.height / ours.height), math.hypot(own.stderr / own.height, ours.stderr / ours.height))
        for own, ours in zip(averages[::2], averages[1::2], strict=True)
    )
    assert error < 0.04 and abs(unbiased - math.log(4.68 / 3.69) / 2) < 5 * error
    assert as_given > projected + 0.1  # That much of the gap is post-processing.


def test_standard_errors_are_those_that_theory_gives(swept):
    """A root mean square of n normal errors varies by 1 / sqrt(2n). The estimate of that is good to 11%, so 45% is
    four standard errors, and the false-alarm rate is about 1e-3."""
    averages, (figure,) = swept(GAUSSIAN_MEAN + "repeats = 150\ngrid.users = [10, 100]")
    assert [each.stderr / each.height for each in averages] == pytest.approx([300**-0.5] * 2, rel=0.45)
    (curve,) = figure.curves
    assert curve.slope_stderr == pytest.approx(150**-0.5 / math.log(10), rel=0.45)
    assert abs(curve.slope + 0.5) < 4 * curve.slope_stderr

    (bars,) = draw_figure(figure, Figure().add_subplot()).collections
    assert [np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()] == pytest.approx(curve.stderr)
    assert f"{curve.stderr[0]:.2g}" in sweep_page("", [figure], [])


def test_a_power_of_one_has_a_standard_error_and_one_row_has_none(swept):
    text = "study = {task = 'identity-test', domain = 4, bits = 2, users = 900}\ndata.distribution = 'zipf'\n"
    ((several,), _), ((one,), _) = swept(text + "repeats = 5"), swept(text)
    assert (several.height, one.stderr) == (1, None) and several.stderr > 0.1


def test_a_chosen_axis_on_a_linear_scale_keeps_its_zero_and_each_loss_has_a_figure(swept):
    grid = "[grid]\nusers = [5, 50]\ndata.distance = [0, 1]\nloss = ['squared', 'max']"
    _, figures = swept(GAUSSIAN_MEAN + "axis = 'data.distance'\nscale = 'linear'\n" + grid)
    assert [figure.y_label for figure in figures] == ["mean squared l2 error", "mean largest error"]
    assert [(curve.name, curve.x) for curve in figures[0].curves] == [("users 5", (0, 1)), ("users 50", (0, 1))]
    axes = draw_figure(figures[0], Figure().add_subplot())
    assert (axes.get_xscale(), tuple(axes.lines[0].get_xdata())) == ("linear", (0, 1))


def scored(keys, law, scoring, **fields):
    study = fewbits.Study(protocol="central", **keys)
    result = replace(fewbits.run(study, [1, 0]), **fields)
    return loss_of(find_task(study.task), scoring).measure(result, law, resolve(study, Observed(2, all_listed=True)))


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        (Scoring(), 0.3),
        (Scoring(loss="l1"), 0.6),
        (Scoring(loss="l2"), math.sqrt(0.14)),
        (Scoring(loss="squared"), 0.14),
        (Scoring(loss="max"), 0.3),
        (Scoring(loss="max", score="unbiased"), 0.4),
        (Scoring(loss="max", score="projected"), 0.3),
        (Scoring(loss="max", score="normalised"), 0.25),
    ],
)
def test_losses_and_scores_of_a_histogram(scoring, expected):
    fields = {"estimate": np.array([0.8, 0.1, 0.1]), "unbiased": np.array([0.9, 0.3, -0.1])}
    assert scored({"domain": 3}, Law(shares=np.array([0.5, 0.3, 0.2])), scoring, **fields) == pytest.approx(expected)


def test_losses_of_a_quantile_and_a_density_against_values_that_fill_half_the_range():
    law, flat = Law(below=lambda x: (x / 25).clip(0, 1)), {"labels": np.arange(50) + 0.5, "estimate": np.full(50, 0.02)}
    density = {"task": "density", "range": (0, 50)}
    assert scored(density, law, Scoring(loss="wasserstein"), **flat) == pytest.approx(0.25, rel=1e-3)
    assert scored(density, law, Scoring(loss="kolmogorov"), **flat) == pytest.approx(0.5)
    assert scored({"task": "quantile", "range": (0, 50)}, law, Scoring(loss="l1"), estimate=20) == pytest.approx(7.5)


def test_a_search_meets_a_goal_in_the_chosen_loss(outcomes):
    """sigma^2 * dimension / goal. The standard error is about 6%, so the false-alarm rate is below 1e-5."""
    study = GAUSSIAN_MEAN.replace("sigma", "dimension = 8, sigma")
    (found,) = outcomes(study + "loss = 'squared'\nsearch = {accuracy = 0.02, runs = 100}")
    assert found.users == pytest.approx(400, rel=0.3)


@pytest.mark.parametrize("name", ["grid", "search"])
def test_a_table_that_the_release_wrote_is_read_whole_and_can_be_redrawn(name, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("released"), tmp_path / "released")
    path, table = folder / f"{name}.toml", folder / f"{name}.csv"
    path.write_text("scale = 'log-x'\n" + path.read_text())
    before, found = table.read_bytes(), fewbits.sweep(path, table)
    assert (found.resumed, table.read_bytes(), found.figures[0].scale) == (len(found.rows), before, "log-x")

    path.write_text("loss = 'max'\n" + path.read_text())
    with pytest.raises(fewbits.InputError, match="something other than this sweep's rows"):
        fewbits.sweep(path, table)
