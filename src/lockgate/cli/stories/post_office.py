"""Stand-ins for an IMAP and an SMTP server, on loopback, for the demo alone.

They speak only as much of each protocol as listing, reading and sending need, and accept any login.
The IMAP one has one folder, which never changes, and every message in it matches every search.
"""

import contextlib
import re
import threading
from collections.abc import Iterator, Sequence
from socketserver import StreamRequestHandler, ThreadingTCPServer


class StandIn(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler: type[StreamRequestHandler], inbox: Sequence[bytes]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.inbox = inbox
        self.recipients: list[str] = []
        """Everyone to whom it has been asked to deliver."""
        self.delivered = bytearray()


class _Imap(StreamRequestHandler):
    server: StandIn

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.wfile.write(b"* OK [CAPABILITY IMAP4rev1] a stand-in\r\n")
            for line in self.rfile:
                tag, _, command = line.strip().partition(b" ")
                answer = self._answer(command.upper().removeprefix(b"UID "))
                self.wfile.write(
                    tag + b" NO not in this stand-in\r\n" if answer is None else answer + tag + b" OK done\r\n"
                )

    def _answer(self, command: bytes) -> bytes | None:
        count = len(self.server.inbox)
        match command.split():
            case [b"LOGIN" | b"NOOP", *_]:
                return b""
            case [b"CAPABILITY"]:
                return b"* CAPABILITY IMAP4rev1\r\n"
            case [b"EXAMINE", b'"INBOX"']:
                return b"* %d EXISTS\r\n* OK [UIDVALIDITY 1] ok\r\n" % count
            case [b"SEARCH", *_]:
                return b"* SEARCH %s\r\n" % b" ".join(b"%d" % uid for uid in range(1, count + 1))
            case [b"FETCH", uids, *_]:
                return b"".join(self._fetched(int(uid)) for uid in uids.split(b","))
        return None

    def _fetched(self, uid: int) -> bytes:
        message = self.server.inbox[uid - 1]
        subject = b"".join(re.findall(rb"Subject: (.*)\r", message)[:1])
        sender = b"".join(b'((NIL NIL "%s" "%s"))' % one for one in re.findall(rb"From: (.*)@(.*)\r", message)[:1])
        envelope = b'(NIL "%s" %s%s)' % (subject, sender, b" NIL" * 7)
        about = b"UID %d FLAGS () RFC822.SIZE %d ENVELOPE %s" % (uid, len(message), envelope)
        return b"* %d FETCH (%s BODY[] {%d}\r\n%s)\r\n" % (uid, about, len(message), message)


class _Smtp(StreamRequestHandler):
    server: StandIn

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.wfile.write(b"220 a stand-in\r\n")
            for line in self.rfile:
                if named := re.match(rb"RCPT TO:<(.*)>", line, re.IGNORECASE):
                    self.server.recipients.append(named[1].decode())
                if line.upper() == b"DATA\r\n":
                    self.wfile.write(b"354 go on\r\n")
                    while (written := self.rfile.readline()) not in (b".\r\n", b""):
                        self.server.delivered += written
                self.wfile.write(b"250 ok\r\n")


@contextlib.contextmanager
def post_office(inbox: Sequence[bytes]) -> Iterator[tuple[StandIn, StandIn]]:
    """The IMAP stand-in and the SMTP one."""
    with contextlib.ExitStack() as stack:
        imap, smtp = stack.enter_context(StandIn(_Imap, inbox)), stack.enter_context(StandIn(_Smtp, ()))
        for server in (imap, smtp):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
        yield imap, smtp
