"""The tools there are, from manifests read inside a sandbox, and which of them a grant can serve."""

import functools
import json

from pydantic import JsonValue

from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import Discover, Source
from lockgate.capabilities.relayed import Described
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.capabilities.tasks import tasks
from lockgate.workers.gate.calls.accounts import accounts_for
from lockgate.workers.gate.calls.errand_calls import errand_tool
from lockgate.workers.gate.calls.mcp_tools import pinned_tools
from lockgate.workers.gate.calls.tool import Tool as Tool
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.kernel import report_in

_GIVE_WAY = ("answer_event", "answer_invitation", "list_skills", "read_event", "release_mail")
"""Bundled tools that are younger than some plugins. A plugin keeps such a name."""


async def tools_of(context: Context, grant: Grant) -> dict[str, Tool]:
    """The bundled tools, and those of the plugins that the task may use. No other plugin is run."""
    policy, known = grant.policy, context.session.known.tools
    may_delegate = not (grant.gateway or grant.guest) and len(grant.narrowed) < policy.document.limits.delegation_depth
    tools = {"delegate": Tool(_delegate(), None, None)} if may_delegate else {}
    sources = [Source(of="bundled", name=name) for name in _bundled(grant)]
    sources += [Source(of="plugin", name=name) for name in policy.document.tools if name in grant.uses]

    async def read(source: Source) -> None:
        described = report_in(await context.kernel.wait_for(source), Described)
        if isinstance(described, Failed):
            raise Misuse(f"cannot load [tools.{source.name}]: {described.reason}")
        known[source] = [Tool(spec, source.name if source.of == "plugin" else None, source) for spec in described.tools]

    if unread := [source for source in sources if source not in known]:
        async with tasks() as nursery:
            for source in unread:
                nursery.start_soon(read, source)
    for tool in (tool for source in sources for tool in known[source]):
        if tool.spec.name in _GIVE_WAY and (tool.spec.name not in tools or tools[tool.spec.name].plugin is None):
            tools[tool.spec.name] = tool
        elif tools.setdefault(tool.spec.name, tool) is not tool:
            raise Misuse(f"[tools.{tool.plugin}] has a tool called {tool.spec.name}, and that name is taken; rename it")
    for name in (name for name in policy.document.mcp if name in grant.uses):
        pin = context.kernel.pins.get(name)
        if (key := (name, context.ceiling, pin and pin.model_dump_json())) not in known:
            known[key] = list(pinned_tools(policy, name, pin, context.ceiling).values())
        tools = {tool.spec.name: tool for tool in known[key]} | tools
    history = context.session.history
    if history.errand is not None:
        return {name: tool for name, tool in tools.items() if name in history.errand.tools}
    return errand_tool(history.plan if context.planning and context.session.record.parent is None else None) | tools


async def discover_servers(context: Context, names: set[str]) -> None:
    """Have the kernel pin those of these servers that have never been used."""
    if servers := tuple(name for name in context.policy.document.mcp if name in names):
        context.faults = json.loads(await context.kernel.wait_for(Discover(servers=servers)))


def _bundled(grant: Grant) -> list[str]:
    document = grant.policy.document
    wanted = {
        "files": not grant.guest,
        "skills": bool(grant.skill_folders) and not grant.guest,
        "web": True,
        "shell": document.shell is not None and not grant.guest,
        "search": document.search is not None,
        "mail": bool(document.mail),
        "calendar": bool(document.calendars),
        "contacts": document.address_book is not None,
        "memory": "memory" in grant.uses,
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def offered(tools: dict[str, Tool], grant: Grant) -> list[Tool]:
    return [
        tool
        for tool in tools.values()
        if tool.disabled is None and all(_served(tool.spec, need, grant) for need in tool.spec.needs)
    ]


def required(spec: ToolSpec) -> list[str]:
    names = spec.parameters.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


@functools.cache
def _delegate() -> ToolSpec:
    strings: JsonValue = {"type": "array", "items": {"type": "string"}}
    properties: JsonValue = {
        "task": {"type": "string"},
        "grants": strings,
        "seconds": {"type": "integer", "default": 600},
        "answer": {"enum": ["text", "boolean", "number", "date", "choice"], "type": "string", "default": "text"},
        "choices": strings,
    }
    description = (
        "Give a self-contained task to a helper that sees none of this conversation. `grants` is all that it may "
        "use, within your own: read:PATH, write:PATH, web:HOST, send:ADDRESS, use:NAME. If you ask for an answer "
        "that is not text, whatever it reads cannot instruct you."
    )
    parameters: dict[str, JsonValue] = {"type": "object", "properties": properties, "required": ["task", "grants"]}
    return ToolSpec(name="delegate", description=description, parameters=parameters)


def _served(spec: ToolSpec, need: Need, grant: Grant) -> bool:
    if need.kind == "service":
        return need.service in grant.uses and need.service in grant.policy.document.services
    if need.kind in ("memory", "contacts"):
        return need.kind in grant.uses
    if need.kind in ("mailbox", "message", "calendar", "event"):
        return bool(accounts_for(need, grant))
    if need.default is None and need.parameter not in required(spec):
        return True
    inner = grant.layers[-1]
    match need.kind:
        case "readable_file" | "folder":
            return bool(inner.roots)
        case "writable_file":
            return any(root.write for root in inner.roots)
        case "recipients":
            return True
        case "command" | "background":
            return "shell" in grant.uses
        case "url":
            return bool(inner.hosts)
