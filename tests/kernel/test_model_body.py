"""The allow-list for model requests. The agent's tests show that all it sends gets through."""

import json

import pytest

from lockgate.kernel.brokers.model_body import checked_body

URL = "https://outside.example/x"
OPTIONS = {"thinking": {"type": "adaptive"}, "store": False}
BASE = {"model": "m", "max_tokens": 100, "stream": True}
BODIES = {
    "anthropic": BASE | {"messages": [{"role": "user", "content": [{"type": "text", "text": "é"}]}]},
    "openai": BASE | {"messages": [{"role": "user", "content": "é"}], "stream_options": {"include_usage": True}},
}
both = pytest.mark.parametrize("api", BODIES)


def check(api, data, options=OPTIONS):
    return checked_body(api, data, model="m", max_tokens=100, options=options)


def changed(api, change):
    return json.dumps(BODIES[api] | change).encode()


def saying(block):
    return {"messages": [{"role": "user", "content": [block]}]}


def refusal(api, data, options=OPTIONS):
    with pytest.raises(ValueError) as raised:
        check(api, data, options)
    assert type(raised.value) is ValueError
    assert str(raised.value).isprintable()
    return str(raised.value)


@both
@pytest.mark.parametrize("change", [{}, OPTIONS, {"max_tokens": 1}])
def test_an_allowed_body_keeps_its_meaning(api, change):
    assert json.loads(check(api, changed(api, change))) == BODIES[api] | {"store": False} | change


def test_nulls_in_arguments_and_schemas_are_kept():
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {"path": None}}
    schema = {"properties": {"$ref": {"$ref": "#/$defs/a", "default": None}}}
    change = saying(use) | {"tools": [{"name": "f", "description": "", "input_schema": schema}]}
    assert (
        json.loads(check("anthropic", changed("anthropic", change))) == BODIES["anthropic"] | {"store": False} | change
    )


@both
@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"max_tokens": 101},
        {"max_tokens": 0},
        {"max_tokens": None},
        {"max_tokens": "100"},
        {"max_completion_tokens": 101},
        {"stream": False},
        {"stream_options": {"include_usage": False}},
        {"n": 100},
        {"thinking": {"type": "enabled"}},
        {"store": 0},
        {"mcp_servers": [{"type": "url", "url": URL}]},
        {"container": "c"},
        {"web_search_options": {}},
        {"new\nline\x1b": 1},
        {"tools": [{"type": "web_search_20250305", "name": "w", "description": "", "input_schema": {}}]},
        {"tools": [{"type": "mcp", "server_url": URL}]},
        {"tools": [{"name": "f", "description": "", "input_schema": {"anyOf": [{"$ref": URL}]}}]},
        {
            "tools": [
                {
                    "type": "function",
                    "function": {"name": "f", "description": "", "parameters": {"$ref": URL}},
                }
            ]
        },
        saying({"type": "image", "source": {"type": "url", "url": URL}}),
        saying({"type": "image_url", "image_url": {"url": URL}}),
        saying({"type": "document", "source": {"type": "file", "file_id": "f"}}),
        saying({"type": "server_tool_use", "id": "a", "name": "web_fetch", "input": {}}),
        saying({"type": "text", "text": "a", "citations": []}),
        saying({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}]}),
        saying({"type": "tool_use", "id": "a", "name": "f", "input": json.loads('{"a":' * 40 + "1" + "}" * 40)}),
    ],
)
def test_anything_else_is_refused_in_one_line(api, change):
    assert URL not in refusal(api, changed(api, change))


@both
@pytest.mark.parametrize("data", [b"", b"[]", b"\xff", b'{"a": NaN}', b'{"a": "\\ud800"}', b"[" * 100_000], ids=len)
def test_what_is_not_a_json_object_is_refused(api, data):
    assert "JSON" in refusal(api, data)


@both
def test_a_duplicate_key_does_not_reach_the_server(api):
    data = b'{"model": "other", "messages": "hidden", ' + changed(api, {})[1:]
    assert check(api, data) == check(api, changed(api, {}))


@both
def test_an_option_does_not_loosen_a_checked_field(api):
    options = {"tools": [{"type": "web_search"}]}
    assert "tools" in refusal(api, changed(api, options), options)


RESPONSES = {"model": "m", "max_output_tokens": 100, "stream": True, "store": False}
RESPONSES["input"] = [{"type": "message", "role": "user", "content": "é"}]


def showing(part):
    return {"input": [{"type": "message", "role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    "change",
    [
        {"store": True},
        {"max_output_tokens": 101},
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"background": True},
        {"include": ["web_search_call.results"]},
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"type": "mcp", "server_url": URL}]},
        {"tools": [{"type": "function", "name": "f", "description": "", "strict": False, "parameters": {"$ref": URL}}]},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"input": [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": ""}]},
        showing({"type": "input_file", "file_url": URL}),
        showing({"type": "input_image", "file_id": "f", "detail": "auto"}),
        showing({"type": "input_image", "image_url": URL, "detail": "auto"}),
        showing({"type": "input_image", "image_url": f"data:image/png;base64,AA\n{URL}", "detail": "auto"}),
        showing({"type": "input_image", "image_url": "data:image/svg+xml;base64,AAAA", "detail": "auto"}),
    ],
)
def test_the_responses_api_stores_looks_up_and_fetches_nothing(change):
    assert json.loads(check("openai-responses", json.dumps(RESPONSES).encode(), {})) == RESPONSES
    assert URL not in refusal("openai-responses", json.dumps(RESPONSES | change).encode(), {})
