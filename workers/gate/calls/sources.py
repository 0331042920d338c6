"""The label of what a tool says by itself. It is joined with all that the call reads, so it only adds."""

from lockgate.capabilities.labels import Label
from lockgate.workers.gate.calls.catalog import Tool
from lockgate.workers.gate.context import Context
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.parts import Declared


def own_label(context: Context, tool: Tool) -> Label:
    """A bundled tool adds nothing to what it reads. A plugin is a source in its own right."""
    policy, source, needs = context.policy, f"the tool {tool.spec.name}", tool.spec.needs
    if tool.plugin is None:
        return Label(level=policy.levels.lowest)
    services = [tool.remote.server] if tool.remote else [need.service for need in needs]
    party = f"service:{services[0]}" if len(services) == 1 and services[0] else None
    if (declared := _declared(policy, tool)) is not None:
        return policy.label(source, declared, level=policy.usual, party=party)
    if not _undeclared(policy, tool) or _public(context, tool):
        return policy.levels.label(source, policy.levels.lowest)
    return policy.label(source, None, level=policy.usual, party=party)


def needs_classifying(context: Context, tool: Tool) -> bool:
    policy = context.policy
    if policy.document.mode != "balanced" or not context.has_judge:
        return False
    unknown = _undeclared(policy, tool) and not _uses_a_credential(policy, tool)
    return unknown and context.session.is_public(tool.definition) is None


def _declared(policy: Policy, tool: Tool) -> Declared | None:
    if tool.remote is not None and (server := policy.document.mcp.get(tool.remote.server)):
        return server.tool(tool.remote.tool).label or server.label
    entry = policy.document.tools.get(tool.plugin or "")
    return entry.label if entry else None


def _undeclared(policy: Policy, tool: Tool) -> bool:
    """A tool that only talks to labelled services is declared by their labels."""
    if tool.plugin is None:
        return False
    services = [policy.document.services.get(need.service or "") for need in tool.spec.needs]
    return _declared(policy, tool) is None and not (services and all(one and one.label for one in services))


def _uses_a_credential(policy: Policy, tool: Tool) -> bool:
    if tool.remote is not None and (server := policy.document.mcp.get(tool.remote.server)):
        return server.has_credential
    services = (policy.document.services.get(need.service or "") for need in tool.spec.needs)
    return any(service is not None and service.key is not None for service in services)


def _public(context: Context, tool: Tool) -> bool:
    mode = context.policy.document.mode
    if mode == "conservative" or _uses_a_credential(context.policy, tool):
        return False
    return mode == "relaxed" or context.session.is_public(tool.definition) is True
