"""What each write replaced, encrypted under the key of the session that wrote."""

import os
from typing import Literal

from pydantic import Field

from lockgate.capabilities.labels import Label
from lockgate.capabilities.values import Value
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import Vault


class Change(Value):
    kind: Literal["file", "mail", "calendar", "memory", "program", "drafts"] = "file"
    """A row of drafts is no change: while files are put back, its content lists the folders that may hold a draft."""
    path: str
    """What was changed, as it is shown."""
    after: str
    """How its broker recognises what was written. For a file, the SHA-256."""
    folders: tuple[str, ...] = ()
    """Those that had to be made for it, outermost first."""
    draft: str = Field(default_factory=lambda: f".lockgate-{os.urandom(8).hex()}")
    """A file's name in its folder until it is whole."""
    label: Label | None = None
    """Of the file that was replaced."""


class UndoCopies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session: str, vault: Vault, change: Change, before: bytes | None) -> int:
        """`before` is None where there was no file."""
        sealed = vault.seal("change", change.model_dump_json().encode())
        content = None if before is None else vault.seal("content", before)
        return (
            self._database.execute("INSERT INTO undo VALUES (NULL, ?, ?, ?)", session, sealed, content).lastrowid or 0
        )

    def latest_session(self) -> str | None:
        """The latest to have written, itself or through a session that it delegated to."""
        found, latest = self._database.one("SELECT session FROM undo ORDER BY id DESC LIMIT 1"), None
        while found is not None and found[0] is not None:
            latest = str(found[0])
            found = self._database.one("SELECT parent FROM sessions WHERE id = ?", latest)
        return latest

    def writers(self, session: str) -> list[str]:
        """A session, and those below it that have something to undo."""
        query = """
            WITH RECURSIVE family (id) AS (SELECT ? UNION SELECT s.id FROM sessions s, family f WHERE s.parent = f.id)
            SELECT id FROM family WHERE id = ? OR id IN (SELECT session FROM undo)
        """
        return [id for (id,) in self._database.all(query, session, session)]

    def changes(self, session: str, vault: Vault) -> list[tuple[int, Change]]:
        """Newest first."""
        found = self._database.all("SELECT id, change FROM undo WHERE session = ? ORDER BY id DESC", session)
        return [(id, Change.model_validate_json(vault.open("change", sealed))) for id, sealed in found]

    def before(self, id: int, vault: Vault) -> bytes | None:
        (content,) = self._database.one("SELECT content FROM undo WHERE id = ?", id)
        return None if content is None else vault.open("content", content)

    def replace(self, id: int, vault: Vault, before: bytes) -> None:
        self._database.execute("UPDATE undo SET content = ? WHERE id = ?", vault.seal("content", before), id)

    def remove(self, id: int) -> None:
        self._database.execute("DELETE FROM undo WHERE id = ?", id)
