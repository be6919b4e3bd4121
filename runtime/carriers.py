"""Where a referee takes packets, and the JSON files that tell a device so. docs/packet-format.md has their keys."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property

FORMAT = 1
MAX_BODY_BYTES = 256 << 10
"""Of a request over HTTP."""
MAX_PROVISIONED = 1_000_000
"""By one call."""


@dataclass(frozen=True)
class Carriers:
    """What the referee lacks is empty here, and null in a file."""

    referee: str
    """The referee's id."""
    http: str = ""
    """A base URL."""
    udp: str = ""
    """HOST:PORT."""
    broker: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    """What to trust for `https`, as PEM; by default, the public authorities."""
    server_name: str = ""
    broker_certificate: str = field(default="", repr=False)

    def invite_file(self, token: str) -> str:
        return self._file(token=token)

    def device_file(self, number: int, key: bytes, cards: Sequence[str]) -> str:
        return self._file(number=number, key=key.hex(), cards=cards)

    def _file(self, **own: object) -> str:
        # MicroPython does not join the surrogate pairs that escapes would need, and would get another card.
        return json.dumps({"format": FORMAT, **own, **self._shared}, ensure_ascii=False) + "\n"

    @cached_property
    def _shared(self) -> dict[str, str | None]:
        return {name: value or None for name, value in asdict(self).items()}
