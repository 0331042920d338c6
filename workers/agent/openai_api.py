"""One turn on the OpenAI Chat Completions API, through its SDK.

It also serves Gemini, DeepSeek, OpenRouter, Ollama, llama.cpp and vLLM.
Their departures from that API are noted where they are met.
"""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import httpx2
import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionFunctionToolParam
from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCall

from lockgate.capabilities.replies import Route
from lockgate.capabilities.requests import Image
from lockgate.workers.agent import entries, exchange, failures
from lockgate.workers.agent.calls import replayed
from lockgate.workers.agent.exchange import Completion, OnText, Prompt, Stop, encodable
from lockgate.workers.agent.failures import Failure, Transient, named
from lockgate.workers.agent.history_json import HistoryJson, body
from lockgate.workers.agent.images import data_url
from lockgate.workers.agent.prompts import images_of, result_text, user_text

_WANTS_NEW_LIMIT = r"(unsupported|not supported).*max_completion_tokens"
_WANTS_AGAIN = ("reasoning_content", "thought_signature")
"""What DeepSeek and Gemini ask for on every earlier call, even one that another model made."""
_NO_SIGNATURE = "skip_thought_signature_validator"
"""Gemini's own word for a call that it did not make."""
_DETAIL_FIELDS = ("type", "text", "summary", "data", "signature", "id", "format", "index")


class Client(openai.OpenAI):
    def platform_headers(self) -> dict[str, str]:
        """The SDK would run `uname` to fill these in, and no header leaves the worker."""
        return {}


class OpenAIApi:
    def __init__(self, route: Route, http: httpx2.Client) -> None:
        self._route, self._history = route, HistoryJson()
        self._client = Client(
            api_key=exchange.PLACEHOLDER_KEY,
            base_url=exchange.PLACEHOLDER_URL,
            http_client=http,
            max_retries=0,
        )
        # The old name goes first: a server that wants the new one says so, while one that does not
        # know the new one ignores it, and then has no limit.
        self._limit_field = "max_tokens"
        self._wanted: set[str] = set()

    def ask(self, prompt: Prompt, on_text: OnText) -> Completion:
        reply = _Reply(on_text)
        try:
            with self._open(prompt) as chunks:
                for chunk in chunks:
                    reply.take(chunk)
        except openai.APIStatusError as error:
            if self._limit_field == "max_tokens" and re.search(_WANTS_NEW_LIMIT, error.message, re.I):
                self._limit_field = "max_completion_tokens"
                return self.ask(prompt, on_text)
            if (
                wanted := {one for one in _WANTS_AGAIN if error.status_code == 400 and one in error.message}
                - self._wanted
            ):
                self._wanted |= wanted
                return self.ask(prompt, on_text)
            headers = error.response.headers
            raise failures.from_status(self._route, error.status_code, headers, error.body) from None
        except openai.APIError as error:
            raise failures.from_status(self._route, 200, {}, error.body or error.message) from None
        return reply.completion(self._route)

    def _open(self, prompt: Prompt) -> openai.Stream[ChatCompletionChunk]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system.strip() else []
        origin, wanted = prompt.origin(self._route), set(self._wanted)
        history = self._history.split(prompt.entries, (origin, wanted), lambda some: _messages(some, origin, wanted))
        tools: list[ChatCompletionFunctionToolParam] = [
            {
                "type": "function",
                "function": {
                    "name": one.name,
                    "description": one.description,
                    "parameters": {**one.parameters},
                },
            }
            for one in prompt.tools
        ]
        fields: dict[str, object] = {"model": self._route.model, "stream": True}
        fields |= {"stream_options": {"include_usage": True}, **({"tools": tools} if tools else {})}
        fields |= {**prompt.options(self._route), self._limit_field: prompt.room(self._route)}
        return self._client.post(
            "/chat/completions",
            content=body(fields, "messages", system, *history),
            cast_to=ChatCompletion,
            stream=True,
            stream_cls=openai.Stream[ChatCompletionChunk],
        )


def _messages(history: Sequence[entries.Entry], origin: str, wanted: set[str]) -> Iterator[dict[str, Any]]:
    """Some chat templates refuse two messages in a row from one side, and only the person's side may hold an image."""
    for by_model, group in itertools.groupby(history, lambda entry: isinstance(entry, entries.Turn)):
        if by_model:
            yield from (_assistant(turn, origin, wanted) for turn in group if isinstance(turn, entries.Turn))
            continue
        said: list[tuple[str, Sequence[Image]]] = []
        for entry in group:
            if isinstance(entry, entries.Outcomes):
                yield from map(_result, entry.results)
                said += [(images_of(result), result.images) for result in entry.results if result.images]
            elif not isinstance(entry, entries.Turn):
                said.append((user_text(entry), entries.images_in(entry)))
        if any(images for _, images in said):
            yield {"role": "user", "content": [part for text, images in said for part in _parts(text, images)]}
        elif said:
            yield {"role": "user", "content": "\n\n".join(text for text, _ in said)}


def _parts(text: str, images: Sequence[Image]) -> list[dict[str, Any]]:
    shown = ({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images)
    return [{"type": "text", "text": text}, *shown]


def _assistant(turn: entries.Turn, origin: str, wanted: set[str]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": turn.text}
    message |= {"reasoning_content": ""} if "reasoning_content" in wanted else {}
    for block in turn.blocks_for(origin):
        if isinstance(block, entries.Reasoning):
            message[block.field] = block.text
        elif isinstance(block, entries.Sealed):
            message.setdefault("reasoning_details", []).append(block.content)
    signatures = [call.signature if turn.origin == origin else None for call in turn.calls]
    if signatures and not signatures[0] and "thought_signature" in wanted:
        signatures[0] = _NO_SIGNATURE
    if turn.calls:
        message["tool_calls"] = list(map(_call, turn.calls, signatures))
    return message


def _call(call: entries.Call, signature: str | None) -> dict[str, Any]:
    name, arguments = replayed(call)
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    signed = {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
    return {"id": call.id, "type": "function", "function": function, **signed}


def _result(result: entries.Result) -> dict[str, Any]:
    # This API has no flag for an error.
    text = f"Error: {result_text(result)}" if result.error else result_text(result)
    return {"role": "tool", "tool_call_id": result.call, "content": text}


@dataclass
class _Call:
    """A tool call as it arrives."""

    index: int | None
    id: str
    tool: str = ""
    arguments: str = ""
    signature: str | None = None

    def is_over(self, delta: ChoiceDeltaToolCall) -> bool:
        """Ollama has sent whole calls one after another, all with the same index or with none."""
        if delta.id and self.id:
            return delta.id != self.id
        return bool(delta.function and delta.function.name and self.tool and self.arguments.endswith("}"))

    def block(self) -> entries.Call:
        tool, arguments = encodable(self.tool), encodable(self.arguments)
        return entries.Call(id=self.id, tool=tool, arguments=arguments, signature=self.signature)


class _Reply:
    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._text: list[str] = []
        self._refusal = ""
        self._reasoning: dict[Any, list[str]] = {"reasoning_content": [], "reasoning": []}
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []
        self._finish_reason: str | None = None
        self._tokens: int | None = None
        self._prompt_tokens: int | None = None

    def take(self, chunk: ChatCompletionChunk) -> None:
        if chunk.usage and chunk.usage.prompt_tokens:
            self._prompt_tokens = chunk.usage.prompt_tokens
            self._tokens = chunk.usage.prompt_tokens + (chunk.usage.completion_tokens or 0)
        for choice in chunk.choices or ():
            if choice.index:
                continue
            self._finish_reason = choice.finish_reason or self._finish_reason
            if choice.delta:
                self._extend(choice.delta)

    def completion(self, route: Route) -> Completion:
        stop = self._stop(named(route))
        blocks: list[entries.Block] = [
            entries.Reasoning(field=name, text=encodable("".join(pieces)))
            for name, pieces in self._reasoning.items()
            if pieces
        ]
        blocks += [entries.Sealed(content=detail) for detail in self._details]
        if self._text:
            blocks.append(entries.Text(text=encodable("".join(self._text))))
        return Completion((*blocks, *(call.block() for call in self._calls)), stop, self._tokens, self._prompt_tokens)

    def _extend(self, delta: ChoiceDelta) -> None:
        self._refusal += delta.refusal or ""
        for name, pieces in self._reasoning.items():
            # DeepSeek wants its field back even if it was empty.
            if (piece := getattr(delta, name, None)) or (piece == "" and name == "reasoning_content"):
                pieces.append(piece)
        for detail in getattr(delta, "reasoning_details", None) or ():
            self._extend_details({name: detail[name] for name in _DETAIL_FIELDS if detail.get(name) is not None})
        if delta.content:
            self._text.append(delta.content)
            self._on_text(encodable(delta.content))
        for call in delta.tool_calls or ():
            self._extend_call(call)

    def _extend_details(self, piece: dict[str, Any]) -> None:
        """The text of one detail comes in pieces, and its signature last. What is encrypted comes whole."""
        last = self._details[-1] if self._details else {}
        if (
            "data" in piece
            or last.get("signature")
            or any(last.get(key) != piece.get(key) for key in ("type", "index"))
        ):
            self._details.append(piece)
        else:
            last |= piece | {key: last.get(key, "") + piece[key] for key in ("text", "summary") if key in piece}

    def _extend_call(self, delta: ChoiceDeltaToolCall) -> None:
        call = next((call for call in reversed(self._calls) if call.index == delta.index), None)
        if call is None or call.is_over(delta):
            call = _Call(delta.index, delta.id or "")
            self._calls.append(call)
        match getattr(delta, "extra_content", None):
            case {"google": {"thought_signature": str(signature)}}:
                call.signature = signature
        if delta.function:
            call.tool = delta.function.name or call.tool
            # Some releases of llama.cpp send the arguments as an object.
            piece: object = delta.function.arguments or ""
            call.arguments += piece if isinstance(piece, str) else json.dumps(piece)

    def _stop(self, name: str) -> Stop:
        if self._refusal or self._finish_reason == "content_filter":
            raise Failure(f"{name} declined the request ({self._refusal or 'its content filter'})")
        match self._finish_reason:
            # Local servers end a turn of whole tool calls with "stop".
            case "stop" | "tool_calls" | "function_call":
                return "calls" if self._calls else "end"
            case "length":
                return "length"
            # vLLM gives the last two when its engine drops a request.
            case None | "abort" | "error":
                raise Transient(f"the reply from {name} was cut off")
        raise Failure(f'{name} stopped for an unknown reason, "{self._finish_reason}"')
