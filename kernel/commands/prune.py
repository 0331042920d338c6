"""Pruning drops the undo copies or the transcript of a session that is no longer used, and gives the space back.

The session's key, label, ledger rows and set-aside items stay. A session is pruned together with its delegates.
"""

import contextlib
import datetime
import fcntl
import os
import time
from collections.abc import Iterator

import trio

from lockgate.capabilities.control import Prunable, Prune, Pruned
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.programs import copies
from lockgate.kernel.sessions import Busy
from lockgate.kernel.store.database import private_opener
from lockgate.kernel.store.folder import Store

_LAST_ROW = """
    SELECT time, kind FROM ledger WHERE session = ? AND (kind != 'prune' OR json_extract(facts, '$.what') = ?)
    ORDER BY seq DESC LIMIT 1
"""
_UNFINISHED = """
    SELECT 1 FROM intents WHERE session = ?1 UNION SELECT 1 FROM marks WHERE session = ?1
    UNION SELECT 1 FROM blobs WHERE session = ?1 AND kind = 'held'
"""


async def prune(kernel: Kernel, front: Front | None, command: Prune) -> None:
    """With no front end, it is the policy that asks."""
    store = kernel.store
    roots = store.database.all("SELECT id FROM sessions WHERE parent IS NULL AND NOT forgotten ORDER BY updated")
    for what, seconds in command.unused_for.items():
        for (root,) in roots:
            await trio.lowlevel.checkpoint()
            if not (sizes := _due(store, family := _family(store, root), what, seconds)):
                continue
            found = Pruned(session=root, what=what, size=sum(sizes.values()))
            try:
                with contextlib.nullcontext() if command.show else _unused(kernel, family):
                    for id in () if command.show else _due(store, family, what, seconds):
                        _drop(store, id, what, "retention" if front is None else "asked")
            except Busy:
                found = found.model_copy(update={"in_use": True})
            if front is not None:
                await front.emit(found)
    if not command.show:
        store.ledger.checkpoint()
        store.database.shrink(may_rebuild=front is not None and not store.database.one("SELECT 1 FROM intents"))


def _family(store: Store, id: str) -> list[str]:
    children = store.database.all("SELECT id FROM sessions WHERE parent = ? AND NOT forgotten", id)
    return [id, *(one for (child,) in children for one in _family(store, child))]


def _due(store: Store, family: list[str], what: Prunable, seconds: float) -> dict[str, int]:
    """The bytes that each session holds, if none of them has been used for that long."""
    sizes, query = {}, "SELECT total(length(body)) FROM blobs WHERE session = ? AND kind = ?"
    for id in family:
        if (last := store.database.one(_LAST_ROW, id, what)) and last[1] != "prune":
            if time.time() - datetime.datetime.fromisoformat(last[0]).timestamp() < seconds:
                return {}
            path = copies.file_of(store.folder, id, what)
            sizes[id] = int(store.database.one(query, id, what)[0]) + (os.path.exists(path) and os.path.getsize(path))
    return {id: size for id, size in sizes.items() if size}


@contextlib.contextmanager
def _unused(kernel: Kernel, family: list[str]) -> Iterator[None]:
    """A front end that keeps a session open between commands holds a lock on one byte of `open.lock`."""
    with contextlib.ExitStack() as held, open(f"{kernel.state_path}/open.lock", "ab", opener=private_opener) as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(family[0], 16))
        except BlockingIOError:
            raise Busy from None
        for id in family:
            held.enter_context(kernel.sessions.exclusive(id))
            if kernel.store.database.one(_UNFINISHED, id):
                raise Busy
        yield


def _drop(store: Store, id: str, what: Prunable, why: str) -> None:
    """The row comes last, so that the next prune finishes one that was cut short."""
    if what == "undo":
        copies.keep_only_items(store, id)
    with store.database.transaction():
        if what == "undo":
            store.undo.prune(id)
        else:
            store.database.execute("DELETE FROM blobs WHERE session = ? AND kind IN ('transcript', 'exchange')", id)
        store.ledger.append(id, "prune", {"what": what, "why": why})
