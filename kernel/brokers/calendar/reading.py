"""Reads for calendar and event handles. The bytes go to the worker unparsed, and a handle for adding gets none."""

import hashlib
import io
import os

from lockgate.capabilities.calendar import CalendarData, CalendarSettings, DescribeCalendar, ReadCalendar, ReadEvent
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.scopes import CalendarScope
from lockgate.kernel.brokers.calendar.collection import Collection, Stored
from lockgate.kernel.brokers.calendar.lines import OWN_LINK
from lockgate.kernel.brokers.calendar.server import MAX_CALENDAR, Server
from lockgate.kernel.brokers.files import source_of
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Refuse
from lockgate.kernel.jobs import Source
from lockgate.workers.policy.calendars import Calendar, is_zone


async def describe_calendar(call: Call, request: DescribeCalendar) -> CalendarSettings:
    claims, scope = present(call, request.handle)
    if scope.write and scope.event is None:
        entry = call.permit_at_once(claims, scope).grant.policy.document.calendars[scope.name]
        return CalendarSettings(timezone=zone_of(scope.name, entry), owner=())
    entry = permit_read(call, claims, scope)
    owner = tuple(sorted(call.context.policy.document.own_addresses))
    return CalendarSettings(timezone=zone_of(scope.name, entry), owner=owner)


async def read_calendar(call: Call, request: ReadCalendar) -> CalendarData:
    claims, scope = present(call, request.handle)
    if scope.write or scope.event is not None:
        raise call.stop("handle", "That is not a handle for reading a calendar.")
    call.check_room()
    entry, kernel, meter = permit_read(call, claims, scope), call.context.kernel, call.meter(claims, scope)
    if entry.path is not None:
        return CalendarData(stream=call.add(_file(call, scope.name, entry.path), meter))
    if entry.url is not None:
        return CalendarData(stream=call.add(_source(call, await fetch_feed(kernel, scope.name, entry)), meter))
    collection = await Collection.open(kernel, scope.name, entry)
    data = await collection.between(request.start, request.end)
    return CalendarData(stream=call.add(_source(call, data), meter), form="multistatus")


async def read_event(call: Call, request: ReadEvent) -> CalendarData:
    claims, scope = present(call, request.handle)
    call.check_room()
    _, stored = await open_event(call, claims, scope)
    stream = call.add(_source(call, stored.data), call.meter(claims, scope))
    return CalendarData(stream=stream, version=version_of(stored))


def present(call: Call, handle: str) -> tuple[Claims, CalendarScope]:
    claims = call.present(handle)
    if not isinstance(claims.scope, CalendarScope):
        raise call.stop("handle", "That is not a calendar's or an event's handle.")
    return claims, claims.scope


def permit_read(call: Call, claims: Claims, scope: CalendarScope) -> Calendar:
    permit = call.permit_at_once(claims, scope.model_copy(update={"write": False}))
    call.has_read(permit.reach.label)
    return permit.grant.policy.document.calendars[scope.name]


async def open_event(call: Call, claims: Claims, scope: CalendarScope) -> tuple[Collection, Stored]:
    if scope.event is None:
        raise call.stop("handle", "That is not an event's handle.")
    entry = permit_read(call, claims, scope)
    if entry.caldav is None:
        raise Refuse("failed", f"The events of the calendar {scope.name} have no ids; read it whole.")
    collection = await Collection.open(call.context.kernel, scope.name, entry)
    stored = await collection.get(scope.event)
    if stored is None:
        raise Refuse("missing", f"There is no event {scope.name}/{scope.event}; use an id from a listing.")
    return collection, stored


async def fetch_feed(kernel: Kernel, name: str, entry: Calendar) -> bytes:
    server = await Server.of(kernel, name, entry)
    answer = await server.follow("GET", server.url, {"accept": "text/calendar, */*;q=0.5"}, most=MAX_CALENDAR)
    return server.expect(answer, 200).data


def version_of(stored: Stored) -> str:
    return hashlib.sha256(stored.etag.encode()).hexdigest()


def zone_of(name: str, entry: Calendar) -> str:
    """A worker has no environment, so it cannot tell the machine's zone for itself."""
    if entry.timezone is not None:
        return entry.timezone
    system = "/etc/localtime" if os.path.exists("/etc/localtime") else "UTC"
    zone = os.environ.get("TZ", system).removeprefix(":") or "UTC"
    zone = os.path.realpath(zone).rpartition("/zoneinfo/")[2] if zone.startswith("/") else zone
    if not is_zone(zone):
        raise Refuse("failed", f"This machine's time zone has no name; set `timezone` under [calendars.{name}].")
    return zone


def _file(call: Call, name: str, path: str) -> Source:
    """It may lie in a writable folder, so each piece also takes the label of any session that has written it."""
    source = source_of(path, call.context.grant())

    async def read() -> tuple[bytes, bool]:
        piece = await source.read()
        if (left := call.context.kernel.store.file_labels.get(path)) is not None:
            call.read_own_writing = True
            for label in (left.label, *left.marks):
                call.has_read(sourced(call.context.policy.table, f"the calendar {name}", label))
        return piece

    return Source(read, source.close)


def _source(call: Call, data: bytes) -> Source:
    """A link that a session put in an event must not count as quoted when it is read back."""
    call.read_own_writing |= OWN_LINK.encode() in data
    held = io.BytesIO(data)

    async def read() -> tuple[bytes, bool]:
        return held.read(CHUNK), held.tell() == len(data)

    async def close() -> None:
        held.close()

    return Source(read, close)
