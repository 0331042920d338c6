"""An MCP server whose every call is a call of one session.

The client can list tools and call them, and nothing else. No request of its reaches an approval, and
it is sent only what the agent's own model would be sent. Cancelling a request cancels its call.
"""

from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

import lockgate
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.mcp_offers import INSTRUCTIONS, call_failure, call_result, tool_description
from lockgate.cli.options import Places
from lockgate.client import LockgateError, Result, Session


class Gateway:
    def __init__(self, session: Session, places: Places) -> None:
        self._session = session
        self._places = places
        self.server: Server[Any] = Server(
            "lockgate",
            version=lockgate.__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def serve(self) -> None:
        """Until the client closes standard input. Its first request chooses the protocol's era."""
        try:
            async with stdio_server() as (requests, replies):
                await self.server.run(requests, replies, self.server.create_initialization_options())
        except BaseExceptionGroup as group:
            raise gravest(group, LockgateError) from None

    async def _list_tools(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        try:
            offers = await self._session.tools()
        except LockgateError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(
            tools=[types.Tool.model_validate(tool_description(offer.spec)) for offer in offers]
        )

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            result = await self._session.call(params.name, **(params.arguments or {}))
        except LockgateError as error:
            return types.CallToolResult.model_validate(call_failure(str(error), self._session.id, self._session.label))
        return types.CallToolResult.model_validate(call_result(result, self._session.id, self._text(result)))

    def _text(self, result: Result) -> str:
        if result.held is None:
            return result.text
        review, approve = (self._places.command("approvals", verb, result.held) for verb in ("show", "approve"))
        return (
            f"Held, not run: {result.reason}\n"
            f"Only the person can approve it, in a terminal of their own. Tell them to review it with `{review}`, "
            f"and that `{approve}` performs it there, once. Do not run these yourself. Go on without it."
        )
