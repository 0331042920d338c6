"""Puts a question to the judge, a worker of its own on a cleared route. Whatever goes wrong is not a yes."""

import functools
from typing import Literal

import trio
from pydantic import JsonValue

from lockgate.capabilities.events import Notice
from lockgate.capabilities.orders import Judge
from lockgate.capabilities.policy import Route
from lockgate.capabilities.requests import Failed, Judged
from lockgate.kernel import monitor
from lockgate.kernel.brokers import models
from lockgate.kernel.calls.catalog import Tool
from lockgate.kernel.calls.judge_case import case_for
from lockgate.kernel.calls.resolve import Plan
from lockgate.kernel.calls.sources import needs_classifying
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.errors import Failure, Refuse
from lockgate.kernel.gate.apply import Approved, Declined
from lockgate.kernel.supervisor import Recipe


class _JudgeJob(models.ModelJob):
    def route(self) -> Route:
        policy, level = self.context.grant().policy, self.context.session.label.level
        named = next((route for route in policy.routes if route.name == policy.document.judge.route), None)
        if named is None:
            return super().route()
        if policy.levels.above(level, named.clearance):
            raise Refuse("denied", f"its route, {named.name}, is not cleared for {level}")
        return named

    async def before_turn(self, route: Route) -> None:
        """The judge's turns are not the agent's, and are not shown."""


async def judge_call(context: Context, id: str, plan: Plan) -> bool:
    """Whether the judge lets a call through. The gate then decides that call again."""
    state = context.state(plan.request)
    case = case_for(state, plan.request, plan.free_texts, list(context.readings), context.policy.topics())
    report = await ask_judge(context, "call", case)
    yes = isinstance(report, Judged) and report.yes
    with context.session.change():
        reason = context.kernel.secrets.strike(report.reason) if isinstance(report, Failed) else None
        context.session.write("judge", {"call": id, "allowed": yes}, {"case": case, "reason": reason})
        context.apply(Approved.of(plan.request, "judge") if yes else Declined(plan.request.digest, "judge"))
    if reason is not None:
        await context.tell(Notice(text=f"the judge gave no answer: {reason}"))
    return yes


async def classify(context: Context, tool: Tool) -> None:
    """Once for each definition. A kernel that fails to leaves the tool private, and does not try again."""
    kernel, definition = context.kernel, tool.definition
    if not needs_classifying(context, tool) or definition in kernel.tried_to_classify:
        return
    kernel.tried_to_classify.add(definition)
    spec = tool.spec
    case: dict[str, JsonValue] = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    if isinstance(report := await ask_judge(context, "source", case), Judged):
        with context.session.change():
            kernel.store.classifications.put(definition, spec.name, public=report.yes)
            context.session.write("classified", {"tool": spec.name, "definition": definition, "public": report.yes})


async def ask_judge(
    context: Context, question: Literal["call", "source"], case: dict[str, JsonValue]
) -> Judged | Failed:
    job, document = _JudgeJob(context), context.policy.document
    try:
        route = job.route()
        await models.prepare_route(context.kernel.http, route, context.policy.folder)
        async with context.kernel.supervisor.worker(Recipe.agent(context.policy.table, route.api)) as worker:
            with trio.move_on_after(document.judge.seconds):
                answer = functools.partial(monitor.answer, monitor.MODEL, job)
                return await converse(worker, Judge(question=question, case=case), Judged, answer)
        return Failed(reason=f"it took longer than {document.judge.seconds} s")
    except (Failure, Refuse) as error:
        return Failed(reason=str(error)[:1_000])
    finally:
        await job.close_all()
