"""What a scope reaches under a task's grant: the kernel's own check, and what vouches for each destination.

The same survey is made when a call is decided and again at each use of its handles.
"""

from dataclasses import replace

from lockgate.capabilities import scopes
from lockgate.capabilities.reach import Bounds, bounds_of
from lockgate.capabilities.reach import file_label as file_label
from lockgate.capabilities.reach import shown_path as shown_path
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.kernel.calls.reach import Reach, host_reach, recipient, service_reach, shared_with
from lockgate.kernel.gate.values import Destination
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.store.file_labels import FileLabels


def survey(scope: scopes.Scope, grant: Grant, stored: FileLabels, name: str | None = None) -> Reach:
    """`name` is how the caller spelled it, so that a denial does not reveal where a link leads."""
    on_file = stored.get(scope.path) if isinstance(scope, scopes.FileScope | scopes.FolderScope) else None
    bounds = bounds_of(scope, grant, on_file, name)
    if bounds.barred is not None:
        return Reach(barred=bounds.barred)
    match scope:
        case scopes.FileScope(path=path, write=True):
            root = grant.root_of(path, write=True)
            assert root is not None
            return _store(root.path, bounds, grant, path, exact=path, owned=root.owned, confirm=not root.owned)
        case scopes.FileScope() | scopes.FolderScope() | scopes.ContactsScope():
            return Reach(label=bounds.label)
        case scopes.UrlScope():
            url = Url.parse(scope.url)
            reach = host_reach(HostPattern(url.host, url.port), url.authority, grant)
            assert reach.destination is not None
            return replace(reach, destination=reach.destination.model_copy(update={"exact": str(url)}))
        case scopes.ServiceScope():
            return service_reach(scope.name, scope.allow, grant)
        case scopes.RecipientScope():
            return Reach(destination=recipient(scope.address, grant))
        case scopes.MailScope():
            effect = "fetch" if scope.access == "read" else "write"
            return _store(f"the mailbox {scope.account}", bounds, grant, effect=effect)
        case scopes.CalendarScope():
            return _store(f"the calendar {scope.name}", bounds, grant, scope.name)
        case scopes.MemoryScope():
            return _store("memory", bounds, grant)
        case scopes.ShellScope():
            from lockgate.kernel.calls.programs import survey_shell

            return survey_shell(scope, grant, stored)
        case scopes.McpScope():
            from lockgate.kernel.mcp.reach import survey_mcp

            return survey_mcp(scope, grant, stored)


def _store(name: str, bounds: Bounds, grant: Grant, shared: str | None = None, **differences: object) -> Reach:
    """Unless it says otherwise, the store is the owner's and is written to. Its readers know it as `shared`."""
    if bounds.clearance is None:
        return Reach(label=bounds.label)
    store = Destination(kind="store", name=name, effect="write", clearance=bounds.clearance, owned=True)
    readers = shared_with(bounds.shared_with, grant, shared)
    return Reach(destination=store.model_copy(update=differences), label=bounds.label, also=readers)
