"""Lists a calendar. Events go to the tool as they are stored."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from lockgate.capabilities.dav import Query
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar.messages import EVENTS, WHOLE, ReadCalendar
from lockgate.workers.drivers.calendar.server import Server

# The kernel opens the root element, since another kind of report could name events in other calendars.
_QUERY = """<d:prop><d:getetag/><c:calendar-data/></d:prop>
<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">
<c:time-range start="{:%Y%m%dT%H%M%SZ}" end="{:%Y%m%dT%H%M%SZ}"/>
</c:comp-filter></c:comp-filter></c:filter>
</c:calendar-query>"""


def read_calendar(server: Server, request: ReadCalendar) -> Iterator[bytes]:
    if server.settings.caldav is None:
        pieces = server.read(Query(), 200)
        yield WHOLE + b"\n"
        yield from pieces
        return
    query = _QUERY.format(datetime.fromtimestamp(request.start, UTC), datetime.fromtimestamp(request.end, UTC))
    multistatus = b"".join(server.read(Query(data=query.encode()), 207))
    yield EVENTS + b"\n" + "".join(_events(server.scope.name, multistatus)).encode()


def _events(calendar: str, multistatus: bytes) -> Iterator[str]:
    try:
        # XML forbids control characters, and servers pass on those that an event holds.
        root = ElementTree.fromstring(re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b" ", multistatus))
    except ElementTree.ParseError as error:
        raise Refusal("failed", f"The server of the calendar {calendar} sent damaged XML: {error}.") from None
    for response in root.iter("{DAV:}response"):
        segment = unquote(response.findtext("{DAV:}href", "").strip().rpartition("/")[2])
        if text := response.findtext(".//{urn:ietf:params:xml:ns:caldav}calendar-data"):
            yield f"{calendar}/{quote(segment, safe='@')}\0{text}\0"
