"""For `lockgate doctor`: reaches each calendar afresh, and changes nothing."""

from lockgate.capabilities.events import Finding
from lockgate.kernel.brokers.calendar.discovery import Unchosen, discover
from lockgate.kernel.brokers.calendar.reading import fetch_feed, zone_of
from lockgate.kernel.brokers.calendar.server import MAX_CALENDAR, Server
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Refuse
from lockgate.sandbox import disk
from lockgate.workers.policy.calendars import Calendar


async def check(kernel: Kernel) -> list[Finding]:
    return [await _finding(kernel, name, entry) for name, entry in kernel.policy.document.calendars.items()]


async def _finding(kernel: Kernel, name: str, entry: Calendar) -> Finding:
    try:
        detail = f"{await _reached(kernel, name, entry)}; times in {zone_of(name, entry)}"
    except Unchosen as error:
        return Finding(area="calendars", name=name, grade="fail", detail=error.listed)
    except Refuse as error:
        return Finding(area="calendars", name=name, grade="fail", detail=str(error))
    except OSError as error:
        return Finding(area="calendars", name=name, grade="fail", detail=f"{entry.path}: {error.strerror}")
    if entry.writable and not kernel.policy.document.own_addresses:
        detail += "; to invite people, put your address in `addresses` under [owner]"
        return Finding(area="calendars", name=name, grade="note", detail=detail)
    return Finding(area="calendars", name=name, grade="ok", detail=detail)


async def _reached(kernel: Kernel, name: str, entry: Calendar) -> str:
    if entry.caldav is not None:
        return str(await discover(await Server.of(kernel, name, entry)))
    if entry.path is None:
        place, data = "its url", await fetch_feed(kernel, name, entry)
    elif found := disk.contents(entry.path, MAX_CALENDAR):
        place, data = entry.path, found[0]
    else:
        raise Refuse("missing", f"{entry.path} does not exist")
    # Without its zero bytes, UTF-16 passes too.
    if b"BEGIN:VCALENDAR" not in data[:65_536].replace(b"\0", b"").upper():
        raise Refuse("failed", f"{place} does not hold iCalendar data")
    return f"{place} (read-only)"
