"""The SQLite database. A transaction is on disk when it ends, and never spans an `await`."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from lockgate.capabilities.failures import Failure

BUSY_SECONDS = 10

# Each entry takes a database from the version before it to its own. Released entries never change.
MIGRATIONS = (
    """
    CREATE TABLE ledger (
        seq INTEGER PRIMARY KEY, time TEXT NOT NULL, session TEXT, kind TEXT NOT NULL,
        facts TEXT NOT NULL, sealed BLOB, hash TEXT NOT NULL
    );
    CREATE INDEX ledger_by_session ON ledger (session, seq);
    CREATE INDEX ledger_by_call ON ledger (json_extract(facts, '$.call')) WHERE kind = 'decision';
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, parent TEXT, created TEXT NOT NULL, updated TEXT NOT NULL, status TEXT NOT NULL,
        level TEXT NOT NULL, sealed BLOB NOT NULL, forgotten INTEGER NOT NULL DEFAULT 0,
        calls INTEGER NOT NULL DEFAULT 0, stopped INTEGER NOT NULL DEFAULT 0, tokens INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX sessions_by_time ON sessions (updated);
    CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
    CREATE TABLE intents (session TEXT NOT NULL, call TEXT NOT NULL, PRIMARY KEY (session, call)) WITHOUT ROWID;
    CREATE TABLE transcript (
        id INTEGER PRIMARY KEY, session TEXT NOT NULL, restart INTEGER NOT NULL, sealed BLOB NOT NULL
    );
    CREATE INDEX transcript_by_session ON transcript (session, restart, id);
    CREATE TABLE held (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, digest TEXT NOT NULL, status TEXT NOT NULL,
        answer TEXT, sealed BLOB NOT NULL
    );
    CREATE INDEX held_by_session ON held (session, digest);
    CREATE TABLE standing (id TEXT PRIMARY KEY, destination TEXT NOT NULL, answer TEXT NOT NULL, deadline TEXT);
    CREATE INDEX standing_by_destination ON standing (destination);
    CREATE TABLE file_labels (path TEXT PRIMARY KEY, label TEXT NOT NULL, overrides TEXT) WITHOUT ROWID;
    CREATE TABLE notes (id TEXT PRIMARY KEY, written TEXT NOT NULL, sealed BLOB NOT NULL);
    CREATE TABLE pins (server TEXT PRIMARY KEY, pin TEXT NOT NULL);
    CREATE TABLE classifications (definition TEXT PRIMARY KEY, tool TEXT NOT NULL, public INTEGER NOT NULL);
    CREATE TABLE undo (id INTEGER PRIMARY KEY, session TEXT NOT NULL, change BLOB NOT NULL, content BLOB);
    CREATE INDEX undo_by_session ON undo (session, id);
    CREATE TABLE sent_mail (
        digest TEXT NOT NULL, session TEXT NOT NULL, time REAL NOT NULL, accepted INTEGER NOT NULL,
        PRIMARY KEY (digest, session)
    ) WITHOUT ROWID;
    """,
    """
    CREATE TABLE marks (
        session TEXT NOT NULL, call TEXT NOT NULL, path TEXT NOT NULL, write INTEGER NOT NULL, label TEXT NOT NULL,
        PRIMARY KEY (call, path, label)
    );
    """,
    """
    CREATE TABLE blobs (
        kind TEXT NOT NULL, id INTEGER NOT NULL, session TEXT, name TEXT NOT NULL, expires TEXT,
        head BLOB NOT NULL, body BLOB, UNIQUE (kind, name)
    );
    CREATE INDEX blobs_by_session ON blobs (session, kind);
    CREATE TABLE blob_numbers (kind TEXT PRIMARY KEY, last INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO blobs
        SELECT 'transcript', id, session, id, NULL, CASE WHEN restart THEN x'31' ELSE x'' END, sealed FROM transcript
        UNION ALL SELECT 'undo', id, session, id, NULL, change, content FROM undo
        UNION ALL SELECT 'held', rowid, session, id, NULL, CAST(digest AS BLOB), sealed FROM held
        UNION ALL SELECT 'note', rowid, NULL, id, NULL, sealed, NULL FROM notes
        UNION ALL SELECT 'pin', rowid, NULL, server, NULL, x'', CAST(pin AS BLOB) FROM pins
        UNION ALL SELECT 'old-standing', rowid, json_extract(answer, '$.session'), id, deadline,
            CAST(answer AS BLOB), NULL FROM standing
        UNION ALL SELECT 'classification', rowid, NULL, definition, NULL,
            CAST(json_array(tool, public) AS BLOB), NULL FROM classifications
        UNION ALL SELECT 'sent-mail', row_number() OVER (), NULL, digest || ' ' || session, NULL,
            CAST(json_array(time, accepted) AS BLOB), NULL FROM sent_mail;
    INSERT INTO blob_numbers SELECT kind, max(id) FROM blobs GROUP BY kind;
    DROP TABLE transcript; DROP TABLE undo; DROP TABLE held; DROP TABLE notes;
    DROP TABLE pins; DROP TABLE standing; DROP TABLE classifications; DROP TABLE sent_mail;
    """,
)


class Database:
    def __init__(self, folder: str) -> None:
        path = self._path = os.path.join(folder, "state.db")
        # SQLite gives its journal files the database's mode. The lock lets one kernel set it up at a time.
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        with open(os.path.join(folder, "setup.lock"), "wb", opener=private_opener) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
            if not os.path.getsize(path):
                self.execute("PRAGMA auto_vacuum = FULL")
            self.all("PRAGMA secure_delete = FAST")  # or deleting would need as much free space as it frees
            self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            self._migrate(folder)

    def execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def all(self, statement: str, *values: object) -> list[Any]:
        return self.execute(statement, *values).fetchall()

    def one(self, statement: str, *values: object) -> Any:
        return next(iter(self.all(statement, *values)), None)

    def fill(self, table: str, column: str, row: int, pieces: Iterable[bytes]) -> None:
        """Write over a `zeroblob`, so that a large value is never whole in memory."""
        with self._connection.blobopen(table, column, row) as blob:
            for piece in pieces:
                blob.write(piece)

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """All or nothing. Inside another transaction, it is part of that one.

        One that is not `durable` survives the kernel's death, but a power cut only once a later one has ended.
        """
        if self._connection.in_transaction:
            yield
            return
        if not durable:
            self.execute("PRAGMA synchronous = NORMAL")
        try:
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
        finally:
            self._connection.rollback()
            if not durable:
                self.execute("PRAGMA synchronous = FULL")

    def sync(self) -> None:
        """Make every transaction so far durable."""
        with open(f"{self._path}-wal", "rb") as log:
            os.fdatasync(log)

    def shrink(self, *, may_rebuild: bool) -> None:
        """Only a database that Lockgate 0.1.0 made keeps free pages. Rebuilding it has every other kernel wait."""
        if may_rebuild and self.one("PRAGMA freelist_count")[0]:
            self._connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
        self.all("PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def version(self) -> tuple[int, int]:
        """It differs after any change, by this kernel or another."""
        return self._connection.total_changes, self.one("PRAGMA data_version")[0]

    def close(self) -> None:
        self._connection.close()

    def _migrate(self, folder: str) -> None:
        (version,) = self.one("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise Failure(f"the state in {folder} was written by a newer Lockgate; upgrade to open it")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT;")


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CLOEXEC, 0o600)
