import runpy

import pytest
from support import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_prints(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.strip()
    assert "over gRPC: False" not in printed


def test_the_page_on_adding_a_protocol_quotes_its_example():
    quoted = (ROOT / "docs/adding-a-protocol.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    assert quoted in (ROOT / "examples/own_protocol.py").read_text("utf-8")


def test_the_page_on_small_devices_quotes_the_desktop_app():
    quoted = (ROOT / "docs/small-devices.md").read_text("utf-8").split("```py\n")[1].split("```")[0]
    assert quoted in (ROOT / "examples/packets/desktop_app.py").read_text("utf-8")
