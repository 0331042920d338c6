"""Held calls: which of them still count, answering one, and carrying its task on.

A call that has expired, or that a later run of its job has made again, is dropped by whichever front end next looks,
and the ledger says so. The gate refuses an expired one whatever a front end does.
"""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from lockgate.capabilities import commands, settling
from lockgate.capabilities.control import Dropping
from lockgate.capabilities.events import Ask, LedgerPage, Result, SetAside, Withdrawn
from lockgate.capabilities.stored.held import has_expired
from lockgate.capabilities.values import Value
from lockgate.client.connection import Connection, LockgateError, UsageError, for_reader, when_free

_SHORTEST, _REMEMBERED = 4, 1_000
_GONE = {
    "expired": "it has expired",
    "replaced": "a later run of its job made the same call, which has replaced it",
    "superseded": "the agent made it again, and it is held under a new id",
}


@dataclass(frozen=True)
class Answered:
    ask: Ask
    result: Result | None
    set_aside: list[SetAside]
    left_for_the_run: bool


async def waiting(connection: Connection) -> list[Ask]:
    """Oldest first. One whose session is busy now is dropped at the next look."""
    asks = await connection.collect(for_reader(commands.ListHeld()), Ask)
    dropped = _to_drop(asks)
    for id, why in dropped.items():
        with contextlib.suppress(LockgateError):
            await connection.collect(commands.Answer(id=id, choice="no", why=why), Value)
    return [ask for ask in asks if ask.id not in dropped]


async def find(connection: Connection, typed: str) -> Ask:
    """By its id, or the start of that."""
    name = typed.strip().lower()
    found = [ask for ask in await waiting(connection) if name and ask.id.startswith(name)]
    if len(found) > 1:
        raise UsageError(f"more than one held call starts with {name!r}; `lockgate approvals` lists them")
    if not found:
        gone = await _why_gone(connection, name) if len(name) >= _SHORTEST else ""
        raise UsageError(f"no call is held under {name!r}{gone}; `lockgate approvals` lists them")
    return found[0]


async def answer(connection: Connection, ask: Ask, command: commands.Answer) -> Answered:
    command = command.model_copy(update={"id": ask.id})
    events = await when_free(lambda: connection.collect(command, Value))
    result = next((one for one in events if isinstance(one, Result)), None)
    set_aside = [one for one in events if isinstance(one, SetAside)]
    return Answered(ask, result, set_aside, any(isinstance(one, Withdrawn) for one in events))


def continuation(answered: Answered) -> commands.Run | None:
    """None if there is no task to carry on, or its run is still going."""
    ask, result = answered.ask, answered.result
    if ask.task is None or answered.left_for_the_run:
        return None
    run = commands.Run(session=ask.task, task="", deliver=ask.deliver or "dashboard", only_for_news=True)
    if ask.task == ask.session:
        return run
    # A delegate's gate cannot reach its parent's session, so the result goes by way of this front end, with its label.
    news = settling.news_of(ask, result or settling.REFUSED)
    return run.model_copy(update={"news": news, "label": (result or ask).label})


async def _why_gone(connection: Connection, name: str) -> str:
    for kind, fact in (("answer", "held"), ("dropped", "call")):
        pages = await connection.collect(for_reader(commands.ReadLedger(of=kind, last=_REMEMBERED)), LedgerPage)
        for facts in (entry.row.facts for page in pages for entry in page.entries):
            if str(facts.get(fact)).startswith(name):
                return f": {_GONE.get(str(facts.get('why')), 'it has already been answered')}"
    return ""


def _to_drop(asks: Sequence[Ask]) -> dict[str, Dropping]:
    def effect(ask: Ask) -> tuple[object, ...]:
        return ask.job, ask.tool, json.dumps(ask.arguments, sort_keys=True), frozenset(ask.destinations)

    expired = {ask.id for ask in asks if has_expired(ask)}
    of_jobs = sorted((ask for ask in asks if ask.job and ask.id not in expired), key=lambda ask: ask.created)
    latest = {effect(ask): ask.id for ask in of_jobs}
    dropped: dict[str, Dropping] = {ask.id: "replaced" for ask in of_jobs if latest[effect(ask)] != ask.id}
    return dropped | dict.fromkeys(expired, "expired")
