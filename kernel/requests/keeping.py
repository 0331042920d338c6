"""Keeps a changed event or note before an undo replaces it. `lockgate restore` gives it back as a file."""

import os.path
import time

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs import copies
from lockgate.kernel.programs.changes import Item, keep_item
from lockgate.kernel.store.undo import Change
from lockgate.kernel.telling import tell_later

PIECE = 1024 * 1024


async def keep_replaced(kernel: Kernel, change: Change, data: bytes, suffix: str, label: Label) -> None:
    """`data` is what the undo of `change` is about to replace. The person is told when the undo ends."""
    writer, call = _undoing(kernel, change)
    with kernel.sessions.use(writer) as session:

        def store() -> str:
            with copies.serving(kernel.state_path, {writer: session.vault}) as table:
                return " ".join(str(table["store"](writer, data[at : at + PIECE])) for at in range(0, len(data), PIECE))

        # Two of the keeper's entries: this version, and one that matches nothing.
        pair = (
            ("file", 0o600, len(data), time.time_ns(), 0, 0, await trio.to_thread.run_sync(store)),
            ("other", *[0] * 5),
        )
        path, label = (
            os.path.join(session.record.folder, f"{change.kind}-{call}{suffix}"),
            kernel.table.levels.join(session.label, label),
        )
        reason = f"undo replaces {change.path}, which someone had changed since, and this file holds that version"
        with session.change():
            _, item = keep_item(
                session, call, Item({path: pair}, ([path], 1), reason), {path: StoredLabel(label)}, label
            )
    tell_later(kernel, [], item)


def _undoing(kernel: Kernel, change: Change) -> tuple[str, str]:
    """The session that made the change, and the call that is undoing it, whose intent is already recorded."""
    store = kernel.store
    for session, call in store.database.all("SELECT session, call FROM intents"):
        if (vault := store.vault(session)) and any(one == change for _, one in store.undo.changes(session, vault)):
            return session, call
    raise Failure("there is no session to keep the later version under")
