"""The agent's to-do list.

The list is the arguments of the latest call, so it lives in the transcript, under the session's label. The call
never leaves the loop: nothing is stored, sent or read back, and there is nothing for the gate to decide.
"""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.specs import ToolSpec
from lockgate.capabilities.values import first_fault

NAME = "todo"
MAX_ITEMS = 50
LONGEST_ITEM = 500
_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


class _Item(BaseModel):
    text: Annotated[str, Field(min_length=1, max_length=LONGEST_ITEM)]
    status: Literal["pending", "in_progress", "completed"] = "pending"


class _List(BaseModel):
    items: Annotated[list[_Item], Field(max_length=MAX_ITEMS)]


def spec() -> ToolSpec:
    fields: JsonObject = {"text": {"type": "string"}, "status": {"type": "string", "enum": [*_MARKS]}}
    item: JsonObject = {"type": "object", "properties": fields, "required": ["text", "status"]}
    return ToolSpec(
        name=NAME,
        description="Keep a to-do list, which the person sees, for a long task. Give the whole list each time.",
        parameters={"type": "object", "properties": {"items": {"type": "array", "items": item}}, "required": ["items"]},
    )


def update(arguments: JsonObject, show: Callable[[str], None]) -> str:
    """Show the list, and give the call's result. Raises ValueError if the arguments are not a list."""
    try:
        items = _List.model_validate(arguments).items
    except ValidationError as error:
        raise ValueError(first_fault(error)) from None
    for item in items:
        show(f"{_MARKS[item.status]} {item.text}")
    return f"Noted: {sum(item.status == 'completed' for item in items)} of {len(items)} completed."
