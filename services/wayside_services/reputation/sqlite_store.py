"""The embedded store."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from wayside.errors import InputError
from wayside_services.reputation.store import REVISION, StoreDown, Superseded

_SET_UP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 64;
CREATE TABLE IF NOT EXISTS entries (run TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (run, key));
"""


class SqliteStore:
    def __init__(self, path: Path, run: str) -> None:
        self._run, self._lock = run, threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            self._database.executescript(_SET_UP)
        except sqlite3.Error as error:
            raise InputError(f"cannot open the store {path}: {error}") from None

    def read(self, keys: Sequence[str]) -> list[str | None]:
        with self._transaction("DEFERRED"):
            return [self._get(key) for key in keys]

    def write(self, entries: Mapping[str, str], *, after: str | None, revision: str) -> None:
        with self._transaction("IMMEDIATE"):
            if self._get(REVISION) not in (after, revision):
                raise Superseded
            rows = [(self._run, key, value) for key, value in {**entries, REVISION: revision}.items()]
            self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def _get(self, key: str) -> str | None:
        query = "SELECT value FROM entries WHERE run = ? AND key = ?"
        row = self._database.execute(query, (self._run, key)).fetchone()
        return row[0] if row else None

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        try:
            with self._lock, self._database:
                self._database.execute(f"BEGIN {kind}")
                yield
        except sqlite3.Error as error:
            raise StoreDown(str(error)) from None
