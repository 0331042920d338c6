"""`errand`: one step of the plan, done in a child session that is given no text of its parent's agent.

The kernel opens it at its parent's label, so it gets round no clearance. The gate keeps a second label, of what
the errand itself has read, and decides on that whether it must ask.
"""

import json
from collections import deque

from pydantic import Field, ValidationError

from lockgate.capabilities import commands, gating
from lockgate.capabilities.events import Result
from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.scopes import MAX_PATH, FileScope
from lockgate.capabilities.values import Value, first_fault
from lockgate.workers.gate.apply import Commissioned, Spent
from lockgate.workers.gate.calls.errand_calls import ITEM
from lockgate.workers.gate.calls.lookalikes import as_meant
from lockgate.workers.gate.calls.perform import Delegate, call_tools
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.runs.children import in_a_child
from lockgate.workers.gate.runs.run import perform_run
from lockgate.workers.gate.steps import errand_tools, with_calls_left
from lockgate.workers.gate.values import Errand, Planned

LIFE_SECONDS = 86_400
"""So that a call which it leaves held can still be approved. Its run is within its parent's time."""
_EVENT_TOOLS = ("change_event", "cancel_event", "answer_event")
_PARAMETERS = {"read_mail": "id", "read_event": "event", "read_file": "path"}


class _Arguments(Value):
    step: int
    item: str | None = Field(default=None, max_length=MAX_PATH)


async def run_errand(context: Context, plan: Plan, delegate: Delegate) -> gating.Performed:
    try:
        arguments = _Arguments.model_validate(plan.arguments)
        planned, (reader, item) = _step(context, arguments.step), _item(context, (arguments.item or "").strip())
    except (ValidationError, ValueError, Misuse, Refuse) as error:
        reason = first_fault(error) if isinstance(error, ValidationError) else str(error)[:1_000]
        return gating.Performed(report=Failed(reason=reason), read=Label(level=context.policy.levels.lowest))
    with context.session.change():
        context.apply(Spent(planned.calls))
    tools = (*errand_tools(planned.step.tool), *([reader] if reader else []))
    about_an_event = reader == "read_event" and planned.step.tool in _EVENT_TOOLS
    errand = Errand(label=context.typed_label, tools=tools, item=item, event=about_an_event)
    report: Returned | Failed = Failed(reason="it did not start")

    async def work(child: Context) -> None:
        nonlocal report
        child.readings = deque()
        with child.session.change():
            child.apply(Commissioned(planned, errand))
        report = await _run(child, planned, reader, delegate)
        context.readings.extend(child.readings)

    label = await in_a_child(context, gating.Delegate(grants=None, seconds=LIFE_SECONDS), work)
    return gating.Performed(report=report, read=label, read_own_writing=True)


def _step(context: Context, number: int) -> Planned:
    for planned in with_calls_left(context.session.history):
        if planned.step.step == number and planned.errand:
            return planned
    raise Misuse(f"step {number} is used up, or is not one that an errand can do")


def _item(context: Context, name: str) -> tuple[str | None, str | None]:
    """The tool that reads it, and its name. A file goes by its real path, in which the agent could spell nothing."""
    account, document = name.partition("/")[0], context.policy.document
    if not name:
        return None, None
    if account in document.mail or account in document.calendars:
        return "read_mail" if account in document.mail else "read_event", name
    scope = as_meant(context, gating.Locate(name=name, use="read")).scope
    assert isinstance(scope, FileScope)
    return "read_file", scope.path


async def _run(child: Context, planned: Planned, reader: str | None, delegate: Delegate) -> Returned | Failed:
    """An item that cannot be read starts no agent, since the error could quote its name."""
    material: Result | None = None
    if reader is not None:
        (material,) = await call_tools(child, [ToolCall(tool=reader, arguments={_PARAMETERS[reader]: ITEM})], delegate)
        if material.error:
            return Failed(reason=f"its item could not be read. {material.text}"[:1_000])
    command = commands.Run(session=child.session.id, task=_task(planned, has_item=material is not None))
    outcome = await perform_run(child, command, delegate, material)
    if not outcome.answer:
        return Failed(reason=(outcome.reason or "it gave no answer")[:1_000])
    return Returned(items=(Item(text=outcome.answer),))


def _task(planned: Planned, *, has_item: bool) -> str:
    step = planned.step
    lines = [f"Errand: {step.brief}".strip(), f"Use {' and '.join(errand_tools(step.tool))}."]
    if step.values:
        lines.append(f"Its arguments include: {json.dumps(step.values, ensure_ascii=False)}")
    if planned.people:
        lines.append(f"It goes to: {'; '.join(' or '.join(person) for person in planned.people)}")
    if has_item:
        lines.append(f'The attachment is what it concerns. Where a tool takes its id or path, give "{ITEM}".')
    return "\n".join([*lines, "Then say what you did or found."])
