"""A session's copies of files, addressed by content and encrypted under its key, in the state folder.

They are in two files. The baseline holds whole folders as they were before the latest call, and
can be dropped between calls. The other keeps only what a call replaced, for undo.
"""

import contextlib
import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator

from lockgate.kernel.store.folder import Store
from lockgate.kernel.store.keys import Vault

IDLE_BASELINES = 2

_SCHEMA = """
    PRAGMA page_size = 16384;
    CREATE TABLE IF NOT EXISTS pieces (digest TEXT PRIMARY KEY, sealed BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, sealed BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS undo.kept (digest TEXT PRIMARY KEY, sealed BLOB NOT NULL);
"""


class Copies:
    def __init__(self, connection: sqlite3.Connection, vault: Vault) -> None:
        self._connection = connection
        self._vault = vault
        self.digest = vault.digest

    def add(self, piece: bytes) -> str:
        digest = self.digest(piece)
        self._connection.execute(
            "INSERT OR IGNORE INTO pieces VALUES (?, ?)", (digest, self._vault.seal(digest, piece))
        )
        return digest

    def store(self, piece: bytes) -> str:
        """Keep a piece until the session is forgotten."""
        digest = self.digest(piece)
        self._connection.execute("INSERT OR IGNORE INTO kept VALUES (?, ?)", (digest, self._vault.seal(digest, piece)))
        return digest

    def pieces(self, content: str) -> Iterator[bytes]:
        query = "SELECT sealed FROM kept WHERE digest = ?1 UNION ALL SELECT sealed FROM pieces WHERE digest = ?1"
        for digest in content.split():
            found = self._connection.execute(query, (digest,)).fetchone()
            if found is None:
                raise OSError(errno.ENOENT, "its copy is gone from the state folder")
            yield self._vault.open(digest, found[0])

    def keep(self, contents: Iterable[str]) -> None:
        digests = ((digest,) for content in contents for digest in content.split())
        self._connection.executemany("INSERT OR IGNORE INTO kept SELECT * FROM pieces WHERE digest = ?", digests)

    def note(self, name: str, data: bytes) -> None:
        row = (self.digest(os.fsencode(name)), self._vault.seal("snapshot", data))
        self._connection.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", row)

    def noted(self, name: str) -> bytes | None:
        query = "SELECT sealed FROM notes WHERE name = ?"
        found = self._connection.execute(query, (self.digest(os.fsencode(name)),)).fetchone()
        return None if found is None else self._vault.open("snapshot", found[0])


@contextlib.contextmanager
def copies_of(state: str, session: str, vault: Vault) -> Iterator[Copies]:
    """For one thread. What was added is on disk when the block ends."""
    os.makedirs(_folder(state), 0o700, exist_ok=True)
    base = os.path.join(_folder(state), session)
    try:
        with contextlib.closing(sqlite3.connect(f"{base}.baseline", timeout=60)) as connection:
            connection.execute("ATTACH ? AS undo", (f"{base}.undo",))
            connection.executescript(_SCHEMA)
            with connection:
                yield Copies(connection, vault)
    except sqlite3.Error as error:
        raise OSError(errno.EIO, f"cannot keep copies in {_folder(state)}: {error}") from None


def baseline_stamp(state: str, session: str) -> object:
    """It differs once the baseline has been dropped or written."""
    try:
        status = os.stat(f"{_folder(state)}/{session}.baseline")
    except OSError:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def prune(store: Store) -> None:
    """Drop the copies of forgotten sessions, and the baselines of all but the latest idle ones."""
    # The transaction keeps another kernel from marking a folder, and so using its baseline, meanwhile.
    with store.database.transaction(), contextlib.suppress(FileNotFoundError):
        busy, idle = {mark.session for mark in store.file_labels.marks()}, 0
        for file in sorted(os.scandir(_folder(store.folder)), key=lambda file: -file.stat().st_mtime):
            session, _, kind = file.name.partition(".")
            spare = kind == "baseline" and session not in busy
            idle += spare
            if (spare and idle > IDLE_BASELINES) or not os.path.exists(store.key_path(session)):
                os.unlink(file)


def _folder(state: str) -> str:
    return os.path.join(state, "snapshots")
