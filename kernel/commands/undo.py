"""Takes back what a session and its delegates wrote. What has changed since is kept."""

import contextlib
import time
from collections.abc import Awaitable, Callable

import trio

from lockgate.capabilities.commands import Undo
from lockgate.capabilities.events import Undone
from lockgate.capabilities.handles import HandleRefused
from lockgate.kernel import parts
from lockgate.kernel.brokers import calendars, memory
from lockgate.kernel.calls.owners import owners_call
from lockgate.kernel.calls.permits import OwnersCall
from lockgate.kernel.calls.reach import file_label
from lockgate.kernel.commands import mail
from lockgate.kernel.commands.putting_back import Recorded, owners_grant, report, take_back
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse
from lockgate.kernel.front import Front
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.programs.changes import Record
from lockgate.kernel.programs.copies import copies_of
from lockgate.kernel.sessions import Session, new_id
from lockgate.kernel.store.file_labels import Left
from lockgate.kernel.store.undo import Change
from lockgate.workers.keeper.rewinding import CHANGED_SINCE
from lockgate.workers.keeper.tree import PIECE, Entry
from lockgate.workers.keeper.versions import ANY_MODE, WHOLE, Differences

MAX_ROUNDS = 100

_BROKERS: dict[str, Callable[[OwnersCall, Change, bytes | None, bool], Awaitable[str | None]]] = {
    "mail": mail.put_back,
    "calendar": calendars.put_back,
    "memory": memory.put_back,
}


async def undo(kernel: Kernel, front: Front, command: Undo) -> None:
    await parts.recover_programs(kernel)
    name = command.session or kernel.store.undo.latest_session()
    if name is None:
        return
    outcomes: dict[str, Undone] = {}
    with contextlib.ExitStack() as stack:
        id = kernel.store.find_session(name)
        sessions = {
            writer: stack.enter_context(kernel.sessions.use(writer)) for writer in kernel.store.undo.writers(id)
        }
        async with kernel.one_write:
            files: dict[str, Undone] = {}
            # Each round of a forced undo goes back to one more version of the person's, and the next sets that aside.
            for _ in range(MAX_ROUNDS):
                changes = [
                    (*row, one) for one in sessions.values() for row in kernel.store.undo.changes(one.id, one.vault)
                ]
                changes.sort(key=lambda found: -found[0])
                undone = await _undo_files(kernel, sessions[id], changes, force=command.force)
                files |= {one.path: one for one in undone}
                if not command.force or not any(one.reason == CHANGED_SINCE for one in undone):
                    break
            for row, change, session in changes:
                later = outcomes.get(change.path)
                if change.kind in _BROKERS and (later is None or later.outcome != "kept"):
                    with trio.CancelScope(shield=True):
                        outcomes[change.path] = await _undo_one(
                            kernel, front, session, row, change, force=command.force
                        )
    await report(front, [*files.values(), *outcomes.values()])


async def _undo_files(
    kernel: Kernel, owner: Session, changes: list[tuple[int, Change, Session]], *, force: bool
) -> list[Undone]:
    grant, store, recorded = owners_grant(kernel), kernel.store.undo, []
    for id, change, session in changes:
        if change.kind == "program":
            record = Record.decode(store.before(id, session.vault) or b"{}")
            recorded.append(Recorded(id, session, record, change.label or session.label))
        elif change.kind == "file":
            record = await _written(kernel, grant, session, change, store.before(id, session.vault))
            recorded.append(Recorded(id, session, record, session.label, change.folders))
    whole = {id for id, change, _ in changes if change.kind == "file"}

    def finish(one: Recorded, standing: set[str]) -> None:
        if not standing.difference(one.incidental):
            store.remove(one.id)
        elif one.id not in whole and len(standing) < len(one.record.differences):
            store.replace(one.id, one.session.vault, one.record.only(standing).encode())

    if not recorded:
        return []
    return await take_back(kernel, owner, recorded, finish, act="undo", reason="you asked for an undo", force=force)


async def _written(kernel: Kernel, grant: Grant, session: Session, change: Change, before: bytes | None) -> Record:
    """A file tool's write, as if a program had made it."""

    def keep(data: bytes) -> Entry:
        with copies_of(kernel.state_path, session.id, session.vault) as copies:
            content = " ".join(copies.store(data[start : start + PIECE]) for start in range(0, len(data), PIECE))
        return Entry("file", ANY_MODE, len(data), time.time_ns(), 0, 0, content)

    old = None if before is None else await trio.to_thread.run_sync(keep, before)
    differences: Differences = dict.fromkeys(change.folders, (None, Entry("folder", ANY_MODE, 0, 0, 0, 0)))
    differences[change.path] = old, Entry("file", ANY_MODE, 0, 0, 0, 0, WHOLE + change.after)
    if change.label is None:
        return Record(differences, None)
    # It recorded the label that a reader got. Below the policy's, that was the owner's word.
    join, declared = grant.policy.levels.join, file_label(grant, change.path, None)
    lowered = join(change.label, declared) != change.label
    if not lowered and join(declared, change.label) == declared:
        return Record(differences, {})
    return Record(differences, {change.path: Left(change.label, declared.level if lowered else None)})


async def _undo_one(kernel: Kernel, front: Front, session: Session, id: int, change: Change, *, force: bool) -> Undone:
    before, call = session.store.undo.before(id, session.vault), new_id()
    done = Undone(session=session.id, path=change.path, outcome="removed" if before is None else "restored")
    with session.change():
        session.write("undo", {"call": call}, {"path": change.path})
        session.begin(call)
    try:
        with owners_call(kernel, front) as owners:
            reason = await _BROKERS[change.kind](owners, change, before, force)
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
