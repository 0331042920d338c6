"""What a scope reaches under a task's grant: where it sends, what it reads, or why it is barred.

The same survey is made when a call is decided and again at each use of its handles.
"""

import os.path
from dataclasses import replace
from typing import assert_never

from lockgate.capabilities.scopes import (
    CalendarScope,
    ContactsScope,
    FileScope,
    FolderScope,
    MailScope,
    McpScope,
    MemoryScope,
    RecipientScope,
    Scope,
    ServiceScope,
    ShellScope,
    UrlScope,
    endpoint_within,
)
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.kernel.calls.accounts import survey_calendar, survey_mail, survey_memory
from lockgate.kernel.calls.reach import Reach, declared_label, host_reach, recipient, service_reach, shared_with
from lockgate.kernel.calls.reach import file_label as file_label
from lockgate.kernel.calls.reach import shown_path as shown_path
from lockgate.kernel.gate.values import Destination
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.store.file_labels import FileLabels


def survey(scope: Scope, grant: Grant, stored: FileLabels, name: str | None = None) -> Reach:
    """`name` is how the caller spelled it, so that a denial does not reveal where a link leads."""
    match scope:
        case FileScope(path=path, write=True):
            return _writable(path, grant, stored, name or path)
        case FileScope(path=path) | FolderScope(path=path):
            if bar := grant.bars_file(path, write=False):
                return Reach(barred=f"{name or path} {bar}.")
            return Reach(label=file_label(grant, path, stored.get(path)))
        case UrlScope():
            return _url(Url.parse(scope.url), grant)
        case ServiceScope():
            return _service(scope, grant)
        case RecipientScope(address=address):
            bar = grant.bars_recipient(address)
            return Reach(barred=f"{bar}.") if bar else Reach(destination=recipient(address, grant))
        case MailScope():
            return survey_mail(scope, grant)
        case CalendarScope():
            return survey_calendar(scope, grant)
        case MemoryScope():
            return survey_memory(scope, grant)
        case ShellScope():
            from lockgate.kernel.calls.shell import survey_shell

            return survey_shell(scope, grant, stored)
        case McpScope():
            from lockgate.kernel.mcp.reach import survey_mcp

            return survey_mcp(scope, grant, stored)
        case ContactsScope():
            return _contacts(grant)
        case _:
            assert_never(scope)


def _contacts(grant: Grant) -> Reach:
    policy, entry = grant.policy, grant.policy.document.contacts
    if entry is None or "contacts" not in grant.uses:
        return Reach(barred="The address book is not granted; allow it with --grant use:contacts.")
    return Reach(label=policy.label("the address book", entry.label, level=policy.usual, topics=("contacts",)))


def _writable(path: str, grant: Grant, stored: FileLabels, name: str) -> Reach:
    root = grant.root_of(path, write=True)
    if (bar := grant.bars_file(path, write=True)) or root is None:
        return Reach(barred=f"{name} {bar}.")
    destination = Destination(
        kind="store",
        name=root.path,
        effect="write",
        clearance=grant.policy.levels.highest,
        exact=path,
        owned=root.owned,
        confirm=not root.owned,
    )
    label = file_label(grant, path, stored.get(path)) if os.path.lexists(path) else None
    readers = shared_with(declared_label(grant.policy, path), grant, path)
    return Reach(destination=destination, label=label, also=readers)


def _url(url: Url, grant: Grant) -> Reach:
    if bar := grant.bars_host(url):
        return Reach(barred=f"{bar}.")
    reach = host_reach(HostPattern(url.host, url.port), url.authority, grant)
    assert reach.destination is not None
    return replace(reach, destination=reach.destination.model_copy(update={"exact": str(url)}))


def _service(scope: ServiceScope, grant: Grant) -> Reach:
    policy = grant.policy
    service = policy.document.services.get(scope.name)
    if service is None:
        return Reach(barred=f"The policy has no [services.{scope.name}].")
    if scope.name not in grant.uses:
        return Reach(barred=f"The service {scope.name} is not granted; allow it with --grant use:{scope.name}.")
    if beyond := [one for one in scope.allow if not endpoint_within(one, tuple(service.allow))]:
        return Reach(barred=f"{beyond[0]} is not in `allow` under [services.{scope.name}].")
    return service_reach(scope.name, scope.allow, grant)
