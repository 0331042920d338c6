"""The address book's broker. The kernel only passes its bytes on: a worker parses them."""

import os

from lockgate.capabilities.events import Finding
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import OpenContacts, Read
from lockgate.capabilities.scopes import ContactsScope
from lockgate.kernel.brokers.files import source_of
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.core import Kernel


async def open_contacts(call: Call, request: OpenContacts) -> Chunk:
    claims = call.present(request.handle)
    if not isinstance(claims.scope, ContactsScope):
        raise call.stop("handle", "That is not the address book's handle.")
    call.check_room()
    permit = call.permit_at_once(claims, claims.scope)
    assert permit.grant.policy.document.contacts is not None
    call.has_read(permit.reach.label)
    source = source_of(permit.grant.policy.document.contacts.path, permit.grant)
    return await call.read(Read(stream=call.add(source, call.meter(claims, claims.scope))))


async def check(kernel: Kernel) -> list[Finding]:
    if (contacts := kernel.policy.document.contacts) is None:
        return []
    found = os.path.isfile(contacts.path)
    detail = contacts.path if found else f"{contacts.path} is not a file"
    return [Finding(area="contacts", name="address book", grade="ok" if found else "fail", detail=detail)]
