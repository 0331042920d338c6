"""Secret-looking files that git's history showed, each as a program then left it.

One is still not hidden while it stays so: it holds nothing that was hidden from the program that wrote it.
"""

from lockgate.kernel.store.database import Database


class EditedSecrets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, str]:
        return dict(self._database.all("SELECT path, stamp FROM edited_secrets"))

    def put(self, path: str, stamp: str) -> None:
        self._database.execute("INSERT OR REPLACE INTO edited_secrets VALUES (?, ?)", path, stamp)
