"""The commands that put a session to work: a run, one call, the tools on offer, and the answer to a held call."""

from lockgate.capabilities import commands
from lockgate.capabilities.events import Judgement, Offer
from lockgate.capabilities.failures import Failure
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.stored.record import new_id
from lockgate.workers.gate.calls import judging
from lockgate.workers.gate.calls.catalog import Tool, discover_servers, offered, tools_of
from lockgate.workers.gate.calls.mcp_tools import described_from
from lockgate.workers.gate.calls.perform import call_tools
from lockgate.workers.gate.context import Context, Task
from lockgate.workers.gate.runs.delegation import delegate
from lockgate.workers.gate.runs.ending import end_run
from lockgate.workers.gate.runs.run import perform_run
from lockgate.workers.gate.runs.settling import has_untold_answer, settle
from lockgate.workers.gate.settled import UNDO_PREFIX, Settled


async def run(context: Context, command: commands.Run) -> None:
    context.attended, context.audience = command.attended, context.session.record.audience
    if command.news or not command.only_for_news or has_untold_answer(context):
        await perform_run(context, command, delegate)


async def give_up(context: Context, command: commands.GiveUp) -> None:
    id, session = new_id(), context.session
    context.task, context.audience = Task(session.id, command.deliver), session.record.audience
    with session.change():
        session.write("run", {"call": id, "policy": context.policy.digest}, {"task": command.task[:2_000]})
        session.note(begin=id, status="running", task=command.task[:200])
    await context.front.emit(end_run(context, id, "failed", None, command.reason, resumed=not command.task))


async def note_undo(context: Context, command: commands.NoteUndo) -> None:
    """It names no path, since a delegate may have chosen one under a label that this session does not have."""
    what = "what you changed in your last turn" if command.last_turn else "changes that were made in this session"
    text = f"The person has undone {what}. Look again before you rely on any of that, and redo it only if asked to."
    context.kernel.settled.keep(context.session.id, UNDO_PREFIX + new_id(), Settled(text=text))


async def call(context: Context, command: commands.Call) -> None:
    context.attended = command.attended
    await call_tools(context, [command.call], delegate)


async def list_tools(context: Context, command: commands.ListTools) -> None:
    for tool in await tools_on_offer(context):
        await context.front.emit(Offer(plugin=tool.plugin, spec=tool.spec))


async def tools_on_offer(context: Context) -> list[Tool]:
    await discover_servers(context, set((grant := context.grant()).uses))
    tools = offered(await tools_of(context, grant), grant)
    context.receive(*described_from(context, tools))
    return tools


async def answer(context: Context, command: commands.Answer) -> None:
    """For a call that no run is waiting on."""
    await settle(context, command, delegate)


async def ask_judge(context: Context, command: commands.AskJudge) -> None:
    report = await judging.ask_judge(context, "call", command.case)
    if isinstance(report, Failed):
        raise Failure(f"the judge gave no answer: {report.reason}")
    await context.front.emit(Judgement(allowed=report.yes))
