"""An answer for each group: the study's one round is decoded again, from that group's messages alone.

A device's slot comes from a shuffle that ignores its group, so a group is a smaller study in which the slots filled
unevenly. Every one-round protocol copes with that already, since devices may drop out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewbits.protocols.base.arrays import tally
from fewbits.protocols.base.coins import coin
from fewbits.protocols.base.limits import MAX_GROUPS
from fewbits.protocols.rounds import Answer, Messages
from fewbits.protocols.spaces.categories import OTHER, labelled_groups


class Group(NamedTuple):
    users: int
    answer: Answer


def answers_by_group(messages: Messages, whole: Answer, decode: Callable[[Messages], Answer]) -> dict[str, Group]:
    """In order of name. `whole` is the answer from all of the messages."""
    assert messages.groups is not None
    groups = labelled_groups(messages.groups)
    names = list(map(str, groups.labels or ()))
    if len(names) == 1:
        return {names[0]: Group(len(messages), whole)}
    members = np.split(groups.values.argsort(kind="stable"), tally(groups.values, len(names)).cumsum()[:-1])
    found = {}
    for number, (name, rows) in enumerate(zip(names, members, strict=True)):
        own = messages.tickets[rows], messages.slots[rows], messages.symbols[rows]
        found[name] = Group(len(rows), decode(Messages(messages.channel, *own, coin(messages.referee_seed, number))))
    return found


def group_notes(groups: dict[str, Group]) -> tuple[str, ...]:
    note = f"A study has at most {MAX_GROUPS} groups, so the smallest are counted together as {OTHER}."
    return (note,) if OTHER in groups and len(groups) == MAX_GROUPS else ()
