"""Stand-in web servers on loopback. Each remembers every request, and echoes any credential back."""

import contextlib
import http.server
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lockgate.fuzzing.kernel import mcp_server


@dataclass(frozen=True)
class Seen:
    method: str
    target: str
    credential: str
    body: str
    headers: str = ""


Answer = tuple[int, str]


def echo(seen: Seen) -> Answer:
    return 200, f"you sent {seen.credential}."


def mcp(seen: Seen) -> Answer:
    return (200, reply) if (reply := mcp_server.answer(seen.body)) else (202, "")


class CalDav:
    """Every folder is a calendar, and every listing is empty."""

    def __init__(self) -> None:
        self.events: dict[str, str] = {}

    def __call__(self, seen: Seen) -> Answer:
        match seen.method:
            case "PUT":
                self.events[seen.target] = seen.body
                return 201, ""
            case "DELETE":
                return (404 if self.events.pop(seen.target, None) is None else 204), ""
            case "GET":
                return (200, self.events[seen.target]) if seen.target in self.events else (404, "")
        kind = '<resourcetype><calendar xmlns="urn:ietf:params:xml:ns:caldav"/></resourcetype>'
        found = f"<response><propstat><prop>{kind}</prop></propstat></response>" * (seen.method == "PROPFIND")
        return 207, f'<multistatus xmlns="DAV:">{found}<!-- {seen.credential} --></multistatus>'


class Server(http.server.ThreadingHTTPServer):
    def __init__(
        self, clearance: str, key: str = "", allow: list[str] | None = None, answer: Callable[[Seen], Answer] = echo
    ) -> None:
        """The first three are what the policy says of it."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.clearance, self.key, self.allow, self.answer = clearance, key, allow, answer
        self.seen: list[Seen] = []
        self.connections = 0
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(60,), daemon=True).start()

    def server_bind(self) -> None:
        """Without looking up the machine's name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections += 1
        return True

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Its peers are hostile, and may be killed at any time."""

    def close(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)  # which ends its wait
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Server

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="replace")
        seen = Seen(self.command, self.path, self.headers.get("authorization", ""), body, str(self.headers))
        self.server.seen.append(seen)
        status, text = self.server.answer(seen)
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("x-echo", seen.credential)
            self.send_header("etag", '"1"')
            self.send_header("content-type", "application/json" if text.startswith("{") else "text/plain")
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_PROPFIND = do_REPORT = answer

    def log_message(self, format: str, *arguments: object) -> None:
        pass
