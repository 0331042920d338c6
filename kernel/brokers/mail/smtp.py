"""The SMTP envelope. No data is sent until every recipient has been accepted, and no data can be read as a command."""

import contextlib
from collections.abc import Iterator

from lockgate.capabilities.failures import MAY_HAVE_GONE, Refuse
from lockgate.capabilities.scopes import MailScope
from lockgate.kernel.brokers.mail.login import Server, log_in
from lockgate.kernel.brokers.mail.once import Attempt
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.spool import Spool


async def deliver(permit: Permit, secrets: Secrets, message: Spool, attempt: Attempt) -> None:
    """To the permit's recipients, from its account."""
    assert isinstance(permit.use, MailScope) and permit.use.access == "send"
    sender = permit.resource.address
    attempt.refuse_repeat()
    server = await log_in(permit, secrets, "smtp")
    with contextlib.closing(server.connection):
        limit = server.extensions.get("SIZE", "")[:20]
        if limit.isdecimal() and 0 < int(limit) < len(message):
            sizes = f"The message has {len(message):,} bytes, and {server.name} takes at most {int(limit):,}"
            raise Refuse("failed", f"{sizes}. Nothing was sent.")
        eight_bit = " BODY=8BITMIME" if "8BITMIME" in server.extensions and not all(map(bytes.isascii, message)) else ""
        _expect(server, await server.smtp(f"MAIL FROM:<{sender}>{eight_bit}"), f"the sender {sender}", 250)
        for one in permit.recipients:
            _expect(server, await server.smtp(f"RCPT TO:<{one}>"), f"the recipient {one}", 250, 251)
        _expect(server, await server.smtp("DATA"), "the message", 354)
        attempt.begin()
        try:
            for piece in stuffed(message):
                await server.send(piece)
            answer = await server.smtp(".")
        except Refuse as refusal:
            raise Refuse("failed", f"{refusal} The mail was on its way. {MAY_HAVE_GONE}") from None
        if 400 <= answer[0] < 600:
            attempt.refused()
        elif answer[0] != 250:
            raise Refuse("failed", f"{server.name} gave no clear answer to the mail. {MAY_HAVE_GONE}")
        _expect(server, answer, "the message", 250)
        attempt.accepted()
        with contextlib.suppress(Refuse):
            await server.send(b"QUIT\r\n")


def stuffed(message: Spool) -> Iterator[bytes]:
    """Some servers take a lone CR or LF for the end of a line, or skip a NUL, so none is left to hide a dot."""
    last = b"\n"
    for piece in message:
        if b"\0" in piece:
            raise AssertionError("a message holds a NUL")
        # The byte before it shows whether it starts a line, or in the middle of a line's ending.
        lines = (last + piece).replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n.", b"\n..")
        yield lines[1:].replace(b"\n", b"\r\n")
        last = piece[-1:]
    yield b"" if last in b"\r\n" else b"\r\n"


def _expect(server: Server, answer: tuple[int, list[str]], what: str, *codes: int) -> None:
    if answer[0] not in codes:
        words = "".join(filter(str.isprintable, " ".join(answer[1])))[:300].rstrip(".")
        raise Refuse("failed", f"{server.name} refused {what} ({answer[0]} {words}). Nothing was sent.")
