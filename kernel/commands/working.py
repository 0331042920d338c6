"""The commands that put a session to work: a run, one call, the tools on offer, and the answer to a held call."""

import contextlib

from lockgate.capabilities import commands
from lockgate.capabilities.events import Judgement, Offer
from lockgate.capabilities.requests import Failed, ToolCall
from lockgate.kernel import parts
from lockgate.kernel.calls import approvals, judging
from lockgate.kernel.calls.catalog import offered, tools_of
from lockgate.kernel.calls.perform import call_tools
from lockgate.kernel.calls.remote_loads import approved_by
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.runs.run import perform_run
from lockgate.kernel.sessions import Busy


async def run(kernel: Kernel, front: Front, command: commands.Run) -> None:
    with kernel.sessions.use(command.session) as session:
        if session.record.gateway:
            raise Misuse(f"session {session.id} belongs to a gateway's client, and has no conversation to carry on")
        context = Context(kernel, session, front, command.attended, audience=session.record.audience)
        await perform_run(context, command)


async def call(kernel: Kernel, front: Front, command: commands.Call) -> None:
    with kernel.sessions.use(command.session) as session:
        await call_tools(Context(kernel, session, front, command.attended), [command.call])


async def list_tools(kernel: Kernel, front: Front, command: commands.ListTools) -> None:
    with kernel.sessions.use(command.session) as session:
        context = Context(kernel, session, front, attended=False)
        await parts.discover_servers(context, set((grant := context.grant()).uses))
        tools = offered(await tools_of(kernel, grant), grant)
        context.receive(*parts.descriptions_in(context, tools))
    for tool in tools:
        await front.emit(Offer(plugin=tool.plugin, spec=tool.spec))


async def answer(kernel: Kernel, front: Front, command: commands.Answer) -> None:
    name = command.id.strip().lower()
    found = [(id, session) for id, session in kernel.store.held.all() if id.startswith(name)]
    if len(found) != 1 or not name:
        problem = "more than one held call starts with" if found else "no call is held under"
        raise Misuse(f"{problem} {name!r}; `lockgate approvals` lists them")
    ((id, session_id),) = found
    # If its session is free, whoever was waiting on the call has died, and opening the session says so.
    with contextlib.suppress(Busy), kernel.sessions.use(session_id):
        pass
    held = kernel.store.held.get(id)
    if held is None:
        raise Misuse(f"the call {id} has already been answered")
    answer = command.model_copy(update={"id": id})
    approvals.check_choice(held.ask, answer)
    if kernel.store.held.pass_on(answer):
        return
    with kernel.sessions.use(session_id) as session:
        context = Context(kernel, session, front, attended=False)
        if answer.choice != "no":
            # Whatever would stop it for a passing reason does so before the call is used up.
            await tools_of(kernel, context.grant())
            if context.lapsed():
                raise Misuse(f"that task's time has run out; first give it more: --resume {session_id} --for 10m")
        if approvals.accept(context, held, answer):
            await call_tools(
                context, [ToolCall(tool=held.ask.tool, arguments=held.ask.arguments)], approved_by(held.ask)
            )


async def ask_judge(kernel: Kernel, front: Front, command: commands.AskJudge) -> None:
    with kernel.sessions.use(command.session) as session:
        report = await judging.ask_judge(Context(kernel, session, front, attended=False), "call", command.case)
    if isinstance(report, Failed):
        raise Failure(f"the judge gave no answer: {report.reason}")
    await front.emit(Judgement(allowed=report.yes))
