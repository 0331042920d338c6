"""A server's tools as they are offered: only ever its pinned words, with the policy's account of what each does."""

import re

from lockgate.capabilities.manifest import Need, ToolSpec
from lockgate.capabilities.mcp import McpTool
from lockgate.capabilities.scopes import McpScope
from lockgate.kernel.calls.tool import Tool
from lockgate.kernel.core import Kernel
from lockgate.kernel.store.pins import Pin
from lockgate.workers.policy.servers import Mcp


def pinned_tools(kernel: Kernel, server: str, ceiling: str) -> dict[str, Tool]:
    entry, pin = kernel.policy.document.mcp[server], kernel.store.pins.get(server)
    if pin is None:
        return {}
    enabled = (one for one in reversed(pin.tools) if entry.tool(one.name).enabled)
    tools = (_tool(kernel, server, entry, pin, one, ceiling) for one in enabled)
    return {tool.spec.name: tool for tool in tools}


def changed(server: str, what: str) -> str:
    return f"{what} has changed since it was pinned; `lockgate tools pin {server}` shows how, and enables it again."


def _tool(kernel: Kernel, server: str, entry: Mcp, pin: Pin, described: McpTool, ceiling: str) -> Tool:
    declared, name = entry.tool(described.name), re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{described.name}")[:64]
    needs = tuple(
        Need(parameter=parameter, kind="recipients" if kind == "address" else "url")
        for parameter, kind in declared.destinations.items()
    )
    spec = ToolSpec(
        name=name,
        description=described.description,
        parameters=described.parameters,
        needs=needs,
        irreversible=declared.irreversible,
    )
    properties = described.parameters.get("properties")
    absent = [one for one in declared.destinations if not isinstance(properties, dict) or one not in properties]
    disabled = None
    if pin.identity != entry.identity:
        disabled = changed(server, f"The command or URL of {server}")
    elif described.name in pin.changed:
        disabled = changed(server, name)
    elif absent:
        disabled = f"{name} has no parameter {absent[0]}, which the policy gives as its destination."
    elif pin.label is not None and kernel.policy.levels.above(pin.label.level, ceiling):
        disabled = f"{server} could read {pin.label.level} files as it described its tools; run `lockgate tools pin`."
    return Tool(spec, server, None, McpScope(server=server, tool=described.name), disabled)
