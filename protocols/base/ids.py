"""How ids are compared. Saving a file again changes how its cells are spelt, so spellings of one number are one id."""

import re

from fewbits.protocols.base.text import Label, label_text

# Digits, plain or in thousands, and then perhaps a fraction of zeros.
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*([0-9]{1,3}(?:[.,\s'\u2019][0-9]{3})+|[0-9]{1,40})(?:[.,]0*)?")
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?e\+[0-9]+")


def id_text(label: Label) -> str:
    text = label_text(label).casefold()
    if text.isdigit():  # The commonest kind of id needs no pattern.
        return text.lstrip("0") or "0"
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] + "".join(filter(str.isdigit, number[2])) if number else text


def is_rounded(text: str) -> bool:
    """Whether an `id_text` is a number that a spreadsheet has cut short, like 1.2E+11."""
    return "e+" in text and bool(_ROUNDED.fullmatch(text))
