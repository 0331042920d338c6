"""A gate's small requests: what it is to decide on, its blobs, and the front end."""

import contextlib
import json
import os
import time
import unicodedata
from dataclasses import dataclass

import trio
from pydantic import ValidationError

from lockgate.capabilities import gating
from lockgate.capabilities.blobs import BlobRequest, Put
from lockgate.capabilities.compiling import Compiled
from lockgate.capabilities.control import Answer, Withdrawn
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.memory import MAX_RECALLED
from lockgate.capabilities.places import locate
from lockgate.capabilities.reach import file_label
from lockgate.capabilities.requests import MAX_STAGED, Read, Stage
from lockgate.capabilities.scopes import FileScope, FolderScope
from lockgate.capabilities.values import Value, first_fault
from lockgate.kernel.brokers import files
from lockgate.kernel.context import Context
from lockgate.kernel.jobs import Job
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.watch import measured
from lockgate.kernel.requests.files import MAX_ENTRIES, check_content, visible
from lockgate.kernel.spool import Spool
from lockgate.kernel.store.access import BlobAccess
from lockgate.kernel.store.blobs import label_of
from lockgate.kernel.surveying import survey
from lockgate.sandbox import disk

POLL_SECONDS = 0.2
MAX_SIMILAR = 100
_KEPT = ("held", "waiting", "answer", "settled", "classification", "exchange")
_WITHOUT_CONTENT = ("decision", "label", "ask", "withdrawn", "end")
"""The events that an audience is sent even when it is not cleared. The gate leaves what was read out of them."""


@dataclass(frozen=True)
class Asking:
    """One request of a gate's."""

    context: Context
    streams: Job
    id: int
    body: bytes


async def refresh(asked: Asking, request: gating.Refresh) -> gating.Versions:
    return await asked.context.refresh()


async def get_policy(asked: Asking, request: gating.GetPolicy) -> Compiled:
    return asked.context.compiled


async def get_session(asked: Asking, request: gating.GetSession) -> gating.Opened:
    session, offset = asked.context.session, time.localtime().tm_gmtoff
    asked.context.gate.shown = asked.context.label.level
    record = session.record.model_copy(
        update={"history": session.record.history.model_copy(update={"label": asked.context.label})}
    )
    return gating.Opened(version=session.version, record=record, digest_key=session.vault.digest_key, utc_offset=offset)


async def locate_path(asked: Asking, request: gating.Locate) -> gating.Surveyed:
    context, grant = asked.context, asked.context.grant()
    try:
        scope = FileScope(path=locate(request.name, grant.folder), write=request.use == "write")
    except ValueError as error:
        raise Refuse("failed", first_fault(error) if isinstance(error, ValidationError) else str(error)) from None
    labels, path = context.kernel.store.file_labels, scope.path

    def folder_at(path: str) -> FolderScope:
        return FolderScope(path=path, level=file_label(grant, path, labels.get(path)).level)

    found = survey(context, folder_at(path) if request.use == "folder" else scope, request.name)
    folder, name = os.path.split(missing := (*disk.missing_folders(path), path)[0])
    if os.path.lexists(path) or not (alike := await trio.to_thread.run_sync(_same_letters, folder, name)):
        return found
    shown = visible(grant, folder_at(folder), {folder: alike}, labels.inside(folder))[0][folder]
    similar = (context.kernel.secrets.strike(os.path.join(folder, one) + path[len(missing) :]) for one, _ in shown)
    return found.model_copy(update={"similar": tuple(similar)})


def _same_letters(folder: str, name: str) -> list[tuple[str, os.stat_result]]:
    """The entries that may look like `name`, for the gate to choose from. A folder that cannot be listed has none."""
    try:
        entries = dict(disk.entries_of(disk.open_folder(folder), MAX_ENTRIES))
    except OSError:
        return []
    letters = {one: [*filter(str.isalnum, unicodedata.normalize("NFKD", one))] for one in (name, *entries)}
    return [(one, entries[one]) for one in entries if letters[one] == letters[name]][:MAX_SIMILAR]


async def survey_scope(asked: Asking, request: gating.Survey) -> gating.Surveyed:
    found = survey(asked.context, request.scope)
    if request.measure and found.extent is not None:
        extent = await measured(asked.context, found.extent)
        return found.model_copy(update={"extent": extent})
    context, scope, label = asked.context, found.scope, found.bounds.label
    # A file's text is for the owner's prompts, and only once the session has reached that file's level.
    if request.text_bytes and context.audience is None and isinstance(scope, FileScope) and label is not None:
        with contextlib.suppress(Refuse, UnicodeError):
            permit, text = Permit.by_clearance(scope, context.grant(), label, context.label.level), Spool()
            old = await files.present_content(permit, text, min(request.text_bytes, MAX_STAGED))
            if old and survey(context, scope) == found:
                check_content(context.grant(), scope.path, old, write=False)
                return found.model_copy(update={"text": context.kernel.secrets.strike(bytes(text).decode())})
    return found


async def emit(asked: Asking, request: gating.Emit) -> None:
    await asked.context.front.emit(cleared_event(asked.context, asked.body))


def cleared_event(context: Context, body: bytes) -> bytes:
    event = context.kernel.secrets.strike_json(body)
    clearance = context.table.audiences.get(context.audience or "", context.table.levels.lowest)
    if context.audience is not None and context.table.levels.above(context.label.level, clearance):
        fields = json.loads(event)
        if fields["event"] not in _WITHOUT_CONTENT or fields.get("answer") is not None:
            raise Refuse("denied", f"the audience {context.audience} is cleared only for {clearance}")
    return event


async def await_answer(asked: Asking, request: gating.AwaitAnswer) -> Answer:
    """From this front end, or from any other that shares the state folder."""
    context, answer = asked.context, None
    while answer is None:
        if (answer := context.kernel.store.held.passed_on(request.id)) is not None:
            await context.front.emit(Withdrawn(id=request.id))
            break
        with context.stopwatch.stopped(), trio.move_on_after(POLL_SECONDS):
            answer = await context.front.answer(request.id)
    context.may_stand |= answer.choice not in ("no", "once")
    return answer


async def get_spending(asked: Asking, request: gating.GetSpending) -> gating.Spent:
    return gating.Spent(usage=asked.context.spending.usage, set_aside=tuple(asked.context.spending.set_aside))


async def get_notes(asked: Asking, request: gating.GetNotes) -> gating.DictatedNotes:
    """The latest that the person dictated, of those that would leave the session's label as it is."""
    context, notes = asked.context, []
    granted = all("memory" in layer.uses for layer in context.grant().layers)
    for note in context.kernel.store.blobs.list("note") if granted else ():
        head, label = json.loads(note.head), context.label
        if head.get("dictated") and context.join(label, label_of(note.head)) == label:
            notes.append((note.name, context.kernel.secrets.strike(head["note"]["text"])))
    return gating.DictatedNotes(notes=tuple(notes[: -MAX_RECALLED - 1 : -1]))


async def use_blobs(asked: Asking, request: BlobRequest) -> Value:
    """A standing answer reaches other sessions, so a gate stores one only after the person has given one."""
    context, kernel = asked.context, asked.context.kernel
    if isinstance(request, Put) and request.of == "answer":
        raise ProtocolError("only a front end answers")
    write = (*_KEPT, "standing") if context.may_stand else _KEPT
    access = BlobAccess(kernel.store.blobs, kernel.secrets, context.session.id, read=("standing", "pin"), write=write)
    return await access.answer(asked.streams, request)


async def read(asked: Asking, request: Read) -> Value:
    return await asked.streams.read(request)


async def stage(asked: Asking, request: Stage) -> Value:
    return await asked.streams.stage(request)
