"""One call to an MCP server. It runs, and has its network and its folders watched, only for that long."""

from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.handles import HandleRefused
from lockgate.capabilities.mcp import CallMcp, McpTool
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.stored.pins import changed
from lockgate.kernel.call import Call
from lockgate.kernel.mcp.instances import Instance, ServerJob
from lockgate.kernel.mcp.servers import Slot
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.programs.running import opened
from lockgate.kernel.programs.watch import STARTING_SECONDS, watched


class _Changed(Exception):
    """The server no longer describes the tool as it was pinned."""


async def call_server(call: Call) -> Returned | Failed:
    scope, call.read_own_writing = next((loan.scope for loan in reversed(call.order.loans)), None), True
    if not isinstance(scope, McpScope) or scope.server != call.order.source.name:
        raise ProtocolError("the last scope of a server's call is the server's")
    try:
        async with call.context.kernel.servers.slot(call.context.session.id, scope.server) as slot:
            return await _watched_call(call, scope, slot)
    except _Changed:
        return Failed(reason=str(call.stop("pin", changed(scope.server, call.order.tool))))
    except (Refuse, Misuse, HandleRefused) as error:
        return Failed(reason=str(error)[:2_000])


async def _watched_call(call: Call, scope: McpScope, slot: Slot) -> Returned | Failed:
    """The kernel holds the call's handle itself, since a server can be handed none."""
    kernel, listed = call.context.kernel, call.context.table.resource("mcp", scope.server)
    claims = call.present(call.mint(scope, 3 * ((listed and listed.seconds) or 0) + STARTING_SECONDS))
    permit = await call.permit(claims, scope)
    entry, read_only = permit.grant.table.resources[scope.server], call.order.read_only
    extent = extent_of(scope.server, permit.grant, kernel.store.file_labels)
    async with watched(permit, call, extent, 2 * (entry.seconds or 0), read_only) as watch:
        instance = slot.instance
        if not isinstance(instance, Instance) or not instance.fits(entry, extent, watch):
            if instance is not None:
                await instance.stop()
            instance = slot.instance = await Instance.start(kernel, entry, extent, watch)
        async with instance.awake(watch):
            job = ServerJob(call.context, instance, lambda data: call.permit(claims, scope, payload=data))
            fault = await _checked(call, scope, instance, job)
            with opened(instance.proxy, call, claims) as refusals:
                screening = call.order.drop_security_messages
                order = CallMcp(tool=scope.tool, arguments=call.order.arguments, drop_security_messages=screening)
                report = fault or await instance.obey(job, order, Returned)
    notes = [*refusals, *watch.notes]
    if isinstance(report, Failed) or not notes:
        return report
    return report.model_copy(update={"items": (*report.items[:900], Item(text="\n".join(notes)))})


async def _checked(call: Call, scope: McpScope, instance: Instance, job: ServerJob) -> Failed | None:
    """Every instance is compared with the pin as it starts. What it says of itself later is never heard."""
    kernel = call.context.kernel
    if instance.tools is None and isinstance(report := await instance.connect(job), Failed):
        return report
    pin = kernel.store.pins.get(scope.server)
    if pin is None or pin.identity != instance.entry.identity or all(one.name != scope.tool for one in pin.tools):
        raise _Changed
    live = {one.name: kernel.secrets.strike(one.model_dump_json()) for one in reversed(instance.tools or ())}
    differing = [one.name for one in pin.tools if not _same(live.get(one.name), one)]
    if not set(differing) <= set(pin.changed):
        kernel.store.pins.put(scope.server, pin.model_copy(update={"changed": tuple({*pin.changed, *differing})}))
    if scope.tool in differing:
        # Once the owner has pinned it afresh, this instance may be the one that is out of date.
        await instance.stop()
        raise _Changed
    return None


def _same(live: str | None, pinned: McpTool) -> bool:
    return live is not None and McpTool.model_validate_json(live) == pinned
