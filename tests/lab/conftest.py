import pytest


@pytest.fixture
def full_device_only(monkeypatch):
    """An audit leaves out fewbits_lite, which has tests of its own."""
    monkeypatch.setattr("fewbits.lab.audit.run.carded", lambda *_: [])
