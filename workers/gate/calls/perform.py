"""Tool calls, from proposal to result: admit, have the kernel perform, label, hand over.

A call whose write was refused for the remote addresses in it is put to the person with those addresses, and on a yes is
run again from its start. That is offered only if the write was all that it tried to change or send.
"""

import functools
import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import trio

from lockgate.capabilities.events import Decision, Result
from lockgate.capabilities.gating import Collect, Perform, Performed, Ruled
from lockgate.capabilities.labels import Label
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.scopes import FileScope, FolderScope, beneath, only_reads
from lockgate.capabilities.tasks import tasks
from lockgate.workers.gate.calls.admission import admit, rule_on
from lockgate.workers.gate.calls.catalog import Tool, discover_servers, tools_of
from lockgate.workers.gate.calls.dictation import is_dictated
from lockgate.workers.gate.calls.labelling import hand_over
from lockgate.workers.gate.calls.mcp_reach import may_not_write, unaddressed
from lockgate.workers.gate.calls.recording import Admitted, decision_of, record_stop
from lockgate.workers.gate.calls.remote_loads import RULE, RemoteLoads
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.calls.upcoming import Upcoming
from lockgate.workers.gate.calls.uses import UnderWay
from lockgate.workers.gate.calls.working_folder import note_folder
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import Ruling

AT_ONCE = 8
Delegate = Callable[[Context, Plan], Awaitable[Performed]]
_WITHHOLDING = ("list_mail", "search_mail", "read_mail", "release_mail")
"""These withhold messages themselves. A second screen would drop a released one, and count what a search matched."""
_HELD = "Held: a connection needs the person's approval, which would run this command again. Go on without it."
_NOT_REPEATED = "That was left out. The rest of the call is not undone; write it in a call of its own, which will ask."


@dataclass
class _Step:
    call: ToolCall
    under_way: UnderWay
    started: bool = False
    performed: Performed | None = None


async def call_tools(
    context: Context, calls: Sequence[ToolCall], delegate: Delegate, approved_loads: tuple[str, ...] = ()
) -> list[Result]:
    """In order, except that neighbours which only read, or only fetch, run together."""
    context.steered = not context.session.label.trusted
    await discover_servers(context, {call.tool.partition("__")[0] for call in calls})
    # Under a policy that is broken, each call is denied as it is decided.
    tools = await tools_of(context, context.last_grant())
    results, upcoming = list[Result](), _upcoming(context, tools, calls)
    for _, group in itertools.groupby(enumerate(calls), key=lambda pair: _company(context, tools, *pair)):
        results += await _together(context, tools, [call for _, call in group], upcoming, delegate, approved_loads)
    return results


async def call_alone(context: Context, tool: Tool, call: ToolCall, delegate: Delegate) -> Result:
    """For a tool that is offered to nobody."""
    tools = {tool.spec.name: tool}
    return (await _together(context, tools, [call], _upcoming(context, tools, [call]), delegate))[0]


def _upcoming(context: Context, tools: dict[str, Tool], calls: Sequence[ToolCall]) -> Upcoming:
    return Upcoming(context, calls, functools.partial(rule_on, context, tools))


def _company(context: Context, tools: dict[str, Tool], position: int, call: ToolCall) -> object:
    """Calls with equal keys cannot affect one another's result or verdict."""
    tool = tools.get(call.tool)
    ordered = any(rule.unless_after for rule in context.policy.rules)
    if tool is None or not tool.in_a_worker or tool.spec.irreversible or ordered:
        return position
    kinds = {need.kind for need in tool.spec.needs}
    return "read" if kinds <= {"readable_file", "folder"} else "fetch" if kinds == {"url"} else position


async def _together(
    context: Context,
    tools: dict[str, Tool],
    calls: list[ToolCall],
    upcoming: Upcoming,
    delegate: Delegate,
    approved_loads: tuple[str, ...] = (),
    to_ask: RemoteLoads | None = None,
) -> list[Result]:
    """No result is handed over until all have ended, so which of them ends first decides nothing."""
    steps: list[Result | _Step] = []
    try:
        for call in calls:
            admitted = await admit(context, tools, call, upcoming, to_ask)
            if isinstance(admitted, Result):
                steps.append(admitted)
                continue
            steps.append(_Step(call, UnderWay(context, admitted, approved_loads)))
            await context.announce(admitted.decision)
        await _perform_all(context, [step for step in steps if isinstance(step, _Step)], delegate)
    finally:
        for step in steps:
            if isinstance(step, _Step) and not step.started:
                context.session.note(end=(step.under_way.admitted.id, None))
    return [await _result(context, tools, step, delegate) for step in steps]


async def _perform_all(context: Context, steps: list[_Step], delegate: Delegate) -> None:
    """At most `AT_ONCE` at a time. One alone needs no task of its own."""
    waiting = iter(steps)

    async def work() -> None:
        for step in waiting:
            await _perform(context, step, delegate, kept=len(steps) > 1)

    if len(steps) < 2:
        await work()
        return
    async with tasks() as nursery:
        for _ in steps[:AT_ONCE]:
            nursery.start_soon(work)


async def _perform(context: Context, step: _Step, delegate: Delegate, *, kept: bool) -> None:
    admitted, plan = step.under_way.admitted, step.under_way.admitted.plan
    if plan.tool.source is None:
        _end(context, step, await delegate(context, plan))
    elif (reason := unaddressed(context.policy, plan.tool.remote, plan.loans, plan.request)) is not None:
        stopped = record_stop(context, admitted, Ruled(verdict="deny", rule="destination", reason=reason))
        nothing = Label(level=context.policy.levels.lowest)
        _end(context, step, Performed(report=Failed(reason=reason), read=nothing, stopped=(stopped,)))
    else:
        order = Perform(
            call=admitted.id,
            source=plan.tool.source,
            tool=plan.request.tool,
            digest=plan.request.digest,
            arguments=plan.arguments,
            loans=plan.loans,
            drop_security_messages=_security_screen(context, plan.tool),
            read_only=may_not_write(plan.tool.remote, plan.extent, context.last_grant()),
            every_use=bool(context.policy.rules),
            kept=kept,
            dictated=is_dictated(context, plan),
        )
        await trio.lowlevel.checkpoint_if_cancelled()
        step.started = True
        reply = await context.kernel.wait_for(order, step.under_way.answer)
        step.performed = None if kept else Performed.model_validate_json(reply)


def _end(context: Context, step: _Step, performed: Performed) -> None:
    """For a call that the kernel did not run."""
    reason = performed.report.reason if isinstance(performed.report, Failed) else None
    context.session.note(end=(step.under_way.admitted.id, reason), outcome="ok" if reason is None else "failed")
    step.started, step.performed = True, performed


def _security_screen(context: Context, tool: Tool) -> Literal["never", "mail", "any"]:
    """A document or a web page about password resets is not one, so those are screened only if they are mail."""
    screens_itself = tool.plugin is None and tool.spec.name in _WITHHOLDING
    if screens_itself or not context.policy.document.screening.account_security:
        return "never"
    documents = {need.kind for need in tool.spec.needs} & {"readable_file", "writable_file", "folder", "url"}
    return "mail" if documents else "any"


async def _result(context: Context, tools: dict[str, Tool], step: Result | _Step, delegate: Delegate) -> Result:
    if isinstance(step, _Step):
        admitted, loads = step.under_way.admitted, step.under_way.stopped_loads
        performed = step.performed or context.kernel.ask(Collect(call=admitted.id), Performed)
        to_ask = loads if performed.effects == 1 else None
        if loads is not None:
            performed = _without_the_write(context, admitted, performed, loads, asks=to_ask is not None)
        stopped = [_as_shown(context, admitted, one, performed.read) for one in performed.stopped]
        for one in stopped:
            await context.announce(one)
        text, images = await hand_over(context, admitted.plan, performed)
        note_folder(context, admitted.plan.tool, admitted.plan.arguments.get("background"), performed, text)
        if to_ask is not None:
            # The addresses may hold what the call read, which is now in the session's label.
            alone = _upcoming(context, tools, [step.call])
            return (await _together(context, tools, [step.call], alone, delegate, to_ask.addresses, to_ask))[0]
        decision = next((one for one in stopped if one.rule == "pin"), admitted.decision)
        if (held := None if context.hear_guest else step.under_way.connections.held) is not None:
            decision = decision.model_copy(update={"verdict": "ask", "rule": held.ask.rule, "reason": held.ask.reason})
            text += f"\n[{_HELD}]"
        step = Result(
            call=decision.call,
            tool=decision.tool,
            verdict=decision.verdict,
            rule=decision.rule,
            reason=decision.reason,
            text=text,
            images=images,
            error=isinstance(performed.report, Failed) or performed.report.error or held is not None,
            label=context.session.label,
            held=held.ask.id if held else None,
        )
        if context.has_agent and not step.error:
            context.paths_read[step.call] = _paths_read(context, admitted.plan)
    await context.tell(step.model_copy(update={"images": ()}) if step.images and context.has_agent else step)
    return step


def _paths_read(context: Context, plan: Plan) -> tuple[FileScope | FolderScope, ...]:
    """Where the agent was looking. A command is taken to look at the working folder, if it can see that."""
    working = context.last_grant().folder
    if plan.extent and plan.tool.remote is None and any(beneath(working, one.path) for one in plan.extent.folders):
        return (FolderScope(path=working, level=context.session.label.level),)
    paths = (loan.scope for loan in plan.loans if isinstance(loan.scope, FileScope | FolderScope))
    edits = plan.request.tool == "edit_file"
    return tuple(one for one in paths if only_reads(one) or edits) if plan.request.tool != "list_skills" else ()


def _without_the_write(
    context: Context, admitted: Admitted, performed: Performed, loads: RemoteLoads, *, asks: bool
) -> Performed:
    if asks:
        return performed.model_copy(update={"report": Failed(reason=loads.reason)})
    ruled = Ruled(verdict="deny", rule=RULE, reason=f"{loads.reason} {_NOT_REPEATED}", target=loads.document)
    stopped = (*performed.stopped, record_stop(context, admitted, ruled))
    return performed.model_copy(update={"report": Failed(reason=ruled.reason), "stopped": stopped})


def _as_shown(context: Context, admitted: Admitted, ruled: Ruled, read: Label) -> Decision:
    ruling = Ruling(ruled.verdict, ruled.rule, ruled.reason)
    return context.shown(decision_of(admitted.id, admitted.plan.request.tool, ruled.target, ruling), read)
