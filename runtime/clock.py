"""The time of day, which can step, and which a simulation replaces. Mere waits go by the monotonic clock."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Gives the seconds since 1970, as `time.time` does."""

LOOK_SECONDS = 1.0


def pause_until(moment: float, clock: Clock) -> float:
    """How long to sleep before the next look at the clock. It is never long, since a sleeper does not see a step."""
    return min(max(moment - clock(), 0.0), LOOK_SECONDS)
