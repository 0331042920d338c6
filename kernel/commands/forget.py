"""Forgetting a session destroys its key, and with it all of its content. The chain still verifies."""

import contextlib
import datetime
import sqlite3

import trio

from lockgate.capabilities.control import Forget, Prune, Reported
from lockgate.capabilities.failures import Failure
from lockgate.kernel.commands.prune import prune
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.programs.copies import drop_unused
from lockgate.kernel.programs.watch import recover as recover_programs
from lockgate.kernel.store.keys import destroy_key

SECONDS_TO_FIRST_PRUNE, SECONDS_BETWEEN_SWEEPS = 5, 3_600


async def forget(kernel: Kernel, front: Front, command: Forget) -> None:
    await kernel.backgrounds.stop(session := kernel.store.find_session(command.session))
    await recover_programs(kernel)
    for id in (forgotten := _forget(kernel, session, "asked")):
        await kernel.servers.stop(id)
    await front.emit(Reported(parts=tuple(forgotten)))


async def retain(kernel: Kernel) -> None:
    """Prune and forget what is older than the policy keeps, for as long as this kernel runs."""
    await trio.sleep(SECONDS_TO_FIRST_PRUNE)  # so that no start is slowed
    while True:
        # A state folder that is busy or full now must not end the sessions that are running.
        with contextlib.suppress(Failure, OSError, sqlite3.Error):
            if kernel.table.prune_after:
                await kernel.policies.current()
                await prune(kernel, None, Prune(unused_for=kernel.table.prune_after))
        await trio.sleep(SECONDS_BETWEEN_SWEEPS)
        with contextlib.suppress(Failure, OSError, sqlite3.Error):
            await kernel.policies.current()
            await recover_programs(kernel)
            sweep(kernel)


def sweep(kernel: Kernel) -> None:
    drop_unused(kernel.store)
    if (days := kernel.table.keep_days) is None:
        return
    oldest = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=days)
    # What is set aside may be the person's own work, so it gets the full time from when it was set aside.
    query = """
        WITH RECURSIVE keeping (id) AS (
            SELECT session FROM blobs WHERE kind = 'set-aside' AND EXISTS (
                SELECT 1 FROM ledger WHERE ledger.session = blobs.session AND kind = 'set-aside' AND time >= ?1
            )
            UNION SELECT parent FROM sessions, keeping WHERE sessions.id = keeping.id AND parent IS NOT NULL
        )
        SELECT id FROM sessions WHERE forgotten = 0 AND updated < ?1 AND id NOT IN keeping
    """
    for (id,) in kernel.store.database.all(query, oldest.isoformat(timespec="milliseconds")):
        # One that is in use is left for the next sweep.
        with contextlib.suppress(Failure):
            _forget(kernel, id, "retention")


def _forget(kernel: Kernel, id: str, why: str) -> list[str]:
    """The sessions that it delegated to go too, since they began as copies of it."""
    store, database = kernel.store, kernel.store.database
    children = [child for (child,) in database.all("SELECT id FROM sessions WHERE parent = ? AND forgotten = 0", id)]
    with kernel.sessions.exclusive(id):
        forgotten = [one for child in children for one in _forget(kernel, child, why)]
        # The key goes first: a crash after this leaves rows that nobody can read, and the next try tidies them.
        destroy_key(store.key_path(id))
        kernel.gates.stop(id)
        with database.transaction():
            if database.execute("UPDATE sessions SET forgotten = 1 WHERE id = ? AND forgotten = 0", id).rowcount:
                store.ledger.append(id, "forget", {"why": why})
                store.ledger.checkpoint()
            for table in ("blobs", "intents"):
                database.execute(f"DELETE FROM {table} WHERE session = ?", id)
    drop_unused(store)
    return [*forgotten, id]
