"""What the parties of one process share."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256

from fewbits.client.board import BoardReader, Watcher
from fewbits.client.config import ClientConfig
from fewbits.client.ledger import Ledger
from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.spaces import decode_space, digests
from fewbits.protocols.base.errors import require
from fewbits.protocols.spaces.space import Space

_SPACES_KEPT = 8


class SharedState:
    def __init__(
        self, config: ClientConfig, leaving: asyncio.Event | None = None, watcher: Watcher | None = None
    ) -> None:
        """With `once`, the first party of a fleet to finish sets `leaving`, so that the rest wait for no new study."""
        self.config, self.leaving, self.watcher = config, leaving or asyncio.Event(), watcher
        self.ledger = Ledger(config.state, config.policy, config.identity, config.clock)
        self.referee = config.credentials.fingerprint
        self.boards: dict[str, BoardReader] = {}  # By study, so that reading resumes after a reconnection.
        self._spaces: dict[bytes, Space] = {}
        self._fetching = asyncio.Lock()
        self._logged: set[str] = set()
        self._taking_part: Counter[str] = Counter()
        self._row_counts: dict[str, Counter[str]] = {}

    async def space(self, message: wire.Space, fetch: Callable[[bytes], Awaitable[bytes]]) -> Space:
        """Decode a study's space. Its labels are cached by their digest, so a stale list is never used."""
        key = message.SerializeToString()
        if key in self._spaces:
            return self._spaces[key]
        async with self._fetching:
            if key not in self._spaces:
                documents = {digest: await self._document(digest, fetch) for digest in digests(message)}
                if len(self._spaces) == _SPACES_KEPT:
                    del self._spaces[next(iter(self._spaces))]
                self._spaces[key] = decode_space(message, documents)
                self._spaces[key].prepare()
            return self._spaces[key]

    @contextmanager
    def taking_part(self, study: str) -> Iterator[Counter[str]]:
        """Gives the counts of rows that a study's parties add to, so that one line can report them all."""
        self._taking_part[study] += 1
        try:
            yield self._row_counts.setdefault(study, Counter())
        finally:
            self._taking_part[study] -= 1
            if not self._taking_part[study]:
                del self._taking_part[study], self._row_counts[study]

    def is_done_with(self, study: str) -> bool:
        return study not in self._taking_part

    def should_log(self, line: str) -> bool:
        """True only the first time, so that ten thousand parties do not all log the same line."""
        if line in self._logged:
            return False
        if len(self._logged) > 1000:
            self._logged.clear()
        self._logged.add(line)
        return True

    def forget_link_errors(self) -> None:
        self._logged = {line for line in self._logged if line.startswith("study")}

    async def _document(self, digest: bytes, fetch: Callable[[bytes], Awaitable[bytes]]) -> bytes:
        document = await self.ledger.document(self.referee, digest)
        if document is None:
            document = await fetch(digest)
            require(sha256(document).digest() == digest, "its labels do not match their digest")
            await self.ledger.keep_document(self.referee, digest, document)
        return document
