"""A tool for every kind of handle, each used as it is meant to be. The fuzzer must find nothing here."""

import asyncio
import contextlib
import email
import zoneinfo
from datetime import UTC, date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import lockgate.workers as sdk
from lockgate.workers import ToolError, tool

EVENT = "BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:1\r\nDTSTART:20300115T100000Z\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"


class Part(BaseModel):
    size: Annotated[float, Field(gt=0, le=5)]
    parts: list["Part"] = []


def some(found):
    """So that an answer shows that the stand-in served something."""
    if not (found := list(found)):
        raise ToolError("There is none.")
    return len(found)


@tool
async def plain(day: date, part: Part, pair: tuple[int, str], unit: Literal["m", "ft"] = "m") -> str:
    await asyncio.sleep(0)
    import decimal

    with open(__file__) as own:
        return f"{day} {unit} {decimal.Decimal(len(own.read()))} {zoneinfo.ZoneInfo('Europe/Berlin')}"


@tool
def files(sources: list[sdk.ReadableFile], out: sdk.WritableFile) -> None:
    out.write_text(str(some(one.read_bytes() for one in sources)))


@tool
def folder(path: sdk.Folder = sdk.Folder.default("~/notes")) -> int:  # noqa: B008
    return some(path.read_bytes(one.path) for one in path.walk() if one.type == "file")


@tool
def url(page: sdk.Url) -> int:
    return some(page.get().content)


@tool
def service(api: Annotated[sdk.Service, "weather", "GET /v1/*", "POST /v1/*"], city: str) -> int:
    api.post("/v1/seen", json={"city": city})
    return some(api.get("/v1/now").content)


@tool
def mailbox(box: sdk.Mailbox) -> int:
    return some(box.folders()) + some(box.search(None, text="é"))


@tool
def message(one: sdk.Message) -> int:
    return some(email.message_from_bytes(one.read().data).keys())


@tool
def movable(one: sdk.MovableMessage) -> None:
    one.flag("read", True)
    one.move("archive")


@tool
def draft(drafts: sdk.Drafts, to: sdk.Recipients) -> None:
    drafts.save(to, "Hello", "Hello.", attachments=[sdk.Attachment("a.txt", b"a")])


@tool
def reply(outbox: sdk.Outbox, original: sdk.ReplyTo, to: sdk.Recipients) -> None:
    if why := outbox.reply(original, to, "Yes."):
        raise ToolError(why)


@tool
def forward(outbox: sdk.Outbox, original: sdk.Message, to: sdk.Recipients) -> None:
    outbox.forward(original, to)


@tool
def calendar(one: sdk.ReadableCalendar) -> int:
    return some(one.read(datetime(2030, 1, 1, tzinfo=UTC), datetime(2031, 1, 1, tzinfo=UTC)))


@tool
def add_event(one: sdk.WritableCalendar) -> str:
    return one.add(EVENT)


@tool
def event(one: sdk.ReadableEvent) -> str:
    return one.read()


@tool
def drop_event(one: sdk.WritableEvent, people: sdk.Recipients) -> None:
    one.delete(people)


@tool
def notes(memory: sdk.Memory, writable: sdk.WritableMemory, id: str) -> int:
    found = some(memory.recall().notes)
    writable.remember("One more.")
    with contextlib.suppress(FileNotFoundError):
        writable.forget(id[:8])
    return found


@tool
def contacts(book: sdk.Contacts) -> int:
    return some(book.all())


@tool(irreversible=True)
def command(line: sdk.Command) -> int:
    return some(line.run().head)


@tool
def spends(page: sdk.Url, file: sdk.ReadableFile) -> None:
    """Running out of uses or bytes is no attempt on anything else."""
    once = file.narrow(uses=1)
    for use in (once.read_bytes, once.read_bytes, file.narrow(size=1).read_bytes, page.narrow(size=1).get):
        with contextlib.suppress(OSError):
            use()
