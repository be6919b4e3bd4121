"""What `plot`, `to_frame` and the pages show."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from html import unescape

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure as Canvas
from support.catalogue import example

import fewbits
from fewbits.lab.report import draw_figure, result_page, sweep_page
from fewbits.lab.sweep.figures import Curve, Figure
from fewbits.protocols.registry import all_protocols, find_task
from fewbits.protocols.result import Traffic

pytestmark = pytest.mark.filterwarnings("error")

ONE_A_TASK = {protocol.task: f"{protocol.task}/{protocol.name}" for protocol in reversed(all_protocols())}
AXIS_WORDS = {
    "histogram": "share",
    "heavy-hitters": "share",
    "simulate": "times drawn",
    "mean": "mean",
    "quantile": "quantile at q = 0.5",
    "density": "value",
}


@cache
def result_of(task):
    return fewbits.run(*example(ONE_A_TASK[task]), seed=1)


def blank():
    return Canvas(layout="constrained").add_subplot()


def drawn(axes, label):
    handles, labels = axes.get_legend_handles_labels()
    return handles[labels.index(label)]


def histogram(labels):
    shares = 1 / np.arange(1, len(labels) + 1)
    shares /= shares.sum()
    arrays = {"estimate": shares, "unbiased": shares, "low": shares / 2, "high": shares * 2, "truth": shares}
    return replace(result_of("histogram"), labels=labels, **arrays)


@pytest.mark.parametrize("task", ONE_A_TASK)
def test_every_task_has_a_picture_a_page_and_a_frame(task):
    result = result_of(task)
    words = result.plot(blank()).get_xlabel()
    assert words and words.startswith("p-value" if find_task(task).null else AXIS_WORDS.get(task, ""))
    assert f">{words}</text>" in result_page(result)
    frame = result.to_frame()
    if result.pvalue is None:
        column = frame["sample" if task == "simulate" else "estimate"]
        assert column.tolist() == np.atleast_1d(result.estimate).tolist()
    else:
        row = {"pvalue": result.pvalue, "alpha": 0.05, "reject": result.reject, "detectable": result.detectable}
        assert frame.to_dict("records") == [row]
        assert f"0.8 against a distance of {result.detectable:.2g}" in str(result)


def test_a_histogram_shows_its_own_shares_intervals_and_truth():
    result = fewbits.run(fewbits.Study(domain=["a", "b", "c"], other=False, epsilon=1), list("abbccc") * 99, seed=1)
    axes = result.plot(blank())
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b", "c"]
    assert [bar.get_width() for bar in drawn(axes, "estimate")] == list(result.estimate)
    ends = np.array(drawn(axes, "95% interval").get_segments())[:, :, 0]
    assert ends.T.tolist() == [list(result.low), list(result.high)]
    assert drawn(axes, "true").get_xdata() == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    assert list(result.to_frame()) == ["label", "estimate", "unbiased", "stderr", "low", "high", "truth"]


def test_a_long_vector_shows_the_entries_furthest_from_zero():
    means = np.linspace(-2, 1, 100)
    result = replace(histogram([f"x{at}" for at in range(100)]), task="mean", estimate=means)
    assert drawn(result.plot(blank()), "estimate").get_xdata().tolist() == means[:15].tolist()
    assert "rank by estimate, of 100" in result_page(result)


@pytest.mark.parametrize("task", ["heavy-hitters", "simulate"])
def test_an_empty_answer_says_so(task):
    result = replace(histogram(["a"]), task=task, labels=[], **dict.fromkeys(["estimate", "low", "high"], np.zeros(0)))
    result = replace(result, unbiased=None, stderr=None, truth=None)
    assert "Nothing found" in result_page(result)
    assert result.to_frame().empty


def test_a_pvalue_of_zero_stays_on_the_scale():
    axes = replace(result_of("identity-test"), pvalue=0.0, reject=True).plot(blank())
    assert drawn(axes, "p-value below 1e-300").get_xdata() == pytest.approx([axes.get_xlim()[0]])


def test_odd_labels_are_drawn_as_text_and_without_warnings():
    result = histogram([r"$\nonsense^$", "東京", "a\x1b\n\ud800", "é" * 100_000])
    axes = result.plot(blank())
    axes.figure.draw_without_rendering()
    assert axes.get_yticklabels()[1].get_text() == r"\u6771\u4eac"
    page = unescape(result_page(result).encode().decode())
    for shown in (r"$\nonsense^$", "東京", r"a\x1b\n\ud800", f"{'é' * 13}...{'é' * 12}"):
        assert f">{shown}</text>" in page


def test_the_largest_domain_gives_a_small_page():
    page = result_page(histogram(range(1 << 20)))
    assert len(page) < 100_000
    assert "the 15 largest of 1,048,576" in page
    assert "rank by estimate, of 1,048,576" in page


def test_a_page_has_the_bytes_of_each_link():
    def link(size):
        phases = {"setup": size, "rounds": 10 * size}
        counts = {name: {"uplink_bytes": up, "downlink_bytes": up + 1, "segments": 1} for name, up in phases.items()}
        return counts | {"connections": 1, "unmetered": 0}

    both = link(3000)
    traffic = Traffic(800, 33000, 33002, 4, 2, both["setup"], both["rounds"], {"grpc": link(1000), "mqtt": link(2000)})
    page = result_page(replace(result_of("histogram"), traffic=traffic))
    for words in "33,000 bytes up", "6,001 bytes in set-up", "22,002 over gRPC, 44,002 over MQTT":
        assert words in page
    assert "No real bytes" not in page
    assert "No real bytes" in result_page(result_of("histogram"))


def test_a_page_neither_heeds_nor_changes_the_state_of_pyplot():
    before = result_page(result_of("histogram")), pyplot.get_fignums()
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        assert (result_page(result_of("histogram")), pyplot.get_fignums()) == before
        assert matplotlib.rcParams["svg.fonttype"] == "path"


def test_plot_opens_a_pyplot_figure_by_default():
    figure = result_of("mean").plot().figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_a_curve_has_its_points_its_fitted_line_and_its_floor():
    curve = Curve("_public", (1, 10, 100), (2, 2000, 20000), 2, floor=(1, 2, 3), theory=1.5)
    axes = draw_figure(Figure("Testing", "domain", "users", (curve,)), blank())
    points, line, floor = axes.lines
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert (tuple(points.get_ydata()), tuple(floor.get_ydata())) == (curve.y, curve.floor)
    fit = np.polyfit(np.log(curve.x), np.log(curve.y), 1)
    assert line.get_ydata() == pytest.approx(np.exp(np.polyval(fit, np.log([1, 100]))))
    assert axes.get_legend().get_texts()[0].get_text() == "_public\nslope 2.00, theory 1.5"


def test_a_sweep_with_no_usable_points_or_too_many_curves_and_rows_still_has_a_page():
    failed = Figure("Failed", "x", "y", (Curve("none", (1, 2), (0, np.nan), np.nan, floor=(0, 0)),))
    crowded = Figure("Crowded", "x", "y", tuple(Curve(f"c{n}", (1, 2), (n, 2 * n), 1) for n in range(1, 31)))
    page = sweep_page("Sweep", [failed, crowded], [{"users": users} for users in range(600)])
    assert all(words in page for words in ("no slope", "and 14 more", "The first 500 of 600 rows"))
    assert "a curve needs" in sweep_page("Sweep", [], [])


def test_to_frame_without_pandas_says_what_to_install(monkeypatch):
    result = result_of("histogram")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_frame()


def test_devices_results_and_commands_load_no_drawing_library():
    code = "import sys, fewbits, fewbits.cli.main; fewbits.Device, fewbits.Result; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "fewbits.protocols.result" in loaded
    assert not loaded & {"matplotlib", "jinja2", "pandas"}
