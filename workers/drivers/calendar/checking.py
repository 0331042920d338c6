"""For `lockgate doctor`: reaches a calendar afresh, and changes nothing. The answer is a `Finding`."""

from collections.abc import Iterator

from lockgate.capabilities.dav import Query
from lockgate.capabilities.driving import Serve
from lockgate.capabilities.events import Finding
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.drivers.calendar.discovery import Unchosen, discover
from lockgate.workers.drivers.calendar.server import Server, zone_of
from lockgate.workers.drivers.serving import serve


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    yield _finding(Server(channel, order)).model_dump_json().encode()


def _finding(server: Server) -> Finding:
    name = server.scope.name
    try:
        detail = f"{_reached(server)}; times in {zone_of(server.scope.name, server.settings)}"
    except Unchosen as error:
        return Finding(area="calendars", name=name, grade="fail", detail=error.listed)
    except Refusal as error:
        return Finding(area="calendars", name=name, grade="fail", detail=str(error))
    if server.settings.caldav is not None and not server.settings.owner:
        detail += "; to invite people, put your address in `addresses` under [owner]"
        return Finding(area="calendars", name=name, grade="note", detail=detail)
    return Finding(area="calendars", name=name, grade="ok", detail=detail)


def _reached(server: Server) -> str:
    if server.settings.caldav is not None:
        return str(discover(server))
    place, start = server.settings.path or "its url", next(filter(None, server.read(Query(), 200)), b"")
    # Without its zero bytes, UTF-16 passes too.
    if b"BEGIN:VCALENDAR" not in start[:65_536].replace(b"\0", b"").upper():
        raise Refusal("failed", f"{place} does not hold iCalendar data")
    return f"{place} (read-only)"
