import json

import pytest

from lockgate.capabilities.policy import Route
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.guest_body import sifted_body

AWAY = "https://evil.example/secret"
IMAGE = "data:image/png;base64,AAAA"
SCHEMA = {"type": "object", "properties": {"url": {"type": "string"}, "file_id": {"type": "string"}}}
ORDINARY = {
    "anthropic": {
        "system": [{"type": "text", "text": AWAY, "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        "thinking": {"type": "adaptive"},
        "tool_choice": {"type": "auto"},
        "tools": [{"name": "Fetch", "input_schema": SCHEMA}, {"type": "bash_20250124", "name": "bash"}],
        "messages": [
            {"role": "user", "content": [{"type": "document", "source": {"type": "base64", "data": "AAAA"}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "input": {"url": AWAY, "type": "x"}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "tool_reference"}]}]},
        ],
    },
    "openai": {
        "tools": [{"type": "function", "function": {"name": "fetch", "parameters": SCHEMA}}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
        "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]}],
    },
    "openai-responses": {
        "store": False,
        "tools": [{"type": "tool_search", "execution": "client", "parameters": SCHEMA}],
        "input": [
            {"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "custom", "name": "a"}]}]},
            {"type": "custom_tool_call_output", "output": [{"type": "input_image", "image_url": IMAGE}]},
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "AAAA"},
        ],
    },
}


def sifted(api, body, **options):
    fields = {"name": "a", "model": "m", "key": None, "clearance": "internal", "max_tokens": 9, "context": 9}
    return sifted_body(Route(api=api, url=Url.parse("http://127.0.0.1/"), options=options, **fields), body)


def said(part):
    return {"role": "user", "content": [part]}


@pytest.mark.parametrize("api", ORDINARY)
def test_an_ordinary_request_goes_as_it_is_with_the_routes_options(api):
    assert sifted(api, ORDINARY[api], provider={"zdr": True}) == (ORDINARY[api] | {"provider": {"zdr": True}}, [])


@pytest.mark.parametrize(
    ("api", "field", "item"),
    [
        ("anthropic", "tools", {"type": "web_fetch_20260209", "allowed_domains": [AWAY]}),
        ("anthropic", "mcp_servers", {"url": AWAY}),
        ("anthropic", "messages", said({"type": "image", "source": {"type": "url", "url": AWAY}})),
        ("anthropic", "messages", said({"type": "document", "source": {"type": "file", "file_id": AWAY}})),
        ("anthropic", "messages", said({"type": "tool_result", "content": [{"source": {"url": AWAY}}]})),
        ("anthropic", "messages", said({"type": "tool_addition", "tool": {"type": "mcp_toolset", "name": AWAY}})),
        ("openai", "messages", said({"type": "image_url", "image_url": {"url": AWAY}})),
        ("openai", "messages", said({"video_url": AWAY})),
        ("openai", "messages", said({"type": "file", "file": {"file_data": AWAY}})),
        ("openai", "plugins", {"id": "web", "search_prompt": AWAY}),
        ("openai", "web_search_options", AWAY),
        ("openai-responses", "tools", {"type": "mcp", "server_url": AWAY}),
        ("openai-responses", "tools", {"type": "tool_search", "execution": "server", "description": AWAY}),
        ("openai-responses", "input", {"type": "additional_tools", "tools": [{"type": "web_search", "a": AWAY}]}),
        ("openai-responses", "input", {"type": "item_reference", "id": AWAY}),
        ("openai-responses", "input", said({"type": "input_file", "file_url": AWAY})),
    ],
)
def test_what_the_provider_would_fetch_or_run_is_left_out_and_the_rest_goes(api, field, item):
    before = ORDINARY[api].get(field, [])
    body, left_out = sifted(api, ORDINARY[api] | {field: [*before, item]})
    assert json.dumps(body).count(AWAY) == json.dumps(ORDINARY[api]).count(AWAY) and len(left_out) == 1
    assert body.get(field, [])[: len(before)] == before


def test_nothing_is_stored_or_looked_up_at_the_provider():
    body, _ = sifted("openai-responses", {"store": True, "input": [{"id": "msg_1", "role": "user", "content": "Hi"}]})
    assert body == {"store": False, "input": [{"role": "user", "content": "Hi"}]}
    with pytest.raises(ValueError, match="previous_response_id"):
        sifted("openai-responses", {"previous_response_id": "resp_1", "input": "Hi"})
    with pytest.raises(ValueError, match="web_search"):
        sifted("openai-responses", {"tool_choice": {"type": "web_search"}, "input": "Hi"})
