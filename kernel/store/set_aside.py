"""What Lockgate removed, replaced or did not let in, as numbered items under the key of their session."""

from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import Vault


class SetAsideItems:
    """An item has a short summary, which a listing reads, and a body. No number is ever used twice."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session: str, vault: Vault, summary: bytes, body: bytes) -> int:
        sealed = vault.seal("set-aside summary", summary), vault.seal("set-aside", body)
        return self._database.execute("INSERT INTO set_aside VALUES (NULL, ?, ?, ?)", session, *sealed).lastrowid or 0

    def sessions(self) -> dict[int, str]:
        """The session of each item, oldest first."""
        return dict(self._database.all("SELECT id, session FROM set_aside ORDER BY id"))

    def summary(self, id: int, vault: Vault) -> bytes:
        return vault.open("set-aside summary", self._database.one("SELECT summary FROM set_aside WHERE id = ?", id)[0])

    def body(self, id: int, vault: Vault) -> bytes:
        return vault.open("set-aside", self._database.one("SELECT body FROM set_aside WHERE id = ?", id)[0])

    def remove(self, id: int) -> None:
        self._database.execute("DELETE FROM set_aside WHERE id = ?", id)
