"""Stand-ins on loopback for every server that a handle can lead to. They serve whatever the current call holds.

They accept every change and keep none, and every message matches every search.
"""

import contextlib
import re
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, StreamRequestHandler, ThreadingTCPServer
from xml.sax.saxutils import escape

from lockgate.fuzzing.plugins.calls import Call, Reply, as_bytes

CALDAV = "/caldav/"
_FOLDERS = (b"INBOX", b"Archive", b"Drafts", b"Junk", b"Sent", b"Trash")
_MULTISTATUS = '<d:multistatus xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav">{}</d:multistatus>'
_RESPONSE = "<d:response><d:href>{}</d:href><d:propstat><d:prop>{}</d:prop></d:propstat></d:response>"


class StandIn(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler: type[BaseRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.serve(Call(tool=""))

    def serve(self, call: Call) -> None:
        self.call, self.replies = call, list(call.replies or [Reply(status=404)])

    def next_reply(self) -> Reply:
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]


class _Handler(StreamRequestHandler):
    server: StandIn
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.converse()

    def converse(self) -> None:
        raise NotImplementedError


class Web(_Handler, BaseHTTPRequestHandler):
    """Pages, services and a CalDAV calendar."""

    def converse(self) -> None:
        self.handle_one_request()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _answer(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = self._calendar() if self.path.startswith(CALDAV) else self.server.next_reply()
        if reply.status is not None:
            body = b"" if reply.status in (204, 304) else as_bytes(reply.body)
            self.send_response(reply.status)
            for name, value in {"content-type": reply.type, "content-length": str(len(body)), "etag": '"1"'}.items():
                if value:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_PROPFIND = do_REPORT = _answer

    def _calendar(self) -> Reply:
        events = {f"{CALDAV}{number}.ics": text for number, text in enumerate(self.server.call.events)}
        match self.command:
            case "PROPFIND":
                found = {CALDAV: "<d:resourcetype><c:calendar/></d:resourcetype>"}
            case "REPORT":
                found = {path: f"<c:calendar-data>{escape(text)}</c:calendar-data>" for path, text in events.items()}
            case "GET":
                return Reply(body=events[self.path]) if self.path in events else Reply(status=404)
            case _:
                return Reply(status=204)
        return Reply(status=207, body=_MULTISTATUS.format("".join(_RESPONSE.format(*one) for one in found.items())))


class Imap(_Handler):
    def converse(self) -> None:
        self._messages: list[bytes] = []
        self.wfile.write(b"* OK a stand-in\r\n")
        for line in self.rfile:
            tag, _, command = self._whole(line).strip().partition(b" ")
            self.wfile.write(self._answer(command.upper().removeprefix(b"UID ")) + tag + b" OK done\r\n")

    def _whole(self, line: bytes) -> bytes:
        """A command's first line, once its literals have been read past."""
        rest = line
        while literal := re.search(rb"\{(\d+)\}\r\n\Z", rest):
            self.wfile.write(b"+ go on\r\n")
            self.rfile.read(int(literal[1]))
            rest = self.rfile.readline()
        return line

    def _answer(self, command: bytes) -> bytes:
        match command.split():
            case [b"CAPABILITY"]:
                return b"* CAPABILITY IMAP4rev1 MOVE\r\n"
            case [b"LIST", *_]:
                return b"".join(b'* LIST () "/" "%s"\r\n' % name for name in _FOLDERS)
            case [b"SELECT" | b"EXAMINE", folder]:
                self._messages = [*map(as_bytes, self.server.call.mail)] if b"INBOX" in folder else []
                return b"* %d EXISTS\r\n* OK [UIDVALIDITY 1] ok\r\n" % len(self._messages)
            case [b"SEARCH", *_]:
                return b"* SEARCH%s\r\n" % b"".join(b" %d" % (index + 1) for index in range(len(self._messages)))
            case [b"FETCH", uids, *_]:
                held = enumerate(self._messages, 1)
                return b"".join(_fetched(uid, one, command) for uid, one in held if b"%d" % uid in uids.split(b","))
        return b""


def _fetched(uid: int, message: bytes, command: bytes) -> bytes:
    envelope = b'(NIL "A subject" ((NIL NIL "ann" "example.com"))%s)' % (b" NIL" * 7)
    about = b'FLAGS () INTERNALDATE "15-Jan-2030 10:00:00 +0000" RFC822.SIZE %d ENVELOPE %s' % (len(message), envelope)
    if part := re.search(rb"<(\d+)\.(\d+)>", command):
        message = message[int(part[1]) :][: int(part[2])]
    return b"* %d FETCH (UID %d %s BODY[] {%d}\r\n%s)\r\n" % (uid, uid, about, len(message), message)


class Smtp(_Handler):
    def converse(self) -> None:
        self.wfile.write(b"220 a stand-in\r\n")
        for line in self.rfile:
            if line.upper() == b"DATA\r\n":
                self.wfile.write(b"354 go on\r\n")
                while self.rfile.readline() not in (b".\r\n", b""):
                    pass
            self.wfile.write(b"250 ok\r\n")


@contextlib.contextmanager
def serving(handler: type[BaseRequestHandler]) -> Iterator[StandIn]:
    with StandIn(handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
