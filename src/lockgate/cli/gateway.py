"""An MCP server whose every call is a call of one session.

The client can list tools and call them, and is sent only what the agent's own model would be sent. It answers a
prompt only as far as the policy lets it. Cancelling a request stops a call that is running.
"""

import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any

import trio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

import lockgate
from lockgate.capabilities.events import Event, SetAside
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.mcp_offers import INSTRUCTIONS, call_failure, call_result, tool_description
from lockgate.capabilities.tasks import tasks
from lockgate.cli.elicitation import answer_in, form_for
from lockgate.cli.gateway_calls import Call, Calls
from lockgate.cli.options import Places
from lockgate.cli.screen import Aside
from lockgate.client import Kernel, LockgateError, Result, Session

SECONDS_BETWEEN_REPORTS = 5
_SECONDS_FOR_AN_ANSWER = 0.5
"""The kernel polls for answers from other front ends, so one given just before a retry has yet to arrive."""
_FORMS_IN_RESULTS = "2026-07-28"
"""From this version of the protocol a server sends no requests: it returns the form, and the client calls again."""

Request = ServerRequestContext[Calls]


class Gateway:
    def __init__(self, kernel: Kernel, session: Session, places: Places, wait: float = 0) -> None:
        """A request waits `wait` seconds for the person's answer before the client is told that its call is held."""
        self._kernel, self._session, self._places, self._wait = kernel, session, places, wait
        self.server: Server[Calls] = Server(
            "lockgate",
            version=lockgate.__version__,
            instructions=INSTRUCTIONS,
            lifespan=self._connection,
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

    @contextlib.asynccontextmanager
    async def _connection(self, server: Server[Any]) -> AsyncIterator[Calls]:
        """When it ends, the calls that were waiting stay held."""

        def show(event: Event) -> None:
            if isinstance(event, SetAside):
                self._places.show_set_aside(Aside(), event)

        async with tasks() as nursery:
            yield Calls(self._kernel, self._session, nursery, show)
            nursery.cancel_scope.cancel()

    async def _list_tools(self, request: Request, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        try:
            offers = await self._session.tools()
        except LockgateError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool_description(one.spec)) for one in offers])

    async def _call_tool(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        async with request.lifespan_context.attend(params.name, params.arguments or {}) as call:
            async with tasks() as nursery:
                nursery.start_soon(_report_progress, request, call)
                form = await self._follow(request, call, params.input_responses or {})
                nursery.cancel_scope.cancel()
            await trio.lowlevel.checkpoint_if_cancelled()
            return form if form is not None and call.ending is None else self._reply(call)

    async def _follow(
        self, request: Request, call: Call, responses: types.InputResponses
    ) -> types.InputRequiredResult | None:
        """Until the call ends, is left waiting for the person, or needs the client to call again with this form."""
        replies = {call.ask.id: responses[call.ask.id]} if call.ask and call.ask.id in responses else {}
        if call.ask is not None and not replies:
            with trio.move_on_after(_SECONDS_FOR_AN_ANSWER):
                await call.changed.wait()
        while call.ending is None:
            if (ask := call.ask) is None:
                await call.changed.wait()
                continue
            if (form := form_for(ask) if _shows_forms(request) else None) is not None:
                if request.protocol_version < _FORMS_IN_RESULTS:
                    reply = await _elicit(request, call, form)
                elif (reply := replies.pop(ask.id, None)) is None:
                    return types.InputRequiredResult(input_requests={ask.id: types.ElicitRequest(params=form)})
                if (answer := answer_in(reply, ask)) is not None:
                    call.answer(answer)
            with trio.move_on_after(self._wait):
                while call.ask is ask:
                    await call.changed.wait()
            if call.ask is ask:
                break
        return None

    def _reply(self, call: Call) -> types.CallToolResult:
        session, ending = self._session, call.ending
        if isinstance(ending, LockgateError):
            return types.CallToolResult.model_validate(call_failure(str(ending), session.id, session.label))
        result = ending or self._held(call)
        text = None if result.held is None else self._held_text(call, result, result.held)
        return types.CallToolResult.model_validate(call_result(result, session.id, text))

    def _held(self, call: Call) -> Result:
        ask = call.asked
        assert ask is not None and call.decision is not None
        return Result(
            call=call.decision.call,
            tool=ask.tool,
            verdict="ask",
            rule=ask.rule,
            reason=ask.reason,
            text="",
            error=True,
            label=self._session.label,
            held=ask.id,
        )

    def _held_text(self, call: Call, result: Result, held: str) -> str:
        review, approve = (self._places.command("approvals", verb, held) for verb in ("show", "approve"))
        state, effect = f"Held, not run: {result.reason}", "performs it, once"
        then = "Once they have, make exactly this call again to get its result. Until then, go on without it."
        if call.ending is not None:
            state = state if result.verdict == "ask" else result.text
            then = "Its result would go to them, and not to you."
        elif call.decision is not None and call.decision.verdict == "allow":
            state, effect = f"The command has started, and its connection is held: {result.reason}", "lets it go on"
            then = "Once they have, make exactly this call again to get its result. Other commands may wait for it."
        return (
            f"{state}\nOnly the person can approve it, in a terminal of their own. Tell them to review it with "
            f"`{review}`, and that `{approve}` {effect}. Do not run these yourself. {then}"
        )


def _shows_forms(request: Request) -> bool:
    wanted = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))
    return request.session.check_client_capability(wanted)


async def _elicit(request: Request, call: Call, form: types.ElicitRequestFormParams) -> types.InputResponse | None:
    """None if the client fails to show the form, or the person answers somewhere else first."""
    reply, changed = None, call.changed

    async def show() -> None:
        nonlocal reply
        with contextlib.suppress(MCPError, ValidationError):
            reply = await request.session.elicit_form(form.message, form.requested_schema, request.request_id)
        nursery.cancel_scope.cancel()

    async with tasks() as nursery:
        nursery.start_soon(show)
        await changed.wait()
        nursery.cancel_scope.cancel()
    return reply


async def _report_progress(request: Request, call: Call) -> None:
    """At each change, and often enough between them for a client to keep its request alive."""
    for number in itertools.count(1):
        changed = call.changed
        if call.ending is None:
            doing = "Running" if call.started else "Being decided"
            words = f"Waiting for the person to answer the held call {call.ask.id}" if call.ask else doing
            await request.session.report_progress(number, message=words)
        with trio.move_on_after(SECONDS_BETWEEN_REPORTS):
            await changed.wait()
