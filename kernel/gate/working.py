"""Gives a command to a session's gate, and answers what the gate asks while it carries that out."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from lockgate.capabilities import blobs, gating, requests
from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.link import Frame
from lockgate.capabilities.urls import HostPattern
from lockgate.capabilities.values import Value
from lockgate.kernel import performing, starting
from lockgate.kernel.context import Context
from lockgate.kernel.gate import asking, committing
from lockgate.kernel.gate.asking import Asking
from lockgate.kernel.granting import canonical_grant
from lockgate.kernel.jobs import Job
from lockgate.kernel.mcp import pinning

Table = Mapping[type[Value], Callable[[Asking, Any], Awaitable[Value | bytes | None]]]


async def work(context: Context, command: Value, table: Table, within: int = 0) -> bytes:
    """Whatever the gate leaves unfinished, by dying or otherwise, is recorded as interrupted."""
    link, codec, streams = context.gate.link, codec_of(*table, most_values=1_000_000), Job(context)
    assert link is not None

    async def serve(frame: Frame) -> Value | bytes | None:
        request = codec.decode(frame.message)
        return await table[type(request)](Asking(context, streams, frame.id, frame.body), request)

    versions, given = await context.refresh(), command.model_dump_json().encode()
    context.gate.shown = context.label.level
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
    record, grant = parent.session.record, parent.grant()
    if record.gateway or len(record.narrowed) >= grant.table.limits.delegation_depth:
        raise Misuse("this session may not delegate further")
    seconds = min(request.seconds, record.expires.left()) if record.expires else request.seconds
    narrowed = (*record.narrowed, tuple(_within(grant, text) for text in request.grants))
    changes = {"narrowed": narrowed, "expires": Deadline.after(seconds), "task": "", "audience": None}
    changes |= {"parent": parent.session.id, "history": record.history.model_copy(update={"label": parent.label})}
    with kernel.sessions.use(kernel.sessions.create(record.model_copy(update=changes))) as child:
        child.write("session", {"actor": record.actor, "parent": parent.session.id, "policy": grant.table.digest})
        context = Context(kernel, child, parent.front, parent.gate, parent.audience, parent, parent.spending)
        try:
            await work(context, request, WORKING, asked.id)
        finally:
            await kernel.servers.stop(child.id)


def _within(grant: Grant, text: str) -> str:
    """One message for every fault, or it would tell what exists outside the grant."""
    beyond = Misuse(f"{text[:200]!r} is not a grant within this task's own, such as read:PATH or web:HOST")
    try:
        kind, _, target = canonical_grant(text, grant.table, grant.folder).partition(":")
    except Misuse:
        raise beyond from None
    match kind:
        case "web":
            given = all(any(one.covers(HostPattern.parse(target)) for one in layer.hosts) for layer in grant.layers)
        case "send":
            given = grant.bars_recipient(target) is None
        case "use":
            given = target in grant.uses
        case _:
            given = grant.bars_file(target, write=kind == "write") is None
    if not given:
        raise beyond
    return f"{kind}:{target}"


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
    gating.GetSpending: asking.get_spending,
    blobs.Put: asking.use_blobs,
    blobs.Remove: asking.use_blobs,
    requests.Stage: asking.stage,
}
