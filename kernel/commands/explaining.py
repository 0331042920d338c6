"""Commands that are decided and never run. Each gets a gate of its own, which can start no tool and store nothing."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

from lockgate.capabilities import commands
from lockgate.capabilities.events import Decision, Explanation, Flip, Previewed
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.gating import Replay
from lockgate.capabilities.stored.record import new_id
from lockgate.kernel.commands.opening import record_for
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.gate.processes import Gate
from lockgate.kernel.gate.working import LOOKING, work
from lockgate.kernel.owners import unstored

_CALL = "json_extract(facts, '$.call')"


async def as_if_opened(kernel: Kernel, front: Front, command: commands.ExplainProposed | commands.ListReach) -> None:
    id, record = await record_for(kernel, command.session)
    async with _own_gate(kernel) as gate:
        await work(Context(kernel, unstored(kernel, record, id or ""), front, gate), command, LOOKING)


async def explain_past(kernel: Kernel, front: Front, command: commands.ExplainPast) -> None:
    """The recorded verdict, beside what the same call in the same state gets under today's policy."""
    call, where = command.call.strip().lower(), f"kind = 'decision' AND {_CALL} >= ? AND {_CALL} < ?"
    query = f"SELECT session, facts, sealed FROM ledger WHERE {where} ORDER BY {_CALL}, seq LIMIT 100"
    rows = [(id, json.loads(facts), sealed) for id, facts, sealed in kernel.store.database.all(query, call, call + "~")]
    if not call or len({facts["call"] for _, facts, _ in rows}) != 1:
        raise Misuse(f"no one call was decided under {command.call!r}; `lockgate ledger show` lists them")
    session = kernel.sessions.read(rows[0][0])
    told = [facts | json.loads(session.vault.open("detail", sealed)) for _, facts, sealed in rows]
    recorded = tuple(Decision(**{key: one[key] for key in Decision.model_fields if key != "event"}) for one in told)
    async with _own_gate(kernel) as gate:
        explanation = await _decide_again(Context(kernel, session, front, gate), told[0])
    await front.emit(explanation.model_copy(update={"recorded": recorded, "recorded_policy": told[0]["policy"]}))


async def try_policy(kernel: Kernel, front: Front, command: commands.TryPolicy) -> None:
    """Each of the latest calls is decided in the state that it had, under today's policy and under a draft."""
    policies, replayed = (kernel.compiled, await kernel.policies.compile(command.text)), 0
    query = "SELECT time, session, facts, sealed FROM ledger WHERE +kind = 'decision' ORDER BY seq DESC LIMIT ?"
    first = {json.loads(row[2])["call"]: row for row in kernel.store.database.all(query, command.last)}
    async with _own_gate(kernel) as gate:
        for call, (time, id, _, sealed) in first.items():
            # A session that has been forgotten, or whose plugin no longer loads, cannot be replayed.
            with contextlib.suppress(Failure):
                session = kernel.sessions.read(id)
                if "history" not in (detail := json.loads(session.vault.open("detail", sealed))):
                    continue
                contexts = (Context(kernel, session, front, gate, fixed=policy) for policy in policies)
                before, after = [(await _decide_again(context, detail)).decision for context in contexts]
                replayed += 1
                if before.verdict != after.verdict:
                    await front.emit(Flip(session=id, call=call, time=time, before=before, after=after))
    await front.emit(Previewed(replayed=replayed))


async def _decide_again(context: Context, detail: dict[str, Any]) -> Explanation:
    """On a copy of its session whose time has not run out."""
    context.session.update(expires=None)
    return Explanation.model_validate_json(await work(context, Replay(detail=detail), LOOKING))


@contextlib.asynccontextmanager
async def _own_gate(kernel: Kernel) -> AsyncIterator[Gate]:
    try:
        async with kernel.gates.of(name := new_id(), kernel.table.sandbox) as gate:
            yield gate
    finally:
        kernel.gates.stop(name)
