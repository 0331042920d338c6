"""Performs one tool call: lends handles to a fresh worker, records the outcome, and raises the label."""

import functools

from lockgate.capabilities import clock
from lockgate.capabilities.control import Printed
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.gating import Collect, Perform, Performed
from lockgate.capabilities.labels import Label
from lockgate.capabilities.orders import Invoke
from lockgate.capabilities.requests import Failed, Returned
from lockgate.capabilities.scopes import McpScope, Scope, only_reads
from lockgate.kernel import monitor
from lockgate.kernel.call import Call
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.gate.asking import Asking
from lockgate.kernel.mcp.calling import call_server
from lockgate.kernel.programs.guest import host_guest
from lockgate.kernel.starting import recipe_of
from lockgate.kernel.store.ledger import Facts


async def perform(asked: Asking, request: Perform) -> bytes | None:
    context = asked.context
    if request.call not in context.intents:
        raise ProtocolError("that call has no intent on disk")
    context.intents.remove(request.call)
    call, cost = Call(context, request, asked.id), Facts()
    try:
        if not all(_syncs_later(loan.scope) for loan in request.loans):
            context.kernel.store.database.sync()
        program = {"server": call_server, "guest": host_guest}.get(request.source.of)
        report = await (program(call) if program else in_a_worker(call, cost))
    except BaseException:
        context.session.finish(call.id, "interrupted")
        raise
    finally:
        context.kernel.handles.revoke_call(call.id)
        await call.close_all()
    reason = context.kernel.secrets.strike(report.reason) if isinstance(report, Failed) else None
    context.results[call.id] = _cleared(call, report)
    with context.session.change():
        context.session.finish(call.id, "ok" if reason is None else "failed", cost, reason)
        return None if request.kept else _hand_over(context, call.id)


async def collect(asked: Asking, request: Collect) -> bytes:
    return _hand_over(asked.context, request.call)


def _syncs_later(scope: Scope) -> bool:
    """What is read from a file goes nowhere until the outcome is on disk. A command waits until its marks are."""
    return scope.kind == "shell" or (scope.kind in ("file", "folder") and only_reads(scope))


async def in_a_worker(call: Call, cost: Facts) -> Returned | Failed:
    context, order = call.context, call.order
    recipe, seconds = recipe_of(context, order.source), context.table.limits.tool_seconds
    if any(loan.scope.kind == "shell" for loan in order.loans) and (shell := context.table.resource("shell", "shell")):
        # It may wait as long again for a folder that another command is writing.
        seconds += (shell.seconds or 0) + shell.max_seconds
    report: Returned | Failed = Failed(reason=f"it took longer than {seconds} s, and was stopped")
    async with context.kernel.call_slots, context.kernel.supervisor.worker(recipe, spare=True) as worker:
        started, worker.quoted = clock.now(), order.source.of != "plugin"
        invoke = Invoke(
            tool=order.tool,
            arguments=order.arguments,
            handles=call.lend(seconds, worker.number),
            drop_security_messages=order.drop_security_messages,
            watched=context.show_output and order.source.of == "plugin",
        )
        try:
            with context.stopwatch.move_on_after(seconds):
                report = await converse(worker, invoke, Returned, functools.partial(monitor.answer, monitor.TOOL, call))
        finally:
            await call.close_all()
        cost |= {"seconds": round(clock.now() - started, 3), "cpu": worker.processor_seconds()}
    if invoke.watched and (text := await worker.printed()):
        await context.front.emit(Printed(text=context.kernel.secrets.strike(text)))
    return report


def _cleared(call: Call, report: Returned | Failed) -> Performed:
    """Without what is labelled above the session's ceiling. A level that the policy does not know is above all."""
    levels, ceiling = call.context.table.levels, call.context.ceiling
    whole = (call.read_so_far.level, *([report.level.lower()] if isinstance(report, Returned) and report.level else []))
    stopped, withheld = tuple(call.stopped), 0
    if any(levels.above(level, ceiling) for level in whole):
        stopped = tuple(one.model_copy(update={"reason": "A use was refused.", "target": ""}) for one in stopped)
        error = isinstance(report, Failed) or report.error
        withheld = len(report.items) if isinstance(report, Returned) else 1
        nothing = Label(level=levels.lowest)
        return Performed(report=Returned(items=(), error=error), read=nothing, stopped=stopped, withheld=withheld)
    if isinstance(report, Returned):
        items = tuple(one for one in report.items if not levels.above((one.level or levels.lowest).lower(), ceiling))
        report, withheld = report.model_copy(update={"items": items}), len(report.items) - len(items)
    source, scope = call.order.source, call.order.loans[-1].scope if call.order.loans else None
    entry = None if source.of == "bundled" else call.context.table.resources.get(source.name)
    own = entry and entry.tool_labels.get(scope.tool if isinstance(scope, McpScope) else "", entry.label)
    return Performed(
        report=report,
        read=call.read_so_far,
        read_own_writing=call.read_own_writing,
        stopped=stopped,
        least=own.level if own else None,
        withheld=withheld,
        effects=call.effects,
    )


def _hand_over(context: Context, call: str) -> bytes:
    if (result := context.results.pop(call, None)) is None:
        raise ProtocolError("that call has no result")
    report = result.report
    named = [report.level, *(item.level for item in report.items)] if isinstance(report, Returned) else []
    levels = [result.read.level, *(level.lower() for level in (result.least, *named) if level)]
    context.will_show(max(levels, key=context.table.levels.rank))
    return context.kernel.secrets.strike_json(result.model_dump_json().encode())
