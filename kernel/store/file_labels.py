"""The labels that sessions, and the owner, have left on files, by path.

A program writes with no broker in the way, so its folders are marked before it starts, and a mark
labels everything beneath it. It stays, through a crash too, until each changed file has a label of
its own. Whatever is written where a running program can read raises that program's marks.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.store.database import Database

MAX_REMEMBERED = 16
_BELOW = "SELECT * FROM file_labels WHERE path > ? AND path < ?"
_OWN_LABEL = "SELECT label, overrides FROM file_labels WHERE path = ?"

Left = StoredLabel


@dataclass(frozen=True)
class Mark:
    session: str
    call: str
    path: str
    write: bool

    def overlaps(self, path: str) -> bool:
        return beneath(path, self.path) or beneath(self.path, path)


class FileLabels:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._remembered: dict[str, tuple[int, dict[Left, list[str]]]] = {}
        """By folder: what `below` gave, and the version that other kernels' changes had then reached."""

    def get(self, path: str) -> Left | None:
        # Marks first: one is removed only as the labels that replace it are stored.
        written = self._database.all("SELECT path, label FROM marks WHERE write")
        marks = tuple(Label.model_validate_json(label) for folder, label in written if beneath(path, folder))
        left = self.settled(path)
        if not marks:
            return left
        return Left(marks[0], None, marks) if left is None else Left(left.label, left.overrides, marks)

    def settled(self, path: str) -> Left | None:
        """Without regard to marks."""
        found = self._database.one(_OWN_LABEL, path)
        return None if found is None else _left(*found)

    def put(self, path: str, left: Left) -> None:
        with self._database.transaction():
            self._store(path, _text(left.label), left.overrides)
            self._spread(path, _text(left.label))

    def remove(self, path: str) -> None:
        self._remembered = {}
        self._database.execute("DELETE FROM file_labels WHERE path = ?", path)

    def inside(self, folder: str) -> dict[str, Left]:
        """Those directly in a folder."""
        query = f"{_BELOW} AND instr(substr(path, ?), '/') = 0"
        found = self._database.all(query, *_range(folder), len(folder.rstrip("/")) + 2)
        return {path: _left(label, overrides) for path, label, overrides in found}

    def among(self, paths: list[str]) -> dict[str, Left]:
        """Without regard to marks."""
        found = self._database.all(f"SELECT * FROM file_labels WHERE path IN ({','.join('?' * len(paths))})", *paths)
        return {path: _left(label, overrides) for path, label, overrides in found}

    def below(self, folder: str) -> dict[Left, list[str]]:
        """Those at any depth in a folder. There can be very many, so the answer is kept until a label changes."""
        version, paths = self._database.version()[1], dict[tuple[str, str | None], list[str]]()
        if (known := self._remembered.get(folder)) is not None and known[0] == version:
            return known[1]
        for path, label, overrides in self._database.all(_BELOW, *_range(folder)):
            paths.setdefault((label, overrides), []).append(path)
        found = {_left(*stored): some for stored, some in paths.items()}
        if not self._database.in_transaction:  # it may yet be rolled back
            self._remembered = dict(list(self._remembered.items())[-MAX_REMEMBERED:]) | {folder: (version, found)}
        return found

    def add_all(self, paths: Iterable[str], label: Label, join: Callable[[Label, Label], Label]) -> None:
        """Join `label` to that of each path, in a folder that is marked with it."""
        raised: dict[str | None, str] = {None: _text(label)}
        for path in paths:
            old, overrides = self._database.one(_OWN_LABEL, path) or (None, None)
            if old not in raised:
                raised[old] = _text(join(label, Label.model_validate_json(str(old))))
            if raised[old] != old:
                self._store(path, raised[old], overrides)

    def marks(self) -> list[Mark]:
        found = self._database.all("SELECT DISTINCT session, call, path, write FROM marks")
        return [Mark(session, call, path, bool(write)) for session, call, path, write in found]

    def mark(self, marks: list[Mark], label: Label) -> None:
        """The marks of one call. They also take the label of each program that is writing where it can read."""
        with self._database.transaction():
            written = self._database.all("SELECT path, label FROM marks WHERE write")
            met = {text for path, text in written if any(mark.overlaps(path) for mark in marks)}
            for text in {_text(label), *met}:
                self._raise(marks, text)

    def marked(self, call: str) -> list[Label]:
        found = self._database.all("SELECT DISTINCT label FROM marks WHERE call = ?", call)
        return [Label.model_validate_json(label) for (label,) in found]

    def unmark(self, call: str) -> None:
        self._database.execute("DELETE FROM marks WHERE call = ?", call)

    def _store(self, path: str, label: str, overrides: str | None) -> None:
        self._remembered = {}
        self._database.execute("INSERT OR REPLACE INTO file_labels VALUES (?, ?, ?)", path, label, overrides)

    def _spread(self, path: str, label: str) -> None:
        marks = self.marks()
        calls = {mark.call for mark in marks if mark.overlaps(path)}
        self._raise([mark for mark in marks if mark.call in calls], label)

    def _raise(self, marks: list[Mark], label: str) -> None:
        query = "INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?, ?)"
        for mark in marks:
            added = self._database.execute(query, mark.session, mark.call, mark.path, mark.write, label).rowcount
            if added and mark.write:
                self._spread(mark.path, label)


@functools.lru_cache(MAX_REMEMBERED)
def _left(label: str, overrides: str | None) -> Left:
    return Left(Label.model_validate_json(label), overrides)


def _text(label: Label) -> str:
    """Its sources are the writer's content, and to a reader the source is the file."""
    return label.model_copy(update={"sources": ()}).model_dump_json()


def _range(folder: str) -> tuple[str, str]:
    """The bounds of the paths beneath a folder: "0" is the character after "/"."""
    return folder.rstrip("/") + "/", folder.rstrip("/") + "0"
