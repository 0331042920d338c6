"""Finds the contacts whom the person named, so that a typed name vouches as a typed address does."""

import trio

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.events import Notice
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.gating import Start
from lockgate.capabilities.relayed import MAX_PEOPLE, MatchNames, Named
from lockgate.capabilities.requests import Failed
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import People


async def named_contacts(context: Context, text: str) -> People:
    return tuple(filter(None, await _match(context, MatchNames(text=text))))


async def contacts_called(context: Context, names: list[str]) -> dict[str, tuple[str, ...]]:
    """The addresses of each name that one contact alone has."""
    people = await _match(context, MatchNames(text="", whole=tuple(names[:MAX_PEOPLE]))) if names else ()
    return {name: person for name, person in zip(names, people, strict=False) if person}


async def _match(context: Context, order: MatchNames) -> People:
    """Nothing of the address book enters the session. If it cannot be read, no name vouches."""
    document = context.policy.document
    if document.address_book is None:
        return ()
    report: Named | Failed = Failed(reason="reading it took too long")
    try:
        with trio.move_on_after(document.limits.tool_seconds):
            report = await context.kernel.start(Start(worker="names"), order, Named)
    except Refuse as error:
        report = Failed(reason=str(error)[:1_000])
    if isinstance(report, Failed):
        await context.tell(Notice(text=f"the address book was not used: {report.reason}"))
        return ()
    return tuple(map(_addresses, report.people))


def _addresses(person: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return tuple(map(parse_address, person))
    except ValueError:
        return ()
