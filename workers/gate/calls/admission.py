"""Takes a proposed call through the gate, to an intent on disk or to a result that says why not.

Nothing awaits between resolving a call, deciding it and recording that decision. If the kernel finds that the label or
the policy has changed all the same, the call is decided again.
"""

from collections.abc import Iterator

from pydantic import JsonValue

from lockgate.capabilities.events import SLIPS, Decision, Notice, Result
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.gating import Survey, Surveyed
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.stored.held import has_expired
from lockgate.capabilities.stored.record import new_id
from lockgate.workers.gate.apply import Closed
from lockgate.workers.gate.calls import approvals, errand_calls
from lockgate.workers.gate.calls.catalog import Tool, offered
from lockgate.workers.gate.calls.judging import classify, judge_call
from lockgate.workers.gate.calls.planned import with_steps
from lockgate.workers.gate.calls.recording import Admitted, record_call
from lockgate.workers.gate.calls.releases import with_release
from lockgate.workers.gate.calls.remote_loads import RemoteLoads
from lockgate.workers.gate.calls.resolve import BadArguments, Plan, resolve
from lockgate.workers.gate.calls.screening import screen, screens_for
from lockgate.workers.gate.calls.upcoming import Upcoming
from lockgate.workers.gate.calls.working_folder import with_folder
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.session import Stale
from lockgate.workers.gate.steps import steps_for
from lockgate.workers.gate.values import Request, Ruling

_SPENT = Ruling("deny", "budget", "The run has made all its calls; resume it, or raise `calls` in [limits].")
_SECRET = Ruling("deny", "secret", "The call holds a secret, and secrets never leave the kernel.")
_NOT_THE_ITEM = Ruling("deny", "arguments", 'An errand can name only the item that it was given, as "item".')
_REFUSED = Ruling("deny", "refused", "You refused this call.")
_EXPIRED = Ruling("deny", "expired", "Nobody answered in time.")


async def admit(
    context: Context, tools: dict[str, Tool], call: ToolCall, upcoming: Upcoming, loads: RemoteLoads | None = None
) -> Admitted | Result:
    """The caller announces an admitted call. With `loads`, it is admitted only if the person approves those."""
    id, judged, asked = _id_for(context, loads), False, False
    was_held = context.answered is not None and context.answered.ask.id == id
    upcoming.advance()
    call, stop = await _prepare(context, tools, call)
    while True:
        plan, ruling = (None, stop) if stop else rule_on(context, tools, call)
        if loads is not None and plan is not None and ruling.verdict != "deny" and not asked:
            plan, ruling = loads.question(plan, context.session.label.level)
        if plan is not None and not asked and not judged:
            ruling = errand_calls.offer(context, plan.request, ruling) or ruling
        if plan is not None and ruling.for_judge and context.has_judge and not judged:
            await judge_call(context, id, plan)
            judged = True
            continue
        held = None
        if plan is not None and ruling.verdict == "ask":
            held = approvals.as_before(context, upcoming.as_foreseen(approvals.question(context, plan, ruling, id)))
            id = held.ask.id
        stopped = ruling.verdict != "allow" and not ruling.offered
        # A call counts once, and as stopped only until it is let through.
        counted = was_held or asked or (held is not None and context.kernel.held.get(id) is not None)
        more_stopped = (stopped and ruling.rule not in SLIPS) - counted
        try:
            with context.session.change(verdict=True):
                decision = record_call(context, id, call, plan, ruling)
                context.session.note(calls=not counted and loads is None, stopped=more_stopped)
                if plan is not None and ruling.verdict == "ask" and plan.tool.recipients:
                    _leave_to_the_person(context, plan.request)
                if plan is not None and ruling.verdict == "allow":
                    context.session.note(begin=id, digest=plan.request.digest)
        except Stale:
            context.session.refresh()
            # The id may be one that the person has seen, for what an answer meant until now.
            id = id if held is None else new_id()
            continue
        if plan is not None and ruling.verdict == "allow":
            return Admitted(id, plan, ruling, decision)
        if held is not None:
            approvals.hold(context, held)
        await context.announce(decision, final=stopped and (held is None or not context.attended))
        if held is None:
            return _result(context, decision)
        if not context.attended:
            context.held[held.ask.id] = None
            return _result(context, decision, held.ask.id)
        asked = True
        if not approvals.accept(context, held, await approvals.wait_for_answer(context, upcoming.with_others(held))):
            with context.session.change():
                decision = record_call(context, id, call, plan, _EXPIRED if has_expired(held.ask) else _REFUSED)
                if plan is not None:
                    _leave_to_the_person(context, plan.request)
            await context.announce(decision)
            return _result(context, decision)


def _id_for(context: Context, loads: RemoteLoads | None) -> str:
    """A call that was held is performed under the id that it was held under."""
    held = context.answered
    return new_id() if held is None or held.began or context.delegated or loads is not None else held.ask.id


def _leave_to_the_person(context: Context, request: Request) -> None:
    """No errand may do what the person has refused, or send again what they have been asked about."""
    context.apply(Closed(tuple(one.step.step for one in steps_for(context.session.history, request))))


async def _prepare(context: Context, tools: dict[str, Tool], call: ToolCall) -> tuple[ToolCall, Ruling | None]:
    """Count the call, classify its tool, and put its arguments through the person's screens."""
    context.spending.calls += 1
    if context.spending.calls > context.policy.document.limits.calls:
        return call, _SPENT
    if call.tool not in tools:
        return call, None
    if (errand := context.session.history.errand) is not None:
        if (named := errand_calls.with_item(errand, tools[call.tool], call)) is None:
            return call, _NOT_THE_ITEM
        call = named
    call = with_folder(context, tools[call.tool], call)
    await classify(context, tools[call.tool])
    await _measure_folders(context, tools[call.tool])
    if not screens_for(context.policy, "arguments"):
        return call, None
    if context.struck and any(MASK in text for text in _strings(call.arguments)):
        # A screen is never shown a secret, and the call must not go on with a mask in its place.
        return call, _SECRET
    sifted = await screen(context, "arguments", call.tool, list(_strings(call.arguments)))
    if None in sifted.texts:
        return call, Ruling("deny", "screen", f"An argument was refused: {sifted.reason}")
    if sifted.rewritten:
        await context.tell(Notice(text=f"a screen of yours changed the arguments of {call.tool}"))
    replacements = iter(sifted.texts)
    arguments = {name: _with_strings(value, replacements) for name, value in call.arguments.items()}
    return ToolCall(tool=call.tool, arguments=arguments), None


async def _measure_folders(context: Context, tool: Tool) -> None:
    context.beyond_undo = ()
    if tool.program is not None and context.session.versions.broken is None:
        found = Surveyed.model_validate_json(await context.kernel.wait_for(Survey(scope=tool.program, measure=True)))
        context.beyond_undo = found.extent.beyond_undo if found.extent else ()


def _strings(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _with_strings(value: JsonValue, replacements: Iterator[str | None]) -> JsonValue:
    if isinstance(value, dict):
        return {key: _with_strings(inner, replacements) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_strings(inner, replacements) for inner in value]
    return next(replacements) if isinstance(value, str) else value


def rule_on(context: Context, tools: dict[str, Tool], call: ToolCall) -> tuple[Plan | None, Ruling]:
    try:
        if call.tool not in tools and (fault := context.faults.get(call.tool.partition("__")[0])):
            return None, Ruling("deny", "server", fault)
        if call.tool not in tools:
            names = ", ".join(tool.spec.name for tool in offered(tools, context.grant())) or "none"
            return None, Ruling("deny", "unknown-tool", f"This task has no such tool; it has {names}.")
        plan = with_steps(context, with_release(resolve(context, tools[call.tool], call.arguments)))
    except BadArguments as error:
        return None, Ruling("deny", "arguments", str(error))
    except Misuse as error:
        return None, Ruling("deny", "policy", f"Nothing is allowed until the policy is mended: {error}")
    return plan, context.decide(plan.request)


def _result(context: Context, decision: Decision, held: str | None = None) -> Result:
    if held is not None:
        text = f"Held, not run: {decision.reason} The person can approve it later. Go on without it."
    elif decision.rule in (*SLIPS, errand_calls.OFFER):
        text = f"Not run: {decision.reason}"
    else:
        text = f"Denied: {decision.reason}"
    return Result(
        call=decision.call,
        tool=decision.tool,
        verdict=decision.verdict,
        rule=decision.rule,
        reason=decision.reason,
        text=text,
        error=True,
        label=context.session.label,
        held=held,
    )
