"""The memory broker. A note keeps its writer's whole label, and passes it on to whoever recalls it.

A note whose label is not allowed here is set aside before any word is matched, so neither a search nor
an attempt to forget it can tell anything of it.
"""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace

from lockgate.capabilities.events import Finding
from lockgate.capabilities.labels import Label
from lockgate.capabilities.memory import NOTE_PREFIX, AddNote, FindNotes, Note, Notes, RemoveNote
from lockgate.capabilities.replies import Done
from lockgate.capabilities.scopes import MemoryScope
from lockgate.kernel import clock
from lockgate.kernel.brokers.keeping import keep_replaced
from lockgate.kernel.calls.permits import Call, Permit
from lockgate.kernel.calls.reach import recipient
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse
from lockgate.kernel.gate.audience import withholds
from lockgate.kernel.gate.values import Request
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.sessions import new_id
from lockgate.kernel.store.notes import MAX_NOTES, Kept
from lockgate.kernel.store.undo import Change

# Chinese and Japanese put no space between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


async def add_note(call: Call, request: AddNote) -> Notes:
    permit = _permit(call, request.handle, write=True, payload=request.text.encode())
    session, store = call.context.session, call.context.kernel.store
    note = Note(id=new_id(), written=clock.timestamp(), text=request.text)
    # The writer's sources are its own content, which should not outlive it.
    kept = Kept(note=note, writer=permit.label.model_copy(update={"sources": ()}))
    with _reported(), session.change():
        store.notes.add(kept)
        store.undo.add(session.id, session.vault, Change(kind="memory", path=kept.name, after=note.id), None)
    return Notes(notes=(note,))


async def find_notes(call: Call, request: FindNotes) -> Notes:
    permit, kernel = _permit(call, request.handle, write=False), call.context.kernel
    levels, allowed = permit.grant.policy.levels, _allowed(call.context, permit, request.level)
    with _reported():
        every = kernel.store.notes.all()
    # Struck before it is matched, or a search could confirm a guess at a secret.
    visible = [(_struck(kernel, kept.note), label) for kept in every if allowed(label := kept.label(levels))]
    wanted = _words(request.query)
    matching = ((note, label) for note, label in visible if wanted <= _words(note.text))
    found = list(itertools.islice(matching, request.limit))
    for _, label in found:
        call.has_read(label)
    call.read_own_writing = True
    return Notes(notes=tuple(note for note, _ in found), hidden=len(every) - len(visible))


async def remove_note(call: Call, request: RemoveNote) -> Done:
    permit = _permit(call, request.handle, write=True)
    session, store = call.context.session, call.context.kernel.store
    allowed = _allowed(call.context, permit, None)
    with _reported(), session.change():
        kept = store.notes.get(request.id.strip().removeprefix(NOTE_PREFIX))
        if kept is None or not allowed(kept.label(permit.grant.policy.levels)):
            raise Refuse("missing", "no note that this session can recall has that id")
        store.notes.remove(kept.note.id)
        change = Change(kind="memory", path=kept.name, after=kept.note.id)
        store.undo.add(session.id, session.vault, change, kept.model_dump_json().encode())
    return Done()


async def put_back(kernel: Kernel, change: Change, before: bytes | None, force: bool) -> str | None:
    """Undo one change. A note's text never changes, but the owner may have set its label since."""
    notes = kernel.store.notes
    if before is None and (kept := notes.get(change.after)) is not None and kept.relabelled is not None:
        if not force:
            return "you have relabelled it since the session wrote it; --force removes it all the same"
        await keep_replaced(kernel, change, kept.note.text.encode(), ".txt", kept.label(kernel.policy.levels))
    with kernel.store.database.transaction():
        if before is None:
            notes.remove(change.after)
        elif notes.get(change.after) is None:
            notes.add(Kept.model_validate_json(before))
    return None


async def check(kernel: Kernel) -> list[Finding]:
    """For `lockgate doctor`: whether the notes, if there are any, can be opened."""
    try:
        count = len(kernel.store.notes.all())
    except Failure as error:
        return [Finding(area="memory", name="notes", grade="fail", detail=str(error))]
    detail = f"{count:,} of at most {MAX_NOTES:,}"
    return [Finding(area="memory", name="notes", grade="ok", detail=detail)] if count else []


def _permit(call: Call, handle: str, *, write: bool, payload: bytes = b"") -> Permit:
    claims = call.present(handle)
    if claims.scope != MemoryScope(write=write):
        raise call.stop("handle", f"That is not a handle for {'changing' if write else 'reading'} memory.")
    return call.permit_at_once(claims, claims.scope, payload=payload)


def _allowed(context: Context, permit: Permit, asked: str | None) -> Callable[[Label], bool]:
    """No higher than is usual, already read or asked for; and cleared for a model route and the audience."""
    policy = permit.grant.policy
    levels = policy.levels
    asked = (asked or "").strip().lower() or levels.lowest
    if asked not in levels.names:
        raise Refuse("failed", f"there is no level {asked!r}; the levels are {', '.join(levels.names)}")
    wanted = max(policy.usual, permit.label.level, asked, key=levels.rank)
    highest = min(wanted, context.ceiling, key=levels.rank)
    may_be_shown = _for_audience(context, permit.grant)
    return lambda label: not levels.above(label.level, highest) and may_be_shown(label)


def _for_audience(context: Context, grant: Grant) -> Callable[[Label], bool]:
    """Whether the audience could be shown an answer that had read only something with this label."""
    policy, name = grant.policy, context.audience or context.session.record.audience
    if name is None:
        return lambda label: True
    entry = policy.document.audiences.get(name)
    clearance = policy.levels.lowest if entry is None else entry.clearance or policy.usual
    people = tuple(recipient(address, grant) for address in (entry.members if entry else ()))
    members = Request(tool="", digest="", destinations=people)
    state = context.state(members)

    def may_be_shown(label: Label) -> bool:
        having_read = replace(state, history=state.history.model_copy(update={"label": label}))
        return withholds(having_read, members, name, clearance) is None

    return may_be_shown


def _struck(kernel: Kernel, note: Note) -> Note:
    return note.model_copy(update={"text": kernel.secrets.strike(note.text)})


def _words(text: str) -> set[str]:
    return set(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise Refuse("failed", str(error)) from None
