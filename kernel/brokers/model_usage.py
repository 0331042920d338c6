"""Counts the tokens of one model request from the event stream of its reply.

Memory is bounded and nothing in the stream can raise. Whatever the server does not report, because
it never does or because the stream was cut, is estimated from sizes, so that budgets still bind.
"""

from pydantic import JsonValue
from pydantic_core import from_json

from lockgate.capabilities.fields import ModelApi

_BYTES_PER_TOKEN = 4
_MAX_COUNT = 10**9


class Meter:
    def __init__(self, api: ModelApi, request_bytes: int) -> None:
        self._take = {"anthropic": self._take_anthropic, "openai": self._take_openai}.get(api, self._take_responses)
        # The Responses API repeats the tools, and all that it wrote, in the event that has the counts.
        self._longest_line = 2 * 1024 * 1024 if api == "openai-responses" else 64 * 1024
        self._request_bytes = request_bytes
        self._line = bytearray()
        self._line_bytes = 0
        self._generated_bytes = 0
        self._fresh = 0
        self._cache_written = 0
        self._cached = 0
        self._output = 0

    @property
    def input_tokens(self) -> int:
        """Without those read from the provider's cache."""
        reported = self._fresh + self._cache_written
        return reported if reported or self._cached else _estimate(self._request_bytes)

    @property
    def cached_tokens(self) -> int:
        return self._cached

    @property
    def output_tokens(self) -> int:
        """The last count reported, and an estimate for whatever has come since."""
        unparsed = self._line_bytes if self._line_bytes > self._longest_line else 0
        return self._output + _estimate(self._generated_bytes + unparsed)

    def feed(self, data: bytes) -> None:
        for piece in data.splitlines(keepends=True):
            # A line's end is not counted, since a CRLF may arrive in two parts.
            text = piece.rstrip(b"\r\n")
            self._line_bytes += len(text)
            if self._line_bytes <= self._longest_line:
                self._line += text
            if piece.endswith((b"\n", b"\r")):
                self._end_line()

    def _end_line(self) -> None:
        if self._line_bytes > self._longest_line:
            self._generated_bytes += self._line_bytes
        elif self._line.startswith(b"data:") and self._line[5:].strip() != b"[DONE]":
            try:
                self._take(from_json(self._line[5:]))
            except ValueError:
                self._generated_bytes += self._line_bytes
        self._line.clear()
        self._line_bytes = 0

    def _take_anthropic(self, event: JsonValue) -> None:
        if _at(event, "type") in ("content_block_start", "content_block_delta"):
            self._generated_bytes += _text_bytes(_at(event, "delta") or _at(event, "content_block"))
        usage = _at(event, "usage") or _at(event, "message", "usage")
        self._fresh = _count(usage, "input_tokens") or self._fresh
        self._cache_written = _count(usage, "cache_creation_input_tokens") or self._cache_written
        self._cached = _count(usage, "cache_read_input_tokens") or self._cached
        self._report_output(_count(usage, "output_tokens"))

    def _take_openai(self, event: JsonValue) -> None:
        choices = _at(event, "choices")
        for choice in choices if isinstance(choices, list) else ():
            self._generated_bytes += _text_bytes(_at(choice, "delta"))
        usage = _at(event, "usage")
        if prompt := _count(usage, "prompt_tokens"):
            self._cached = min(_count(usage, "prompt_tokens_details", "cached_tokens"), prompt)
            self._fresh = prompt - self._cached
        self._report_output(_count(usage, "completion_tokens"))

    def _take_responses(self, event: JsonValue) -> None:
        self._generated_bytes += _text_bytes(_at(event, "delta"))
        usage = _at(event, "response", "usage") or _at(event, "usage")
        if prompt := _count(usage, "input_tokens"):
            self._cached = min(_count(usage, "input_tokens_details", "cached_tokens"), prompt)
            self._fresh = prompt - self._cached
        self._report_output(_count(usage, "output_tokens"))

    def _report_output(self, count: int) -> None:
        """Counts are cumulative, so one replaces the estimate for all that came before it."""
        if count:
            self._output = max(self._output, count)
            self._generated_bytes = 0


def _estimate(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


def _at(value: JsonValue, *path: str) -> JsonValue:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(usage: JsonValue, *path: str) -> int:
    """Zero for anything but a plausible count."""
    count = _at(usage, *path)
    return count if type(count) is int and 0 <= count <= _MAX_COUNT else 0


def _text_bytes(value: JsonValue) -> int:
    """The size of the generated text in a delta. The parser has bounded its depth."""
    if isinstance(value, dict):
        return sum(_text_bytes(inner) for key, inner in value.items() if key not in ("type", "role"))
    if isinstance(value, list):
        return sum(map(_text_bytes, value))
    return len(value.encode()) if isinstance(value, str) else 0
