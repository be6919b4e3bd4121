"""The rota: how often a device speaks, and that the coins are even."""

import subprocess
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from fewbits.protocols.survey.rota import SILENT, Rota, cycle_for


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**64 - 1), st.integers(1, 90), st.integers(1, 400), st.floats(0, 1), st.integers(0, 2**31))
def test_no_stretch_holds_more_turns_however_early_or_late_the_answers_come(key, every, per, part, first):
    cycle = cycle_for(per, every)
    rota = Rota(key, every, max(1, round(part * cycle)), cycle)
    numbers = [0, 1, 2**32, 2**64 - 1]
    spoken = np.array([rota.speaks(first + period, numbers) for period in range(2 * cycle)])
    assert all((spoken[at : at + cycle].sum(axis=0) == rota.turns).all() for at in range(cycle))
    last_moment = rota.start_of(first + 1) - 1e-3
    assert rota.period_at(last_moment + per) - rota.period_at(last_moment) < cycle


def test_each_question_gets_an_even_share_of_the_devices():
    """It fails by chance once in a million."""
    places = Rota(5, 86_400, 2, 29).questions(20_000, np.arange(200_000), 6)
    expected = 200_000 * np.array([27 / 29] + [2 / 29 / 6] * 6)
    assert chisquare(np.bincount(places - SILENT), expected).pvalue > 1e-6


def test_the_formulas_in_plain_integers_give_the_same_rota():
    def coin(seed, counter):
        state = ((counter + 1) * 0x9E3779B97F4A7C15 + seed) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    key, period = 2**63 + 11, 20_819
    expected = [
        coin(coin(key, 1 + period), number) % 6 if (period + coin(coin(key, 0), number) % 29) * 7 % 29 < 7 else SILENT
        for number in range(300)
    ]
    assert Rota(key, 86_400, 7, 29).questions(period, range(300), 6).tolist() == expected


def test_a_device_needs_only_numpy_for_it():
    code = "import sys, fewbits.protocols.survey.rota; print([m for m in sys.modules if 'scipy' in m or 'study' in m])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
