"""Handles to calendars and events, one class for each kind of access. They carry iCalendar text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, cast
from zoneinfo import ZoneInfo

from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import Drive
from lockgate.capabilities.scopes import CalendarScope
from lockgate.capabilities.values import Value
from lockgate.workers.drivers.calendar.messages import (
    WHOLE,
    AddEvent,
    AnswerEvent,
    CalendarSettings,
    ChangeEvent,
    DescribeCalendar,
    ReadCalendar,
    ReadEvent,
)
from lockgate.workers.errors import ToolError
from lockgate.workers.handles import Handle, Stream
from lockgate.workers.recipients import Recipients
from lockgate.workers.text import encoding_of


@dataclass(frozen=True)
class Document:
    """One event with its exceptions, from a server; or a whole file or feed, which has no id."""

    id: str | None
    text: str


class _CalendarHandle(Handle):
    @property
    def calendar(self) -> str:
        """The calendar's name in the policy."""
        return cast(CalendarScope, self._lent.scope).name

    @property
    def zone(self) -> ZoneInfo:
        """The calendar's `timezone`, or the machine's."""
        return ZoneInfo(self._settings.timezone)

    @property
    def owner(self) -> tuple[str, ...]:
        """The owner's addresses, if this handle can read."""
        return self._settings.owner

    @cached_property
    def _settings(self) -> CalendarSettings:
        return CalendarSettings.model_validate_json(self._ask(DescribeCalendar()))

    def _ask(self, request: Value, people: tuple[Recipients | None, ...] = ()) -> bytes:
        """The whole answer of the calendar's driver."""
        others = tuple(token for group in people if group for token in group.tokens)
        with self._link.lock:
            data = self._link.stage(request.model_dump_json().encode())
            first = self._link.ask(Drive(handle=self.token, others=others, data=data), Chunk)
        with Stream(self._link, first) as stream:
            return stream.readall()


class ReadableCalendar(_CalendarHandle):
    hint = "A calendar's name. Leave it out for the usual."
    kind = "calendar"
    takes = "name or nothing"

    def read(self, start: datetime, end: datetime) -> list[Document]:
        """At least every event between two moments. Recurrences are not expanded."""
        request = ReadCalendar(start=int(start.timestamp()), end=int(end.timestamp()))
        form, _, data = self._ask(request).partition(b"\n")
        if form == WHOLE:
            return [Document(None, _text(data))]
        fields = data.decode(errors="replace").split("\0")[:-1]
        return [Document(id, text) for id, text in zip(fields[::2], fields[1::2], strict=True)]


class WritableCalendar(_CalendarHandle):
    """Adds events. It can neither read nor replace one."""

    hint = "A calendar's name. Leave it out for the usual."
    kind = "calendar"
    access = "write"
    takes = "name or nothing"

    def add(self, text: str, *people: Recipients | None) -> str:
        """Returns the event's id. Everyone on it but the owner must be among `people`."""
        return self._ask(AddEvent(data=_bounded(text)), people).decode()


class ReadableEvent(_CalendarHandle):
    hint = "An event's id, from a listing."
    kind = "event"

    _version: str | None = None

    def read(self) -> str:
        version, _, data = self._ask(ReadEvent()).partition(b"\n")
        self._version = version.decode()
        return _text(data)


class WritableEvent(ReadableEvent):
    """Everyone on the event but the owner, before the change or after it, must be among `people`."""

    access = "write"

    def replace(self, text: str, *people: Recipients | None) -> None:
        self._change(_bounded(text), people)

    def delete(self, *people: Recipients | None) -> None:
        self._change(None, people)

    def answer(
        self,
        answer: Literal["ACCEPTED", "DECLINED", "TENTATIVE"],
        organiser: Recipients,
        occurrence: Sequence[str] = (),
    ) -> None:
        """Answers an invitation, which needs only its organiser. `occurrence` is as in `AnswerEvent`."""
        self._ask(AnswerEvent(version=self._version_read(), answer=answer, occurrence=tuple(occurrence)), (organiser,))
        self._version = None

    def _change(self, data: bytes | None, people: tuple[Recipients | None, ...]) -> None:
        self._ask(ChangeEvent(version=self._version_read(), data=data), people)
        self._version = None

    def _version_read(self) -> str:
        if self._version is None:
            self.read()
        return self._version or ""


def _text(data: bytes) -> str:
    """Unfolded first, since a fold may fall inside a character."""
    data = re.sub(rb"\r?\n[ \t](?=[\x80-\xbf])", b"", data)
    return data.decode(encoding_of(data), errors="replace")


def _bounded(text: str) -> bytes:
    if len(data := text.encode()) > CHUNK:
        raise ToolError(f"An event may have at most {CHUNK:,} bytes.")
    return data
