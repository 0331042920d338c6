"""The way to a route's model. An SDK is imported only when a route needs it."""

import json
from dataclasses import replace

import httpx2

from lockgate.capabilities.fields import ModelApi
from lockgate.capabilities.replies import Route
from lockgate.workers import blobs
from lockgate.workers.agent.entries import Stored, Task, Turn
from lockgate.workers.agent.exchange import Api, Completion, OnText, Prompt, unheard
from lockgate.workers.agent.failures import Failure, LimitTooHigh, NoImages, Transient, named
from lockgate.workers.agent.images import without_images
from lockgate.workers.agent.transport import ChannelTransport
from lockgate.workers.agent.truncation import TruncationCheck
from lockgate.workers.channel import Channel, Refusal


class Models:
    def __init__(self, channel: Channel, notice: OnText = unheard) -> None:
        self._channel, self._notice, self._truncation = channel, notice, TruncationCheck()
        self._last: tuple[Route, Api] | None = None
        self._text_only: set[str] = set()
        self._most_output: dict[str, int] = {}

    def ask(self, route: Route, prompt: Prompt, on_text: OnText = unheard) -> Completion:
        """One turn, asked again only to fit what its server says it takes. Raises `Failure`, or a `Refusal`."""
        prompt = replace(prompt, max_tokens=min(prompt.max_tokens, self._most_output.get(route.name, route.max_tokens)))
        if route.name in self._text_only:
            prompt = replace(prompt, entries=[without_images(entry) for entry in prompt.entries])
        try:
            completion = self._ask(route, prompt, on_text)
        except NoImages as refusal:
            if not prompt.images:
                raise
            self._text_only.add(route.name)
            self._notice(f"{refusal}; it goes on without the images")
            return self.ask(route, prompt, on_text)
        except LimitTooHigh as refusal:
            if not (lower := [limit for limit in refusal.named_limits if limit < prompt.room(route)]):
                raise
            self._most_output[route.name] = max(lower)
            return self.ask(route, prompt, on_text)
        self._truncation.check(route, prompt, completion.prompt_tokens)
        return completion

    def _ask(self, route: Route, prompt: Prompt, on_text: OnText) -> Completion:
        if self._last is None or self._last[0] != route:
            self._last = route, _connect(route, ChannelTransport(self._channel, route.name))
        try:
            return self._last[1].ask(prompt, on_text)
        except Refusal as refusal:
            if refusal.cause == "unreachable":
                raise Transient(f"{named(route)} is unreachable ({refusal})") from None
            raise
        except (ValueError, TypeError, AttributeError) as error:
            # The SDKs do not check what a server streams, so a wrong shape shows only when it is used.
            raise Failure(
                f"{named(route)} sent a reply that does not follow the {route.api} API "
                f"({type(error).__name__}); check its api and base_url"
            ) from None


def preload(api: str) -> None:
    """Import an API's SDK, and run one turn from memory to build what it builds on first use.

    It starts no thread and opens no connection, so the process can fork afterwards.
    """
    route = Route.model_validate({"name": "a", "api": api, "model": "a", "max_tokens": 1, "context": 1, "options": {}})
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, text=_sample_stream(route.api)))
    completion = _connect(route, transport).ask(Prompt("sample", [Task(text="sample")], 1), unheard)
    stored = Stored(version=1, entry=Turn(blocks=completion.blocks, origin=""))
    Stored.model_validate_json(stored.model_dump_json())
    blobs.preload()


def _connect(route: Route, transport: httpx2.BaseTransport) -> Api:
    # With a transport given and the environment ignored, no TLS context is made and no proxy sought.
    http = httpx2.Client(transport=transport, trust_env=False, follow_redirects=False)
    if route.api == "anthropic":
        from lockgate.workers.agent.anthropic_api import AnthropicApi

        return AnthropicApi(route, http)
    if route.api == "openai-responses":
        from lockgate.workers.agent.responses_api import ResponsesApi

        return ResponsesApi(route, http)
    from lockgate.workers.agent.openai_api import OpenAIApi

    return OpenAIApi(route, http)


def _sample_stream(api: ModelApi) -> str:
    if api == "openai":
        call = {"index": 0, "id": "a", "type": "function", "function": {"name": "a", "arguments": "{}"}}
        choice = {"index": 0, "delta": {"content": "a", "tool_calls": [call]}, "finish_reason": "stop"}
        chunk = {"id": "a", "object": "chat.completion.chunk", "choices": [choice], "usage": {}}
        return f"data: {json.dumps(chunk)}\n\n"
    if api == "openai-responses":
        item = {"type": "function_call", "call_id": "a", "name": "a", "arguments": "{}"}
        done = {"type": "response.output_item.done", "item": item}
        end = {"type": "response.completed", "response": {"output": [item], "usage": {}}}
        return "".join(f"data: {json.dumps(event)}\n\n" for event in (done, end))
    use = {"type": "tool_use", "id": "a", "name": "a", "input": {}}
    events: dict[str, dict[str, object]] = {
        "message_start": {"message": {"type": "message", "content": [], "usage": {}}},
        "content_block_start": {"index": 0, "content_block": use},
        "content_block_delta": {"index": 0, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "tool_use"}, "usage": {}},
        "message_stop": {},
    }
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n" for kind, fields in events.items()
    )
