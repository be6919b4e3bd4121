"""`fewbits sweep`: a grid of studies, into a CSV file."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fewbits
from fewbits.cli.output import JsonFlag, ReportFile, print_json, print_rows, print_text, printable, progress_bar
from fewbits.protocols.base.errors import InputError, StudyError

if TYPE_CHECKING:
    from fewbits.lab.sweep.figures import Curve

_MOST_SHOWN = 40


def sweep(
    file: Annotated[Path, Argument(metavar="SWEEP.toml", help="The sweep.")],
    out: Annotated[Path, Option(metavar="RESULTS.csv", help="Where rows go, and from where a sweep resumes.")],
    processes: Annotated[int | None, Option(metavar="P", min=1, help="Workers; by default one for each core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")] = None,
    report: ReportFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a grid of studies, and write a row for each run or search.

    The same command resumes an interrupted sweep. The limits are 10,000 cells and 200,000 rows.

    \b
    Example:
      fewbits sweep sweep.toml --out results.csv --report results.html

    \b
    sweep.toml:
      seed = 1
      repeats = 2                # rows for each cell
      via = "memory"             # or grpc, or mqtt
      axis = "domain"            # of the figure; see also scale, loss and score
      [study]                    # fixed study keys
      task = "identity-test"
      bits = 1
      [grid]                     # lists; every combination is a cell
      domain = [16, 64, 256]
      model = ["private", "public"]
      [data]                     # or: file = "flights.csv"
      distribution = "paninski"  # uniform, zipf, gaussian, bernoulli, sparse
      distance = 0.25
      [search]                   # for the least users; without it, give users
      power = 0.8                # or, for an estimate: accuracy = 0.1
    """
    if report and report.resolve() in (out.resolve(), file.resolve()):
        raise InputError("--report would overwrite the sweep or its results; name another file")
    with progress_bar("Starting", "{:,} of {:,} rows".format) as progress:
        swept = fewbits.sweep(file, out, processes=processes, scheduler=scheduler, progress=progress)
    if report:
        from fewbits.lab.report import sweep_page, write_page

        write_page(report, sweep_page(swept.title, swept.figures, swept.rows))
    failed = [row for row in swept.rows if row["failure"]]
    if as_json:
        print_json(asdict(swept))
    else:
        resumed = f", of which {swept.resumed:,} were there already" if swept.resumed else ""
        print_text(printable(f"Rows in {out}: {len(swept.rows):,}{resumed}"))
        if 0 < len(swept.averages) <= _MOST_SHOWN:
            print_rows(list(map(_average_row, swept.averages)))
        for figure in (figure for figure in swept.figures if figure.scale == "log"):
            heading = f"{figure.title}: log-log slopes of {figure.y_label} in {figure.x_label}"
            print_text(printable(heading))
            print_rows(list(map(_slope_row, figure.curves)))
    if failed:
        first = f"the first is in cell {failed[0]['cell']}: {failed[0]['failure']}"
        if len(failed) == len(swept.rows):
            raise StudyError(f"every row failed; {first}")
        print(f"Warning: {len(failed):,} of {len(swept.rows):,} rows failed; {first}", file=sys.stderr)


def _average_row(cell: dict[str, Any]) -> dict[str, Any]:
    from fewbits.lab.report.averages import average_text

    shown = {name: value for name, value in cell.items() if name != "repeats"}
    return shown | {"average": average_text(cell["average"]), "stderr": average_text(cell["stderr"], 2)}


def _slope_row(curve: "Curve") -> dict[str, Any]:
    from fewbits.lab.report.averages import slope_text

    slope, stderr = slope_text(curve.slope), slope_text(curve.slope_stderr)
    return {"curve": curve.name, "slope": slope, "stderr": stderr or None, "theory": curve.theory}
