"""Talks to one MCP server for one session, through the official SDK.

The server is offered no sampling, elicitation or roots, and its annotations and instructions are not used.
"""

import json
import logging
import re
from typing import Any

import trio
import trio.testing
from mcp import Client, MCPError, types
from pydantic import ValidationError

from lockgate import __version__
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.mcp import MAX_TOOLS, CallMcp, Connected, ConnectMcp, McpTool
from lockgate.capabilities.requests import Failed, Returned
from lockgate.capabilities.values import first_fault
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.errors import ToolError, failed, well_formed
from lockgate.workers.mcp.transports import Http, Stdio
from lockgate.workers.results import Item, returned


def serve(channel: Channel, order: ConnectMcp) -> Failed:
    """Returns only when the conversation with the server has broken down."""
    logging.disable()
    try:
        trio.run(_serve, channel, Stdio(channel) if order.transport == "stdio" else Http(channel))
    except BaseException as error:
        return failed(_reason(error))
    return failed("the client was given an order that it does not know")


async def _serve(channel: Channel, transport: Stdio | Http) -> None:
    about = types.Implementation(name="lockgate", version=__version__)
    client = Client(transport.streams(), client_info=about, cache=None, validate_tool_results=False)
    async with trio.open_nursery() as nursery:
        # The pump runs only when all else waits, so it is silent from a result until the next order.
        nursery.start_soon(transport.pump)
        async with client:
            report: Connected | Returned = await _list(client)
            while True:
                await _settle(transport)
                channel.report(report)
                if not isinstance(order := channel.order(), CallMcp):
                    break
                report = await _call(client, order)
        nursery.cancel_scope.cancel()


async def _settle(transport: Stdio | Http) -> None:
    """Let the SDK finish with the last response, since nothing may be asked between orders."""
    if isinstance(transport, Http):
        await trio.testing.wait_all_tasks_blocked()


async def _list(client: Client) -> Connected:
    tools, unusable, cursor = [], [], None
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        for one in page.tools:
            try:
                description = well_formed(one.description or "")[:8_192]
                tools.append(McpTool(name=one.name, description=description, parameters=one.input_schema))
            except ValidationError as error:
                unusable.append(f"{one.name[:128]!a}: {first_fault(error)}")
        if len(tools) + len(unusable) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return Connected(tools=tuple(tools), unusable=tuple(unusable))
    raise ToolError(f"the server has more than {MAX_TOOLS} tools")


async def _call(client: Client, order: CallMcp) -> Returned:
    """A refusal by the server is a result, so the server lives on."""
    level, error = None, True
    try:
        result = await client.call_tool(order.tool, order.arguments)
        level, error = _classification(result.meta), result.is_error
        report = returned(_items(result), order.drop_security_messages)
    except MCPError as refusal:
        report = returned(f"The server refused the call: {refusal.message}"[:4_000], "never")
    except ValidationError:
        report = returned("The server's result is not valid MCP.", "never")
    except ToolError as fault:
        report, error = returned(str(fault), "never"), True
    return report.model_copy(update={"level": level, "error": error})


def _items(result: types.CallToolResult) -> list[Item]:
    items = [Item(_text(block), level=_classification(block.meta)) for block in result.content]
    if items or result.structured_content is None:
        return items or [Item("")]
    return [Item(json.dumps(result.structured_content, ensure_ascii=False))]


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} content, which is not shown]"


def _classification(meta: dict[str, Any] | None) -> str | None:
    """One that cannot be a level's name ranks above them all, as any unknown level does."""
    governance = (meta or {}).get("governance")
    named = governance.get("classification") if isinstance(governance, dict) else governance
    if named is None:
        return None
    return (
        named.strip()
        if isinstance(named, str) and re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", named.strip(), re.ASCII)
        else "unknown"
    )


def _reason(error: BaseException) -> str:
    error = gravest(error, (ToolError, Refusal))
    if isinstance(error, ToolError | Refusal):
        return str(error)
    return " ".join(f"the server does not speak MCP as expected ({type(error).__name__}: {error})".split())[:500]
