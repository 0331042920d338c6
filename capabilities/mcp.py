"""The orders to an MCP client's worker, what it can ask for, and what it reports.

It takes one order after another for as long as its session lives, and may ask only during one.
"""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Data, Line
from lockgate.capabilities.manifest import JsonObject, Schema
from lockgate.capabilities.values import Value

MAX_TOOLS = 256


class ConnectMcp(Value):
    """Shake hands and list the server's tools. Ends with `Connected`."""

    kind: Literal["connect_mcp"] = "connect_mcp"
    transport: Literal["stdio", "http"]
    probe: bool = True
    """Ask which versions it speaks, before the older handshake."""


class CallMcp(Value):
    """Ends with `Returned`."""

    kind: Literal["call_mcp"] = "call_mcp"
    tool: str
    arguments: JsonObject
    drop_security_messages: Literal["never", "mail", "any"]


class ExchangeLines(Value):
    """Write to the server's input, then wait a moment for its output. Reply: a `Chunk`, the last once it has ended."""

    kind: Literal["exchange_lines"] = "exchange_lines"
    data: Data


class PostMcp(Value):
    """POST to the server's one URL; the kernel adds the credential. Reply: `Response`."""

    kind: Literal["post_mcp"] = "post_mcp"
    headers: Annotated[
        tuple[
            tuple[Annotated[str, Field(pattern=r"^mcp-[a-z0-9-]{1,60}$")], Annotated[Line, Field(pattern=r"^[ -~]*$")]],
            ...,
        ],
        Field(max_length=32),
    ]
    data: Data


class McpTool(Value):
    name: Annotated[str, Field(min_length=1, max_length=128)]
    description: Annotated[str, Field(max_length=8_192)]
    parameters: Schema


class Connected(Value):
    kind: Literal["connected"] = "connected"
    tools: Annotated[tuple[McpTool, ...], Field(max_length=MAX_TOOLS)]
    unusable: Annotated[tuple[Line, ...], Field(max_length=MAX_TOOLS)] = ()
    """A line on each tool that was left out."""


McpOrder = ConnectMcp | CallMcp
McpRequest = ExchangeLines | PostMcp
