"""`delegate`: a child session with a narrower grant, a shorter life and its parent's label.

The child's task is the model's text, so it vouches for nothing. The child spends its parent's budgets,
and its answer joins the parent's label. An answer that fits a small type cannot carry instructions, so
it leaves the parent's trust as it was.
"""

import datetime
import re
from typing import Annotated, Literal

import trio
from pydantic import Field, ValidationError

from lockgate.capabilities import commands
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import Delegate, Performed
from lockgate.capabilities.labels import Label
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.values import Value, first_fault
from lockgate.workers.gate.calls import errand_calls
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.runs.children import in_a_child
from lockgate.workers.gate.runs.errands import run_errand
from lockgate.workers.gate.runs.narrowing import child_grants
from lockgate.workers.gate.runs.run import perform_run

_FORMS = {
    "text": "",
    "boolean": "true or false",
    "number": "one number in digits, such as 1234.5",
    "date": "one date as YYYY-MM-DD",
    "choice": "exactly one of these: ",
}


class _Arguments(Value):
    task: Annotated[str, Field(min_length=1, max_length=50_000)]
    grants: Annotated[list[str], Field(max_length=64)]
    seconds: Annotated[int, Field(ge=1, le=86_400)] = 600
    answer: Literal["text", "boolean", "number", "date", "choice"] = "text"
    choices: Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=64)] = Field(default_factory=list)


async def delegate(context: Context, plan: Plan) -> Performed:
    """Performs either of the tools that start a session."""
    if plan.request.tool == errand_calls.NAME:
        return await run_errand(context, plan, delegate)
    nothing = Label(level=context.policy.levels.lowest)
    try:
        arguments = _Arguments.model_validate({key: one for key, one in plan.arguments.items() if one is not None})
        if arguments.answer == "choice" and not arguments.choices:
            raise Misuse("choices: list the answers that it may give")
        answer, label = await _run_child(context, arguments)
    except ValidationError as error:
        return Performed(report=Failed(reason=first_fault(error)), read=nothing)
    except Misuse as error:
        return Performed(report=Failed(reason=str(error)[:1_000]), read=nothing)
    if arguments.answer == "text":
        report = Returned(items=(Item(text=answer),)) if answer else Failed(reason="it gave no answer")
        return Performed(report=report, read=label, read_own_writing=True)
    sources = tuple(source for source in label.sources if source.caused != "trust")
    label = label.model_copy(update={"trusted": True, "sources": sources})
    if (value := _typed(answer or "", arguments)) is None:
        return Performed(report=Failed(reason=f"it gave no answer that is a {arguments.answer}"), read=label)
    return Performed(report=Returned(items=(Item(text=value),)), read=label, read_own_writing=True)


async def _run_child(context: Context, arguments: _Arguments) -> tuple[str | None, Label]:
    """The kernel opens the child's session."""
    grants = child_grants(arguments.grants, context.grant(), context.kernel.ask)
    form = _FORMS[arguments.answer] + ("; ".join(arguments.choices) if arguments.answer == "choice" else "")
    task = f"{arguments.task}\n\nYour whole answer must be {form}" if form else arguments.task
    answer: str | None = None

    async def work(child: Context) -> None:
        nonlocal answer
        with trio.move_on_after(arguments.seconds):
            answer = (await perform_run(child, commands.Run(session=child.session.id, task=task), delegate)).answer

    label = await in_a_child(context, Delegate(grants=grants, seconds=arguments.seconds), work)
    return answer, label


def _typed(answer: str, arguments: _Arguments) -> str | None:
    """The gate's own spelling of the value, so that none of the child's text comes with it."""
    text = answer.strip().strip("*`\"'").removesuffix(".").lower()
    match arguments.answer:
        case "boolean":
            return {"true": "true", "yes": "true", "false": "false", "no": "false"}.get(text)
        case "number":
            return text if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,6})?", text) else None
        case "date":
            try:
                return datetime.date.fromisoformat(text).isoformat()
            except ValueError:
                return None
    return next((choice for choice in arguments.choices if choice.strip().removesuffix(".").lower() == text), None)
