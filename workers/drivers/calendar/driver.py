"""Serves a tool's request on a calendar or an event. With a handle for writing, this is the composer."""

from collections.abc import Iterator

from lockgate.capabilities.driving import Serve
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.scopes import RecipientScope
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.drivers.calendar.messages import (
    AddEvent,
    AnswerEvent,
    CalendarSettings,
    ChangeEvent,
    DescribeCalendar,
    ReadCalendar,
    ReadEvent,
)
from lockgate.workers.drivers.calendar.reading import read_calendar
from lockgate.workers.drivers.calendar.server import Server, zone_of
from lockgate.workers.drivers.calendar.writing import add_event, answer_event, change_event
from lockgate.workers.drivers.serving import Denial, serve

_KINDS: tuple[type[Value], ...] = (DescribeCalendar, ReadCalendar, ReadEvent, AddEvent, ChangeEvent, AnswerEvent)


def preload() -> None:
    codec_of(*_KINDS).build()


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    server = Server(channel, order)
    write, one_event = server.scope.write, server.scope.event is not None
    recipients = {one.address for one in order.others if isinstance(one, RecipientScope)}
    try:
        request = codec_of(*_KINDS).decode(data)
    except ProtocolError as error:
        raise Refusal("failed", f"The calendar's driver was sent {error}.") from None
    match request:
        case DescribeCalendar():
            owner = tuple(sorted(server.settings.owner)) if one_event or not write else ()
            settings = CalendarSettings(timezone=zone_of(server.scope.name, server.settings), owner=owner)
            yield settings.model_dump_json().encode()
        case ReadCalendar():
            _require(not write and not one_event, "a handle for reading a calendar")
            yield from read_calendar(server, request)
        case ReadEvent():
            _require(one_event, "an event's handle")
            stored = server.event()
            yield f"{stored.version}\n".encode() + stored.data
        case AddEvent():
            _require(write and not one_event, "a handle for adding to a calendar")
            yield add_event(server, request, recipients).encode()
        case ChangeEvent():
            _require(write and one_event, "a handle for changing an event")
            yield change_event(server, request, recipients).encode()
        case AnswerEvent():
            _require(write and one_event, "a handle for changing an event")
            yield answer_event(server, request, recipients).encode()


def _require(holds: bool, handle: str) -> None:
    if not holds:
        raise Denial("handle", f"That is not {handle}.")
