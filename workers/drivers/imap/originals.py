"""What a reply or a forward takes from the message that it is about.

A reply takes the subject and the message ids, and is labelled as known to the people on that message.
A forward encloses the whole message untouched, so it holds no link that the original did not.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.driving import Raise
from lockgate.capabilities.labels import Label
from lockgate.capabilities.replies import Done
from lockgate.workers.drivers.imap import folders
from lockgate.workers.drivers.imap.ids import Place
from lockgate.workers.drivers.imap.relay import Client, masked
from lockgate.workers.drivers.serving import Denial
from lockgate.workers.mail_requests import MAX_MESSAGE, Original

MAX_SUBJECT = 900
MAX_REFERENCES = 20
MAX_PEOPLE = 1_000

_MESSAGE_ID = rb"<[!-;=?-~]{1,250}>"
_REFERENCES = "BODY.PEEK[HEADER.FIELDS (REFERENCES)]"


def to_forward(client: Client, place: Place) -> Iterator[bytes]:
    """Fetched in one piece, so that no secret can lie across two."""
    (fetched,) = folders.fetch_all(client, [place], ["ENVELOPE"])
    message = _without_secret(folders.piece(client, place, 0, MAX_MESSAGE + 1))
    yield Original(subject=_subject(fetched[b"ENVELOPE"]), forward=True).model_dump_json().encode() + b"\n"
    yield message


def to_answer(client: Client, place: Place, mailbox: Label, owner: set[str]) -> Iterator[bytes]:
    (fetched,) = folders.fetch_all(client, [place], ["ENVELOPE", "FLAGS", _REFERENCES])
    envelope = fetched[b"ENVELOPE"]
    draft = folders.DRAFT in fetched.get(b"FLAGS", ())
    client.channel.ask(Raise(label=mailbox if draft else _known_to_its_people(mailbox, owner, envelope)), Done)
    own = re.findall(_MESSAGE_ID, envelope.message_id or b"")[:1]
    thread = [*re.findall(_MESSAGE_ID, folders.section(fetched)), *own] if own else []
    references = tuple(_without_secret(one).decode() for one in thread[-MAX_REFERENCES:])
    yield Original(subject=_subject(envelope), forward=False, references=references).model_dump_json().encode() + b"\n"


def _subject(envelope: Any) -> str:
    return " ".join(_without_secret(envelope.subject or b"")[:MAX_SUBJECT].decode(errors="replace").split())


def _without_secret(data: bytes) -> bytes:
    """The relay has left a blank in its place, and a mail goes as it is or not at all."""
    if masked(data) != data:
        raise Denial("secret", "The message holds a secret, so nothing of it was sent.")
    return data


def _known_to_its_people(label: Label, owner: set[str], envelope: Any) -> Label:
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
