"""Users' text: how labels are compared, and how text is made safe to print."""

import unicodedata

MAX_LABEL = 10_000
Label = str | bool | int | float

_JOINERS = "\u200c\u200d"  # Unprintable to Python, but part of ordinary Persian, Indic and emoji text.


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def escape_controls(text: str, encoding: str = "utf-8") -> str:
    """Spell out as an escape whatever a terminal would obey, or could not encode."""
    visible = "".join(letter if letter.isprintable() or letter in _JOINERS else ascii(letter)[1:-1] for letter in text)
    return visible.encode(encoding, "backslashreplace").decode(encoding)


def for_a_spreadsheet(text: str) -> str:
    """One line, which a spreadsheet will not take for a formula. Dropping one leading quote undoes the guard."""
    line = escape_controls(" ".join(text.split()))
    return "'" + line if line.startswith(("=", "+", "-", "@", "'")) else line


def label_text(label: Label) -> str:
    """The text by which labels are compared. Outer spaces and Unicode composition never split a category."""
    if isinstance(label, str):
        text = label.strip()
        # Composing takes quadratic time on a run of accents, and no listed label is that long.
        return text if len(text) > MAX_LABEL else unicodedata.normalize("NFC", text)
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
