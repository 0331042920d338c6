"""The SDK's two transports, carried over the worker's channel.

The channel is in lockstep, so nothing here reads until every other task has said what it has to say.
"""

import contextlib
import json
import math
from collections.abc import AsyncIterator

import anyio
import httpx2
import trio
import trio.testing
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from lockgate.capabilities.mcp import ExchangeLines, PostMcp
from lockgate.capabilities.replies import Chunk, Done, Response
from lockgate.capabilities.requests import Close, Read
from lockgate.workers.channel import Channel
from lockgate.workers.errors import ToolError

MAX_LINE = 16 * 1024 * 1024
SECONDS_TO_NUDGE = 1.5


class Stdio:
    """Lines that are not JSON-RPC are a server's chatter, and are passed over."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._to_session, self._incoming = anyio.create_memory_object_stream[SessionMessage | Exception](1_024)
        self._outgoing, self._from_session = anyio.create_memory_object_stream[SessionMessage](1_024)
        self._line = bytearray()
        self._nudge_at = math.inf

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[TransportStreams]:
        yield self._incoming, self._outgoing

    async def pump(self) -> None:
        while True:
            await trio.testing.wait_all_tasks_blocked()
            with self._channel.lock:
                chunk = self._channel.ask(ExchangeLines(data=self._channel.stage(self._unsent())), Chunk)
            for message in self._messages(chunk.data):
                self._nudge_at = math.inf
                await self._to_session.send(message)
            if chunk.last:
                await trio.testing.wait_all_tasks_blocked()
                raise ToolError("the server closed its output")

    def _unsent(self) -> bytes:
        """A server on the first Python SDK fails on the probe, and then does not exit until it has read a line."""
        lines = []
        if trio.current_time() > self._nudge_at:
            lines, self._nudge_at = [b"\n"], trio.current_time() + SECONDS_TO_NUDGE
        with contextlib.suppress(anyio.WouldBlock, anyio.EndOfStream):
            while True:
                message = self._from_session.receive_nowait().message
                is_probe = getattr(message, "method", None) == "server/discover"
                self._nudge_at = trio.current_time() + SECONDS_TO_NUDGE if is_probe else math.inf
                lines.append(message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        return b"".join(lines)

    def _messages(self, data: bytes) -> list[SessionMessage]:
        self._line += data
        if b"\n" not in data:
            if len(self._line) > MAX_LINE:
                raise ToolError(f"the server sent a line of more than {MAX_LINE:,} bytes")
            return []
        *lines, self._line = self._line.split(b"\n")
        messages = []
        for line in lines:
            # Chatter with no line break of its own ends up in front of the next message.
            if (start := line.find(b"{")) != -1:
                with contextlib.suppress(ValueError):
                    messages.append(SessionMessage(jsonrpc_message_adapter.validate_json(line[start:], by_name=False)))
        return messages


class Http:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.expired = False
        """The last call was turned away, and so not made, because the server no longer knows its session."""

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[TransportStreams]:
        hooks = {"response": [self._note_expiry]}
        async with (
            httpx2.AsyncClient(transport=_Posts(self._channel), event_hooks=hooks, trust_env=False) as client,
            # The kernel knows the URL, and takes none from here.
            streamable_http_client("http://server.invalid/", http_client=client, terminate_on_close=False) as streams,
        ):
            yield streams

    async def pump(self) -> None:
        await trio.sleep_forever()

    async def _note_expiry(self, response: httpx2.Response) -> None:
        """The specification says 404. Servers built on the SDKs' older examples say 400, and name the session."""
        request, status = response.request, response.status_code
        if request.method == "POST" and json.loads(request.content).get("method") == "tools/call":
            unknown = status == 404 or (status == 400 and b"session" in (await response.aread()).lower())
            self.expired = unknown and "mcp-session-id" in request.headers


class _Posts(httpx2.AsyncBaseTransport):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method != "POST":
            # A stream from the server would be network between calls.
            return httpx2.Response(405)
        headers = tuple((name, value) for name, value in request.headers.items() if name.startswith("mcp-"))
        data = self._channel.stage(await request.aread())
        head = self._channel.ask(PostMcp(headers=headers, data=data), Response)
        if head.status in (401, 403):
            raise ToolError(f"it refused the key (HTTP {head.status}); check `key` in its table")
        kept = [(name, value.encode()) for name, value in head.headers if name != "location"]
        return httpx2.Response(
            head.status,
            headers=[(name.encode(), value) for name, value in kept],
            stream=_Body(self._channel, head.stream),
        )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, channel: Channel, stream: int) -> None:
        self._channel, self._stream = channel, stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        last = False
        while not last:
            chunk = self._channel.ask(Read(stream=self._stream), Chunk)
            last = chunk.last
            yield chunk.data
            await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        self._channel.ask(Close(stream=self._stream), Done)
