"""What each write replaced, encrypted under the key of the session that wrote."""

import os
from collections.abc import Callable
from typing import Literal

from pydantic import Field

from lockgate.capabilities.labels import Label
from lockgate.capabilities.values import Value
from lockgate.kernel.spool import Spool
from lockgate.kernel.store.blobs import Blobs


class Change(Value):
    kind: Literal["file", "mail", "calendar", "memory", "program", "drafts", "pruned"] = "file"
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
    row: int = 0


class UndoCopies:
    def __init__(self, blobs: Blobs, parents: Callable[[], dict[str, str]], row: Callable[[], int]) -> None:
        """`parents` gives the parent of each delegated session, and `row` the ledger's latest."""
        self._blobs, self._parents, self._row = blobs, parents, row

    def keep(self, session: str, change: Change, before: bytes | Spool | None) -> int:
        """`before` is None where there was no file."""
        head = change.model_copy(update={"row": self._row()}).model_dump_json().encode()
        return self._blobs.put("undo", session, None, head, before) or 0

    def latest_session(self) -> str | None:
        """The latest to have written, itself or through a session that it delegated to."""
        found = self._blobs.list("undo", heads=False)
        return _lineage(found[-1].session or "", self._parents())[-1] if found else None

    def writers(self, session: str) -> list[str]:
        """A session, and those below it that have something to undo."""
        parents = self._parents()
        below = (id for id in parents if session in _lineage(id, parents)[1:])
        return [session, *(id for id in below if self._blobs.list("undo", id, heads=False))]

    def changes(self, session: str) -> list[tuple[int, Change]]:
        """Newest first."""
        return [(one.id, Change.model_validate_json(one.head)) for one in reversed(self._blobs.list("undo", session))]

    def before(self, id: int) -> bytes | None:
        (found,) = self._blobs.list("undo", name=str(id), heads=False)  # A missing row must not read as "no file".
        return self._blobs.body("undo", found.name)

    def replace(self, id: int, before: bytes) -> None:
        for one in self._blobs.list("undo", name=str(id)):
            self._blobs.put("undo", one.session, one.name, one.head, before, replace=True)

    def prune(self, session: str) -> None:
        """The newest change keeps its place, with no content, so that an undo can say what became of them all."""
        changes = self.changes(session)
        for id, _ in changes[1:]:
            self.remove(id)
        for id, change in changes[:1]:
            head = Change(kind="pruned", path=change.path, after="", row=change.row).model_dump_json().encode()
            self._blobs.put("undo", session, str(id), head, replace=True)

    def remove(self, id: int) -> None:
        self._blobs.remove("undo", str(id))


def _lineage(session: str, parents: dict[str, str]) -> list[str]:
    return [session, *(_lineage(parents[session], parents) if session in parents else ())]
