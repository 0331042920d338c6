"""The undo of one change to a mailbox, a calendar or memory."""

import os.path
import time
from dataclasses import dataclass

import trio

from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.kernel.owners import OwnersCall
from lockgate.kernel.programs import copies
from lockgate.kernel.programs.changes import Item, keep_item
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.undo import Change

PIECE = 1024 * 1024


@dataclass(frozen=True)
class Undoing:
    call: OwnersCall
    writer: Session
    intent: str
    change: Change
    before: bytes | None
    force: bool

    async def set_aside(self, data: bytes, suffix: str, label: Label) -> None:
        """Keep the version that is about to be replaced. `lockgate restore` gives it back as a file."""
        kernel, writer = self.call.context.kernel, self.writer

        def store() -> str:
            with copies.serving(kernel.state_path, {writer.id: writer.vault}) as table:
                pieces = (data[at : at + PIECE] for at in range(0, len(data), PIECE))
                return " ".join(str(table["store"](writer.id, piece)) for piece in pieces)

        # Two of the keeper's entries: this version, and one that matches nothing.
        version = "file", 0o600, len(data), time.time_ns(), 0, 0, await trio.to_thread.run_sync(store)
        path = os.path.join(writer.record.folder, f"{self.change.kind}-{self.intent}{suffix}")
        reason = f"undo replaces {self.change.path}, which someone had changed since, and this file holds that version"
        item = Item({path: (version, ("other", *[0] * 5))}, ([path], 1), reason)
        label = kernel.table.levels.join(writer.label, label)
        with writer.change():
            event = keep_item(writer, self.intent, item, {path: StoredLabel(label)}, label)
        kernel.recovered.append(event)
