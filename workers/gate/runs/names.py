"""Finds the contacts whom the person named, so that a typed name vouches as a typed address does."""

import contextlib

import trio

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.events import Notice
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.gating import Start
from lockgate.capabilities.relayed import MatchNames, Named
from lockgate.capabilities.requests import Failed
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import People


async def named_contacts(context: Context, text: str) -> People:
    """Nothing of the address book enters the session. If it cannot be read, no name vouches."""
    document = context.policy.document
    if document.contacts is None:
        return ()
    report: Named | Failed = Failed(reason="reading it took too long")
    try:
        with trio.move_on_after(document.limits.tool_seconds):
            report = await context.kernel.start(Start(worker="names"), MatchNames(text=text), Named)
    except Refuse as error:
        report = Failed(reason=str(error)[:1_000])
    if isinstance(report, Failed):
        await context.tell(Notice(text=f"the address book was not used: {report.reason}"))
        return ()
    people = []
    for addresses in report.people:
        with contextlib.suppress(ValueError):
            people.append(tuple(map(parse_address, addresses)))
    return tuple(people)
