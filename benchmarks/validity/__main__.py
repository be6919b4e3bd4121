"""Look for wrong answers in random settings, or rerun one. It exits 1 if a check fails."""

import argparse
import sys
from dataclasses import replace

from benchmarks.validity import rows
from benchmarks.validity.evidence import Evidence
from benchmarks.validity.settings import Setting, enrolled
from benchmarks.validity.stages import Effort
from benchmarks.validity.sweep import Sweep, run_sweep


def main() -> int:
    parser, usual = argparse.ArgumentParser(prog="python -m benchmarks.validity", description=__doc__), Sweep()
    parser.add_argument("--seed", type=int, default=usual.seed)
    parser.add_argument("--settings", type=int, default=usual.settings, help="how many to draw")
    parser.add_argument("--task", action="append", default=[], help="only this task; repeat it for several")
    parser.add_argument(
        "--protocol", action="append", default=[], help="only this protocol, even if auto never picks it"
    )
    parser.add_argument(
        "--probe", action="append", default=[], choices=["answers", "plan", "detectable", "auto", "more"]
    )
    parser.add_argument("--most-users", type=int, default=usual.most_users)
    parser.add_argument(
        "--setting", action="append", default=[], type=Setting.parse, help="rerun one, as it was printed"
    )
    parser.add_argument("--effort", type=float, default=1, help="multiplies the time that each stage may take")
    parser.add_argument("--processes", type=int, default=usual.processes)
    asked = parser.parse_args()
    if not enrolled(asked.task, asked.protocol):
        parser.error("no protocol has that task and name; `fewbits protocols` lists them")

    screening = Effort(4, 400) if asked.setting else usual.screening
    sweep = Sweep(asked.seed, asked.settings, asked.task, asked.protocol, asked.setting, asked.most_users)
    findings = run_sweep(
        replace(
            sweep,
            screening=screening._replace(seconds=screening.seconds * asked.effort),
            following=usual.following._replace(seconds=usual.following.seconds * asked.effort),
            following_seconds=usual.following_seconds * asked.effort,
            probes=asked.probe,
            processes=1 if len(asked.setting) == 1 else asked.processes,
        )
    )
    for found in findings.screened if asked.setting else ():
        print(f"{found.protocol}\n  {'check':<48} {'measured':>10} {'allowed':>10} {'count':>6}")
        for (_, check), observations in found.observed.items():
            seen = Evidence.of(observations)
            print(f"  {check:<48} {seen.measured:10.3g} {seen.allowed:10.3g} {seen.count:6}")
    print(*findings.lines(), *(row.line() for row in rows(findings) if not asked.setting), sep="\n")
    return int(findings.failed)


if __name__ == "__main__":
    sys.exit(main())
