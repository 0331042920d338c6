"""The destinations of a scope that the kernel has checked, with what vouches for each.

The same survey is made when a call is decided and again at each use of its handles.
"""

from dataclasses import replace

from lockgate.capabilities import scopes
from lockgate.capabilities.gating import Survey, Surveyed
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.reach import Bounds, bounds_of
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.workers.gate.calls.mcp_reach import mcp_reach
from lockgate.workers.gate.calls.programs import program_reach
from lockgate.workers.gate.calls.reach import Reach, host_reach, recipient, service_reach, shared_with
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.values import Destination


def survey(context: Context, scope: scopes.Scope) -> Surveyed:
    """Only the kernel can look at the disk."""
    if isinstance(scope, scopes.FileScope | scopes.FolderScope | scopes.ShellScope | scopes.McpScope):
        return context.kernel.ask(Survey(scope=scope), Surveyed)
    return Surveyed(scope=scope, bounds=bounds_of(scope, context.grant()), extent=None, stamp=None)


def reach_of(found: Surveyed, grant: Grant) -> Reach:
    scope, bounds = found.scope, found.bounds
    assert not isinstance(scope, ConnectionScope)
    if bounds.barred is not None:
        return Reach(barred=bounds.barred)
    match scope:
        case scopes.FileScope(path=path, write=True):
            root = grant.root_of(path, write=True)
            assert root is not None
            return _store(root.path, bounds, grant, path, exact=path, owned=root.owned, confirm=not root.owned)
        case scopes.FileScope() | scopes.FolderScope() | scopes.ContactsScope() | scopes.BackgroundScope():
            return Reach(label=bounds.label)
        case scopes.UrlScope():
            url = Url.parse(scope.url)
            reach = host_reach(HostPattern(url.host, url.port), url.authority, grant)
            assert reach.destination is not None
            return replace(reach, destination=reach.destination.model_copy(update={"exact": str(url), "area": "web"}))
        case scopes.ServiceScope():
            return service_reach(scope.name, scope.allow, grant)
        case scopes.RecipientScope():
            return Reach(destination=recipient(scope.address, grant))
        case scopes.MailScope():
            effect, area = ("fetch", None) if scope.access == "read" else ("write", grant.area("mail"))
            return _store(f"the mailbox {scope.account}", bounds, grant, effect=effect, area=area)
        case scopes.CalendarScope():
            return _store(f"the calendar {scope.name}", bounds, grant, scope.name, area=grant.area("calendar"))
        case scopes.MemoryScope():
            return _store("memory", bounds, grant, area=grant.area("memory"))
        case scopes.ShellScope():
            assert found.extent is not None
            return program_reach(found.extent, grant)
        case scopes.McpScope():
            assert found.extent is not None
            return mcp_reach(scope, found.extent, grant)


def _store(name: str, bounds: Bounds, grant: Grant, shared: str | None = None, **differences: object) -> Reach:
    """Unless it says otherwise, the store is the owner's and is written to. Its readers know it as `shared`."""
    if bounds.clearance is None:
        return Reach(label=bounds.label)
    store = Destination(kind="store", name=name, effect="write", clearance=bounds.clearance, owned=True)
    readers = shared_with(bounds.shared_with, grant, shared)
    return Reach(destination=store.model_copy(update=differences), label=bounds.label, also=readers)
