"""Puts a question to the judge, a worker of its own on a cleared route. Whatever goes wrong is not a yes."""

from typing import Literal

from pydantic import JsonValue

from lockgate.capabilities.events import Notice
from lockgate.capabilities.gating import Start
from lockgate.capabilities.relayed import Judge, Judged
from lockgate.capabilities.requests import Failed
from lockgate.workers.gate.apply import Approved, Declined
from lockgate.workers.gate.calls.catalog import Tool
from lockgate.workers.gate.calls.judge_case import case_for
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.calls.sources import needs_classifying
from lockgate.workers.gate.context import Context


async def judge_call(context: Context, id: str, plan: Plan) -> bool:
    """Whether the judge lets a call through. The gate then decides that call again."""
    state = context.state(plan.request)
    case = case_for(state, plan.request, plan.free_texts, list(context.readings), context.policy.topics())
    report = await ask_judge(context, "call", case)
    yes = isinstance(report, Judged) and report.yes
    with context.session.change():
        reason = report.reason if isinstance(report, Failed) else None
        context.session.write("judge", {"call": id, "allowed": yes}, {"case": case, "reason": reason})
        context.apply(Approved.of(plan.request, "judge") if yes else Declined(plan.request.digest, "judge"))
    if reason is not None:
        await context.tell(Notice(text=f"the judge gave no answer: {reason}"))
    return yes


async def classify(context: Context, tool: Tool) -> None:
    """Once for each definition. A gate that fails to leaves the tool private, and does not try again."""
    tried, definition = context.session.memory.tried_to_classify, tool.definition
    if not needs_classifying(context, tool) or definition in tried:
        return
    tried.add(definition)
    spec = tool.spec
    case: dict[str, JsonValue] = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    if isinstance(report := await ask_judge(context, "source", case), Judged):
        context.session.write("classified", {"tool": spec.name, "definition": definition, "public": report.yes})
        context.kernel.classifications.put(definition, spec.name, public=report.yes)
        context.session.refresh()


async def ask_judge(
    context: Context, question: Literal["call", "source"], case: dict[str, JsonValue]
) -> Judged | Failed:
    seconds, order = context.policy.document.judge.seconds, Judge(question=question, case=case)
    return await context.kernel.start_within(seconds, Start(worker="judge"), order, Judged)
