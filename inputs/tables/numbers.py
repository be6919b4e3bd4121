"""The one parser of numbers in files. docs/data.md states its rules.

A column has one decimal mark, and its own cells say which: 0,5 and 1.234.567 can be read only with a decimal
comma. Where every cell can be read both ways, as 1,234 can, the caller names the mark or reading stops.
A gateway's cells must not affect each other, so `read_each` reads every cell by itself.
A clean column costs one cast, and any other is worked out once for each distinct cell.
Masks are NumPy's, since handing pyarrow a Python scalar imports pandas.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewbits.inputs.tables.batch import mask, strings
from fewbits.inputs.tables.threads import map_ahead
from fewbits.protocols.base.arrays import Array, Flags, Floats
from fewbits.protocols.base.errors import InputError
from fewbits.protocols.base.spelling import MINUS, TRUTHS, TWO_WAYS, grammar, lone_number, ornaments

Where = Callable[[int], str]
"""Words for the place of a cell, such as "line 3 of a.csv", given its index."""

Kind = Literal["number", "count", "probability"]

_WORTH_THREADS = 1 << 12
_MISSING = r"(?i)^(|[-+]?nan|na|#?n/a|null)$"
_USUAL_GAPS = strings(["", "NA", "N/A", "#N/A", "null", "NULL"])
_INFINITE = r"(?i)^([-+]?)(?:inf|infinity|∞)$"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"
_UNIT = f"{_CURRENCY}|%"
_NAME_THE_MARK = "give --decimal point or --decimal comma (`decimal` in Python)"
_GAPS = r"[\s\p{Zs}]+"
_NUMBER_LIKE = re.compile(r"[-+\u2212($€£¥\s]*[.,]?\d[\d.,'\u2019/\s]*([eE][-+]?\d+)?[%)$€£¥\s]*|[-+]?inf", re.I)


def looks_numeric(text: str) -> bool:
    """Whether a cell is meant as a number, good or bad, and so is no heading."""
    return bool(text and (_NUMBER_LIKE.fullmatch(text) or re.match(_MISSING, text)))


def assumptions(decimal: str | None, semicolons: bool) -> dict[str, str]:
    """`assumed`, for a data file. Semicolons hint at a decimal comma, so with them even 1.234 is in doubt."""
    return dict.fromkeys(".,", decimal) if decimal else {} if semicolons else {".": "."}


def read_numbers(
    cells: pa.StringArray | pa.ChunkedArray,
    where: Where,
    *,
    decimal: str | None = None,
    assumed: Mapping[str, str] | None = None,
    kind: Kind = "number",
) -> Floats:
    """A number for each cell, or NaN where it has none.

    For a column that could be read both ways, `decimal` is the user's word on its decimal mark. Failing that,
    `assumed` gives the decimal mark for the mark that the column shows; by default only a point is trusted.
    A number drops its percent or currency sign, and may be infinite, true or false. A probability may be 25% or 1/4.
    """
    if decimal or assumed is None:
        assumed = assumptions(decimal, semicolons=False)
    parts = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    each = map_ahead if len(cells) > _WORTH_THREADS * len(parts) else map
    for mark in ".,":
        with suppress(pa.ArrowInvalid):
            clean = np.concatenate(list(each(partial(_plain, mark=mark), parts)))
            if (kind == "number" or not np.isinf(clean).any()) and (assumed.get(mark) == mark or _shows(parts, mark)):
                return clean
    coded = pa.chunked_array(parts).cast(pa.large_string()).combine_chunks().dictionary_encode()
    codes: Array = np.from_dlpack(coded.indices)
    numbers = _read_written(coded.dictionary, lambda code: where(int((codes == code).argmax())), assumed, kind)
    return numbers[codes]


def plain_numbers(parts: Sequence[pa.StringArray]) -> Floats | None:
    """The numbers, if every cell has only digits and a decimal point, or is a usual word for a gap."""
    try:
        return np.concatenate([_plain(part, ".") for part in parts])
    except pa.ArrowInvalid:
        return None


def read_mixed(values: Sequence[Any], where: Where, **options: Any) -> Floats:
    """Python values. The decimal mark is found from the strings alone, so the float 0.5 may stand beside '0,5'."""
    texts, others = _texts_and_others(values)
    return np.where(np.isnan(others), read_numbers(texts, where, **options), others)


def read_each(values: Sequence[Any], assumed: Mapping[str, str]) -> tuple[Floats, list[str]]:
    """Each value's number, or NaN, from that value alone. Also what the owner should check, with no value quoted.

    A cell such as 1,234 fits both decimal marks. `assumed` gives the one to use, for the mark that the cell shows.
    """
    cells, numbers = _texts_and_others(values)
    # Most cells are plain, and are spared the slower patterns.
    plain = _matching(cells, r"^-?\d+(\.\d+)?$") & ~_matching(cells, f"^-?{TWO_WAYS}$")
    texts = _tidied(cells.filter(mask(~plain)))
    bare = _bare(texts, "number")
    fits = {mark: _matching(bare, grammar(mark)) for mark in ".,"}
    # Where a cell fits both marks, the mark that it shows is looked up. One that shows none is the same either way.
    both = {mark: fits["."] & fits[","] & _matching(bare, f"[{mark}]") for mark in ".,"}
    two_ways = both["."] | both[","]
    written = np.full(len(bare), np.nan)
    for mark, fitting in fits.items():
        chosen = fitting & ~two_ways
        for shown in ".,":
            chosen |= both[shown] & (assumed.get(shown) == mark)
        written[chosen] = _with_mark(bare.filter(mask(chosen)), mark)
    numbers[plain] = _floats(cells.filter(mask(plain)))
    numbers[~plain] = np.where(np.isnan(written), numbers[~plain], written)

    doubts = []
    proven = {mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()}
    proven |= {"."} if (plain & _matching(cells, r"\.")).any() else set()
    if np.isnan(written[two_ways]).any():
        doubts.append(f"has cells that could be thousands or decimals, so they are missing; {_NAME_THE_MARK}")
    elif any(both[shown].any() and proven - {assumed[shown]} for shown in assumed):
        doubts.append(
            "has cells that could be thousands or decimals, and they are read with another decimal mark than some "
            f"other cells have; write them alike, or {_NAME_THE_MARK}"
        )
    units = set(_units(texts.filter(mask(np.isfinite(written) & (written != 0)))).unique().to_pylist())
    if len(units - {""}) > 1 or ("%" in units and ("" in units or numbers[plain].any())):
        doubts.append("mixes units, and each number is read without its unit; write them alike")
    return numbers, doubts


def _texts_and_others(values: Sequence[Any]) -> tuple[pa.StringArray, Floats]:
    """The strings, with empty text for any other value, and the other values' numbers, with NaN for a string."""
    texts = [value.encode(errors="replace").decode() if isinstance(value, str) else "" for value in values]
    return strings(texts), np.array([np.nan if isinstance(value, str) else lone_number(value) for value in values])


def _plain(cells: pa.StringArray, mark: str) -> Floats:
    """Digits, this decimal mark, and the usual words for a gap. Anything else raises ArrowInvalid."""
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return _floats(cells)
    gaps = pc.is_in(cells, _USUAL_GAPS)
    numbers = np.full(len(cells), np.nan)
    numbers[~_flags(gaps)] = _floats(cells.filter(pc.invert(gaps)))
    return numbers


def _shows(parts: Sequence[pa.StringArray], mark: str) -> bool:
    """Whether some plain cell proves this mark to be the decimal one, or else none has it."""
    marked = False
    for part in parts:
        if len(having := part.filter(pc.match_substring(part, mark))):
            marked = True
            if not _matching(having, f"^[-+]?{TWO_WAYS}$").all():
                return True
    return not marked


def _read_written(cells: pa.StringArray, where: Where, assumed: Mapping[str, str], kind: Kind) -> Floats:
    def quote(index: int) -> str:
        return f"{cells[index].as_py()!r:.80} on {where(index)}"

    texts = _tidied(cells)
    missing = _matching(texts, _MISSING)
    divisors = np.ones(len(cells))
    if kind == "probability":
        divisors = _floats(_replace(texts, r"(?s)^(?:\d+ ?/ ?([1-9]\d*)|.*)$", r"0\1"))
        divisors = np.where(_matching(texts, "%"), 100, np.maximum(divisors, 1))
        texts = _replace(texts, r"^(\d+) ?/ ?[1-9]\d*$", r"\1")
    bare = _bare(texts, kind)

    fits = {mark: _matching(bare, grammar(mark)) for mark in ".,"}
    unread = ~(missing | fits["."] | fits[","])
    if unread.any():
        advice = "correct it, or empty the cell to have it skipped" if kind == "number" else "correct it"
        noun = "count" if kind == "count" else "number"
        raise InputError(f"{quote(int(unread.argmax()))} is not a {noun}; {advice}")
    bare = pc.if_else(mask(missing), strings(["0"]).cast(bare.type)[0], bare)
    fits = {mark: fitting | missing for mark, fitting in fits.items()}
    mark = _decimal_mark(bare, fits, assumed, quote)
    numbers = _with_mark(bare, mark) / divisors
    if kind != "number" and np.isinf(numbers).any():
        raise InputError(f"{quote(int(np.isinf(numbers).argmax()))} is past the limit of 1e308; correct it")
    if kind == "number":
        _check_units(texts, (numbers != 0) & np.isfinite(numbers), quote)
    return np.where(missing, np.nan, numbers)


def _tidied(cells: pa.StringArray) -> pa.StringArray:
    return pc.utf8_trim(_replace(cells, _GAPS, " "), " ")


def _bare(texts: pa.StringArray, kind: Kind) -> pa.StringArray:
    """Without units, and with digits for the words that stand for numbers."""
    bare = _replace(texts, MINUS, "-")
    if kind != "count":
        bare = _replace(bare, f"^([-+(]?) ?(?:{_UNIT}) ?| ?(?:{_UNIT})(\\)?)$", r"\1\2")
        bare = _replace(bare, r"^\( ?([^-+]*?) ?\)$", r"-\1")  # Accountants bracket a negative number.
    if kind == "number":
        bare = _replace(bare, _INFINITE, r"\11e999")
        for word, digit in TRUTHS.items():
            bare = _replace(bare, f"(?i)^{word}$", digit)
    return bare


def _with_mark(bare: pa.StringArray, mark: str) -> Floats:
    """Every cell must fit the grammar of this decimal mark."""
    return _floats(_replace(_replace(bare, ornaments(mark), ""), ",", "."))


def _units(texts: pa.StringArray) -> pa.StringArray:
    return _replace(texts, f"^(?:.*?({_UNIT}))?.*$", r"\1")


def _decimal_mark(bare: pa.StringArray, fits: dict[str, Flags], assumed: Mapping[str, str], quote: Where) -> str:
    possible = [mark for mark in fits if fits[mark].all()]
    if not possible:
        first, second = sorted(int(fitting.argmin()) for fitting in fits.values())
        raise InputError(f"{quote(second)} has another decimal mark than {quote(first)}; write them alike")
    if len(possible) == 1:
        return possible[0]
    shown = {mark: int(has.argmax()) for mark in fits if (has := _matching(bare, f"[{mark}]")).any()}
    readings = {assumed.get(mark) or _grouped_reading(bare, mark) for mark in shown} or {"."}
    if len(readings) > 1 or not (reading := readings.pop()):
        raise InputError(
            f"{quote(min(shown.values()))} could be thousands or decimals; "
            "name the decimal mark with --decimal point or --decimal comma, or write it without thousands"
        )
    return reading


def _grouped_reading(bare: pa.StringArray, mark: str) -> str | None:
    """The other mark, where cells such as 498 and 2,660 show this one to set off thousands.

    Whatever wrote decimals as 2,660 would have written 498,000, and whatever wrote 498 would have written 2,66.
    """
    padded, hundreds, ungrouped = (
        _matching(bare, pattern).any() for pattern in (rf"[{mark}]\d\d0$", r"^[-+]?[1-9]\d\d$", r"\d{4}")
    )
    return ".,".replace(mark, "") if padded and hundreds and not ungrouped else None


def _check_units(texts: pa.StringArray, counted: Flags, quote: Where) -> None:
    """Dropping the signs is right only if they are alike. Beside 45%, a bare 0.45 could be the same or not."""
    units = _units(texts).dictionary_encode()
    codes, names = np.from_dlpack(units.indices), units.dictionary.to_pylist()
    if "%" not in names and "" in names:
        counted = counted & (codes != names.index(""))
    first = int(counted.argmax())
    if (unlike := counted & (codes != codes[first])).any():
        raise InputError(f"{quote(int(unlike.argmax()))} has another unit than {quote(first)}; write them alike")


def _replace(texts: pa.StringArray, pattern: str, replacement: str) -> pa.StringArray:
    return pc.replace_substring_regex(texts, pattern, replacement)


def _matching(texts: pa.StringArray, pattern: str) -> Flags:
    return _flags(pc.match_substring_regex(texts, pattern))


def _flags(mask: pa.BooleanArray) -> Flags:
    return np.from_dlpack(mask.cast(pa.uint8())).astype(bool)


def _floats(texts: pa.StringArray) -> Floats:
    return np.asarray(np.from_dlpack(texts.cast(pa.float64())), np.float64)
