"""The commands that put a session to work. The kernel opens the session, and its gate carries them out."""

import contextlib
import json

from lockgate.capabilities.control import Answer, Exec, ForAgent, ForGate, Notice, Withdrawn
from lockgate.capabilities.failures import Failure, Misuse, Refuse
from lockgate.capabilities.reach import no_route
from lockgate.capabilities.values import Value
from lockgate.kernel.commands import chat_channel
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.gate.working import WORKING, work
from lockgate.kernel.requests.models import prepare_route
from lockgate.kernel.sessions import Busy, Running

_BEGUN = "SELECT 1 FROM blobs WHERE session = ? AND kind = 'transcript' LIMIT 1"
_PRUNED = "SELECT 1 FROM ledger WHERE session = ? AND kind = 'prune' AND json_extract(facts, '$.what') = 'transcript'"


async def in_session(kernel: Kernel, front: Front, command: ForGate) -> None:
    with kernel.sessions.use(command.session) as session:
        show_output = (command.model_extra or {}).get("output") is True and not session.record.gateway
        await _give_to_gate(Context(kernel, session, front, show_output=show_output), command)


async def host(kernel: Kernel, front: Front, command: Exec) -> None:
    with kernel.sessions.use(command.session) as session:
        if not session.record.guest or session.record.task or len(front.streams) != 3:
            raise Misuse("a guest needs a new session of its own, and three streams")
        await _give_to_gate(Context(kernel, session, front, guest=command), command)


async def run(kernel: Kernel, front: Front, command: ForAgent) -> None:
    with kernel.sessions.use(command.session) as session:
        context = Context(kernel, session, front, audience=session.record.audience)
        if session.record.gateway or session.record.guest:
            owner = "a gateway's client" if session.record.gateway else "an agent of `lockgate exec`"
            raise Misuse(f"session {session.id} belongs to {owner}, and has no conversation to carry on")
        table = context.grant().table
        begun = kernel.store.database.one(_BEGUN, session.id)
        if not begun and kernel.store.database.one(_PRUNED, session.id):
            await context.tell(Notice(text="This session's transcript was pruned, so the agent remembers none of it."))
        if not command.task.strip() and not begun:
            raise Misuse("there is no task, and nothing to carry on")
        if (route := table.route_for(session.label.level, session.record.route)) is None:
            raise Misuse(no_route(session.label))
        kernel.supervisor.template(route.api, table.sandbox)
        try:
            # The key is fetched first, so that it is struck from the task too.
            await prepare_route(kernel.http, route, table.folder)
        except Refuse as error:
            raise Failure(str(error)) from None
        kernel.http.warm()
        if session.running:
            raise Running(f"session {session.id} is already running")
        if command.label is not None:
            with session.change():
                session.relabel(context.join(session.label, command.label))
            session.changed()
        session.running = True
        try:
            await _give_to_gate(context, command)
        finally:
            session.running = False


async def answer(kernel: Kernel, front: Front, command: Answer) -> None:
    if (session_id := dict(kernel.store.held.all()).get(id := command.id)) is None:
        raise Misuse(f"the call {id} has already been answered")
    # If its session is free, whoever was waiting on the call has died, and opening the session says so.
    with contextlib.suppress(Busy), kernel.sessions.use(session_id):
        pass
    if (held := kernel.store.blobs.body("held", id)) is None:
        raise Misuse(f"the call {id} has already been answered")
    if command.choice not in (choices := json.loads(held)["ask"]["choices"]):
        raise Misuse(f"the call {id} takes one of these answers: {', '.join(choices)}")
    if command.by_channel and command.choice != "no":
        chat_channel.check_approval(kernel, command, session_id, json.loads(held)["ask"]["label"]["level"])
    with kernel.store.database.transaction():
        passed_on = kernel.store.held.pass_on(command)
    if passed_on:
        await front.emit(Withdrawn(id=id))
        return
    if kernel.store.held.passed_on(id):
        with kernel.sessions.exclusive(session_id):  # The run that was left an answer may be in this kernel.
            pass
    with kernel.sessions.use(session_id) as session:
        await _give_to_gate(Context(kernel, session, front, may_stand=command.choice not in ("no", "once")), command)


async def _give_to_gate(context: Context, command: Value) -> None:
    async with context.kernel.gates.of(context.session.id, context.table.sandbox) as context.gate:
        await work(context, command, WORKING)
