"""A stand-in for the kernel's end of the channel, which forwards to a scripted model.

Every body passes the kernel's real allow-list, so the loop cannot come to send what that refuses.
"""

import socket
import threading
from contextlib import ExitStack, suppress

import httpx2
import pytest

from lockgate.capabilities import blobs, relayed, replies, requests
from lockgate.capabilities.frames import FrameDecoder, encode
from lockgate.capabilities.relayed import Converse
from lockgate.capabilities.specs import ToolSpec
from lockgate.kernel.brokers.model_body import checked_body
from lockgate.testing import ScriptedModel
from lockgate.workers.agent import progress
from lockgate.workers.agent.loop import converse
from lockgate.workers.channel import Channel

PATHS = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions", "openai-responses": "/v1/responses"}
READ_FILE = ToolSpec(
    name="read_file",
    description="Read a file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}},
)


class StandIn:
    def __init__(self, url, api):
        self.url = url
        self.route = replies.Route(name="main", api=api, model="m", max_tokens=1_000, context=100_000, options={})
        self.tool = lambda call: f"text of {call.arguments.get('path')}"
        self.images = ()
        self.intercept = lambda request: None
        """May return a reply to send in place of the usual one."""
        self.canned = []
        """Response bodies to give before the model is asked."""
        self.seen = []
        self.lines = []
        self.streams = {}
        self._staged = b""
        self._http = httpx2.Client(trust_env=False, verify=False, timeout=60)
        self.connection, self._end = socket.socketpair()
        self.channel = Channel(self.connection)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self.connection.close()
        self._thread.join()
        self._http.close()

    def run(self, task="Read a.md", attachment=None, briefing="It is Monday.", tools=(READ_FILE,), **more):
        report = converse(
            self.channel, Converse(task=task, attachment=attachment, briefing=briefing, tools=tools, **more)
        )
        assert not self.streams
        return report

    def reroute(self, **changes):
        self.route = self.route.model_copy(update=changes)

    def refuse(self, kind, cause, reason, *, after=0, times=1):
        def intercept(request):
            if request.kind == kind and after < len(self.of(kind)) <= after + times:
                self.streams.pop(getattr(request, "stream", None), None)
                return replies.Refused(cause=cause, reason=reason)
            return None

        self.intercept = intercept

    def of(self, kind):
        return [request for request in self.seen if request.kind == kind]

    @property
    def said(self):
        return "".join(say.text for say in self.of("say") if not say.notice)

    @property
    def notices(self):
        return [say.text for say in self.of("say") if say.notice]

    @property
    def calls(self):
        return [[call.arguments for call in batch.calls] for batch in self.of("call_tools")]

    def _serve(self):
        decoder = FrameDecoder()
        with self._end, suppress(ConnectionError):
            while data := self._end.recv(1 << 20):
                decoder.feed(data)
                while (frame := decoder.take()) is not None:
                    request = requests.FROM_WORKER.decode(frame)
                    if isinstance(request, requests.ForGate):
                        request = relayed.RELAYED.decode(frame)
                    self.seen.append(request)
                    self._end.sendall(encode(self.intercept(request) or self._reply(request)))

    def _reply(self, request):
        match request:
            case requests.ChooseRoute():
                return self.route
            case requests.AskModel():
                return self._ask_model(self._unstaged(request))
            case requests.Read():
                return self._read(request.stream)
            case relayed.CallTools():
                texts = map(self.tool, request.calls)
                results = (relayed.ToolResult(text=text, error=False, images=self.images) for text in texts)
                return relayed.Results(results=tuple(results))
            case blobs.ListBlobs():
                listed = (
                    blobs.Blob(id=n, session="s", name=str(n), head=b"", seconds=None) for n in range(len(self.lines))
                )
                return self._read(self._opened(blob.model_dump_json().encode() + b"\n" for blob in listed))
            case blobs.Get():
                return blobs.Found(body=self._read(self._opened([self.lines[int(request.name)]])))
            case blobs.Put():
                self.lines = [*([] if request.head_size else self.lines), self._unstaged(request)[request.head_size :]]
                return blobs.Stored(id=len(self.lines))
            case requests.Stage():
                self._staged += request.data
            case requests.Close():
                del self.streams[request.stream]
        return replies.Done()

    def _unstaged(self, request):
        data, self._staged = self._staged + request.data, b""
        return data

    def _opened(self, pieces):
        self.streams[len(self.seen)] = iter(pieces)
        return len(self.seen)

    def _read(self, stream):
        data = next(self.streams[stream], None)
        if data is None:
            del self.streams[stream]
        return replies.Chunk(stream=stream, data=data or b"", last=data is None)

    def _ask_model(self, data):
        route = self.route
        body = checked_body(route.api, data, model=route.model, max_tokens=route.max_tokens, options=route.options)
        if self.canned:
            response = httpx2.Response(200, text=self.canned.pop(0))
        else:
            response = self._http.post(self.url + PATHS[route.api], content=body)
        stream = self._opened(response.iter_bytes(500))
        headers = tuple(response.headers.items())
        return replies.Response(url=self.url, status=response.status_code, headers=headers, stream=stream)


@pytest.fixture(params=PATHS)
def api(request):
    return request.param


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the loop would have slept."""
    waits = []
    monkeypatch.setattr(progress, "sleep", waits.append)
    return waits


@pytest.fixture
def start(waits):
    with ExitStack() as stack:

        def start(api, script):
            model = stack.enter_context(ScriptedModel(script))
            kernel = StandIn(model.url, api)
            stack.callback(kernel.close)
            return kernel, model

        yield start
