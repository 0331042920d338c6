"""What a reply or a forward takes from the message that it is about.

A reply takes the subject and the message ids, and is labelled as known to the people on that message.
A forward encloses the whole message untouched, so it holds no link that the original did not.
"""

import contextlib
import re
from dataclasses import replace
from typing import Any

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.labels import Label
from lockgate.capabilities.reach import bounds_of
from lockgate.kernel.brokers.mail import folders
from lockgate.kernel.brokers.mail.account import Held, Place, present
from lockgate.kernel.brokers.mail.compose import Outgoing, encoded
from lockgate.kernel.brokers.mail.imap import Client, with_imap
from lockgate.kernel.calls.permits import Call

MAX_SUBJECT = 900
MAX_REFERENCES = 20
MAX_PEOPLE = 1_000

_MESSAGE_ID = rb"<[!-;=?-~]{1,250}>"
_REFERENCES = "BODY.PEEK[HEADER.FIELDS (REFERENCES)]"


async def with_original(call: Call, handle: str, mail: Outgoing) -> Outgoing:
    held = present(call, handle, "reply", "read", message=True)
    call.has_read(call.permit_at_once(held.claims, held.scope).reach.label)
    place = held.place
    (fetched,) = await with_imap(
        held.account, lambda client: folders.fetch_all(client, [place], ["ENVELOPE", _REFERENCES])
    )
    envelope = fetched[b"ENVELOPE"]
    if held.scope.access == "read":
        message = await with_imap(held.account, lambda client: _whole(client, place))
        call.meter(held.claims, held.scope)(len(message))
        return replace(mail, subject=_subject("Fwd:", envelope.subject), forwarded=message)
    call.has_read(_known_to_its_people(call, held, envelope))
    own = re.findall(_MESSAGE_ID, envelope.message_id or b"")[:1]
    thread = [*re.findall(_MESSAGE_ID, folders.section(fetched)), *own] if own else []
    references = tuple(one.decode() for one in thread[-MAX_REFERENCES:])
    return replace(mail, subject=_subject("Re:", envelope.subject), references=references)


def _whole(client: Client, place: Place) -> bytes:
    pieces = [folders.piece(client, place, 0)]
    while len(pieces[-1]) == folders.PIECE:
        pieces.append(folders.piece(client, place, folders.PIECE * len(pieces)))
    return b"".join(pieces)


def _subject(prefix: str, raw: bytes | None) -> str:
    """Encoded words are passed on as they are, undecoded."""
    subject = " ".join((raw or b"")[:MAX_SUBJECT].decode(errors="replace").split())
    header = subject if subject.isascii() and subject.isprintable() else encoded(subject)
    return header if subject.lower().startswith(prefix.lower()) else f"{prefix} {header}".strip()


def _known_to_its_people(call: Call, held: Held, envelope: Any) -> Label | None:
    reach = bounds_of(held.scope.model_copy(update={"access": "read"}), call.context.grant())
    if reach.label is None:
        raise call.stop("grant", reach.barred or "The message cannot be read.")
    label, owner = reach.label, set(call.context.policy.document.own_addresses)
    readers = _addresses(envelope.from_, envelope.to, envelope.cc) - owner
    authors = _addresses(envelope.from_, envelope.sender, envelope.reply_to) - owner
    known_to = None if label.readers is None else tuple(sorted({*label.readers, *readers}))
    return label.model_copy(update={"readers": known_to, "authors": tuple(sorted({*label.authors, *authors}))})


def _addresses(*lists: Any) -> set[str]:
    found = set()
    for person in [person for people in lists for person in people or ()][:MAX_PEOPLE]:
        with contextlib.suppress(ValueError):
            found.add(parse_address((b"%s@%s" % (person.mailbox or b"", person.host or b"")).decode()))
    return found
