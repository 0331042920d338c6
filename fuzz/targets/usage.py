"""The meter that counts tokens in a model's reply, under both APIs.

It never raises, counts the same whole and in pieces, and believes a final report whatever came before it.
"""

import json

from fuzz import checks
from lockgate.capabilities.fields import ModelApi
from lockgate.kernel.brokers.model_usage import Meter

_REQUEST_BYTES = 400
_MOST = 10**9
_LAST: dict[str, dict[str, object]] = {
    "anthropic": {"input_tokens": 5, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 3},
    "openai": {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 3}},
    "openai-responses": {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 3}},
}


def seeds() -> list[bytes]:
    anthropic = [
        {"type": "message_start", "message": {"usage": _LAST["anthropic"]}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "café"}},
        {"type": "message_delta", "usage": {"output_tokens": 9}},
    ]
    openai = [
        {"choices": [{"delta": {"role": "assistant", "content": "a", "tool_calls": [{"id": "1"}]}}]},
        {"choices": [], "usage": _LAST["openai"] | {"completion_tokens": 9}},
    ]
    streams = [b"".join(map(_event, anthropic)), b"".join(map(_event, openai)) + b"data: [DONE]\n\n"]
    end = {"response": {"usage": _LAST["openai-responses"] | {"output_tokens": 9}}}
    streams.append(_event({"delta": "a"}) + _event(end))
    return [*streams, *(stream.replace(b"\n", b"\r\n") for stream in streams)]


def run(data: bytes) -> bool:
    return any([_metered("anthropic", data), _metered("openai", data), _metered("openai-responses", data)])


def _metered(api: ModelApi, data: bytes) -> bool:
    fresh, cached, output = counts = _counts(api, [data])
    assert _counts(api, checks.pieces(data)) == counts, "cutting the stream changed its counts"
    assert min(counts) >= 0 and fresh + cached > 0, "a request was free"
    assert output <= _MOST + len(data), "an implausible count was believed"
    final = {"usage": _LAST[api] | {"output_tokens": _MOST, "completion_tokens": _MOST}}
    report = _event({**final, "response": final})
    assert _counts(api, [data, b"\n\n", report]) == (7, 3, _MOST), "the stream hid the final report"
    return output > 0


def _counts(api: ModelApi, pieces: list[bytes]) -> tuple[int, int, int]:
    meter = Meter(api, _REQUEST_BYTES)
    for piece in pieces:
        meter.feed(piece)
    return meter.input_tokens, meter.cached_tokens, meter.output_tokens


def _event(fields: object) -> bytes:
    return b"event: a\ndata: %s\n\n" % json.dumps(fields).encode()
