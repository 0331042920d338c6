"""Says why a past call got its verdict, or what a proposed one would get, from the code that decides."""

from collections.abc import Iterator

from lockgate.capabilities import commands
from lockgate.capabilities.events import Explanation
from lockgate.capabilities.gating import Replay
from lockgate.capabilities.relayed import ToolCall
from lockgate.workers.gate.apply import Said
from lockgate.workers.gate.calls.admission import rule_on
from lockgate.workers.gate.calls.catalog import tools_of
from lockgate.workers.gate.calls.recording import decision_of
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.decide import Case, case_of
from lockgate.workers.gate.runs.names import named_contacts
from lockgate.workers.gate.values import History, Ruling


async def decide_again(context: Context, command: Replay) -> Explanation:
    """A recorded call, in the state that it had, less the person's approval. The judge's answer stands."""
    session, side, comparison = context.session, command.side, context.session.memory.comparison
    history = History.model_validate_json(str(command.detail["history"]))
    spent = history.approved is not None and history.approved[1] == "person"
    session.copy.history = history.model_copy(update={"approved": None, "shown": ()}) if spent else history
    call = ToolCall.model_validate({key: command.detail[key] for key in ("tool", "arguments")})
    if side is not None:
        comparison.levels[side] = context.policy.levels
        label = comparison.label(side, session.id, session.record.parent, session.label)
        session.copy.history = session.history.model_copy(update={"label": label})
    plan, ruling = rule_on(context, await tools_of(context, context.grant()), call)
    if side is not None and "handles" in command.detail:
        comparison.read(side, session.id, plan.request.yields if plan and not plan.request.outside else None)
    return _explanation(context, call, plan, ruling)


async def explain_proposed(context: Context, command: commands.ExplainProposed) -> None:
    """On a copy of a session, or on one that is never stored. Nothing is run or recorded."""
    if command.typed:
        context.apply(Said(command.typed, await named_contacts(context, command.typed)))
    plan, ruling = rule_on(context, await tools_of(context, context.grant()), command.call)
    await context.front.emit(_explanation(context, command.call, plan, ruling))


def _explanation(context: Context, call: ToolCall, plan: Plan | None, ruling: Ruling) -> Explanation:
    case = None if plan is None else case_of(context.state(plan.request), plan.request)
    return Explanation(
        session=context.session.id or None,
        decision=decision_of("", call.tool, plan.target if plan else "", ruling),
        policy=context.policy.digest,
        mode=context.policy.document.mode,
        label=case.label if case else context.session.label,
        destinations=tuple(_destinations(case)) if case else (),
        for_judge=ruling.for_judge and context.has_judge,
    )


def _destinations(case: Case) -> Iterator[str]:
    for one in case.request.destinations:
        facts = {
            "yours": case.owned(one),
            "named in a grant or the policy": one.named,
            "typed by you": case.typed(one),
            "a reader of all that is private": case.reads_all(one),
            "covered by a standing answer": case.settled(one),
            "an author of something read": one.kind == "person" and case.label.written_by(one.party),
            "vouched for": case.vouched(one),
            "not vouched for": not case.vouched(one),
        }
        true = ", ".join(fact for fact, holds in facts.items() if holds)
        yield f"{one.exact or one.shown}: cleared for {one.clearance}; {true}"
