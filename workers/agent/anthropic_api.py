"""One turn on the Anthropic Messages API, through its SDK.

Raw events are read here, since the SDK's accumulator turns a cut tool call into a plausible whole one.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import anthropic
import httpx2
from anthropic import types

from lockgate.capabilities.replies import Route
from lockgate.capabilities.requests import Image
from lockgate.workers.agent import entries, exchange, failures
from lockgate.workers.agent.calls import replayed
from lockgate.workers.agent.exchange import Completion, OnText, Prompt, Stop, encodable
from lockgate.workers.agent.failures import Failure, TooLong, Transient, named
from lockgate.workers.agent.history_json import HistoryJson, body
from lockgate.workers.agent.images import encoded
from lockgate.workers.agent.prompts import result_text, user_text

_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


class AnthropicApi:
    def __init__(self, route: Route, http: httpx2.Client) -> None:
        self._route, self._history = route, HistoryJson()
        # With a key given, the SDK looks for no credentials or profile.
        self._client = anthropic.Anthropic(
            api_key=exchange.PLACEHOLDER_KEY,
            base_url=exchange.PLACEHOLDER_URL,
            http_client=http,
            max_retries=0,
            open_telemetry=False,
        )

    def ask(self, prompt: Prompt, on_text: OnText) -> Completion:
        reply = _Reply(on_text)
        try:
            with self._open(prompt) as events:
                for event in events:
                    reply.take(event)
        except anthropic.APIStatusError as error:
            headers = error.response.headers
            raise failures.from_status(self._route, error.status_code, headers, error.body) from None
        except anthropic.APIConnectionError as error:
            # The SDK wraps whatever the transport raises, which is how the kernel's refusals come.
            raise error.__cause__ or error from None
        return reply.completion(self._route)

    def _open(self, prompt: Prompt) -> anthropic.Stream[types.RawMessageStreamEvent]:
        system: list[Any] = [{"type": "text", "text": prompt.system}] if prompt.system.strip() else []
        origin = prompt.origin(self._route)
        older, messages = self._history.split(prompt.entries, origin, lambda some: _messages(some, origin))
        if prompt.cache:
            _mark_for_cache(system, messages)
        tools: list[types.ToolParam] = [
            {"name": tool.name, "description": tool.description, "input_schema": dict(tool.parameters)}
            for tool in prompt.tools
        ]
        fields: dict[str, object] = {"model": self._route.model, "max_tokens": prompt.max_tokens, "stream": True}
        fields |= {name: value for name, value in (("system", system), ("tools", tools)) if value}
        return self._client.post(
            "/v1/messages",
            content=body(fields | _options(self._route, prompt), "messages", older, messages),
            cast_to=types.Message,
            stream=True,
            stream_cls=anthropic.Stream[types.RawMessageStreamEvent],
        )


def _options(route: Route, prompt: Prompt) -> dict[str, Any]:
    options = prompt.options(route)
    match options.get("thinking"):
        # The API refuses a budget that a short reply, such as a judge's, has no room for.
        case {"budget_tokens": int(budget)} if prompt.max_tokens <= budget < route.max_tokens:
            del options["thinking"]
    return options


def _mark_for_cache(system: list[Any], messages: list[Any]) -> None:
    """Mark the stable prefix, this request's end, and the last request's end.

    The API looks only twenty blocks back from a mark, which one turn of parallel calls can outrun.
    """
    asked = [message["content"] for message in messages if message["role"] == "user"]
    for blocks in filter(None, (system, *asked[-2:])):
        blocks[-1]["cache_control"] = {"type": "ephemeral"}


def _messages(history: Iterable[entries.Entry], origin: str) -> list[Any]:
    messages: list[dict[str, Any]] = []
    for entry in history:
        role = "assistant" if isinstance(entry, entries.Turn) else "user"
        content = _content(entry, origin)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += content
        elif content:
            messages.append({"role": role, "content": content})
    return messages


def _content(entry: entries.Entry, origin: str) -> list[dict[str, Any]]:
    match entry:
        case entries.Turn():
            return list(filter(None, map(_block, entry.blocks_for(origin))))
        case entries.Outcomes():
            return [_result(result) for result in entry.results]
        case _:
            return _with_images(user_text(entry), entries.images_in(entry))


def _result(result: entries.Result) -> dict[str, Any]:
    content = _with_images(result_text(result), result.images) if result.images else result_text(result)
    return {"type": "tool_result", "tool_use_id": result.call, "content": content, "is_error": result.error}


def _with_images(text: str, images: Iterable[Image]) -> list[dict[str, Any]]:
    sources = ({"type": "base64", "media_type": image.media_type, "data": encoded(image)} for image in images)
    return [*({"type": "image", "source": source} for source in sources), {"type": "text", "text": text}]


def _block(block: entries.Block) -> dict[str, Any] | None:
    match block:
        case entries.Text():
            return {"type": "text", "text": block.text} if block.text.strip() else None
        case entries.Thinking():
            return {"type": "thinking", "thinking": block.text, "signature": block.signature}
        case entries.RedactedThinking():
            return {"type": "redacted_thinking", "data": block.data}
        case entries.Call():
            name, arguments = replayed(block)
            return {"type": "tool_use", "id": block.id, "name": name, "input": arguments}
        case entries.Reasoning() | entries.Sealed():
            return None


@dataclass
class _Part:
    """A content block as it arrives."""

    start: Any = None
    pieces: list[str] = field(default_factory=list)
    signature: str = ""

    def block(self) -> entries.Block | None:
        text = encodable("".join(self.pieces))
        match self.start.type:
            case "text":
                return entries.Text(text=text)
            case "thinking":
                return entries.Thinking(text=text, signature=self.signature or self.start.signature or "")
            case "redacted_thinking":
                return entries.RedactedThinking(data=self.start.data)
            case "tool_use":
                arguments = text or json.dumps(self.start.input or {})
                name = encodable(self.start.name or "")
                return entries.Call(id=self.start.id or "", tool=name, arguments=arguments)
        return None


class _Reply:
    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._parts: dict[int, _Part] = defaultdict(_Part)
        self._counts: dict[str, int] = {}
        self._stop_reason: str | None = None
        self._explanation: str | None = None

    def take(self, event: types.RawMessageStreamEvent) -> None:
        if event.type == "message_start":
            self._count(event.message.usage)
        elif event.type == "content_block_start":
            self._start(self._parts[event.index], event.content_block)
        elif event.type == "content_block_delta":
            self._extend(self._parts[event.index], event.delta)
        elif event.type == "message_delta":
            self._count(event.usage)
            self._stop_reason = event.delta.stop_reason or self._stop_reason
            self._explanation = event.delta.stop_details.explanation if event.delta.stop_details else None

    def completion(self, route: Route) -> Completion:
        stop = self._stop(named(route))
        blocks = tuple(filter(None, (part.block() for part in self._parts.values())))
        tokens = sum(self._counts.values())
        return Completion(blocks, stop, tokens or None, tokens - self._counts.get("output_tokens", 0))

    def _start(self, part: _Part, block: types.ContentBlock) -> None:
        part.start = block
        if block.type == "text":
            self._say(part, block.text)
        elif block.type == "thinking":
            part.pieces.append(block.thinking or "")

    def _extend(self, part: _Part, delta: types.RawContentBlockDelta) -> None:
        if delta.type == "text_delta":
            self._say(part, delta.text)
        elif delta.type == "thinking_delta":
            part.pieces.append(delta.thinking)
        elif delta.type == "input_json_delta":
            part.pieces.append(delta.partial_json)
        elif delta.type == "signature_delta":
            part.signature += delta.signature

    def _say(self, part: _Part, text: str | None) -> None:
        if text:
            part.pieces.append(text)
            self._on_text(encodable(text))

    def _count(self, usage: object) -> None:
        self._counts |= {name: count for name in _COUNTS if (count := getattr(usage, name, None))}

    def _stop(self, name: str) -> Stop:
        match self._stop_reason:
            case "end_turn" | "stop_sequence":
                return "end"
            case "tool_use":
                return "calls"
            case "max_tokens":
                return "length"
            case "pause_turn":
                return "pause"
            case "model_context_window_exceeded":
                raise TooLong(f"the reply outgrew the context of {name}")
            case "refusal":
                raise Failure(f"{name} declined the request ({self._explanation or 'no reason given'})")
            case "schema_enforcement_failed":
                raise Transient(f"{name} gave a reply that did not fit its schema")
            case None:
                raise Transient(f"the reply from {name} was cut off")
        raise Failure(f'{name} stopped for an unknown reason, "{self._stop_reason}"')
