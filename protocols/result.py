"""What a study returns, as data. `fewbits.Result` adds the ways to show it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from fewbits.protocols.base.arrays import Array, Floats
from fewbits.protocols.base.models import Model
from fewbits.protocols.base.text import Label

ARRAYS = ("estimate", "unbiased", "stderr", "low", "high", "cdf", "cdf_low", "cdf_high", "truth")
# Every version stores these wherever they apply. An older result may lack any other field, so add no new one here.
ALWAYS_STORED = {"task", "protocol", "model", "rounds", "users", "bits", "epsilon", "alpha", "q", "labels", "estimate"}
ALWAYS_STORED |= {"low", "high", "pvalue", "reject", "traffic", "seconds", "notes"}
RAW_MARK = " (This note is not private.)"
"""Ends each note that tells of raw values, so that a page can leave it out."""


@dataclass(frozen=True)
class Traffic:
    """`payload_bits` is what the channels put out. The rest is the kernel's count, or None without one."""

    payload_bits: int
    uplink_bytes: int | None = None
    downlink_bytes: int | None = None
    segments: int | None = None
    connections: int | None = None
    setup: Mapping[str, int] | None = None
    rounds: Mapping[str, int] | None = None
    links: Mapping[str, Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class Response:
    """How many devices a live study asked, and what became of them. It reads by attribute or by key."""

    asked: int
    answered: int
    refused: int
    silent: int

    def keys(self) -> list[str]:
        return list(vars(self))

    def __getitem__(self, key: str) -> int:
        return int(vars(self)[key])


@dataclass(frozen=True, kw_only=True)
class Measured:
    """What was done to the values, or assumed of them, before any was sent. What does not apply is None."""

    other: bool = False
    """The study's key: whether the channel had room for values that are unlisted or missing."""
    with_missing: bool = True
    """Whether devices with no value took part, as they do in a live study."""
    group: str | None = None
    family: str | None = None
    sigma: float | None = None
    range: tuple[float, float] | None = None
    """The study's key. It differs from `clip` for a Gaussian, where it holds the mean."""
    clip: tuple[float, float] | None = None
    radius: float | None = None
    length: int | None = None
    inferred: tuple[str, ...] = ()
    """The keys that were taken from the data, and so are not private."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ResultData:
    """Fields that do not apply are None. docs/study.md describes each.

    Results are equal where they say the same, whenever each ran, whatever carried it, and however it and its
    columns were named.
    """

    name: str | None = None
    task: str
    protocol: str
    model: Model
    rounds: int
    columns: tuple[str, ...] | None = None
    measured: Measured | None = None
    opened: str | None = None
    ended: str | None = None
    users: int
    response: Response | None = None
    skipped: int | None = None
    clipped: int | None = None
    bits: int
    epsilon: float | None
    alpha: float
    q: float | tuple[float, ...] | None = None
    labels: Sequence[Label] | None = None
    estimate: Array | float | None = None
    unbiased: Floats | float | None = None
    stderr: Floats | float | None = None
    low: Floats | float | None = None
    high: Floats | float | None = None
    cdf: Floats | None = None
    cdf_low: Floats | None = None
    cdf_high: Floats | None = None
    truth: Floats | float | None = None
    pvalue: float | None = None
    reject: bool | None = None
    detectable: float | None = None
    groups: Mapping[str, Self] | None = None
    traffic: Traffic
    seconds: float
    notes: tuple[str, ...] = ()

    @property
    def with_missing(self) -> bool:
        """Whether devices with no value took part. Otherwise `skipped` counts rows of the raw data."""
        return self.measured is not None and self.measured.with_missing

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, numbers and text, ready for JSON."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Unknown fields are passed over, and those that an older result lacks are None."""
        given = _known(cls, {field.name: None for field in fields(cls) if field.name not in ALWAYS_STORED} | {**plain})
        given |= {name: _array(given[name]) for name in ARRAYS if isinstance(given.get(name), list)}
        for name, kind in (("traffic", Traffic), ("response", Response), ("measured", Measured)):
            if given[name] is not None:
                given[name] = kind(**{key: _frozen(value) for key, value in _known(kind, given[name]).items()})
        if given["groups"] is not None:
            given["groups"] = {name: cls.from_dict(group) for name, group in given["groups"].items()}
        given |= {name: _frozen(given[name]) for name in ("columns", "q", "notes") if name in given}
        return cls(**given)

    def __eq__(self, other: object) -> bool:
        return self._content() == other._content() if isinstance(other, ResultData) else NotImplemented

    def _content(self) -> dict[str, Any]:
        incidental = dict.fromkeys(("name", "columns", "opened", "ended", "seconds"))
        return self.to_dict() | incidental | {"groups": self.groups, "traffic": self.traffic.payload_bits}


def _known(kind: type, plain: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: plain[field.name] for field in fields(kind) if field.name in plain}


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _array(entries: list[Any]) -> Array:
    """Simulated samples are labels. NumPy would make a mixture all one type, and none at all floats."""
    kinds = set(map(type, entries))
    return np.array(entries, object if len(kinds) > 1 and kinds != {int, float} else None if kinds else np.int64)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, ResultData):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, Traffic | Response | Measured):
        return {name: _plain(part) for name, part in asdict(value).items()}
    return list(value) if isinstance(value, tuple | list) else value
