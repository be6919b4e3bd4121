import numpy as np
import pandas as pd
import pytest

import fewbits
from fewbits import InputError, Study


def findings(result):
    return result.to_dict() | dict.fromkeys(("opened", "ended", "seconds", "traffic"))


def test_one_seed_gives_one_result_by_either_carrier_and_each_report_is_one_packet():
    """The interval misses once in a million runs. The rows are sorted, so a wrong slot would show."""
    study, values = Study(domain=300, epsilon=3, bits=2, alpha=1e-9), np.repeat([7, 200], [4000, 2000])
    by_udp = fewbits.run(study, values, via="udp", processes=2, connections=3, seed=1)
    by_http = fewbits.run(study, values, via="http", processes=1, seed=1)
    assert findings(by_udp) == findings(by_http) and by_udp.users == len(values)
    assert by_udp.low[7] < 2 / 3 < by_udp.high[7] < by_udp.low[7] + 0.3
    for result, most in (by_udp, 30), (by_http, 18):  # On a busy machine, a datagram may be resent.
        assert 15 <= result.traffic.uplink_bytes / len(values) <= most


def test_a_study_that_no_card_can_carry_is_refused_with_the_reason():
    study = Study(domain=40, bits=2, protocol="adaptive-blocks")
    with pytest.raises(InputError, match=r"no card can carry this study, because .*round"):
        fewbits.run(study, np.arange(4000) % 40, via="udp", processes=1)


def test_a_survey_on_a_log_is_answered_by_the_devices_whose_turn_it_is():
    """Each has one turn in three days. Each count is within six standard deviations, which fails once in 10^7."""
    days = "2013-05-01", "2013-05-02", "2013-05-03"
    log = pd.DataFrame([(id_, day, "mac", "ab"[id_ % 2], 0.5) for id_ in range(600) for day in days])
    log.columns = "id", "day", "os", "arm", "load"
    questions = {"os": {"domain": ["linux", "mac"], "group": "arm"}, "load": {"task": "mean", "range": [0, 1]}}
    questions = {name: keys | {"epsilon": 8} for name, keys in questions.items()}
    survey = fewbits.Survey(name="app", every="1d", budget=8, per="2d", question=questions)
    periods = fewbits.run(survey, log, id_column="id", time_column="day", via="udp").periods
    answered = [result.users for period in periods for result in period.questions.values()]
    assert sum(answered) == 600 and all(45 < users < 155 for users in answered)
    assert all(sorted(period.questions["os"].groups) == ["a", "b"] for period in periods)
