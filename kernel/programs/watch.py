"""Watches a program's folders for the length of one call.

Before the block, the folders are marked with the session's label. During it, the program's warden guards and journals
each change. After it, whatever ended it, each changed file is labelled, undo is stored, and the person is told what was
set aside. If the kernel dies, `recover` does that later. None of this changes a file of the person's.
"""

import contextlib
import fcntl
import functools
import glob
import json
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from lockgate.capabilities.control import Notice, SetAside
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.programs import Extent
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.call import Call
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs import copies
from lockgate.kernel.programs.changes import Differences, Item, Record, keep_item, nameable
from lockgate.kernel.programs.extent import GrantedExtent
from lockgate.kernel.programs.keepers import checked
from lockgate.kernel.programs.looking import EDITED, Watch, look, present
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.file_labels import Mark
from lockgate.kernel.store.undo import Change
from lockgate.sandbox.peers import Peer

POLL_SECONDS = 0.1
_CANNOT_START = "it was not run, since its folders cannot be watched"
_CANNOT_END = "it ran, but its changes could not be recorded, so all in its folders keeps this session's label"


@dataclass
class _Outcome:
    """A journal, as its keeper read it."""

    parts: list[tuple[Differences, list[str]]] = field(default_factory=list)
    """Oldest first: a record for undo, and the paths that take the call's label once it is stored."""
    set_aside: Item | None = None
    put_back: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """A NUL stands for the number of the item."""
    edited: dict[str, str] = field(default_factory=dict)


async def measured(context: Context, extent: Extent) -> Extent:
    """What a call is decided on. It then runs with no undo if a folder is too large to copy."""
    assert isinstance(extent, GrantedExtent)
    kernel, session, grant, sizes = context.kernel, context.session, extent.grant, dict[str, int]()
    if roots := extent.writable:
        hidden = extent.contents(kernel.store.file_labels, session.label.level)[1]

        def measure(keeper: Peer, warden: Peer) -> dict[str, int]:
            return checked(dict[str, int], keeper.ask("sizes", roots, present(hidden)))

        with contextlib.suppress(OSError):  # the call is refused when it begins
            bounds = {"readable": extent.readable, "closed": [*hidden]}
            sizes = await kernel.keepers.of(session.id, grant.table.sandbox).work(grant.guards, bounds, measure)
    most = extent.confined.undo_mb
    context.beyond_undo = {root: most for root in roots if sizes.get(root, 0) > most * 1024 * 1024}
    return replace(extent, beyond_undo=tuple(context.beyond_undo.items()))


@contextlib.asynccontextmanager
async def watched(
    permit: Permit, call: Call, extent: GrantedExtent, seconds: float, read_only: tuple[str, ...] = ()
) -> AsyncIterator[Watch]:
    """Raises `Refuse` if the folders cannot be watched. `read_only` are those that this call may not change."""
    kernel, session, roots = call.context.kernel, call.context.session, extent.writable
    path, watch, start = _journal(kernel, session, call.id), None, 0
    for label in (permit.bounds.label, *extent.network_labels):
        call.has_read(label)
    # Made before the marks, so that marks with no journal mean that it was lost. Locked while we or the warden have it.
    with _failing(_CANNOT_START):
        journal = open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "rb+", buffering=0)  # noqa: SIM115
    with journal:
        try:
            with _failing(_CANNOT_START):
                fcntl.flock(journal, fcntl.LOCK_EX)
                watch = await look(kernel, session, extent, labelled := await _claim(call, extent, seconds))
                copied = call.context.beyond_undo.keys().isdisjoint(roots)
                terms = watch.terms | {"copies": copied, "read_only": read_only}
                if (start := journal.write(line := json.dumps(terms).encode() + b"\n")) < len(line):
                    raise Refuse("failed", f"{_CANNOT_START}: the disk is full")
            watch.journal = journal.fileno()
            yield watch
        finally:
            call.read_own_writing, outcome = True, _Outcome()
            call.has_read(label_of(kernel, call.id))
            with trio.CancelScope(shield=True):
                if watch is not None and os.fstat(journal.fileno()).st_size > start:
                    order = "read_journal", session.id, path, roots, watch.in_history, extent.grant.folder
                    outcome = await _read(kernel, session, roots, path, order, closed=[*labelled])
                label, item = _store(kernel, session, call.id, outcome)
                for file in (path, wanted_file(kernel, call.id, session.id)):
                    Path(file).unlink(missing_ok=True)
            call.has_read(label)
            if watch is not None:
                watch.notes += [note.replace("\0", str(item and item.id)) for note in outcome.notes]
            if item is not None:
                await call.context.tell_set_aside(item)


def label_of(kernel: Kernel, call: str) -> Label:
    """Of all that a watched call could have read in its folders so far."""
    table = kernel.table
    labels = (sourced(table, "a program's folders", one) for one in kernel.store.file_labels.marked(call))
    return functools.reduce(table.levels.join, labels, Label(level=table.levels.lowest))


def wanted_file(kernel: Kernel, call: str, session: str) -> str:
    """It is made, by any kernel, to ask a background command to stand still and give up its folders."""
    return copies.file_of(kernel.state_path, session, f"{call}.wanted")


async def recover(kernel: Kernel) -> None:
    """Settle the calls that a dead kernel or keeper left marked. One that cannot be settled stays marked."""
    marks = kernel.store.file_labels.marks()
    for id, call in dict.fromkeys((mark.session, mark.call) for mark in marks):
        roots = [mark.path for mark in marks if mark.call == call and mark.write]
        with contextlib.suppress(Failure, Refuse), kernel.sessions.use(id) as session:
            async with kernel.one_write:
                running = kernel.store.database.one("SELECT 1 FROM intents WHERE session = ? AND call = ?", id, call)
                if not running and kernel.store.file_labels.marked(call):
                    await _recover_call(kernel, session, call, roots)


async def _recover_call(kernel: Kernel, session: Session, call: str, roots: list[str]) -> None:
    """After a power cut a journal may lack its end. Then all that changed since the call was decided counts."""
    path = next(glob.iglob(glob.escape(copies.file_of(kernel.state_path, session.id, call)) + ".*.journal"), None)
    query = "SELECT time FROM ledger WHERE session = ? AND json_extract(facts, '$.call') = ? ORDER BY seq LIMIT 1"
    decided = kernel.store.database.one(query, session.id, call)
    order = "recover", session.id, path, roots, path == _journal(kernel, session, call), decided and decided[0]
    outcome = await _read(kernel, session, roots, path, order, waits=True)
    with session.change():
        _, item = _store(kernel, session, call, outcome)
        for text in outcome.notes:
            session.write("recovery", {"call": call}, {"text": text})
    kernel.recovered += [*(Notice(text=text) for text in outcome.notes), *([item] if item else [])]
    if path is not None:
        Path(path).unlink(missing_ok=True)


async def _claim(call: Call, extent: GrantedExtent, seconds: float) -> dict[str, str]:
    """One program or group at a time writes a folder, so nothing moves between a warden's check and its change.

    Gives what must be hidden for the marks' label to hold.
    """
    kernel, session, labels = call.context.kernel, call.context.session, call.context.kernel.store.file_labels
    paths = dict.fromkeys(extent.readable, False) | dict.fromkeys(extent.writable, True)
    marks = [Mark(session.id, call.id, path, write) for path, write in paths.items()]
    beside = extent.group.calls if extent.group else ()
    with trio.move_on_after(seconds):
        while True:
            await recover(kernel)
            with kernel.store.database.transaction(durable=False):  # `look` takes it to disk, with the intent
                writing = [mark for mark in labels.marks() if mark.write and mark.call not in beside]
                if not (others := [one for one in writing if any(map(one.overlaps, extent.writable))]):
                    label, hidden = extent.contents(labels, session.label.level)
                    call.has_read(label)
                    labels.mark(marks, extent.grant.table.levels.join(session.label, call.read_so_far))
                    return hidden
            for other in others:
                Path(wanted_file(kernel, other.call, other.session)).touch(0o600)
            await trio.sleep(POLL_SECONDS)
    raise Refuse("failed", "another program is still writing in that folder")


async def _read(
    kernel: Kernel,
    session: Session,
    roots: Sequence[str],
    journal: str | None,
    order: tuple[object, ...],
    closed: Sequence[str] = (),
    waits: bool = False,
) -> _Outcome:
    """A later undo may write each path that is recorded, so one outside the roots is a fault."""

    def read(keeper: Peer, warden: Peer) -> _Outcome:
        if waits and journal is not None:
            warden.ask("await_journal", journal)
        with copies.serving(kernel.state_path, {session.id: session.vault}) as table:
            outcome = checked(_Outcome, keeper.ask(str(order[0]), *order[1:], table=table))
        paths = [*(path for part in outcome.parts for some in part for path in some), *outcome.edited]
        for path in (*paths, *(outcome.set_aside.differences if outcome.set_aside else ())):
            if os.path.normpath(path) != path or not any(beneath(path, root) for root in roots):
                raise ValueError(path)
        return outcome

    table, bounds = kernel.table, {"readable": roots, "journal": journal, "closed": closed}
    with _failing(_CANNOT_END):
        return await kernel.keepers.of(session.id, table.sandbox).work(table.guards, bounds, read)


def _store(kernel: Kernel, session: Session, call: str, outcome: _Outcome) -> tuple[Label, SetAside | None]:
    """The marks go in the same transaction as the labels come. Gives their label, and what was set aside."""
    store, labels, item = kernel.store, kernel.store.file_labels, None
    # The journal is about to go. Where it held nothing, the outcome that is recorded next takes this to disk.
    with session.change(durable=outcome != _Outcome()):
        label = label_of(kernel, call)
        for part, written in outcome.parts:
            if part:
                had = {
                    path: left for path, (old, _) in part.items() if old and (left := labels.settled(nameable(path)))
                }
                change = Change(kind="program", path=nameable(os.path.commonpath(list(part))), after=call, label=label)
                store.undo.keep(session.id, change, Record(part, had).encode())
            labels.add_all(map(nameable, written), label, kernel.table.levels.join)
        if (aside := outcome.set_aside) is not None:
            item = keep_item(session, call, aside, dict.fromkeys(aside.differences, StoredLabel(label)), label)
        if outcome.put_back:
            session.write(
                "put-back", {"call": call, "count": len(outcome.put_back)}, {"paths": [*outcome.put_back[:100]]}
            )
        for path, stamp in outcome.edited.items():
            if nameable(path) == path:
                store.blobs.put(EDITED, None, path, stamp.encode(), replace=True)
        labels.unmark(call)
    return label, item


def _journal(kernel: Kernel, session: Session, call: str) -> str:
    with _failing(_CANNOT_START):
        return copies.file_of(kernel.state_path, session.id, f"{call}.{_boot()}.journal")


@functools.cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@contextlib.contextmanager
def _failing(meaning: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refuse("failed", f"{meaning}: {error.strerror}") from None
