"""The tools there are, from manifests read inside a sandbox, and which of them a grant can serve."""

import functools
import os

import trio
from pydantic import JsonValue

from lockgate.capabilities.manifest import Need, Plugin, ToolSpec
from lockgate.capabilities.orders import Describe
from lockgate.capabilities.requests import Described, Failed
from lockgate.kernel.calls.accounts import accounts_for
from lockgate.kernel.calls.tool import Tool as Tool
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Misuse, tasks
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.supervisor import Recipe
from lockgate.workers.policy.load import Policy


async def tools_of(kernel: Kernel, grant: Grant) -> dict[str, Tool]:
    """The bundled tools, and those of the plugins that the task may use. No other plugin is run."""
    policy = grant.policy
    may_delegate = not grant.gateway and len(grant.narrowed) < policy.document.limits.delegation_depth
    tools = {"delegate": Tool(_delegate(), None, None)} if may_delegate else {}
    sources = [("bundled", name) for name in _bundled(grant)]
    sources += [("plugin", name) for name in policy.document.tools if name in grant.uses]
    # A change of policy replaces this, so what is read under the old one is not kept for the new.
    known = kernel.catalog if policy is kernel.policy else {}
    if unread := [source for source in sources if source not in known]:

        async def read(kind: str, name: str) -> None:
            known[kind, name] = await _read_tools(kernel, policy, name, bundled=kind == "bundled")

        async with tasks() as nursery:
            for source in unread:
                nursery.start_soon(read, *source)
    for tool in (tool for source in sources for tool in known[source]):
        if tools.setdefault(tool.spec.name, tool) is not tool:
            raise Misuse(f"[tools.{tool.plugin}] has a tool called {tool.spec.name}, and that name is taken; rename it")
    for name in (name for name in policy.document.mcp if name in grant.uses):
        from lockgate.kernel.mcp.tools import pinned_tools

        tools = pinned_tools(kernel, name, policy.ceiling_for(gateway=grant.gateway)) | tools
    return tools


def _bundled(grant: Grant) -> list[str]:
    document = grant.policy.document
    wanted = {
        "files": True,
        "web": True,
        "shell": document.shell is not None,
        "search": document.search is not None,
        "mail": bool(document.mail),
        "calendar": bool(document.calendars),
        "contacts": document.contacts is not None,
        "memory": "memory" in grant.uses,
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


async def _read_tools(kernel: Kernel, policy: Policy, name: str, *, bundled: bool) -> list[Tool]:
    if bundled:
        plugin, recipe = None, Recipe.tool(policy.table, Plugin(module=f"lockgate.workers.tools.{name}"))
    else:
        plugin, recipe = name, plugin_recipe(policy, name)
    return [Tool(spec, plugin, recipe) for spec in (await read_manifest(kernel, plugin, recipe)).tools]


def plugin_recipe(policy: Policy, name: str) -> Recipe:
    return Recipe.tool(policy.table, policy.document.tools[name].plugin)


async def read_manifest(kernel: Kernel, name: str | None, recipe: Recipe) -> Described:
    what = "the bundled tools" if name is None else f"[tools.{name}]"
    plugin, seconds = recipe.spawn.plugin, recipe.spawn.cpu_seconds
    if plugin and plugin.path and not os.path.exists(plugin.path):
        raise Misuse(f"cannot load {what}: {plugin.path} does not exist")
    report: Described | Failed = Failed(reason=f"it did not load within {seconds} s")
    async with kernel.supervisor.worker(recipe) as worker:
        with trio.move_on_after(seconds):
            report = await converse(worker, Describe(), Described)
    if isinstance(report, Failed):
        raise Misuse(f"cannot load {what}: {report.reason}")
    return report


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
        case "command":
            return "shell" in grant.uses
        case "url":
            return bool(inner.hosts)
