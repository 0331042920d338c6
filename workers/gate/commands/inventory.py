"""What each tool could touch under a grant, for the person to read. It decides nothing and records nothing."""

from lockgate.capabilities.commands import ListReach
from lockgate.capabilities.events import Notice, Place, ServerReach, ToolReach, Touch
from lockgate.capabilities.reach import bounds_of, file_label
from lockgate.capabilities.scopes import ContactsScope, McpScope, ServiceScope, ShellScope
from lockgate.capabilities.specs import Need
from lockgate.workers.gate.calls.accounts import account_scope, accounts_for
from lockgate.workers.gate.calls.catalog import offered, tools_of
from lockgate.workers.gate.calls.programs import network_of
from lockgate.workers.gate.calls.sources import own_label
from lockgate.workers.gate.calls.survey import survey
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.grants import Grant
from lockgate.workers.policy.programs import Confined


async def list_reach(context: Context, command: ListReach) -> None:
    grant, front = context.grant(), context.front
    tools = await tools_of(context, grant)
    served = offered(tools, grant)
    for tool in tools.values():
        plugin = entry.plugin if (entry := grant.table.resource("plugin", tool.plugin or "")) else None
        reach = ToolReach(
            plugin=tool.plugin,
            spec=tool.spec,
            offered=tool in served,
            disabled=tool.disabled,
            server=_server(context, tool.remote) if tool.remote else None,
            label=own_label(context, tool),
            touches=tuple(Touch(need=need, places=tuple(_places(context, need))) for need in tool.spec.needs),
            code=tuple(plugin.readable) if plugin else (),
        )
        await front.emit(reach)
    for name in grant.policy.document.mcp:
        if name in grant.uses and context.kernel.pins.get(name) is None:
            await front.emit(Notice(text=f"{name} has never been started; `lockgate tools pin {name}` lists its tools"))


def _server(context: Context, scope: McpScope) -> ServerReach:
    entry = context.policy.document.mcp[scope.server]
    places = [Place(name=entry.shown_url)] if entry.url else _program(context, scope, entry)
    return ServerReach(effect=entry.effect_of(scope.tool), places=tuple(places))


def _places(context: Context, need: Need) -> list[Place]:
    grant = context.grant()
    match need.kind:
        case "folder" if need.every:
            return [Place(name=path, label=file_label(grant, path, None)) for path in grant.skill_folders]
        case "readable_file" | "writable_file" | "folder":
            return _folders(grant, write=need.kind == "writable_file")
        case "url":
            return [Place(name="any public host" if str(host) == "*" else str(host)) for host in grant.hosts]
        case "service":
            return _service(need, grant)
        case "recipients":
            people = [*grant.recipients, *grant.policy.document.own_addresses] if grant.recipients else ["anyone"]
            return [Place(name=name) for name in people]
        case "mailbox" | "message" | "calendar" | "event":
            whole = need.model_copy(update={"kind": "mailbox" if need.kind in ("mailbox", "message") else "calendar"})
            scopes = {name: account_scope(whole, name, grant) for name in accounts_for(need, grant)}
            return [Place(name=name, label=bounds_of(scope, grant).label) for name, scope in scopes.items()]
        case "memory":
            return [Place(name="your notes")] if "memory" in grant.uses else []
        case "contacts":
            label = bounds_of(ContactsScope(), grant).label
            return [Place(name="the address book", label=label)] if label else []
        case "background":
            return [Place(name="this session's background commands")]
        case "command":
            return _program(context, ShellScope(command="true"), grant.policy.document.shell)


def _folders(grant: Grant, *, write: bool) -> list[Place]:
    """Each granted root, and each place within one that the policy labels apart."""
    labelled = (entry.path for entry in grant.policy.document.files.values() if entry.label)
    paths = dict.fromkeys([*(root.path for root in grant.roots), *labelled])
    allowed = [path for path in paths if grant.bars_file(path, write=write) is None]
    return [Place(name=path, label=file_label(grant, path, None)) for path in allowed]


def _service(need: Need, grant: Grant) -> list[Place]:
    service = grant.policy.document.services.get(need.service or "")
    if service is None:
        return []
    allow = need.allow or tuple(service.allow)
    reach = bounds_of(ServiceScope(name=need.service or "", allow=allow), grant)
    return [] if reach.barred else [Place(name=f"{service.url} ({', '.join(allow)})", label=reach.label)]


def _program(context: Context, scope: ShellScope | McpScope, entry: Confined | None) -> list[Place]:
    grant = context.grant()
    if entry is None or (extent := survey(context, scope).extent) is None:
        return []
    folders = [
        Place(name=f"{one.path} ({'write' if one.write else 'read'})", label=file_label(grant, one.stands_for, None))
        for one in extent.folders
    ]
    network = [
        Place(name=one.destination.shown, label=one.label) for one in network_of(extent, grant) if one.destination
    ]
    secrets = [Place(name=f"the real secret in ${variable}") for variable in entry.real_secrets]
    return [*folders, *network, *secrets] or [Place(name="no folder and no host")]
