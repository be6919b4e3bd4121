"""Where a fleet sends packets, and how its devices come by their numbers, keys and cards."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from fewbits.protocols.base.arrays import Array
from fewbits.protocols.base.errors import InputError, as_path
from fewbits.runtime.carriers import FORMAT, Carriers
from fewbits.runtime.credentials import MAX_CHARACTERS, Credentials

CARRIERS = "udp", "http"
_ADVICE = "packets need the invite that `fewbits invite issue --out invite.json` writes"


class Provision(NamedTuple):
    """For simulations: what a factory would have written into the devices, in their order. All hold the same cards."""

    numbers: Array
    keys: Array
    """One row of bytes for each device."""
    cards: tuple[str, ...]


@dataclass(frozen=True)
class PacketRoute:
    via: str
    carriers: Carriers
    token: str = field(default="", repr=False)
    provision: Provision | None = field(default=None, repr=False)
    """With none, each device enrols with the token, and asks for its cards."""

    @classmethod
    def load(cls, invite: Credentials | Path | str, via: str) -> Self:
        if isinstance(invite, Credentials):
            raise InputError(f"via {via} takes the path of a file; {_ADVICE}")
        path = as_path("referee", invite)
        try:
            with path.open(encoding="utf-8-sig") as file:
                keys = json.loads(file.read(MAX_CHARACTERS))
            found = {name: keys.get(name) or "" for name in ("token", *(each.name for each in fields(Carriers)))}
            if keys["format"] != FORMAT or not all(isinstance(text, str) for text in found.values()):
                raise ValueError
            route = cls(via, token=found.pop("token"), carriers=Carriers(**found))
            ports = {"http": urlsplit(route.carriers.http).hostname, "udp": route.udp_address[1]}
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; {_ADVICE}") from None
        except (ValueError, AttributeError, KeyError, RecursionError):
            raise InputError(f"{path} is not an invite in JSON; {_ADVICE}") from None
        if not (route.token and route.token.isascii() and route.token.isprintable()):
            raise InputError(f"{path} holds no token with which devices could enrol; {_ADVICE}")
        for needed in ("http", via):  # Devices enrol over HTTP, whatever carries their packets.
            if not ports[needed]:
                raise InputError(
                    f"{path} names no {needed} port; start the referee with --{needed}, and use a new invite"
                )
        return route

    @property
    def udp_address(self) -> tuple[str, int]:
        place = urlsplit(f"//{self.carriers.udp}")
        return place.hostname or "", place.port or 0

    @property
    def credentials(self) -> Credentials:
        """How the ledger knows this referee."""
        to = self.carriers
        return Credentials(to.referee, to.http, self.token, to.http.startswith("http:"), to.server_name, to.certificate)
