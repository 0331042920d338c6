"""The kernel's own check of one scope: whether the grant bars it, what it reads, and what it is cleared to be sent.

No answer of the person's or the gate's lifts any of these.
"""

import functools
import os.path
from dataclasses import dataclass

from lockgate.capabilities import scopes
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.policy import Table
from lockgate.capabilities.urls import HostPattern, Url


@dataclass(frozen=True)
class Bounds:
    barred: str | None = None
    label: Label | None = None
    """Of what can be read through it. A program's folders and hosts, and the notes in memory, add their own."""
    clearance: str | None = None
    """Of where it sends. None: it sends nowhere."""
    shared_with: tuple[str, ...] = ()
    """Who can see what is written there. Each has a clearance too."""

    def clears(self, table: Table, level: str) -> bool:
        clearances = (self.clearance, *(recipient_clearance(table, one) for one in self.shared_with))
        return not any(table.levels.above(level, one) for one in clearances if one is not None)


def bounds_of(scope: scopes.Scope, grant: Grant, stored: StoredLabel | None = None, name: str | None = None) -> Bounds:
    """`stored` is a path's. `name` is how the caller spelled it, so that a denial does not show where a link leads."""
    table = grant.table
    match scope:
        case scopes.FileScope(path=path) | scopes.FolderScope(path=path):
            write = isinstance(scope, scopes.FileScope) and scope.write
            if bar := grant.bars_file(path, write=write):
                return Bounds(f"{name or path} {bar}.")
            if not write:
                return Bounds(label=file_label(grant, path, stored))
            label, entry = file_label(grant, path, stored) if os.path.lexists(path) else None, table.labelling(path)
            return Bounds(None, label, table.levels.highest, entry.shared_with if entry else ())
        case scopes.UrlScope():
            try:
                bar = grant.bars_host(url := Url.parse(scope.url))
            except ValueError:
                return Bounds("That is not a URL.")
            return Bounds(f"{bar}.") if bar else host_bounds(table, HostPattern(url.host, url.port), url.authority)
        case scopes.RecipientScope(address=address):
            bar = grant.bars_recipient(address)
            return Bounds(f"{bar}.") if bar else Bounds(clearance=recipient_clearance(table, address))
        case scopes.ServiceScope(name=key):
            if (found := table.resource("service", key)) is None or found.endpoint is None:
                return Bounds(f"The policy has no [services.{key}].")
            beyond = [one for one in scope.allow if not scopes.endpoint_within(one, found.endpoint.allow)]
            if beyond and key in grant.uses:
                return Bounds(f"{beyond[0]} is not in `allow` under [services.{key}].")
            return _ungranted(grant, "service", key, f"The service {key}") or Bounds(None, found.label, found.clearance)
        case scopes.MailScope():
            return _mailbox(scope, grant)
        case scopes.CalendarScope(name=key):
            if barred := _ungranted(grant, "calendar", key, f"The calendar {key}"):
                return barred
            found = table.resources[key]
            if not scope.write:
                return Bounds(label=found.label)
            if found.endpoint is None or found.endpoint.key is None:
                return Bounds(f"The calendar {key} can only be read.")
            return Bounds(None, found.label if scope.event else None, found.clearance, found.shared_with)
        case scopes.MemoryScope():
            clearance = table.levels.highest if scope.write else None
            return _ungranted(grant, "memory", "memory", "Memory") or Bounds(clearance=clearance)
        case scopes.ContactsScope():
            barred = _ungranted(grant, "contacts", "contacts", "The address book")
            return barred or Bounds(label=table.resources["contacts"].label)
        case scopes.ShellScope() | scopes.BackgroundScope():
            if table.resource("shell", "shell") is None:
                return Bounds("The policy has no [shell].")
            if scope.kind == "shell" and "\0" in scope.command:
                return Bounds("A command may not hold a NUL character.")
            return _ungranted(grant, "shell", "shell", "shell") or Bounds()
        case scopes.McpScope(server=key, tool=tool):
            if (found := table.resource("mcp", key)) is None or tool in found.disabled:
                return Bounds(f"The policy does not enable {tool} under [mcp.{key}].")
            label = found.tool_labels.get(tool, found.label)
            return _ungranted(grant, "mcp", key, key) or Bounds(None, label, found.clearance)


def _ungranted(grant: Grant, kind: str, name: str, shown: str) -> Bounds | None:
    if grant.table.resource(kind, name) is None:
        return Bounds(f"{shown} is not enabled in the policy.")
    return None if name in grant.uses else Bounds(f"{shown} is not granted; allow it with --grant use:{name}.")


def _mailbox(scope: scopes.MailScope, grant: Grant) -> Bounds:
    name, protocol = scope.account, "smtp" if scope.access == "send" else "imap"
    if (found := grant.table.resource("mailbox", name)) is None or protocol not in found.logins:
        return Bounds(f"The policy has no {protocol} under [mail.{name}].")
    if not all(name in layer.uses or (scope.access == "send" and layer.recipients) for layer in grant.layers):
        return Bounds(f"The mailbox {name} is not granted; allow it with --grant use:{name}.")
    if scope.access == "read":
        # A search goes to the server, and so has to be cleared for it.
        return Bounds(None, found.label, None if scope.message else found.clearance)
    # What a reply takes from its message is labelled by who was on that message.
    return Bounds(clearance=None if scope.access == "reply" else found.clearance)


def recipient_clearance(table: Table, address: str) -> str:
    domain = f"*@{address.partition('@')[2]}"
    return table.recipients.get(address) or table.recipients.get(domain, table.default_level)


def host_bounds(table: Table, host: HostPattern, name: str) -> Bounds:
    """For one host, or for any that a pattern covers."""
    entry = next(one for one in table.hosts if one.pattern.covers(host))
    return Bounds(None, sourced(table, name, entry.label, f"host:{name}"), entry.clearance)


def file_label(grant: Grant, path: str, stored: StoredLabel | None) -> Label:
    """The deepest label in the policy, joined with those of the sessions that wrote the file."""
    table, source, entry = grant.table, shown_path(path, grant.folder), grant.table.labelling(path)
    usual = Label(level=table.default_level, topics=("documents",), trusted=False)
    label = sourced(table, source, (entry and entry.label) or usual)
    if stored is None:
        return label
    overridden = stored.overrides is not None and not table.levels.above(label.level, stored.overrides)
    written = [sourced(table, source, one) for one in (stored.label, *stored.marks)]
    return functools.reduce(table.levels.join, written if overridden else [label, *written])


def sourced(table: Table, source: str, kept: Label, *parties: str) -> Label:
    """A stored label as its reader gets it. `parties` wrote what it labels, and so may see it."""
    readers, authors = (*(kept.readers or ()), *parties), (*kept.authors, *parties)
    return table.levels.label(
        source, kept.level, topics=kept.topics, readers=readers, trusted=kept.trusted, authors=authors
    )


def shown_path(path: str, folder: str) -> str:
    return "the working folder" if path == folder else path.removeprefix(folder + "/")


def no_route(label: Label, *, gateway: bool = False) -> str:
    if gateway:
        return (
            f"{label.source_of('level') or 'The result'} is {label.level}, and the gateway's client is not cleared "
            f'for that; set clearance = "{label.level}" under [gateway], or change that label.'
        )
    return (
        f"{label.source_of('level') or 'The result'} is {label.level}, and no model route is cleared for that; "
        f'add a route with clearance = "{label.level}", or change that label.'
    )
