"""What a call to an MCP server's tool reaches. Only the policy says what a tool does, never the server."""

from dataclasses import replace

from lockgate.capabilities.scopes import McpScope
from lockgate.kernel.calls.programs import program_reach
from lockgate.kernel.calls.reach import Reach, topic_limit
from lockgate.kernel.gate.values import Destination
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.store.file_labels import FileLabels
from lockgate.workers.policy.servers import Mcp


def survey_mcp(scope: McpScope, grant: Grant, stored: FileLabels) -> Reach:
    entry = grant.policy.document.mcp[scope.server]
    extent = extent_of(scope.server, grant, stored)
    reach, tool = program_reach(extent, grant), entry.tool(scope.tool)
    if reach.barred is not None:
        return reach
    effect = tool.effect or entry.effect
    # Its hosts are the server's own business: what counts is the server's clearance.
    local = [one for one in reach.destinations if one.kind in ("store", "person") and effect != "read"]
    found = [*local, *_server(scope, entry, grant, effect, reads_files=bool(extent.folders))]
    return replace(reach, destination=next(iter(found), None), also=tuple(found[1:]))


def _server(scope: McpScope, entry: Mcp, grant: Grant, effect: str | None, *, reads_files: bool) -> list[Destination]:
    if not entry.has_network:
        within = Destination(kind="store", name=scope.server, effect="fetch", clearance="", owned=True)
        return [] if entry.clearance is None else [within.model_copy(update={"clearance": entry.clearance})]
    vouched = entry.vouched or grant.explicit
    server = Destination(
        kind="service",
        name=scope.server,
        effect="fetch" if effect in ("read", "fetch") else "send",
        clearance=entry.clearance or grant.policy.usual,
        named=vouched,
        topics=None if grant.explicit else topic_limit(entry.topics),
    )
    named_elsewhere = bool(entry.tool(scope.tool).destinations)
    if effect is None or (effect == "send" and not named_elsewhere):
        return [server.model_copy(update={"kind": "unknown", "name": f"wherever {scope.server} sends", "named": False})]
    if reads_files and not vouched:
        # What the policy says of a tool speaks for its arguments, and not for the files that its server could send.
        return [server]
    if effect == "fetch" and not named_elsewhere:
        return [server]
    return [
        server.model_copy(update={"kind": "store", "effect": "write" if effect == "write" else "fetch", "owned": True})
    ]
