"""A survey's page, in a real browser."""

from dataclasses import replace

import numpy as np
from support.browser import POLICY, in_chromium

import fewbits

TEXTS = ["<script>ran=1</script>", "</svg><svg onload=ran=1>", "$a^$ &amp; {{7*7}}", "_東京"]


def test_the_page_shows_trends_groups_response_and_alerts_and_keeps_text_as_text(tmp_path):
    """Of five days, the second is empty. On the last, every device holds the second label."""
    day, device = np.repeat([0, 2, 3, 4], 600), np.tile(np.arange(600), 4)
    log = {
        "id": device,
        "time": 86_400 * (20_000 + day),
        "x": np.array(TEXTS[:2])[(day == 4).astype(int)],
        "arm": np.array(TEXTS[2:])[device % 2],
    }
    question = {"column": "x", "domain": TEXTS[:2], "group": "arm", "name": TEXTS[1]}
    survey = fewbits.Survey(name=f"</title>{TEXTS[0]}", every="1d", budget=8, per="2d", question={TEXTS[2]: question})
    history = fewbits.run(survey, log, id_column="id", time_column="time", seed=0)
    pages = {"plain": history.to_html(), "truth": history.to_html(truth=True)}
    pages["new"] = replace(history, periods=(), alerts=()).to_html()
    # The policy is a second guard, so each page must be safe without it.
    seen = in_chromium(tmp_path, {name: POLICY.sub("", page) for name, page in pages.items()})

    for page in seen.values():
        assert (page["ran"], page["fetched"], page["active"], page["overflows"]) == (False, [], 0, False)
    text, drawn = seen["plain"]["text"], set(map(str.strip, seen["plain"]["drawn"]))
    assert all(part in text for part in (*TEXTS, history.alerts[0].text, "response rate", "100.0%", "By arm"))
    assert {*TEXTS, "95% interval", "alert", "response rate"} <= drawn
    assert ["true (not private)" in seen[name]["drawn"] for name in ("plain", "truth")] == [False, True]
    assert "none has ended yet" in seen["new"]["text"]
