"""What a calendar's driver may have done: read its handle's calendar or event and, as the composer, write it.

The kernel reads no XML and no event. It chooses each method and place, and keeps the copies for undo.
"""

import contextlib
import json
import os
import re
from dataclasses import replace
from urllib.parse import unquote

from lockgate.capabilities.dav import Query, WriteEvent
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.gating import Writes
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.replies import Done, Response
from lockgate.capabilities.scopes import CalendarScope, RecipientScope, Scope, climbs
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers import dav
from lockgate.kernel.brokers.dial import NotConnected
from lockgate.kernel.drivers import Driver, Driving, answer_of
from lockgate.kernel.permit import Permit
from lockgate.kernel.requests.files import open_named
from lockgate.kernel.requests.undoing import Undoing
from lockgate.kernel.sources import source_of_bytes
from lockgate.kernel.store.undo import Change

_SEGMENT = re.compile(r"(?:[A-Za-z0-9._~@-]|%[0-9A-Fa-f]{2})+")
_BREAK = re.compile(r"[/\\\x00-\x1f]")
_XML = {"content-type": "application/xml; charset=utf-8"}
# The driver writes the rest. Another kind of report could name events in other calendars.
_REPORT = b'<?xml version="1.0"?><c:calendar-query xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav">'
_collections: dict[str, Url] = {}
"""By the policy's entry, since discovery costs up to four round trips."""


async def read(job: Driving, request: Query, *, discovering: bool = False) -> Response:
    scope, permit = _scope(job), await permit_read(job)
    if scope.write and scope.event is None and not discovering:
        raise job.call.stop("handle", "That is not a handle for reading a calendar.")
    entry = permit.grant.table.resources[scope.name]
    if scope.event is not None and (entry.endpoint is None or entry.endpoint.key is None):
        raise Refuse("failed", f"The events of the calendar {scope.name} have no ids; read it whole.")
    job.check_room()
    if entry.path is not None:
        return Response(url="", status=200, headers=(), stream=job.add(open_named(permit, job.call)))
    server = await dav.server_of(permit, job.context.kernel.http, job.context.kernel.secrets)
    if server.endpoint.key is None:
        answer = await server.ask(permit, "GET", server.url, {"accept": "text/calendar, */*;q=0.5"})
    elif discovering:
        answer = await server.ask(permit, "PROPFIND", _url(request.url), _XML | {"depth": request.depth}, request.data)
    elif scope.event is not None:
        answer = await server.ask(permit, "GET", await _place(job, permit, scope.event), dav.UNCOMPRESSED)
    else:
        url = await _place(job, permit)
        answer = await server.ask(permit, "REPORT", url, _XML | {"depth": "1"}, _REPORT + request.data)
    # A link that a session put in an event must not count as quoted when it is read back.
    job.call.read_own_writing |= b"X-LOCKGATE-LINK" in answer.data
    strike, stream = job.context.kernel.secrets.strike, job.add(source_of_bytes(answer.data))
    headers = (("etag", strike(answer.etag)),) if answer.etag else ()
    return Response(url=strike(answer.url), status=answer.status, headers=headers, stream=stream)


async def discover(job: Driving, request: Query) -> Response:
    return await read(job, request, discovering=True)


async def write(job: Driving, request: WriteEvent) -> Done:
    scope, data, session = _scope(job), job.unstage(request.data), job.context.session
    people = [one.scope for one in job.others if isinstance(one.scope, RecipientScope)]
    if not scope.write or job.has_written or len(people) != len(job.others) or not (scope.event or data):
        raise job.call.stop("handle", "Those are not the handles for that write to a calendar.")
    job.has_written, event = True, scope.event or request.event
    server, url, old = await _find(job, event, wanted=scope.event is not None)
    if scope.event is not None and (old is None or old.etag != request.etag):
        raise server.fault(412)
    if request.new_links:
        label, target = job.call.read_so_far, f"{scope.name}/{event}"
        await job.call.check_words(Writes(form="event", name="", label=label, target=target, links=request.new_links))
    permit = await job.call.permit(job.claims, scope, payload=re.sub(rb"\r?\n[ \t]", b"", data), to=people)

    def keep_copy(written: bytes) -> int:
        change = Change(kind="calendar", path=f"{scope.name}/{event}", after=written.decode("latin-1"))
        with session.change():
            return session.store.undo.keep(session.id, change, old.data if old else None)

    copy = keep_copy(data)
    try:
        await server.replace(permit, url, old, data)
    except Refuse as error:
        if error.cause == "unreachable" and not isinstance(error, NotConnected):
            raise Refuse("failed", f"{error} It may have been written; list the events before trying again.") from None
        session.store.undo.remove(copy)
        raise
    # Servers rewrite what they are given, and undo has to recognise what was stored.
    with contextlib.suppress(Refuse):
        if data and (stored := await server.get(permit, url)) is not None:
            keep_copy(stored.data)
            session.store.undo.remove(copy)
    return Done()


async def put_back(undoing: Undoing) -> str | None:
    call, change, before = undoing.call, undoing.change, undoing.before or b""
    (name, _, event), kernel = change.path.partition("/"), call.context.kernel
    entry = call.context.grant().table.resource("calendar", name)
    if entry is None or entry.endpoint is None or entry.endpoint.key is None:
        return f"the policy no longer has caldav under [calendars.{name}]"
    job = Driving(call, call.claim(CalendarScope(name=name, write=True, event=event)), ())
    server, url, stored = await _find(job, event, wanted=True)
    versions = stored.data if stored else b"", change.after.encode("latin-1"), before
    texts = [kernel.secrets.strike_bytes(one).decode("latin-1") for one in versions]
    state = await answer_of(UNDOING, job, json.dumps(texts).encode())
    if state == b"changed" and not undoing.force:
        return "it has changed since the session wrote it; --force puts it back all the same"
    if state != b"undone":
        if stored is not None and state != b"unchanged":
            await undoing.set_aside(stored.data, ".ics", call.read_so_far)
        await server.replace(await call.permit(job.claims, job.claims.scope), url, stored, before)
    return None


async def permit_read(job: Driving) -> Permit:
    """A handle for adding reads nothing but the calendar's place and zone, and so takes no label."""
    scope = _scope(job)
    permit = await job.call.permit(job.claims, scope.model_copy(update={"write": False}) if scope.event else scope)
    job.call.has_read(permit.bounds.label)
    return permit


async def _find(job: Driving, event: str, *, wanted: bool) -> tuple[dav.Server, Url, dav.Answer | None]:
    permit, kernel = await permit_read(job), job.context.kernel
    server = await dav.server_of(permit, kernel.http, kernel.secrets)
    url = await _place(job, permit, event)
    return server, url, await server.get(permit, url) if wanted else None


async def _place(job: Driving, permit: Permit, event: str | None = None) -> Url:
    """The calendar's URL, or an event's in it. The driver that finds it sees no tool's request."""
    if event is not None and (not _SEGMENT.fullmatch(event) or climbs(event) or _BREAK.search(unquote(unquote(event)))):
        raise Refuse("failed", f"{event[:80]!r} is not the id of an event; use one from a listing.")
    if (key := repr(permit.grant.table.resources[_scope(job).name])) not in _collections:
        found = await answer_of(DISCOVERY, Driving(job.call, job.claims, ()), b"")
        _collections[key] = _url(found.decode(errors="replace"))
    return replace(_collections[key], target=_collections[key].target + (event or ""))


def _url(text: str) -> Url:
    try:
        return Url.parse(text)
    except ValueError as error:
        raise Refuse("failed", f"its driver failed: {error}") from None


def _scope(job: Driving) -> CalendarScope:
    assert isinstance(job.claims.scope, CalendarScope)
    return job.claims.scope


def machine_zone() -> str:
    """A worker has no environment, so it cannot tell this for itself."""
    zone = os.environ.get("TZ", "/etc/localtime" if os.path.exists("/etc/localtime") else "").removeprefix(":") or "UTC"
    return os.path.realpath(zone).rpartition("/zoneinfo/")[2] if zone.startswith("/") else zone


def _settings(grant: Grant, scope: Scope) -> JsonObject:
    entry = grant.table.resource("calendar", scope.name) if isinstance(scope, CalendarScope) else None
    return {**(entry.settings if entry else {}), "machine_zone": machine_zone()}


_MODULES = "lockgate.workers.drivers.calendar"
DRIVER = Driver(f"{_MODULES}.driver", {Query: read, WriteEvent: write}, _settings, permit_read)
DISCOVERY = Driver(f"{_MODULES}.discovery", {Query: discover}, _settings)
CHECKING = replace(DISCOVERY, module=f"{_MODULES}.checking")
UNDOING = Driver(f"{_MODULES}.undoing", {})
