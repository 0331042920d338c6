"""Talks to one MCP server for one session, through the official SDK.

The server is offered no sampling, elicitation or roots, and its annotations and instructions are not used.
"""

import contextlib
import logging

import trio
import trio.testing
from mcp import Client, MCPError, types
from pydantic import ValidationError

from lockgate import __version__
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.mcp import MAX_TOOLS, CallMcp, Connected, ConnectMcp, McpTool
from lockgate.capabilities.requests import MAX_ITEMS, Failed, Item, Returned
from lockgate.capabilities.values import first_fault
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.errors import ToolError, failed, well_formed
from lockgate.workers.mcp.contents import classification, report_of
from lockgate.workers.mcp.transports import Http, Stdio
from lockgate.workers.results import returned

_RENEWED = "[The server's session had expired, so this call was made in a new one.]"


def serve(channel: Channel, order: ConnectMcp) -> Failed:
    """Returns only when the conversation with the server has broken down."""
    logging.disable()
    try:
        transport = Stdio(channel) if order.transport == "stdio" else Http(channel)
        trio.run(lambda: _serve(channel, transport, probe=order.probe))
    except BaseException as error:
        return failed(_reason(error))
    return failed("the client was given an order that it does not know")


async def _serve(channel: Channel, transport: Stdio | Http, *, probe: bool) -> None:
    about = types.Implementation(name="lockgate", version=__version__)
    mode = "auto" if probe else "legacy"

    def connection() -> Client:
        return Client(transport.streams(), mode=mode, client_info=about, cache=None, validate_tool_results=False)

    async with trio.open_nursery() as nursery, contextlib.AsyncExitStack() as connected:
        # The pump runs only when all else waits, so it is silent from a result until the next order.
        nursery.start_soon(transport.pump)
        client = await connected.enter_async_context(connection())
        report: Connected | Returned
        report = described = await _list(client)
        while True:
            await _settle(transport)
            channel.report(report)
            if not isinstance(order := channel.order(), CallMcp):
                break
            report = await _call(client, order)
            if isinstance(transport, Http) and transport.expired:
                await connected.aclose()
                client = await connected.enter_async_context(connection())
                report = await _call_again(client, order, described)
        await connected.aclose()
        nursery.cancel_scope.cancel()


async def _call_again(client: Client, order: CallMcp, described: Connected) -> Returned:
    """In a new session. The kernel compared only the first one's tools with the pin, so these must be the same."""
    before, now = ({one.name: one for one in reversed(listed.tools)} for listed in (described, await _list(client)))
    if now != before:
        raise ToolError("its session expired, and it now describes its tools otherwise; the call was not made")
    report = await _call(client, order)
    return report.model_copy(update={"items": (*report.items[: MAX_ITEMS - 1], Item(text=_RENEWED))})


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
        level, error = classification(result.meta), result.is_error
        report = report_of(result, order)
    except MCPError as refusal:
        report = returned(f"The server refused the call: {refusal.message}"[:4_000], "never")
    except ValidationError:
        report = returned("The server's result is not valid MCP.", "never")
    except ToolError as fault:
        report, error = returned(str(fault), "never"), True
    return report.model_copy(update={"level": level, "error": error})


def _reason(error: BaseException) -> str:
    error = gravest(error, (ToolError, Refusal))
    if isinstance(error, ToolError | Refusal):
        return str(error)
    return " ".join(f"the server does not speak MCP as expected ({type(error).__name__}: {error})".split())[:500]
