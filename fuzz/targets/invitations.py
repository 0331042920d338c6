"""The composer's scan of an event for the people whom a server could notify.

What is sent reads back as the lines that were checked. If a tool could have written it, icalendar finds
no attendee or organiser in it whom the scan missed.
"""

import icalendar

from fuzz import checks
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar import lines


def seeds() -> list[bytes]:
    properties = [
        "ATTENDEE:mailto:ann@example.com",
        'ORGANIZER;CN="Bob, B";ROLE=CHAIR:MAILTO:Bob@Example.com',
        "atten\r\n dee;RSVP=TRUE:mailto:ann@exam\r\n\tple.com",
        'a.ATTENDEE;DELEGATED-TO="mailto:bob@example.com","mailto:cy@example.com":mailto:ann@example.com',
        "BEGIN:VALARM\r\nACTION:DISPLAY\r\nTRIGGER:-PT5M\r\nATTENDEE:mailto:ann@example.com\r\nEND:VALARM",
        f"DESCRIPTION:{'é' * 40}\\nATTENDEE:mailto:ann@example.com",
    ]
    event = "BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:1\r\n{}\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    return [event.format(one).encode() for one in properties]


def run(data: bytes) -> bool:
    try:
        checked = lines.read(data)
        people = lines.people(checked)
        sent = lines.written(checked)
    except Refusal as refusal:
        checks.one_line(refusal)
        return False
    assert lines.read(sent) == checked, "what is sent is not what was checked"
    try:
        lines.check_additions(checked, [])
    except Refusal:
        return False
    assert _invited(sent) <= people, "another parser finds someone whom the scan missed"
    return True


def _invited(sent: bytes) -> set[str]:
    """No one, if icalendar cannot read it, in whatever way it fails."""
    try:
        components = icalendar.Calendar.from_ical(sent).walk()
    except Exception:
        return set()
    found = [component.get(name, []) for component in components for name in ("ATTENDEE", "ORGANIZER")]
    names = [name for one in found for name in (one if isinstance(one, list) else [one])]
    return {str(name).lower().removeprefix("mailto:").removesuffix(".") for name in names}
