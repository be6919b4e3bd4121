"""`fewbits.Result`: a result's data, and how it reads.

A result is put into words as facts about the run, a table of its answer, and facts about the outcome.
layout.py renders those as text or as HTML.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fewbits.lab.report.answers import pvalue_words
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

LINK_NAMES = {"grpc": "gRPC", "mqtt": "MQTT"}


class Result(Printable, ResultData):
    """What a study found. docs/study.md describes the fields."""

    @classmethod
    def of(cls, data: ResultData) -> Self:
        groups = data.groups and {name: cls.of(group) for name, group in data.groups.items()}
        return replace(cls(**vars(data)), groups=groups)

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each entry of the answer, or one for a test. It needs pandas."""
        try:
            import pandas
        except ModuleNotFoundError as missing:
            advice = "to_frame() needs pandas; run `pip install pandas`, or use to_dict()"
            raise ModuleNotFoundError(advice, name="pandas") from missing
        return pandas.DataFrame(display_of(self).frame(self))

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the answer with its intervals and any truth, on `axes` or else on a new pyplot figure."""
        return draw_answer(self, axes)

    def _parts(self) -> Parts:
        return [heading_facts(self), *answer_parts(self), error_facts(self) + traffic_facts(self) + note_facts(self)]


def answer_parts(result: ResultData) -> Parts:
    parts = display_of(result).words(result)
    return parts if result.pvalue is None else [*parts, _verdict_facts(result)]


def note_facts(result: ResultData) -> Facts:
    return [("Note", note) for note in (*result.notes, *truth_notes(result))]


def _verdict_facts(result: ResultData) -> Facts:
    null = task_of(result).null
    hypothesis = f"the hypothesis that {null}" if null else "the null hypothesis"
    verdict = f"Rejected at level {result.alpha:g}: the data speak against {hypothesis}."
    if not result.reject:
        verdict = (
            f"Not rejected at level {result.alpha:g}: the data are compatible with {hypothesis}. "
            "That does not confirm it, since more devices might show a difference."
        )
    return [("P-value", pvalue_words(result)), ("Verdict", verdict)]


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
        facts.append(("Network", f"{real}, {counted(traffic.connections or 0, 'connection')}"))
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
