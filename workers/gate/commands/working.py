"""The commands that put a session to work: a run, one call, the tools on offer, and the answer to a held call."""

from lockgate.capabilities import commands
from lockgate.capabilities.events import Judgement, Offer
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.requests import Failed
from lockgate.workers.gate.calls import approvals, judging
from lockgate.workers.gate.calls.catalog import Tool, discover_servers, offered, tools_of
from lockgate.workers.gate.calls.mcp_tools import described_from
from lockgate.workers.gate.calls.perform import call_tools
from lockgate.workers.gate.calls.remote_loads import approved_by
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.runs.delegation import delegate
from lockgate.workers.gate.runs.run import perform_run


async def run(context: Context, command: commands.Run) -> None:
    context.attended, context.audience = command.attended, context.session.record.audience
    await perform_run(context, command, delegate)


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
    if (held := context.kernel.held.get(command.id)) is None:
        raise Misuse(f"the call {command.id} has already been answered")
    if command.choice != "no":
        # Whatever would stop it for a passing reason does so before the call is used up.
        await tools_of(context, context.grant())
        if context.lapsed():
            raise Misuse(f"that task's time has run out; first give it more: --resume {context.session.id} --for 10m")
    if approvals.accept(context, held, command):
        call, context.answered = ToolCall(tool=held.ask.tool, arguments=held.ask.arguments), held
        await call_tools(context, [call], delegate, approved_by(held.ask))


async def ask_judge(context: Context, command: commands.AskJudge) -> None:
    report = await judging.ask_judge(context, "call", command.case)
    if isinstance(report, Failed):
        raise Failure(f"the judge gave no answer: {report.reason}")
    await context.front.emit(Judgement(allowed=report.yes))
