"""From a file's batches of rows to whole columns."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from fewbits.inputs.columns import FileColumns
from fewbits.inputs.tables.amounts import with_amounts
from fewbits.inputs.tables.batch import Batch, check_rows, indices, line_of, recoded, strings
from fewbits.inputs.tables.counts import read_counts
from fewbits.inputs.tables.delimited import Delimited, EmptyRows
from fewbits.inputs.tables.jsonlines import read_json_lines
from fewbits.inputs.tables.numbers import assumptions, plain_numbers, read_numbers
from fewbits.inputs.tables.source import Source, opened
from fewbits.inputs.tables.text import decoded, line_blocks
from fewbits.inputs.tables.threads import map_ahead
from fewbits.inputs.tables.times import read_times
from fewbits.inputs.values import labelled
from fewbits.protocols.base.arrays import Array
from fewbits.protocols.base.columns import Column
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.base.text import counted

_GROUP_BYTES = 1 << 24
_MARK_OF_SEPARATOR: dict[str | None, str] = {",": ".", ";": ","}


def read_columns(
    path: Path,
    names: Sequence[str] | None,
    *,
    count_column: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    numeric: bool = False,
    public: str | None = None,
    gateway: bool = False,
    has_ids: bool = False,
    numbers: Collection[str] = (),
    times: tuple[str, str | None] | None = None,
) -> FileColumns:
    """Columns of text, keyed by the names as asked or, for None, by every header. `-` is standard input.

    With `count_column`, each row is repeated by its count. With `numeric`, the columns are floats, and text is an
    error, but for the `public` column, which stays text. `decimal` is the decimal mark, for numbers that leave doubt.

    A `gateway` reads each cell by itself, so with `numeric` text is a missing value. It also takes an empty row for a
    device, unless the file has counts or `has_ids`: a row with no count or no id stands for nobody.

    For a log, `numbers` names the columns to read as a gateway's floats. `times` names one to read as seconds since
    1970, and gives the order of day, month and year if the user did.
    """
    whole_columns = numeric and not gateway
    asked = [*(names or ()), *([] if count_column is None else [count_column])]
    with opened(path) as source:
        empty_rows: EmptyRows = "none"
        if gateway and not has_ids and count_column is None:
            # A sheet may run on for many rows that hold only formatting.
            empty_rows = "inner" if source.kind == "workbook" else "written"
        table, stream = _start(source, path, asked, names is None, encoding, whole_columns, gateway, empty_rows)
        file = source.name
        lines: list[Sequence[int]] = []
        groups = _groups(file, stream, lines if numeric or gateway or times or count_column is not None else None)
        batches = list(chain.from_iterable(groups if whole_columns else map_ahead(_coded, groups)))

    found = list(dict.fromkeys(name for batch in batches for name in batch.cells))
    semicolons = table is not None and table.layout.separator == ";"
    # Workbooks, Parquet and JSON store true numbers, which arrive with a point whatever mark their text cells use.
    is_text = table is not None and source.kind != "workbook"
    stored = {} if is_text else {".": "."}
    by_column = assumptions(decimal, semicolons) | stored
    by_form = _MARK_OF_SEPARATOR.get(table.stated_separator) if table and is_text else None
    by_cell = assumptions(decimal or by_form, semicolons=False) | stored
    counts = None
    if count_column is not None:
        counts = read_counts(
            file,
            _join([batch._replace(cells=dict(batch.cells)) for batch in batches], count_column),
            lines,
            semicolons=semicolons,
            decimal=decimal,
            total=table.total.get(count_column) if table else None,
        )
    columns = FileColumns()
    for name in found if names is None else names:
        if times and name == times[0]:
            parts = [part.dictionary_encode() for part in _take(batches, name)]
            columns[name] = Column(read_times(parts, partial(_where, file, name, lines), times[1]))
        elif name in numbers:
            columns[name] = Column(_each_number(batches, name, by_cell))
        elif not numeric or name == public:
            columns[name] = with_amounts(_join(batches, name), name, by_cell)
        elif names is None and name == count_column:
            continue
        elif gateway:
            columns[name] = Column(_each_number(batches, name, by_cell))
        else:
            columns[name] = _numbers(file, batches, name, by_column)
    if table and table.empty_lines:
        logging.getLogger("fewbits").warning(
            f"{file} has {counted(len(table.empty_lines), 'empty row')}, from line {table.empty_lines[0]:,}. "
            "An empty row counts as a device with no values"
        )
        columns.empty_rows = np.fromiter(chain.from_iterable(lines), np.int64).searchsorted(table.empty_lines).tolist()
    if counts is None:
        return columns
    return FileColumns(
        {name: replace(column, values=np.repeat(column.values, counts)) for name, column in columns.items()}
    )


def _start(
    source: Source,
    path: Path,
    asked: list[str],
    every: bool,
    encoding: str | None,
    numeric: bool,
    gateway: bool,
    empty_rows: EmptyRows,
) -> tuple[Delimited | None, Iterable[Batch]]:
    if source.kind == "parquet":
        from fewbits.inputs.tables.parquet import read_parquet

        return None, read_parquet(source, asked, every)
    blocks = line_blocks(source, encoding, asked, by_character=gateway)
    first = next(blocks, b"")
    start, blocks = decoded(first), chain([first], blocks)
    if re.match(r'\s*\[\s*[{\["]', start):
        raise InputError(f"{source.name} is one JSON array; save it as JSON Lines, with one object a line")
    if re.match(r'\s*\{\s*["}]', start) or (start and {".jsonl", ".ndjson"} & set(path.suffixes)):
        return None, read_json_lines(source.name, map(decoded, blocks), asked, every)
    table = Delimited(source.name, start, asked, every, numeric, empty_rows)
    return table, table.read(blocks)


def _groups(file: str, stream: Iterable[Batch], lines: list[Sequence[int]] | None) -> Iterator[list[Batch]]:
    """Batches in groups, for coding their labels: one batch repeats too few of them, and a whole file is too large.

    Each batch's line numbers are appended to `lines`.
    """
    group, rows, size = [], 0, 0
    for batch in stream:
        rows += len(batch.lines)
        check_rows(file, rows)
        if lines is not None:
            lines.append(batch.lines)
        group.append(batch)
        size += sum(cells.get_total_buffer_size() for cells in batch.cells.values())
        if size > _GROUP_BYTES:
            yield group
            group, size = [], 0
    if not rows:
        raise InputError(f"there is no data in {file}: it has no rows")
    yield group


def _coded(batches: list[Batch]) -> list[Batch]:
    if not batches or any(pa.types.is_dictionary(cells.type) for cells in batches[0].cells.values()):
        return batches
    names = dict.fromkeys(name for batch in batches for name in batch.cells)
    cells = {name: pa.concat_arrays(_take(batches, name)).dictionary_encode() for name in names}
    return [Batch(range(sum(len(batch.lines) for batch in batches)), cells)]


def _take(batches: list[Batch], name: str) -> list[pa.Array]:
    """A column's parts, which leave their batches so that their memory can go. JSON may lack a key in some."""
    return [batch.cells.pop(name, None) or strings([""] * len(batch.lines)) for batch in batches]


def _where(file: str, name: str, lines: list[Sequence[int]], row: int) -> str:
    return f"row {row + 1:,} of {file} (line {line_of(row, lines):,}, column {name!r:.80})"


def _each_number(batches: list[Batch], name: str, assumed: Mapping[str, str]) -> Array:
    """By a gateway's rules. Plain cells need never become labels, which is slow where most of them differ."""
    parts = [part.dictionary_encode() for part in _take(batches, name)]
    plain = plain_numbers([part.dictionary for part in parts]) if assumed.get(".") == "." else None
    if plain is None:
        return with_amounts(_labelled(parts), name, assumed).numbers()
    return recoded(parts, plain)


def _numbers(file: str, batches: list[Batch], name: str, assumed: Mapping[str, str]) -> Column:
    where = partial(_where, file, name, [batch.lines for batch in batches])
    cells = pa.chunked_array([part.cast(pa.string()) for part in _take(batches, name)])
    numbers = read_numbers(cells, where, assumed=assumed)
    # Indicators come a dozen columns at a time, and as floats would take eight times the memory.
    indicators = numbers[0] in (0, 1) and ((numbers == 0) | (numbers == 1)).all()
    return Column(numbers.astype(np.uint8) if indicators else numbers)


def _join(batches: list[Batch], name: str) -> Column:
    return _labelled([part.dictionary_encode() for part in _take(batches, name)])


def _labelled(parts: list[pa.DictionaryArray]) -> Column:
    merged = pa.concat_arrays([part.dictionary for part in parts]).dictionary_encode()
    recoding = labelled(indices(merged), merged.dictionary.to_pylist())
    return Column(recoded(parts, recoding.values), recoding.labels)
