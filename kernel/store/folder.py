"""Opens the state folder, which is private to its user."""

import os
import sqlite3

from lockgate.kernel.errors import Failure, Misuse
from lockgate.kernel.store.classifications import Classifications
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.edited_secrets import EditedSecrets
from lockgate.kernel.store.file_labels import FileLabels
from lockgate.kernel.store.held import HeldCalls
from lockgate.kernel.store.keys import Vault, read_key
from lockgate.kernel.store.ledger import Ledger
from lockgate.kernel.store.notes import KeptNotes
from lockgate.kernel.store.old_answers import narrow_old_answers
from lockgate.kernel.store.pins import Pins
from lockgate.kernel.store.set_aside import SetAsideItems
from lockgate.kernel.store.standing import StandingAnswers
from lockgate.kernel.store.transcripts import Transcripts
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
            narrow_old_answers(self.database, self.vault)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Failure(f"cannot open the state folder {folder}: {cause}") from None
        self.file_labels = FileLabels(self.database)
        self.notes = KeptNotes(self.database, folder)
        self.standing = StandingAnswers(self.database)
        self.classifications = Classifications(self.database)
        self.edited_secrets = EditedSecrets(self.database)
        self.pins = Pins(self.database)
        self.held = HeldCalls(self.database)
        self.undo = UndoCopies(self.database)
        self.set_aside = SetAsideItems(self.database)
        self.transcripts = Transcripts(self.database)

    def key_path(self, session: str) -> str:
        return os.path.join(self.folder, "keys", session)

    def vault(self, session: str) -> Vault | None:
        """None once the session's key is gone."""
        try:
            return Vault(read_key(self.key_path(session)))
        except FileNotFoundError:
            return None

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
