"""The composer of events.

Everyone on the event, before the write or after it, is the owner or has a handle that came with the request. For an
answer to an invitation, that goes only for those who are told of it.
The kernel has the gate decide the write as a message to those people, and stores an undo copy first.
"""

import uuid

from lockgate.capabilities.dav import WriteEvent
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.replies import Done
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.drivers.calendar.answering import answered
from lockgate.workers.drivers.calendar.lines import Line
from lockgate.workers.drivers.calendar.messages import AddEvent, AnswerEvent, ChangeEvent
from lockgate.workers.drivers.calendar.server import Server, Settings, Stored
from lockgate.workers.drivers.serving import Denial


def add_event(server: Server, request: AddEvent, recipients: set[str]) -> str:
    # Some servers file an event by its UID, so one that a tool chose could replace another event.
    uid = str(uuid.uuid4())
    return _write(server, f"{uid}.ics", None, lines.stamped(lines.read(request.data), "UID", uid), recipients)


def change_event(server: Server, request: ChangeEvent, recipients: set[str]) -> str:
    stored = _as_read(server, request.version)
    new = [] if request.data is None else lines.read(request.data)
    return _write(server, server.scope.event or "", stored, new, recipients)


def answer_event(server: Server, request: AnswerEvent, recipients: set[str]) -> str:
    stored, event = _as_read(server, request.version), server.scope.event or ""
    new, told = answered(lines.read(stored.data), request, set(server.settings.owner))
    _require_named(told - recipients)
    if any(MASK in line.text for line in new):
        raise Refusal("denied", f"The event would get {MASK} in place of a real secret; answer it yourself.")
    server.channel.ask(WriteEvent(event=event, etag=stored.etag, data=server.channel.stage(lines.written(new))), Done)
    return f"{server.scope.name}/{event}"


def _as_read(server: Server, version: str) -> Stored:
    if (stored := server.event()).version != version:
        raise Refusal("failed", "The event changed after this call read it; read it again.")
    return stored


def _require_named(missing: set[str]) -> None:
    """Not a denial: the same call with these people named is the gate's to decide."""
    if names := ", ".join(sorted(missing)[:100]):
        raise Refusal("failed", f"Nothing was written: the server could notify {names}. Call again, naming them too.")


def _write(server: Server, event: str, stored: Stored | None, new: list[Line], recipients: set[str]) -> str:
    """With no `new` lines, the event is deleted. Returns its id."""
    id, old = f"{server.scope.name}/{event}", lines.read(stored.data) if stored else []
    try:
        _check(new, old)
        notified = lines.people([*old, *new])
    except Refusal as refusal:
        raise Denial("event", str(refusal), id) from None
    _require_named(notified - set(server.settings.owner) - recipients)
    new = _with_organiser(server.settings, new)
    added = tuple(sorted(lines.links(new) - lines.links(old)))
    if added or any(line.name == lines.OWN_LINK for line in old):
        new = lines.stamped(new, lines.OWN_LINK, "TRUE")
    data = server.channel.stage(lines.written(new))
    server.channel.ask(WriteEvent(event=event, etag=stored.etag if stored else None, data=data, new_links=added), Done)
    return id


def _check(new: list[Line], old: list[Line]) -> None:
    if not new:
        return
    lines.check_additions(new, old)
    if lines.uid_of(new) != lines.uid_of(old or new):
        raise Refusal("denied", "A change may not give an event another UID.")
    if old and any(MASK in line.text for line in new):
        raise Refusal("denied", f"The event would get {MASK} in place of a real secret; change it yourself.")


def _with_organiser(settings: Settings, new: list[Line]) -> list[Line]:
    """A server invites nobody to an event that has no organiser."""
    names, user = {line.name for line in new}, (settings.user or "").lower()
    if "ORGANIZER" in names or "ATTENDEE" not in names:
        return new
    if not settings.owner:
        raise Refusal("failed", "An invitation needs an organiser; put your address in `addresses` under [owner].")
    return lines.stamped(new, "ORGANIZER", f"mailto:{user if user in settings.owner else settings.owner[0]}")
