"""`lockgate exec`: one call that runs a guest, and the calls that the guest makes meanwhile, all in one session."""

import functools
from dataclasses import replace

from lockgate.capabilities import commands
from lockgate.capabilities.events import Status
from lockgate.capabilities.gating import Heard, Source
from lockgate.capabilities.link import Frame
from lockgate.capabilities.proxying import McpMessage
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.capabilities.stored.record import new_id
from lockgate.workers.gate.apply import Received
from lockgate.workers.gate.calls.perform import call_alone
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.commands.guest_tools import answer_mcp
from lockgate.workers.gate.context import Context, Spending
from lockgate.workers.gate.runs.delegation import delegate
from lockgate.workers.gate.runs.ending import end_run

MAX_SHOWN = 2_000
"""Of the command line. The kernel runs the front end's own copy."""


async def host(context: Context, command: commands.Exec) -> None:
    """It is attended, since a guest waits for an answer from any front end.

    Lockgate never sees what the person types to it, so that vouches for nothing.
    """
    id, line, policy, session = new_id(), command.typed[:MAX_SHOWN], context.policy, context.session
    context.attended, context.hear_guest = True, functools.partial(_hear, context)
    with session.change():
        session.write("run", {"call": id, "policy": policy.digest}, {"task": line})
        session.note(begin=id, status="running", task=line[:200])
        if command.piped:
            context.receive(Received("its input", policy.label("its input", None, level=policy.usual)))
    ending: tuple[Status, str | None, str | None] = ("interrupted", None, "It was interrupted.")
    try:
        result = await call_alone(context, _exec(), ToolCall(tool="exec", arguments={"command": line}), delegate)
        ending = ("failed" if result.error else "done", result.text, None)
    finally:
        _drop_questions_about_connections(context)
        await context.front.emit_last(end_run(context, id, *ending))


def _drop_questions_about_connections(context: Context) -> None:
    """Once the guest has gone, no answer could do anything."""
    for held in filter(None, map(context.kernel.held.get, list(context.held))):
        if held.ask.tool == "exec":
            context.kernel.held.drop(context.session.id, held.digest)
            del context.held[held.ask.id]


async def _hear(context: Context, frame: Frame) -> McpMessage:
    heard = Heard.model_validate_json(frame.message)
    context.session.adopt(heard.versions)
    if heard.reads is not None:
        context.receive(Received("its folders", heard.reads))
    # A run's budget of calls would end a day's work, so each request has its own.
    own = replace(context, struck=heard.struck, spending=Spending(), hear_guest=None, has_agent=True)
    return McpMessage(text=await answer_mcp(own, frame.body))


@functools.cache
def _exec() -> Tool:
    spec = ToolSpec(
        name="exec",
        description="Run an agent of the person's choice.",
        parameters={"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
        needs=(Need(kind="command", parameter="command"),),
    )
    return Tool(spec, None, Source(of="guest", name="exec"))
