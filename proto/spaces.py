"""Spaces on the wire. Labels can be long, so they are named by digest and fetched once."""

from collections.abc import Mapping
from dataclasses import asdict
from hashlib import sha256

import numpy as np
from google.protobuf.message import DecodeError

from fewbits.proto import fewbits_pb2 as wire
from fewbits.protocols.base.errors import MalformedError, require
from fewbits.protocols.base.limits import MAX_CATEGORIES
from fewbits.protocols.spaces.categories import Categories, Crossed, Pairs, Referenced
from fewbits.protocols.spaces.numbers import Numbers
from fewbits.protocols.spaces.space import Space
from fewbits.protocols.spaces.strings import Strings

Documents = dict[bytes, bytes]

_LABEL_TAG = b"\x0a"


def encode_space(space: Space) -> tuple[wire.Space, Documents]:
    """The message, and the documents that it names, by digest."""
    documents: Documents = {}
    if isinstance(space, Numbers):
        return wire.Space(numbers=asdict(space)), documents
    if isinstance(space, Strings):
        return wire.Space(strings=asdict(space)), documents
    if isinstance(space, Pairs):
        return wire.Space(pairs=_encode_pairs(space, documents)), documents
    if isinstance(space, Crossed):
        return wire.Space(crossed=_encode_pairs(space.pairs, documents)), documents
    if isinstance(space, Referenced):
        cuts = _named(space.cuts.astype("<u4").tobytes(), documents) if len(space.cuts) else b""
        return wire.Space(referenced=wire.Referenced(categories=_encode(space, documents), cuts=cuts)), documents
    return wire.Space(categories=_encode(space, documents)), documents


def digests(message: wire.Space) -> list[bytes]:
    pairs = message.crossed if message.HasField("crossed") else message.pairs
    parts = message.categories, pairs.first, pairs.second, message.referenced.categories
    return list(filter(None, [*(part.labels for part in parts), message.referenced.cuts]))


def decode_space(message: wire.Space, documents: Mapping[bytes, bytes]) -> Space:
    match message.WhichOneof("kind"):
        case "categories":
            return _decode(message.categories, documents)
        case "referenced":
            plain, digest = _decode(message.referenced.categories, documents), message.referenced.cuts
            cuts = documents[digest] if digest else b""
            require(len(cuts) % 4 == 0, "its reference cannot be read")
            return Referenced(plain.listed, plain.labels, plain.other, np.frombuffer(cuts, "<u4"))
        case "pairs":
            return _decode_pairs(message.pairs, documents)
        case "crossed":
            return Crossed.around(_decode_pairs(message.crossed, documents))
        case "numbers":
            return Numbers(message.numbers.columns, message.numbers.low, message.numbers.high, message.numbers.radius)
        case "strings":
            return Strings(message.strings.length)
    raise MalformedError("its values are of a kind that this device does not know")


def _encode_pairs(pairs: Pairs, documents: Documents) -> wire.Pairs:
    return wire.Pairs(first=_encode(pairs.first, documents), second=_encode(pairs.second, documents))


def _decode_pairs(message: wire.Pairs, documents: Mapping[bytes, bytes]) -> Pairs:
    return Pairs(_decode(message.first, documents), _decode(message.second, documents))


def _encode(categories: Categories, documents: Documents) -> wire.Categories:
    message = wire.Categories(listed=categories.listed, other=categories.other)
    if categories.labels is not None:
        message.labels = _named(wire.Labels(labels=categories.labels).SerializeToString(), documents)
    return message


def _named(document: bytes, documents: Documents) -> bytes:
    documents[digest := sha256(document).digest()] = document
    return digest


def _decode(message: wire.Categories, documents: Mapping[bytes, bytes]) -> Categories:
    if not message.labels:
        return Categories(message.listed, None, message.other)
    document = documents[message.labels]
    # Each label begins with this byte, so millions of empty ones are refused before they are unpacked.
    require(document.count(_LABEL_TAG) <= 8 * MAX_CATEGORIES, "it has too many labels")
    try:
        labels = wire.Labels.FromString(document).labels
    except DecodeError:
        raise MalformedError("its labels cannot be read") from None
    require(len(labels) == message.listed, "its labels do not match their count")
    return Categories(message.listed, tuple(labels), message.other)
