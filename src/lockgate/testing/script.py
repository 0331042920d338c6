"""What a scripted model is told to say, and what it was asked, in terms that fit every API."""

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lockgate.capabilities.steps import PLANNER

Api = Literal["anthropic", "openai", "openai-responses"]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    """A string is sent as it is, so it need not be valid JSON."""
    id: str | None = None
    """By default one is made up. With an empty one the call has none, as from some local servers."""


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    redacted_thinking: str = ""
    """Sent on the Anthropic API only."""
    stop: str | None = None
    """A stop reason. Anthropic's names are translated for the OpenAI API; others go as they are."""
    input_tokens: int | None = None
    """Without cache reads. By default a quarter of the request's bytes."""
    cached_tokens: int = 0
    output_tokens: int | None = None
    usage: bool = True
    """Whether usage is reported at all."""


@dataclass(frozen=True)
class Fault:
    """A request that goes wrong.

    Of kind "status", it is answered with `status`, `headers` and `message`. The other kinds stream
    `turn` up to the middle of its last part, and then send `message` as an error event ("error"),
    end the stream ("cut"), or keep silent until the model is closed ("stall").
    """

    status: int = 500
    message: str = "a scripted fault"
    headers: Mapping[str, str] = field(default_factory=dict)
    kind: Literal["status", "error", "cut", "stall"] = "status"
    turn: Turn = Turn()


@dataclass(frozen=True)
class ModelRequest:
    api: Api
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: dict[str, Any]

    @property
    def tools(self) -> list[str]:
        """The names of the tools offered."""
        return [tool.get("function", tool).get("name", tool.get("type")) for _, tool in self.offers]

    @property
    def offers(self) -> list[tuple[str | None, dict[str, Any]]]:
        """Each tool as it was offered, after the name of its namespace."""
        items = self.body.get("input") if self.api == "openai-responses" else None
        added = [tool for item in items or () if isinstance(item, dict) for tool in item.get("tools", [])]
        return [
            (tool["name"] if "tools" in tool else None, inner)
            for tool in (*self.body.get("tools", []), *added)
            for inner in tool.get("tools", [tool])
        ]

    @property
    def tool_results(self) -> list[str]:
        """The text of every tool result in the history, in order."""
        results = []
        for message in self._messages:
            if message["role"] == "tool":
                results.append(_text(message["content"]))
            results += [_text(block.get("content")) for block in _blocks(message, "tool_result")]
        return results

    @property
    def system(self) -> str:
        messages = [message for message in self._messages if message["role"] == "system"]
        return _text(messages[0]["content"] if messages else self.body.get("system"))

    @property
    def text(self) -> str:
        """All the text of the system prompt, the messages and the tool results."""
        contents = [self.body.get("system"), *(message.get("content") for message in self._messages)]
        return "\n".join(filter(None, map(_text, contents)))

    @property
    def images(self) -> list[bytes]:
        """Every image in the history, in order."""
        parts = [part for message in self._messages for part in _parts(message.get("content"))]
        found = (part.get("source") or part.get("image_url") for part in parts if "image" in part["type"])
        encoded = (one.get("data") or one["url"] if isinstance(one, dict) else str(one) for one in found)
        return [base64.b64decode(text.rpartition(",")[2]) for text in encoded]

    @property
    def _messages(self) -> list[dict[str, Any]]:
        """The items of the Responses API, as the messages of the others."""
        if self.api != "openai-responses":
            return list(self.body["messages"])
        messages = [{"role": "system", "content": text} for text in [self.body.get("instructions")] if text]
        for item in self.body["input"]:
            if item["type"] in ("function_call_output", "custom_tool_call_output"):
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            elif item["type"] == "message":
                messages.append(dict(item))
            elif item["type"] in ("function_call", "custom_tool_call"):
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant"})
                messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"]})
        return messages


Move = str | Turn | Fault
Responder = Callable[[ModelRequest], Move]
Script = Sequence[Move | Responder] | Responder


def planned_for(request: ModelRequest) -> str | None:
    """The person's latest message, if this is the planner's request."""
    try:
        if not request.system.startswith(PLANNER):
            return None
        return str(json.loads(_text(request._messages[-1]["content"]))["person_said"][-1])
    except (LookupError, TypeError):
        return None


def check(request: ModelRequest) -> None:
    """Raise ValueError for a request that the real API would answer with status 400."""
    if request.body.get("stream") is not True and request.api != "openai":
        raise ValueError("the scripted model only streams")
    if not request._messages:
        raise ValueError("messages: at least one message is required")
    unanswered: set[str] = set()
    for number, message in enumerate(request._messages):
        _check_content(number, message)
        for answered in _result_ids(message):
            if answered not in unanswered:
                raise ValueError(f"messages.{number}: the result for {answered} follows no such tool call")
            unanswered.remove(answered)
        if message["role"] == "tool":
            continue
        if unanswered:
            break
        calls = [*_blocks(message, "tool_use"), *message.get("tool_calls", [])]
        unanswered = {call["id"] for call in calls}
    if unanswered:
        raise ValueError(f"tool calls have no result straight after them: {', '.join(sorted(unanswered))}")


def _check_content(number: int, message: dict[str, Any]) -> None:
    content = message.get("content")
    if not content and not message.get("tool_calls"):
        raise ValueError(f"messages.{number}: content must not be empty")
    texts = [block["text"] for block in _blocks(message, "text")]
    if any(not text.strip() for text in texts):
        raise ValueError(f"messages.{number}: text blocks must hold more than white space")


def _result_ids(message: dict[str, Any]) -> list[str]:
    if message["role"] == "tool":
        return [message["tool_call_id"]]
    return [block["tool_use_id"] for block in _blocks(message, "tool_result")]


def _blocks(message: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    content = message.get("content")
    return [block for block in content if block["type"] == kind] if isinstance(content, list) else []


def _parts(content: object) -> list[dict[str, Any]]:
    blocks = content if isinstance(content, list) else []
    return [part for block in blocks for part in (block, *_parts(block.get("content")))]


def _text(content: str | list[dict[str, Any]] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    return "\n".join(filter(None, (_text(block.get("text") or block.get("content")) for block in content)))
