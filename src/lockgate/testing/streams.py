"""A scripted turn as the server-sent events of any API, in small pieces."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lockgate.testing.script import Api, Call, ModelRequest, Turn

Json = dict[str, Any]

_PIECE = 8
_MAX_PIECES = 200
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Events:
    whole: list[bytes]
    broken: list[bytes]
    """The events up to the middle of the turn's last part."""


def events(request: ModelRequest, turn: Turn, number: int) -> Events:
    """`number` counts the server's requests, which keeps made-up ids apart."""
    render = {"anthropic": _messages_events, "openai": _chat_events, "openai-responses": _response_events}[request.api]
    rendered = list(render(request, turn, number))
    whole = [_encode(request.api, event) for event in rendered]
    if request.api == "openai":
        whole.append(b"data: [DONE]\n\n")
    last_piece = max((place for place, event in enumerate(rendered) if _is_piece(event)), default=1)
    return Events(whole, whole[:last_piece])


def error_body(api: Api, status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    error = {"type": kind, "message": message}
    return {"type": "error", "error": error} if api == "anthropic" else {"error": error}


def error_event(api: Api, status: int, message: str) -> bytes:
    return _encode(api, error_body(api, status, message))


def _encode(api: Api, event: Json) -> bytes:
    name = f"event: {event['type']}\n" if api != "openai" and "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _is_piece(event: Json) -> bool:
    if "choices" in event:
        return any(choice["delta"] and "role" not in choice["delta"] for choice in event["choices"])
    return bool(event["type"].endswith("delta") and event["type"] != "message_delta")


def _pieces(text: str) -> list[str]:
    size = max(_PIECE, len(text) // _MAX_PIECES)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _arguments(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))


def _id_field(call: Call, made_up: str) -> Json:
    return {} if call.id == "" else {"id": call.id or made_up}


def _stop(turn: Turn) -> str:
    return turn.stop or ("tool_use" if turn.calls else "end_turn")


def _tokens(request: ModelRequest, turn: Turn) -> tuple[int, int]:
    output = turn.text + turn.thinking + "".join(map(_arguments, turn.calls))
    return (
        len(json.dumps(request.body)) // 4 if turn.input_tokens is None else turn.input_tokens,
        len(output) // 4 + 1 if turn.output_tokens is None else turn.output_tokens,
    )


def _messages_events(request: ModelRequest, turn: Turn, number: int) -> Iterator[Json]:
    input_tokens, output_tokens = _tokens(request, turn)
    message: Json = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": [],
        "stop_reason": None,
    }
    end: Json = {"type": "message_delta", "delta": {"stop_reason": _stop(turn), "stop_sequence": None}}
    if turn.usage:
        message["usage"] = {
            "input_tokens": input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": turn.cached_tokens,
            "output_tokens": 1,
        }
        end["usage"] = {"output_tokens": output_tokens}
    yield {"type": "message_start", "message": message}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_blocks(turn, number)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield end
    yield {"type": "message_stop"}


def _blocks(turn: Turn, number: int) -> Iterator[tuple[Json, list[Json]]]:
    if turn.thinking:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(turn.thinking)]
        signature = hashlib.sha256(turn.thinking.encode()).hexdigest()
        deltas.append({"type": "signature_delta", "signature": signature})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if turn.redacted_thinking:
        yield {"type": "redacted_thinking", "data": turn.redacted_thinking}, []
    if turn.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(turn.text)]
        yield {"type": "text", "text": ""}, deltas
    for index, call in enumerate(turn.calls):
        block = {"type": "tool_use", "name": call.tool, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(_arguments(call))]
        yield block | _id_field(call, f"toolu_{number}_{index}"), deltas


def chat_completion(request: ModelRequest, turn: Turn, number: int) -> Json:
    """The whole answer to a request that does not stream."""
    calls = [
        {"type": "function", "function": {"name": call.tool, "arguments": _arguments(call)}}
        | _id_field(call, f"call_{number}_{index}")
        for index, call in enumerate(turn.calls)
    ]
    message = {"role": "assistant", "content": turn.text or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS.get(_stop(turn), _stop(turn))}
    read, written = _tokens(request, turn)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    whole = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 0, "model": request.body.get("model")}
    return whole | {"choices": [choice], "usage": usage}


def _chat_events(request: ModelRequest, turn: Turn, number: int) -> Iterator[Json]:
    chunk = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": request.body.get("model"),
    }
    for delta in _chat_deltas(turn, number):
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    finish = _FINISH_REASONS.get(_stop(turn), _stop(turn))
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    if turn.usage and request.body.get("stream_options", {}).get("include_usage"):
        input_tokens, output_tokens = _tokens(request, turn)
        usage = {
            "prompt_tokens": input_tokens + turn.cached_tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached_tokens},
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + turn.cached_tokens + output_tokens,
        }
        yield chunk | {"choices": [], "usage": usage}


def _chat_deltas(turn: Turn, number: int) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in _pieces(turn.thinking):
        yield {"reasoning_content": piece}
    for piece in _pieces(turn.text):
        yield {"content": piece}
    for index, call in enumerate(turn.calls):
        start = {"index": index, "type": "function", "function": {"name": call.tool, "arguments": ""}}
        yield {"tool_calls": [start | _id_field(call, f"call_{number}_{index}")]}
        for piece in _pieces(_arguments(call)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _response_events(request: ModelRequest, turn: Turn, number: int) -> Iterator[Json]:
    response: Json = {"id": f"resp_{number}", "object": "response", "model": request.body.get("model"), "output": []}
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    items = list(_output_items(request, turn, number))
    for index, (item, kind, text) in enumerate(items):
        empty = {name: type(item[name])() for name in ("content", "summary", "arguments", "input") if name in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield from ({"type": f"response.{kind}.delta", "output_index": index, "delta": one} for one in _pieces(text))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    response |= {"output": [item for item, _, _ in items], "status": "completed"}
    if (finish := _FINISH_REASONS.get(_stop(turn), _stop(turn))) not in ("stop", "tool_calls"):
        reason = "max_output_tokens" if finish == "length" else finish
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if turn.usage:
        input_tokens, output_tokens = _tokens(request, turn)
        usage: Json = {"input_tokens": input_tokens + turn.cached_tokens, "output_tokens": output_tokens}
        usage["total_tokens"] = input_tokens + turn.cached_tokens + output_tokens
        response["usage"] = usage | {"input_tokens_details": {"cached_tokens": turn.cached_tokens}}
    yield {"type": f"response.{response['status']}", "response": response}


def _output_items(request: ModelRequest, turn: Turn, number: int) -> Iterator[tuple[Json, str, str]]:
    """Each with the name of its delta events, and what they carry."""
    if turn.thinking:
        item: Json = {"type": "reasoning", "id": f"rs_{number}"}
        item["summary"] = [{"type": "summary_text", "text": turn.thinking}]
        if "reasoning.encrypted_content" in request.body.get("include", ()):
            item["encrypted_content"] = hashlib.sha256(turn.thinking.encode()).hexdigest()
        yield item, "reasoning_summary_text", turn.thinking
    if turn.text:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        item["phase"] = "commentary" if turn.calls else "final_answer"
        yield item | {"content": [{"type": "output_text", "text": turn.text}]}, "output_text", turn.text
    for index, call in enumerate(turn.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "name": call.tool, "arguments": _arguments(call)}
        item["call_id"] = f"call_{number}_{index}" if call.id is None else call.id
        namespace, offered = next((one for one in request.offers if one[1].get("name") == call.tool), (None, {}))
        item |= {} if namespace is None else {"namespace": namespace}
        if offered.get("type") == "custom":
            item |= {"type": "custom_tool_call", "input": item.pop("arguments")}
            yield item, "custom_tool_call_input", item["input"]
        else:
            yield item, "function_call_arguments", item["arguments"]
