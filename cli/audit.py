"""`fewbits audit`: the declared epsilon beside the measured one."""

from typing import TYPE_CHECKING

import typer

import fewbits
from fewbits.cli.output import JsonFlag, print_json, print_rows, print_text
from fewbits.cli.study_flags import takes_study

if TYPE_CHECKING:
    from fewbits.lab.audit.channels import Check
    from fewbits.lab.audit.taking_part import Comparison


@takes_study
def audit(study: "fewbits.Study | None" = None, as_json: JsonFlag = False) -> None:
    """Measure the privacy of the device's code and of fewbits_lite, on worst-case values. Exit 1 on a violation.

    It measures what the symbols reveal, and checks that all else that a device sends is the same for
    readable, unreadable, absent and withdrawn values. It needs no data. With no study, it audits each private protocol.

    \b
    Examples:
      fewbits audit
      fewbits audit --epsilon 2 --domain 1000 --json
      fewbits audit --channel matrix.csv
    """
    found = fewbits.audit(study)
    if as_json:
        print_json(found.to_dict())
    else:
        print_rows([_row(check) for check in found.checks])
        print_text(_taking_part(found.taking_part, "a device and a gateway"))
        if found.lite_checks:
            print_text("\nfewbits_lite, against the epsilon that it charges itself:\n")
            print_rows([_row(check) for check in found.lite_checks])
            print_text(_taking_part(found.lite_taking_part, "fewbits_lite"))
        else:
            print_text("\nNo card can carry this study, so fewbits_lite never answers it.")
        verdict = "VIOLATION: a device reveals more than it declares" if found.violation else "No violation found"
        print_text(f"\n{verdict}. Honest code fails at most one audit in {1 / found.false_alarm:,.0f}.")
    if found.violation:
        raise typer.Exit(1)


def _taking_part(comparisons: "tuple[Comparison, ...]", parties: str) -> str:
    differences = [
        f"\n  {comparison.task} by {comparison.protocol}, {comparison.party}, {history}: {difference}"
        for comparison in comparisons
        for history, difference in comparison.differences.items()
    ]
    if differences:
        return "\nTaking part reveals something of the value:" + "".join(differences)
    return (
        f"\nTaking part: apart from the symbols, {parties} sent the same bytes, and paid the same, "
        "with readable, unreadable, absent and withdrawn values."
    )


def _row(check: "Check") -> dict[str, object]:
    return {
        "task": check.task,
        "protocol": check.protocol,
        "round": check.round,
        "symbols": f"{check.symbols:,}",
        "declared": f"{check.declared:.4g}",
        "measured": f"{check.measured:.4g}",
        "interval": f"{check.low:.4g} " + ("or more" if check.high is None else f"to {check.high:.4g}"),
        "told apart": " and ".join("no value" if value is None else f"{value!r:.24}" for value in check.inputs),
        "violation": "sizes differ" if check.sizes_differ else check.violation,
    }
