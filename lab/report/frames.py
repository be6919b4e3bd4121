"""pandas is optional, so a frame is made in one place, which says how to get it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas


def frame_of(columns: Mapping[str, Any]) -> "pandas.DataFrame":
    try:
        import pandas
    except ModuleNotFoundError as missing:
        advice = "to_frame() needs pandas; run `pip install pandas`, or use to_dict()"
        raise ModuleNotFoundError(advice, name="pandas") from missing
    return pandas.DataFrame(columns)
