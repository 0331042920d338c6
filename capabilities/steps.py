"""A step of a plan: one effect that the person's latest message asks for."""

from typing import Annotated

from pydantic import Field

from lockgate.capabilities.labels import Name
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.values import Value

MAX_STEPS = 16
MOST_ALLOWED = 8
"""How many calls a plan may allow in one turn that the table alone would not."""
PLANNER = "You are the planner in Lockgate"
"""How the planner's system prompt starts."""

Person = Annotated[str, Field(min_length=1, max_length=320)]


class Step(Value):
    step: Annotated[int, Field(ge=1, le=1_000)]
    tool: Name
    to: Annotated[tuple[Person, ...], Field(max_length=32)] = ()
    """Contacts' names, roles in the policy, or addresses that the person typed."""
    values: JsonObject = Field(default_factory=dict)
    """The tool's arguments, where the person's words settle them."""
    link_from: Person | None = None
    """Whose mail holds the links to fetch."""
    times: Annotated[int, Field(ge=1, le=1_000)] = 1
    brief: Annotated[str, Field(max_length=8_000)] = ""
    """All that an errand is told."""
