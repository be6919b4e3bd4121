"""Time as users write and read it: lengths such as 90s, 15m, 6h and 28d, and dates in ISO 8601."""

import re
from datetime import UTC, datetime

from fewbits.protocols.base.errors import InputError, brief
from fewbits.protocols.base.text import counted

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}


def parse_duration(name: str, text: object) -> int:
    """In seconds. `name` is the key or flag that gave the text."""
    found = isinstance(text, str) and re.fullmatch(r"\s*([1-9][0-9]{0,8}) ?([smhd])\s*", text)
    if not found:
        raise InputError(
            f"{name} must be a whole number of seconds, minutes, hours or days, "
            f"as in 90s, 15m, 6h or 28d, not {brief(text)}"
        )
    return int(found[1]) * _SECONDS[found[2]]


def iso_date(seconds: float) -> str:
    """A time since 1970, in UTC and to the second."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def duration_words(text: str, *, bare: bool = False) -> str:
    """As in "28 days". With `bare`, to follow "every" or "any", 1d is just "day"."""
    count, unit = int(text[:-1]), _UNITS[text[-1]]
    return unit if bare and count == 1 else counted(count, unit)
