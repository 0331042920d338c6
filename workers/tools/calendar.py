"""The bundled calendar tools. Each event is an item that its own people may see, written by its organiser."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from lockgate.workers import (
    Item,
    ReadableCalendar,
    ReadableEvent,
    Recipients,
    ToolError,
    WritableCalendar,
    WritableEvent,
    tool,
)
from lockgate.workers.tools.calendar_blocks import calendars_in
from lockgate.workers.tools.calendar_edits import Details, Editor, new_event
from lockgate.workers.tools.calendar_events import SLACK, Expansion, Occurrence, TooCostly, time_limit
from lockgate.workers.tools.calendar_times import (
    Span,
    gaps,
    instant,
    iso,
    parse_range,
    parse_times,
    shown,
    windows,
)
from lockgate.workers.tools.invitations import ANSWERS, Answer, Organiser
from lockgate.workers.tools.paging import PageNumber, one_line

EVENTS_ON_A_PAGE = 50
MAX_SLOTS = 200
MAX_PEOPLE_SHOWN = 30
LONGEST_LINE = 300
LONGEST_NOTES = 1_000
SECONDS_FOR_AN_EDIT = 10

_YEAR = timedelta(days=366)
_WHO_SENDS = "The calendar's server sends any invitation or notice, if it does scheduling; Lockgate mails nobody."

Calendars = Annotated[list[ReadableCalendar], "Calendars' names. Leave it out for all."]
From = Annotated[str | None, "YYYY-MM-DD or YYYY-MM-DDTHH:MM. Leave both ends out for a week from today."]
Until = Annotated[str | None, "The last day, which is included, or a time. Default: the end of the first day."]
Which = Annotated[str | None, 'For a repeating event: its `occurrence` in the listing, or "all" for the series.']
Notified = Annotated[Recipients | None, "Everyone already on the event except the owner, since they are told."]


@dataclass(frozen=True)
class _Entry:
    event: Occurrence
    id: str | None
    calendar: ReadableCalendar | ReadableEvent

    @property
    def span(self) -> Span:
        return self.event.span(self.calendar.zone)

    @property
    def busy(self) -> bool:
        declined = any(self.event.attendees.get(address) == "DECLINED" for address in self.calendar.owner)
        return not declined and not self.event.transparent


@tool
def list_events(calendars: Calendars, start: From = None, end: Until = None, page: PageNumber = 1) -> list[Item]:
    """List calendar events in order, with each occurrence of those that repeat. It also tells today's date."""
    zone = calendars[0].zone
    span = parse_range(start, end, zone)
    entries, warning = _entries(calendars, span)
    on_page = entries[(page - 1) * EVENTS_ON_A_PAGE : page * EVENTS_ON_A_PAGE]
    if page > 1 and not on_page:
        raise ToolError(f"There is no page {page}.")
    items = [_item(entry, zone) for entry in on_page]
    more = f"There are more: call again with page={page + 1}." if len(entries) > page * EVENTS_ON_A_PAGE else ""
    notes = ["" if items else f"No events from {shown(*span, zone)}.", _clock(zone), warning, more]
    # Readers intersect, so a line with none of its own would take away those of every event.
    readers = set.intersection(*(entry.event.people for entry in on_page)) if on_page else set()
    return [*items, Item(f"[{' '.join(filter(None, notes))}]", readers=sorted(readers)[:1_000])]


@tool
def read_event(event: ReadableEvent) -> Item:
    """Read one event that is within a year of today. Of a series, it shows the next occurrence."""
    now, zone = datetime.now(event.zone), event.zone
    expansion = Expansion((now - _YEAR, now + _YEAR))
    found = (one for block in calendars_in(event.read()) for one in expansion.of(block, zone))
    entries = sorted((_Entry(one, event.name.strip(), event) for one in found), key=lambda entry: entry.span)
    if not entries:
        raise ToolError("That event is not within a year of today, or cannot be read.")
    return _item(next((entry for entry in entries if entry.span[1] > now), entries[-1]), zone)


@tool
def free_slots(
    calendars: Calendars,
    start: From = None,
    end: Until = None,
    minutes: Annotated[int, "The shortest slot wanted.", Field(ge=1, le=1_440)] = 30,
    day_start: Annotated[str, Field(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")] = "09:00",
    day_end: Annotated[str, Field(pattern=r"^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$")] = "17:00",
) -> str:
    """Find the times when the owner is free. It reveals nothing about any event, so prefer it for scheduling."""
    if day_end <= day_start:
        raise ToolError("day_end must come after day_start.")
    zone = calendars[0].zone
    span = parse_range(start, end, zone)
    entries, warning = _entries(calendars, span)
    busy = [entry.span for entry in entries if entry.busy]
    hours = time.fromisoformat(day_start), time.fromisoformat(day_end.replace("24:", "00:"))
    free = (gap for window in windows(span, *hours, zone) for gap in gaps(window, busy))
    slots = [shown(*gap, zone) for gap in free if gap[1] - gap[0] >= timedelta(minutes=minutes)]
    none = "" if slots else f"No {minutes} minutes are free between {day_start} and {day_end}."
    more = f"Only the first {MAX_SLOTS} are shown." if len(slots) > MAX_SLOTS else ""
    return "\n".join([*slots[:MAX_SLOTS], f"[{' '.join(filter(None, (none, _clock(zone), warning, more)))}]"])


@tool
def create_event(
    calendar: WritableCalendar,
    title: Annotated[str, Field(min_length=1)],
    start: Annotated[str, "YYYY-MM-DDTHH:MM in the calendar's zone or with an offset; YYYY-MM-DD for all day."],
    end: Annotated[str | None, "A time, or an all-day event's last day. Default: one hour, or one day."] = None,
    attendees: Annotated[Recipients | None, "Mail addresses to invite."] = None,
    location: str | None = None,
    description: str | None = None,
    repeat: Annotated[str | None, "An RRULE, such as FREQ=WEEKLY;BYDAY=MO;COUNT=10."] = None,
) -> str:
    """Add an event to a calendar, and invite people to it."""
    zone = calendar.zone
    first, last = parse_times(start, end or None, zone, None)
    text = new_event(first, last, Details(title, location, description, attendees or ()), repeat, zone)
    created = f"Created {calendar.add(text, attendees)}: {shown(first, last, zone)} ({zone})."
    return f"{created} Attendees: {', '.join(attendees)}. {_WHO_SENDS}" if attendees else created


@tool
def change_event(
    event: WritableEvent,
    occurrence: Which = None,
    title: str | None = None,
    start: Annotated[str | None, "The new start. For a series: one of its days, with the new time."] = None,
    end: Annotated[str | None, "Default: it keeps its length."] = None,
    location: str | None = None,
    description: str | None = None,
    notify: Notified = None,
    invite: Annotated[Recipients | None, "Mail addresses to add."] = None,
    uninvite: Annotated[Recipients | None, "Mail addresses to take off."] = None,
) -> str:
    """Change an event, one occurrence of it or its whole series. What is left out stays as it is."""
    details = Details(title, location, description, invite or (), uninvite or ())
    if not (details.texts() or start or end or invite or uninvite):
        raise ToolError("Nothing to change was given.")
    text, zone = event.read(), event.zone
    with _editing():
        editor = Editor(text, occurrence, zone)
        editor.change(details, start or None, end or None)
    event.replace(editor.calendar.text(), notify, invite, uninvite)
    return f"Changed {editor.subject}. {_WHO_SENDS if notify or invite or uninvite else ''}".strip()


@tool
def cancel_event(event: WritableEvent, occurrence: Which = None, notify: Notified = None) -> str:
    """Remove an event, one occurrence of it or its whole series from the calendar."""
    text, zone = event.read(), event.zone
    with _editing():
        editor = Editor(text, occurrence, zone)
        remains = editor.cancel()
    if remains:
        event.replace(editor.calendar.text(), notify)
    else:
        event.delete(notify)
    return f"Cancelled {editor.subject}. {_WHO_SENDS if notify else ''}".strip()


@tool
def answer_event(event: WritableEvent, answer: Answer, organiser: Organiser, occurrence: Which = None) -> str:
    """Accept or decline an invitation that is in the calendar. Only its organiser is told."""
    text, zone = event.read(), event.zone
    with _editing():
        editor = Editor(text, occurrence, zone)
    event.answer(ANSWERS[answer], organiser, editor.occurrence)
    return f"Marked {editor.subject} as {ANSWERS[answer].lower()}. {_WHO_SENDS}"


@contextlib.contextmanager
def _editing() -> Iterator[None]:
    try:
        with time_limit(SECONDS_FOR_AN_EDIT):
            yield
    except (ValueError, LookupError, TooCostly):
        raise ToolError("The event's times or its rule cannot be read; change it in a calendar program.") from None


def _entries(calendars: list[ReadableCalendar], span: Span) -> tuple[list[_Entry], str]:
    """What takes place in a span, in order, and a warning if that may not be all."""
    expansion, entries = Expansion(span), []
    for calendar in calendars:
        for document in calendar.read(span[0] - SLACK, span[1] + SLACK):
            blocks = calendars_in(document.text)
            if not blocks and document.id is None:
                raise ToolError(f"The calendar {calendar.calendar} is not iCalendar data: it has no BEGIN:VCALENDAR.")
            expansion.unreadable += not blocks
            events = (event for block in blocks for event in expansion.of(block, calendar.zone))
            entries += [_Entry(event, document.id, calendar) for event in events if event.status != "CANCELLED"]
    warning = f"Left out as broken or repeating too often: {expansion.unreadable}; such events may fall in these times."
    return sorted(entries, key=lambda entry: entry.span), warning if expansion.unreadable else ""


def _item(entry: _Entry, zone: ZoneInfo) -> Item:
    event, own_zone = entry.event, entry.calendar.zone
    times = entry.span if isinstance(event.start, datetime) else (event.start, event.end)
    original = event.original
    if isinstance(original, datetime):
        original = instant(original, own_zone).astimezone(zone)
    facts = {
        "id" if entry.id else "calendar": entry.id or f"{entry.calendar.calendar} (read-only)",
        "occurrence": iso(original) if original and entry.id else "",
        "repeats": "yes" if original and not entry.id else "",
        "status": ", ".join(["tentative"] * (event.status == "TENTATIVE") + ["shown as free"] * (not entry.busy)),
        "unknown time zone, read as local": one_line(event.unknown_zone or "", LONGEST_LINE),
        "where": one_line(event.location, LONGEST_LINE),
        "organiser": event.organiser,
        "attendees": _attendees(event),
        "notes": one_line(event.description, LONGEST_NOTES),
    }
    lines = [f"{shown(*times, zone)}: {one_line(event.title, LONGEST_LINE) or '(no title)'}"]
    lines += [f"  {name}: {value}" for name, value in facts.items() if value]
    authors = [event.organiser] if event.organiser and event.organiser not in entry.calendar.owner else []
    return Item("\n".join(lines), readers=sorted(event.people)[:1_000], authors=authors)


def _attendees(event: Occurrence) -> str:
    answers = {"ACCEPTED": " (accepted)", "DECLINED": " (declined)", "TENTATIVE": " (tentative)"}
    named = [address + answers.get(answer, "") for address, answer in event.attendees.items()]
    others = len(named) - MAX_PEOPLE_SHOWN
    return ", ".join(named[:MAX_PEOPLE_SHOWN]) + (f" and {others} more" if others > 0 else "")


def _clock(zone: ZoneInfo) -> str:
    return f"Times are in {zone}, where it is now {datetime.now(zone):%a %Y-%m-%d %H:%M}."
