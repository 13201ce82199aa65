"""The connection to the store's SQLite database.

Image directories are often on network shares, where WAL is unsafe, so the catalog uses the rollback journal. In that
mode an open cursor blocks writers, so every result is fetched completely and long reads are paginated.
"""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from importlib.resources import files
from itertools import batched
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from hashlens.files import write_atomically

APPLICATION_ID = int.from_bytes(b"Hlen", "big")
FORMAT_VERSION = 2
BUSY_TIMEOUT_SECONDS = 120
PAGE_SIZE = 20_000

logger = logging.getLogger("hashlens")


class StoreError(OSError):
    """The store is damaged, has an unsupported format, or cannot be read or written."""


class Catalog:
    """One connection, shared by threads under a lock."""

    def __init__(self, path: Path, migrate: Callable[[Catalog], None]) -> None:
        """Open the catalog at `path`. `migrate` converts one of format 1, inside a transaction."""
        self.path, self._migrate = path, migrate
        #: Whether this is a read-only copy in memory, since the file could not be migrated.
        self.is_copy = False
        self._open_connection()
        if self.fetch_value("PRAGMA application_id") != APPLICATION_ID:
            raise StoreError(f"{path} is damaged, or is not a hashlens catalog. Restore it from a backup.")
        if not 1 <= (version := self.fetch_value("PRAGMA user_version")) <= FORMAT_VERSION:
            raise StoreError(
                f"{path} has format {version}, and this hashlens reads {FORMAT_VERSION}. Upgrade hashlens."
            )
        try:
            self._migrate_if_outdated()
        except StoreError as error:
            self.close()
            self.is_copy = True
            self._open_connection()
            logger.warning("%s The store keeps format %d, and is open for reading only.", error, version)

    @staticmethod
    def create(path: Path, settings_json: str) -> None:
        """Write an empty catalog atomically, so that an empty file always indicates damage."""
        with closing(sqlite3.connect(":memory:", autocommit=True)) as draft, write_atomically(path) as file:
            draft.executescript(read_schema())
            draft.execute("INSERT INTO state (settings) VALUES (?)", (settings_json,))
            file.write(draft.serialize())

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        """Run one statement and return all its result rows."""
        with self._lock_connection():
            return self._connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        with self.read_transaction():
            self._connection.executemany(sql, parameters)

    def execute_script(self, sql: str) -> None:
        """Run several statements, inside the current transaction if there is one."""
        with self._lock_connection():
            self._connection.executescript(sql)

    def fetch_integers(self, sql: str, *parameters: Any) -> NDArray[np.int64]:
        """Return the result of `SELECT group_concat(...)` as an array, which is faster than fetching rows."""
        return np.fromstring(self.fetch_value(sql, *parameters) or "", np.int64, sep=",")

    def fetch_column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.execute(sql, *parameters)]

    def fetch_value(self, sql: str, *parameters: Any) -> Any:
        """Return the first value of the result, or None if the result is empty."""
        return next(iter(self.fetch_column(sql, *parameters)), None)

    def fetch_matching(self, sql: str, keys: Iterable[Any]) -> list[Any]:
        """Return the result of `sql`, which ends in IN, for any number of `keys`."""
        return [
            row
            for batch in batched(keys, 500, strict=False)
            for row in self.execute(f"{sql} ({','.join('?' * len(batch))})", *batch)
        ]

    def iterate_pages(self, sql: str, lower_bound: Any, *parameters: Any) -> Iterator[list[Any]]:
        """Yield a long result in pages. `sql` is ordered by its first column, which must exceed its first parameter."""
        while page := self.execute(f"{sql} LIMIT {PAGE_SIZE}", lower_bound, *parameters):
            yield page
            lower_bound = page[-1][0]

    def read_transaction(self) -> AbstractContextManager[None]:
        """Return a transaction in which all reads see one state."""
        return self._open_transaction("BEGIN")

    def write_transaction(self) -> AbstractContextManager[None]:
        """Return a transaction that is durable when the block ends, or is rolled back."""
        return self._open_transaction("BEGIN IMMEDIATE")

    def get_revision(self) -> tuple[int, int, int]:
        """Return a value that changes with every write, by any process. Every search calls this."""
        if self._pid == os.getpid():
            with self._lock, suppress(sqlite3.DatabaseError):  # the slower path below reports it
                connection = self._connection
                return self._pid, connection.execute("PRAGMA data_version").fetchall()[0][0], connection.total_changes
        with self._lock_connection():
            return self._pid, self.fetch_value("PRAGMA data_version"), self._connection.total_changes

    def release_free_pages(self) -> None:
        """Return the file's free pages to the file system."""
        self.execute("VACUUM")

    def close(self) -> None:
        self._connection.close()

    def _migrate_if_outdated(self) -> None:
        if self.fetch_value("PRAGMA user_version") < FORMAT_VERSION:
            with self.write_transaction():
                if self.fetch_value("PRAGMA user_version") < FORMAT_VERSION:  # unless another process was first
                    self._migrate(self)

    def _open_connection(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()
        with self._lock_connection():
            self._connection = sqlite3.connect(
                make_uri(self.path), timeout=BUSY_TIMEOUT_SECONDS, uri=True, autocommit=True, check_same_thread=False
            )
            # EXTRA also syncs the journal's removal, without which a power failure can roll back a commit.
            self._connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA cache_size = -65536")
            if self.is_copy:
                with closing(self._connection) as original:
                    self._connection = sqlite3.connect(":memory:", autocommit=True, check_same_thread=False)
                    original.backup(self._connection)
                self._migrate_if_outdated()
                self.execute("PRAGMA query_only = ON")

    @contextmanager
    def _lock_connection(self) -> Iterator[None]:
        if self._pid != os.getpid():  # SQLite forbids using a connection across a fork
            self._open_connection()
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                    raise
                raise StoreError(f"Cannot use {self.path}: {error}.") from error

    @contextmanager
    def _open_transaction(self, begin_statement: str) -> Iterator[None]:
        with self._lock_connection():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute(begin_statement)
            try:
                yield
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")


def read_schema() -> str:
    return files(__package__).joinpath("schema.sql").read_text("utf-8")


def make_uri(path: PurePath) -> str:
    """Return the SQLite URI of an existing file. SQLite rejects a host name, so a UNC path follows an empty one."""
    return f"file://{'' if path.as_posix().startswith('/') else '/'}{quote(os.fsencode(path.as_posix()), '/:')}?mode=rw"
