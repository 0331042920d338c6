"""Builds new events, and edits one occurrence or a whole series, touching no line that it need not."""

import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import icalendar

from lockgate.workers import ToolError
from lockgate.workers.tools.calendar_blocks import Block, calendars_in, name_of, split
from lockgate.workers.tools.calendar_events import REPEATS, address_on, load_zones, occurrences, parsed
from lockgate.workers.tools.calendar_times import DAY, instant, iso, parse_times, parse_when

_STAMP = "%Y%m%dT%H%M%S"
_RULE = re.compile(
    r"FREQ=(DAILY|WEEKLY|MONTHLY|YEARLY)"
    r"(;((COUNT|INTERVAL)=[1-9]\d{0,3}|UNTIL=\d{8}(T\d{6}Z)?|(BYDAY|BYMONTHDAY|BYMONTH|BYSETPOS|WKST)=[A-Z\d,+-]+))*"
)
_ZONE_YEARS = 20


@dataclass(frozen=True)
class Details:
    """None leaves a thing as it is, and empty text clears it."""

    title: str | None
    location: str | None
    description: str | None
    invite: Iterable[str] = ()
    uninvite: Iterable[str] = ()

    def texts(self) -> dict[str, str]:
        named = {"SUMMARY": self.title, "LOCATION": self.location, "DESCRIPTION": self.description}
        return {name: text for name, text in named.items() if text is not None}


def new_event(start: date, end: date, details: Details, repeat: str | None, zone: ZoneInfo) -> str:
    """The kernel adds its UID and its organiser."""
    event = Block("VEVENT", [_stamp()])
    calendar = Block("VCALENDAR", ["VERSION:2.0", "PRODID:-//Lockgate//EN"], [event])
    if repeat and isinstance(start, datetime):
        # In UTC, a series would move by an hour whenever the clocks change.
        definition = icalendar.Timezone.from_tzinfo(
            zone, zone.key, start.date() - 366 * DAY, start.date() + _ZONE_YEARS * 366 * DAY
        )
        calendar.children[:0] = calendars_in(f"BEGIN:VCALENDAR\n{definition.to_ical().decode()}")[0].children
        for name, when in (("DTSTART", start), ("DTEND", end)):
            event.put(f"{name};TZID={zone.key}:{instant(when, zone).astimezone(zone):{_STAMP}}")
    else:
        event.lines += [_plain("DTSTART", start), _plain("DTEND", end)]
    if repeat:
        event.put(_rule(repeat, start, zone))
    _describe(event, details, details.texts())
    return calendar.text()


class Editor:
    """One stored event with its exceptions. `which` is an occurrence's original start, or "all"."""

    def __init__(self, text: str, which: str | None, zone: ZoneInfo) -> None:
        found = calendars_in(text)
        if len(found) != 1 or not found[0].inner("VEVENT"):
            raise ToolError("That is not an event; use an id from a listing.")
        self.calendar, self._zone = found[0], zone
        load_zones(self.calendar)
        self._master = next((one for one in self._events if not one.all("RECURRENCE-ID")), None)
        self._repeats = any(one.all(*REPEATS) for one in self._events)
        if self._repeats and not which:
            raise ToolError('This event repeats. Give `occurrence` from the listing, or "all" for the whole series.')
        whole = not self._repeats or (which or "").strip().lower() == "all"
        self._single = None if whole else self._exception(parse_when("occurrence", which or "", zone))

    @property
    def subject(self) -> str:
        return "that occurrence" if self._single else "the whole series" if self._repeats else "the event"

    @property
    def occurrence(self) -> list[str]:
        """The lines that say which one was chosen, if one was."""
        names = ("RECURRENCE-ID", "DTSTART", "DTEND")
        return [line for name in names for line in self._single.all(name)[:1]] if self._single else []

    def change(self, details: Details, start: str | None, end: str | None) -> None:
        lead = self._single or self._master or self._events[0]
        before = {name: lead.value(name) for name in details.texts()}
        if start or end:
            if self._repeats and self._single is None:
                self._move_series(start, end)
            else:
                self._move(lead, start, end)
        for event in [self._single] if self._single else self._events:
            # An exception keeps a text of its own.
            texts = {name: text for name, text in details.texts().items() if event.value(name) == before[name]}
            _describe(event, details, texts)
            _revise(event)

    def cancel(self) -> bool:
        """Whether anything is left to store."""
        if self._single is None:
            return False
        self.calendar.children.remove(self._single)
        if self._master is not None:
            original = parsed(self._single)["RECURRENCE-ID"].dt
            self._master.lines.append(self._like(self._master, "EXDATE", original))
            _revise(self._master)
        return bool(self._events)

    @property
    def _events(self) -> list[Block]:
        return self.calendar.inner("VEVENT")

    def _exception(self, original: date) -> Block:
        """The component for one occurrence, made from the series if it has none yet."""
        moment = instant(original, self._zone)
        for event in self._events:
            if "THISANDFUTURE" in "".join(event.all("RECURRENCE-ID")).upper():
                raise ToolError("This series was split in a way that only a calendar program can edit.")
        for event in self._events:
            if event.all("RECURRENCE-ID") and instant(parsed(event)["RECURRENCE-ID"].dt, self._zone) == moment:
                return event
        nearby = occurrences(self.calendar, self._events, (moment - DAY, moment + DAY), self._zone)
        found = next((one for one in nearby if one.original and instant(one.original, self._zone) == moment), None)
        if found is None or self._master is None:
            raise ToolError(f"The series has no occurrence at {iso(original)}; copy `occurrence` from a listing.")
        event = copy.deepcopy(self._master)
        event.drop("RRULE", "RDATE", "EXDATE", "EXRULE")
        event.put(self._like(event, "RECURRENCE-ID", found.start))
        self._set_times(event, found.start, found.end)
        self.calendar.children.append(event)
        return event

    def _move(self, event: Block, start: str | None, end: str | None) -> None:
        old = parsed(event)
        timed = isinstance(old.start, datetime)
        start = start or iso(instant(old.start, self._zone) if timed else old.start)
        same_kind = isinstance(parse_when("start", start, self._zone), datetime) == timed
        self._set_times(event, *parse_times(start, end, self._zone, self._length(event) if same_kind else None))

    def _move_series(self, start: str | None, end: str | None) -> None:
        """Only the time of day. Another day would change what the rule and each of its exceptions mean."""
        master = self._master
        if master is None or start is None:
            raise ToolError("To move a series that you organise, give the new start of one of its occurrences.")
        first, last = parse_times(start, end, self._zone, self._length(master))
        shift = self._shift(master, first)
        length = instant(last, self._zone) - instant(first, self._zone)
        for event in self._events:
            moved = ("DTSTART", "EXDATE", "RDATE", "RRULE") if event is master else ("RECURRENCE-ID",)
            event.lines = [_shifted(line, shift) if name_of(line) in moved else line for line in event.lines]
        begins = parsed(master).start
        self._set_times(master, begins, instant(begins, self._zone) + length)

    def _shift(self, master: Block, first: date) -> timedelta:
        begins = parsed(master).start
        finer = re.search("HOUR|MINUTE|SECOND", master.value("RRULE").upper())
        if isinstance(begins, datetime) and isinstance(first, datetime) and not finer:
            clock = begins.tzinfo or self._zone
            local = first.astimezone(clock)
            day = instant(local.date(), clock), instant(local.date() + DAY, clock)
            if any(one.span(self._zone)[0] >= day[0] for one in occurrences(self.calendar, [master], day, self._zone)):
                return local.replace(tzinfo=None) - datetime.combine(local.date(), begins.time())
        raise ToolError(
            "A series can only move to another time of day: give a start on a day when it occurs. "
            "For other days, cancel it and create another."
        )

    def _length(self, event: Block) -> timedelta:
        old = parsed(event)
        zone = self._zone if isinstance(old.start, datetime) else UTC
        return instant(old.end, zone) - instant(old.start, zone)

    def _set_times(self, event: Block, start: date, end: date) -> None:
        lines = [self._like(event, "DTSTART", start), self._like(event, "DTEND", end)]
        event.drop("DTSTART", "DTEND", "DURATION")
        event.lines += lines

    def _like(self, event: Block, name: str, when: date) -> str:
        """A time written as the event's start is: in its zone, floating or in UTC."""
        head, value = split(event.all("DTSTART")[0])
        begins = parsed(event).start
        if not isinstance(when, datetime) or not isinstance(begins, datetime):
            return _plain(name, when)
        local = instant(when, self._zone).astimezone(begins.tzinfo or self._zone)
        if value.strip().endswith("Z") or local.fold:
            return _plain(name, local)
        return f"{name}{head[len('DTSTART') :]}{local:{_STAMP}}"


def _plain(name: str, when: date) -> str:
    if isinstance(when, datetime):
        return f"{name}:{when.astimezone(UTC):{_STAMP}}Z"
    return f"{name};VALUE=DATE:{when:%Y%m%d}"


def _shifted(line: str, shift: timedelta) -> str:
    return re.sub(r"\d{8}T\d{6}", lambda found: f"{datetime.strptime(found[0], _STAMP) + shift:{_STAMP}}", line)


def _rule(repeat: str, start: date, zone: ZoneInfo) -> str:
    rule = repeat.strip().upper().removeprefix("RRULE:")
    try:
        if not _RULE.fullmatch(rule) or ("COUNT=" in rule and "UNTIL=" in rule):
            raise ValueError(rule)
        icalendar.vRecur.from_ical(rule)
        if isinstance(start, datetime) and (until := re.search(r"UNTIL=(\d{8})(?!T)", rule)):
            last = instant(date.fromisoformat(until[1]) + DAY, zone) - timedelta(seconds=1)
            rule = rule.replace(until[0], f"UNTIL={last:{_STAMP}}Z")
    except ValueError:
        raise ToolError("repeat: write a daily to yearly rule, such as FREQ=WEEKLY;BYDAY=MO,TH;COUNT=10.") from None
    return f"RRULE:{rule}"


def _describe(event: Block, details: Details, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        # Outlook shows its HTML copy of a description in place of the plain one.
        event.drop(name, *(["X-ALT-DESC"] if name == "DESCRIPTION" else []))
        if text:
            event.lines.append(f"{name}:{_escaped(text)}")
    present = {line: address_on(line) for line in event.all("ATTENDEE")}
    event.lines = [line for line in event.lines if present.get(line) not in set(details.uninvite)]
    for address in dict.fromkeys(details.invite):
        if address not in present.values():
            event.lines.append(f"ATTENDEE;ROLE=REQ-PARTICIPANT;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:mailto:{address}")


def _escaped(text: str) -> str:
    """The library's own escaping would make a line break of the `\\N` in `C:\\New`."""
    text = text.replace("\r\n", "\n")
    if control := re.search(r"[\x00-\x08\x0b-\x1f\x7f\x85\u2028\u2029]", text):
        raise ToolError(f"An event cannot hold the character {control[0]!r}, so nothing was written. Leave it out.")
    return re.sub(r"[\\;,]", r"\\\g<0>", text).replace("\n", "\\n")


def _revise(event: Block) -> None:
    sequence = event.value("SEQUENCE")
    event.put(f"SEQUENCE:{int(sequence) + 1 if sequence.isdecimal() else 1}")
    event.put(_stamp())


def _stamp() -> str:
    return _plain("DTSTAMP", datetime.now(UTC))
