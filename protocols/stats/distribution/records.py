"""A result's `tallies`: each round's channel and counts in plain numbers, from which results can be pooled exactly."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from fewbits.protocols.base.arrays import index_type
from fewbits.protocols.base.errors import InputError, MalformedError
from fewbits.protocols.channels.channel import Channel
from fewbits.protocols.channels.encoder import Encoder
from fewbits.protocols.channels.or_missing import OrMissing
from fewbits.protocols.channels.response import RandomisedResponse
from fewbits.protocols.channels.shifted_bins import ShiftedBins
from fewbits.protocols.rounds import Messages
from fewbits.protocols.stats.distribution.tally import Heard, Tally

Record = dict[str, Any]


def record_of(messages: Messages, heard: Heard) -> Record | None:
    """None for the channel of a study that version 0.1.0 opened."""
    outer = messages.channel.encoder
    inner = outer.inner if isinstance(outer, OrMissing) else outer
    if not isinstance(inner, ShiftedBins):
        return None
    return {
        "bins": inner.bins,
        "shifts": inner.shifts,
        "knots": inner.knots.tolist(),
        "ranks": inner.ranks.tolist(),
        "missing": {"extra": outer.extra, "period": outer.period} if isinstance(outer, OrMissing) else None,
        "noise": list(astuple(messages.channel.response)),
        "counts": (heard.counts if inner is outer else messages.counts()).ravel().tolist(),
    }


def read_tally(records: Sequence[Mapping[str, Any]], bounds: tuple[float, float]) -> tuple[Tally, tuple[Record, ...]]:
    """Also the records, with the counts of those that have the same channel added up."""
    try:
        counts: dict[str, Any] = {}
        for record in records:
            channel = json.dumps({**record, "counts": None}, sort_keys=True)
            counts[channel] = counts.get(channel, 0) + np.array(record["counts"], np.int64)
        merged = tuple(json.loads(channel) | {"counts": total.tolist()} for channel, total in counts.items())
        rounds = tuple(Heard.of(_messages(record)) for record in merged)
    except (KeyError, TypeError, ValueError, OverflowError, MalformedError) as error:
        raise InputError(f"a result's tallies are damaged: {error}") from None
    if len({json.dumps([record["bins"], record["missing"], record["noise"]]) for record in merged}) != 1:
        raise InputError("these results differ in their bins or their noise, so their tallies cannot be added")
    return Tally(bounds, rounds), merged


def _messages(record: Record) -> Messages:
    knots, ranks = np.array(record["knots"], float), np.array(record["ranks"], np.uint32)
    encoder: Encoder = ShiftedBins(record["bins"], record["shifts"], knots, ranks)
    if record["missing"]:
        encoder = OrMissing(encoder, **record["missing"])
    channel = Channel(encoder, RandomisedResponse(*record["noise"]))
    shape = channel.slots, channel.symbols
    slots, symbols = np.indices(shape, index_type(max(shape))).reshape(2, -1).repeat(record["counts"], axis=1)
    return Messages(channel, np.arange(len(slots), dtype=np.uint32), slots, symbols, 0)
