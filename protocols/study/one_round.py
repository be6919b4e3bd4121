"""The keys that hold a study to one round."""

from fewbits.protocols.registry import find_task
from fewbits.protocols.study.keys import Keys


def breaks_down(study: Keys) -> bool:
    """Whether the study gives a result for each group."""
    return study.group is not None and find_task(study.task).breaks_down


def why_one_round(study: Keys) -> str | None:
    """The reason, if there is one. Later rounds would be fitted to all devices, and so to no one group."""
    if study.duration:
        return "a study with duration has one round"
    return "a study with group has one round" if breaks_down(study) else None
