"""What a tool asks of a calendar's driver. None of it holds a URL, a header or a query."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Data, Line
from lockgate.capabilities.values import Value

Moment = Annotated[int, Field(ge=-5 * 10**9, le=10**11)]
"""Seconds since 1970, in UTC."""
WHOLE, EVENTS = b"whole", b"events"


class DescribeCalendar(Value):
    """Answer: `CalendarSettings`."""

    kind: Literal["describe_calendar"] = "describe_calendar"


class ReadCalendar(Value):
    """The answer's first line is `WHOLE` or `EVENTS`.

    A file or a feed follows whole. From a server come the id and the text of each event that overlaps the range,
    each ended by a zero byte. No lengths are given, since striking a secret would change them.
    """

    kind: Literal["read_calendar"] = "read_calendar"
    start: Moment
    end: Moment


class ReadEvent(Value):
    """The answer's first line is the event's version, and the rest is the event."""

    kind: Literal["read_event"] = "read_event"


class AddEvent(Value):
    """The composer chooses its UID and its place, so that it can replace nothing. Answer: its id."""

    kind: Literal["add_event"] = "add_event"
    data: Data


class ChangeEvent(Value):
    """Replaces the event, or with no `data` deletes it, if it is still the `version` that was read."""

    kind: Literal["change_event"] = "change_event"
    version: Line
    data: Data | None


class AnswerEvent(Value):
    """Sets the owner's answer, if the event is still the `version` that was read."""

    kind: Literal["answer_event"] = "answer_event"
    version: Line
    answer: Literal["ACCEPTED", "DECLINED", "TENTATIVE"]
    occurrence: Annotated[tuple[Line, ...], Field(max_length=3)] = ()
    """For one of a series: its RECURRENCE-ID line, and unless that is stored, its DTSTART and DTEND lines."""


class CalendarSettings(Value):
    timezone: str
    owner: tuple[str, ...]
    """The owner's addresses. A handle that cannot read is not told them."""
