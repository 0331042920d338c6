"""Tool calls, from proposal to result: admit, lend handles to a fresh worker, record, label, hand over.

A call whose write was refused for the remote addresses in it is put to the person with those addresses, and on a yes is
run again from its start. That is offered only if the write was all that it tried to change or send.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import trio

from lockgate.capabilities.events import Result
from lockgate.capabilities.orders import Invoke
from lockgate.capabilities.requests import Drive, Failed, Request, Returned, ToolCall
from lockgate.capabilities.scopes import CalendarScope
from lockgate.capabilities.values import Value
from lockgate.kernel import clock, monitor, parts
from lockgate.kernel.calls.admission import admit
from lockgate.kernel.calls.catalog import Tool, tools_of
from lockgate.kernel.calls.labelling import Performed, hand_over
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.calls.recording import Admitted
from lockgate.kernel.calls.remote_loads import RULE, RemoteLoads
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.errors import tasks
from lockgate.kernel.gate.apply import Succeeded
from lockgate.kernel.store.ledger import Facts
from lockgate.kernel.supervisor import Recipe
from lockgate.kernel.turns import Holding

AT_ONCE = 8
_REPEATABLE = {
    *("stage", "read", "close", "narrow", "open_file", "list_folder", "fetch", "find_notes"),
    *("list_mail_folders", "search_mail", "open_mail"),
}
"""The requests that change and send nothing."""
_NOT_REPEATED = "That was left out. The rest of the call is not undone; write it in a call of its own, which will ask."


@dataclass
class _Step:
    call: ToolCall
    admitted: Admitted
    approved_loads: tuple[str, ...]
    to_ask: RemoteLoads | None = None
    performed: Performed | None = None
    """None until its outcome has been recorded."""


async def call_tools(context: Context, calls: Sequence[ToolCall], approved_loads: tuple[str, ...] = ()) -> list[Result]:
    """In order, except that neighbours which only read, or only fetch, run together."""
    await parts.discover_servers(context, {call.tool.partition("__")[0] for call in calls})
    # Each call reads the policy again as it is decided, and is denied if that fails.
    tools = await tools_of(context.kernel, context.last_grant())
    results: list[Result] = []
    for _, group in itertools.groupby(enumerate(calls), key=lambda pair: _company(context, tools, *pair)):
        results += await _together(context, tools, [call for _, call in group], approved_loads)
    return results


def _company(context: Context, tools: dict[str, Tool], position: int, call: ToolCall) -> object:
    """Calls with equal keys cannot affect one another's result or verdict."""
    tool = tools.get(call.tool)
    ordered = any(rule.unless_after for rule in context.policy.rules)
    if tool is None or tool.recipe is None or tool.spec.irreversible or ordered:
        return position
    kinds = {need.kind for need in tool.spec.needs}
    return "read" if kinds <= {"readable_file", "folder"} else "fetch" if kinds == {"url"} else position


async def _together(
    context: Context,
    tools: dict[str, Tool],
    calls: list[ToolCall],
    approved_loads: tuple[str, ...] = (),
    to_ask: RemoteLoads | None = None,
) -> list[Result]:
    """No result is handed over until all have ended, so which of them ends first decides nothing."""
    steps: list[Result | _Step] = []
    try:
        for call in calls:
            admitted = await admit(context, tools, call, to_ask)
            steps.append(admitted if isinstance(admitted, Result) else _Step(call, admitted, approved_loads))
            if isinstance(admitted, Admitted):
                await context.announce(admitted.decision)
        await _perform_all(context, [step for step in steps if isinstance(step, _Step)])
    finally:
        for step in steps:
            if isinstance(step, _Step) and step.performed is None:
                context.session.finish(step.admitted.id, "interrupted")
    return [await _result(context, tools, step) for step in steps]


async def _perform_all(context: Context, steps: list[_Step]) -> None:
    """At most `AT_ONCE` at a time. One alone needs no task of its own."""
    waiting = iter(steps)

    async def work() -> None:
        for step in waiting:
            await _perform(context, step)

    if len(steps) < 2:
        await work()
        return
    async with tasks() as nursery:
        for _ in steps[:AT_ONCE]:
            nursery.start_soon(work)


async def _perform(context: Context, step: _Step) -> None:
    admitted, recipe = step.admitted, step.admitted.plan.tool.recipe
    if admitted.plan.tool.remote is not None:
        from lockgate.kernel.mcp.calling import call_server

        call = Call(context, admitted, channel=0)
        _finish(context, step, await call_server(call, _security_screen(context, admitted.plan.tool)), {})
        for decision in call.stopped:
            await context.announce(decision)
        return
    if recipe is None:
        # A delegated session makes calls of its own, so each of the two modules needs the other.
        from lockgate.kernel.runs.delegation import delegate

        _finish(context, step, await delegate(context, admitted.plan), {})
        return
    async with Holding(context.kernel.call_slots):
        call = await _in_a_worker(context, step, recipe)
    for decision in call.stopped:
        await context.announce(decision)


async def _in_a_worker(context: Context, step: _Step, recipe: Recipe) -> Call:
    plan, seconds = step.admitted.plan, context.policy.document.limits.tool_seconds
    if plan.tool.program == "shell" and (shell := context.policy.document.shell) is not None:
        # It may wait as long again for a folder that another command is writing.
        seconds += 2 * shell.seconds
    report: Returned | Failed = Failed(reason=f"it took longer than {seconds} s, and was stopped")
    effects = 0
    reading: set[str] = set()

    async def answer(request: Request) -> Value:
        nonlocal effects
        effects += request.kind not in _REPEATABLE and not (isinstance(request, Drive) and request.handle in reading)
        return await monitor.answer(monitor.TOOL, call, request)

    async with context.kernel.supervisor.worker(recipe, spare=True) as worker:
        call, started = Call(context, step.admitted, worker.number), clock.now()
        call.approved_loads = step.approved_loads
        try:
            order = Invoke(
                tool=plan.request.tool,
                arguments=plan.arguments,
                handles=call.lend(seconds),
                drop_security_messages=_security_screen(context, plan.tool),
            )
            lent = [one for group in order.handles.values() for one in group]
            reading |= {one.handle for one in lent if isinstance(one.scope, CalendarScope) and not one.scope.write}
            with trio.move_on_after(seconds):
                report = await converse(worker, order, Returned, answer)
        finally:
            context.kernel.handles.revoke_call(call.id)
            await call.close_all()
        cost: Facts = {"seconds": round(clock.now() - started, 3), "cpu": worker.processor_seconds()}
    if (loads := call.stopped_loads) is not None:
        report = Failed(reason=loads.reason)
        if effects == 1:
            step.to_ask = loads
        else:
            report = Failed(reason=str(call.stop(RULE, f"{loads.reason} {_NOT_REPEATED}", loads.document)))
    _finish(context, step, Performed(report, call.read_so_far, call.read_own_writing), cost)
    return call


def _security_screen(context: Context, tool: Tool) -> Literal["never", "mail", "any"]:
    """A document or a web page about password resets is not one, so those are screened only if they are mail."""
    if not context.policy.document.screening.account_security:
        return "never"
    documents = {need.kind for need in tool.spec.needs} & {"readable_file", "writable_file", "folder", "url"}
    return "mail" if documents else "any"


def _finish(context: Context, step: _Step, performed: Performed, cost: Facts) -> None:
    report = performed.report
    reason = context.kernel.secrets.strike(report.reason) if isinstance(report, Failed) else None
    with context.session.change():
        context.session.finish(step.admitted.id, "ok" if reason is None else "failed", cost, reason)
        if isinstance(report, Returned) and not report.error:
            context.apply(Succeeded(step.admitted.plan.request.tool))
    step.performed = performed


async def _result(context: Context, tools: dict[str, Tool], step: Result | _Step) -> Result:
    if isinstance(step, _Step):
        assert step.performed is not None
        decision, report = step.performed.denied or step.admitted.decision, step.performed.report
        text = await hand_over(context, step.admitted.plan, step.performed)
        if step.to_ask is not None:
            # The addresses may hold what the call read, which is now in the session's label.
            return (await _together(context, tools, [step.call], step.to_ask.addresses, step.to_ask))[0]
        step = Result(
            call=decision.call,
            tool=decision.tool,
            verdict=decision.verdict,
            rule=decision.rule,
            reason=decision.reason,
            text=text,
            error=isinstance(report, Failed) or report.error,
            label=context.session.label,
        )
    await context.tell(step)
    return step
