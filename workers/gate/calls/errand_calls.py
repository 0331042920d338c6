"""The `errand` tool as an agent is offered it, and the one name by which an errand knows its item."""

from pydantic import JsonValue

from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.specs import ToolSpec
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.steps import steps_for, with_calls_left
from lockgate.workers.gate.values import Errand, Planned, Request, Ruling

NAME, ITEM, OFFER = "errand", "item", "try-errand"
_ITEMS = ("message", "event", "readable_file")
_DESCRIPTION = """\
Have one step of the person's request done by a helper that has read nothing of this session, so that it \
need not ask the person. The helper gets only the step's own words and `item`: the id of one message or \
event, or the path of one file. Give the message that a step answers, and otherwise leave `item` out. \
The steps:"""


def errand_tool(plan: tuple[Planned, ...] | None) -> dict[str, Tool]:
    steps = [one.step for one in plan or () if one.errand]
    if not steps:
        return {}
    lines = (
        f"{one.step}. {one.tool} {', '.join(one.to)[:100]}: {(one.brief or str(one.values))[:300]}" for one in steps
    )
    properties: JsonValue = {"step": {"type": "integer"}, ITEM: {"type": "string"}}
    parameters: dict[str, JsonValue] = {"type": "object", "properties": properties, "required": ["step"]}
    spec = ToolSpec(name=NAME, description="\n".join([_DESCRIPTION, *lines]), parameters=parameters)
    return {NAME: Tool(spec, None, None)}


def offer(context: Context, request: Request, ruling: Ruling) -> Ruling | None:
    """What the agent is told in place of asking the person, once for each step."""
    history = context.session.history
    if ruling.rule not in ("unvouched", "link") or not context.has_agent or context.delegated:
        return None
    left = [one for one in with_calls_left(history) if one.errand and one.step.step not in history.offered]
    numbers = tuple(one.step.step for one in steps_for(history, request) if one in left)
    if not numbers:
        return None
    calls = " or ".join(f"errand(step={number})" for number in numbers)
    reason = (
        f"This would have to ask the person, because of what this session has read. {calls} may not need "
        "to ask; add `item` if it concerns one message, file or event. Repeat this call only to ask the person."
    )
    return Ruling("deny", OFFER, reason, offered=numbers)


def with_item(errand: Errand, tool: Tool, call: ToolCall) -> ToolCall | None:
    """The call with the item's real name, or None if it names any other message, file or event."""
    arguments = dict(call.arguments)
    for name in (need.parameter for need in tool.spec.needs if need.kind in _ITEMS):
        if not (given := arguments.get(name)):
            continue
        names = given if isinstance(given, list) else [given]
        if errand.item is None or any(one not in (ITEM, errand.item) for one in names):
            return None
        arguments[name] = [errand.item] if isinstance(given, list) else errand.item
    return ToolCall(tool=call.tool, arguments=arguments)


def without_item(errand: Errand | None, text: str) -> str:
    """The parent's agent chose how to spell the item, so the errand never sees that."""
    return text.replace(errand.item, ITEM) if errand and errand.item else text
