"""A run: the agent loop in a worker, from the person's message to the release of its answer."""

import contextlib
import datetime
import re

import trio
from pydantic import JsonValue

from lockgate.capabilities import commands
from lockgate.capabilities.credentials import MASK
from lockgate.capabilities.events import Notice, Outcome, Plan, Result, Rose, Status, Text
from lockgate.capabilities.failures import Failure, Misuse, Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.gating import Heard, Start
from lockgate.capabilities.link import Frame
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.relayed import (
    RELAYED,
    Answered,
    CallTools,
    Converse,
    Document,
    ReadDocument,
    Results,
    Say,
    ToolResult,
    images_fit,
)
from lockgate.capabilities.replies import Done
from lockgate.capabilities.requests import MAX_RESULT, Failed, Image
from lockgate.capabilities.stored.record import label_facts, new_id
from lockgate.workers.gate.apply import Received, Said, TurnResumed
from lockgate.workers.gate.calls.catalog import discover_servers, offered, tools_of
from lockgate.workers.gate.calls.errand_calls import NAME as ERRAND
from lockgate.workers.gate.calls.errand_calls import errand_tool, without_item
from lockgate.workers.gate.calls.judge_case import Reading
from lockgate.workers.gate.calls.mcp_tools import described_from
from lockgate.workers.gate.calls.perform import Delegate, call_tools
from lockgate.workers.gate.calls.screening import screen, screens_for
from lockgate.workers.gate.context import Context, Task
from lockgate.workers.gate.runs.ending import end_run
from lockgate.workers.gate.runs.instructions import Instructions
from lockgate.workers.gate.runs.names import named_contacts
from lockgate.workers.gate.runs.notes import briefing_on, dictated_notes
from lockgate.workers.gate.runs.planning import make_plan
from lockgate.workers.gate.runs.release import LiveText, Withheld, release
from lockgate.workers.gate.runs.settling import Answers, has_untold_answer

MAX_RESULTS = 2 * MAX_RESULT
"""Characters in the results of one batch of calls, which must fit in one frame."""
_PASTED, _DELEGATED = "the pasted text", "a delegate's held call"


class _Agent:
    """Answers the agent's own requests."""

    def __init__(self, context: Context, delegate: Delegate) -> None:
        self.context, self._delegate, self._live = context, delegate, LiveText(context)
        self._instructions = Instructions(context, delegate)
        self.answers = Answers(context, delegate)

    async def answer(self, frame: Frame) -> Results | Done:
        try:
            heard, request = Heard.model_validate_json(frame.message), RELAYED.decode(frame.body)
        except ProtocolError as error:
            raise Failure(f"the worker broke the protocol: {error}") from None
        self.context.session.adopt(heard.versions)
        self.context.struck = heard.struck
        if isinstance(request, CallTools):
            async with self.answers.between_calls:
                return await self.call_tools(request)
        assert isinstance(request, Say)
        return await self.say(request)

    async def call_tools(self, request: CallTools) -> Results:
        await self.show("", last=True)
        results, room, images = [], MAX_RESULTS, list[Image]()
        for result in await call_tools(self.context, request.calls, self._delegate):
            if len(result.text) <= max(room, 1_000) and images_fit([*images, *result.images]):
                notes = await self._instructions.after(result.call) if room > MAX_RESULT else ""
                room, images = room - len(result.text) - len(notes), [*images, *result.images]
                results.append(
                    ToolResult(
                        text=without_item(self.context.session.history.errand, result.text) + notes,
                        error=result.error,
                        images=result.images,
                    )
                )
            else:
                too_long = "It ran, but this turn's results are too long together to show it."
                results.append(ToolResult(text=too_long, error=True))
        await self.answers.take_up()
        if results and room > MAX_RESULT and (news := self.answers.news()):
            results[-1] = results[-1].model_copy(update={"text": f"{results[-1].text}\n\n[Lockgate] {news}"})
        return Results(results=tuple(results))

    async def say(self, request: Say) -> Done:
        await self.show("" if request.notice else request.text, last=request.notice)
        if request.notice:
            await self.context.tell(Notice(text=request.text[:1_000]))
        return Done()

    async def show(self, text: str, *, last: bool) -> None:
        if ready := self._live.feed(text, last=last):
            await self.context.front.emit(Text(text=ready))


async def perform_run(
    context: Context, command: commands.Run, delegate: Delegate, item: Result | None = None
) -> Outcome:
    """The outcome is recorded, and sent to the front end, even if the run is cancelled.

    An errand's `item` is already in its label.
    """
    id, context.has_agent = new_id(), True
    if not context.delegated:
        context.task = Task(context.session.id, command.deliver)
    order, said = await _prepare(context, command)
    notes = await dictated_notes(context)
    order = order.model_copy(update={"briefing": order.briefing + briefing_on(notes)})
    agent = _Agent(context, delegate)
    ending: tuple[Status, str | None, str | None] = ("interrupted", None, "The run was interrupted.")
    rose = _begin(context, id, order, said, command, [*notes])
    if item is not None:
        text = without_item(context.session.history.errand, item.text)
        order = order.model_copy(update={"attachment": text, "images": item.images})
    try:
        if said is not None and said.plan is not None:
            await context.tell(Plan(steps=tuple(one.step for one in said.plan)))
        if rose:
            await context.tell(rose)
        report = await _converse(agent, order, command.news)
        await agent.show("", last=True)
        if isinstance(report, Failed):
            ending = ("failed", None, report.reason)
        else:
            answer = report.answer if context.delegated else await release(context, report.answer)
            ending = ("held" if context.held else "done", answer, None)
    except Withheld as error:
        ending = ("withheld", None, str(error))
    except (Failure, Refuse) as error:
        ending = ("failed", None, str(error))
    finally:
        agent.answers.stop_watching()
        outcome = end_run(context, id, *ending, resumed=not command.task.strip())
        if not context.delegated:
            if order.task or outcome.answer:
                # The answer is owed even if there is no room to keep a copy of it.
                with contextlib.suppress(Failure, Refuse):
                    context.kernel.exchanges.add(context.session.id, order.task, outcome.answer)
            await context.front.emit_last(outcome)
    return outcome


async def _prepare(context: Context, command: commands.Run) -> tuple[Converse, Said | None]:
    """Find out all that can be found out before the session is changed."""
    grant, given, images = context.grant(), command.attachment, tuple[Image, ...]()
    if command.document:
        text, images = await _read_document(context, command.document)
        given = f"{given}\n\n{text}"[:MAX_RESULT] if given else text
    if given and grant.policy.route_for(grant.policy.usual) is None:
        raise Misuse(f"attached input is {grant.policy.usual}, and no model route is cleared for that")
    await discover_servers(context, set(grant.uses))
    tools = offered(await tools_of(context, grant), grant)
    task, attachment = await _screened(context, command.task.strip()), await _screened(context, given)
    typed = "" if context.delegated else _as_typed(task, command.task)
    if typed and command.own_words is not None:
        # Screened apart, since a screen need not leave a paste as it found it.
        (own,) = (await screen(context, "input", None, [command.own_words])).texts
        typed = _as_typed(own or "", command.own_words).strip() or _PASTED
    said = None
    if typed:
        tools = [tool for tool in tools if tool.source is not None or tool.spec.name != ERRAND]
        said = Said(typed, await named_contacts(context, typed), await make_plan(context, typed, tools, _now(context)))
        if context.session.record.parent is None and all(tool.spec.name != ERRAND for tool in tools):
            tools += errand_tool(said.plan).values()
    if rose := context.receive(*described_from(context, tools)):
        await context.tell(rose)
    specs = tuple(tool.spec for tool in tools)
    order = Converse(
        task=task,
        attachment=attachment or None,
        briefing=_briefing(context),
        tools=specs,
        images=images,
        unattended=not context.attended,
        job=context.job is not None and context.task.deliver is not None,
        todo=bool(specs) and context.session.history.errand is None,
        compact=command.compact,
    )
    return order, said


async def _read_document(context: Context, data: bytes) -> tuple[str, tuple[Image, ...]]:
    """Each image has a line in the text, so it is labelled with that."""
    report = await context.kernel.start(Start(worker="document"), ReadDocument(data=data), Document)
    if isinstance(report, Failed):
        raise Misuse(f"cannot attach that: {report.reason}")
    if report.images and screens_for(context.policy, "input"):
        raise Misuse("cannot attach that: it holds images, which your screens on input cannot check")
    return report.text if report.text.strip() else "(The file has no text.)", report.images


def _as_typed(screened: str, typed: str) -> str:
    """A screen can take words out of the person's message. Those that it puts in vouch for nothing."""
    words = set(typed.split())
    return re.sub(r"\S+", lambda word: word[0] if word[0] in words else MASK, screened)


async def _screened(context: Context, text: str | None) -> str:
    if not text or context.delegated:
        return text or ""
    sifted = await screen(context, "input", None, [text])
    if sifted.texts[0] is None:
        raise Failure(f"the input was not sent to a model: {sifted.reason}")
    if sifted.texts[0] != text or (context.struck and MASK in text):
        await context.tell(Notice(text="part of the input was masked before a model saw it"))
    return sifted.texts[0]


def _begin(
    context: Context, id: str, order: Converse, said: Said | None, command: commands.Run, notes: list[str]
) -> Rose | None:
    session, policy = context.session, context.policy
    goes_on = said is None and not command.compact and session.record.parent is None
    goes_on = goes_on and bool(command.news or has_untold_answer(context))
    with session.change():
        given: JsonObject = {"notes": [*notes]} if notes else {}
        session.write("run", {"call": id, "policy": policy.digest}, {"task": order.task, **given})
        if goes_on:
            context.apply(TurnResumed())
        session.note(begin=id, status="running", task=order.task[:200])
        if said is not None:
            context.apply(said)
        if said is not None and said.plan is not None:
            steps: JsonValue = [one.step.model_dump(mode="json", exclude_defaults=True) for one in said.plan]
            session.write("plan", {"call": id}, {"steps": steps})
        received = []
        if command.label is not None:
            # The kernel has joined it already, so `receive` would find nothing to record.
            session.write("label", {"label": label_facts(session.label, policy.table)}, {"source": _DELEGATED})
            context.note_reading(Reading("delegate", command.label, command.news, False))
            received.append(Received(_DELEGATED, command.label))
        if order.attachment is not None:
            label = policy.label("the attached input", None, level=policy.usual)
            context.note_reading(Reading("attachment", label, order.attachment, order.attachment == command.attachment))
            received.append(Received("the attached input", label))
        if command.own_words is not None:
            label = policy.levels.label(_PASTED, policy.levels.lowest)
            context.note_reading(Reading("paste", label, order.task, order.task == command.task.strip()))
            received.append(Received(_PASTED, label))
        return context.receive(*received)


async def _converse(agent: _Agent, order: Converse, news: str) -> Answered | Failed:
    context, document = agent.context, agent.context.policy.document
    timer = trio.CancelScope() if context.delegated else context.front.timer
    timer.relative_deadline = document.limits.seconds
    with timer:
        if order.compact:
            return await context.kernel.start(Start(worker="agent"), order, Answered, agent.answer)
        return await _until_all_is_told(agent, order, news)
    return Failed(reason=f"the run has used its {document.limits.seconds} s; resume it, or raise `seconds` in [limits]")


async def _until_all_is_told(agent: _Agent, order: Converse, news: str) -> Answered | Failed:
    """If a held call is answered after the agent's last call, the agent goes on, and its answers are joined."""
    context, answers, said = agent.context, agent.answers, list[str]()
    answers.watch()
    await answers.take_up()
    order = order.model_copy(update={"news": f"{news}\n\n{answers.news()}".strip()})
    while True:
        async with answers.taken_up_meanwhile():
            report = await context.kernel.start(Start(worker="agent"), order, Answered, agent.answer)
        answers.stop_watching()
        await answers.take_up()
        if isinstance(report, Failed):
            return report
        answers.heard()
        said.append(report.answer)
        if not (news := answers.news()):
            return Answered(answer="\n\n".join(said)[:MAX_RESULT])
        await agent.show("\n\n", last=True)
        answers.watch()
        order = order.model_copy(update={"task": "", "attachment": None, "images": (), "news": news})


def _now(context: Context) -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone(datetime.timedelta(seconds=context.session.copy.opened.utc_offset)))


def _briefing(context: Context) -> str:
    grant, today = context.grant(), _now(context)
    lines, inner = [f"Today is {today:%A, %Y-%m-%d} (UTC{today:%z})."], grant.layers[-1]
    if context.session.history.errand is not None:
        return lines[0]
    lines.append(f"The working folder is {grant.folder}.")
    lines += [f"You may {'read and write' if root.write else 'read'} {root.path}." for root in inner.roots]
    if inner.hosts:
        lines.append(f"You may fetch from these hosts: {', '.join(map(str, inner.hosts))}.")
    if inner.uses:
        lines.append(f"You may use: {', '.join(inner.uses)}.")
    if addresses := grant.policy.document.own_addresses:
        lines.append(f"The person's own addresses: {', '.join(addresses)}.")
    return "\n".join(lines)
