"""`delegate`: a child session with a narrower grant, a shorter life and its parent's label.

The child's task is the model's text, so it vouches for nothing. The child spends its parent's budgets,
and its answer joins the parent's label. An answer that fits a small type cannot carry instructions, so
it leaves the parent's trust as it was.
"""

import datetime
import re
from dataclasses import replace
from typing import Annotated, Literal

import trio
from pydantic import Field, ValidationError

from lockgate.capabilities import commands
from lockgate.capabilities.labels import Label
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.values import Value, first_fault
from lockgate.kernel.calls.labelling import Performed
from lockgate.kernel.calls.resolve import Plan
from lockgate.kernel.clock import Deadline
from lockgate.kernel.context import Context
from lockgate.kernel.errors import Misuse
from lockgate.kernel.gate.apply import Rejoined
from lockgate.kernel.granting import canonical_grant
from lockgate.kernel.runs.run import perform_run
from lockgate.kernel.sessions import Record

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
    nothing = Label(level=context.policy.levels.lowest)
    try:
        arguments = _Arguments.model_validate({key: one for key, one in plan.arguments.items() if one is not None})
        record = _child_record(context, arguments)
    except ValidationError as error:
        return Performed(Failed(reason=first_fault(error)), nothing)
    except Misuse as error:
        return Performed(Failed(reason=str(error)[:1_000]), nothing)
    answer, label = await _run_child(context, record, arguments)
    if arguments.answer == "text":
        report = Returned(items=(Item(text=answer),)) if answer else Failed(reason="it gave no answer")
        return Performed(report, label, read_own_writing=True)
    sources = tuple(source for source in label.sources if source.caused != "trust")
    label = label.model_copy(update={"trusted": True, "sources": sources})
    if (value := _typed(answer or "", arguments)) is None:
        return Performed(Failed(reason=f"it gave no answer that is a {arguments.answer}"), label)
    return Performed(Returned(items=(Item(text=value),)), label, read_own_writing=True)


def _child_record(context: Context, arguments: _Arguments) -> Record:
    parent, grant = context.session.record, context.grant()
    if len(parent.narrowed) >= grant.policy.document.limits.delegation_depth:
        raise Misuse("this session may not delegate further")
    if arguments.answer == "choice" and not arguments.choices:
        raise Misuse("choices: list the answers that it may give")
    grants = []
    for text in arguments.grants:
        # One message for every fault, or it would tell what exists outside the grant.
        beyond = Misuse(f"{text[:200]!r} is not a grant within this task's own, such as read:PATH or web:HOST")
        try:
            grants.append(canonical_grant(text, grant.table, parent.folder))
        except Misuse:
            raise beyond from None
        if not grant.includes(grants[-1]):
            raise beyond
    seconds = min(arguments.seconds, parent.expires.left()) if parent.expires else arguments.seconds
    child = {"narrowed": (*parent.narrowed, tuple(grants)), "expires": Deadline.after(seconds), "task": ""}
    return parent.model_copy(update=child | {"parent": context.session.id, "audience": None})


async def _run_child(context: Context, record: Record, arguments: _Arguments) -> tuple[str | None, Label]:
    form = _FORMS[arguments.answer] + ("; ".join(arguments.choices) if arguments.answer == "choice" else "")
    task = f"{arguments.task}\n\nYour whole answer must be {form}" if form else arguments.task
    sessions, answer = context.kernel.sessions, None
    with sessions.use(sessions.create(record)) as session:
        session.write("session", {"actor": record.actor, "parent": record.parent, "policy": context.policy.digest})
        child = replace(context, session=session, delegated=True)
        try:
            with trio.move_on_after(arguments.seconds):
                answer = (await perform_run(child, commands.Run(session=session.id, task=task))).answer
        finally:
            await context.kernel.servers.stop(session.id)
            with context.session.change():
                context.apply(Rejoined(session.record.history))
        return answer, session.label


def _typed(answer: str, arguments: _Arguments) -> str | None:
    """The kernel's own spelling of the value, so that none of the child's text comes with it."""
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
