"""The allow-list for what a guest may send to a model.

It keeps what `model_body.py` does from a provider: fetching URLs, running code, calling servers and looking up what it
has stored. A guest is not ours to correct, so what is not allowed is left out where the rest can do without it.
"""

import re

from pydantic import JsonValue

from lockgate.capabilities.policy import Route

_SHARED = "model stream tools tool_choice temperature top_p metadata service_tier "
_OF_OPENAI = (
    _SHARED + "parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier user "
)
_FIELDS = {
    "anthropic": _SHARED + "messages system max_tokens top_k stop_sequences thinking output_config output_format "
    "context_management cache_control speed inference_geo",
    "openai": _OF_OPENAI + "messages max_tokens max_completion_tokens stream_options stop n seed response_format "
    "reasoning_effort verbosity frequency_penalty presence_penalty logit_bias logprobs top_logprobs",
    "openai-responses": _OF_OPENAI + "input instructions max_output_tokens reasoning text include truncation "
    "stream_options top_logprobs context_management",
}
_CONTENT = ("messages", "system", "input", "instructions", "tools", "tool_choice")
_STORED = ("previous_response_id", "conversation", "prompt", "container", "thread")
"""Without these the model would answer a different question."""
_TYPES = re.compile(
    r"(input_|output_|summary_|reasoning[._])?text|(input_)?(image|file|audio)|image_url|document|base64|content|refusal"
    r"|message|(redacted_)?thinking|reasoning(\.summary|\.encrypted)?|compaction(_trigger)?|encrypted_content|ephemeral"
    r"|search_result|\w+_location|tool_(use|result|reference|addition|removal|definition)|(additional|allowed)_tools"
    r"|configuration_update|function|custom|namespace|(function|custom_tool)_call(_output)?|auto|any|tool|none"
    r"|(bash|text_editor|computer|memory)_\d+"
)
"""Of content that is all there, and of tools that the guest runs itself."""
_OPAQUE = ("input_schema", "parameters", "output_schema", "input_examples", "arguments", "format", "caller")
"""The provider shows these to the model, and does not act on them. Nor does it on the `input` of a call."""
_POINTS_ELSEWHERE = re.compile(r"(?i).*(ur[il]s?|file_ids?|file_data)")


def sifted_body(route: Route, fields: dict[str, JsonValue]) -> tuple[dict[str, JsonValue], list[str]]:
    """The fields to send, and the names of what was left out. Raises ValueError if that would leave nothing of use."""
    known, left_out = _FIELDS[route.api].split(), list[str]()
    if stored := next((name for name in _STORED if fields.get(name)), None):
        raise ValueError(f"`{stored}` names something that the provider has stored; send the whole conversation")
    left_out += [name for name in fields if name not in (*known, "store", "client_metadata") and fields[name]]
    body = {name: value for name, value in fields.items() if name in known}
    body |= {name: _without_faults(name, body[name], route, left_out) for name in _CONTENT if name in body}
    if fields.get("tools") and not body["tools"]:
        raise ValueError("the provider may not run tools, such as its web search, since Lockgate cannot see them")
    options = {name: value for name, value in route.options.items() if name not in known}
    return body | options | ({"store": False} if route.api == "openai-responses" else {}), left_out


def _without_faults(name: str, value: JsonValue, route: Route, left_out: list[str]) -> JsonValue:
    """A part of a message that is not allowed gives way to a line of text that says so."""
    if not isinstance(value, list):
        if fault := _fault(value):
            raise ValueError(f"{fault} is not allowed in `{name}`")
        return value
    kept: list[JsonValue] = []
    for part in value:
        if isinstance(part, dict):
            inner = {"content", "output", "tools"}.intersection(part)
            part = part | {key: _without_faults(key, part[key], route, left_out) for key in inner}
            if name == "input":
                part.pop("id", None)  # by which the provider would look up something that it has stored
        if (fault := _fault(part)) is None:
            kept.append(part)
            continue
        left_out.append(fault)
        if name in ("content", "output"):
            kind = "input_text" if route.api == "openai-responses" else "text"
            kept.append({"type": kind, "text": f"[Lockgate left out {fault}: the provider may fetch and run nothing.]"})
    return kept


def _fault(value: JsonValue) -> str | None:
    """The name of the first thing in it that is not allowed."""
    if isinstance(value, list):
        return next(filter(None, map(_fault, value)), None)
    if not isinstance(value, dict):
        return None
    runs_its_own = value.get("execution") == "client" and str(value.get("type")).startswith("tool_search")
    if (kind := value.get("type")) is not None and not (_TYPES.fullmatch(str(kind)) or runs_its_own):
        return str(kind)[:60]
    for key, inner in value.items():
        is_inline = inner is None or isinstance(inner, dict) or str(inner).startswith("data:")
        if _POINTS_ELSEWHERE.fullmatch(key) and not is_inline:
            return key[:60]
        if key not in _OPAQUE and (kind, key) != ("tool_use", "input") and (fault := _fault(inner)):
            return fault
    return None
