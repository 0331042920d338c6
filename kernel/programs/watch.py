"""Watches a program's folders for the length of one call.

    async with watched(call, extent, seconds) as watch:
        ...    # start the program with `watch.journal` (see `running`), and stop it before leaving
    watch.notes    # what its caller should be told

Before the block, the folders are marked with the session's label. During it, the program's warden guards and journals
each change. After it, whatever ended it, each changed file is labelled, undo is stored, and the person is told what was
set aside. If the kernel dies, `recover` does that later. None of this changes a file of the person's.
"""

import contextlib
import datetime
import functools
import os
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from typing import BinaryIO, TypeVar, TypeVarTuple

import trio

from lockgate.capabilities.events import SetAside
from lockgate.capabilities.labels import Label
from lockgate.capabilities.programs import Program
from lockgate.capabilities.reach import shown_path, sourced
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse
from lockgate.kernel.programs import changes, folders, hiding, history, journals, old_snapshots
from lockgate.kernel.programs.copies import copies_of, file_of
from lockgate.kernel.programs.extent import Extent, extent_of, outermost
from lockgate.kernel.programs.journals import Outcome
from lockgate.kernel.secrets import describe
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.file_labels import Mark
from lockgate.sandbox.programs.autorun import Autorun, hops
from lockgate.sandbox.programs.journal import Terms
from lockgate.workers.keeper.tree import Tree

POLL_SECONDS = 0.1
STARTING_SECONDS = 60
"""Allowed for looking at the folders and starting, on top of the program's own time."""
MEGABYTE = 1024 * 1024
MAX_NAMED = 12

_CANNOT_START = "it was not run, since its folders cannot be watched"
_CANNOT_END = "it ran, but its changes could not be recorded, so all in its folders keeps this session's label"
_RUNS_LATER = "other programs run or obey what is there, outside the sandbox"

Given = TypeVarTuple("Given")
Made = TypeVar("Made")


@dataclass
class Watch:
    session: str
    hidden: dict[str, str]
    """Each path that the program must not read, with words that complete "PATH ..."."""
    journal: int | None = None
    """None for a program that has no folder to write."""
    accepted: list[str] = field(default_factory=list)
    """What could not be hidden after all, and the policy accepts."""
    notes: list[str] = field(default_factory=list)
    """What the guard did, for the program's caller."""


@contextlib.asynccontextmanager
async def watched(call: Call, extent: Extent, seconds: float, read_only: tuple[str, ...] = ()) -> AsyncIterator[Watch]:
    """Raises `Refuse` if the folders cannot be watched. `read_only` are those that this call may not change."""
    kernel, session = call.context.kernel, call.context.session
    _keep_off_the_path(extent)
    with _new_journal(kernel, session, call.id) as journal:
        watch, start, in_history = Watch(session.id, {}, journal.fileno()), 0, list[str]()
        try:
            labelled = await _claim(call, extent, seconds)
            edited, included = kernel.store.edited_secrets.all(), kernel.store.included_paths.all()
            view = await _in_a_thread(_CANNOT_START, folders.look, extent, labelled, kernel.secrets, edited, included)
            kernel.store.included_paths.add(view.found.included - included)
            watch.hidden, in_history = view.hidden, view.in_history
            start = await _write_terms(call, extent, view, journal, read_only)
            yield watch
        finally:
            call.read_own_writing, outcome = True, Outcome()
            call.has_read(label_of(kernel, call.id))
            with trio.CancelScope(shield=True):
                if os.fstat(journal.fileno()).st_size > start:
                    reading = (kernel, session, journal.name, list(extent.writable))
                    outcome = await _in_a_thread(_CANNOT_END, _read, *reading)
                label, item = _store(kernel, session, call.id, outcome)
                differences = outcome.differences
                for path in in_history:
                    if (left := differences.get(path, (None, None))[1]) and changes.nameable(path) == path:
                        kernel.store.edited_secrets.put(path, repr(left.stamp))
                journals.discard(journal.name)
            call.has_read(label)
            watch.notes = _notes(outcome, item, extent.grant.folder)
            if item is not None:
                await call.context.tell_set_aside(item)


def label_of(kernel: Kernel, call: str) -> Label:
    """Of all that a watched call could have read in its folders so far."""
    policy = kernel.policy
    labels = (sourced(policy.table, "a program's folders", one) for one in kernel.store.file_labels.marked(call))
    return functools.reduce(policy.levels.join, labels, Label(level=policy.levels.lowest))


async def measure(context: Context, program: str) -> None:
    """Before a call is decided, so that the gate can ask about folders that are too large to copy."""
    if program not in (grant := context.last_grant()).uses:
        return
    extent = extent_of(program, grant.policy.document.programs[program], grant)
    most = extent.confined.undo_mb * MEGABYTE
    for root in extent.writable:
        # A folder that cannot be walked is refused when the call begins.
        with contextlib.suppress(OSError):
            hidden = extent.contents(context.kernel.store.file_labels, context.session.label.level).hidden
            if await trio.to_thread.run_sync(folders.size, extent, hidden, root) > most:
                context.beyond_undo[root] = extent.confined.undo_mb


async def recover(kernel: Kernel) -> None:
    """Settle the calls that a dead kernel left marked. One that cannot be settled stays marked."""
    marks = kernel.store.file_labels.marks()
    for id, call in dict.fromkeys((mark.session, mark.call) for mark in marks):
        roots = [mark.path for mark in marks if mark.call == call and mark.write]
        with contextlib.suppress(Failure, Refuse), kernel.sessions.use(id) as session:
            async with kernel.one_write:
                running = kernel.store.database.one("SELECT 1 FROM intents WHERE session = ? AND call = ?", id, call)
                if not running and kernel.store.file_labels.marked(call):
                    await _recover_call(kernel, session, call, roots)


async def _recover_call(kernel: Kernel, session: Session, call: str, roots: list[str]) -> None:
    path, whole = journals.find(kernel.state_path, session.id, call)
    outcome = Outcome()
    if path is not None:
        await _in_a_thread(_CANNOT_END, journals.await_warden, path)
        outcome = await _in_a_thread(_CANNOT_END, _read, kernel, session, path, roots)
    if not whole:
        entries = await _in_a_thread(_CANNOT_END, folders.everything, roots)
        outcome.written += journals.changed_since(entries.items(), _started(kernel, session, call))
        if path is None:
            outcome.parts = [await _in_a_thread(_CANNOT_END, _read_old, kernel, session, roots, entries)]
    with session.change():
        _, item = _store(kernel, session, call, outcome)
        told = [changes.note_recovery(session, call, _found(session, roots, outcome, whole=whole))] if roots else []
    kernel.recovered += [*told, *([item] if item else [])]
    if path is not None:
        journals.discard(path)


def _started(kernel: Kernel, session: Session, call: str) -> int:
    """A little before the call was decided, in nanoseconds."""
    query = "SELECT time FROM ledger WHERE session = ? AND json_extract(facts, '$.call') = ? ORDER BY seq LIMIT 1"
    found = kernel.store.database.one(query, session.id, call)
    return 0 if found is None else int(datetime.datetime.fromisoformat(found[0]).timestamp() - 1) * 10**9


def _found(session: Session, roots: list[str], outcome: Outcome, *, whole: bool) -> str:
    count = len({*outcome.differences, *outcome.written})
    cut_short = f"A command of session {session.id} was cut short in {', '.join(roots)}."
    undo = f" `lockgate undo {session.id}` takes back that session's changes." if outcome.differences else ""
    if not whole:
        doubted = f"{cut_short} Its record is incomplete, so the {count:,} paths changed since are taken for its work."
        autorun = [path for path in outcome.written if Autorun().role(path)][:MAX_NAMED]
        return doubted + (f" Other programs run these, so check them: {', '.join(autorun)}." if autorun else "") + undo
    changed = {0: "nothing", 1: "1 path"}.get(count, f"{count:,} paths")
    return f"{cut_short} It had changed {changed}, and your files are left as they are.{undo}"


def _new_journal(kernel: Kernel, session: Session, call: str) -> BinaryIO:
    """Before the marks, so that marks with no journal mean that it was lost."""
    try:
        return journals.create(kernel.state_path, session.id, call)
    except OSError as error:
        raise Refuse("failed", f"{_CANNOT_START}: {error.strerror}") from None


async def _write_terms(
    call: Call, extent: Extent, view: folders.View, journal: BinaryIO, read_only: tuple[str, ...]
) -> int:
    """Gives their length."""
    context, known = call.context, list[str]()
    try:
        if extent.writable:
            hidden = tuple(path for path, why in view.hidden.items() if not hiding.accepted(extent, path, why))
            reader = Program(argv=("git",), folder=extent.starting_folder, readable=extent.readable, hidden=hidden)
            known = await history.before_session(context.kernel, context.session, view.found, reader)
        undoable = context.beyond_undo.keys().isdisjoint(extent.writable)
        terms = Terms(undoable, view.found.autorun, view.found.present, known, read_only).encode()
        if journal.write(terms) < len(terms):
            raise Refuse("failed", f"{_CANNOT_START}: the disk is full")
    except OSError as error:
        raise Refuse("failed", f"{_CANNOT_START}: {error.strerror}") from None
    return len(terms)


async def _claim(call: Call, extent: Extent, seconds: float) -> dict[str, str]:
    """One program at a time writes a folder, so nothing moves between a warden's check and its change.

    Gives what must be hidden for the marks' label to hold.
    """
    context, labels = call.context, call.context.kernel.store.file_labels
    marks = [Mark(context.session.id, call.id, path, False) for path in extent.readable if path not in extent.writable]
    marks += [Mark(context.session.id, call.id, path, True) for path in extent.writable]
    with trio.move_on_after(seconds):
        while True:
            await recover(context.kernel)
            # After a crash, only marks for writing still matter.
            with context.kernel.store.database.transaction(durable=bool(extent.writable)):
                writing = [mark for mark in labels.marks() if mark.write]
                if not any(mark.write and other.overlaps(mark.path) for mark in marks for other in writing):
                    contents = extent.contents(labels, context.session.label.level)
                    for label in (contents.label, *(reach.label for reach in extent.network())):
                        call.has_read(label)
                    labels.mark(marks, context.join(context.session.label, call.read_so_far))
                    return contents.hidden
            await trio.sleep(POLL_SECONDS)
    raise Refuse("failed", "another program is still writing in that folder")


def _keep_off_the_path(extent: Extent) -> None:
    """A secret's command runs unconfined, and it and all that it starts are looked for on the PATH."""
    policy = extent.grant.policy
    fetched = next((secret for secret in policy.secrets() if secret.command), None)
    if fetched is None:
        return
    for place in os.get_exec_path():
        if any(beneath(hop, root) for hop in hops(os.path.join(policy.folder, place)) for root in extent.writable):
            risk = f"it could write {place or '.'}, which is on the PATH used to get {describe(fetched)}"
            raise Refuse("denied", f"{risk}; start Lockgate without that on its PATH, and give it in `env.PATH`")


def _read(kernel: Kernel, session: Session, journal: str, roots: list[str]) -> Outcome:
    with copies_of(kernel.state_path, session.id, session.vault) as copies:
        return journals.read(journal, copies, functools.partial(folders.everything, roots))


def _read_old(kernel: Kernel, session: Session, roots: list[str], now: Tree) -> changes.Differences:
    file, found = file_of(kernel.state_path, session.id, "baseline"), changes.Differences()
    with copies_of(kernel.state_path, session.id, session.vault) as copies:
        for root in roots:
            inside = {path: entry for path, entry in now.items() if beneath(path, root)}
            found |= old_snapshots.differences(file, session.vault, copies, root, inside)
    return found


def _store(kernel: Kernel, session: Session, call: str, outcome: Outcome) -> tuple[Label, SetAside | None]:
    """The marks go in the same transaction as the labels come. Gives their label."""
    labels, item = kernel.store.file_labels, None
    # The journal is about to go. Where it held nothing, the outcome that is recorded next takes this to disk.
    with session.change(durable=outcome != Outcome()):
        label = label_of(kernel, call)
        for part in outcome.parts:
            changes.keep_undo(session, call, part, label)
            if part is not outcome.parts[-1]:  # what a later part replaced may hold the program's work
                written = (path for path, (_, left) in part.items() if left and not left.is_folder)
                labels.add_all(map(changes.nameable, written), label, kernel.policy.levels.join)
        labels.add_all(map(changes.nameable, outcome.written), label, kernel.policy.levels.join)
        if outcome.set_aside:
            item = changes.set_aside(session, call, _RUNS_LATER, outcome.set_aside, label)
        if outcome.put_back:
            paths = [changes.printable(path) for path in outcome.put_back[:100]]
            session.write("put-back", {"call": call, "count": len(outcome.put_back)}, {"paths": [*paths]})
        labels.unmark(call)
    return label, item


def _notes(outcome: Outcome, item: SetAside | None, folder: str) -> list[str]:
    def named(paths: Iterable[str]) -> str:
        shown = [changes.printable(shown_path(path, folder))[:300] for path in outermost(list(paths))]
        return ", ".join(shown[:MAX_NAMED]) + (f" and {len(shown) - MAX_NAMED:,} more" if shown[MAX_NAMED:] else "")

    notes = []
    if item is not None:
        notes += [
            f"Set aside the change to {named(outcome.set_aside)}, because {_RUNS_LATER}. The person has been told that "
            f"`lockgate restore {item.id}` puts it in place. If git shows it as changed, leave that out of commits."
        ]
    if outcome.put_back:
        notes += [f"Put back {named(outcome.put_back)}, which only the person may remove, because {_RUNS_LATER}."]
    if outcome.not_put_back:
        notes += [f"Removed, and could not be put back; tell the person to check: {named(outcome.not_put_back)}"]
    return notes


async def _in_a_thread(meaning: str, work: Callable[[*Given], Made], *arguments: *Given) -> Made:
    try:
        return await trio.to_thread.run_sync(work, *arguments)
    except OSError as error:
        raise Refuse("failed", f"{meaning}: {error.strerror}") from None
