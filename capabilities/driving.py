"""What passes between the kernel and a driver: a fresh worker that serves one request on one handle.

The kernel reads neither the request nor the answer. What a driver may do meanwhile is in its own table.
"""

from typing import Literal

from lockgate.capabilities.fields import Data, Line
from lockgate.capabilities.labels import Label, Name
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.replies import Cause
from lockgate.capabilities.scopes import Scope
from lockgate.capabilities.values import Value


class Serve(Value):
    """A driver's order. It answers with `Give` until the last, or ends with `Decline`."""

    kind: Literal["serve"] = "serve"
    scope: Scope
    others: tuple[Scope, ...]
    """Of the handles that came with the request, such as its recipients'."""
    settings: JsonObject
    """What the policy says of this account, with no secret in it."""
    stream: int
    """The request, to take with `Read`."""
    by_owner: bool
    """It comes from a command of the person's, such as undo, and not from a tool."""


class Give(Value):
    """Part of the answer. Unless it is the last, the reply is `Done`, once more is wanted."""

    kind: Literal["give"] = "give"
    data: Data
    last: bool


class Decline(Value):
    """The request failed. With a `rule`, that is recorded as a denial."""

    kind: Literal["decline"] = "decline"
    cause: Cause
    reason: Line
    rule: Name | None = None
    target: Line = ""


class Raise(Value):
    """Join a label to that of all that the call has read. Reply: `Done`."""

    kind: Literal["raise"] = "raise"
    label: Label
