"""A session's copies of files, addressed by content and encrypted under its key, in the state folder."""

import contextlib
import errno
import os
import sqlite3
from collections.abc import Iterator

from lockgate.kernel.store.folder import Store
from lockgate.kernel.store.keys import Vault

_SCHEMA = """
    PRAGMA page_size = 16384;
    CREATE TABLE IF NOT EXISTS kept (digest TEXT PRIMARY KEY, sealed BLOB NOT NULL);
"""


class Copies:
    def __init__(self, connection: sqlite3.Connection, vault: Vault) -> None:
        self._connection = connection
        self._vault = vault
        self.digest = vault.digest

    def store(self, piece: bytes) -> str:
        """Keep a piece until the session is forgotten."""
        digest = self.digest(piece)
        self._connection.execute("INSERT OR IGNORE INTO kept VALUES (?, ?)", (digest, self._vault.seal(digest, piece)))
        return digest

    def pieces(self, content: str) -> Iterator[bytes]:
        for digest in content.split():
            found = self._connection.execute("SELECT sealed FROM kept WHERE digest = ?", (digest,)).fetchone()
            if found is None:
                raise OSError(errno.ENOENT, "its copy is gone from the state folder")
            yield self._vault.open(digest, found[0])


@contextlib.contextmanager
def copies_of(state: str, session: str, vault: Vault) -> Iterator[Copies]:
    """For one thread. What was added is on disk when the block ends."""
    try:
        with contextlib.closing(sqlite3.connect(file_of(state, session, "undo"), timeout=60)) as connection:
            connection.executescript(_SCHEMA)
            with connection:
                yield Copies(connection, vault)
    except sqlite3.Error as error:
        raise OSError(errno.EIO, f"cannot keep copies in {_folder(state)}: {error}") from None


def file_of(state: str, session: str, kind: str) -> str:
    """The path of a file that goes when the session is forgotten."""
    os.makedirs(_folder(state), 0o700, exist_ok=True)
    return os.path.join(_folder(state), f"{session}.{kind}")


def prune(store: Store) -> None:
    """Drop the files of forgotten sessions, and the whole copies of folders that Lockgate 0.1.0 no longer needed."""
    busy = {mark.session for mark in store.file_labels.marks()}
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(_folder(store.folder)):
            session, _, kind = name.partition(".")
            if not os.path.exists(store.key_path(session)) or (kind == "baseline" and session not in busy):
                os.unlink(os.path.join(_folder(store.folder), name))


def _folder(state: str) -> str:
    return os.path.join(state, "snapshots")
