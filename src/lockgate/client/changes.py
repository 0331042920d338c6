"""What a session has changed, where its last turn began, and whether a prompt's file is still as it was."""

import contextlib
import os

from lockgate.capabilities import commands
from lockgate.capabilities.diffs import Compared, FileChange, file_change
from lockgate.capabilities.events import Ask, LedgerPage, Reported, SessionInfo, Undone
from lockgate.capabilities.values import Value
from lockgate.client.connection import Connection, LockgateError, build, decoded, first_part, for_reader

_ROWS_AT_ONCE = 200


async def changes(connection: Connection, session: str, after: int) -> list[FileChange]:
    found = await connection.collect(build(commands.Undo, session=session, after=after, show=True), Value)
    reports, pruned = [one for one in found if isinstance(one, Reported)], any(isinstance(one, Undone) for one in found)
    if pruned and not reports:
        raise LockgateError("this session's undo copies were pruned, so there is nothing to compare its files with")
    return [_change(decoded(first_part(report), Compared)) for report in reports]


def _change(file: Compared) -> FileChange:
    if file.before is None or file.after is None:
        return FileChange(path=file.path, effect=file.effect)
    return file_change(file.path, file.effect, file.before, file.after)


async def last_turn(connection: Connection, session: str) -> int:
    """The ledger's row for the person's latest message, or 0. A run that only carries on has none."""
    before = None
    while True:
        command = build(commands.ReadLedger, session=session, last=_ROWS_AT_ONCE, before=before, detail=True)
        entries = [one for page in await connection.collect(for_reader(command), LedgerPage) for one in page.entries]
        for entry in reversed(entries):
            if entry.row.kind == "run" and (entry.detail is None or entry.detail.get("task")):
                return entry.row.seq
        if len(entries) < _ROWS_AT_ONCE:
            return 0
        before = entries[0].row.seq


async def tell_agent_of_undo(connection: Connection, writer: str, *, last_turn: bool) -> None:
    """That of the task which `writer` is part of. An undo works under a broken policy too, where this cannot."""
    with contextlib.suppress(LockgateError):
        info = await connection.one(for_reader(commands.ListSessions(limit=1, session=writer)), SessionInfo)
        if info.parent is not None:
            await tell_agent_of_undo(connection, info.parent, last_turn=last_turn)
        elif info.task and info.actor not in ("exec", "gateway"):
            await connection.collect(commands.NoteUndo(session=info.session, last_turn=last_turn), Value)


def as_of_now(ask: Ask) -> Ask:
    """With `changed_since` set if its file has been written, made or removed since the prompt was."""
    if ask.change is None:
        return ask
    try:
        stamp = (status := os.lstat(ask.change.path)).st_ino, status.st_size, status.st_ctime_ns
    except OSError:
        stamp = None
    return ask.model_copy(update={"change": ask.change.model_copy(update={"changed_since": stamp != ask.change.stamp})})
