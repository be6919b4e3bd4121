"""A sweep's numbers as text, for the terminal and the page alike. What was not measured is None, or blank."""

import math


def average_text(average: float | None, digits: int = 3) -> str | None:
    return None if average is None else f"{average:,.0f}" if average >= 10 ** (digits - 1) else f"{average:.{digits}g}"


def slope_text(slope: float | None) -> str:
    return f"{slope:z.2f}" if slope is not None and math.isfinite(slope) else ""
