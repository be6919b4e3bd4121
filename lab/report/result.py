"""`fewbits.Result`: a result's data, and how it reads.

A result is put into words as facts about the run, a table of its answer, and facts about the outcome.
layout.py renders those as text or as HTML.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fewbits.lab.report.answers import breakdown_parts, pvalue_words
from fewbits.lab.report.frames import frame_of
from fewbits.lab.report.heading import heading_facts
from fewbits.lab.report.kinds import display_of, draw_answer
from fewbits.lab.report.layout import Facts, Parts, Printable
from fewbits.lab.report.task import task_of
from fewbits.lab.report.truth import truth_notes
from fewbits.protocols.base.text import counted
from fewbits.protocols.result import ResultData

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

LINK_NAMES = {"grpc": "gRPC", "mqtt": "MQTT", "udp": "UDP", "http": "HTTP"}


class Result(Printable, ResultData):
    """What a study found. docs/study.md describes the fields."""

    @classmethod
    def of(cls, data: ResultData) -> Self:
        groups = data.groups and {name: cls.of(group) for name, group in data.groups.items()}
        return replace(cls(**vars(data)), groups=groups)

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each entry of the answer, or one for a test. Each group's rows follow. It needs pandas."""
        whole = frame_of(display_of(self).frame(self))
        if not self.groups:
            return whole
        import pandas

        frames = {None: whole} | {name: Result.of(group).to_frame() for name, group in self.groups.items()}
        joined = pandas.concat(frames.values(), ignore_index=True)
        joined.insert(0, "group", [name for name, frame in frames.items() for _ in range(len(frame))])
        return joined

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the answer with its intervals and any truth, on `axes` or else on a new pyplot figure."""
        return draw_answer(self, axes)

    def _parts(self) -> Parts:
        outcome = error_facts(self) + traffic_facts(self) + note_facts(self)
        return [heading_facts(self), *answer_parts(self), *breakdown_parts(self), outcome]


def answer_parts(result: ResultData) -> Parts:
    parts = display_of(result).words(result)
    return parts if result.pvalue is None else [*parts, _verdict_facts(result)]


def note_facts(result: ResultData) -> Facts:
    """A note that only some groups have comes once, after their names."""
    notes, holders = [*result.notes, *truth_notes(result)], dict[str, list[str]]()
    for name, group in (result.groups or {}).items():
        for note in group.notes:
            holders.setdefault(note, []).append(name)
    notes += [f"For {', '.join(names)}: {note}" for note, names in holders.items() if note not in notes]
    return [("Note", note) for note in notes]


def _verdict_facts(result: ResultData) -> Facts:
    null = "the two do not differ anywhere" if result.difference else task_of(result).null
    hypothesis = f"the hypothesis that {null}" if null else "the null hypothesis"
    verdict = f"Rejected at level {result.alpha:g}: the data speak against {hypothesis}."
    if not result.reject:
        verdict = (
            f"Not rejected at level {result.alpha:g}: the data are compatible with {hypothesis}. "
            "That does not confirm it, since more devices might show a difference."
        )
    return [("P-value", pvalue_words(result)), ("Verdict", verdict), *_power_facts(result)]


def _power_facts(result: ResultData) -> Facts:
    task = task_of(result)
    if not task.null or result.opened is None:  # A result of version 0.1.0 has neither dates nor this figure.
        return []
    if result.detectable is None:
        return [("Power", "too low to rely on: these devices could have missed a difference of any size")]
    return [("Power", f"0.8 against a distance of {result.detectable:.2g} {task.distance_meaning}")]


def error_facts(result: ResultData) -> Facts:
    """How far the answer is from the truth. A single number is printed beside its truth instead."""
    if result.truth is None or not np.ndim(result.truth) or not np.size(result.truth):
        return []
    truth = np.asarray(result.truth)
    error = display_of(result).error(np.abs(np.asarray(result.estimate) - truth))
    if result.low is not None:
        covered = np.count_nonzero((np.asarray(result.low) <= truth) & (truth <= np.asarray(result.high)))
        error += f"; the truth is in {covered:,} of {counted(len(truth), 'interval')}"
    return [("Error", error)]


def _both_ways(counts: Mapping[str, int]) -> int:
    return counts["uplink_bytes"] + counts["downlink_bytes"]


def traffic_facts(result: ResultData) -> Facts:
    traffic = result.traffic
    payload = -(-traffic.payload_bits // 8)
    facts = [("Payload", f"{counted(payload, 'byte')} ({counted(traffic.payload_bits, 'bit')})")]
    if traffic.uplink_bytes is not None:
        ratio = f" ({traffic.uplink_bytes / payload:,.2f}x the payload)" if payload else ""
        real = f"{traffic.uplink_bytes:,} bytes up{ratio}, {traffic.downlink_bytes:,} down"
        packets = sum(link.get("packets", 0) for link in (traffic.links or {}).values())
        carried = [counted(traffic.connections or 0, "connection")] if traffic.connections or not packets else []
        facts.append(("Network", ", ".join([real, *carried, *([counted(packets, "packet")] if packets else [])])))
    if traffic.setup and traffic.rounds:
        split = f"{_both_ways(traffic.setup):,} bytes in set-up and {_both_ways(traffic.rounds):,} in rounds"
        links = traffic.links or {}
        if len(links) > 1:
            split += "; " + ", ".join(
                f"{_both_ways(link['setup']) + _both_ways(link['rounds']):,} over {LINK_NAMES.get(name, name)}"
                for name, link in links.items()
            )
        if unmetered := sum(link["unmetered"] for link in links.values()):
            split += f"; not counting {counted(unmetered, 'unmetered connection')}"
        facts.append(("Split", split))
    return facts
