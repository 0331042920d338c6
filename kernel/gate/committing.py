"""Stores what a gate has decided. The label can only rise, and a verdict on an older label or policy is refused."""

from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.gating import Commit, Versions
from lockgate.kernel.context import Context
from lockgate.kernel.gate.asking import Asking


async def commit(asked: Asking, request: Commit) -> Versions | None:
    context, session = asked.context, asked.context.session
    history = request.history or session.record.history
    if request.decided_on is not None:
        if await context.refresh() != request.decided_on:
            return None
        if context.join(history.label, context.label) != history.label:
            session.changed()
            return None
    _check(context, request)
    strike = context.kernel.secrets.strike_json
    # `perform` takes a call's intent to disk, and a run's goes with that of its first request.
    with session.change(durable=request.begin is None):
        label = context.join(history.label, context.label)
        session.update(history=history, task=session.record.task or request.task[:200])
        session.relabel(label)
        for row in request.rows:
            session.write(row.kind, row.facts, None if row.detail is None else strike(row.detail.encode()))
        if request.calls or request.stopped:
            session.tally(calls=request.calls, stopped=request.stopped)
        if request.begin is not None:
            session.begin(request.begin)
        if request.digest is not None:
            session.store.held.drop(session.id, request.digest)
        if request.status is not None:
            session.set_status(request.status)
        if request.end is not None:
            _end(context, request, *request.end)
    if label != history.label:
        session.changed()
    context.intents = (context.intents | {request.begin or ""}) - {"", request.end[0] if request.end else ""}
    context.running = context.running if request.status is None else request.status == "running"
    return context.versions()


def _check(context: Context, request: Commit) -> None:
    """Nothing begins without a row that says so, and nothing ends that the kernel is running."""
    starts = [row.facts.get("call") for row in request.rows if row.kind == "run"]
    if request.decided_on is not None:
        starts += [row.facts.get("call") for row in request.rows if row.facts.get("verdict") == "allow"]
    if request.begin not in (None, *starts) or (request.end is not None and request.end[0] not in context.intents):
        raise ProtocolError("it began or ended a call out of turn")


def _end(context: Context, request: Commit, call: str, reason: str | None) -> None:
    usage, run = context.spending.usage, request.status is not None
    facts = {"tokens": usage.input_tokens + usage.output_tokens} if run else {}
    context.session.finish(call, request.outcome, {**facts}, reason and context.kernel.secrets.strike(reason))
    if run:
        context.kernel.store.ledger.checkpoint()
