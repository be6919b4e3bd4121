"""SQLite as both ends use it: a format version, and group commits that keep off the event loop.

A durable commit waits for the disk, so a few thousand a second is the most that SQLite can do. Steps
that arrive during one commit therefore share the next. No step's result is released before its commit.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fewbits.protocols.base.errors import InputError, StudyError

T = TypeVar("T")
Step = Callable[[sqlite3.Connection], T]

_BUSY_SECONDS = 60
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;  -- On macOS a plain sync stops at the drive's cache.
    PRAGMA secure_delete = ON;  -- What is deleted is overwritten.
    PRAGMA journal_size_limit = 16777216;  -- Otherwise the log stays as long as it has ever been.
"""


class StorageError(StudyError):
    """Nothing of the step was stored, and it may be tried again."""


@dataclass(frozen=True)
class Format:
    name: str
    application_id: int
    migrations: tuple[str, ...]
    """Script i takes the file from version i to version i + 1. A released script never changes."""

    def inspect(self, path: Path) -> tuple[sqlite3.Connection, int]:
        """A read-only connection and the file's version. A file of another format is refused, untouched."""
        real = path.resolve()  # SQLite keeps the write-ahead log beside the file that a link leads to.
        # A read-only connection would still create a missing log.
        options = "mode=ro" if real.with_name(real.name + "-wal").exists() else "immutable=1"
        try:
            connection = sqlite3.connect(f"{real.as_uri()}?{options}", uri=True, timeout=_BUSY_SECONDS)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            (application,) = connection.execute("PRAGMA application_id").fetchone()
        except sqlite3.Error as error:
            raise InputError(f"cannot read {path} as {self.name}: {error}") from None
        if version and (application != self.application_id or version > len(self.migrations)):
            connection.close()
            if application != self.application_id:
                raise InputError(f"{path} is not {self.name}")
            raise InputError(
                f"{path} is of format version {version}, newer than this fewbits reads "
                f"({len(self.migrations)}); upgrade fewbits. Nothing was changed"
            )
        return connection, version


class Database:
    def __init__(self, path: Path | None, layout: Format) -> None:
        """Open or create a file; with no path, a database in memory."""
        self.rollbacks = 0
        """How many transactions have failed. After one, what its steps read may not be in the file."""
        self._path = path
        self._queue: list[tuple[Step[Any], Callable[[Any], object] | None, asyncio.Future[Any]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._committer = ThreadPoolExecutor(1)
        self._emptying_log = self._log_emptied = False
        version = 0
        if path and path.exists():
            reader, version = layout.inspect(path)
            reader.close()
        try:
            if path and not path.exists():
                path.touch(0o600)
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(_PRAGMAS)
            for reached, script in enumerate(layout.migrations[version:], version + 1):
                self._connection.executescript(
                    f"BEGIN; {script}; PRAGMA application_id = {layout.application_id}; "
                    f"PRAGMA user_version = {reached}; COMMIT;"
                )
            self._connection.execute("PRAGMA busy_timeout = 0")
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    def transact(self, step: Step[T], committed: Callable[[T], object] | None = None) -> "asyncio.Future[T]":
        """Run a step in the next transaction. Steps run in order, and one that raises must not have written.

        `committed` is told the result once that is on disk, even if the caller was cancelled meanwhile,
        and before any later transaction begins. So what it keeps in memory always matches the file.
        """
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((step, committed, outcome))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return outcome

    async def flush(self) -> None:
        """Wait until every step so far has been committed, or has failed."""
        with suppress(StorageError):
            await self.transact(lambda _: None)

    async def empty_log(self) -> bool:
        """The write-ahead log keeps old copies of pages, so what has been deleted is gone only after this.

        Returns whether it is. Another program that is reading the file holds the log back.
        """

        def ask(_: sqlite3.Connection) -> None:
            self._emptying_log = True

        await self.transact(ask)
        return self._log_emptied

    async def close(self) -> None:
        with closing(self._connection), self._committer:
            await self.flush()

    async def _work(self) -> None:
        while self._queue:
            group, self._queue = self._queue, []
            try:
                results = await self._commit([step for step, _, _ in group])
            except sqlite3.Error as error:
                self.rollbacks += 1
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                results = [self._failure(error) for _ in group]
            for (_, committed, outcome), result in zip(group, results, strict=True):
                if committed and not isinstance(result, Exception):
                    try:
                        committed(result)
                    except Exception as error:  # Only this caller fails; the rest of the group get their results.
                        result = error
                if outcome.cancelled():
                    continue
                if isinstance(result, Exception):
                    outcome.set_exception(result)
                else:
                    outcome.set_result(result)

    async def _commit(self, steps: list[Step[Any]]) -> list[Any]:
        connection, results = self._connection, []
        changes = connection.total_changes
        await self._begin()
        for step in steps:
            try:
                results.append(step(connection))
            except sqlite3.Error:
                raise
            except Exception as error:
                results.append(error)
        if self._path and connection.total_changes != changes:
            await asyncio.get_running_loop().run_in_executor(self._committer, connection.commit)
        else:
            connection.commit()
        if self._emptying_log:
            self._emptying_log = False
            self._log_emptied = await asyncio.get_running_loop().run_in_executor(self._committer, self._checkpoint)
        return results

    def _checkpoint(self) -> bool:
        with suppress(sqlite3.Error):  # The steps are on disk, and must not be told otherwise.
            return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
        return False

    async def _begin(self) -> None:
        """Wait for another process's write. SQLite's own wait would stop the event loop, and every connection."""
        deadline, pause = time.monotonic() + _BUSY_SECONDS, 0.001
        while True:
            try:
                self._connection.execute("BEGIN IMMEDIATE")  # Nothing after this can find the file busy.
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 0.05)

    def _failure(self, error: Exception) -> StorageError:
        return StorageError(f"cannot write to {self._path}: {error}; check that its disk is not full or read-only")
