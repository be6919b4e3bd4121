"""Groups, cross-tables, differences, several quantiles and a CDF: in print, in a frame, as a picture and on a page."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from matplotlib.figure import Figure

from fewbits import Study, compare, pool, run
from fewbits.lab.report import result_page
from fewbits.lab.report.heading import dates_words

RNG = np.random.default_rng(5)
ARMS = RNG.choice(["old", "<b>$new$"], 6000)
TABLE = {
    "os": RNG.choice(["linux", "mac"], 6000, p=[0.7, 0.3]),
    "tier": RNG.choice(["free", "paid"], 6000),
    "ms": RNG.gamma(3, 8, 6000) + 20 * (ARMS == "old"),
    "arm": ARMS,
}
NUMBER = {"column": "ms", "range": (0, 150)}


def result_of(**keys):
    return run(Study(epsilon=3, **keys), TABLE, seed=1)


def printed_row(result, name):
    (line,) = re.findall(rf"^{re.escape(name)}  +(.*)", str(result), re.MULTILINE)
    return [float(figure) for figure in re.findall(r"-?\d[\d.]*", line)]


def test_each_group_is_printed_and_drawn_with_its_own_figures():
    result = result_of(column="os", group="arm")
    old = result.groups["old"]
    expected = [100 * part[1] for part in (old.estimate, old.low, old.high, old.truth)]
    assert printed_row(result, "mac: old") == pytest.approx(expected, abs=0.051)
    axes = result.plot(Figure().add_subplot())
    widths = dict(zip((tick.get_text() for tick in axes.get_yticklabels()), axes.patches, strict=True))
    assert widths["mac: old"].get_width() == old.estimate[1]
    frame = result.to_frame()
    assert frame[frame["group"] == "old"]["estimate"].tolist() == old.estimate.tolist()
    assert frame[frame["group"].isna()]["estimate"].tolist() == result.estimate.tolist()


def test_a_cross_table_shows_its_margins_and_shares_within_rows():
    result = result_of(column=["os", "tier"])
    assert printed_row(result, "paid")[0] == pytest.approx(100 * result.table.column_totals.estimate[1], abs=0.051)
    frame = result.to_frame().set_index(["row", "column"])
    assert frame.loc["mac", "free"]["row_total"] == result.table.row_totals.estimate[1]
    assert frame.loc["mac", "free"]["column_total"] == result.table.column_totals.estimate[0]
    assert frame.loc["mac", "free"]["within_row"] == pytest.approx(0.5, abs=0.15)
    assert "Shares of tier within each os" in result_page(result)


def test_a_page_has_no_truth_of_any_group_or_margin_unless_asked():
    result = result_of(column=["os", "tier"], group="arm", domain=[["linux", "mac"], ["free", "paid"]])
    page = result_page(result)
    assert ">true<" not in page and "<b>$new$" not in page and "<b>$new$" in unescape(page)
    assert result_page(result, truth=True).count(">true<") == 10  # Five pictures, and the table under each.


def test_a_difference_says_which_way_round_it_is_and_a_pool_how_many_it_has():
    groups = result_of(task="mean", group="arm", **NUMBER).groups
    difference = compare(groups["old"], groups["<b>$new$"])
    assert "Compared  old minus <b>$new$" in str(difference)
    assert float(re.search(r"differs by ([\d.]+)", str(difference))[1]) == pytest.approx(difference.estimate, abs=0.051)
    assert difference.plot(Figure().add_subplot()).get_xlabel() == "difference in mean"
    assert "Pooled    2 results" in str(pool(groups))


def test_a_page_leads_with_its_name_and_answer_and_ends_with_the_bytes():
    page = result_page(result_of(task="mean", name="Start-up <time>", **NUMBER))
    marks = "<h1>Start-up &lt;time&gt;</h1>", "<svg", "<b>Mean</b>", "<b>Protocol</b>", "<b>Payload</b>"
    assert list(marks) == sorted(marks, key=page.index)


@pytest.mark.parametrize(
    ("ended", "words"),
    [
        ("2027-03-01T00:00:00", "2027-03-01 00:00:00 UTC"),
        ("2027-03-01T00:15:00", "2027-03-01 00:00:00 to 00:15:00 UTC"),
        ("2027-03-02T00:00:00", "2027-03-01 to 2027-03-02 UTC"),
        ("2027-03-02T06:00:00", "2027-03-01 00:00:00 to 2027-03-02 06:00:00 UTC"),
    ],
)
def test_dates_are_no_longer_than_they_need_be(ended, words):
    dated = replace(result_of(column="os"), opened="2027-03-01T00:00:00+00:00", ended=f"{ended}+00:00")
    assert dates_words(dated) == words
