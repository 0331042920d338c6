"""One call to an MCP server. It runs, and has its network and its folders watched, only for that long."""

from dataclasses import replace

from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.handles import HandleRefused
from lockgate.capabilities.mcp import CallMcp, Connected
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.stored.pins import Pins, changed
from lockgate.kernel.call import Call
from lockgate.kernel.mcp.instances import Instance, ServerJob
from lockgate.kernel.mcp.servers import Slot
from lockgate.kernel.programs.extent import CommandGroup, extent_of
from lockgate.kernel.programs.watch import watched

STARTING_SECONDS = 60
"""Allowed for looking at the folders and starting, on top of the server's own time."""


async def call_server(call: Call) -> Returned | Failed:
    scope, call.read_own_writing = next((loan.scope for loan in reversed(call.order.loans)), None), True
    if not isinstance(scope, McpScope) or scope.server != call.order.source.name:
        raise ProtocolError("the last scope of a server's call is the server's")
    session = call.context.session
    try:
        async with call.context.kernel.servers.slot(session.id, scope.server) as slot:
            with call.context.kernel.backgrounds.group(session.id, call.id, found=False) as group:
                # A background command stands still for it instead, and keeps its loopback to itself.
                return await _watched_call(call, scope, slot, group if session.record.guest else None)
    except (Refuse, Misuse, HandleRefused) as error:
        return Failed(reason=str(error)[:2_000])


async def _watched_call(call: Call, scope: McpScope, slot: Slot, group: CommandGroup | None) -> Returned | Failed:
    """The kernel holds the call's handle itself, since a server can be handed none."""
    kernel, listed = call.context.kernel, call.context.table.resource("mcp", scope.server)
    claims = call.present(call.mint(scope, 3 * ((listed and listed.seconds) or 0) + STARTING_SECONDS))
    permit, screening = await call.permit(claims, scope), call.order.drop_security_messages
    order = CallMcp(tool=scope.tool, arguments=call.order.arguments, drop_security_messages=screening)
    extent = replace(extent_of(scope.server, permit.grant), group=group)
    async with watched(permit, call, extent, 2 * extent.seconds, call.order.read_only) as watch:
        if not isinstance(instance := slot.instance, Instance) or not instance.fits(extent, watch):
            await slot.empty()
            await (instance := Instance(kernel, extent, watch)).start()
            slot.instance = instance
        async with instance.awake(watch):
            job = ServerJob(call.context, instance, lambda data: call.permit(claims, scope, payload=data))
            if isinstance(described := await instance.connect(job), Failed):
                return described
            if not _is_as_pinned(kernel.store.pins, scope, extent.entry.identity, described):
                await instance.stop()  # once the owner has pinned the server afresh, this may be what is out of date
                raise call.stop("pin", changed(scope.server, call.order.tool))
            with instance.proxy.open_for(call, claims) as refusals:
                report = await instance.obey(job, order, Returned)
    if isinstance(report, Failed) or not (notes := [*refusals, *watch.notes]):
        return report
    return report.model_copy(update={"items": (*report.items[:900], Item(text="\n".join(notes)))})


def _is_as_pinned(pins: Pins, scope: McpScope, identity: str, described: Connected) -> bool:
    """Every tool that differs is noted, so that no session is offered it."""
    if (pin := pins.get(scope.server)) is None or pin.identity != identity:
        return False
    live = {one.name: one for one in reversed(described.tools)}
    differing = {one.name for one in pin.tools if live.get(one.name) != one}
    if not differing <= set(pin.changed):
        pins.put(scope.server, pin.model_copy(update={"changed": tuple(differing.union(pin.changed))}))
    return scope.tool in {one.name for one in pin.tools} - differing
