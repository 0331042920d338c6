"""The allow-list for what a worker may send to a model.

A provider can fetch URLs, run code and call MCP servers when a request asks it to, and none of that
would pass the gate. So a body may hold text, thinking, inline images, and the worker's own tools and their calls,
and nothing else. What is sent is written afresh from what was checked, so no two parsers can differ.
"""

import json
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator
from pydantic_core import from_json

from lockgate.capabilities.fields import ModelApi
from lockgate.capabilities.frames import holds_more_values
from lockgate.capabilities.labels import Name
from lockgate.capabilities.manifest import JsonObject, Schema
from lockgate.capabilities.values import Value, first_fault

MAX_BODY_VALUES = 250_000

_Limit = Annotated[int, Field(ge=1)]
_DataUrl = Annotated[str, Field(pattern=r"^data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+$")]
_UNFIT_FOR_SOME_TURNS = ("thinking", "tool_choice", "parallel_tool_calls")
"""An API refuses these in a short turn with no tools, such as a judge's."""


class _CacheControl(Value):
    type: Literal["ephemeral"]


class _Text(Value):
    type: Literal["text"]
    text: str
    cache_control: _CacheControl | None = None


class _ImageSource(Value):
    type: Literal["base64"]
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]+$")]


class _Image(Value):
    type: Literal["image"]
    source: _ImageSource


class _Thinking(Value):
    type: Literal["thinking"]
    thinking: str
    signature: str


class _RedactedThinking(Value):
    type: Literal["redacted_thinking"]
    data: str


class _ToolUse(Value):
    type: Literal["tool_use"]
    id: str
    name: str
    input: JsonObject


class _ToolResult(Value):
    type: Literal["tool_result"]
    tool_use_id: str
    content: str | Annotated[list[_Text | _Image], Field(fail_fast=True)]
    is_error: bool = False
    cache_control: _CacheControl | None = None


_Block = Annotated[_Text | _Image | _Thinking | _RedactedThinking | _ToolUse | _ToolResult, Field(discriminator="type")]


class _Message(Value):
    role: Literal["user", "assistant"]
    content: Annotated[list[_Block], Field(fail_fast=True)]


class _Tool(Value):
    """It has no `type`, which is what selects a tool that the provider runs."""

    name: Name
    description: str
    input_schema: Schema


class _AnthropicBody(Value):
    model: str
    max_tokens: _Limit
    stream: Literal[True]
    system: Annotated[list[_Text], Field(fail_fast=True)] | None = None
    tools: Annotated[list[_Tool], Field(fail_fast=True)] | None = None
    messages: Annotated[list[_Message], Field(fail_fast=True)]

    @property
    def limit(self) -> int:
        return self.max_tokens


class _Invocation(Value):
    name: str
    arguments: str


class _FunctionCall(Value):
    id: str
    type: Literal["function"]
    function: _Invocation
    extra_content: dict[Literal["google"], dict[Literal["thought_signature"], str]] | None = None


class _ImagePart(Value):
    type: Literal["image_url"]
    image_url: dict[Literal["url"], _DataUrl]


_ReasoningDetail = dict[Literal["type", "text", "summary", "data", "signature", "id", "format", "index"], str | int]


class _ChatMessage(Value):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | Annotated[list[_Text | _ImagePart], Field(fail_fast=True)]
    reasoning_details: Annotated[list[_ReasoningDetail], Field(fail_fast=True)] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: Annotated[list[_FunctionCall], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None


class _Function(Value):
    name: Name
    description: str
    parameters: Schema


class _FunctionTool(Value):
    type: Literal["function"]
    function: _Function


class _StreamOptions(Value):
    include_usage: Literal[True]


class _OpenAIBody(Value):
    model: str
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    stream: Literal[True]
    stream_options: _StreamOptions
    tools: Annotated[list[_FunctionTool], Field(fail_fast=True)] | None = None
    messages: Annotated[list[_ChatMessage], Field(fail_fast=True)]

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.limit:
            raise ValueError("max_tokens or max_completion_tokens is required")
        return self

    @property
    def limit(self) -> int:
        return max(self.max_tokens or 0, self.max_completion_tokens or 0)


class _InputText(Value):
    type: Literal["input_text", "summary_text"]
    text: str


class _InputImage(Value):
    type: Literal["input_image"]
    image_url: _DataUrl
    detail: Literal["auto"]


_Content = str | Annotated[list[_InputText | _InputImage], Field(fail_fast=True)]


class _InputMessage(Value):
    type: Literal["message"]
    role: Literal["user", "assistant"]
    content: _Content
    phase: Literal["commentary", "final_answer"] | None = None


class _Reasoning(Value):
    """No item has an `id`, by which the provider would look up something that it has stored."""

    type: Literal["reasoning"]
    summary: Annotated[list[_InputText], Field(fail_fast=True)]
    encrypted_content: str


class _CallItem(_Invocation):
    type: Literal["function_call"]
    call_id: str


class _OutputItem(Value):
    type: Literal["function_call_output"]
    call_id: str
    output: _Content


class _FlatFunction(_Function):
    type: Literal["function"]
    strict: Literal[False]


_InputItem = Annotated[_InputMessage | _Reasoning | _CallItem | _OutputItem, Field(discriminator="type")]


class _ResponsesBody(Value):
    model: str
    max_output_tokens: _Limit
    stream: Literal[True]
    store: Literal[False]
    include: Annotated[list[Literal["reasoning.encrypted_content"]], Field(fail_fast=True)] | None = None
    instructions: str | None = None
    tools: Annotated[list[_FlatFunction], Field(fail_fast=True)] | None = None
    input: Annotated[list[_InputItem], Field(fail_fast=True)]

    @property
    def limit(self) -> int:
        return self.max_output_tokens


def checked_body(
    api: ModelApi,
    data: bytes,
    *,
    model: str,
    max_tokens: int,
    options: dict[str, JsonValue],
) -> bytes:
    """The body to send in place of `data`. Raises ValueError, with one line, if it is not allowed.

    `model`, `max_tokens` and `options` are the route's. An option never loosens a field that is checked
    here, and a worker cannot leave out one such as `store = false`.
    """
    shape = _AnthropicBody if api == "anthropic" else _OpenAIBody if api == "openai" else _ResponsesBody
    fields = parsed_body(data)
    left_out = {*shape.model_fields, *(name for name in _UNFIT_FOR_SOME_TURNS if name not in fields)}
    chosen = {name: value for name, value in options.items() if name not in left_out}
    for name, value in chosen.items():
        if _canonical(fields.pop(name, value)) != _canonical(value):
            raise ValueError(f"the request's {name!a} is not the route's")
    try:
        body = shape.model_validate(fields)
    except ValidationError as error:
        # The fault may quote a field's name, which the worker chose.
        raise ValueError(f"the request is not allowed: {first_fault(error)!a}") from None
    if body.model != model:
        raise ValueError("the request's model is not the route's")
    if body.limit > max_tokens:
        raise ValueError(f"the request asks for more than the route's {max_tokens:,} output tokens")
    allowed = body.model_dump(exclude_unset=True, exclude_none=True) | chosen
    return json.dumps(allowed, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def parsed_body(data: bytes) -> dict[str, JsonValue]:
    if holds_more_values(data, MAX_BODY_VALUES):
        raise ValueError(f"the request holds more than {MAX_BODY_VALUES:,} values")
    try:
        # This parser bounds nesting by itself, before `JsonObject` bounds it more tightly.
        fields = from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"the request is not valid JSON ({error})") from None
    if not isinstance(fields, dict):
        raise ValueError("the request is not a JSON object")
    return fields


def _canonical(value: JsonValue) -> str:
    """Compared as text, since to Python `True`, `1` and `1.0` are equal."""
    return json.dumps(value, sort_keys=True)
