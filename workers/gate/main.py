"""A gate: the process that decides for one session, writes its prompts and labels its results.

It holds no secret, opens no file, and can ask the kernel only for what that session's grant and clearances allow.
"""

import functools
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import trio

from lockgate.capabilities import commands, events, gating
from lockgate.capabilities.compiling import Compiled
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.link import Fault, Frame
from lockgate.capabilities.relayed import RELAYED
from lockgate.capabilities.values import Value
from lockgate.workers import blobs
from lockgate.workers.channel import Channel
from lockgate.workers.gate import values
from lockgate.workers.gate.calls.connections import rule_in_background
from lockgate.workers.gate.commands import explain, guest, inventory, working
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.kernel import Front, Kernel
from lockgate.workers.gate.link import Link
from lockgate.workers.gate.session import Memory, Session
from lockgate.workers.policy.schema import Document

COMMANDS: Mapping[type[Value], Callable[[Context, Any], Awaitable[Value | None]]] = {
    commands.Run: working.run,
    commands.Call: working.call,
    commands.Exec: guest.host,
    commands.Answer: working.answer,
    commands.GiveUp: working.give_up,
    commands.NoteUndo: working.note_undo,
    commands.ListTools: working.list_tools,
    commands.AskJudge: working.ask_judge,
    commands.ListReach: inventory.list_reach,
    commands.ExplainProposed: explain.explain_proposed,
    gating.InBackground: rule_in_background,
    gating.Replay: explain.decide_again,
}
_COMMAND = codec_of(*COMMANDS, most_values=None)


def main(channel: Channel) -> None:
    assert isinstance(channel.connection, socket.socket)
    link = Link(channel.connection)
    trio.run(link.listen, functools.partial(_work, link, channel, Memory()))


async def _work(link: Link, channel: Channel, memory: Memory, frame: Frame) -> Value | None:
    work, command = gating.Work.model_validate_json(frame.message), _COMMAND.decode(frame.body)
    kernel = Kernel(link, channel, frame.id)
    context = Context(kernel, Session(kernel, memory, work.session, work.versions), Front(kernel), struck=work.struck)
    return await COMMANDS[type(command)](context, command)


def preload() -> None:
    """Build, once in the template, the validators that every gate uses."""
    blobs.preload()
    _COMMAND.build()
    RELAYED.build()
    named = (*vars(gating).values(), *vars(values).values())
    used: list[Any] = [one for one in named if isinstance(one, type) and issubclass(one, Value)]
    for message in (*used, Compiled, Document, Fault, events.Decision, events.Result, events.Rose):
        message.model_rebuild()
