"""Ways in to the parts of the kernel that are loaded only when they are first used.

Mail, calendars, memory, programs, MCP servers and the owner's occasional commands stay out of a kernel that has no
use for them. Only Lockgate's own code names what is loaded.
"""

import functools
import pkgutil
from collections.abc import Awaitable, Callable
from typing import Any

from lockgate.kernel.calls.tool import Tool
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.gate.apply import Received


@functools.cache
def handler(name: str) -> Callable[..., Awaitable[Any]]:
    """The function that a table names as "module:function", within the kernel."""
    found: Callable[..., Awaitable[Any]] = pkgutil.resolve_name(f"lockgate.kernel.{name}")
    return found


async def discover_servers(context: Context, names: set[str]) -> None:
    if names & context.last_grant().policy.document.mcp.keys():
        from lockgate.kernel.mcp.pinning import discover

        await discover(context, names)


def descriptions_in(context: Context, tools: list[Tool]) -> list[Received]:
    """What a session receives by being shown these tools."""
    if not any(tool.remote for tool in tools):
        return []
    from lockgate.kernel.mcp.pinning import described_from

    return described_from(context, tools)


async def measure_folders(context: Context, tool: Tool) -> None:
    context.beyond_undo = {}
    if tool.program is not None:
        from lockgate.kernel.programs.watch import measured_extent

        if tool.program in context.last_grant().uses:
            await measured_extent(context, tool.program, context.last_grant())


async def recover_programs(kernel: Kernel) -> None:
    if kernel.store.file_labels.marks():
        from lockgate.kernel.programs.watch import recover

        await recover(kernel)
