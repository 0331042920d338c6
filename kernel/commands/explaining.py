"""Commands that are decided and never run. Each gets a gate of its own, which can start no tool and store nothing."""

import contextlib
import json
from collections.abc import AsyncIterator

from lockgate.capabilities.control import AsIfOpened, DecideAgain, Reported
from lockgate.capabilities.failures import Failure
from lockgate.capabilities.gating import Replay
from lockgate.capabilities.stored.record import new_id
from lockgate.kernel.commands.opening import record_for
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.gate.processes import Gate
from lockgate.kernel.gate.working import LOOKING, work
from lockgate.kernel.owners import unstored
from lockgate.kernel.sessions import Session


async def as_if_opened(kernel: Kernel, front: Front, command: AsIfOpened) -> None:
    draft = None if command.draft is None else await kernel.policies.compile(command.draft)
    id, record = record_for(kernel, (draft or await kernel.policies.current()).table, command.session)
    async with _own_gate(kernel) as gate:
        await work(Context(kernel, unstored(kernel, record, id or ""), front, gate, fixed=draft), command, LOOKING)


async def decide_again(kernel: Kernel, front: Front, command: DecideAgain) -> None:
    """With a draft, a call that cannot be replayed, such as one of a forgotten session, gets an empty report."""
    draft = None if command.draft is None else await kernel.policies.compile(command.draft)
    sides = [(None, None)] if draft is None else [("today", kernel.compiled), ("draft", draft)]
    async with _own_gate(kernel) as gate:
        for seq in command.rows:
            try:
                session, replay = _recorded(kernel, seq)
                explanations = []
                for side, policy in sides:
                    context = Context(kernel, session, front, gate, fixed=policy)
                    explanations += [(await work(context, replay.model_copy(update={"side": side}), LOOKING)).decode()]
            except Failure:
                if command.draft is None:
                    raise
                explanations = []
            await front.emit(Reported(parts=tuple(explanations)))


def _recorded(kernel: Kernel, seq: int) -> tuple[Session, Replay]:
    """With a copy of its session whose time has not run out."""
    id, sealed = kernel.store.database.one("SELECT session, sealed FROM ledger WHERE seq = ?", seq)
    session = kernel.sessions.read(id)
    if "history" not in (detail := json.loads(session.vault.open("detail", sealed))):
        raise Failure("that decision was recorded without the state that it was made in")
    session.update(expires=None)
    return session, Replay(detail=detail)


@contextlib.asynccontextmanager
async def _own_gate(kernel: Kernel) -> AsyncIterator[Gate]:
    try:
        async with kernel.gates.of(name := new_id(), kernel.table.sandbox) as gate:
            yield gate
    finally:
        kernel.gates.stop(name)
