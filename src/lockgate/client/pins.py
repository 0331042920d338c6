"""Shows how an MCP server differs from its pin."""

import difflib

from lockgate.capabilities.control import PinServer, Reported
from lockgate.capabilities.events import PinReport
from lockgate.capabilities.stored.pins import Pin
from lockgate.capabilities.suggestions import suggestion
from lockgate.client.connection import Connection, LockgateError, UsageError, decoded, first_part

MAX_DIFF_LINES = 20_000


async def servers_named(connection: Connection, server: str | None) -> list[str]:
    servers = [name for name, one in (await connection.table()).resources.items() if one.kind == "mcp"]
    if server is not None and server not in servers:
        raise UsageError(f"the policy has no [mcp.{server}]{suggestion(server, servers)}")
    return servers if server is None else [server]


async def compare(connection: Connection, session: str, server: str) -> PinReport:
    try:
        if not (reports := await connection.collect(PinServer(session=session, server=server), Reported)):
            raise LockgateError("its tools were not reported")
    except UsageError:
        raise
    except LockgateError as error:
        return PinReport(server=server, state="failed", lines=(str(error),), digest="")
    found, *stored = (decoded(first_part(report), Pin) for report in reports)
    pinned = next(iter(stored), None)
    seen = pinned.text.split("\n") if pinned and pinned.label is None else []
    lines = tuple(difflib.unified_diff(seen, found.text.split("\n"), "pinned", "now", lineterm=""))
    if len(lines) > MAX_DIFF_LINES:
        return PinReport(server=server, state="failed", lines=("the difference is too long to show",), digest="")
    differs = pinned is not None and (pinned.digest != found.digest or bool(pinned.changed))
    return PinReport(
        server=server, state="changed" if differs else "same" if seen else "new", lines=lines, digest=found.digest
    )
