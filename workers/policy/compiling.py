"""Turns a checked document into the kernel's table, filling in every default."""

from collections.abc import Iterator
from typing import Literal

from lockgate.capabilities import policy
from lockgate.capabilities.chat_channel import AUDIENCE
from lockgate.capabilities.compiling import Compile
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.policy import Endpoint, Host, Limits, Login, PathEntry, Resource, Sandbox, Table
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.workers.policy import schema
from lockgate.workers.policy.accounts import Mail, Server
from lockgate.workers.policy.calendars import Calendar, domain_of
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.guarded import guards_of
from lockgate.workers.policy.labelling import USUAL_TOPICS, default_level, label_of
from lockgate.workers.policy.logins import calendar_login, login_settings, mail_login, server_login
from lockgate.workers.policy.parts import Declared, Secret
from lockgate.workers.policy.programs import WORKING_FOLDER, Confined
from lockgate.workers.policy.routes import other_apis, routes_of
from lockgate.workers.policy.schema import Document, Service
from lockgate.workers.policy.servers import Mcp


def table_of(document: Document, digest: str, order: Compile, disk: Disk) -> Table:
    levels = Levels(tuple(document.levels))
    default = default_level(levels)
    routes = routes_of(document, default, order.variables)
    secrets = (*(route.key for route in routes if route.key), *(one.source for one in _secrets(document)))
    audiences = {name: entry.clearance or default for name, entry in document.audiences.items()}
    channel = None
    if document.channel is not None:
        channel = document.channel.compiled(default, secrets)
        secrets, audiences = (*secrets, document.channel.token.source), audiences | {AUDIENCE: channel.clearance}
    logins = (
        *(mail_login(name, account) for name, account in document.mail.items()),
        *(calendar_login(name, calendar) for name, calendar in document.calendars.items()),
        *(server_login(name, server) for name, server in document.mcp.items()),
    )
    # Of two entries that cover a host, the more specific one counts.
    patterns = sorted(document.hosts, key=lambda one: (one.exact, len(one.host), one.port is not None), reverse=True)
    hosts = [*((one, document.hosts[one]) for one in patterns), (HostPattern("*", None), schema.Host.model_construct())]
    return Table(
        digest=digest,
        path=order.path,
        levels=levels,
        default_level=default,
        topics=_topics(document),
        working_folder=document.working_folder,
        paths=tuple(_path(name, entry, levels) for name, entry in document.files.items()),
        guards=guards_of(document, secrets, order, disk),
        web=tuple(document.web.hosts),
        hosts=tuple(_host(pattern, entry, levels) for pattern, entry in hosts),
        own_addresses=tuple(document.own_addresses),
        recipients={address: entry.clearance or default for address, entry in document.recipients.items()},
        resources=dict(_resources(document, levels)),
        screen_stages={name: tuple(entry.on) for name, entry in document.screens.items()},
        screens={name: entry.plugin for name, entry in document.screens.items()},
        routes=routes,
        guest_routes=(*routes, *other_apis(document, default, order.variables)),
        judge_route=document.judge.route,
        plan_route=(document.plan.route if document.plan else None) or document.judge.route,
        audiences=audiences,
        channel=channel,
        gateway_clearance=document.gateway.clearance or default,
        secrets=(*secrets, *filter(None, logins)),
        oauth=login_settings(document),
        schedules=tuple(one.compiled(name).model_dump(mode="json") for name, one in document.schedules.items()),
        limits=Limits(**dict(document.limits)),
        keep_days=document.ledger.keep_days,
        prune_after=document.ledger.prune_after(),
        sandbox=Sandbox(**dict(document.sandbox)),
        proxy=document.proxy.compiled() if document.proxy else None,
    )


def _secrets(document: Document) -> Iterator[Secret]:
    yield from (service.key for service in document.services.values() if service.key)
    yield from [document.proxy.password] if document.proxy and document.proxy.password else []
    for section in (document.mail, document.calendars, document.programs):
        for entry in section.values():
            yield from entry.secrets()


def _topics(document: Document) -> tuple[str, ...]:
    """Lockgate's own, and those that the person has named."""
    sections = (document.files, document.hosts, document.services, document.tools)
    labels = [
        entry.label
        for section in (*sections, document.mail, document.calendars, document.mcp)
        for entry in section.values()
    ]
    return tuple(sorted({*USUAL_TOPICS, *(topic for label in labels if label for topic in label.topics or ())}))


def _readers(declared: Declared | None) -> tuple[str, ...]:
    return tuple(declared.readers) if declared else ()


def _source(secret: Secret | None) -> policy.Secret | None:
    return secret.source if secret else None


def _path(name: str, entry: schema.Files, levels: Levels) -> PathEntry:
    label = label_of(levels, entry.path, entry.label, level=default_level(levels), topics=("documents",))
    return PathEntry(
        name=name,
        path=entry.path,
        access=entry.access,
        label=label if entry.label else None,
        shared_with=_readers(entry.label),
        grant_only=entry.grant_only,
        reveal=tuple(entry.reveal),
    )


def _host(pattern: HostPattern, entry: schema.Host, levels: Levels) -> Host:
    label = label_of(levels, str(pattern), entry.label, level=levels.lowest)
    # Its sources are named for each host that is reached.
    label = label.model_copy(update={"sources": ()})
    return Host(pattern=pattern, label=label, clearance=entry.clearance or default_level(levels))


def _resources(document: Document, levels: Levels) -> Iterator[tuple[str, Resource]]:
    default, highest = default_level(levels), levels.highest
    for name, service in document.services.items():
        yield name, _service(name, service, levels)
    for name, tools in document.tools.items():
        label = label_of(levels, f"the plugin {name}", tools.label, level=default) if tools.label else None
        plugin = tools.plugin.model_copy(update={"audit": tools.audit})
        yield name, Resource(kind="plugin", clearance=highest, label=label, plugin=plugin)
    for name, account in document.mail.items():
        yield name, _mailbox(name, account, document, levels)
    for name, calendar in document.calendars.items():
        yield name, _calendar(name, calendar, document, levels)
    for name, server in document.mcp.items():
        yield name, _mcp(name, server, document, levels)
    if document.memory.enabled:
        yield "memory", Resource(kind="memory", clearance=highest)
    if (contacts := document.contacts) and contacts.path:
        label = label_of(levels, "the address book", contacts.label, level=default, topics=("contacts",))
        yield "contacts", Resource(kind="contacts", clearance=highest, label=label, path=contacts.path)
    if shell := document.shell:
        program, only = _program(shell, None, document), shell.grant_only
        yield (
            "shell",
            Resource(
                kind="shell",
                clearance=highest,
                program=program,
                seconds=shell.seconds,
                max_seconds=shell.longest,
                grant_only=only,
            ),
        )


def _service(name: str, service: Service, levels: Levels) -> Resource:
    # What a credential unlocks is private unless the policy says otherwise.
    level = levels.lowest if service.key is None and service.label is None else default_level(levels)
    return Resource(
        kind="service",
        clearance=service.clearance or default_level(levels),
        label=label_of(levels, f"the service {name}", service.label, level=level, party=f"service:{name}"),
        endpoint=_endpoint(service.url, service, service.key_query, tuple(service.allow)),
    )


def _endpoint(url: Url, entry: Service | Mcp, query: str | None, allow: tuple[str, ...]) -> Endpoint:
    return Endpoint(
        url=url,
        key=_source(entry.key),
        placement="query" if query is not None else "header" if entry.key_header else "bearer",
        name=query if query is not None else entry.key_header or "",
        headers=tuple((name.lower(), value) for name, value in entry.headers.items()),
        allow=allow,
    )


def _store_clearance(entry: Mail | Calendar, label: Label, levels: Levels) -> str:
    """Unless the policy says otherwise, a server is cleared for what it already holds."""
    return entry.clearance or max(label.level, default_level(levels), key=levels.rank)


def _mailbox(name: str, account: Mail, document: Document, levels: Levels) -> Resource:
    label = label_of(levels, f"the mailbox {name}", account.label, level=default_level(levels), topics=("mail",))
    servers: dict[Literal["imap", "smtp"], Server | None] = {"imap": account.imap, "smtp": account.smtp}
    return Resource(
        kind="mailbox",
        clearance=_store_clearance(account, label, levels),
        label=label,
        address=account.address,
        logins={protocol: _login(name, account, server) for protocol, server in servers.items() if server},
        settings={
            "address": account.address,
            "imap": str(account.imap),
            # The stored digests of sent mail were made with this spelling.
            "smtp": repr(account.smtp),
            "label": label.model_dump(mode="json"),
            "owner": [*document.own_addresses],
            "screened": document.screening.account_security,
        },
    )


def _login(name: str, account: Mail, server: Server) -> Login:
    return Login(
        host=server.host,
        port=server.port,
        security=account.security(server),
        ca_file=account.ca_file,
        user=server.user or account.address,
        key=mail_login(name, account) or _source(account.token or account.password),
        oauth=bool(account.token or account.oauth),
    )


def _calendar(name: str, entry: Calendar, document: Document, levels: Levels) -> Resource:
    """Only CalDAV's endpoint has a key, and only such a calendar can be written."""
    label = label_of(levels, f"the calendar {name}", entry.label, level=default_level(levels), topics=("calendar",))
    endpoint = None
    if (url := entry.caldav or entry.url) is not None:
        endpoint = Endpoint(
            url=url if isinstance(url, Url) else url.source,
            key=calendar_login(name, entry) or _source(entry.password or entry.token),
            placement="basic" if entry.user else "bearer",
            name=entry.user or "",
            domain=domain_of(url) if isinstance(url, Url) else None,
        )
    settings: JsonObject = {"name": entry.name, "timezone": entry.timezone, "user": entry.user, "path": entry.path}
    settings |= {"caldav": str(entry.caldav) if entry.caldav else None, "owner": [*document.own_addresses]}
    return Resource(
        kind="calendar",
        clearance=_store_clearance(entry, label, levels),
        label=label,
        shared_with=_readers(entry.label),
        endpoint=endpoint,
        path=entry.path,
        settings=settings,
    )


def _mcp(name: str, server: Mcp, document: Document, levels: Levels) -> Resource:
    def label(source: str, declared: Declared) -> Label:
        return label_of(levels, source, declared, level=default_level(levels), party=f"service:{name}")

    endpoint = _endpoint(server.url, server, server.key_query, ()) if server.url else None
    if endpoint is not None and server.oauth is not None:
        endpoint = endpoint.model_copy(update={"key": server_login(name, server)})
    return Resource(
        kind="mcp",
        clearance=server.clearance or (default_level(levels) if server.has_network else levels.highest),
        label=label(f"the server {name}", server.label) if server.label else None,
        endpoint=endpoint,
        program=_program(server, tuple(server.command), document) if server.command else None,
        seconds=server.seconds,
        identity=server.identity,
        disabled=tuple(tool for tool, entry in server.tools.items() if not entry.enabled),
        tool_labels={tool: label(f"the tool {tool}", one.label) for tool, one in server.tools.items() if one.label},
    )


def _program(entry: Confined, command: tuple[str, ...] | None, document: Document) -> policy.Confined:
    return policy.Confined(
        command=command,
        folders=tuple(name if name == WORKING_FOLDER else document.files[name].path for name in entry.folders),
        hosts=tuple(entry.hosts),
        env=entry.env,
        credentials=entry.credentials,
        real_secrets={variable: secret.source for variable, secret in entry.real_secrets.items()},
        accept=tuple(entry.accept),
        memory_mb=entry.memory_mb,
        processes=entry.processes,
        undo_mb=entry.undo_mb,
    )
