"""A server's tools as they are offered: only ever its pinned words, with the policy's account of what each does."""

import re

from lockgate.capabilities.gating import Source
from lockgate.capabilities.mcp import McpTool
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.capabilities.stored.pins import Pin, changed
from lockgate.workers.gate.apply import Received
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.context import Context
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.servers import Mcp


def pinned_tools(policy: Policy, server: str, pin: Pin | None, ceiling: str) -> dict[str, Tool]:
    entry = policy.document.mcp[server]
    if pin is None:
        return {}
    enabled = (one for one in reversed(pin.tools) if entry.tool(one.name).enabled)
    tools = (_tool(policy, server, entry, pin, one, ceiling) for one in enabled)
    return {tool.spec.name: tool for tool in tools}


def described_from(context: Context, tools: list[Tool]) -> list[Received]:
    """What a session receives by being shown these tools."""
    servers = dict.fromkeys(tool.remote.server for tool in tools if tool.remote)
    pins = ((f"the tool descriptions of {name}", context.kernel.pins.get(name)) for name in servers)
    return [
        Received(source, sourced(context.policy.table, source, pin.label)) for source, pin in pins if pin and pin.label
    ]


def _tool(policy: Policy, server: str, entry: Mcp, pin: Pin, described: McpTool, ceiling: str) -> Tool:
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
    elif pin.label is not None and policy.levels.above(pin.label.level, ceiling):
        disabled = f"{server} could read {pin.label.level} files as it described its tools; run `lockgate tools pin`."
    return Tool(spec, server, Source(of="server", name=server), McpScope(server=server, tool=described.name), disabled)
