"""Opens the state folder, which is private to its user."""

import os
import sqlite3

from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.stored.pins import Pins
from lockgate.capabilities.stored.waiting import WaitingCalls
from lockgate.kernel.store.blobs import Blobs
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.file_labels import FileLabels
from lockgate.kernel.store.keys import Vault, session_vault
from lockgate.kernel.store.ledger import Ledger
from lockgate.kernel.store.undo import UndoCopies

_TIDIED = ("programs", "snapshots")
"""The folders in which Lockgate deletes whatever it has no use for."""


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if os.stat(folder).st_uid != os.geteuid():
                raise Misuse(f"the state folder {folder} belongs to another user")
            _refuse_if_shared(folder)
            os.makedirs(os.path.join(folder, "keys"), 0o700, exist_ok=True)
            self.database = Database(folder)
            self.ledger = Ledger(self.database, folder)
            self.blobs = Blobs(self.database, folder)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Failure(f"cannot open the state folder {folder}: {cause}") from None
        self.file_labels = FileLabels(self.database)
        self.pins = Pins(self.blobs)
        self.held = WaitingCalls(self.blobs)
        self.undo = UndoCopies(self.blobs, self.parents, lambda: self.ledger.next_row()[0] - 1)

    def key_path(self, session: str) -> str:
        return os.path.join(self.folder, "keys", session)

    def vault(self, session: str) -> Vault | None:
        return session_vault(self.folder, session)

    def parents(self) -> dict[str, str]:
        return dict(self.database.all("SELECT id, parent FROM sessions WHERE parent IS NOT NULL"))

    def find_session(self, name: str) -> str:
        """The id of the one session that starts with `name`, or of the latest for "last"."""
        name = name.strip().lower()
        if name == "last":
            found = self.database.all("SELECT id FROM sessions WHERE parent IS NULL ORDER BY updated DESC LIMIT 1")
        else:
            found = self.database.all("SELECT id FROM sessions WHERE id >= ? AND id < ? LIMIT 2", name, name + "~")
        if len(found) != 1 or not name:
            problem = "more than one session starts with" if found else "there is no session"
            raise Misuse(f"{problem} {name!r}; `lockgate sessions` lists them")
        return str(found[0][0])


def _refuse_if_shared(folder: str) -> None:
    """The ledger's key is made before those folders, so without it they are someone else's."""
    taken = [name for name in _TIDIED if os.path.lexists(os.path.join(folder, name))]
    if taken and not os.path.exists(os.path.join(folder, "ledger.key")):
        raise Misuse(f"{folder} cannot be the state folder, since Lockgate would delete what is in {taken[0]}/ there")
