"""What is kept of changes to files: a record for undo, and numbered items that `lockgate restore` puts back.

The kernel reads their paths and labels. What each path held is the keeper's to describe.
Everything here is called inside `session.change()`.
"""

import json
import os.path
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from lockgate.capabilities import clock
from lockgate.capabilities.control import SetAside
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.kernel.sessions import Session

_Text = Annotated[str, Field(min_length=1)]
"""A constraint makes pydantic refuse a string that is not text, which could not be stored."""
Differences = dict[str, tuple[Any, Any]]
"""Each path as it was before a change, and after it. None where there was nothing."""


@dataclass(frozen=True)
class Item:
    differences: Differences
    names: tuple[list[_Text], int]
    """The first few paths as they are shown, and how many there are."""
    reason: _Text
    """It completes "Set aside the change to PATH, because ..."."""


@dataclass(frozen=True)
class Record:
    """The body of an undo record, or of an item. An item's versions are its `before` entries."""

    differences: Differences
    labels: dict[str, StoredLabel] | None
    """The stored label of each `before` that had one. None in a record of version 1, which kept none."""

    def only(self, paths: Collection[str]) -> "Record":
        labels = self.labels and {path: left for path, left in self.labels.items() if path in paths}
        return Record({path: self.differences[path] for path in paths}, labels)

    def encode(self) -> bytes:
        if self.labels is None:
            return json.dumps(self.differences).encode()
        paths: dict[StoredLabel, list[str]] = {}
        for path, left in self.labels.items():
            paths.setdefault(left, []).append(path)
        labels = [(left.label.model_dump_json(), left.overrides, some) for left, some in paths.items()]
        return json.dumps({"version": 2, "differences": self.differences, "labels": labels}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Record":
        found, labels = json.loads(data), None
        if "version" in found:
            groups = [
                (StoredLabel(Label.model_validate_json(text), over), some) for text, over, some in found["labels"]
            ]
            found, labels = found["differences"], {path: left for left, some in groups for path in some}
        return cls(found, labels)


def keep_item(session: Session, call: str, item: Item, had: dict[str, StoredLabel], label: Label) -> SetAside:
    """`had` is the label of each version in it, and `label` covers them all."""
    (paths, count), reason, created = item.names, item.reason, clock.timestamp()
    summary = SetAside(
        id=0, session=session.id, call=call, created=created, paths=(*paths,), count=count, reason=reason, label=label
    )
    head, body = summary.model_dump_json(exclude={"event"}).encode(), Record(item.differences, had).encode()
    id = session.store.blobs.put("set-aside", session.id, None, head, body) or 0
    session.write("set-aside", {"call": call, "item": id, "count": count}, {"paths": [*paths], "reason": reason})
    return summary.model_copy(update={"id": id})


def nameable(path: str) -> str:
    """A name that is not text cannot be stored, so the folder around it takes its label."""
    while path.encode(errors="replace").decode() != path:
        path = os.path.dirname(path)
    return path
