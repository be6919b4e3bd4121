"""What the readers of each format share: batches of rows, limits, and finding a column."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fewbits.protocols.base.arrays import Array, Flags, chunks
from fewbits.protocols.base.columns import name_key, places_named
from fewbits.protocols.base.errors import InputError, nearest
from fewbits.protocols.base.limits import MAX_COLUMNS, MAX_USERS


class Batch(NamedTuple):
    lines: Sequence[int]
    """The line on which each row starts."""
    cells: dict[str, pa.DictionaryArray | pa.StringArray]


def strings(cells: Sequence[str]) -> pa.StringArray:
    """Built from buffers, since pa.array imports pandas wherever that is installed."""
    texts = list(map(str.encode, cells))
    offsets = np.fromiter(accumulate(map(len, texts), initial=0), np.int32)
    buffers = pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))
    return pa.StringArray.from_buffers(len(texts), *buffers)


def mask(flags: Flags) -> pa.BooleanArray:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))])


def indices(part: pa.DictionaryArray) -> Array:
    """to_numpy would import pandas wherever that is installed."""
    return np.from_dlpack(part.indices)


def recoded(parts: Sequence[pa.DictionaryArray], entries: Array) -> Array:
    """Each row's entry. `entries` has one for each text of each part's dictionary, in turn."""
    tables = np.split(entries, np.cumsum([len(part.dictionary) for part in parts[:-1]], dtype=int))
    rows = np.empty(sum(map(len, parts)), entries.dtype)
    places = np.split(rows, np.cumsum(list(map(len, parts[:-1])), dtype=int))
    for table, part, place in zip(tables, parts, places, strict=True):
        for chunk in chunks(len(part)):  # take widens its indices, and a whole part of them would leave the cache.
            table.take(indices(part)[chunk], out=place[chunk], mode="clip")
    return rows


def check_rows(file: str, rows: int) -> None:
    if rows > MAX_USERS:
        raise InputError(f"{file} passes the limit of {MAX_USERS:,} rows")


def check_width(file: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{file} passes the limit of {MAX_COLUMNS:,} columns")


def line_of(row: int, lines: Iterable[Sequence[int]]) -> int:
    """`lines` has those of each batch."""
    return next(islice(chain.from_iterable(lines), row, None))


def find_columns(names: Iterable[str], headers: Sequence[str], file: str) -> dict[str, int]:
    """The place of each name among the headers."""
    matches = places_named(names, headers)
    for name, places in matches.items():
        if not places:
            raise no_column(name, headers, file)
        if len(places) > 1:
            raise InputError(
                f"columns {places[0] + 1} and {places[1] + 1} of {file} are both named {name!r}; rename one"
            )
    return {name: places[0] for name, places in matches.items()}


def no_column(name: str, headers: Sequence[str], file: str) -> InputError:
    named = {name_key(header): header.strip()[:80] for header in headers if header.strip()}
    if not named:
        return InputError(f"{file} has no named columns")
    listed = ", ".join(map(repr, list(named.values())[:12])) + ", ..." * (len(named) > 12)
    return InputError(
        f"{file} has no column {name!r}; did you mean {named[nearest(name_key(name), named)]!r}? "
        f"Its columns are {listed}"
    )
