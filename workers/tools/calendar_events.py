"""Expands events into occurrences. A series that is broken, or too costly to expand, is counted and passed over."""

import contextlib
import functools
import re
import signal
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from typing import Any

import icalendar
import recurring_ical_events

from lockgate.capabilities.addresses import parse_address
from lockgate.workers.tools.calendar_blocks import Block, split
from lockgate.workers.tools.calendar_times import DAY, Span, instant

SLACK = 2 * DAY
"""Covers any zone's distance from UTC, which servers and libraries ignore for floating times and days."""
MAX_OCCURRENCES = 10_000
SECONDS_FOR_A_SERIES = 1.0
PATIENCE = 5
"""After this many series have run out of time, the rest get a twentieth of it."""
REPEATS = ("RRULE", "RDATE", "RECURRENCE-ID")


class TooCostly(BaseException):
    """Not an Exception, so that no library swallows it."""


@dataclass(frozen=True)
class Occurrence:
    start: date
    end: date
    original: date | None
    """Where its series put it, before any move. None if it does not repeat."""
    title: str
    location: str
    description: str
    organiser: str | None
    attendees: dict[str, str]
    """Each one's answer, by address."""
    status: str
    transparent: bool
    unknown_zone: str | None

    @property
    def people(self) -> set[str]:
        return {*self.attendees, *([self.organiser] if self.organiser else [])}

    def span(self, zone: tzinfo) -> Span:
        return instant(self.start, zone), instant(self.end, zone)


@dataclass
class Expansion:
    """The occurrences in a span of any number of calendars, and how many series could not be read."""

    span: Span
    unreadable: int = 0
    _slow: int = field(default=0, init=False)

    def of(self, calendar: Block, zone: tzinfo) -> Iterator[Occurrence]:
        load_zones(calendar)
        for events in _series(calendar):
            if not _may_overlap(events, self.span):
                continue
            try:
                with time_limit(SECONDS_FOR_A_SERIES / (1 if self._slow < PATIENCE else 20)):
                    found = occurrences(calendar, events, self.span, zone)
            except (Exception, TooCostly) as error:
                self.unreadable += 1
                self._slow += isinstance(error, TooCostly)
            else:
                yield from found


def occurrences(calendar: Block, events: list[Block], span: Span, zone: tzinfo) -> list[Occurrence]:
    """Of one series, after `load_zones`."""
    repeats = any(event.all(*REPEATS) for event in events)
    series = parsed(Block("VCALENDAR", calendar.all("X-WR-TIMEZONE"), events))
    unknown_zone = next(filter(None, (_unknown_zone(event["DTSTART"]) for event in series.subcomponents)), None)
    found = recurring_ical_events.of(series).occurrences_between(span[0] - SLACK, span[1] + SLACK)
    if len(found) > MAX_OCCURRENCES:
        raise TooCostly
    nearby = (_occurrence(one.as_component(False), repeats, unknown_zone) for one in found)
    return [one for one in nearby if _overlaps(one.span(zone), span)]


def parsed(block: Block) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return icalendar.Component.from_ical(_tidy(block))


def _tidy(block: Block) -> bytes:
    """The library takes a space at the end of a line for part of a date."""
    return "\r\n".join(line.rstrip() for line in block.text().split("\r\n")).encode()


def load_zones(calendar: Block) -> None:
    _load_zones(tuple(_tidy(zone) for zone in calendar.inner("VTIMEZONE")))


@functools.lru_cache(maxsize=1)
def _load_zones(definitions: tuple[bytes, ...]) -> None:
    """The library remembers zones by name, and two calendars may mean different things by one name."""
    icalendar.timezone.tzp.use_zoneinfo()
    for definition in definitions:
        with contextlib.suppress(Exception, TooCostly), time_limit(SECONDS_FOR_A_SERIES):
            icalendar.Component.from_ical(definition)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In processor time. A rule that never matches, such as each 30 February, yields nothing that could be counted."""

    def interrupt(*_: object) -> None:
        raise TooCostly

    signal.signal(signal.SIGVTALRM, interrupt)
    outer, _ = signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, outer)


def address_in(value: object) -> str | None:
    """iCloud names people by a path, with the address beside it."""
    for text in (re.sub(r"(?i)^mailto:", "", str(value)), getattr(value, "params", {}).get("EMAIL", "")):
        with contextlib.suppress(ValueError):
            return parse_address(str(text))
    return None


def address_on(line: str) -> str | None:
    """As `address_in`, of a line that has not been parsed."""
    head, value = split(line)
    beside = re.search(r'(?i);EMAIL="?([^";:]+)', head)
    return address_in(value) or (address_in(beside[1]) if beside else None)


def _series(calendar: Block) -> list[list[Block]]:
    """Careless exporters give unrelated events one UID, so it groups only what repeats or was revised."""
    grouped: dict[object, list[Block]] = {}
    for number, event in enumerate(calendar.inner("VEVENT")):
        uid = event.value("UID")
        grouped.setdefault(uid or number, []).append(event)
    series: list[list[Block]] = []
    for events in grouped.values():
        revised = len({event.value("SEQUENCE") for event in events}) > 1
        together = revised or any(event.all(*REPEATS) for event in events)
        series += [events] if together else [[event] for event in {one.text(): one for one in events}.values()]
    return series


def _may_overlap(events: list[Block], span: Span) -> bool:
    """Years of single events are ruled out by their digits, which is far quicker than parsing them."""
    if len(events) > 1 or events[0].all(*REPEATS, "DURATION"):
        return True
    days = [split(line)[1][:8] for line in events[0].all("DTSTART", "DTEND")]
    if not days or not all(re.fullmatch(r"\d{8}", day) for day in days):
        return True
    return min(days) <= f"{span[1] + SLACK:%Y%m%d}" and max(days) >= f"{span[0] - SLACK:%Y%m%d}"


def _overlaps(event: Span, span: Span) -> bool:
    return event[0] < span[1] and (event[1] > span[0] or event[0] == span[0])


def _occurrence(event: Any, repeats: bool, unknown_zone: str | None) -> Occurrence:
    attendees = {
        address: str(getattr(one, "params", {}).get("PARTSTAT", "")).upper()
        for one in _listed(event, "ATTENDEE")
        if (address := address_in(one))
    }
    return Occurrence(
        start=event["DTSTART"].dt,
        end=event["DTEND"].dt,
        original=event["RECURRENCE-ID"].dt if repeats else None,
        title=_words(event, "SUMMARY"),
        location=_words(event, "LOCATION"),
        description=_words(event, "DESCRIPTION"),
        organiser=next(map(address_in, _listed(event, "ORGANIZER")), None),
        attendees=attendees,
        status=_words(event, "STATUS").upper(),
        transparent=_words(event, "TRANSP").upper() == "TRANSPARENT",
        unknown_zone=unknown_zone,
    )


def _unknown_zone(start: Any) -> str | None:
    floating = isinstance(start.dt, datetime) and start.dt.tzinfo is None
    return start.params.get("TZID") if floating else None


def _listed(event: Any, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _words(event: Any, name: str) -> str:
    """On one line, so that an event's text cannot pass for another event."""
    return " ".join(" ".join(map(str, _listed(event, name))).split())
