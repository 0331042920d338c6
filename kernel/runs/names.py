"""Finds the contacts whom the person named, so that a typed name vouches as a typed address does."""

import contextlib
import functools

import trio

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.events import Notice
from lockgate.capabilities.orders import MatchNames
from lockgate.capabilities.requests import Failed, Named
from lockgate.kernel import monitor
from lockgate.kernel.brokers.files import source_of
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.errors import Refuse
from lockgate.kernel.gate.values import People
from lockgate.kernel.jobs import Job
from lockgate.kernel.supervisor import Recipe


async def named_contacts(context: Context, text: str) -> People:
    """Nothing of the address book enters the session. If it cannot be read, no name vouches."""
    document, job = context.policy.document, Job(context)
    if document.contacts is None:
        return ()
    report: Named | Failed = Failed(reason="reading it took too long")
    try:
        order = MatchNames(text=text, stream=job.add(source_of(document.contacts.path, context.grant())))
        async with context.kernel.supervisor.worker(Recipe.tool(context.policy.table, None)) as worker:
            with trio.move_on_after(document.limits.tool_seconds):
                report = await converse(worker, order, Named, functools.partial(monitor.answer, monitor.STREAMS, job))
    except Refuse as error:
        report = Failed(reason=str(error)[:1_000])
    finally:
        await job.close_all()
    if isinstance(report, Failed):
        await context.tell(Notice(text=f"the address book was not used: {report.reason}"))
        return ()
    people = []
    for addresses in report.people:
        with contextlib.suppress(ValueError):
            people.append(tuple(map(parse_address, addresses)))
    return tuple(people)
