"""A server's tools as they are offered: only ever its pinned words, with the policy's account of what each does."""

import hashlib
import re

from pydantic import ValidationError

from lockgate.capabilities.gating import Source
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.mcp import McpTool
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.capabilities.stored.pins import Pin, changed
from lockgate.workers.gate.apply import Received
from lockgate.workers.gate.calls.mcp_schemas import TooComplex, portable
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.context import Context
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.servers import Mcp

LONGEST_NAME, LONGEST_DESCRIPTION = 64, 8_192


def pinned_tools(policy: Policy, server: str, pin: Pin | None, ceiling: str) -> dict[str, Tool]:
    entry = policy.document.mcp[server]
    if pin is None:
        return {}
    enabled = {one.name: one for one in reversed(pin.tools) if entry.tool(one.name).enabled}
    names = offered_names(server, [one.name for one in pin.tools if one.name in enabled])
    return {names[own]: _tool(policy, server, entry, pin, one, names[own], ceiling) for own, one in enabled.items()}


def offered_names(server: str, tools: list[str]) -> dict[str, str]:
    """By each tool's own name. Of those that would be called the same, all but the first end in a digest."""
    plain = {tool: re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool}")[:LONGEST_NAME] for tool in tools}
    names = {tool: name for name, tool in {name: tool for tool, name in reversed(plain.items())}.items()}
    for tool in (tool for tool in plain if tool not in names):
        name, digest = plain[tool], tool
        while name in names.values():
            digest = hashlib.sha256(digest.encode()).hexdigest()
            name = f"{plain[tool][: LONGEST_NAME - 9]}_{digest[:8]}"
        names[tool] = name
    return names


def described_from(context: Context, tools: list[Tool]) -> list[Received]:
    """What a session receives by being shown these tools."""
    servers = dict.fromkeys(tool.remote.server for tool in tools if tool.remote)
    pins = ((f"the tool descriptions of {name}", context.kernel.pins.get(name)) for name in servers)
    return [
        Received(source, sourced(context.policy.table, source, pin.label)) for source, pin in pins if pin and pin.label
    ]


def _tool(policy: Policy, server: str, entry: Mcp, pin: Pin, described: McpTool, name: str, ceiling: str) -> Tool:
    declared, disabled = entry.tool(described.name), None
    needs = tuple(
        Need(parameter=parameter, kind="recipients" if kind == "address" else "url")
        for parameter, kind in declared.destinations.items()
        if parameter not in declared.name_parameters
    )

    def spec_of(parameters: JsonObject, words: str) -> ToolSpec:
        text = f"{described.description}\n\n{words}"[:LONGEST_DESCRIPTION] if words else described.description
        return ToolSpec(
            name=name, description=text, parameters=parameters, needs=needs, irreversible=declared.irreversible
        )

    try:
        spec = spec_of(*portable(described.parameters))
    except (TooComplex, ValidationError, RecursionError):
        spec, disabled = spec_of(described.parameters, ""), f"{name} has a schema that is too complex to be offered."
    properties = spec.parameters.get("properties")
    roles = dict.fromkeys(declared.encloses, "its enclosure") | dict.fromkeys(declared.destinations, "its destination")
    absent = [one for one in roles if not isinstance(properties, dict) or one not in properties]
    if pin.identity != entry.identity:
        disabled = changed(server, f"The command or URL of {server}")
    elif described.name in pin.changed:
        disabled = changed(server, name)
    elif absent:
        disabled = f"{name} has no parameter {absent[0]}, which the policy gives as {roles[absent[0]]}."
    elif pin.label is not None and policy.levels.above(pin.label.level, ceiling):
        disabled = f"{server} could read {pin.label.level} files as it described its tools; run `lockgate tools pin`."
    source, scope = Source(of="server", name=server), McpScope(server=server, tool=described.name)
    return Tool(spec, server, source, scope, disabled, tuple(declared.name_parameters.items()))
