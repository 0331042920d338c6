"""All that the reader can ask of the database. It sends a name and values, never SQL, and is given no key."""

import contextlib
import functools
import hashlib
import sqlite3
from typing import Any

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.reading import Select
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.store.folder import Store

_COLUMNS, _CALL = "session, seq, time, kind, facts, hash, CAST(sealed AS BLOB)", "json_extract(facts, '$.call')"
_ROWS = "FROM ledger WHERE {session} AND kind = coalesce(?2, kind) AND seq < ?3"
QUERIES = {
    "counts": "SELECT (SELECT coalesce(max(seq), 0) FROM ledger), count(*), coalesce(sum(forgotten), 0) FROM sessions",
    "session ids": """
        SELECT id, status FROM sessions WHERE level = coalesce(?, level) AND stopped >= ? AND id = coalesce(?, id)
        AND parent IS coalesce(?, parent) ORDER BY updated DESC
    """,
    "sessions": """
        SELECT id, level, parent, created, updated, status, calls, stopped, tokens, CAST(sealed AS BLOB)
        FROM sessions WHERE id IN (SELECT value FROM json_each(?)) LIMIT 100
    """,
    "ledger backwards": f"SELECT seq {_ROWS} ORDER BY seq DESC LIMIT 1 OFFSET ?4",
    "ledger": f"SELECT {_COLUMNS} {_ROWS} AND seq > ?4 ORDER BY seq LIMIT 100",
    "searched": """
        SELECT session, seq, CAST(sealed AS BLOB) FROM ledger WHERE session IN (SELECT value FROM json_each(?))
        AND seq > ? AND kind IN ('run', 'decision', 'label', 'set-aside') ORDER BY session, seq LIMIT 100
    """,
    "decisions": f"""
        SELECT {_COLUMNS} FROM ledger WHERE kind = 'decision' AND {_CALL} >= ? AND {_CALL} < ?
        ORDER BY {_CALL}, seq LIMIT 100
    """,
}
_PURPOSES = {"sessions": "session", "ledger": "detail", "searched": "detail", "decisions": "detail"}
"""The rows of these queries start with a session, and end with something sealed under its key."""


def select(store: Store, secrets: Secrets, request: Select) -> list[Any]:
    """A sealed column becomes its SHA-256 and its text, which is None if its key is gone and empty if it is damaged."""
    first = request.values[0] if request.values else None
    if request.query == "find session":
        return [[store.find_session(str(first))]]
    if request.query not in QUERIES:
        raise ProtocolError("there is no such query")
    query = QUERIES[request.query].format(session="session = ?1" if first else "?1 IS NULL")
    try:
        rows, vault_of = store.database.all(query, *request.values), functools.cache(store.vault)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", None) not in (None, "SQLITE_ERROR", "SQLITE_MISMATCH"):
            raise  # The store is at fault, and not the reader.
        raise ProtocolError("those values do not fit that query") from None
    if request.query not in _PURPOSES:
        return rows

    def opened(session: str | None, sealed: bytes) -> str | None:
        with contextlib.suppress(Failure):
            vault = vault_of(str(session)) if request.unseal and session else None
            return secrets.strike(vault.open(_PURPOSES[request.query], sealed).decode()) if vault else None
        return ""

    return [
        [*row, None, None] if sealed is None else [*row, hashlib.sha256(sealed).hexdigest(), opened(row[0], sealed)]
        for *row, sealed in rows
    ]
