"""Takes back what a session and its delegates wrote. What has changed since is kept."""

import contextlib
from collections.abc import Awaitable, Callable

import trio

from lockgate.capabilities.control import Undo, Undone
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.handles import HandleRefused
from lockgate.capabilities.labels import StoredLabel
from lockgate.capabilities.reach import file_label
from lockgate.capabilities.stored.record import new_id
from lockgate.kernel.commands.putting_back import Recorded, TakingBack
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.owners import owners_call
from lockgate.kernel.programs.changes import Record
from lockgate.kernel.programs.watch import recover
from lockgate.kernel.requests import calendars, imap, memory
from lockgate.kernel.requests.undoing import Undoing
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.undo import Change

MAX_ROUNDS = 100
PRUNED = "this session's undo copies were pruned, so what it had changed by then cannot be taken back"

_ACCOUNTS: dict[str, Callable[[Undoing], Awaitable[str | None]]] = {
    "mail": imap.put_back,
    "calendar": calendars.put_back,
    "memory": memory.put_back,
}
"""Each undoes one change, and gives the reason if it did not."""


async def undo(kernel: Kernel, front: Front, command: Undo) -> None:
    await recover(kernel)
    name = command.session or kernel.store.undo.latest_session()
    if name is None:
        return
    outcomes: dict[str, Undone] = {}
    with contextlib.ExitStack() as stack:
        id = kernel.store.find_session(name)
        sessions = {
            writer: stack.enter_context(kernel.sessions.use(writer)) for writer in kernel.store.undo.writers(id)
        }
        files = stack.enter_context(contextlib.closing(TakingBack(kernel)))
        async with kernel.one_write:
            # Each round of a forced undo goes back to one more version of the person's, and the next sets that aside.
            for _ in range(MAX_ROUNDS):
                changes = [(*row, one) for one in sessions.values() for row in kernel.store.undo.changes(one.id)]
                changes = sorted((one for one in changes if one[1].row >= command.after), key=lambda one: -one[0])
                if not await _undo_files(files, sessions[id], changes, command, front) or not command.force:
                    break
            for row, change, session in changes:
                later = outcomes.get(change.path)
                if change.kind == "pruned":
                    outcomes[""] = Undone(session=id, path=sessions[id].record.folder, outcome="kept", reason=PRUNED)
                if change.kind in _ACCOUNTS and not command.show and (later is None or later.outcome != "kept"):
                    with trio.CancelScope(shield=True):
                        outcomes[change.path] = await _undo_one(
                            kernel, front, session, row, change, force=command.force
                        )
        await files.report(front)
    for done in outcomes.values():
        await front.emit(done)


async def _undo_files(
    files: TakingBack, owner: Session, changes: list[tuple[int, Change, Session]], command: Undo, front: Front
) -> bool:
    store, recorded = owner.store.undo, []
    for id, change, session in changes:
        if change.kind == "program":
            record = Record.decode(store.before(id) or b"{}")
            recorded.append(Recorded(id, session, record, change.label or session.label))
        elif change.kind == "file":
            record = Record(dict.fromkeys((*change.folders, change.path), (None, None)), _had(files.grant, change))
            recorded.append(Recorded(id, session, record, session.label, change))

    def finish(one: Recorded, standing: set[str]) -> None:
        if not standing.difference(one.written.folders if one.written else ()):
            store.remove(one.id)
        elif one.written is None and len(standing) < len(one.record.differences):
            store.replace(one.id, one.record.only(standing).encode())

    if command.show:
        await files.compare(owner, recorded, front)
        return False
    return bool(recorded) and await files.round(owner, recorded, finish, "undo", "you asked for an undo", command.force)


def _had(grant: Grant, change: Change) -> dict[str, StoredLabel] | None:
    """The stored label of what a file tool replaced."""
    if change.label is None:
        return None
    # It recorded the label that a reader got. Below the policy's, that was the owner's word.
    join, declared = grant.table.levels.join, file_label(grant, change.path, None)
    lowered = join(change.label, declared) != change.label
    if not lowered and join(declared, change.label) == declared:
        return {}
    return {change.path: StoredLabel(change.label, declared.level if lowered else None)}


async def _undo_one(kernel: Kernel, front: Front, session: Session, id: int, change: Change, *, force: bool) -> Undone:
    before, call = session.store.undo.before(id), new_id()
    done = Undone(session=session.id, path=change.path, outcome="removed" if before is None else "restored")
    with session.change():
        session.write("undo", {"call": call}, {"path": change.path})
        session.begin(call)
    try:
        with owners_call(kernel, front) as owners:
            reason = await _ACCOUNTS[change.kind](Undoing(owners, session, call, change, before, force))
    except (Failure, HandleRefused, Refuse) as error:
        reason = kernel.secrets.strike(str(error))
    except OSError as error:
        reason = str(error.strerror)
    if reason is not None:
        done = done.model_copy(update={"outcome": "kept", "reason": reason})
    with session.change():
        session.finish(call, done.outcome, reason=reason)
        if reason is None:
            session.store.undo.remove(id)
    return done
