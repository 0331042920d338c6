"""What is kept of changes to files: a record for undo, and numbered items that `lockgate restore` puts back.

Both name content by the digests of pieces, which must already be in the session's copies (`Copies.store`).
Everything here is called inside `session.change()`.
"""

import json
import os.path
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lockgate.capabilities.events import Notice, SetAside
from lockgate.capabilities.labels import Label
from lockgate.kernel import clock
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.file_labels import Left
from lockgate.kernel.store.ledger import Facts
from lockgate.kernel.store.undo import Change
from lockgate.workers.keeper.tree import Entry
from lockgate.workers.keeper.versions import UNKNOWN as UNKNOWN
from lockgate.workers.keeper.versions import Differences as Differences

MAX_NAMED = 20


@dataclass(frozen=True)
class Record:
    """The body of an undo record, or of an item. An item's versions are its `before` entries."""

    differences: Differences
    labels: dict[str, Left] | None
    """The stored label of each `before` that had one. None in a record of version 1, which kept none."""

    def only(self, paths: Collection[str]) -> "Record":
        labels = self.labels and {path: left for path, left in self.labels.items() if path in paths}
        return Record({path: self.differences[path] for path in paths}, labels)

    def encode(self) -> bytes:
        if self.labels is None:
            return json.dumps(self.differences).encode()
        paths: dict[Left, list[str]] = {}
        for path, left in self.labels.items():
            paths.setdefault(left, []).append(path)
        labels = [(left.label.model_dump_json(), left.overrides, some) for left, some in paths.items()]
        return json.dumps({"version": 2, "differences": self.differences, "labels": labels}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Record":
        found, labels = json.loads(data), None
        if "version" in found:
            groups = [(Left(Label.model_validate_json(text), over), some) for text, over, some in found["labels"]]
            found, labels = found["differences"], {path: left for left, some in groups for path in some}
        return cls({path: (old and Entry(*old), new and Entry(*new)) for path, (old, new) in found.items()}, labels)


def keep_undo(session: Session, call: str, differences: Differences, label: Label) -> None:
    """Before the call's `label` is put on the files, since the label that each had is recorded."""
    if not differences:
        return
    stored = session.store.file_labels
    had = {path: left for path, (old, _) in differences.items() if old and (left := stored.settled(nameable(path)))}
    change = Change(kind="program", path=nameable(os.path.commonpath(list(differences))), after=call, label=label)
    session.store.undo.add(session.id, session.vault, change, Record(differences, had).encode())


def set_aside(session: Session, call: str, reason: str, versions: Mapping[str, Entry | None], label: Label) -> SetAside:
    """`reason` completes "Set aside the change to PATH, because ...". A version of None is a removal."""
    record = Record({path: (entry, UNKNOWN) for path, entry in versions.items()}, dict.fromkeys(versions, Left(label)))
    return keep_item(session, call, reason, record, label)


def keep_item(session: Session, call: str, reason: str, record: Record, label: Label) -> SetAside:
    """Restoring the item undoes `record`."""
    named = _worth_naming(record.differences)
    event = SetAside(
        id=0,
        session=session.id,
        call=call,
        created=clock.timestamp(),
        paths=tuple(map(printable, named[:MAX_NAMED])),
        count=len(named),
        reason=printable(reason),
        label=label,
    )
    body = record.encode()
    id = session.store.set_aside.add(session.id, session.vault, event.model_dump_json().encode(), body)
    detail: Facts = {"paths": [*event.paths], "reason": event.reason}
    session.write("set-aside", {"call": call, "item": id, "count": event.count}, detail)
    return event.model_copy(update={"id": id})


def note_recovery(session: Session, call: str, sentence: str) -> Notice:
    """Record what recovery found. Add the result to `kernel.recovered`, and the person is shown it."""
    session.write("recovery", {"call": call}, {"text": printable(sentence)})
    return Notice(text=printable(sentence))


def nameable(path: str) -> str:
    """A name that is not text cannot be stored, so the folder around it takes its label."""
    while printable(path) != path:
        path = os.path.dirname(path)
    return path


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _worth_naming(paths: Collection[str]) -> list[str]:
    """A folder stands for what it holds only where there are too many to name. Hidden folders come last."""
    if len(paths) > MAX_NAMED:
        named = {path for path in paths if os.path.dirname(path) not in paths}
    else:
        named = set(paths) - {os.path.dirname(path) for path in paths}
    return sorted(named, key=lambda path: (path.count("/."), path))
