"""What a plugin says of its tools. It is read inside a sandbox, and grants nothing by itself."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.labels import Name
from lockgate.capabilities.manifest import Schema
from lockgate.capabilities.scopes import Access, Endpoint
from lockgate.capabilities.values import Value

Parameter = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]


class Need(Value):
    """A parameter that the tool receives as a handle.

    The model's argument of that name (a string, or a list of them) names the thing, and the kernel
    cuts one handle for each. A service is named by the tool instead; it, memory and contacts take no argument.
    """

    parameter: Parameter
    kind: Literal[
        "readable_file",
        "writable_file",
        "folder",
        "url",
        "service",
        "recipients",
        "mailbox",
        "message",
        "calendar",
        "event",
        "memory",
        "contacts",
        "command",
        "background",
    ]
    access: Access = "read"
    every: bool = False
    """With no argument, it takes every granted mailbox, calendar or folder of skills, and not just the first."""
    default: Annotated[str, Field(max_length=4_096)] | None = None
    """Stands in for an argument that is absent or null. With neither, no handle is cut."""
    service: Name | None = None
    allow: Annotated[tuple[Endpoint, ...], Field(max_length=64)] = ()
    """The service's endpoints that the tool uses. Empty: all that the policy allows."""


class ToolSpec(Value):
    name: Name
    description: Annotated[str, Field(max_length=8_192)]
    parameters: Schema
    """JSON Schema of the arguments that the model gives."""
    needs: Annotated[tuple[Need, ...], Field(max_length=16)] = ()
    irreversible: bool = False
    query: Parameter | None = None
    """The parameter that is sent to the tool's service as a search query."""
