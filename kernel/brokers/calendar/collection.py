"""One CalDAV calendar. Every request is built here, stays inside it, and writes only on a condition."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from lockgate.capabilities.scopes import climbs
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.calendar.discovery import discover
from lockgate.kernel.brokers.calendar.server import MAX_CALENDAR, XML, Server
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Refuse
from lockgate.workers.policy.calendars import Calendar

_SEGMENT = re.compile(r"(?:[A-Za-z0-9._~@-]|%[0-9A-Fa-f]{2})+")
_REPORT = """<?xml version="1.0" encoding="utf-8"?>
<c:calendar-query xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav">
<d:prop><d:getetag/><c:calendar-data/></d:prop>
<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">
<c:time-range start="{:%Y%m%dT%H%M%SZ}" end="{:%Y%m%dT%H%M%SZ}"/>
</c:comp-filter></c:comp-filter></c:filter>
</c:calendar-query>"""

_discovered: WeakKeyDictionary[Kernel, dict[str, Url]] = WeakKeyDictionary()
"""By the policy's entry, since discovery costs up to four round trips."""


@dataclass(frozen=True)
class Stored:
    data: bytes
    etag: str


@dataclass(frozen=True)
class Collection:
    server: Server
    url: Url

    @classmethod
    async def open(cls, kernel: Kernel, name: str, entry: Calendar) -> "Collection":
        server, known = await Server.of(kernel, name, entry), _discovered.setdefault(kernel, {})
        if repr(entry) not in known:
            known[repr(entry)] = await discover(server)
        return cls(server, known[repr(entry)])

    async def between(self, start: int, end: int) -> bytes:
        query = _REPORT.format(datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC))
        answer = await self.server.follow("REPORT", self.url, XML | {"depth": "1"}, query.encode(), MAX_CALENDAR)
        return self.server.expect(answer, 207).data

    async def get(self, event: str) -> Stored | None:
        # Servers alter the ETag of what they compress, and it then matches nothing.
        answer = await self.server.ask("GET", self._place(event), {"accept-encoding": "identity"})
        if self.server.expect(answer, 200, 404, 410).status != 200:
            return None
        if answer.etag is None:
            raise self.server.fault("its server gives no ETag, so a change could overwrite someone else's")
        return Stored(answer.data, answer.etag)

    async def write(self, event: str, data: bytes | None, old: Stored | None) -> None:
        """Put `data` in the place of exactly `old`. None stands for no event."""
        headers = {"if-none-match": "*"} if old is None else {"if-match": old.etag}
        if data is None:
            answer = await self.server.ask("DELETE", self._place(event), headers)
        else:
            headers["content-type"] = "text/calendar; charset=utf-8"
            answer = await self.server.ask("PUT", self._place(event), headers, data)
        if answer.status >= 500:
            # A gateway may give up on a write that the server goes on to make.
            raise Refuse("unreachable", str(self.server.fault(f"its server answered HTTP {answer.status}")))
        self.server.expect(answer, 200, 201, 204)

    def _place(self, event: str) -> Url:
        if not _SEGMENT.fullmatch(event) or climbs(event) or re.search(r"[/\\\x00-\x1f]", unquote(unquote(event))):
            raise Refuse("failed", f"{event[:80]!r} is not the id of an event; use one from a listing.")
        return replace(self.url, target=self.url.target + event)
