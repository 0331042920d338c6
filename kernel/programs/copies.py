"""A session's copies of files, in pieces that are named by keyed digests and sealed under its key.

A keeper reaches them through `serving`, so it never has that key.
"""

import contextlib
import errno
import functools
import json
import os
import re
import sqlite3
from collections.abc import Iterator, Mapping

from lockgate.kernel.store.folder import Store
from lockgate.kernel.store.keys import Vault
from lockgate.sandbox.peers import Table

_SCHEMA = "PRAGMA page_size = 16384; CREATE TABLE IF NOT EXISTS kept (digest TEXT PRIMARY KEY, sealed BLOB NOT NULL)"
_OLD = {"notes": "SELECT sealed FROM notes WHERE name = ?", "pieces": "SELECT sealed FROM pieces WHERE digest = ?"}


@contextlib.contextmanager
def serving(state: str, vaults: Mapping[str, Vault]) -> Iterator[Table]:
    """For one thread, and these sessions alone. What was added is on disk when the block ends."""

    @functools.cache
    def database(session: str, kind: str) -> sqlite3.Connection:
        connection = stack.enter_context(contextlib.closing(sqlite3.connect(file_of(state, session, kind), timeout=60)))
        connection.executescript(_SCHEMA if kind == "undo" else "")
        return stack.enter_context(connection)

    def store(session: str, piece: bytes) -> str:
        row = (digest := vaults[session].digest(piece)), vaults[session].seal(digest, piece)
        database(session, "undo").execute("INSERT OR IGNORE INTO kept VALUES (?, ?)", row)
        return digest

    def fetch(session: str, digest: str) -> bytes:
        vault, query = vaults[session], "SELECT sealed FROM kept WHERE digest = ?"
        if (found := database(session, "undo").execute(query, (digest,)).fetchone()) is None:
            raise OSError(errno.ENOENT, "its copy is gone from the state folder")
        return vault.open(digest, found[0])

    def old(session: str, table: str, key: str) -> bytes:
        """From the whole copy of a folder that Lockgate 0.1.0 made before each command."""
        vault, exists = vaults[session], os.path.exists(file_of(state, session, "baseline"))
        found = exists and database(session, "baseline").execute(_OLD[table], (key,)).fetchone()
        return vault.open("snapshot" if table == "notes" else key, found[0]) if found else b""

    try:
        with contextlib.ExitStack() as stack:
            yield {"digest": lambda one, piece: vaults[one].digest(piece), "store": store, "fetch": fetch, "old": old}
    except sqlite3.Error as error:
        raise OSError(errno.EIO, f"cannot keep copies in {state}/snapshots: {error}") from None


def file_of(state: str, session: str, kind: str) -> str:
    """The path of a file that goes when the session is forgotten."""
    os.makedirs(f"{state}/snapshots", 0o700, exist_ok=True)
    return f"{state}/snapshots/{session}.{kind}"


def keep_only_items(store: Store, session: str) -> None:
    """Drop every piece that no set-aside item names. Whatever in an item looks like a digest is taken for one."""
    items = (store.blobs.body("set-aside", one.name) for one in store.blobs.list("set-aside", session, heads=False))
    named = [digest.decode() for item in items for digest in re.findall(rb"\b[0-9a-f]{32}\b", item or b"")]
    if os.path.exists(path := file_of(store.folder, session, "undo")) and named:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as pieces:
            pieces.execute("DELETE FROM kept WHERE digest NOT IN (SELECT value FROM json_each(?))", [json.dumps(named)])
            pieces.execute("VACUUM")
    elif os.path.exists(path):
        os.unlink(path)


def drop_unused(store: Store) -> None:
    """Drop the files of forgotten sessions, and the whole copies of folders that Lockgate 0.1.0 no longer needed."""
    busy = {mark.session for mark in store.file_labels.marks()}
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(f"{store.folder}/snapshots"):
            session, _, kind = name.partition(".")
            if not os.path.exists(store.key_path(session)) or (kind == "baseline" and session not in busy):
                os.unlink(f"{store.folder}/snapshots/{name}")
