"""A run: the agent loop in a worker, from the person's message to the release of its answer."""

import datetime
import functools
import re

import trio

from lockgate.capabilities import commands
from lockgate.capabilities.blobs import BlobRequest
from lockgate.capabilities.credentials import MASK
from lockgate.capabilities.events import Notice, Outcome, Rose, Status, Text
from lockgate.capabilities.orders import Converse
from lockgate.capabilities.replies import Done, Results, ToolResult
from lockgate.capabilities.requests import MAX_RESULT, Answered, CallTools, Failed, Say
from lockgate.capabilities.values import Value
from lockgate.kernel import monitor, parts
from lockgate.kernel.brokers.models import ModelJob, prepare_route
from lockgate.kernel.calls.catalog import offered, tools_of
from lockgate.kernel.calls.judge_case import Reading
from lockgate.kernel.calls.perform import call_tools
from lockgate.kernel.calls.screening import screen
from lockgate.kernel.context import Context, nameless
from lockgate.kernel.conversation import converse
from lockgate.kernel.errors import Failure, Misuse, Refuse
from lockgate.kernel.gate.apply import Received, Said, TurnEnded
from lockgate.kernel.gate.reasons import no_route
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.runs.names import named_contacts
from lockgate.kernel.runs.release import LiveText, Withheld, release
from lockgate.kernel.sessions import new_id
from lockgate.kernel.store.access import BlobAccess
from lockgate.kernel.supervisor import Recipe

MAX_RESULTS = 2 * MAX_RESULT
"""Characters in the results of one batch of calls, which must fit in one frame."""


class Run(ModelJob):
    """Answers the agent's own requests."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._live = LiveText(context)
        blobs, secrets = context.session.store.blobs, context.kernel.secrets
        self._transcript = BlobAccess(blobs, secrets, context.session.id, append=("transcript",))

    async def call_tools(self, request: CallTools) -> Results:
        await self.show("", last=True)
        results, room = [], MAX_RESULTS
        for result in await call_tools(self.context, request.calls):
            fits = len(result.text) <= max(room, 1_000)
            room -= len(result.text) if fits else 0
            text = result.text if fits else "It ran, but this turn's results are too long together to show it."
            results.append(ToolResult(text=text, error=result.error or not fits))
        return Results(results=tuple(results))

    async def use_blobs(self, request: BlobRequest) -> Value:
        return await self._transcript.answer(self, request)

    async def say(self, request: Say) -> Done:
        await self.show("" if request.notice else request.text, last=request.notice)
        if request.notice:
            await self.context.tell(Notice(text=self.context.kernel.secrets.strike(request.text)[:1_000]))
        return Done()

    async def show(self, text: str, *, last: bool) -> None:
        if ready := self._live.feed(text, last=last):
            await self.context.front.emit(Text(text=ready))


async def perform_run(context: Context, command: commands.Run) -> Outcome:
    """The outcome is recorded, and sent to the front end, even if the run is cancelled."""
    session, id = context.session, new_id()
    order, said = await _prepare(context, command)
    job = Run(context)
    ending: tuple[Status, str | None, str | None] = ("interrupted", None, "The run was interrupted.")
    rose = _begin(context, id, order, said, command)
    session.running = True
    try:
        if rose:
            await context.tell(rose)
        report = await _converse(job, order)
        await job.show("", last=True)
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
        session.running = False
        await job.close_all()
        outcome = _end(context, id, *ending)
        if not context.delegated:
            await context.front.emit_last(outcome)
    return outcome


async def _prepare(context: Context, command: commands.Run) -> tuple[Converse, Said | None]:
    """Find out all that can be found out before the session is changed."""
    session, grant = context.session, context.grant()
    if not command.task.strip() and not session.store.blobs.list("transcript", session.id):
        raise Misuse("there is no task, and nothing to carry on")
    if (route := grant.policy.route_for(session.label.level)) is None:
        raise Misuse(no_route(session.label))
    if command.attachment and grant.policy.route_for(grant.policy.usual) is None:
        raise Misuse(f"attached input is {grant.policy.usual}, and no model route is cleared for that")
    context.kernel.supervisor.template(route.api, grant.policy.table.sandbox)
    try:
        await prepare_route(context.kernel.http, route, grant.policy.folder)
    except Refuse as error:
        raise Failure(str(error)) from None
    await parts.discover_servers(context, set(grant.uses))
    tools = offered(await tools_of(context.kernel, grant), grant)
    task, attachment = await _screened(context, command.task.strip()), await _screened(context, command.attachment)
    typed = "" if context.delegated else _as_typed(task, command.task)
    said = Said(typed, await named_contacts(context, typed)) if typed else None
    if rose := context.receive(*parts.descriptions_in(context, tools)):
        await context.tell(rose)
    context.kernel.http.warm()
    if session.running:
        raise Misuse(f"session {session.id} is already running")
    specs = tuple(tool.spec for tool in tools)
    return Converse(task=task, attachment=attachment or None, briefing=_briefing(grant), tools=specs), said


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
    if sifted.texts[0] != text:
        await context.tell(Notice(text="part of the input was masked before a model saw it"))
    return sifted.texts[0]


def _begin(context: Context, id: str, order: Converse, said: Said | None, command: commands.Run) -> Rose | None:
    session, policy = context.session, context.policy
    with session.change():
        session.write("run", {"call": id, "policy": policy.digest}, {"task": order.task[:2_000]})
        session.begin(id)
        session.set_status("running")
        session.update(task=session.record.task or order.task[:200])
        if said is not None:
            context.apply(said)
        if order.attachment is None:
            return None
        label = policy.label("the attached input", None, level=policy.usual)
        context.note_reading(Reading("attachment", label, order.attachment, order.attachment == command.attachment))
        return context.receive(Received("the attached input", label))


async def _converse(job: Run, order: Converse) -> Answered | Failed:
    context, document = job.context, job.context.policy.document
    timer = trio.CancelScope() if context.delegated else context.front.timer
    timer.relative_deadline = document.limits.seconds
    with timer:
        async with context.kernel.supervisor.worker(Recipe.agent(context.policy.table, job.route().api)) as worker:
            return await converse(worker, order, Answered, functools.partial(monitor.answer, monitor.AGENT, job))
    return Failed(reason=f"the run has used its {document.limits.seconds} s; resume it, or raise `seconds` in [limits]")


def _end(context: Context, id: str, status: Status, answer: str | None, reason: str | None) -> Outcome:
    session, usage = context.session, context.spending.usage
    reason, hidden = reason and context.kernel.secrets.strike(reason), context.withholds()
    with session.change():
        # A run that can be carried on keeps its turn, and with it what the person typed.
        if status not in ("interrupted", "failed") and not context.delegated:
            context.apply(TurnEnded())
        session.set_status(status)
        session.finish(id, status, {"tokens": usage.input_tokens + usage.output_tokens}, reason)
        session.store.ledger.checkpoint()
    return Outcome(
        session=session.id,
        status=status,
        label=nameless(session.label) if hidden else session.label,
        answer=answer,
        reason="The run failed; `lockgate ledger show` says why." if hidden and status == "failed" else reason,
        held=tuple(context.held),
        stopped=tuple(context.stopped),
        usage=usage,
        set_aside=tuple(context.set_aside),
    )


def _briefing(grant: Grant) -> str:
    today, inner = datetime.datetime.now().astimezone(), grant.layers[-1]
    lines = [f"Today is {today:%A, %Y-%m-%d} (UTC{today:%z}).", f"The working folder is {grant.folder}."]
    lines += [f"You may {'read and write' if root.write else 'read'} {root.path}." for root in inner.roots]
    if inner.hosts:
        lines.append(f"You may fetch from these hosts: {', '.join(map(str, inner.hosts))}.")
    if inner.uses:
        lines.append(f"You may use: {', '.join(inner.uses)}.")
    if addresses := grant.policy.document.own_addresses:
        lines.append(f"The person's own addresses: {', '.join(addresses)}.")
    return "\n".join(lines)
