"""The audit passes fewbits_lite, and catches faults that are planted in it. An honest audit fails once in a million."""

import pytest

import fewbits
from fewbits import Study
from fewbits.cli.main import main
from fewbits.client.lite import fewbits_lite as lite

COIN = {"epsilon": 1, "domain": 2, "other": False}
MEAN = {"task": "mean", "range": (0, 10), "epsilon": 1}


def audit(messages=1_000_000, **keys):
    found = fewbits.audit(Study(**keys), messages=messages)
    assert not any(check.violation for check in found.checks) and not any(
        each.differences for each in found.taking_part
    )
    return found


def test_the_real_one_passes_with_an_interval_round_what_it_charges():
    found = audit(**COIN)
    ((check,), (comparison,)) = found.lite_checks, found.lite_taking_part
    assert not found.violation and check.low <= check.declared <= check.high < check.low + 0.7
    assert check.declared == found.declared and comparison.messages > 20


def test_a_study_of_several_rounds_is_said_to_have_no_card():
    found = audit(20_000, task="quantile", range=(0, 1), epsilon=1, protocol="bisection")
    assert found.lite_checks == found.lite_taking_part == ()


@pytest.mark.parametrize(
    ("name", "planted"),
    [
        ("respond", lambda honest: lambda own, size, width, cut, draw: honest(own, size, width, cut // 2, draw)),
        ("loss_of", lambda honest: lambda *chances: honest(*chances) // 3),
    ],
)
def test_too_little_noise_or_too_small_a_charge_is_caught(monkeypatch, name, planted):
    monkeypatch.setattr(lite, name, planted(getattr(lite, name)))
    found = audit(**COIN)
    assert found.violation and found.low > found.declared == found.lite_checks[0].declared


def test_a_missing_number_that_skips_the_noise_is_caught(monkeypatch):
    honest = lite.Question.answer
    monkeypatch.setattr(
        lite.Question, "answer", lambda self, values, slot: honest(self, values, slot) * (values[0] is not None)
    )
    assert audit(**MEAN).lite_checks[0].violation


def test_silence_where_there_is_no_value_is_caught(monkeypatch):
    honest = lite.Device.packets
    monkeypatch.setattr(lite.Device, "packets", lambda self: honest(self) if any(self._values.values()) else [])
    found = audit(20_000, **MEAN)
    assert found.violation and {"absent", "absent, in a survey"} <= set(found.lite_taking_part[0].differences)


def test_a_packet_that_holds_another_symbol_than_the_channel_gave_is_caught(monkeypatch):
    honest = lite.seal
    monkeypatch.setattr(lite, "seal", lambda *arguments: honest(*arguments[:3], bytes([arguments[3][0] ^ 1])))
    assert "did not hold" in audit(20_000, **COIN).lite_taking_part[0].differences["absent"]


def test_an_answer_that_is_not_paid_for_fails_the_command(monkeypatch, capsys):
    monkeypatch.setattr(lite, "_charge", lambda *_: None)
    monkeypatch.setitem(fewbits.audit.__kwdefaults__, "messages", 20_000)
    with pytest.raises(SystemExit, match="1"):
        main(["audit", "--epsilon", "1", "--domain", "2"])
    assert "fewbits_lite, absent: it answered, and paid 0.0" in " ".join(capsys.readouterr().out.split())
