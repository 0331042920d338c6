"""For `lockgate doctor`: calendars, the address book and memory."""

import os.path
from collections.abc import Iterator

from lockgate.capabilities.events import Finding
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.scopes import CalendarScope
from lockgate.kernel.core import Kernel
from lockgate.kernel.drivers import Driving, answer_of
from lockgate.kernel.front import Front
from lockgate.kernel.owners import owners_call
from lockgate.kernel.requests import calendars
from lockgate.kernel.requests.memory import MAX_NOTES


async def check(kernel: Kernel, front: Front) -> list[Finding]:
    names = [name for name, entry in kernel.table.resources.items() if entry.kind == "calendar"]
    return [*[await _calendar(kernel, front, name) for name in names], *_contacts(kernel), *_memory(kernel)]


async def _calendar(kernel: Kernel, front: Front, name: str) -> Finding:
    try:
        with owners_call(kernel, front) as call:
            job = Driving(call, call.claim(CalendarScope(name=name, write=False)), ())
            return Finding.model_validate_json(await answer_of(calendars.CHECKING, job, b""))
    except (Failure, Refuse, ValueError) as error:
        return Finding(area="calendars", name=name, grade="fail", detail=kernel.secrets.strike(str(error)))


def _contacts(kernel: Kernel) -> Iterator[Finding]:
    if (book := kernel.table.resource("contacts", "contacts")) is not None and book.path is not None:
        found = os.path.isfile(book.path)
        detail = book.path if found else f"{book.path} is not a file"
        yield Finding(area="contacts", name="address book", grade="ok" if found else "fail", detail=detail)


def _memory(kernel: Kernel) -> Iterator[Finding]:
    try:
        if count := len(kernel.store.blobs.list("note")):
            yield Finding(area="memory", name="notes", grade="ok", detail=f"{count:,} of at most {MAX_NOTES:,}")
    except Failure as error:
        yield Finding(area="memory", name="notes", grade="fail", detail=str(error))
