"""The composer: writes one outgoing message, whose body is always text/plain. It can ask the kernel for nothing.

Headers are only ever encoded here, never decoded: `EmailMessage` decodes an encoded word in a value that
it is given, and can write the line break inside it back out bare.
"""

import base64
import hashlib
import json
import quopri
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from email.header import Header
from email.utils import format_datetime
from urllib.parse import quote

from pydantic import ValidationError

from lockgate.capabilities.driving import Serve
from lockgate.capabilities.mailboxes import USER_AGENT
from lockgate.capabilities.values import Value, first_fault
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.drivers.serving import serve
from lockgate.workers.mail_requests import Account, Enclosure, Layout, Original, Words

_NAME_PIECE = 60
_BASE64_BLOCK = 57 * 16_384
"""A whole number of lines. Encoding a block at a time keeps few copies in memory."""
_ANSWER = "text/calendar; charset=utf-8; method=REPLY"
_LONE_CR = re.compile(rb"\r(?!\n)")
_UNSENDABLE = re.compile(rb"^[^\n]{1000}", re.MULTILINE)


class Settings(Value):
    """What the kernel has checked. The request is the original, if any, and then the tool's data."""

    account: Account
    recipients: tuple[str, ...]
    subject: Words
    body: str
    original_size: int
    utc_offset: int


@dataclass(frozen=True)
class Outgoing:
    sender: str
    to: tuple[str, ...]
    cc: tuple[str, ...]
    bcc: tuple[str, ...]
    subject: str
    """As `encoded` gives it, or printable ASCII from another message's header."""
    body: str
    attachments: tuple[tuple[Enclosure, bytes], ...] = ()
    references: tuple[str, ...] = ()
    """The message ids of the thread, ending with the one that this answers."""
    forwarded: bytes | None = None

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys((*self.to, *self.cc, *self.bcc)))

    def fingerprint(self) -> bytes:
        """Equal for two messages that say the same to the same people."""
        contents = (*(data for _, data in self.attachments), self.forwarded or b"")
        digests = [hashlib.sha256(data).hexdigest() for data in contents]
        said = (self.subject, self.body.split(), self.references, digests)
        return repr((self.sender, sorted(self.recipients), said)).encode()

    def render(self, now: datetime) -> bytes:
        """Without Bcc, which only the owner's own copy has."""
        head = _headers(
            ("From", self.sender),
            ("To", ", ".join(self.to) or ("undisclosed-recipients:;" if self.bcc and not self.cc else "")),
            ("Cc", ", ".join(self.cc)),
            ("Subject", self.subject),
            ("Date", format_datetime(now)),
            ("Message-ID", f"<{secrets.token_hex(16)}@{self.sender.partition('@')[2]}>"),
            ("In-Reply-To", "".join(self.references[-1:])),
            ("References", " ".join(self.references)),
            ("User-Agent", USER_AGENT),
            ("MIME-Version", "1.0"),
        )
        return b"".join((head, *self._content()))

    def _content(self) -> Iterator[bytes]:
        kind, parts = "mixed", [_text(self.body)]
        if self.forwarded is None and len(self.attachments) == 1 and _is_an_answer(*self.attachments[0]):
            # Calendar programs act on an answer only in this form (RFC 6047).
            contents = [base64.encodebytes(self.attachments[0][1])]
            kind, parts = "alternative", [*parts, _part(_ANSWER, "base64", "", contents)]
        else:
            parts += [_attachment(about, data) for about, data in self.attachments]
            parts += [] if self.forwarded is None else [_enclosed(self.forwarded)]
        if len(parts) == 1:
            yield from parts[0]
            return
        boundary = secrets.token_hex(20)
        yield _headers(("Content-Type", f'multipart/{kind}; boundary="{boundary}"'))
        for part in parts:
            yield f"\r\n--{boundary}\r\n".encode()
            yield from part
        yield f"\r\n--{boundary}--\r\n".encode()


def preload() -> None:
    for kind in (Settings, Layout, Original):
        kind.model_rebuild(force=True)


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, request: bytes) -> Iterator[bytes]:
    """The fingerprint, the header that only the owner's copy has, and the message, with a NUL between them."""
    try:
        settings = Settings.model_validate_json(json.dumps(order.settings))
        mail = _outgoing(settings, request[settings.original_size :])
        if settings.original_size:
            mail = _with_original(mail, request[: settings.original_size])
    except ValidationError as error:
        raise Refusal("failed", f"The mail cannot be written ({first_fault(error)}).") from None
    yield b"%s\0%s\0" % (settings.account.smtp.encode() + mail.fingerprint(), _headers(("Bcc", ", ".join(mail.bcc))))
    yield mail.render(datetime.now(timezone(timedelta(seconds=settings.utc_offset))))


def _outgoing(settings: Settings, data: bytes) -> Outgoing:
    line, _, contents = data.partition(b"\n")
    layout, people = Layout.model_validate_json(line), settings.recipients
    shown = layout.to + layout.cc
    to, cc, bcc = (
        tuple(dict.fromkeys(one)) for one in (people[: layout.to], people[layout.to : shown], people[shown:])
    )
    attachments = tuple(_attachments(layout.attachments, contents))
    return Outgoing(settings.account.address, to, cc, bcc, encoded(settings.subject), settings.body, attachments)


def _attachments(enclosures: tuple[Enclosure, ...], data: bytes) -> Iterator[tuple[Enclosure, bytes]]:
    if sum(one.size for one in enclosures) != len(data):
        raise Refusal("failed", "The sizes of the attachments do not add up to their data.")
    start = 0
    for one in enclosures:
        if "/" in one.name or "\\" in one.name:
            reason = f"The attachment {one.name!r} has a slash in its name, which could be read as a path."
            raise Refusal("failed", reason)
        yield one, data[start : start + one.size]
        start += one.size


def _with_original(mail: Outgoing, data: bytes) -> Outgoing:
    """Encoded words in its subject are passed on as they are, undecoded."""
    line, _, message = data.partition(b"\n")
    original = Original.model_validate_json(line)
    prefix, subject = "Fwd:" if original.forward else "Re:", original.subject
    header = subject if subject.isascii() and subject.isprintable() else encoded(subject)
    header = header if subject.lower().startswith(prefix.lower()) else f"{prefix} {header}".strip()
    return replace(
        mail, subject=header, references=original.references, forwarded=message if original.forward else None
    )


def encoded(text: str) -> str:
    """Text for the Subject header, which a reader will see exactly as it is given."""
    if text.isascii() and text.isprintable() and "=?" not in text:
        return text
    return " ".join(Header(text, "utf-8", header_name="Subject").encode().split())


def _headers(*fields: tuple[str, str]) -> bytes:
    lines = []
    for name, value in fields:
        if not (value.isascii() and value.isprintable()):
            raise AssertionError(f"the {name} header was not encoded")
        if value:
            lines.append(f"{name}: " + Header(value, "us-ascii", header_name=name).encode(linesep="\r\n") + "\r\n")
    return "".join(lines).encode()


def _part(kind: str, encoding: str, disposition: str, contents: Iterable[bytes]) -> tuple[bytes, ...]:
    head = _headers(
        ("Content-Type", kind), ("Content-Transfer-Encoding", encoding), ("Content-Disposition", disposition)
    )
    # A lone CR or LF before a dot could end the message early at some servers, and start another.
    lines = (one.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n") for one in contents)
    return head, b"\r\n", *lines


def _text(body: str) -> tuple[bytes, ...]:
    lines = b"".join(line + b"\n" for line in body.encode(errors="replace").splitlines())
    return _part("text/plain; charset=utf-8", "quoted-printable", "", [quopri.encodestring(lines)])


def _is_an_answer(about: Enclosure, data: bytes) -> bool:
    """To an invitation, as `answer_invitation` writes one. Any other calendar file stays an attachment."""
    return about.type == "text/calendar" and b"\r\nPRODID:-//Lockgate//EN\r\nMETHOD:REPLY\r\n" in data[:100]


def _attachment(about: Enclosure, data: bytes) -> tuple[bytes, ...]:
    """A reader would open a multipart or a message, and show the HTML in it."""
    kind = "application/octet-stream" if about.type.startswith(("multipart/", "message/")) else about.type
    blocks = (base64.encodebytes(data[at : at + _BASE64_BLOCK]) for at in range(0, len(data), _BASE64_BLOCK))
    return _part(kind, "base64", f"attachment; {_filename(about.name)}", blocks)


def _filename(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9 ._()-]{1,60}", name):
        return f'filename="{name}"'
    pieces = [quote(name[at : at + _NAME_PIECE], safe="") for at in range(0, len(name), _NAME_PIECE)]
    pieces[0] = f"utf-8''{pieces[0]}"
    return "; ".join(f"filename*{number}*={piece}" for number, piece in enumerate(pieces))


def _enclosed(message: bytes) -> tuple[bytes, ...]:
    """As a file if SMTP could not carry it as it is."""
    if b"\0" in message or _LONE_CR.search(message) or _UNSENDABLE.search(message):
        return _attachment(Enclosure(name="forwarded.eml", type="message/rfc822", size=len(message)), message)
    return _part(
        "message/rfc822", "7bit" if message.isascii() else "8bit", 'inline; filename="forwarded.eml"', [message]
    )
