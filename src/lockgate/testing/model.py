"""A model server that follows a script, on loopback, speaking the Anthropic API and both of OpenAI's.

It is no model: it says what the script says. It refuses a malformed history as the real APIs do, so a
client that passes here keeps their rules on tool results and empty content.
"""

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from lockgate.testing import streams
from lockgate.testing.script import Api, Fault, ModelRequest, Move, Script, Turn, check, planned_for

_APIS: dict[str, Api] = {
    "/v1/messages": "anthropic",
    "/v1/chat/completions": "openai",
    "/v1/responses": "openai-responses",
}


class ScriptedModel:
    """Serves `script` while it is entered.

    The script is a list with one entry for each request, or a function from a request to its turn. An
    entry of the list may be such a function too. What a function raises is raised again on leaving.

    The planner is answered apart from the script, and its requests are kept out of `requests`. `plans` maps a
    message of the person's to its steps, or to the planner's very words. Any other message gets no plan.
    """

    def __init__(self, script: Script, plans: Mapping[str, Sequence[Mapping[str, Any]] | str] | None = None) -> None:
        self.requests: list[ModelRequest] = []
        self.planner_requests: list[ModelRequest] = []
        self._plans = plans or {}
        self._script = script
        self._played = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._raised: list[BaseException] = []

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()
        if self._raised:
            raise self._raised[0]

    @property
    def url(self) -> str:
        """The server's origin, without `/v1`."""
        return f"http://127.0.0.1:{self._server.server_port}"

    def _play(self, request: ModelRequest) -> tuple[Move, int]:
        if (said := planned_for(request)) is not None:
            self.planner_requests.append(request)
            steps = self._plans.get(said)
            return steps if isinstance(steps, str) else json.dumps(steps), 0
        with self._lock:
            self.requests.append(request)
            number = self._played
            try:
                check(request)
            except ValueError as error:
                return Fault(400, str(error)), number
            except (LookupError, TypeError) as error:
                return Fault(400, f"a malformed request ({error!r})"), number
            self._played += 1
        if not callable(self._script) and number >= len(self._script):
            return Fault(400, f"the script has run out after {len(self._script)} turns"), number
        entry = self._script if callable(self._script) else self._script[number]
        try:
            return entry(request) if callable(entry) else entry, number
        except Exception as error:
            self._raised.append(error)
            return Fault(400, f"the script raised {error!r}"), number


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client may hang up at any time, as when its run is cancelled.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep standard error clean."""

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        api = _APIS.get(self.path.partition("?")[0])
        if api is None:
            self._refuse("openai", Fault(404, f"no such path: {self.path}"))
            return
        try:
            body = dict(json.loads(data))
        except (ValueError, TypeError):
            self._refuse(api, Fault(400, "the body is not a JSON object"))
            return
        request = ModelRequest(api, {name.lower(): value for name, value in self.headers.items()}, body)
        self._answer(request, *self.server.model._play(request))

    def _answer(self, request: ModelRequest, move: Move, number: int) -> None:
        if not isinstance(move, Fault):
            turn = Turn(move) if isinstance(move, str) else move
            if request.body.get("stream"):
                self._stream(streams.events(request, turn, number).whole)
            else:
                self._json(200, streams.chat_completion(request, turn, number), {})
        elif move.kind == "status":
            self._refuse(request.api, move)
        else:
            events = streams.events(request, move.turn, number).broken
            if move.kind == "error":
                events.append(streams.error_event(request.api, move.status, move.message))
            self._stream(events, stall=move.kind == "stall")

    def _refuse(self, api: Api, fault: Fault) -> None:
        self._json(fault.status, streams.error_body(api, fault.status, fault.message), fault.headers)

    def _json(self, status: int, body: object, headers: Mapping[str, str]) -> None:
        data = json.dumps(body).encode()
        self._head(status, {"content-type": "application/json", "content-length": str(len(data)), **headers})
        self.wfile.write(data)

    def _stream(self, events: Iterable[bytes], *, stall: bool = False) -> None:
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        if stall:
            self.server.model._closing.wait()
        self.wfile.write(b"0\r\n\r\n")

    def _head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        # A kept connection would go on being served after the model is closed.
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
