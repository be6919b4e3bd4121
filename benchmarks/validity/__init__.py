"""A sweep for wrong answers, over random settings of every protocol that `auto` can pick.

docs/validity.md states its checks. `python -m benchmarks.validity --help` shows how to run a part of it.
"""

from collections.abc import Iterator

from benchmarks.report import Row
from benchmarks.validity.sweep import Findings, Sweep, run_sweep

_KINDS = {
    "coverage": ("coverage",),
    "level": ("level",),
    "bias": ("bias",),
    "stderr": ("stderr",),
    "estimate against a projection": ("total variation", "squared error"),
    "plan against run": ("error against", "power"),
    "auto against a named protocol": ("auto",),
    "more users, epsilon, bits or interaction": ("more",),
}
"""Each kind of check, with the ways in which the names of its checks begin."""


def rows(findings: Findings) -> Iterator[Row]:
    convicted = [verdict.suspect.check for verdict in findings.with_outcome("convicted")]
    checks = [check for found in findings.screened for _, check in found.observed]
    for kind, starts in _KINDS.items():
        made, failed = (sum(name.startswith(starts) for name in names) for names in (checks, convicted))
        yield Row(f"failures: {kind}", failed, most=0, note=f"of {made:,} checks")
    crashed = sum(verdict.evidence is None for verdict in findings.with_outcome("convicted"))
    yield Row("failures: crashes and malformed results", crashed + sum(map(len, findings.flawed().values())), most=0)


def measure() -> Iterator[Row]:
    findings = run_sweep(Sweep())
    print(*findings.lines(), sep="\n")
    yield from rows(findings)
