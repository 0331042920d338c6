"""Passes a tool's request to a fresh driver, and its answer back. A driver can use that one handle and no other."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lockgate.capabilities.driving import Decline, Give, Raise, Serve
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.requests import Close, Drive, Failed, Read, Stage
from lockgate.capabilities.scopes import Scope
from lockgate.capabilities.values import Value
from lockgate.kernel.call import MAX_STOPPED, Call
from lockgate.kernel.conversation import converse
from lockgate.kernel.jobs import Job, replying
from lockgate.kernel.sources import Source, source_of_bytes
from lockgate.kernel.spool import Spool
from lockgate.kernel.supervisor import Recipe

Table = Mapping[type[Value], Callable[[Any, Any], Awaitable[Value]]]


class Driving(Job):
    """One driver at work. Its brokers get their permits from `call`, for `claims`."""

    def __init__(self, call: Call, claims: Claims, others: tuple[Claims, ...]) -> None:
        super().__init__(call.context)
        self.call, self.claims, self.others = call, claims, others
        self.afterwards = contextlib.AsyncExitStack()
        """Whatever a broker opens for it is closed with it."""
        self.has_written = False

    async def raise_label(self, request: Raise) -> Done:
        self.call.has_read(request.label)
        return Done()


@dataclass(frozen=True)
class Driver:
    module: str
    table: Table
    """What it may ask, besides using streams and raising the label."""
    settings: Callable[[Grant, Scope], JsonObject] = lambda grant, scope: {}
    admit: Callable[[Driving], Awaitable[object]] | None = None
    """Gets a permit before the driver starts, where even its settings tell something."""
    preload: tuple[str, ...] = ()
    """Arguments for its module's `preload`."""


_USUAL: Table = {Stage: Job.stage, Read: Job.read, Close: Job.close, Raise: Driving.raise_label}


async def drive(drivers: Mapping[type, Driver], call: Call, request: Drive) -> Chunk:
    data, (claims, *others) = call.unstage(request.data), map(call.present, (request.handle, *request.others))
    if type(claims.scope) not in drivers:
        raise call.stop("handle", "That handle has no driver.")
    call.check_room()
    source = await start(drivers[type(claims.scope)], Driving(call, claims, tuple(others)), data)
    return await call.read(Read(stream=call.add(source, call.meter(claims, claims.scope))))


async def answer_of(driver: Driver, job: Driving, data: bytes) -> bytes:
    """The whole of it, for the kernel or a command of the person's."""
    return bytes(await spooled_answer(driver, job, data))


async def spooled_answer(driver: Driver, job: Driving, data: bytes | Spool) -> Spool:
    answer = await (await start(driver, job, data)).fill(Spool(folder=job.context.kernel.state_path), job.claims.size)
    job.call.charge(job.claims, len(answer))
    return job.context.kernel.secrets.strike_spool(answer)


async def start(driver: Driver, job: Driving, data: bytes | Spool) -> Source:
    """The driver works only while its answer is being read."""
    if driver.admit is not None:
        await driver.admit(job)
    table, grant = {**_USUAL, **driver.table}, job.context.grant()
    next_word: Value = Serve(
        scope=job.claims.scope,
        others=tuple(one.scope for one in job.others),
        settings=driver.settings(grant, job.claims.scope),
        stream=job.add(source_of_bytes(data)),
        by_owner=job.call.by_owner,
    )
    recipe = Recipe.part(grant.table, driver.module, preload=driver.preload)
    worker = await job.afterwards.enter_async_context(job.context.kernel.supervisor.worker(recipe))
    job.afterwards.push_async_callback(job.close_all)

    async def answer(request: Value) -> Value:
        if len(job.call.stopped) >= MAX_STOPPED:
            raise ProtocolError(f"it was denied {MAX_STOPPED} times")
        return await replying(job, lambda: table[type(request)](job, request), job.call.stop)

    async def read() -> tuple[bytes, bool]:
        nonlocal next_word
        word, next_word = next_word, Done()
        report = await converse(worker, word, Give | Decline, answer, codec_of(*table, Give, Decline, Failed))
        if isinstance(report, Give):
            return report.data, report.last
        if isinstance(report, Failed):
            raise Refuse("failed", f"its driver failed: {report.reason}")
        if report.rule is not None:
            raise job.call.stop(report.rule, report.reason, report.target)
        raise Refuse(report.cause, report.reason)

    return Source(read, job.afterwards.aclose)
