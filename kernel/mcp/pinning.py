"""Learns a server's tools, and pins them on first use or when the owner accepts them.

A server describes itself with no network and, if it can, with none of its folders. If it needs them, what
it wrote could quote them, so its descriptions carry their label until the owner has looked.
"""

import json
from dataclasses import replace

from lockgate.capabilities import clock
from lockgate.capabilities.control import Notice, PinServer, Reported
from lockgate.capabilities.failures import Failure, Misuse, Refuse
from lockgate.capabilities.gating import Discover
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.stored.pins import Pin
from lockgate.capabilities.tasks import tasks
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.gate.asking import Asking
from lockgate.kernel.mcp.instances import Instance, ServerJob
from lockgate.kernel.programs.extent import GrantedExtent, extent_of
from lockgate.kernel.programs.looking import look

SECONDS_BEFORE_RETRY = 30


async def discover(asked: Asking, request: Discover) -> bytes:
    """Pin those of the named servers that have never been used. One that fails only has no tools."""
    context, kernel, grant = asked.context, asked.context.kernel, asked.context.last_grant()
    names = {name for name in request.servers if name in grant.uses and grant.table.resource("mcp", name)}
    resting = kernel.servers.resting

    async def pin_first(name: str) -> None:
        if isinstance(found := await _describe(context, name), Failed):
            resting[name] = clock.now() + SECONDS_BEFORE_RETRY
            # Its own words could quote its folders, so they go to the person, and not to the model.
            await context.tell(Notice(text=kernel.secrets.strike(found.reason)))
        elif kernel.store.pins.get(name) is None:
            _store(context, name, found, "first use")

    async with tasks() as nursery:
        for name in names:
            if resting.get(name, 0) <= clock.now() and kernel.store.pins.get(name) is None:
                nursery.start_soon(pin_first, name)
    fault = "The MCP server {0} did not start; `lockgate tools pin {0}` says why."
    return json.dumps({name: fault.format(name) for name in names if kernel.store.pins.get(name) is None}).encode()


async def pin_server(kernel: Kernel, front: Front, command: PinServer) -> None:
    with kernel.sessions.use(command.session) as session:
        context, name = Context(kernel, session, front), command.server
        if context.grant().table.resource("mcp", name) is None:
            raise Misuse(f"the policy has no [mcp.{name}]")
        if isinstance(found := await _describe(context, name), Failed):
            raise Failure(found.reason)
        if command.digest is None:
            for pin in filter(None, (found, kernel.store.pins.get(name))):
                await front.emit(Reported(parts=(pin.model_dump_json(),)))
        elif found.digest == command.digest:
            _store(context, name, found.model_copy(update={"label": None}), "owner")
        else:
            raise Failure(f"{name} has changed again since it was shown, so nothing was pinned")


async def _describe(context: Context, name: str) -> Pin | Failed:
    try:
        extent = extent_of(name, context.grant())
        found = await _list(context, replace(extent, folders=()))
        if isinstance(found, Pin) or not extent.folders:
            return found
        read_only = tuple(replace(one, write=False) for one in extent.folders)
        found = await _list(context, replace(extent, folders=read_only))
        if isinstance(found, Pin) or not extent.writable:
            return found
        apart = replace(extent, folders=(), redirected=extent.writable)
        return last if isinstance(last := await _list(context, apart), Pin) else found
    except (Failure, Refuse, OSError) as error:
        return Failed(reason=f"the MCP server {name} failed: {error}"[:2_000])


async def _list(context: Context, extent: GrantedExtent) -> Pin | Failed:
    kernel, (label, hidden) = context.kernel, extent.contents(context.kernel.store.file_labels)
    instance = Instance(kernel, extent, await look(kernel, context.session, extent, hidden))
    await instance.start()
    try:
        report = await instance.connect(ServerJob(context, instance))
    finally:
        await instance.stop()
    if isinstance(report, Failed):
        return report
    for line in report.unusable:
        await context.tell(Notice(text=f"a tool of {extent.name} was left out: {line}"))
    pin = Pin(identity=extent.entry.identity, tools=report.tools, label=label if extent.folders else None)
    return Pin.model_validate_json(kernel.secrets.strike(pin.model_dump_json()))


def _store(context: Context, name: str, pin: Pin, by: str) -> None:
    with context.session.change():
        context.kernel.store.pins.put(name, pin)
        context.session.write("pinned", {"server": name, "digest": pin.digest, "by": by})
