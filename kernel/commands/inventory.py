"""What each tool could touch under a grant, for the person to read. It decides nothing and records nothing."""

import os

from lockgate.capabilities.commands import ListReach
from lockgate.capabilities.events import Notice, Place, ServerReach, ToolReach, Touch
from lockgate.capabilities.manifest import Need
from lockgate.capabilities.scopes import ContactsScope, McpScope, ServiceScope
from lockgate.kernel.calls.accounts import account_scope, accounts_for
from lockgate.kernel.calls.catalog import offered, tools_of
from lockgate.kernel.calls.programs import network_of
from lockgate.kernel.calls.reach import file_label
from lockgate.kernel.calls.sources import own_label
from lockgate.kernel.calls.survey import survey
from lockgate.kernel.commands.opening import record_for
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.file_labels import FileLabels
from lockgate.kernel.store.keys import KEY_BYTES, Vault
from lockgate.workers.policy.programs import Confined


async def list_reach(kernel: Kernel, front: Front, command: ListReach) -> None:
    _, record = record_for(kernel, command.session)
    context = Context(kernel, Session(kernel.store, "", Vault(os.urandom(KEY_BYTES)), record), front, False)
    grant, stored = context.grant(), kernel.store.file_labels
    tools = await tools_of(kernel, grant)
    served = offered(tools, grant)
    for tool in tools.values():
        plugin = tool.recipe.spawn.plugin if tool.recipe else None
        reach = ToolReach(
            plugin=tool.plugin,
            spec=tool.spec,
            offered=tool in served,
            disabled=tool.disabled,
            server=_server(tool.remote, grant) if tool.remote else None,
            label=own_label(context, tool),
            touches=tuple(Touch(need=need, places=tuple(_places(need, grant, stored))) for need in tool.spec.needs),
            code=tuple(plugin.readable) if plugin else (),
        )
        await front.emit(reach)
    for name in grant.policy.document.mcp:
        if name in grant.uses and kernel.store.pins.get(name) is None:
            await front.emit(Notice(text=f"{name} has never been started; `lockgate tools pin {name}` lists its tools"))


def _server(scope: McpScope, grant: Grant) -> ServerReach:
    entry = grant.policy.document.mcp[scope.server]
    places = [Place(name=str(entry.url))] if entry.url else _program(scope.server, entry, grant)
    return ServerReach(effect=entry.tool(scope.tool).effect or entry.effect, places=tuple(places))


def _places(need: Need, grant: Grant, stored: FileLabels) -> list[Place]:
    match need.kind:
        case "readable_file" | "writable_file" | "folder":
            return _folders(grant, write=need.kind == "writable_file")
        case "url":
            return [Place(name="any public host" if str(host) == "*" else str(host)) for host in grant.hosts]
        case "service":
            return _service(need, grant, stored)
        case "recipients":
            people = [*grant.recipients, *grant.policy.document.own_addresses] if grant.recipients else ["anyone"]
            return [Place(name=name) for name in people]
        case "mailbox" | "message" | "calendar" | "event":
            whole = need.model_copy(update={"kind": "mailbox" if need.kind in ("mailbox", "message") else "calendar"})
            scopes = {name: account_scope(whole, name, grant) for name in accounts_for(need, grant)}
            return [Place(name=name, label=survey(scope, grant, stored).label) for name, scope in scopes.items()]
        case "memory":
            return [Place(name="your notes")] if "memory" in grant.uses else []
        case "contacts":
            label = survey(ContactsScope(), grant, stored).label
            return [Place(name="the address book", label=label)] if label else []
        case "command":
            return _program("shell", grant.policy.document.shell, grant)


def _folders(grant: Grant, *, write: bool) -> list[Place]:
    """Each granted root, and each place within one that the policy labels apart."""
    labelled = (entry.path for entry in grant.policy.document.files.values() if entry.label)
    paths = dict.fromkeys([*(root.path for root in grant.roots), *labelled])
    allowed = [path for path in paths if grant.bars_file(path, write=write) is None]
    return [Place(name=path, label=file_label(grant, path, None)) for path in allowed]


def _service(need: Need, grant: Grant, stored: FileLabels) -> list[Place]:
    service = grant.policy.document.services.get(need.service or "")
    if service is None:
        return []
    allow = need.allow or tuple(service.allow)
    reach = survey(ServiceScope(name=need.service or "", allow=allow), grant, stored)
    return [] if reach.barred else [Place(name=f"{service.url} ({', '.join(allow)})", label=reach.label)]


def _program(name: str, entry: Confined | None, grant: Grant) -> list[Place]:
    if entry is None or name not in grant.uses:
        return []
    extent = extent_of(name, grant, None)
    folders = [
        Place(name=f"{one.path} ({'write' if one.write else 'read'})", label=file_label(grant, one.stands_for, None))
        for one in extent.folders
    ]
    network = [
        Place(name=one.destination.shown, label=one.label) for one in network_of(extent, grant) if one.destination
    ]
    secrets = [Place(name=f"the real secret in ${variable}") for variable in entry.real_secrets]
    return [*folders, *network, *secrets] or [Place(name="no folder and no host")]
