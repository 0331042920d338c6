"""What a call to an MCP server's tool reaches. Only the policy says what a tool does, never the server."""

from dataclasses import replace

from pydantic import JsonValue

from lockgate.capabilities.gating import Loan
from lockgate.capabilities.programs import Extent
from lockgate.capabilities.scopes import McpScope
from lockgate.workers.gate.calls.programs import asking_folders, program_reach
from lockgate.workers.gate.calls.reach import Reach, topic_limit
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.values import Destination, Request
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.servers import Mcp


def unaddressed(policy: Policy, scope: McpScope | None, loans: tuple[Loan, ...], request: Request) -> str | None:
    """With every destination left out, the gate has decided nobody, and the server would choose for itself."""
    if scope is None or (entry := policy.document.mcp.get(scope.server)) is None:
        return None
    tool = entry.tool(scope.tool)
    outward = entry.has_network and entry.effect_of(scope.tool) in ("send", "fetch")
    named = any(ServiceName.of(one.party) for one in request.destinations)
    if outward and tool.destinations and not named and all(loan.scope == scope for loan in loans):
        return f"It does not say where it goes; give {' or '.join(tool.destinations)}."
    return None


def enclosed(policy: Policy, scope: McpScope, arguments: dict[str, JsonValue]) -> list[Reach]:
    """The gate cannot see a stored item that the server would send, so it has the server's own label."""
    entry = policy.document.mcp.get(scope.server)
    if entry is None or all(arguments.get(one) in (None, "", []) for one in entry.tool(scope.tool).encloses):
        return []
    source = f"what {scope.server} would enclose"
    label = policy.label(source, entry.label, level=policy.usual, party=f"service:{scope.server}")
    return [Reach(label=label)]


def may_not_write(scope: McpScope | None, extent: Extent | None, grant: Grant) -> tuple[str, ...]:
    """A tool that is declared to read was not decided as a write, so it may not write where that would have asked."""
    if scope is None or extent is None or (entry := grant.policy.document.mcp.get(scope.server)) is None:
        return ()
    return asking_folders(extent, grant) if entry.effect_of(scope.tool) == "read" else ()


def mcp_reach(scope: McpScope, extent: Extent, grant: Grant) -> Reach:
    entry = grant.policy.document.mcp[scope.server]
    reach = program_reach(extent, grant)
    if reach.barred is not None:
        return reach
    effect = entry.effect_of(scope.tool)
    # Its hosts are the server's own business: what counts is the server's clearance.
    local = [one for one in reach.destinations if one.kind in ("store", "person") and effect != "read"]
    found = [*local, *_server(scope, entry, grant, effect, reads_files=bool(extent.folders))]
    return replace(reach, destination=next(iter(found), None), also=tuple(found[1:]))


def _server(scope: McpScope, entry: Mcp, grant: Grant, effect: str | None, *, reads_files: bool) -> list[Destination]:
    if not entry.has_network:
        within = Destination(kind="store", name=scope.server, effect="fetch", clearance="", owned=True)
        return [] if entry.clearance is None else [within.model_copy(update={"clearance": entry.clearance})]
    vouched = entry.vouched or grant.vouches_service(scope.server)
    server = Destination(
        kind="service",
        name=scope.server,
        effect="fetch" if effect in ("read", "fetch") else "send",
        clearance=entry.clearance or grant.policy.usual,
        named=vouched,
        topics=None if grant.vouches_service(scope.server) else topic_limit(entry.topics),
    )
    named_elsewhere = bool(entry.tool(scope.tool).destinations)
    if effect is None or (effect == "send" and not named_elsewhere):
        return [server.model_copy(update={"kind": "unknown", "name": f"wherever {scope.server} sends", "named": False})]
    if reads_files and not vouched:
        # What the policy says of a tool speaks for its arguments, and not for the files that its server could send.
        return [server]
    if effect == "fetch" and not named_elsewhere:
        return [server]
    plan = grant.policy.document.plan
    in_plans = effect in ("write", "send") and plan is not None and scope.server in plan.reviewed
    store = {"kind": "store", "effect": "write" if effect == "write" else "fetch", "owned": True}
    return [server.model_copy(update=store | {"area": grant.area(f"server:{scope.server}") if in_plans else None})]
