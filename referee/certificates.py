"""The referee's certificate: its own, made at the first start, or the operator's."""

import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519

from fewbits.protocols.base.errors import InputError
from fewbits.runtime.files import replacing

OWN_NAME = "fewbits"
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Certificate:
    chain: bytes
    key: bytes = field(repr=False)
    trust: str
    """What credential files tell their holders to trust."""
    name: str
    files: tuple[Path, Path]
    """Of the chain and the key. Python's TLS reads them only from files."""


def own_certificate(state: Path) -> Certificate:
    """Callers pin it and look for a fixed name, so it stays good wherever the referee moves."""
    certificate_file, key_file = state / "certificate.pem", state / "key.pem"
    if not certificate_file.exists():
        key = ec.generate_private_key(ec.SECP256R1())  # The smallest handshake that every gRPC supports.
        with replacing(key_file, private=True) as file:
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        with replacing(certificate_file, private=True) as file:
            file.write(_self_signed(key).public_bytes(_PEM))
    chain = _read(certificate_file)
    return Certificate(chain, _read(key_file), chain.decode(), OWN_NAME, (certificate_file, key_file))


def sealing_key(state: Path) -> x25519.X25519PrivateKey:
    """The key to which devices seal their hellos over MQTT."""
    key_file = state / "sealing.key"
    if not key_file.exists():
        with replacing(key_file, private=True) as file:
            file.write(x25519.X25519PrivateKey.generate().private_bytes_raw())
    return x25519.X25519PrivateKey.from_private_bytes(_read(key_file))


def operator_certificate(certificate_file: Path, key_file: Path, authority_file: Path | None, host: str) -> Certificate:
    """Callers trust the authority, or else the last certificate of the chain."""
    chain, key = _read(certificate_file), _read(key_file)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate_file, key_file, password="")
        certificates = x509.load_pem_x509_certificates(chain)
        trusted = x509.load_pem_x509_certificates(_read(authority_file)) if authority_file else certificates[-1:]
    except (ssl.SSLError, ValueError) as error:
        raise InputError(
            f"cannot use {certificate_file} with {key_file}: {error}; give PEM files that belong together, "
            "the key with no passphrase"
        ) from None
    names = [
        str(name.value)
        for extension in certificates[0].extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress) and "*" not in str(name.value)
    ]
    trust = b"".join(certificate.public_bytes(_PEM) for certificate in trusted).decode()
    return Certificate(chain, key, trust, names[0] if names else host, (certificate_file, key_file))


def _self_signed(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, OWN_NAME)])
    names = [x509.DNSName(OWN_NAME), x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
    return (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime(1970, 1, 1, tzinfo=UTC))  # Small boards boot with no idea of the date.
        .not_valid_after(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
