"""Gives a command to a session's gate, and answers what the gate asks while it carries that out."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import trio

from lockgate.capabilities import blobs, gating, requests
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.link import Act, Frame
from lockgate.capabilities.values import Value
from lockgate.kernel import performing, starting
from lockgate.kernel.context import Context
from lockgate.kernel.gate import asking, committing
from lockgate.kernel.gate.asking import Asking
from lockgate.kernel.granting import child_record
from lockgate.kernel.jobs import Job
from lockgate.kernel.mcp import pinning

Table = Mapping[type[Value], Callable[[Asking, Any], Awaitable[Value | bytes | None]]]


async def work(context: Context, command: Value, table: Table, within: int = 0) -> bytes:
    """Whatever the gate leaves unfinished, by dying or otherwise, is recorded as interrupted."""
    link, codec, streams = context.gate.link, codec_of(*table, most_values=1_000_000), Job(context)
    assert link is not None

    async def serve(frame: Frame) -> Value | bytes | None:
        if frame.act == Act.SHOW:
            context.front.post(asking.cleared_event(context, frame.body))
            return None
        request = codec.decode(frame.message)
        return await table[type(request)](Asking(context, streams, frame.id, frame.body), request)

    versions, given = await context.refresh(), command.model_dump_json().encode()
    context.gate.shown, context.consult_alone = context.label.level, _consult_alone
    body = context.kernel.secrets.strike_json(given)
    try:
        order = gating.Work(session=context.session.id, versions=versions, struck=body != given)
        return await link.ask(order, body, within, serve)
    finally:
        await streams.close_all()
        for call in context.intents:
            context.session.finish(call, "interrupted")
        if context.running:
            context.session.set_status("interrupted")


async def _delegate(asked: Asking, request: gating.Delegate) -> None:
    parent, kernel = asked.context, asked.context.kernel
    record = child_record(parent.session.id, parent.session.record, parent.grant(), request)
    record = record.model_copy(update={"history": record.history.model_copy(update={"label": parent.label})})
    with kernel.sessions.use(kernel.sessions.create(record)) as child:
        child.write("session", {"actor": record.actor, "parent": record.parent, "policy": parent.table.digest})
        context = Context(kernel, child, parent.front, parent.gate, parent.audience, parent, parent.spending)
        try:
            await work(context, request, WORKING, asked.id)
        finally:
            with trio.CancelScope(shield=True):
                await kernel.backgrounds.stop(child.id)
            await kernel.servers.stop(child.id)


async def _consult_alone(context: Context, question: Value) -> bytes:
    top = context
    while top.parent is not None:
        top = top.parent
    async with context.kernel.gates.of(top.session.id, context.table.sandbox) as context.gate:
        return await work(context, question, LOOKING)


LOOKING: Table = {
    gating.Refresh: asking.refresh,
    gating.GetPolicy: asking.get_policy,
    gating.GetSession: asking.get_session,
    gating.Locate: asking.locate_path,
    gating.Survey: asking.survey_scope,
    gating.Source: starting.describe,
    gating.Start: starting.start_reading,
    gating.Emit: asking.emit,
    blobs.Get: asking.use_blobs,
    blobs.ListBlobs: asking.use_blobs,
    requests.Read: asking.read,
}
"""For a command that decides, and neither runs nor records."""
WORKING: Table = {
    **LOOKING,
    gating.Commit: committing.commit,
    gating.Perform: performing.perform,
    gating.Collect: performing.collect,
    gating.Start: starting.start,
    gating.Discover: pinning.discover,
    gating.Delegate: _delegate,
    gating.AwaitAnswer: asking.await_answer,
    gating.GetNotes: asking.get_notes,
    gating.GetSpending: asking.get_spending,
    blobs.Put: asking.use_blobs,
    blobs.Remove: asking.use_blobs,
    requests.Stage: asking.stage,
}
