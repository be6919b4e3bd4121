"""A credential file: where a referee is, how to recognise it, and a token to show it."""

import json
import re
import tomllib
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path

from fewbits.protocols.base.errors import InputError, as_path, check_type
from fewbits.runtime.broker import Broker
from fewbits.runtime.files import check_same_kind, replacing

FORMAT = 1
MAX_CHARACTERS = 1 << 22

_OPENING = "# A fewbits credential."


class AuthenticationError(InputError):
    """The referee and the caller do not accept each other. Trying again would not help."""


@dataclass(frozen=True)
class Credentials:
    referee: str
    """The referee's id."""
    address: str
    token: str = field(repr=False)
    plaintext: bool = False
    server_name: str = ""
    """The name on the referee's certificate; by default, the host in `address`."""
    certificate: str = field(default="", repr=False)
    """What to trust, as PEM; by default, the public authorities."""
    sealing_key: str = ""
    """The referee's public key, in hex, to which a device seals its hello over MQTT."""
    broker: str = field(default="", repr=False)
    broker_certificate: str = field(default="", repr=False)

    @property
    def fingerprint(self) -> str:
        """Names the referee in a way that another cannot claim, and that survives a change of address."""
        identity = [self.referee, self.plaintext, self.server_name, self.certificate, self.sealing_key]
        return sha256(json.dumps(identity).encode()).hexdigest()

    @classmethod
    def of(cls, referee: "Credentials | Path | str") -> "Credentials":
        return referee if isinstance(referee, Credentials) else cls.load(referee)

    @classmethod
    def load(cls, path: Path | str) -> "Credentials":
        path = as_path("referee", path)
        advice = "use the analyst.toml or invite.toml that `fewbits referee` wrote"
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"it passes the limit of {MAX_CHARACTERS:,} characters")
            if text.lstrip().startswith("{"):
                raise ValueError("it is JSON, as for fewbits_lite and --via udp or http")
            keys = tomllib.loads(text)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; {advice}") from None
        except ValueError as error:
            raise InputError(f"{path} is not a credential file ({error}); {advice}") from None
        if keys.pop("format", FORMAT) != FORMAT:
            raise InputError(
                f"{path} does not say format = {FORMAT}, so it is damaged or of a newer format; upgrade fewbits"
            )
        kinds = {name: bool if name == "plaintext" else str for name in cls.__dataclass_fields__}
        for name in [*keys, "referee", "address", "token"]:
            if name not in kinds or not isinstance(keys.get(name), kinds[name]):
                raise InputError(f"{path} is not a credential file (see its key {name!r}); {advice}")
        if not (keys["token"].isascii() and keys["token"].isprintable()):
            raise InputError(f"the token in {path} is damaged; {advice}")
        if not (keys["referee"].isalnum() and re.fullmatch("([0-9a-f]{64})?", keys.get("sealing_key", ""))):
            raise InputError(f"the referee's id or key in {path} is damaged; {advice}")
        return cls(**keys)

    def route(self, via: str, broker: str | None, authority: Path | str | None, plaintext: bool) -> Broker | None:
        """The broker that a device should use, or None for gRPC."""
        check_type("broker", broker, str | None, "a URL")
        check_type("plaintext", plaintext, bool, "True or False")
        authority = authority and as_path("broker_ca", authority)
        if via not in ("grpc", "mqtt"):
            raise InputError(f"via must be grpc or mqtt, not {via!r}")
        if via == "grpc":
            if broker or authority:
                raise InputError("a broker serves only --via mqtt")
            return None
        if not (broker or self.broker) or not self.sealing_key:
            raise InputError("this invite names no broker; start the referee with --broker, and use a new invite")
        named = Broker.named(broker or self.broker, authority, plaintext or self.plaintext)
        return named if authority else Broker(named.url, self.broker_certificate)

    def save(self, path: Path | str) -> None:
        check_same_kind(Path(path), "a credential file", _OPENING)
        with replacing(Path(path), private=True) as file:
            file.write(self.to_toml().encode())

    def to_toml(self) -> str:
        lines = [f"{_OPENING} Whoever can read it can use it.", f"format = {FORMAT}"]
        for name, value in asdict(self).items():
            if value:
                text = f"'''\n{value}'''" if name.endswith("certificate") else json.dumps(value, ensure_ascii=False)
                lines.append(f"{name} = {text}")
        return "\n".join(lines) + "\n"
