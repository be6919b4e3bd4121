"""`fewbits ledger`: what a device was asked, sent and spent."""

from collections import Counter
from typing import Any

from fewbits.cli.live import LedgerFolder
from fewbits.cli.output import JsonFlag, print_json, print_rows, print_text

_MOST_LISTED = 5


def ledger(state: LedgerFolder, as_json: JsonFlag = False) -> None:
    """Show what a device or a fleet was asked, what it sent, what it has spent, and what is left.

    \b
    Example:
      fewbits ledger --state mine
    """
    from fewbits.client.statement import statement

    account = statement(state)
    if as_json:
        print_json(account)
        return
    print_rows(_rows(account["studies"]), "No study has asked anything yet.")
    whose = f", the most of any of {account['devices']:,} devices" if account["devices"] > 1 else ""
    print_text(f"\nEpsilon spent in all: {account['spent']:.6g}{whose}.")
    if account["budget"] is not None:
        stretch = f"in any {account['per']}" if account["per"] else "for life"
        least = ", the least of any device" if whose else ""
        print_text(f"Budget: {account['budget']:g} {stretch}. Left: {account['left']:.6g}{least}.")
    if account["exact_answers"]:
        print_text(f"Exact answers, with no privacy: {account['exact_answers']:,}.")


def _rows(studies: list[dict[str, Any]]) -> list[dict[str, object]]:
    """A survey's latest period of each column stands for the earlier ones, once there are many."""
    alike = Counter(map(_series, studies))
    left, rows = alike.copy(), []
    for study in studies:
        left[series := _series(study)] -= 1
        if alike[series] <= _MOST_LISTED:
            rows.append(_row(study) | {"earlier": None})
        elif not left[series]:
            rows.append(_row(study) | {"earlier": f"{alike[series] - 1:,} more; see --json"})
    return rows


def _series(study: dict[str, Any]) -> tuple[str, ...]:
    return study["referee"], study["survey"] or study["study"], study["columns"]


def _row(study: dict[str, Any]) -> dict[str, object]:
    rounds = study["rounds"]
    symbols = [str(sent["symbol"]) for sent in rounds if "symbol" in sent]
    exact = any(sent["epsilon"] is None for sent in rounds)
    return {
        "asked (UTC)": study["asked"][:16].replace("T", " "),
        "referee": study["referee"],
        "study": study["study"],
        "survey": study["survey"],
        "column": study["columns"],
        "sent": " ".join(symbols) or (f"{sum(sent['messages'] for sent in rounds):,} messages" if rounds else "-"),
        "bits": study["bits"],
        "epsilon": "exact" if exact else f"{study['spent']:.6g}",
        "refused because": study["refusal"],
    }
