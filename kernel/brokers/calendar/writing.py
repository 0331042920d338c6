"""Writes to a calendar, and undoes them.

Everyone on the event, before the write or after it, is the owner or has a handle in this call, and the gate
decides the write as a message to them. An undo copy is stored first.
"""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from lockgate.capabilities.calendar import AddEvent, ChangeEvent, EventWritten
from lockgate.capabilities.credentials import MASK
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.links import links_in
from lockgate.kernel.brokers.calendar import lines
from lockgate.kernel.brokers.calendar.collection import Collection, Stored
from lockgate.kernel.brokers.calendar.lines import Line
from lockgate.kernel.brokers.calendar.reading import open_event, present, version_of
from lockgate.kernel.brokers.http import NotConnected
from lockgate.kernel.brokers.keeping import keep_replaced
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Refuse
from lockgate.kernel.store.undo import Change


@dataclass(frozen=True)
class _Write:
    collection: Collection
    event: str
    old: Stored | None
    new: list[Line]
    """Empty, to delete the event."""

    @property
    def id(self) -> str:
        return f"{self.collection.server.name}/{self.event}"


async def add_event(call: Call, request: AddEvent) -> EventWritten:
    claims, scope = present(call, request.handle)
    if not scope.write or scope.event is not None:
        raise call.stop("handle", "That is not a handle for adding to a calendar.")
    entry = call.permit_at_once(claims, scope).grant.policy.document.calendars[scope.name]
    # Some servers file an event by its UID, so one that a tool chose could replace another event.
    uid = str(uuid.uuid4())
    new = lines.stamped(lines.read(request.data), "UID", uid)
    collection = await Collection.open(call.context.kernel, scope.name, entry)
    return await _write(call, claims, _Write(collection, f"{uid}.ics", None, new), request.recipients)


async def change_event(call: Call, request: ChangeEvent) -> EventWritten:
    claims, scope = present(call, request.handle)
    if not scope.write or scope.event is None:
        raise call.stop("handle", "That is not a handle for changing an event.")
    collection, old = await open_event(call, claims, scope)
    if version_of(old) != request.version:
        raise Refuse("failed", "The event changed after this call read it; read it again.")
    new = [] if request.data is None else lines.read(request.data)
    return await _write(call, claims, _Write(collection, scope.event, old, new), request.recipients)


async def put_back(kernel: Kernel, change: Change, before: bytes | None, force: bool) -> str | None:
    """Undo one change. Returns why it was not undone, if it was not."""
    name, _, event = change.path.partition("/")
    policy = kernel.rules()[0]
    entry = policy.document.calendars.get(name)
    if entry is None or entry.caldav is None:
        return f"the policy no longer has caldav under [calendars.{name}]"
    collection = await Collection.open(kernel, name, entry)
    stored = await collection.get(event)
    now = lines.fingerprint(stored.data if stored else None)
    if now == lines.fingerprint(before):
        return None
    if now != change.after and not force:
        return "it has changed since the session wrote it; --force puts it back all the same"
    if stored is not None and (now != change.after or _answers(stored.data) - _answers(before)):
        label = policy.label(name, entry.label, level=policy.usual, topics=("calendar",))
        await keep_replaced(kernel, change, stored.data, ".ics", label)
    await collection.write(event, before, stored)
    return None


def _answers(data: bytes | None) -> set[str]:
    """The lines of the attendees who have answered, which a fingerprint leaves out."""
    attendees = (line.text for line in (lines.read(data) if data else ()) if line.name == "ATTENDEE")
    return {text for text in attendees if "PARTSTAT=" in text.upper() and "PARTSTAT=NEEDS-ACTION" not in text.upper()}


async def _write(call: Call, claims: Claims, write: _Write, handles: Sequence[str]) -> EventWritten:
    old = lines.read(write.old.data) if write.old else []
    recipients, owner = call.recipients(handles), call.context.grant().policy.document.own_addresses
    try:
        _check(write.new, old)
        notified = lines.people([*old, *write.new])
    except Refuse as refusal:
        raise call.stop("event", str(refusal), write.id) from None
    if missing := sorted(notified - set(owner) - {one.address for one in recipients}):
        # Not a denial: the same call with these people named is the gate's to decide.
        names = ", ".join(missing[:100])
        raise Refuse("failed", f"Nothing was written: the server could notify {names}. Call again, naming them too.")
    new = _with_organiser(call, write)
    added = lines.links(new) - lines.links(old)
    if added - set(links_in("\n".join(call.plan.free_texts))):
        # The gate saw only the links in the call's arguments.
        raise call.stop("link", "The event holds a link that was not in the call's arguments.", write.id)
    if added or any(line.name == lines.OWN_LINK for line in old):
        new = lines.stamped(new, lines.OWN_LINK, "TRUE")
    call.permit_at_once(claims, claims.scope, payload="\n".join(line.text for line in new).encode(), to=recipients)
    await _send(call, write, lines.written(new) or None)
    return EventWritten(id=write.id)


def _check(new: list[Line], old: list[Line]) -> None:
    if not new:
        return
    lines.check_additions(new, old)
    if lines.uid_of(new) != lines.uid_of(old or new):
        raise Refuse("denied", "A change may not give an event another UID.")
    if old and any(MASK in line.text for line in new):
        raise Refuse("denied", f"The event would get {MASK} in place of a real secret; change it yourself.")


def _with_organiser(call: Call, write: _Write) -> list[Line]:
    """A server invites nobody to an event that has no organiser."""
    names = {line.name for line in write.new}
    if "ORGANIZER" in names or "ATTENDEE" not in names:
        return write.new
    owner, user = call.context.policy.document.own_addresses, (write.collection.server.entry.user or "").lower()
    if not owner:
        raise Refuse("failed", "An invitation needs an organiser; put your address in `addresses` under [owner].")
    return lines.stamped(write.new, "ORGANIZER", f"mailto:{user if user in owner else owner[0]}")


async def _send(call: Call, write: _Write, data: bytes | None) -> None:
    undo = call.context.kernel.store.undo
    copy = _keep_copy(call, write, data)
    try:
        await write.collection.write(write.event, data, write.old)
    except Refuse as error:
        if error.cause == "unreachable" and not isinstance(error, NotConnected):
            raise Refuse("failed", f"{error} It may have been written; list the events before trying again.") from None
        undo.remove(copy)
        raise
    # Servers rewrite what they are given, and undo has to recognise what was stored.
    with contextlib.suppress(Refuse):
        if data is not None and (stored := await write.collection.get(write.event)) is not None:
            _keep_copy(call, write, stored.data)
            undo.remove(copy)


def _keep_copy(call: Call, write: _Write, after: bytes | None) -> int:
    session, change = call.context.session, Change(kind="calendar", path=write.id, after=lines.fingerprint(after))
    with session.change():
        return session.store.undo.add(session.id, session.vault, change, write.old.data if write.old else None)
