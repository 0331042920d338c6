"""A model's tool calls: made fit for either API, put to the kernel once, and each given a result."""

import itertools
import json
import re
import secrets
from collections.abc import Callable, Container, Iterable, Sequence

from pydantic import JsonValue, ValidationError
from pydantic_core import from_json

from lockgate.capabilities.effects import can_be_repeated
from lockgate.capabilities.manifest import MAX_NESTING
from lockgate.capabilities.relayed import MAX_CALLS_AT_ONCE, CallTools, Results, ToolCall
from lockgate.capabilities.specs import ToolSpec
from lockgate.workers.agent import prompts, todo
from lockgate.workers.agent.entries import Block, Call, Entry, Outcomes, Result, Sealed, Task, Turn
from lockgate.workers.agent.transcript import Transcript
from lockgate.workers.channel import Channel

# What both APIs accept.
_ID = r"[A-Za-z0-9_-]{1,40}"
_NAME = r"[A-Za-z0-9_-]{1,64}"
_QUOTED = 200

Show = Callable[[str], None]


def with_sound_ids(blocks: Iterable[Block], earlier: Container[str]) -> tuple[Block, ...]:
    """Local servers leave ids out, repeat them, or make ones that another API refuses."""
    taken: set[str] = set()
    sound, renamed = [], dict[object, str]()
    for block in blocks:
        if isinstance(block, Call):
            if block.id in earlier or block.id in taken or not re.fullmatch(_ID, block.id):
                renamed[block.id] = f"call_{secrets.token_hex(12)}"
                block = block.model_copy(update={"id": renamed[block.id]})
            taken.add(block.id)
        sound.append(block)
    # OpenRouter ties a signature to its call by the call's id.
    for at, block in enumerate(sound):
        if isinstance(block, Sealed) and (id := block.content.get("id")) in renamed:
            sound[at] = Sealed(content=block.content | {"id": renamed[id]})
    return tuple(sound)


def replayed(call: Call) -> tuple[str, dict[str, JsonValue]]:
    """The name and arguments to send as history, where a server would refuse malformed ones."""
    try:
        request = _request(call)
    except ValueError:
        return call.tool if re.fullmatch(_NAME, call.tool) else "invalid_name", {}
    return request.tool, request.arguments


def cut_short(entries: Sequence[Entry], tools: Sequence[ToolSpec]) -> list[ToolCall]:
    """The latest task's calls whose outcome is unknown, and whose effect would be doubled by a repeat."""
    latest = [*itertools.takewhile(lambda entry: not isinstance(entry, Task), reversed(entries))]
    results = (result for entry in latest if isinstance(entry, Outcomes) for result in entry.results)
    unknown = {result.call for result in results if result.text == prompts.OUTCOME_UNKNOWN}
    calls = (
        replayed(call) for entry in latest if isinstance(entry, Turn) for call in entry.calls if call.id in unknown
    )
    harmless = {tool.name for tool in tools if can_be_repeated(tool)}
    return [ToolCall(tool=tool, arguments=arguments) for tool, arguments in calls if tool not in harmless]


def run_calls(
    channel: Channel, transcript: Transcript, calls: Sequence[Call], show_list: Show | None, barred: Sequence[ToolCall]
) -> None:
    """With `show_list`, a call of the to-do list is answered here."""
    for start in range(0, len(calls), MAX_CALLS_AT_ONCE):
        transcript.append(_run_together(channel, calls[start : start + MAX_CALLS_AT_ONCE], show_list, barred))


def _run_together(
    channel: Channel, calls: Sequence[Call], show_list: Show | None, barred: Sequence[ToolCall]
) -> Outcomes:
    requests: dict[str, ToolCall] = {}
    results: dict[str, Result] = {}
    for call in calls:
        try:
            if show_list is not None and call.tool == todo.NAME:
                text = todo.update(_request(call).arguments, show_list)
                results[call.id] = Result(call=call.id, text=text, error=False)
            elif (request := _request(call)) in barred:
                results[call.id] = Result(call=call.id, text=prompts.NOT_REPEATED, error=True)
            else:
                requests[call.id] = request
        except ValueError as error:
            sent = f"{call.tool[:_QUOTED]} {call.arguments[:_QUOTED]}"
            results[call.id] = Result(call=call.id, text=f"Not run: {error}. You sent: {sent}", error=True)
    if requests:
        reply = channel.ask(CallTools(calls=tuple(requests.values())), Results)
        for call_id, result in zip(requests, reply.results, strict=True):
            results[call_id] = Result(call=call_id, text=result.text, error=result.error, images=result.images)
    return Outcomes(results=tuple(results[call.id] for call in calls))


def _request(call: Call) -> ToolCall:
    if not re.fullmatch(_NAME, call.tool):
        raise ValueError("there is no tool of that name")
    try:
        arguments = from_json(call.arguments.strip() or "{}")
        # This refuses NaN and the infinities, which a number such as 1e999 turns into as well.
        json.dumps(arguments, allow_nan=False)
    except ValueError as error:
        raise ValueError(f"the arguments are not valid JSON ({error})") from None
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are not a JSON object")
    try:
        return ToolCall(tool=call.tool, arguments=arguments)
    except ValidationError:
        raise ValueError(f"the arguments are nested more than {MAX_NESTING} deep") from None
