"""Tries a draft of the policy against past calls. Nothing is run, recorded or saved."""

import contextlib
import json
from typing import Any

import trio

from lockgate.capabilities.commands import TryPolicy
from lockgate.capabilities.events import Flip, Previewed
from lockgate.kernel.commands.explain import decide_again
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure
from lockgate.kernel.front import Front
from lockgate.kernel.sessions import Session
from lockgate.workers.policy.load import rebuild


async def try_policy(kernel: Kernel, front: Front, command: TryPolicy) -> None:
    """Each call is decided in the state that it had, under today's policy and under the draft."""
    draft = kernel.under(rebuild(await kernel.policies.compile(command.text)))
    with contextlib.suppress(Failure):
        kernel.rules()
    today = kernel.under(kernel.policy)
    sessions: dict[str, Session] = {}
    replayed = 0
    for time, id, facts, sealed in _latest_calls(kernel, command.last):
        await trio.lowlevel.checkpoint()
        # A session that has been forgotten, or whose plugin no longer loads, cannot be replayed.
        with contextlib.suppress(Failure):
            session = sessions[id] = sessions.get(id) or kernel.sessions.read(id)
            detail = json.loads(session.vault.open("detail", sealed))
            if "history" not in detail:
                continue
            before, after = [(await decide_again(one, front, session, detail)).decision for one in (today, draft)]
            replayed += 1
            if before.verdict != after.verdict:
                await front.emit(Flip(session=id, call=facts["call"], time=time, before=before, after=after))
    await front.emit(Previewed(replayed=replayed))


def _latest_calls(kernel: Kernel, most: int) -> list[tuple[str, str, Any, bytes]]:
    """The time, session, facts and detail of the first decision on each of the latest calls, newest first."""
    query = "SELECT time, session, facts, sealed FROM ledger WHERE +kind = 'decision' ORDER BY seq DESC LIMIT ?"
    rows = [(time, id, json.loads(facts), sealed) for time, id, facts, sealed in kernel.store.database.all(query, most)]
    return list({row[2]["call"]: row for row in rows}.values())
