"""What a held call's card says beyond its prompt: whose task made it, and whether this is the policy that held it."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from lockgate.capabilities.events import LedgerEntry
from lockgate.client import Ask, Kernel, LockgateError
from lockgate.dashboard.board import Board

RUNS_SEARCHED = 200


@dataclass(frozen=True)
class Card:
    ask: Ask
    task: str
    """The person's latest message before the call. Empty if no agent of a task made it."""
    actor: str
    policy_differs: bool
    elsewhere: str | None
    """If it was held under another policy file, the command that approves it under that."""


async def cards_of(board: Board, asks: Sequence[Ask]) -> list[Card]:
    kernel, version, cards = await board.kernel(), "", []
    with contextlib.suppress(LockgateError):
        version = (await board.policy_file()).version
    tops = {ask.task or ask.session for ask in asks}
    actors = {id: (await kernel.sessions(1, session=id))[0].actor for id in tops}
    runs = {id: await _runs(kernel, id) for id in tops}
    for ask in asks:
        top, file = ask.task or ask.session, ask.policy_file
        task = _task_at(runs[top], ask.created) if ask.task or actors[top] == "exec" else ""
        differs = ask.policy is not None and not (version.startswith(ask.policy) if file else version == "none")
        elsewhere = None
        if differs and file and os.path.realpath(file) != os.path.realpath(board.policy_path):
            elsewhere = board.command("approvals", "approve", ask.id, policy=file)
        cards.append(Card(ask, task, actors[top], differs, elsewhere))
    return cards


async def _runs(kernel: Kernel, session: str) -> list[LedgerEntry]:
    return [entry async for entry in kernel.ledger(session, kind="run", last=RUNS_SEARCHED, detail=True)]


def _task_at(runs: list[LedgerEntry], time: str) -> str:
    """A run that only carries on has no task of its own."""
    tasks = ((run.detail or {}).get("task") for run in reversed(runs) if run.row.time <= time)
    return str(next(filter(None, tasks), ""))
