"""One call to an MCP server. It runs, and has its network and its folders watched, only for that long."""

from typing import Literal

from lockgate.capabilities.handles import HandleRefused
from lockgate.capabilities.mcp import CallMcp, McpTool
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.scopes import McpScope
from lockgate.kernel.calls.labelling import Performed
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.calls.programs import asking_folders
from lockgate.kernel.errors import Misuse, Refuse
from lockgate.kernel.mcp.instances import Instance, ServerJob
from lockgate.kernel.mcp.servers import Slot
from lockgate.kernel.mcp.tools import changed
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.programs.running import opened
from lockgate.kernel.programs.watch import STARTING_SECONDS, watched
from lockgate.workers.policy.servers import Mcp

Screening = Literal["never", "mail", "any"]


class _Changed(Exception):
    """The server no longer describes the tool as it was pinned."""


async def call_server(call: Call, screening: Screening) -> Performed:
    scope, kernel, denied = call.plan.tool.remote, call.context.kernel, None
    assert scope is not None
    try:
        async with kernel.servers.slot(call.context.session.id, scope.server) as slot:
            report = await _watched_call(call, scope, slot, screening)
    except _Changed:
        report = Failed(reason=str(call.stop("pin", changed(scope.server, call.plan.request.tool))))
        denied = call.stopped[-1]
    except (Refuse, Misuse, HandleRefused) as error:
        report = Failed(reason=str(error)[:2_000])
    finally:
        kernel.handles.revoke_call(call.id)
    return Performed(report, call.read_so_far, read_own_writing=True, denied=denied)


async def _watched_call(call: Call, scope: McpScope, slot: Slot, screening: Screening) -> Returned | Failed:
    """The kernel holds the call's handle itself, since a server can be handed none."""
    kernel, entry = call.context.kernel, call.context.grant().policy.document.mcp.get(scope.server)
    claims = call.present(call.lend(3 * (entry.seconds if entry else 0) + STARTING_SECONDS)[""][0].handle)
    permit = call.permit_at_once(claims, scope)
    assert entry is not None
    _check_addressed(call, entry, scope)
    extent = extent_of(scope.server, permit.grant, kernel.store.file_labels)
    # A tool that is declared to read was not decided as a write, so it may not write where that would have asked.
    reads = (entry.tool(scope.tool).effect or entry.effect) == "read"
    read_only = asking_folders(extent, permit.grant) if reads else ()
    async with watched(permit, call, extent, 2 * entry.seconds, read_only) as watch:
        if slot.instance is not None and not slot.instance.fits(entry, extent, watch):
            await slot.instance.stop()
            slot.instance = None
        instance = slot.instance = slot.instance or await Instance.start(kernel, entry, extent, watch)
        async with instance.awake(watch):
            job = ServerJob(call.context, instance, lambda data: call.permit(claims, scope, payload=data))
            fault = await _checked(call, scope, instance, job)
            with opened(instance.proxy, call, claims) as refusals:
                order = CallMcp(tool=scope.tool, arguments=call.plan.arguments, drop_security_messages=screening)
                report = fault or await instance.obey(job, order, Returned)
    notes = [*refusals, *watch.notes]
    if isinstance(report, Failed) or not notes:
        return report
    return report.model_copy(update={"items": (*report.items[:900], Item(text="\n".join(notes)))})


def _check_addressed(call: Call, entry: Mcp, scope: McpScope) -> None:
    """With every destination left out, the gate has decided nobody, and the server would choose for itself."""
    tool = entry.tool(scope.tool)
    outward = entry.has_network and (tool.effect or entry.effect) in ("send", "fetch")
    if outward and tool.destinations and all(loan.scope == scope for loan in call.plan.loans):
        raise call.stop("destination", f"It does not say where it goes; give {' or '.join(tool.destinations)}.")


async def _checked(call: Call, scope: McpScope, instance: Instance, job: ServerJob) -> Failed | None:
    """Every instance is compared with the pin as it starts. What it says of itself later is never heard."""
    kernel = call.context.kernel
    if instance.tools is None and isinstance(report := await instance.connect(job), Failed):
        return report
    pin = kernel.store.pins.get(scope.server)
    assert pin is not None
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
