"""Keeps a changed event or note before an undo replaces it. `lockgate restore` gives it back as a file."""

import os.path
import time

import trio

from lockgate.capabilities.labels import Label
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure
from lockgate.kernel.programs.changes import set_aside
from lockgate.kernel.programs.copies import copies_of
from lockgate.kernel.store.undo import Change
from lockgate.workers.keeper.tree import PIECE, Entry


async def keep_replaced(kernel: Kernel, change: Change, data: bytes, suffix: str, label: Label) -> None:
    """`data` is what the undo of `change` is about to replace. The person is told when the undo ends."""
    writer, call = _undoing(kernel, change)
    with kernel.sessions.use(writer) as session:

        def store() -> str:
            with copies_of(kernel.state_path, session.id, session.vault) as copies:
                return " ".join(copies.store(data[start : start + PIECE]) for start in range(0, len(data), PIECE))

        entry = Entry("file", 0o600, len(data), time.time_ns(), 0, 0, await trio.to_thread.run_sync(store))
        path = os.path.join(session.record.folder, f"{change.kind}-{call}{suffix}")
        reason = f"undo replaces {change.path}, which someone had changed since, and this file holds that version"
        with session.change():
            item = set_aside(session, call, reason, {path: entry}, kernel.policy.levels.join(session.label, label))
    kernel.recovered.append(item)


def _undoing(kernel: Kernel, change: Change) -> tuple[str, str]:
    """The session that made the change, and the call that is undoing it, whose intent is already recorded."""
    store = kernel.store
    for session, call in store.database.all("SELECT session, call FROM intents"):
        if (vault := store.vault(session)) and any(one == change for _, one in store.undo.changes(session, vault)):
            return session, call
    raise Failure("there is no session to keep the later version under")
