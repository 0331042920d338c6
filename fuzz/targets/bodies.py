"""The allow-list for what a worker sends to a model, under each API.

What is sent has only the fields listed here, which are written out apart from the product's classes. It
says nothing that the worker did not, keeps the route's model, limit and options, and passes again unchanged.
"""

import json
from typing import Any

from fuzz import checks
from lockgate.capabilities.fields import ModelApi
from lockgate.kernel.brokers.model_body import checked_body

MODEL, MAX_TOKENS = "small", 100

_FIELDS = {
    "": "model max_tokens max_completion_tokens stream stream_options system tools messages top_k"
    " max_output_tokens store include instructions input",
    "stream_options": "include_usage",
    "system": "type text cache_control",
    "cache_control": "type",
    "tools": "name description input_schema type function parameters strict",
    "function": "name description parameters arguments",
    "messages": "role content reasoning reasoning_content reasoning_details tool_calls tool_call_id",
    "tool_calls": "id type function extra_content",
    "extra_content": "google",
    "google": "thought_signature",
    "reasoning_details": "type text summary data signature id format index",
    "source": "type media_type data",
    "image_url": "url",
    "items": "type role content phase summary encrypted_content call_id name arguments output",
    "summary": "type text",
    "output": "type text image_url detail",
    "content": "type text thinking signature data id name input tool_use_id content is_error cache_control"
    " source image_url detail",
}
_TYPES: tuple[str, ...] = ("text", "thinking", "redacted_thinking", "tool_use", "tool_result", "function", "ephemeral")
_TYPES += ("image", "base64", "image_url", "input_text", "input_image", "summary_text", "message", "reasoning")
_TYPES += ("function_call", "function_call_output")


def seeds() -> list[bytes]:
    common = {"model": MODEL, "max_tokens": 50, "stream": True, "top_k": 3}
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}}
    text = {"type": "text", "text": "café", "cache_control": {"type": "ephemeral"}}
    blocks = [
        {"type": "thinking", "thinking": "a", "signature": "b"},
        {"type": "redacted_thinking", "data": "a"},
        {"type": "tool_use", "id": "1", "name": "count", "input": {"a": [1, 2.5, None]}},
        {"type": "tool_result", "tool_use_id": "1", "content": "a", "is_error": False},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
    ]
    tool = {"name": "count", "description": "Count."}
    call = {"id": "1", "type": "function", "function": {"name": "count", "arguments": "{}"}}
    chat = common | {"stream_options": {"include_usage": True}}
    inline, source = "data:image/png;base64,AAAA", {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    items = [
        {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_image", "image_url": inline, "detail": "auto"}],
        },
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}], "encrypted_content": "b"},
        {"type": "function_call", "call_id": "1", "name": "count", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "2"},
    ]
    bodies = [
        *(common | {"system": [text], "messages": [{"role": "user", "content": [block]}]} for block in blocks),
        common | {"messages": [], "tools": [tool | {"input_schema": schema}]},
        common | {"messages": [], "tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        common | {"messages": [], "mcp_servers": [{"type": "url", "url": "https://example.com"}]},
        chat | {"messages": [{"role": "assistant", "content": "a", "reasoning": "b", "tool_calls": [call]}]},
        chat | {"messages": [], "tools": [{"type": "function", "function": tool | {"parameters": schema}}]},
        chat | {"messages": [{"role": "tool", "content": "a", "tool_call_id": "1"}], "max_completion_tokens": 100},
        common | {"messages": [{"role": "user", "content": [{"type": "image", "source": source}]}]},
        chat | {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": inline}}]}]},
        {"model": MODEL, "max_output_tokens": 50, "stream": True, "store": False, "input": items},
    ]
    return [json.dumps(body).encode() for body in bodies]


def run(data: bytes) -> bool:
    return any([_accepted("anthropic", data), _accepted("openai", data), _accepted("openai-responses", data)])


def _accepted(api: ModelApi, data: bytes) -> bool:
    try:
        sent = checked_body(api, data, model=MODEL, max_tokens=MAX_TOKENS, options={"top_k": 3})
    except ValueError as error:
        checks.one_line(error)
        return False
    body = json.loads(sent)
    limits = [body[name] for name in ("max_tokens", "max_completion_tokens", "max_output_tokens") if name in body]
    assert limits and all(type(one) is int and 0 < one <= MAX_TOKENS for one in limits), "the limit is not kept"
    assert body["model"] == MODEL and body["top_k"] == 3 and body["stream"] is True, "the route is not kept"
    _check_fields("", body, {"top_k": 3} | json.loads(data))
    again = checked_body(api, sent, model=MODEL, max_tokens=MAX_TOKENS, options={"top_k": 3})
    assert again == sent, "checking it again changes it"
    return True


def _check_fields(name: str, sent: Any, given: Any) -> None:
    if name in ("input", "input_schema", "parameters") or not isinstance(sent, list | dict):
        assert sent == given, "something was sent that the worker did not say"
        assert name != "type" or sent in _TYPES, "a block or tool of the provider's own was let through"
        assert name not in ("url", "image_url") or sent.startswith("data:image/"), "an address was let through"
        if name in ("input_schema", "parameters"):
            json.loads(json.dumps(sent), object_hook=_check_reference)
    elif isinstance(sent, list):
        for one, other in zip(sent, given, strict=True):
            _check_fields(name, one, other)
    else:
        assert set(sent) <= set(_FIELDS.get(name, "").split()), "a field outside the allow-list was let through"
        for key in sent:
            if (name, key) != ("reasoning_details", "type"):
                _check_fields("items" if (name, key) == ("", "input") else key, sent[key], given[key])


def _check_reference(schema: dict[str, Any]) -> None:
    reference = schema.get("$ref")
    assert not isinstance(reference, str) or reference.startswith("#"), "a schema refers outside itself"
