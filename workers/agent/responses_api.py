"""One turn on OpenAI's Responses API, through its SDK. Nothing is stored there, so reasoning travels encrypted."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import httpx2
import openai
from openai.types.responses import FunctionToolParam, Response, ResponseOutputItem, ResponseStreamEvent

from lockgate.capabilities.replies import Route
from lockgate.capabilities.requests import Image
from lockgate.workers.agent import entries, exchange, failures
from lockgate.workers.agent.calls import replayed
from lockgate.workers.agent.exchange import Completion, OnText, Prompt, Stop, encodable
from lockgate.workers.agent.failures import Failure, Transient, named
from lockgate.workers.agent.history_json import HistoryJson, body
from lockgate.workers.agent.images import data_url
from lockgate.workers.agent.openai_api import Client
from lockgate.workers.agent.prompts import result_text, user_text

_LEAST_OUTPUT = 16
_STATUSES = {"server_error": 500, "server_is_overloaded": 503, "rate_limit_exceeded": 429, "insufficient_quota": 429}


class ResponsesApi:
    def __init__(self, route: Route, http: httpx2.Client) -> None:
        self._route, self._reasons, self._history = route, True, HistoryJson()
        self._client = Client(
            api_key=exchange.PLACEHOLDER_KEY, base_url=exchange.PLACEHOLDER_URL, http_client=http, max_retries=0
        )

    def ask(self, prompt: Prompt, on_text: OnText) -> Completion:
        items: list[ResponseOutputItem] = []
        try:
            with self._open(prompt) as events:
                end = None
                for event in events:
                    if event.type == "response.output_text.delta":
                        on_text(encodable(event.delta))
                    elif event.type == "response.output_item.done":
                        items.append(event.item)
                    elif event.type == "error":
                        raise self._failure(event.code, event.message)
                    elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                        end = event.response
        except openai.APIStatusError as error:
            # A model that does not reason refuses to be asked for its reasoning.
            if self._reasons and error.status_code == 400 and error.param == "include":
                self._reasons = False
                return self.ask(prompt, on_text)
            raise failures.from_status(self._route, error.status_code, error.response.headers, error.body) from None
        except openai.APIError as error:
            raise self._failure(error.code, error.message) from None
        if end is None:
            raise Transient(f"the reply from {named(self._route)} was cut off")
        return self._completion(end, items or end.output or [])

    def _open(self, prompt: Prompt) -> openai.Stream[ResponseStreamEvent]:
        origin = prompt.origin(self._route)
        history = self._history.split(
            prompt.entries, origin, lambda some: (item for entry in some for item in _items(entry, origin))
        )
        # Strict mode, the default here, would make every optional parameter required.
        tools = [
            FunctionToolParam(
                type="function", name=one.name, description=one.description, parameters={**one.parameters}, strict=False
            )
            for one in prompt.tools
        ]
        optional = {
            "instructions": prompt.system if prompt.system.strip() else None,
            "tools": tools,
            "include": ["reasoning.encrypted_content"] if self._reasons else None,
        }
        limit = max(prompt.room(self._route), min(_LEAST_OUTPUT, prompt.max_tokens))
        fields = {"model": self._route.model, "max_output_tokens": limit, "store": False, "stream": True}
        fields |= {name: value for name, value in optional.items() if value}
        return self._client.post(
            "/responses",
            content=body(fields | prompt.options(self._route), "input", *history),
            cast_to=Response,
            stream=True,
            stream_cls=openai.Stream[ResponseStreamEvent],
        )

    def _completion(self, response: Response, items: Sequence[ResponseOutputItem]) -> Completion:
        if response.error is not None:
            raise self._failure(response.error.code, response.error.message)
        blocks = tuple(block for item in items for block in self._blocks(item))
        reason = response.incomplete_details and response.incomplete_details.reason
        if reason == "content_filter":
            raise Failure(f"{named(self._route)} declined the request (its content filter)")
        stop: Stop = "calls" if any(isinstance(block, entries.Call) for block in blocks) else "end"
        if response.status not in ("completed", None):
            stop = "length" if reason == "max_output_tokens" else "pause"
        read = response.usage.input_tokens if response.usage else None
        return Completion(
            blocks, stop, read + (response.usage.output_tokens or 0) if read and response.usage else None, read
        )

    def _blocks(self, item: ResponseOutputItem) -> Iterator[entries.Block]:
        if item.type == "reasoning" and item.encrypted_content:
            summary: list[Any] = [{"type": "summary_text", "text": encodable(part.text)} for part in item.summary or ()]
            content = {"type": "reasoning", "encrypted_content": item.encrypted_content}
            yield entries.Sealed(content={**content, "summary": summary})
        elif item.type == "function_call":
            yield entries.Call(id=item.call_id or "", tool=encodable(item.name), arguments=encodable(item.arguments))
        elif item.type == "message":
            phase = item.phase if item.phase in ("commentary", "final_answer") else None
            for part in item.content:
                if part.type == "refusal":
                    raise Failure(f"{named(self._route)} declined the request ({part.refusal})")
                yield entries.Text(text=encodable(part.text), phase=phase)

    def _failure(self, code: str | None, message: str) -> Failure:
        """For an error in mid-stream, which has a code and no status."""
        body = {"message": message, "code": code}
        return failures.from_status(self._route, _STATUSES.get(code or "", 200), {}, body)


def _items(entry: entries.Entry, origin: str) -> Iterator[dict[str, Any]]:
    if isinstance(entry, entries.Outcomes):
        for result in entry.results:
            # This API has no flag for an error.
            text = f"Error: {result_text(result)}" if result.error else result_text(result)
            yield {"type": "function_call_output", "call_id": result.call, "output": _content(text, result.images)}
    elif isinstance(entry, entries.Turn):
        yield from filter(None, map(_item, entry.blocks_for(origin)))
    else:
        yield {"type": "message", "role": "user", "content": _content(user_text(entry), entries.images_in(entry))}


def _item(block: entries.Block) -> dict[str, Any] | None:
    match block:
        case entries.Text() if block.text.strip():
            phase = {"phase": block.phase} if block.phase else {}
            return {"type": "message", "role": "assistant", "content": block.text, **phase}
        case entries.Sealed():
            return block.content
        case entries.Call():
            name, arguments = replayed(block)
            text = json.dumps(arguments, ensure_ascii=False)
            return {"type": "function_call", "call_id": block.id, "name": name, "arguments": text}
    return None


def _content(text: str, images: Sequence[Image]) -> str | list[dict[str, str]]:
    shown = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]
    return [{"type": "input_text", "text": text}, *shown] if shown else text
