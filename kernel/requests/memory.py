"""Memory: blobs that keep their writer's label, and pass it on to whoever recalls them.

One whose label is not allowed here is passed over before the driver starts, so neither a search nor an attempt to
forget it can tell anything of it. The driver only chooses among the rest. The kernel hands over what it chose.
"""

import contextlib
import json
from collections.abc import Iterator, Sequence

from lockgate.capabilities import clock
from lockgate.capabilities.blobs import Blob
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.memory import MAX_NOTES, NOTE_PREFIX, AddNote, FindNotes, Recalled, RemoveNote
from lockgate.capabilities.policy import Table
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.replies import Done
from lockgate.capabilities.scopes import MemoryScope
from lockgate.capabilities.stored.record import new_id
from lockgate.kernel.call import Call
from lockgate.kernel.drivers import Driver, Driving, answer_of
from lockgate.kernel.permit import Permit
from lockgate.kernel.requests.undoing import Undoing
from lockgate.kernel.store.blobs import Blobs, label_of, with_labels
from lockgate.kernel.store.undo import Change

MATCHING = Driver("lockgate.workers.drivers.memory", {})


async def add_note(call: Call, request: AddNote) -> Recalled:
    _, permit = await _permit(call, request.handle, write=True, payload=request.text.encode())
    session, id = call.context.session, new_id()
    note: JsonObject = {"id": id, "written": clock.timestamp(), "text": request.text}
    # The writer's sources are its own content, which should not outlive it.
    label = permit.label.model_copy(update={"sources": ()})
    if call.order.dictated:
        label = Label(level=label.level, topics=("memory",) if call.context.table.levels.private(label) else ())
    head = with_labels(json.dumps({"note": note, "dictated": call.order.dictated}).encode(), writer=label)
    with _reported(), session.change():
        keep(session.store.blobs, id, head)
        session.store.undo.keep(session.id, Change(kind="memory", path=NOTE_PREFIX + id, after=id), None)
    return Recalled(notes=(note,))


async def find_notes(call: Call, request: FindNotes) -> Recalled:
    claims, permit = await _permit(call, request.handle, write=False)
    with _reported():
        every, strike = call.context.session.store.blobs.list("note"), call.context.kernel.secrets.strike
    labels = await _allowed(permit, call, every, request.level)
    # Struck before they are matched, or a search could confirm a guess at a secret. In hex, the query is not struck.
    notes = {one.name: json.loads(one.head)["note"] for one in every if one.name in labels}
    notes = {id: note | {"text": strike(note["text"])} for id, note in notes.items()}
    order, call.read_own_writing = json.dumps([request.query.encode().hex(), [*notes.values()]]).encode(), True
    try:
        answer = await answer_of(MATCHING, Driving(call, claims, ()), order) if notes else b""
    except Refuse:
        # The reason is in the driver's words, and could quote any of them.
        for label in labels.values():
            call.has_read(label)
        raise
    chosen = [id for id in dict.fromkeys(answer.decode(errors="replace").split()) if id in notes][: request.limit]
    for id in chosen:
        call.has_read(labels[id])
    return Recalled(notes=tuple(notes[id] for id in chosen), hidden=len(every) - len(notes))


async def remove_note(call: Call, request: RemoveNote) -> Done:
    _, permit = await _permit(call, request.handle, write=True)
    session, id = call.context.session, request.id.strip().removeprefix(NOTE_PREFIX)
    with _reported():
        found = session.store.blobs.list("note", name=id)
    allowed, change = await _allowed(permit, call, found, None), Change(kind="memory", path=NOTE_PREFIX + id, after=id)
    with session.change():
        if not allowed or not session.store.blobs.remove("note", id):
            raise Refuse("missing", "no note that this session can recall has that id")
        session.store.undo.keep(session.id, change, found[0].head)
    return Done()


async def put_back(undoing: Undoing) -> str | None:
    """A note's text never changes, but the owner may have set its label since."""
    kernel, change, before = undoing.call.context.kernel, undoing.change, undoing.before
    found = kernel.store.blobs.list("note", name=change.after)
    if before is None and found and (head := json.loads(found[0].head)).get("relabelled"):
        if not undoing.force:
            return "you have relabelled it since the session wrote it; --force removes it all the same"
        label = sourced(kernel.table, change.path, label_of(found[0].head))
        await undoing.set_aside(head["note"]["text"].encode(), ".txt", label)
    with kernel.store.database.transaction():
        if before is None:
            kernel.store.blobs.remove("note", change.after)
        elif not found:
            keep(kernel.store.blobs, change.after, before)
    return None


def keep(blobs: Blobs, id: str, head: bytes) -> None:
    """Only inside a transaction, so that two kernels cannot both take the last place."""
    if len(blobs.list("note", heads=False)) >= MAX_NOTES:
        raise Refuse("failed", f"memory is full, at {MAX_NOTES:,} notes; forget some first")
    if blobs.put("note", None, id, head) is None:
        raise Refuse("failed", f"there is already a {NOTE_PREFIX}{id}")


async def _permit(call: Call, handle: str, *, write: bool, payload: bytes = b"") -> tuple[Claims, Permit]:
    if (claims := call.present(handle)).scope != MemoryScope(write=write):
        raise call.stop("handle", f"That is not a handle for {'changing' if write else 'reading'} memory.")
    return claims, await call.permit(claims, claims.scope, payload=payload)


async def _allowed(permit: Permit, call: Call, notes: Sequence[Blob], asked: str | None) -> dict[str, Label]:
    """No higher than the default level, the session's or what was asked; and cleared for a model and the audience."""
    table = permit.grant.table
    levels, asked = table.levels, (asked or "").strip().lower() or table.levels.lowest
    if asked not in levels.names:
        raise Refuse("failed", f"there is no level {asked!r}; the levels are {', '.join(levels.names)}")
    wanted = max(table.default_level, permit.label.level, asked, key=levels.rank)
    highest = min(wanted, table.ceiling_for(gateway=call.context.session.record.gateway), key=levels.rank)
    labels = {one.name: _as_recalled(table, one) for one in notes}
    labels = {id: label for id, label in labels.items() if not levels.above(label.level, highest)}
    shown = zip(labels.items(), await call.may_show([*labels.values()]), strict=True)
    return {id: label for (id, label), may in shown if may}


def _as_recalled(table: Table, note: Blob) -> Label:
    """A dictated note has no readers of its own to narrow a session's."""
    label = sourced(table, NOTE_PREFIX + note.name, kept := label_of(note.head))
    return label.model_copy(update={"readers": None}) if kept.readers is None else label


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise Refuse("failed", str(error)) from None
